import pickle

import numpy as np
import pandas as pd
import pytest

from adame import AdaMEClassifier
from tests.model.onnx_models import run, typed


@pytest.mark.filterwarnings("ignore")
def test_a_pickle_holds_no_row_and_can_still_write_a_checked_onnx_file(tmp_path):
    random, rows = np.random.default_rng(0), 120
    X = pd.DataFrame(
        {
            "income": random.lognormal(10, 1, rows),
            "born": pd.to_datetime(random.integers(0, 9000, rows), unit="D"),
            "ward": random.choice(["east", "west"], rows),
            "remark": [
                f"seen on the ward today by doctor qz{row}x and well" for row in range(rows)
            ],
        }
    )
    y, sites = X["income"] > 22_000, np.arange(rows) % 2
    stored = pickle.dumps(AdaMEClassifier(folds=2, rounds=0, random_state=0).fit(X, y, sites))
    assert b"qz0x" not in stored and b"seen on the ward today" not in stored
    assert bytes(tmp_path.parent) not in stored
    assert X["income"].to_numpy()[0:3:2].tobytes() not in stored
    assert X["born"].to_numpy()[:1].tobytes() not in stored

    model = pickle.loads(stored)
    model.save(tmp_path, onnx=True)
    found = run(tmp_path, **typed(X))["probabilities"]
    np.testing.assert_allclose(found, model.predict_proba(X), atol=1e-4)
    assert "three or more training groups" in (tmp_path / "README.md").read_text()
