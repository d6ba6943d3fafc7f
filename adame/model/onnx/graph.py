"""A notation for onnx_ir, in which a graph is written as arithmetic: `(x @ weight + bias).Relu()`.

The library holds the graph, names its nodes, merges work that several models ask for, and writes
the file.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import onnx_ir as ir
from onnx import checker
from onnx_ir.passes import common as passes

Type = ir.DataType
OPSETS = {"": 20, "ai.onnx.ml": 3, "com.microsoft": 1}
_IR_VERSION = 9
_DOMAINS = {
    **dict.fromkeys(("LabelEncoder", "TreeEnsembleRegressor"), "ai.onnx.ml"),
    **dict.fromkeys(("MurmurHash3", "Tokenizer"), "com.microsoft"),
}


class NoConverterError(Exception):
    """Says what of a model has no form in ONNX."""


def _binary(operator: str) -> Callable[["Value", Any], "Value"]:
    return lambda first, second: first.graph.node(operator, first, second)


@dataclass(frozen=True)
class Value:
    """Each operator is a method, whose first input is this value."""

    graph: "Graph"
    inner: ir.Value

    def __getattr__(self, operator: str) -> Callable[..., "Value"]:
        return partial(self.graph.node, operator, self)

    __add__, __sub__, __mul__, __truediv__ = map(_binary, ("Add", "Sub", "Mul", "Div"))
    __matmul__, __getitem__ = _binary("MatMul"), _binary("Gather")

    def floats(self) -> "Value":
        return self.Cast(to=Type.FLOAT)

    def ints(self) -> "Value":
        return self.Cast(to=Type.INT64)

    def look_up(self, numbers: Mapping[Any, int], default: int) -> "Value":
        """The number of each text, or of each integer."""
        keys = list(numbers)
        lists = (
            {"keys_strings": keys} if isinstance(keys[0], str) else {"keys_int64s": np.array(keys)}
        )
        values = np.array([*numbers.values()])
        return self.LabelEncoder(**lists, values_int64s=values, default_int64=int(default))


class Graph:
    def __init__(self) -> None:
        self._inputs: list[ir.Value] = []
        self._constants: list[ir.Value] = []
        self._tape = ir.tape.Tape()
        # One series for all branches, since onnx_ir would start to count anew in each.
        self._names = map("value_{}".format, itertools.count())

    def input(self, name: str, kind: Type, shape: Sequence[Any]) -> Value:
        self._inputs.append(ir.val(name, kind, shape))
        return Value(self, self._inputs[-1])

    @property
    def rows(self) -> Value:
        """(1,) the number of examples."""
        return Value(self, self._inputs[0]).Shape(end=1)

    def constant(self, array: Any, dtype: Any = None) -> Value:
        """Numbers are float32 or int64, unless `dtype` says otherwise."""
        given = np.asarray(array)
        tensor: ir.TensorProtocol
        if given.dtype.kind in "UO":
            tensor = ir.StringTensor(np.char.encode(given.astype(str), "utf-8"))
        else:
            usual = {"f": np.float32, "i": np.int64}.get(given.dtype.kind)
            tensor = ir.Tensor(np.asarray(given, dtype or usual))
        self._constants.append(self._tape.initializer(tensor, next(self._names)))
        return Value(self, self._constants[-1])

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> Value:
        return self.several(1, operator, *inputs, **attributes)[0]

    def several(self, count: int, operator: str, *inputs: Any, **attributes: Any) -> list[Value]:
        """The first `count` outputs. An input is a value, a constant, or None to leave it out."""
        given = [x if x is None or isinstance(x, Value) else self.constant(x) for x in inputs]
        domain = attributes.pop("domain", _DOMAINS.get(operator, ""))
        outputs = self._tape.op_multi_out(
            operator,
            [x.inner if x else None for x in given],
            {name: _plain(setting) for name, setting in attributes.items()},
            outputs=[ir.Value(name=next(self._names)) for _ in range(count)],
            domain=domain,
        )
        return [Value(self, output) for output in outputs]

    def join(self, parts: list[Value]) -> Value:
        return self.node("Concat", *parts, axis=1)

    def either(
        self, condition: Value, then: Callable[[], Value], otherwise: Callable[[], Value]
    ) -> Value:
        """The value that one of two functions builds. Only that one's operators are run."""
        main, branches = self._tape, []
        for build in (then, otherwise):
            self._tape = ir.tape.Tape()
            result = build().Identity().inner
            branches.append(ir.Graph([], [result], nodes=self._tape.nodes, name="branch"))
        self._tape = main
        return condition.If(then_branch=branches[0], else_branch=branches[1])

    def inline(
        self, model: ir.Model, *inputs: Value, weights: Mapping[str, Any] | None = None
    ) -> Value:
        """The last output of another converter's `model`, with any of its `weights` replaced."""
        known: dict[ir.Value | None, Value] = dict(zip(model.graph.inputs, inputs, strict=True))
        for name, weight in model.graph.initializers.items():
            assert weight.const_value is not None
            array = (weights or {}).get(name, weight.const_value.numpy())
            known[weight] = self.constant(array, array.dtype)
        for node in model.graph:
            given, settings = map(known.get, node.inputs), {**node.attributes}
            made = self.several(
                len(node.outputs), node.op_type, *given, **settings, domain=node.domain
            )
            known.update(zip(node.outputs, made, strict=True))
        return known[model.graph.outputs[-1]]

    def finish(
        self, outputs: Mapping[str, tuple[Value, Type, Any]], about: dict[str, str]
    ) -> bytes:
        """The file, whose `outputs` each have a name, a type and a shape. Call it only once."""
        results = []
        for name, (value, kind, shape) in outputs.items():
            results.append(ir.val(name, kind, shape))
            self._tape.op("Identity", [value.inner], output=results[-1])
        graph = ir.Graph(
            self._inputs,
            results,
            nodes=self._tape.nodes,
            initializers=self._constants,
            opset_imports=dict(OPSETS),
            name="adame",
        )
        model = ir.Model(
            graph, ir_version=_IR_VERSION, producer_name="adame-ml", metadata_props=about
        )
        ir.passes.Sequential(
            passes.RemoveUnusedNodesPass(),
            passes.DeduplicateHashedInitializersPass(),
            passes.CommonSubexpressionEliminationPass(size_limit=checker.MAXIMUM_PROTOBUF),
            passes.NameFixPass(),
        )(model)
        tensors = (weight.const_value for weight in graph.initializers.values())
        if sum(tensor.nbytes for tensor in tensors if tensor) > checker.MAXIMUM_PROTOBUF:
            raise NoConverterError("its weights exceed the 2 GB that one ONNX file holds")
        return bytes(ir.to_proto(model).SerializeToString())


def _plain(setting: Any) -> Any:
    """An attribute as onnx_ir takes it: an array becomes a list."""
    if not isinstance(setting, np.ndarray):
        return setting
    return setting.astype({"S": str, "b": int}.get(setting.dtype.kind, setting.dtype)).tolist()
