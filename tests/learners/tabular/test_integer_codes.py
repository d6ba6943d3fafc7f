from dataclasses import replace

import numpy as np
import pytest

from adame.data.schema import DATE_SUFFIX
from adame.learners.base import Labels, Task, Values, Workspace
from adame.learners.tabular.boosting import BoostedTrees
from adame.learners.tabular.conditioned import DomainColumn
from adame.learners.tabular.forest import ExtraTrees
from adame.learners.tabular.linear import Linear
from adame.learners.tabular.mlp import Mlp
from adame.learners.tabular.table_features import TableFeatures
from tests.learners.toy_tasks import as_table
from tests.model.onnx_models import assert_converts

RANDOM = np.random.default_rng(0)
ROWS, NEW = np.arange(500), np.arange(500, 800)
PLACES, NOISE = RANDOM.integers(50, size=800), RANDOM.normal(size=800)
POSTCODES = RANDOM.choice(np.arange(10_000.0, 99_999), 50, replace=False)[PLACES]
LABELS = RANDOM.integers(2, size=50)[PLACES]


def classifying(columns, labels=LABELS):
    return Task(as_table(columns), ROWS, Labels(labels[ROWS]), 2, seed=0)


def codes_in(task):
    return [column.name for column in TableFeatures.fit(task, 100).categories if column.integers]


@pytest.mark.parametrize(
    "learner",
    [Linear(loosen=True), BoostedTrees(), Mlp(steps=300), ExtraTrees(trees=10, max_categories=50)],
    ids=lambda learner: learner.kind,
)
def test_postcodes_are_learnt_and_convert_with_gaps_and_new_codes(learner):
    cells = np.where(np.arange(800) % 50, POSTCODES, np.nan)
    task = classifying({"postcode": cells, "noise": NOISE})
    model = learner.fit(task, Workspace()).model
    assert (model.scores(task.inputs, NEW, Workspace()).argmax(axis=1) == LABELS[NEW]).mean() > 0.9
    odd = [*cells[:20], cells[1] + 0.5, 7.0, -1e300]
    assert_converts(model, as_table({"postcode": odd, "noise": NOISE[:23]}))


def test_the_domain_stays_the_last_category():
    task = classifying({"postcode": POSTCODES})
    table = DomainColumn(ROWS % 2, 2).fit(Linear(), task, Workspace()).model.model.featuriser
    assert [column.integers for column in table.categories] == [True, False]


@pytest.mark.parametrize("count", [4, 50])
def test_a_code_is_found_beside_a_far_stronger_quantity(count):
    effects = np.resize([0.1, -0.1, -0.1, 0.1, -0.1], 50)[PLACES % count]
    inputs = as_table({"product": PLACES % count * 1.0, "size": NOISE})
    assert codes_in(Task(inputs, ROWS, Values((NOISE + effects)[ROWS], False), 1, 0)) == ["product"]


@pytest.mark.parametrize("curve", [np.zeros_like, np.positive, np.square, np.sin])
def test_a_quantity_stays_a_quantity(curve):
    values = curve((PLACES - 25) / 12) + 0.3 * NOISE
    assert not codes_in(
        Task(as_table({"age": PLACES * 1.0}), ROWS, Values(values[ROWS], False), 1, 0)
    )


def test_a_number_that_names_the_group_a_date_and_fractions_are_no_codes():
    assert codes_in(task := classifying({"postcode": POSTCODES})) == ["postcode"]
    assert not codes_in(replace(task, groups=PLACES[ROWS]))
    assert not codes_in(classifying({f"day{DATE_SUFFIX}": POSTCODES, "price": POSTCODES / 8}))


def test_only_the_tasks_rows_decide_and_rare_codes_are_not_kept():
    cells = POSTCODES.copy()
    cells[:2], cells[NEW] = 5, 0.5
    [category] = TableFeatures.fit(classifying({"postcode": cells}), 100).categories
    assert "5" not in category.values and str(int(cells[2])) in category.values
