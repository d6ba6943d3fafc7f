"""What the tests of exported models share."""

import numpy as np

from adame import load
from adame.evaluation.predictions import load_predictions
from tests.projects import STAGES, adame


def evaluated(project):
    """Run all that an export needs, which is all but the report."""
    for stage in STAGES[:-1]:
        adame(project, stage).ok()
    return project


def assert_as_evaluated(project, folder, data, method="adame"):
    """`data` is the whole training file."""
    scored = load_predictions(project / "outputs" / "evaluate" / "0")
    rows, index = scored.rows, scored.index(method)
    model = load(folder, batch=97)
    frame = model.predict_frame(data).iloc[rows]
    expected = np.array(model.labels)[scored.predicted[index]]
    assert frame["prediction"].tolist() == expected.tolist()
    confidence = frame.filter(regex="^probability_").max(axis=1)
    np.testing.assert_allclose(confidence, scored.confidence[index], atol=1e-5)
