"""All that runs in PyTorch, through PyTorch's own exporter."""

import logging
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import onnx_ir as ir
import torch
from onnx_ir.passes.common import ShapeInferencePass
from tokenizers import Tokenizer, normalizers

from adame.core.arrays import Floats
from adame.learners.frozen.model import encoder
from adame.learners.neural import text_networks
from adame.learners.neural.architecture import as_input
from adame.learners.tabular.table_features import TableFeatures
from adame.model.onnx import tables, texts
from adame.model.onnx.graph import OPSETS, NoConverterError, Value
from adame.model.onnx.images import kernel_times, pixels, unit
from adame.model.onnx.source import Source
from adame.provenance.hashing import digest


class _Through(torch.nn.Module):
    """`call`, with the weights of `module`."""

    def __init__(self, module: Any, call: Callable[[Any], Any]) -> None:
        super().__init__()
        self.module, self.call = module, call

    def forward(self, batch: Any) -> Any:
        return self.call(batch)


def _traced(source: Source, key: str, module: _Through, batch: Value, example: Any) -> Value:
    """Tracing takes seconds, so modules with one `key` differ only in the weights they bring."""
    memo, free = source.workspace.memo, torch.export.Dim.DYNAMIC
    if key not in memo:
        axes = {0: free} if example.is_floating_point() else {0: free, 1: free}
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        try:
            with warnings.catch_warnings(action="ignore"):
                options: Any = {"opset_version": OPSETS[""], "optimize": False, "verbose": False}
                program = torch.onnx.export(
                    module.eval(), (example,), dynamic_shapes=[axes], **options
                )
        except torch.onnx.OnnxExporterError as error:
            raise NoConverterError(f"PyTorch says: {error.__cause__!s:.200}") from error
        memo[key] = program and _with_plain_casts(program.model)
    weights = {name: weight.numpy() for name, weight in module.state_dict().items()}
    return source.graph.inline(memo[key], batch, weights=weights)


def _with_plain_casts(model: ir.Model) -> ir.Model:
    """ONNX Runtime cannot fold a `CastLike`, and warns of each whenever the file is opened."""
    for node in ShapeInferencePass(strict_mode=False)(model).model.graph:
        if node.op_type == "CastLike" and (like := node.inputs[1]) and like.dtype:
            node.op_type = "Cast"
            node.attributes.add(ir.AttrInt64("to", like.dtype))
            node.resize_inputs(1)
    return model


def network(model: Any, source: Source, weight: Floats) -> Value:
    """The body's features times `weight`. What its reader gives shows what the body takes."""
    body, settings = model.network.body, model.network.body.settings
    if settings.get("columns"):
        table = TableFeatures.of(settings["columns"])
        batch = tables.linear(table, source, np.eye(table.width))
        example = torch.zeros(2, table.width)
    else:
        read = body.reader(source.sample, source.workspace, training=False)
        example = as_input(read(np.zeros(2, int)), torch.device("cpu")).contiguous()
        if example.is_floating_point():
            batch = source.per_question(pixels(source, example.shape[-1]) / 255.0)
        else:
            most, example = settings["max_tokens"], torch.tensor([[0, 0, -1]] * 2)
            batch = source.per_question(texts.ends(_ids(settings, source), most, most // 2))
    return (
        _traced(source, digest(body.kind, settings), _Through(body, body), batch, example) @ weight
    )


def _ids(settings: dict[str, Any], source: Source) -> Value:
    if "vocabulary" in settings:
        return texts.known_words(source, text_networks.WORD.pattern, settings["vocabulary"])
    tokenizer = Tokenizer.from_str(settings["tokenizer"])
    tokenizer.enable_truncation(settings["max_tokens"])
    return texts.tokens(source, tokenizer)


def frozen(featuriser: Any, source: Source, weight: Floats) -> Value:
    spec, count = featuriser.spec, len(featuriser.centre)
    trunk: Any = encoder(spec, featuriser.bundled, source.workspace)
    if spec.precision != "fp32":
        source.widened.add(spec.model)
        trunk.spec = replace(spec, precision="fp32")  # so that the check compares like with like
    if spec.kind == "image":
        batch = pixels(source, spec.length).Transpose(perm=[0, 2, 3, 1])
        call, example = trunk.from_pixels, torch.zeros(2, spec.length, spec.length, 3)
    else:
        ids = _prefixed(trunk.tokenizer.backend_tokenizer.to_str(), spec.prefix, source)
        batch = texts.ends(ids, spec.length - 1, spec.length // 2)
        call, example = trunk.from_ids, torch.tensor([[0, 0, -1]] * 2)
    if (key := digest(spec)) not in source.columns:
        source.columns[key] = _traced(source, key, _Through(trunk.network, call), batch, example)
    features = unit((source.columns[key] - featuriser.centre) / featuriser.scale)
    total = features @ weight[:count]
    if featuriser.kernel:
        total += kernel_times(featuriser.kernel, features, weight[count:])
    return source.per_question(total)


def _prefixed(stored: str, prefix: str, source: Source) -> Value:
    """The tokenizer's file adds the prefix, but to no empty text. The graph does that."""
    tokenizer = Tokenizer.from_str(stored)
    tokenizer.no_truncation()
    tokenizer.no_padding()
    bare, alone = len(tokenizer.encode("").ids), [*tokenizer.encode(prefix).ids, -1]
    steps = [prefix and normalizers.Prepend(prefix), tokenizer.normalizer]
    tokenizer.normalizer = normalizers.Sequence([step for step in steps if step])
    ids = texts.tokens(source, tokenizer)
    padded = source.graph.constant(alone).Pad(ids.Shape(start=1) * [0, 1], -1)
    return ids.Gather([bare], axis=1).Less(0).Where(padded, ids.Pad([0, 0, 0, len(alone)], -1))
