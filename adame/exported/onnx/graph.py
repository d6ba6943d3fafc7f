"""Writes ONNX as arithmetic: `(x @ weight + bias).Relu()`.

A value's name is a hash of what makes it, so work that several models ask for stands once.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from adame.hashing import digest_bytes

Type = TensorProto
OPSETS = {"": 20, "ai.onnx.ml": 3}
_DOMAINS = dict.fromkeys(("LabelEncoder", "TreeEnsembleRegressor"), "ai.onnx.ml")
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
        """An input is a value or a constant."""
        given = [(x if isinstance(x, Value) else self.constant(x)).name for x in inputs]
        node = helper.make_node(operator, given, [], domain=_DOMAINS.get(operator))
        node.attribute.extend(_attribute(*item) for item in attributes.items())
        node.output.append(name := digest_bytes(node.SerializeToString())[:16])
        self.nodes.setdefault(name, node)
        return Value(self, name)

    def join(self, parts: list[Value]) -> Value:
        return self.one("Concat", *parts, axis=1)


def _attribute(name: str, value: Any) -> AttributeProto:
    if isinstance(value, np.ndarray):  # the helper would look at each of a forest's numbers
        kind = _LISTS[value.dtype.kind]
        cells = (value.astype(int) if kind == "ints" else value).tolist()
        return AttributeProto(name=name, type=kind.upper(), **{kind: cells})
    return helper.make_attribute(name, value)
