import numpy as np
import pandas as pd
import pytest

from adame import AdaMERegressor, load
from adame.learners.base import Task, Values, Workspace
from adame.learners.tabular.linear import Linear
from adame.learners.tabular.mlp import Mlp
from adame.learners.tabular.numbers import Number, bounded, fit_number
from tests.learners.toy_tasks import as_table
from tests.model.onnx_models import assert_converts, run, typed

RANDOM = np.random.default_rng(0)
AMOUNTS, NOISE = RANDOM.lognormal(0, 1.3, 600), RANDOM.normal(size=600)


def line(learner, cells, values):
    task = Task(as_table({"x": cells}), np.arange(len(cells)), Values(values, False), 1, seed=0)
    return learner.fit(task, Workspace()).model


def answers(model, *cells):
    return model.scores(as_table({"x": cells}), np.arange(len(cells)), Workspace())[:, 0]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("learner", [Linear(loosen=True), Mlp()], ids=lambda each: each.kind)
def test_a_regression_follows_a_line_past_the_end_of_a_long_tail(learner, sign):
    model, far = line(learner, sign * AMOUNTS, AMOUNTS / 4 + 0.05 * NOISE), 2 * AMOUNTS.max()
    assert answers(model, sign * far)[0] == pytest.approx(far / 4, rel=0.2)
    assert np.abs(answers(model, 999_999_999.0, -999_999_999.0, np.inf)).max() < 5
    assert_converts(model, as_table({"x": sign * np.array([0, 3, far, 1e4, 1e9, np.nan])}), 1e-4)


@pytest.mark.parametrize("every", [600, 30])
@pytest.mark.parametrize("code", [-999_999_999, -9999, 999, 999_999])
def test_stray_codes_in_training_do_not_bend_the_line(code, every):
    cells = np.where(np.arange(600) % every, AMOUNTS, code)
    model = line(Linear(loosen=True), cells, AMOUNTS / 4 + 0.05 * NOISE)
    np.testing.assert_allclose(answers(model, 10.0, 40.0), [2.5, 10], rtol=0.05)


def test_a_short_tail_and_a_classifier_keep_the_usual_limits():
    assert fit_number("x", np.linspace(0, 1, 600), NOISE).limits == [-8, 8]
    assert fit_number("x", AMOUNTS, None).limits == [-8, 8]


def test_a_far_value_is_real_only_if_its_label_is_far_too():
    cells = np.r_[AMOUNTS, 8 * AMOUNTS.max()]
    real, stray = (fit_number("x", cells, labels) for labels in (cells, np.r_[AMOUNTS, 1]))
    assert stray.strays[1] < (cells[-1] - real.centre) / real.scale < real.limits[1]


def test_a_rare_flag_is_no_stray():
    flags = (np.arange(5000) < 3) * 1.0
    number = fit_number("x", flags, np.zeros(5000))
    assert number.limits[1] >= (1 - number.centre) / number.scale


def test_a_column_that_was_stored_with_no_reach_is_clipped():
    found = bounded(np.array([[-1e9], [np.nan], [3], [20]]), [Number("x", 0.0, 1.0)])
    assert found.ravel().tolist() == [-8, 0, 3, 8]


@pytest.mark.filterwarnings("ignore:.*gives the label away")
def test_only_a_label_that_is_never_negative_is_held_at_zero(tmp_path):
    X, new = pd.DataFrame({"x": NOISE[:200]}), pd.DataFrame({"x": [-6.0, -1.0, 2.0]})
    amounts = (2 + X["x"]).clip(0)
    model = AdaMERegressor(folds=2, rounds=1, random_state=0).fit(X, amounts)
    model.save(tmp_path, onnx=True)
    graph = run(tmp_path, **typed(new))["prediction"]
    for values in (model.predict(new), load(tmp_path).predict(new), graph):
        assert values[0] >= 0
        np.testing.assert_allclose(values, [0, 1, 4], atol=0.4)
    assert model.predict_interval(new).min() == 0
    assert load(tmp_path, coverage=0.9).predict_frame(new).min(axis=None) == 0
    assert model.fit(X, amounts - 1).predict(new)[0] < -0.5
