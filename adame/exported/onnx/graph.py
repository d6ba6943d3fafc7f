"""Writes ONNX as arithmetic: `(x @ weight + bias).Relu()`.

A value's name is a hash of what makes it, so work that several models ask for stands once.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from onnx import AttributeProto, ModelProto, TensorProto, helper, numpy_helper

from adame.hashing import digest_bytes

Type = TensorProto
OPSETS = {"": 20, "ai.onnx.ml": 3, "com.microsoft": 1}
_DOMAINS = {
    **dict.fromkeys(("LabelEncoder", "TreeEnsembleRegressor"), "ai.onnx.ml"),
    **dict.fromkeys(("MurmurHash3", "Tokenizer"), "com.microsoft"),
}
_LISTS = {"i": "ints", "b": "ints", "u": "ints", "f": "floats", "S": "strings"}


class NoConverterError(Exception):
    """Says what of a model has no form in ONNX."""


def _binary(operator: str) -> Callable[["Value", Any], "Value"]:
    return lambda first, second: first.graph.one(operator, first, second)


@dataclass(frozen=True)
class Value:
    """Each operator is a method, whose first input is this value."""

    graph: "Graph"
    name: str

    def __getattr__(self, operator: str) -> Callable[..., "Value"]:
        return partial(self.graph.one, operator, self)

    __add__, __sub__, __mul__, __truediv__ = map(_binary, ("Add", "Sub", "Mul", "Div"))
    __matmul__, __getitem__ = _binary("MatMul"), _binary("Gather")

    def floats(self) -> "Value":
        return self.Cast(to=Type.FLOAT)

    def ints(self) -> "Value":
        return self.Cast(to=Type.INT64)

    def look_up(self, numbers: Mapping[Any, int], default: int) -> "Value":
        """The number of each text, or of each integer."""
        keys = [key.encode() if isinstance(key, str) else key for key in numbers]
        kind = "keys_strings" if isinstance(keys[0], bytes) else "keys_int64s"
        lists = {kind: np.array(keys), "values_int64s": np.array([*numbers.values()])}
        return self.LabelEncoder(**lists, default_int64=default)


@dataclass(eq=False)
class Graph:
    nodes: dict[str, Any] = field(default_factory=dict)
    constants: dict[str, Any] = field(default_factory=dict)

    def constant(self, array: Any, dtype: Any = None) -> Value:
        """Numbers are float32 or int64, unless `dtype` says otherwise."""
        usual = {"f": np.float32, "i": np.int64, "U": object}.get(np.asarray(array).dtype.kind)
        tensor = numpy_helper.from_array(np.asarray(array, dtype or usual))
        tensor.name = digest_bytes(tensor.SerializeToString())[:16]
        self.constants.setdefault(tensor.name, tensor)
        return Value(self, tensor.name)

    def one(self, operator: str, *inputs: Any, **attributes: Any) -> Value:
        return self.several(1, operator, *inputs, **attributes)[0]

    def several(self, count: int, operator: str, *inputs: Any, **attributes: Any) -> list[Value]:
        """The first `count` outputs. An input is a value, a constant, or None to leave it out."""
        given = [x if x is None or isinstance(x, Value) else self.constant(x) for x in inputs]
        domain = attributes.pop("domain", _DOMAINS.get(operator))
        node = helper.make_node(operator, [x.name if x else "" for x in given], [], domain=domain)
        node.attribute.extend(_attribute(*item) for item in attributes.items())
        name = digest_bytes(node.SerializeToString())[:16]
        node.output.extend(f"{name}.{count}.{index}" for index in range(count))
        node.name = node.output[0]
        self.nodes.setdefault(node.name, node)
        return [Value(self, output) for output in node.output]

    def join(self, parts: list[Value]) -> Value:
        return self.one("Concat", *parts, axis=1)

    def inline(
        self, model: ModelProto, *inputs: Value, weights: Mapping[str, Any] | None = None
    ) -> Value:
        """The last output of another converter's `model`, with any of its `weights` replaced."""
        known = {one.name: value for one, value in zip(model.graph.input, inputs, strict=True)}
        for tensor in model.graph.initializer:
            array = (weights or {}).get(tensor.name, numpy_helper.to_array(tensor))
            known[tensor.name] = self.constant(array, array.dtype)
        for node in model.graph.node:
            settings = {one.name: one for one in node.attribute} | {"domain": node.domain}
            made = self.several(
                len(node.output), node.op_type, *map(known.get, node.input), **settings
            )
            known |= {name: value for name, value in zip(node.output, made, strict=True) if name}
        return known[model.graph.output[-1].name]


def _attribute(name: str, value: Any) -> AttributeProto:
    if isinstance(value, np.ndarray):  # the helper would look at each of a forest's numbers
        kind = _LISTS[value.dtype.kind]
        cells = (value.astype(int) if kind == "ints" else value).tolist()
        return AttributeProto(name=name, type=kind.upper(), **{kind: cells})
    return value if isinstance(value, AttributeProto) else helper.make_attribute(name, value)
