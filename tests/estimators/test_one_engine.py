"""The estimator and the pipeline are two faces of one fit."""

import numpy as np

from adame import AdaMEClassifier, load
from tests.projects import adame
from tests.release.program import patients


def test_with_the_same_rows_and_seed_both_give_the_same_model(tmp_path):
    table = patients(400).drop(columns="seen")
    table["split"] = np.where(np.arange(400) < 300, "train", "test")
    table.to_parquet(tmp_path / "data.parquet")
    settings = ["data.label=Grade", "data.domain=clinic", "data.group=patient", "split.folds=2"]
    settings += ["replicates=[7]", "methods=[adame]", "objective=balanced"]
    words = [word for item in settings for word in ("--set", item)]
    adame(tmp_path, "init", "project", "--data", "data.parquet", *words).ok()
    for stage in ("download", "split", "finetune", "train-q", "distill", "boost", "evaluate"):
        adame(tmp_path / "project", stage).ok()
    adame(tmp_path / "project", "export", "../model", "--no-log").ok()

    train, X = table[:300], table.drop(columns=["Grade", "clinic", "patient", "split"])
    model = AdaMEClassifier(objective="balanced", folds=2, random_state=7)
    model.fit(X[:300], train["Grade"], train["clinic"], train["patient"])
    exported = load(tmp_path / "model")
    np.testing.assert_allclose(exported.predict_proba(X), model.predict_proba(X), atol=1e-5)
    assert (exported.predict(X) == model.predict(X)).all()
