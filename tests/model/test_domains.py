import datetime

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from adame import AdaMERegressor, load
from adame.model.names import NO_GATE, Domains

DAYS = np.array(["2024-01-01", "2024-01-02"], "datetime64[ns]")


def test_a_loose_spelling_counts_only_if_it_means_one_gate():
    domains = Domains(("North", "north", "South"), {"North": 0, "north": 1, "South": 2}, True)
    assert domains.match(["north", "North", " SOUTH ", "NORTH"]).tolist() == [1, 0, 2, NO_GATE]


@pytest.mark.parametrize(
    ("fitted", "spellings"),
    [
        (["North", "South"], [[" north", "SOUTH"]]),
        ([1, 2], [["1", "2"], [1.0, 2.0], np.array([1, 2], "float32")]),
        (["1", "2"], [[1, 2]]),
        (DAYS, [DAYS, pd.Series(DAYS), ["2024-01-01", datetime.date(2024, 1, 2)]]),
    ],
)
def test_the_estimator_and_its_folder_match_names_alike(fitted, spellings, tmp_path):
    X, sites = np.random.default_rng(0).normal(size=(80, 1)), np.arange(80) % 2
    estimator = AdaMERegressor([Ridge()], folds=2, rounds=0, domain_known=True, random_state=0)
    estimator.fit(X, X[:, 0] + 30 * sites, np.array(fitted)[sites]).save(tmp_path)
    for given in spellings:
        for model in (estimator, load(tmp_path)):
            assert model.predict_gate(X[:2], given).tolist() == [[1, 0], [0, 1]]
