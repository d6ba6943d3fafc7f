"""What the tests of ONNX models share."""

import json

import numpy as np
import onnx
import onnxruntime
import pandas as pd

from adame.data.inputs import schema_of
from adame.data.schema import Columns
from adame.learners.base import Workspace
from adame.learners.sharing import for_one_batch
from adame.model.onnx.graph import Type
from adame.model.onnx.models import scores
from adame.model.onnx.source import Source


def run(folder, **feeds):
    """The outputs by name, and the metadata."""
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    outputs = zip(session.get_outputs(), session.run(None, feeds), strict=True)
    about = session.get_modelmeta().custom_metadata_map
    return {output.name: array for output, array in outputs} | {
        k: json.loads(v) for k, v in about.items()
    }


def typed(frame):
    """The columns, as docs/models.md says to give them."""

    def cells(column):
        if column.dtype.kind == "M":
            return ((column - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy()
        if column.dtype.kind in "biuf":
            return column.to_numpy(float)
        return column.astype(object).to_numpy(object, na_value="")

    return {name: cells(column) for name, column in frame.items()}


def source_of(inputs):
    source = Source(inputs, for_one_batch(Workspace(device="cpu")))
    for feature in schema_of(inputs, Columns()).columns:
        source.read(feature, feature.name)
    return source


def session_of(source, value):
    made = source.graph.finish({"result": (value, Type.FLOAT, None)}, {})
    operators = {node.op_type for node in onnx.load_from_string(made).graph.node}
    assert "CastLike" not in operators, "The runtime would warn of it."
    return onnxruntime.InferenceSession(made)


def assert_converts(model, inputs, tolerance=1e-5):
    """One model alone gives its own scores on all of `inputs`."""
    source = source_of(inputs)
    session = session_of(source, scores(model, source))
    (found,) = session.run(None, {name: feed(inputs) for name, feed in source.feeds.items()})
    wanted = model.scores(inputs, np.arange(len(inputs)), source.workspace)
    assert np.ptp(wanted) > 10 * tolerance, "Any model would pass."
    np.testing.assert_allclose(found, wanted, atol=tolerance, rtol=1e-5)
