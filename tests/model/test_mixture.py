import json
import shutil

import numpy as np
import pandas as pd
import pytest

from adame import load
from adame.model.folder import REFERENCE, read_manifest, write_manifest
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
    ("column", "change", "said"),
    [
        ("a", lambda cells: cells + 2, "a > "),
        ("b", lambda cells: cells * 10, "b "),
        ("a", lambda cells: np.nan, "a is empty in 100% of the rows, against 0%"),
    ],
    ids=["shifted", "other unit", "empty"],
)
def test_a_changed_column_is_named(folder, tmp_path, column, change, said):
    path = write_table(tmp_path / "new.csv", seed=3)
    rows = pd.read_csv(path)
    rows.assign(**{column: change(rows[column])}).to_csv(path, index=False)
    ran = adame(tmp_path, "mixture", folder, path).ok()
    assert f"{column} has changed: {said}" in ran.err and "If they were a mixture" in ran.out
    [found] = load(folder).mixture(path).changes
    assert found.column == column and found.reliance > 0.1


def test_an_export_with_no_summary_says_so(folder, tmp_path):
    older = shutil.copytree(folder, tmp_path / "older")
    manifest = read_manifest(older)
    for name in (REFERENCE, "manifest.json"):
        (older / name).unlink()
    write_manifest(older, {k: v for k, v in manifest.items() if k not in ("files", "digest")})
    found = load(older).mixture(write_table(tmp_path / "new.csv", seed=3))
    assert "Export it again" in found.warnings[0] and not found.unfamiliar
