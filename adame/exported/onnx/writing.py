"""Adds `model.onnx` to an exported folder, if it answers as the folder's own model does."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnx import GraphProto, ValueInfoProto, checker, helper

from adame.data.inputs import Inputs
from adame.data.names import listing
from adame.data.selection import take_inputs
from adame.errors import InputError
from adame.exported.folder import ONNX, TOKENIZERS
from adame.exported.model import Model
from adame.exported.onnx.ensemble import answers
from adame.exported.onnx.graph import OPSETS, NoConverterError, Type, Value
from adame.exported.onnx.source import IMAGE, Source, number_of
from adame.learners.base import Workspace
from adame.learners.sharing import for_one_batch
from adame.methods.scoring import BatchScores
from adame.storage import atomic

FORMAT = 1
_ROWS, _HEAVY_ROWS = 500, 32  # to check, of a table and of images or texts
_TOLERANCE, _PIXEL_TOLERANCE = 1e-4, 0.05  # Pillow rounds in its own way as it resizes


def write_onnx(folder: Path, inputs: Inputs) -> float:
    """Returns the most that an answer differs on some of the real `inputs`."""
    model = Model(folder, fast=False, device="cpu", batch=None, trust_code=True)
    heavy = any(one.type in ("image", "text") for one in model.schema.columns)
    rows = np.random.default_rng(0).permutation(len(inputs))[: _HEAVY_ROWS if heavy else _ROWS]
    source = Source(take_inputs(inputs, np.sort(rows)), for_one_batch(Workspace(device="cpu")))
    signature = json.loads(json.loads((folder / "MLmodel").read_bytes())["signature"]["inputs"])
    try:
        for feature, spelt in zip(model.schema.columns, signature, strict=False):
            source.read(feature, spelt["name"])
        difference = _compared(made := _converted(model, source), model, source)
    except NoConverterError as error:
        raise InputError(
            f"{folder} is whole, but has no {ONNX}: {error}. "
            "Use the folder as it is, or fit with other members."
        ) from error
    for name, text in zip(TOKENIZERS, source.tokenizers, strict=False):
        (folder / name).write_text(text, encoding="utf-8")
    with atomic(folder / ONNX) as scratch:
        scratch.write_bytes(made)
    return difference


def _converted(model: Model, source: Source) -> bytes:
    graph, domains, gates = source.graph, None, model.manifest["sources"].get("gates")
    if model.ensemble.told:
        names = np.array([*gates, ""], object)
        given = source.declare("domain", Type.STRING, lambda own: np.resize(names, len(own)))
        given = _optional(given, source.inputs[given.name][0])
        exact = given.look_up(gates, -1)
        domains = exact.Less(0).Where(number_of(given, gates, -1), exact)
    outputs, made = [], answers(model.ensemble, source, domains, model.class_names)
    if causes := [f"{listing(sorted(names))} ({why})" for why, names in source.failed.items()]:
        raise NoConverterError(f"these members cannot be converted: {'; '.join(causes)}")
    for name, (value, kind, shape) in made.items():
        name = name if name == "probabilities" else source.free(name)
        graph.nodes[name] = helper.make_node("Identity", [value.name], [name])
        outputs.append(helper.make_tensor_value_info(name, kind, ["rows", *shape]))
    nodes, constants = list(graph.nodes.values()), list(graph.constants.values())
    if sum(one.ByteSize() for one in nodes + constants) > checker.MAXIMUM_PROTOBUF:
        raise NoConverterError("its weights exceed the 2 GB that one ONNX file holds")
    inputs = [declared for declared, _ in source.inputs.values()]
    whole = helper.make_graph(nodes, "adame", inputs, outputs, constants)
    opsets = [helper.make_opsetid(*one) for one in OPSETS.items()]
    proto = helper.make_model(whole, opset_imports=opsets, ir_version=9, producer_name="adame-ml")
    about = {"format": FORMAT, "class_names": model.class_names, "gate_names": model.gate_names}
    helper.set_model_props(proto, {key: json.dumps(value) for key, value in about.items()})
    return bytes(proto.SerializeToString())


def _optional(names: Value, declared: ValueInfoProto) -> Value:
    """The caller may give one name for all rows, or leave the input out for an empty one."""
    kind = helper.make_tensor_type_proto(Type.STRING, ["one_or_rows"])
    declared.type.CopyFrom(helper.make_optional_type_proto(kind))

    def branch(name: str, operator: str, value: Value) -> GraphProto:
        node = helper.make_node(operator, [value.name], [name := f"{value.name}.{name}"])
        return helper.make_graph([node], name, [], [helper.make_value_info(name, kind)])

    return names.OptionalHasElement().If(
        then_branch=branch("given", "OptionalGetElement", names),
        else_branch=branch("absent", "Identity", names.graph.constant([""])),
    )


def _compared(made: bytes, model: Model, source: Source) -> float:
    """The check runs encoders in float32, as the file does. The folder's own may run in bf16."""
    try:
        session = onnxruntime.InferenceSession(made, providers=["CPUExecutionProvider"])
    except Exception as error:  # its errors have no base of their own
        raise NoConverterError(f"ONNX Runtime cannot load it ({error!s:.200})") from error
    widest = _gap(session, model, source, source.workspace)
    if not widest <= (_PIXEL_TOLERANCE if IMAGE in source.columns else _TOLERANCE):
        raise NoConverterError(f"converted, its answers on real rows differ by up to {widest:.2g}")
    return _gap(session, model, source, Workspace(device="cpu"))


def _gap(session: Any, model: Model, source: Source, workspace: Workspace) -> float:
    """In probabilities, or for a regression as a share of the labels' spread."""
    count, ensemble, gaps = len(source.sample), model.ensemble, []
    for rows in np.array_split(np.arange(count), count if IMAGE in source.columns else 1):
        inputs, workspace = take_inputs(source.sample, rows), for_one_batch(workspace)
        feeds = {name: feed(inputs) for name, (_, feed) in source.inputs.items()}
        domains = np.resize([*model.manifest["sources"].get("gates", {}).values(), -1], len(rows))
        own = ensemble.answer(BatchScores(inputs, workspace).of, domains)
        found, scaling = session.run(None, feeds)[0], ensemble.rule.scaling
        wanted, scale = (own.probabilities, 1) if scaling is None else (own.predicted, scaling[1])
        gaps.append((found - wanted) / scale)
    return float(np.abs(gaps).max())
