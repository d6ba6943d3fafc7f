"""Adds `model.onnx` to an exported folder, if it answers as the folder's own model does."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

from adame.data.inputs import Inputs
from adame.data.names import listing
from adame.data.selection import take_inputs
from adame.errors import InputError
from adame.exported.folder import ONNX
from adame.exported.model import Model
from adame.exported.onnx.ensemble import answers
from adame.exported.onnx.graph import OPSETS, NoConverterError, Type
from adame.exported.onnx.source import Source, number_of
from adame.learners.base import Workspace
from adame.learners.sharing import for_one_batch
from adame.methods.scoring import BatchScores
from adame.storage import atomic

FORMAT = 1
_ROWS, _TOLERANCE = 500, 1e-4


def write_onnx(folder: Path, inputs: Inputs) -> float:
    """Returns the most that an answer differs on some of the real `inputs`."""
    model = Model(folder, fast=False, device="cpu", batch=None, trust_code=True)
    rows, source = np.random.default_rng(0).permutation(len(inputs))[:_ROWS], Source()
    signature = json.loads(json.loads((folder / "MLmodel").read_bytes())["signature"]["inputs"])
    try:
        for feature, spelt in zip(model.schema.columns, signature, strict=False):
            source.read(feature, spelt["name"])
        made = _converted(model, source)
        difference = _compared(made, model, source, take_inputs(inputs, rows))
    except NoConverterError as error:
        raise InputError(
            f"{folder} is whole, but has no {ONNX}: {error}. "
            "Use the folder as it is, or fit with other members."
        ) from error
    with atomic(folder / ONNX) as scratch:
        scratch.write_bytes(made)
    return difference


def _converted(model: Model, source: Source) -> bytes:
    graph, domains, gates = source.graph, None, model.manifest["sources"].get("gates")
    if model.ensemble.told:
        names = np.array([*gates, ""], object)
        given = source.declare("domain", Type.STRING, lambda own: np.resize(names, len(own)))
        source.inputs[given.name][0].type.tensor_type.shape.dim[0].dim_param = "one_or_rows"
        # An input that has a default is optional.
        graph.constants[given.name] = numpy_helper.from_array(names[-1:], given.name)
        exact = given.look_up(gates, -1)
        domains = exact.Less(0).Where(number_of(given, gates, -1), exact)
    outputs, made = [], answers(model.ensemble, source, domains, model.class_names)
    if causes := [f"{listing(sorted(names))} ({why})" for why, names in source.failed.items()]:
        raise NoConverterError(f"these members cannot be converted: {'; '.join(causes)}")
    for name, (value, kind, shape) in made.items():
        name = name if name == "probabilities" else source.free(name)
        graph.nodes[name] = helper.make_node("Identity", [value.name], [name])
        outputs.append(helper.make_tensor_value_info(name, kind, ["rows", *shape]))
    inputs = [declared for declared, _ in source.inputs.values()]
    whole = helper.make_graph([*graph.nodes.values()], "adame", inputs, outputs)
    whole.initializer.extend(graph.constants.values())
    opsets = [helper.make_opsetid(*one) for one in OPSETS.items()]
    proto = helper.make_model(whole, opset_imports=opsets, ir_version=9, producer_name="adame-ml")
    about = {"format": FORMAT, "class_names": model.class_names, "gate_names": model.gate_names}
    helper.set_model_props(proto, {key: json.dumps(value) for key, value in about.items()})
    return bytes(proto.SerializeToString())


def _compared(made: bytes, model: Model, source: Source, inputs: Inputs) -> float:
    """In probabilities, or for a regression in standard deviations of the label."""
    options, scaling = onnxruntime.SessionOptions(), model.ensemble.rule.scaling
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(made, options, ["CPUExecutionProvider"])
    found = session.run(None, {name: feed(inputs) for name, (_, feed) in source.inputs.items()})[0]
    domains = np.resize([*model.manifest["sources"].get("gates", {}).values(), -1], len(inputs))
    own = model.ensemble.answer(BatchScores(inputs, for_one_batch(Workspace())).of, domains)
    wanted, scale = (own.probabilities, 1) if scaling is None else (own.predicted, scaling[1])
    if not (widest := float(np.abs(found - wanted).max() / scale)) <= _TOLERANCE:
        raise NoConverterError(f"converted, its answers on real rows differ by up to {widest:.2g}")
    return widest
