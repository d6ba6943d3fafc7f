"""Pixels at a member's size, and the descriptors and kernels that are made of them."""

from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.ndimage import gaussian_filter1d

from adame.core.arrays import Floats
from adame.learners.kernels import descriptors
from adame.learners.kernels.kernel import GAIN, Kernel, cell_shares
from adame.model.onnx.graph import Type, Value
from adame.model.onnx.source import IMAGE, Source

_PRECISION = 2**22  # Pillow's weights are whole multiples of 1 / 2**22


def pixels(source: Source, size: int) -> Value:
    """(n, 3, size, size) the very levels, from 0 to 255, that Pillow's bicubic resizing gives.

    ONNX's `Resize` rounds in its own way, and so gives some pixels the next level. That is enough
    to turn a gradient in a flat region. Here all sums are whole numbers, which float64 keeps exact.
    """
    if (key := f"{IMAGE}{size}") not in source.columns:
        levels = source.columns[IMAGE].Cast(to=Type.DOUBLE).Transpose(perm=[0, 3, 1, 2])
        height, width = (levels.Shape()[axis] - size for axis in (2, 3))
        source.columns[key] = source.graph.either(
            height.Greater((width * 2).Max(0)),  # the order of `neural.pixels.resized`
            lambda: _across(_down(levels, size), size),
            lambda: _down(_across(levels, size), size),
        ).floats()
    return source.columns[key]


def _across(levels: Value, size: int) -> Value:
    return _rounded(levels @ _bicubic_weights(levels.Shape()[3], size, axis=0))


def _down(levels: Value, size: int) -> Value:
    return _rounded(_bicubic_weights(levels.Shape()[2], size, axis=1) @ levels)


def _rounded(sums: Value) -> Value:
    number = partial(sums.graph.constant, dtype=np.float64)
    return (sums / number(_PRECISION) + number(0.5)).Floor().Clip(number(0), number(255))


def _bicubic_weights(length: Value, size: int, axis: int) -> Value:
    """The weight of each of `length` pixels, along `axis`, in each of `size` resized ones.

    Each layout is built as it is, since ONNX Runtime 1.20 cannot multiply by a transposed float64.
    """
    number = partial(length.graph.constant, dtype=np.float64)
    scale = length.Cast(to=Type.DOUBLE) / number(size)
    places = length.graph.node("Range", 0, length, 1).Cast(to=Type.DOUBLE)
    centres = number(np.expand_dims(np.arange(size) + 0.5, axis)) * scale
    offsets = places.Unsqueeze([1 - axis]) - centres + number(0.5)
    x = (offsets * (number(1) / scale.Max(number(1)))).Abs().Min(number(2))
    near = (x * number(1.5) - number(2.5)) * x * x + number(1)
    far = (((x - number(5)) * x + number(8)) * x - number(4)) * number(-0.5)
    weights = x.Less(number(1)).Where(near, far)
    weights = weights / weights.ReduceSum([axis]) * number(_PRECISION)
    return weights.Sign() * (weights.Abs() + number(0.5)).Floor()


def unit(features: Value) -> Value:
    return features / (features.ReduceL2([1]) + 1e-12)


def kernel_times(kernel: Kernel, features: Value, weight: Floats) -> Value:
    """`kernel.transform(features) @ weight`. The whitening is done to `weight`, and so once."""
    points = kernel.landmarks.astype(np.float64)
    stored = features.graph.constant(kernel.landmarks.T, np.float16).floats()
    distances = features.ReduceSumSquare([1]) - (features @ stored * 2.0).Sub((points**2).sum(1))
    whitened = solve_triangular(kernel.root, weight * GAIN, lower=True, trans="T")
    return distances.Mul(-float(kernel.gamma)).Exp().MatMul(whitened)


def described(featuriser: Any, source: Source, weight: Floats) -> Value:
    describe, how = _hog if featuriser.format == "hog" else _patches, featuriser.descriptor
    features = unit(describe(how, pixels(source, how.size)) - featuriser.centre)
    return source.per_question(kernel_times(featuriser.kernel, features, weight))


def _both_ways(matrix: Floats, maps: Value) -> Value:
    return maps.graph.constant(matrix) @ (maps @ matrix.T)


def _hog(how: descriptors.Histograms, levels: Value) -> Value:
    slopes = np.asarray(np.gradient(np.eye(how.size), axis=0))
    down, across = levels.graph.constant(slopes) @ levels / 255.0, levels @ slopes.T / 255.0
    blur = gaussian_filter1d(np.eye(how.cells), descriptors.NEIGHBOURHOOD, axis=0)

    def pooled(power: float, sine: Value, cosine: Value, bins: int) -> Value:
        sine, cosine = sine.ReduceMean([1]), cosine.ReduceMean([1])
        angle = (sine / (cosine + 1e-30)).Atan() + cosine.Less(0.0).floats() * np.pi
        distance = (angle * (bins / 2 / np.pi) - np.arange(1.0 * bins)[:, None, None]).Abs()
        share = (distance.Min((distance - float(bins)).Abs()).Neg() + 1.0).Relu()
        strength = (sine * sine + cosine * cosine).Pow(power)
        counts = _both_ways(cell_shares(how.size, how.cells), strength * share)
        energy = _both_ways(blur, counts.ReduceSumSquare([1]))
        energy += energy.ReduceMean([2, 3]) * 0.01 + 1e-8
        return (counts / energy.Sqrt()).Sqrt().Flatten()

    doubled = across * down * 2.0, across * across - down * down
    features = pooled(0.25, *doubled, descriptors.ORIENTATIONS)
    if not how.signed:
        return features
    signed = pooled(0.5, down, across, descriptors.DIRECTIONS) * descriptors.DIRECTION_WEIGHT
    return features.Concat(signed, axis=1)


def _patches(bank: descriptors.FilterBank, levels: Value) -> Value:
    filters, levels = np.moveaxis(bank.filters, 3, 0), levels - 128.0
    mean, square = (
        x.AveragePool(kernel_shape=filters.shape[2:]) for x in (levels, levels * levels)
    )
    contrast = ((square - mean * mean).ReduceMean([1]) + descriptors.NOISE).Sqrt()
    responses = levels.Conv(filters - filters.mean(axis=(2, 3), keepdims=True)) / contrast
    strengths = responses.Concat(responses.Neg(), axis=1) if bank.signed else responses.Abs()
    active = (strengths - descriptors.THRESHOLD).Relu()
    pooled = _both_ways(cell_shares(bank.places, bank.cells), active)
    return pooled.Transpose(perm=[0, 2, 3, 1]).Flatten().Sqrt()
