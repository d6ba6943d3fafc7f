import json

import numpy as np
import pandas as pd

from adame import load
from tests.projects import STAGES, adame, make_project


def test_no_id_and_no_rare_category_reaches_an_export(tmp_path):
    project = make_project(tmp_path / "project", "methods=[adame]")
    frame, rng = pd.read_csv(project / "data.csv"), np.random.default_rng(0)
    ids = {
        "contact": [f"person{row}@example.org" for row in frame.index],
        "ticket": rng.integers(10**8, 10**9, len(frame)),
        "ward": np.where(frame.index < 2, "seldom", rng.choice(["east", "west"], len(frame))),
    }
    frame.assign(**ids).to_csv(project / "data.csv", index=False)
    for stage in STAGES[:-1]:
        adame(project, stage).ok()
    adame(project, "export", "model").ok()

    manifest = json.loads((project / "model/manifest.json").read_text())
    known = {feature["name"]: feature["known"] for feature in manifest["schema"]["features"]}
    assert known == {"a": [], "b": [], "place": [], "ward": ["east", "west"]}
    predicted = load(project / "model").predict(frame.assign(ward="east"))
    assert (predicted == frame["label"]).mean() > 0.7
