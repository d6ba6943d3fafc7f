"""Eq. 1 and the rule that decides, as `Ensemble.answer` has them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from adame.core.requirement import Flagging
from adame.methods.ensemble import TINY, Ensemble
from adame.model.onnx.graph import Type, Value
from adame.model.onnx.models import mean_scores
from adame.model.onnx.source import Source

_FAR = 1e9


def answers(
    ensemble: Ensemble, source: Source, domains: Value | None, class_names: Sequence[str]
) -> dict[str, tuple[Value, int, list[Any]]]:
    """Each output, with its type and the shape of a row. `domains` (n,) has -1 for unknown."""
    gate, mixing = _gated(ensemble, source, domains)
    logits, rule = _logits(ensemble, source, mixing), ensemble.rule
    gates = {"gate": (gate, Type.FLOAT, [len(ensemble.alpha)])} if ensemble.gate else {}
    if rule.scaling is not None:
        centre, spread = (source.graph.constant(number, np.float64) for number in rule.scaling)
        value = logits.Squeeze([1]).Cast(to=Type.DOUBLE) * spread + centre
        if rule.lowest is not None:
            value = value.Max(source.graph.constant(rule.lowest, np.float64))
        return {"prediction": (value, Type.DOUBLE, []), **gates}
    moved = logits if rule.offsets is None else logits + gate @ rule.offsets
    gains = moved if rule.costs is None else moved.Softmax() @ (-1.0 * rule.costs)
    if rule.flagging:
        gains = _flagged_first(rule.flagging, logits, gate, len(class_names))
    decided = source.graph.constant(class_names)[gains.ArgMax(axis=1, keepdims=0)]
    probabilities = logits.Softmax(), Type.FLOAT, [len(class_names)]
    return {"probabilities": probabilities, "prediction": (decided, Type.STRING, []), **gates}


def _flagged_first(rule: Flagging, logits: Value, gate: Value, classes: int) -> Value:
    """The logits, with the positive class far above the others if it is flagged, or far below."""
    others = [label for label in range(classes) if label != rule.positive]
    odds = logits.Gather([rule.positive], axis=1) - logits.Gather(others, axis=1).ReduceLogSumExp(
        [1]
    )
    powers = rule.lean * np.array(rule.thresholds)
    mean = (gate @ np.exp(powers - powers.max())[:, None]).Log() + float(powers.max())
    flagged = (odds - mean * rule.lean).GreaterOrEqual(0.0).Cast(to=Type.FLOAT)
    moved: Value = logits + (flagged - 0.5) @ (_FAR * np.eye(classes)[[rule.positive]])
    return moved


def _gated(ensemble: Ensemble, source: Source, domains: Value | None) -> tuple[Value, Value]:
    if not ensemble.gate:
        return source.zeros(1) + 1.0, source.zeros(2) + np.eye(1, 2)
    scores = mean_scores([ensemble.gate.member], source).Squeeze([1])
    gate = (scores @ ensemble.gate.head.weight.T + ensemble.gate.head.bias).Softmax()
    mixing = gate.Pad([0, 0, 0, 1])
    if fallback := ensemble.fallback:
        distances = (scores.Unsqueeze([1]) - fallback.centres).ReduceSumSquare([2], keepdims=0)
        strange = ((distances / fallback.radii).ReduceMin([1]) - 1.0).Clip(0.0, 1.0)
        mixing = source.graph.join([gate - gate * strange, strange])
    if domains:
        known = domains.GreaterOrEqual(0).Unsqueeze([1])
        certain = source.graph.constant(np.eye(len(ensemble.alpha)))[domains]
        gate, mixing = known.Where(certain, gate), known.Where(certain.Pad([0, 0, 0, 1]), mixing)
    return gate, mixing


def _member_weights(ensemble: Ensemble, mixing: Value) -> Value:
    weights, identity = mixing @ ensemble.weights, np.eye(len(ensemble.members))
    if not (stand_ins := ensemble.stand_ins):
        return weights

    def ramp(shares: Value) -> Value:
        width = stand_ins.likely - stand_ins.unlikely
        clipped: Value = ((shares - stand_ins.unlikely) / width).Clip(0.0, 1.0)
        return clipped

    for stand_in, spared in ensemble.spared.items():
        whole = weights.Gather(spared, axis=1)
        kept = whole * ramp(whole / ensemble.alpha[:, spared].max(axis=0))
        total, staying = whole.ReduceSum([1]), kept.ReduceSum([1])
        moved = (total - staying) * ramp((total - staying) / (total + TINY))
        kept = kept * ((total - moved) / (staying + TINY))
        others = weights * (1 - identity[spared].sum(axis=0))
        weights = others + kept @ identity[spared] + moved @ identity[[stand_in]]
    return weights


def _logits(ensemble: Ensemble, source: Source, mixing: Value) -> Value:
    members, logits = ensemble.members, source.zeros(ensemble.members[0].outputs)
    every_weight = _member_weights(ensemble, mixing)
    if plain := sorted({*ensemble.active}.difference(*ensemble.conditioned_members)):
        weights = every_weight.Gather(plain, axis=1).Unsqueeze([1])
        logits = (weights @ mean_scores([members[index] for index in plain], source)).Squeeze([1])
    for group in ensemble.conditioned_members:
        weights = every_weight.Gather(group, axis=1)
        pairs = weights.Abs().Greater(ensemble.negligible).NonZero()
        views = source.graph.constant([members[index].block for index in group])[pairs[1]]
        scores = mean_scores([members[group[0]]], replace(source, asked=(pairs[0], views)))
        scores = scores.Squeeze([1]) * weights.GatherND(pairs.Transpose()).Unsqueeze([1])
        rows = pairs[0].Unsqueeze([1]).Expand(scores.Shape())
        logits = logits.ScatterElements(rows, scores, reduction="add")
    return logits
