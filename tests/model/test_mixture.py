import json

import numpy as np
import pandas as pd
import pytest

from adame import load
from adame.model.mixture import Profile, Resemblance
from tests.projects import DOMAINS, adame, write_table


@pytest.mark.parametrize("sizes", [(600, 100, 300), (0, 0, 500), (50, 950, 0)])
def test_the_shares_and_the_error_of_a_new_mixture_are_found(folder, tmp_path, sizes):
    path = write_table(tmp_path / "new.csv", sizes, seed=3)
    ran = adame(tmp_path, "mixture", folder, path, "--json", "--batch", 256).ok()
    found = json.loads(ran.out)
    shares = {source["name"]: source["share"] for source in found["sources"]}
    np.testing.assert_allclose(
        [shares[d] for d in DOMAINS], np.divide(sizes, sum(sizes)), atol=0.06
    )
    assert found["error"] == pytest.approx(sum(s["share"] * s["error"] for s in found["sources"]))
    assert (load(folder).predict(path) != pd.read_csv(path)["label"]).mean() < found["limit"]
    assert not found["unfamiliar"] and "Warning" not in ran.err


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows.assign(a=rows["a"] + 2),
        lambda rows: rows.assign(b=rows["b"] * 10),
        lambda rows: rows.assign(place=40),
        lambda rows: rows.assign(a=np.nan, b=np.nan),
    ],
    ids=["shifted", "other unit", "far away", "empty"],
)
def test_inputs_like_no_source_get_a_warning(folder, tmp_path, change):
    path = write_table(tmp_path / "new.csv", seed=3)
    change(pd.read_csv(path)).to_csv(path, index=False)
    ran = adame(tmp_path, "mixture", folder, path).ok()
    assert "none of the sources" in ran.err and "If they were a mixture" in ran.out


@pytest.mark.parametrize("count", [1, 10, 100, 3000])
def test_the_sources_own_inputs_seldom_raise_an_alarm(count):
    random, alarms = np.random.default_rng(0), 0
    means, scales = random.normal(size=(3, 40)), np.geomspace(3, 0.1, 40)
    for _ in range(30):
        domains, new = np.arange(150) % 3, random.choice(3, count, p=random.dirichlet([1] * 3))
        points = [means[d] + scales * random.standard_t(8, (len(d), 40)) for d in (domains, new)]
        comparison = Resemblance(Profile.fit(points[0], domains))
        comparison.add(points[1])
        alarms += bool(comparison.warnings())
    assert alarms <= 1
