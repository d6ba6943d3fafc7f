"""An estimator's figures are about new patients, and its report certifies no row that it saw."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression

from adame import AdaMEClassifier
from tests.data.repeated_visits import visits

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def no_page(monkeypatch):
    """Drawing the page takes longer than all the rest, and these tests read the table."""
    monkeypatch.setattr("adame.evaluation.report.plots.plot_files", lambda *_: {})
    monkeypatch.setattr("adame.evaluation.report.page.render_page", lambda *_: "")


def fitted(X, y, site, members=None, **more):
    return AdaMEClassifier(members, folds=2, random_state=0).fit(X, y, site, **more)


def certificate(model, X, y, site, **more):
    rows = model.report(X, y, site, **more).table.rows
    return next(row.certificate for row in rows if row.method == "adame")


@pytest.mark.parametrize("named", ["by a column", "by groups", "by nothing"])
def test_other_visits_of_the_same_patients_are_not_certified(named):
    X, who, ill, site = visits()
    X = X.assign(patient=who + 500) if named == "by a column" else X
    train, new = (np.arange(len(X)) < 700) & (who < 120), who >= 120

    def of(rows):
        return (X[rows], ill[rows], site[rows]), {"groups": who[rows]} if "groups" in named else {}

    model = fitted(*of(train)[0], [ExtraTreesClassifier(10)], **of(train)[1])
    assert model.domain_errors_.max() > 0.2  # a forest that saw the patient makes no mistake
    arguments, groups = of(~train & ~new)
    assert certificate(model, *arguments, **groups) is None
    arguments, groups = of(new)
    found = certificate(model, *arguments, **groups)
    assert found is None if named == "by nothing" else found > 0.4  # 40 patients, not 240 rows


@pytest.mark.parametrize("form", [pd.DataFrame, np.asarray, sparse.csr_array])
@pytest.mark.parametrize("members", [None, [LogisticRegression()]], ids=["default", "given"])
def test_training_rows_are_not_certified(form, members):
    X, _, ill, site = visits(300, each=1, columns=3)
    X["serial"] = np.arange(300)
    model = fitted(form(X[:200].to_numpy()), ill[:200], site[:200], members)
    for start, certified in ((200, True), (190, False)):
        found = certificate(model, form(X[start:].to_numpy()), ill[start:], site[start:])
        assert (found is not None) == certified


def test_new_people_who_equal_training_rows_are_certified():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.poisson([30, 1, 2], (1600, 3)))
    y, site = rng.random(1600) < 0.2 + 0.1 * X[1].to_numpy(), np.arange(1600) % 2
    model = fitted(X[:800], y[:800], site[:800], [LogisticRegression()])
    assert certificate(model, X[800:], y[800:], site[800:]) is not None
    assert certificate(model, X[:800], y[:800], site[:800]) is None


def test_one_new_person_who_equals_a_training_row_costs_no_certificate():
    X, _, ill, site = visits(400, each=1, columns=3)
    X.iloc[-1] = X.iloc[0]
    model = fitted(X[:300], ill[:300], site[:300], [LogisticRegression()])
    assert certificate(model, X[300:], ill[300:], site[300:]) is not None
