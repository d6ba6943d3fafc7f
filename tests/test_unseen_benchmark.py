"""The benchmark of left-out domains resumes from saved fits, and takes geometric means."""

import json
import zlib

import numpy as np
import pandas as pd
import pytest

from adame.provenance.storage import write_json
from benchmarks.suite.unseen import main


def test_saved_fits_are_reported_without_fitting(tmp_path, capsys):
    rows = pd.DataFrame({"label": 0, "domain": np.repeat(["a", "b"], 10)})
    for name in ("t", "t_reg"):
        rows.to_parquet(tmp_path / f"{name}.parquet")
    for domain, error in (("a", 0.1), ("b", 0.4)):
        errors = {"erm": {"unseen": 0.4}, "adame": {"unseen": error}}
        write_json(tmp_path / "t" / f"{zlib.crc32(domain.encode())}.json", {"errors": errors})
    main([str(tmp_path), "--work", str(tmp_path)])
    found = json.loads("{" + capsys.readouterr().out.partition("{")[2])
    assert (found["pairs"], found["adame / erm"]) == (2, pytest.approx(0.5))
