"""What the tests of exported models share."""

import numpy as np

from adame import load
from adame.experiment.evaluation.predictions import load_predictions


def assert_as_evaluated(project, folder, data, method="adame", order=None):
    """`data` is the whole training file. `order` gives each example's place in it."""
    scored = load_predictions(project / "outputs" / "evaluate" / "0")
    rows, index = scored.rows if order is None else order[scored.rows], scored.index(method)
    model = load(folder, batch=97)
    frame = model.predict_frame(data).iloc[rows]
    expected = np.array(model.class_names)[scored.predicted[index]]
    assert frame["prediction"].tolist() == expected.tolist()
    confidence = frame.filter(regex="^probability_").max(axis=1)
    np.testing.assert_allclose(confidence, scored.confidence[index], atol=1e-5)
