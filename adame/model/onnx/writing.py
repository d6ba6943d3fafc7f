"""Adds `model.onnx` to an exported folder, if it answers as the folder's own model does."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from adame.core.arrays import Floats, Ints
from adame.core.decision import Rule
from adame.data.inputs import Inputs
from adame.data.names import listing
from adame.data.selection import take_inputs
from adame.errors import InputError
from adame.learners.base import Workspace
from adame.learners.sharing import for_one_batch
from adame.methods.scoring import BatchScores
from adame.model.folder import ONNX, TOKENIZERS
from adame.model.loading import LoadedModel
from adame.model.onnx.ensemble import answers
from adame.model.onnx.graph import NoConverterError, Type, Value
from adame.model.onnx.source import IMAGE, Source, number_of
from adame.provenance.storage import atomic

FORMAT = 1
_ROWS, _HEAVY_ROWS = 500, 32  # to check, of a table and of images or texts
_TOLERANCE = 1e-4


def write_onnx(folder: Path, inputs: Inputs) -> float:
    """Returns the most that an answer differs on some of the `inputs`."""
    model = LoadedModel(folder, fast=False, device="cpu", batch=None, trust_code=True)
    heavy = any(column.type in ("image", "text") for column in model.schema.columns)
    rows = np.random.default_rng(0).permutation(len(inputs))[: _HEAVY_ROWS if heavy else _ROWS]
    source = Source(take_inputs(inputs, np.sort(rows)), for_one_batch(Workspace(device="cpu")))
    signature = json.loads(json.loads((folder / "MLmodel").read_bytes())["signature"]["inputs"])
    try:
        for feature, spelt in zip(model.schema.columns, signature, strict=False):
            source.read(feature, spelt["name"])
        difference = _compared(made := _converted(model, source), model, source)
    except NoConverterError as error:
        raise InputError(
            f"The folder is whole, but has no {ONNX}: {error}. "
            "Use it as it is, or fit with other members."
        ) from error
    for name, text in zip(TOKENIZERS, source.tokenizers, strict=False):
        (folder / name).write_text(text, encoding="utf-8")
    with atomic(folder / ONNX) as scratch:
        scratch.write_bytes(made)
    return difference


def _converted(model: LoadedModel, source: Source) -> bytes:
    known = model.ensemble.domain_known
    domains = _domains(source, model.manifest["sources"]["gates"]) if known else None
    made = answers(model.ensemble, source, domains, model.class_names)
    if causes := [f"{listing(sorted(names))} ({why})" for why, names in source.failed.items()]:
        raise NoConverterError(f"these members cannot be converted: {'; '.join(causes)}")
    outputs = {
        name if name == "probabilities" else source.free(name): (value, Type(kind), ["rows", *row])
        for name, (value, kind, row) in made.items()
    }
    about = {"format": FORMAT, "class_names": model.class_names, "gate_names": model.gate_names}
    return source.graph.finish(outputs, {key: json.dumps(value) for key, value in about.items()})


def _domains(source: Source, gates: dict[str, int]) -> Value:
    """The gate of each example's domain, or -1. The caller may give one name for all."""
    graph, name = source.graph, source.free("domain")
    source.feeds[name] = lambda inputs: np.resize(np.array([*gates, ""], object), len(inputs))
    names = graph.input(name, Type.STRING, ["one_or_rows"])
    exact = names.look_up(gates, -1)
    return exact.Less(0).Where(number_of(names, gates, -1), exact)


def _compared(made: bytes, model: LoadedModel, source: Source) -> float:
    """Raise NoConverterError unless the file answers and decides as the folder does in float32."""
    try:
        session = onnxruntime.InferenceSession(made, providers=["CPUExecutionProvider"])
    except Exception as error:  # its errors have no base of their own
        raise NoConverterError(f"ONNX Runtime cannot load it ({error!s:.200})") from error
    rule, runs = model.ensemble.rule, list(_runs(session, source))
    wanted = [_scored(model, inputs, source.workspace) for inputs, _ in runs]
    found = [outputs for _, outputs in runs]
    gap = _gap(rule, found, wanted)
    if not gap <= _TOLERANCE:
        raise NoConverterError(f"converted, its answers differ by up to {gap:.2g}")
    if rule.scaling is None:
        names = np.concatenate([outputs[1] for outputs in found])
        decided = np.array([model.class_names.index(name) for name in names])
        logits, gate = map(np.concatenate, zip(*wanted, strict=True))
        if count := _other_decisions(rule, decided, logits, gate):
            raise NoConverterError(f"converted, it predicts another class for {count} examples")
    if source.widened:  # the figure that users get is the gap to the folder as they will run it
        usual = Workspace(device="cpu")
        return _gap(rule, found, [_scored(model, inputs, usual) for inputs, _ in runs])
    return gap


def _runs(session: Any, source: Source) -> Iterator[tuple[Inputs, list[Any]]]:
    """Each batch of the sample, and the file's outputs. Images differ in size, so each is alone."""
    count = len(source.sample)
    for rows in np.array_split(np.arange(count), count if IMAGE in source.columns else 1):
        inputs = take_inputs(source.sample, rows)
        feeds = {name: feed(inputs) for name, feed in source.feeds.items()}
        yield inputs, session.run(None, feeds)


def _scored(model: LoadedModel, inputs: Inputs, workspace: Workspace) -> tuple[Floats, Floats]:
    """The folder's logits and gate, for the domains that the file's input `domain` is fed."""
    domains = np.resize([*model.manifest["sources"]["gates"].values(), -1], len(inputs))
    return model.ensemble.run(BatchScores(inputs, for_one_batch(workspace)).of, domains)


def _gap(rule: Rule, found: list[list[Any]], wanted: list[tuple[Floats, Floats]]) -> float:
    """In probabilities, or for a regression as a share of the labels' spread."""
    answers = rule.answer(*map(np.concatenate, zip(*wanted, strict=True)))
    first = np.concatenate([outputs[0] for outputs in found])
    if rule.scaling is None:
        return float(np.abs(first - answers.probabilities).max())
    return float(np.abs(first - answers.predicted).max() / rule.scaling[1])


def _other_decisions(rule: Rule, decided: Ints, logits: Floats, gate: Floats) -> int:
    """How many of the classes `decided` are not the rule's. Rounding may break a tie either way."""
    leaning = logits + 4 * _TOLERANCE * np.eye(logits.shape[1])[decided]
    exact, tied = (rule.answer(scores, gate).predicted == decided for scores in (logits, leaning))
    return int((~exact & ~tied).sum())
