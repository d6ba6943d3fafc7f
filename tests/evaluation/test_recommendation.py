"""The row to ship, and whether the worst domain is short of data."""

from dataclasses import replace

import numpy as np
import pytest

from adame.errors import InputError
from adame.evaluation.curve import learning_curve
from adame.evaluation.recommendation import Recommendation, curve_note, missed_class, recommend
from adame.evaluation.report.table import build_table
from adame.learners.neural.networks import Cnn
from adame.learners.tabular.linear import Linear
from adame.methods.boosting import adanet
from adame.methods.params import FinetuneParams
from tests.evaluation.made_evaluations import make_evaluated, make_examples, make_replicates
from tests.evaluation.test_judging import in_memory
from tests.learners.toy_tasks import as_table
from tests.methods.contexts import examples_of

MADE = make_evaluated(make_examples())


def advised(methods, rows=300, domains=3, group=1, replicates=1, only=None):
    """`methods` gives each its cost of prediction, and its error in each domain."""
    random, count = np.random.default_rng(0), rows * domains
    of_row, labels = np.arange(count) // rows, np.zeros(count, int)
    wrong = [
        random.permuted(np.arange(rows // group) / (rows // group) < np.c_[errors], axis=1)
        for errors in (np.broadcast_to(errors, domains) for _, errors in methods.values())
    ]
    held_out = replace(
        MADE.held_out,
        labels=labels,
        domains=of_row,
        groups=np.arange(count) // group,
        methods=np.array(list(methods)),
        predicted=np.stack([mistakes.ravel().repeat(group) for mistakes in wrong]).astype(int),
        confidence=np.ones((len(methods), count)),
        log_odds=None,
    )
    any_one = MADE.evaluation.methods["adame"]
    each = {name: replace(any_one, prediction_cost=cost) for name, (cost, _) in methods.items()}
    evaluation = replace(MADE.evaluation, methods=each)
    return recommend([evaluation] * replicates, [held_out] * replicates, only)


def test_adame_stays_until_another_method_is_clearly_better():
    methods = {"erm": (1, [0.1, 0.1, 0.4]), "adanet": (9, [0.1, 0.1, 0.19])}
    methods["adame"] = 20, [0.1, 0.1, 0.2]
    chosen, lost = advised(methods)
    assert (chosen.row, list(lost)) == ("adame/test", ["erm"])
    assert "of adame is 0.200, which is 0.010 (95%: -" in chosen.why
    assert "erm is clearly behind adanet" in lost["erm"]
    chosen, lost = advised(methods, rows=30_000)
    assert (chosen.row, list(lost)) == ("adanet/test", ["erm", "adame"])


@pytest.mark.parametrize(
    ("cost", "rows", "row"), [(1, 100_000, "erm"), (1, 300, "adame"), (15, 100_000, "adame")]
)
def test_a_cheaper_method_wins_only_if_it_surely_loses_less_than_it_saves(cost, rows, row):
    chosen, lost = advised({"erm": (cost, 0.208), "adame": (20, 0.2)}, rows, domains=1)
    assert chosen.row == f"{row}/test" and row not in lost
    assert f"predicts at {cost / 20} of" in chosen.why


def test_without_adame_a_near_tie_goes_to_the_cheaper_method():
    assert advised({"erm": (1, 0.21), "adanet": (9, 0.2)})[0].row == "erm/test"
    assert advised({"erm": (1, 0.23), "adanet": (9, 0.2)})[0].row == "adanet/test"


def test_one_model_that_is_best_is_not_compared_with_cheaper_ones():
    assert advised({"erm": (1, 0.1), "adame": (20, 0.2)})[0].why.endswith("error, 0.100.")


def test_the_only_method_at_hand_is_said_to_be_behind():
    chosen, _ = advised({"erm": (1, 0.1), "adame": (20, 0.2)}, only="adame")
    assert chosen.row == "adame/test" and "but adame is clearly behind erm" in chosen.why


def test_neither_rows_of_one_group_nor_replicates_count_as_fresh_evidence():
    methods = {"adanet": (20, 0.2), "adame": (20, 0.3)}
    assert advised(methods, domains=1)[0].row == "adanet/test"
    assert advised(methods, domains=1, group=10, replicates=9)[0].row == "adame/test"


def test_too_few_rows_never_make_majority_or_one_expert_win():
    methods = {"majority": (1, 0.3), "expert-east": (1, 0.25), "adame": (20, 0.35)}
    chosen, lost = advised(methods, rows=20)
    assert (chosen.row, lost) == ("adame/test", {})
    tied = advised({"majority": (2, 0.3), "adame": (9, 0.3)}, rows=20)[0]
    assert tied.why.endswith("It is not clearly ahead of majority.")
    assert advised(methods, rows=3000)[0].row == "expert-east/test"


def test_a_lucky_worst_domain_does_not_outweigh_a_clear_loss_on_the_rest():
    chosen, lost = advised({"adame": (1, 0.25), "adanet": (20, [0.3, *[0.1] * 9])}, 20, 10)
    assert (chosen.row, list(lost)) == ("adanet/test", ["adame"])
    assert "adame is clearly behind adanet in mean error" in chosen.why


def test_a_method_may_give_up_as_much_of_the_mean_as_it_gains_in_the_worst_domain():
    methods = {"erm": (20, [0.45, *[0.05] * 9]), "adame": (20, [0.4, *[0.1] * 9])}
    assert advised(methods, 300, 10)[0].row == "adame/test"


def test_test_labels_and_test_answers_do_not_move_the_advice():
    replicates = make_replicates(make_examples(), 2)
    before = build_table("made", replicates)
    shuffled = np.random.default_rng(0).permutation
    examples = make_examples()
    test = examples.splits == "test"
    examples.labels[test] = shuffled(examples.labels[test])
    others = [
        replace(
            other, predictions=replace(other.predictions, labels=shuffled(examples.labels[test]))
        )
        for other in make_replicates(examples, 2)
    ]
    after = build_table("made", others)
    assert after.recommended == before.recommended and after.rows[0].worst != before.rows[0].worst
    assert before.select("recommended")[0].id == before.recommended.row


def test_without_held_out_rows_nothing_is_recommended_and_each_row_says_why():
    table = build_table("made", [make_evaluated(make_examples(), scheme="train")])
    assert table.recommended is None and "No row is recommended" in table.advice[0]
    assert all("split.scheme: train" in row.held_out_note for row in table.rows)
    with pytest.raises(InputError, match="Name a row"):
        table.select("recommended")


@pytest.mark.parametrize(
    ("size", "found", "measure", "warned"),
    [(5, 1, "error", True), (5, 3, "error", False), (40, 1, "error", False), (5, 1, "cost", False)],
)
def test_missing_most_of_a_rare_class_draws_a_warning(size, found, measure, warned):
    labels, predicted = (1 * (np.arange(len(MADE.held_out.labels)) < n) for n in (size, found))
    answers = np.tile(predicted, (len(MADE.held_out.methods), 1))
    held_out = replace(MADE.held_out, labels=labels, predicted=answers, measure=measure)
    warning = missed_class(Recommendation("adame/test", ""), MADE.evaluation, held_out)
    assert "adame misses 80% of the rare class yes" in warning if warned else warning is None


def curve_of(rows, columns, noise, **options):
    """`east` is easy. `north` needs all `columns`, and has the share `noise` of wrong labels."""
    random, domains = np.random.default_rng(0), np.repeat([0, 1], [200, rows])
    x = random.normal(size=(len(domains), columns))
    noisy = (x.sum(axis=1) > 0) ^ (random.random(len(x)) < noise)
    x[domains == 0, 1:] = 0
    inputs = as_table({f"x{k}": x[:, k] for k in range(columns)} | {"place": 5.0 * domains})
    context = in_memory(examples_of(inputs, np.where(domains, noisy, x[:, 0] > 0) * 1, domains))
    ensemble = context.fit(adanet)
    context = replace(context, params=replace(context.params, **options))
    return learning_curve(context, ensemble), context


def test_a_domain_with_a_long_rule_and_few_rows_is_short_of_data():
    curve, _ = curve_of(500, 60, 0)
    assert (curve.domain, curve.verdict) == ("north", "short of data")
    assert curve.rows == pytest.approx([350 / 4, 350 / 2, 350], abs=1)
    doubled, _ = curve_of(1000, 60, 0)
    assert curve.gain.low < curve.points[-1].mean - doubled.points[-1].mean < curve.gain.high
    assert "north, is short of data: twice its 350 training rows" in curve_note(curve)


def test_a_noisy_domain_is_just_hard_and_a_small_one_cannot_be_told():
    curve, _ = curve_of(2000, 2, 0.3)
    assert (curve.domain, curve.verdict) == ("north", "just hard")
    assert curve_of(80, 10, 0.3)[0].verdict == "cannot tell"


def test_there_is_no_curve_if_it_is_turned_off_or_would_train_networks():
    curve, context = curve_of(80, 2, 0.3)
    params = context.params
    assert curve and not curve_of(80, 2, 0.3, boost=replace(params.boost, learning_curve=False))[0]
    networks = replace(params.finetune, families={"linear": Cnn()})
    assert not curve_of(80, 2, 0.3, finetune=networks)[0]


def test_a_learner_that_needs_more_rows_costs_only_the_curve():
    class Fussy(Linear):
        def fit(self, task, workspace, start=None):
            raise InputError("It needs more rows.")

    (_, context), warnings = curve_of(80, 2, 0.3), []
    params = replace(context.params, finetune=FinetuneParams({"linear": Fussy()}))
    context = replace(context, params=params, warn=warnings.append)
    assert learning_curve(context, context.fit(adanet)) is None
    assert warnings == ["There is no learning curve. With 25% of a domain: It needs more rows."]
