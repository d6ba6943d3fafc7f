from dataclasses import replace

import numpy as np
import pytest

from adame.data.selection import take
from adame.data.splits.splitting import SplitParams, make_partition
from adame.errors import InputError
from adame.evaluation.report.measured import difference
from adame.evaluation.report.published import published_for
from adame.evaluation.report.table import build_table
from adame.experiment.reporting.replicates import remeasured
from adame.methods.params import ObjectiveParams
from tests.evaluation.made_evaluations import make_evaluated, make_examples, make_replicates


@pytest.fixture(scope="module")
def replicates():
    return make_replicates(make_examples())


def row_of(table, name):
    return next(row for row in table.rows if row.id == name)


def test_the_worst_domain_is_taken_within_each_replicate(replicates):
    row = row_of(build_table("made", replicates), "erm/test")
    wrong = np.array([measured.outcomes("erm").losses("error") for measured in replicates])
    errors = wrong.reshape(3, 3, -1).mean(axis=2)
    assert row.worst.mean == pytest.approx(errors.max(axis=1).mean())
    assert row.worst.mean > errors.mean(axis=0).max()
    assert row.worst.std == pytest.approx(errors.max(axis=1).std(ddof=1))
    assert [d.mean for d in row.domains.values()] == pytest.approx(errors.mean(axis=0))


def test_one_replicate_has_no_deviation(replicates):
    row = build_table("made", replicates[:1]).rows[0]
    assert row.worst.std is None
    assert row.domains["east"].std is None


def test_a_row_has_the_certificate_that_holds_for_each_replicate_and_the_store_s_ids(replicates):
    row = row_of(build_table("made", replicates, str.upper), "adame/test")
    each = [
        measured.evaluation.methods["adame"].splits["test"].certificate for measured in replicates
    ]
    assert row.certificate == max(each) > min(each)
    assert row.runs == [measured.run_id("adame").upper() for measured in replicates]


def test_each_interval_surrounds_the_difference_of_two_rows(replicates):
    table = build_table("made", replicates)
    adame, erm = row_of(table, "adame/test"), row_of(table, "erm/test")
    assert adame.adame_less_this is None
    for name, found in erm.adame_less_this.items():
        assert found.mean == pytest.approx(getattr(adame, name).mean - getattr(erm, name).mean)
        assert found.low < found.mean < found.high < 0


def test_a_minor_domain_counts_only_in_the_average_difference():
    table = build_table("made", make_replicates(make_examples(minor_domains=("west",)), 1))
    adame, erm = row_of(table, "adame/test"), row_of(table, "erm/test")
    assert adame.domains["west"].mean > adame.worst.mean
    for name, found in erm.adame_less_this.items():
        assert found.mean == pytest.approx(getattr(adame, name).mean - getattr(erm, name).mean)


def test_replicates_of_other_data_or_params_are_not_averaged(replicates):
    for what, other in {
        "data": make_evaluated(make_examples(size=40), 1),
        "params": make_evaluated(make_examples(), 1, params={"boost.rounds": 1}),
    }.items():
        with pytest.raises(InputError, match=f"Replicates 0 and 1 .* different {what}"):
            build_table("made", [replicates[0], other])


def test_remeasuring_finds_an_edited_prediction(replicates):
    examples, honest = make_examples(), replicates[0]
    partition = make_partition(examples, SplitParams(folds=2), 0)
    assert remeasured(honest, examples, partition).evaluation == honest.evaluation
    predicted = honest.predictions.predicted.copy()
    predicted[-1, 0] ^= 1
    edited = replace(honest, predictions=replace(honest.predictions, predicted=predicted))
    methods = remeasured(edited, examples, partition).evaluation.methods
    assert [m for m in methods if methods[m] != honest.evaluation.methods[m]] == ["adame"]


def test_rows_are_paired_by_content_when_the_data_differs(replicates):
    whole = replicates[0]
    part = make_evaluated(take(make_examples(), np.arange(179, 59, -1)), methods=["adame"])
    same = whole.predictions.predicted[-1:, :29:-1]
    part = replace(part, predictions=replace(part.predictions, predicted=same))
    found = difference([whole], [part], "adame", "test")
    assert found.rows == 60
    assert list(found.domains) == ["north", "west"]
    assert (found.worst.low, found.average.high) == (0, 0)


def test_what_cannot_be_paired_is_refused(replicates):
    other = [make_evaluated(make_examples(("a", "b", "c")))]
    with pytest.raises(InputError, match="share no row"):
        difference(replicates, other, "adame", "test")
    with pytest.raises(InputError, match="Choose one of: erm"):
        difference(replicates, replicates, "dfr", "test")
    with pytest.raises(InputError, match="Choose one of: test"):
        difference(replicates, replicates, "adame", "val")


@pytest.mark.parametrize(
    ("recipe", "worst"),
    [("4v9", 0.064), ("1v7", 0.083), ("sentiment-best", 0.296), ("fashion", 0.006)],
)
def test_each_paper_recipe_gets_its_block_of_table_2(recipe, worst):
    published = published_for(f"paper-{recipe}")
    assert next(r for r in published.rows if r.method == "adame").figures["worst"].mean == worst
    assert ("Not comparable" in published.note) == (recipe == "fashion")
    for row in published.rows:
        *domains, _, agnostic = (figure.mean for figure in row.figures.values())
        assert 0 <= agnostic - max(domains) < 0.006


def test_costs_and_weights_lead_the_row_and_leave_its_own_error_plain():
    examples = make_examples(weights=1.0 + np.arange(180) % 3)
    objective = ObjectiveParams("balanced", {"yes": {"no": 4}})
    table = build_table("made", make_replicates(examples, 2, objective=objective))
    adame, erm = row_of(table, "adame/test"), row_of(table, "erm/test")
    assert adame.measure == "weighted_balanced_cost"
    assert {"cost", "weighted_error"} < set(adame.metrics)
    assert adame.worst.mean == adame.metrics["error"].worst.mean < adame.lead.worst.mean
    assert adame.lead.worst.mean < adame.certificate <= 4
    gap = adame.lead.worst.mean - erm.lead.worst.mean
    assert erm.adame_less_this["worst"].mean == pytest.approx(gap)
