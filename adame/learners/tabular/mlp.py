"""A network for tables, trained in NumPy: importing torch takes longer than most fits."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
from threadpoolctl import threadpool_limits

from adame.core.arrays import Floats, Ints
from adame.data.inputs import Inputs
from adame.data.schema import Kind
from adame.learners import objectives
from adame.learners.base import STEPS, Fit, Model, Task, Values, Workspace, WorstDomain
from adame.learners.model_files import read_arrays, write_arrays
from adame.learners.objectives import losses_and_slopes, objective_at, row_weights, sampled
from adame.learners.tabular.numbers import bounded
from adame.learners.tabular.table_features import TableFeatures
from adame.recipes.settings import setting

_CHUNK_ROWS = 2048
_CACHED_ROWS = 256  # whose units stay in the CPU's cache
_BASE_ROWS = 5000
_MOST_CELLS = 60_000_000  # of the encoded rows
_RAMPS = 256  # in all, so that a wide table gets fewer for each column
_CHECKS = 40
_FINISH = 0.25  # steps on all rows, for each that helped without some
_TAIL_GAIN = 0.01  # as a share of the labels' variance
_LASSO = 0.4  # on each input's weights together, so that a useless column fades


@dataclass(frozen=True)
class Mlp:
    """A multilayer perceptron with averaged weights, on piecewise-linear encodings of numbers
    (Gorishniy, Rubachev and Babenko, 2022).

    A task's effort scales the steps.
    """

    reads: ClassVar[tuple[Kind, ...]] = ("table",)

    kind: Literal["mlp"] = setting("mlp", "A network on a table's columns.")
    width: int = setting(128, "The units in each hidden layer.", ge=1)
    depth: int = setting(2, "How many hidden layers there are.", ge=1)
    bins: int = setting(8, "The most quantile ranges that encode a column of numbers.", ge=1)
    steps: int = setting(
        2400,
        "The most training steps for up to 5,000 examples. It grows with the square root of their "
        "number, and early stopping may end sooner.",
        ge=1,
    )
    adapt_steps: int = setting(200, "The same for an expert.", ge=1)
    batch_size: int = setting(256, "The examples in a batch.", ge=1)
    learning_rate: float = setting(0.005, "AdamW's step size.", gt=0)
    weight_decay: float = setting(0.2, "AdamW's weight decay.", ge=0)
    dropout: float = setting(0.25, "The share of hidden units dropped in training.", ge=0, lt=1)
    max_categories: int = setting(
        100, "How many of a column's commonest categories are kept.", ge=1
    )

    def fit(self, task: Task, workspace: Workspace, start: Any = None) -> Fit:

        return train_mlp(self, task, workspace, start)

    def smoke(self) -> Self:
        return replace(self, steps=min(self.steps, 40), adapt_steps=min(self.adapt_steps, 10))


@dataclass(frozen=True, eq=False)
class MlpModel(Model):
    format = "mlp"

    table: TableFeatures
    ramps: Floats
    """(3, ramps) for each quantile range of a number: its column, middle and half length."""
    weights: tuple[Floats, ...]
    """Each layer's matrix (inputs, outputs) and then its bias, as float32."""

    def encode(self, inputs: Inputs, rows: Ints) -> Floats:
        """(n, d) the table's features, then ramps that each rise across one quantile range.

        Numbers are clipped smoothly, but for those whose long tail a regression's label follows.
        """
        features, count = self.table.with_nan(inputs, rows), len(self.table.numbers)
        numbers = np.nan_to_num(features[:, :count]).clip(-1e4, 1e4)
        followed = [number.long_tailed for number in self.table.numbers]
        straight = bounded(numbers, self.table.numbers)
        features[:, :count] = np.where(followed, straight, _smooth(numbers))
        columns, middles, halves = self.ramps
        ramps = numbers.take(columns.astype(int), axis=1)
        ramps -= middles
        ramps /= 2 * halves
        return np.hstack([features, ramps.clip(-0.5, 0.5, out=ramps)])

    def scores(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Floats:
        return self._layer(inputs, rows, len(self.weights) // 2)

    def scores_as(self, inputs: Inputs, rows: Ints, places: Ints, domains: Ints) -> Floats:
        """Of each of `rows[places]` with its one of `domains`, for a domain-conditioned model.

        `places` ascend. A domain only adds its weights to the first layer, which all share.
        """
        matrix, bias = self._precise[:2]
        padded = np.vstack([matrix[: self.table.width], np.zeros(len(bias))])
        biases, codes = padded[self.table.domain_features] + bias, self.table.domain_codes(domains)
        scores = np.empty((len(places), len(self.weights[-1])), np.float32)
        for first, products in self._first_products(inputs, rows):
            asked = slice(*np.searchsorted(places, [first, first + len(products)]))
            units = products[places[asked] - first]
            units += biases[codes[asked]]
            scores[asked] = self._onwards(units, len(self.weights) // 2)
        return scores

    def features(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Floats:
        return np.maximum(self._layer(inputs, rows, len(self.weights) // 2 - 1), 0)

    @cached_property
    def _precise(self) -> list[Floats]:
        """BLAS sums in an order that depends on rows and threads. From float64 that rounds away."""
        return [array.astype(np.float64) for array in self.weights]

    def _layer(self, inputs: Inputs, rows: Ints, layers: int) -> Floats:
        """The units after so many layers, before their ReLU."""
        units = np.empty((len(rows), len(self.weights[2 * layers - 1])), np.float32)
        for first, products in self._first_products(inputs, rows):
            products += self._precise[1]
            units[first : first + len(products)] = self._onwards(products, layers)
        return units

    def _first_products(self, inputs: Inputs, rows: Ints) -> Iterator[tuple[int, Floats]]:
        """Block by block, its place in `rows` and its features times the first matrix."""
        for chunk in range(0, len(rows), _CHUNK_ROWS):
            encoded = self.encode(inputs, rows[chunk : chunk + _CHUNK_ROWS])
            for first in range(0, len(encoded), _CACHED_ROWS):
                block = encoded[first : first + _CACHED_ROWS].astype(np.float64)
                yield chunk + first, block @ self._precise[0]

    def _onwards(self, units: Floats, layers: int) -> Floats:
        """From the first layer's `units`, which it overwrites, to those after so many layers."""
        for layer in range(1, layers):
            units = np.maximum(units, 0, out=units) @ self._precise[2 * layer]
            units += self._precise[2 * layer + 1]
        return units

    def save(self, folder: Path) -> None:
        self.table.save(folder)
        layers = {str(index): array for index, array in enumerate(self.weights)}
        write_arrays(folder / "layers.safetensors", ramps=self.ramps, **layers)

    @classmethod
    def load(cls, folder: Path, assets: Path | None) -> Self:
        arrays = read_arrays(folder / "layers.safetensors")
        weights = tuple(arrays[str(index)] for index in range(len(arrays) - 1))
        return cls(TableFeatures.load(folder, assets), arrays["ramps"], weights)


def _smooth(numbers: Floats) -> Floats:
    """RealMLP's smooth clipping (Holzmüller, Grinsztajn and Steinwart 2024)."""
    smooth: Floats = numbers / np.sqrt(1 + (numbers / 3) ** 2)
    return smooth


def forward(weights: tuple[Floats, ...], inputs: Floats, kept: Floats | float = 1) -> list[Floats]:
    """The inputs (n, d), each hidden layer's units times the dropout mask `kept`, and scores."""
    units = [inputs]
    for matrix, bias in zip(weights[:-2:2], weights[1:-2:2], strict=True):
        units.append(np.maximum(units[-1] @ matrix + bias, 0) * kept)
    return [*units, units[-1] @ weights[-2] + weights[-1]]


def train_mlp(params: Mlp, task: Task, workspace: Workspace, start: MlpModel | None) -> Fit:
    """Train while rows that are left out gain from it, and then briefly on all rows."""
    first = start or _initial(params, sampled(task, len(task.rows)))
    task = sampled(task, _MOST_CELLS // len(first.weights[0]))
    inputs, weights = first.encode(task.inputs, task.rows), first.weights
    budget = (params.adapt_steps if start else params.steps) * task.effort
    # A few rows are soon learnt by heart, and leave too few to notice it on.
    steps = max(1, min(round(budget * max(1, len(inputs) / _BASE_ROWS) ** 0.5), 4 * len(inputs)))
    rate, held = params.learning_rate * (0.2 if start else 1), objectives.held_out(task)
    history: list[float] = []
    every, notes = np.arange(len(inputs)), {}
    with threadpool_limits(1, "blas"):  # more threads would change the sums, and gain little
        if task.steps:
            rates = np.full(min(task.steps, steps), rate)
            for step, average in _descend(params, task, inputs, every, weights, rates, history):
                workspace.progress(step, 2 * steps)
                weights = average
            steps = 1 + round(_FINISH * len(rates))
        elif held.any():
            objective, judged = objective_at(task.objective, np.flatnonzero(held)), inputs[held]
            lowest, best, rates = np.inf, steps, np.full(steps, rate)
            trial = _descend(params, task, inputs, np.flatnonzero(~held), weights, rates, history)
            for step, average in trial:
                workspace.progress(step, 2 * steps)
                losses, _ = losses_and_slopes(objective, forward(average, judged)[-1])
                shares = row_weights(task)[held]
                loss = float(np.sum(shares * losses))
                if isinstance(objective, WorstDomain):
                    domains = np.unique(objective.domains, return_inverse=True)[1]
                    loss = max(np.bincount(domains, shares * losses) / np.bincount(domains, shares))
                if loss < lowest:
                    lowest, best, weights = loss, step, average
                elif step >= 1.3 * best + 2 * steps / _CHECKS:
                    break
            steps, notes[STEPS] = 1 + round(_FINISH * best), str(best)
        rates = np.linspace(rate, 0, steps, endpoint=False)
        *_, (_, weights) = _descend(params, task, inputs, every, weights, rates, history)
        capacity = _capacity(weights, first.weights, forward(weights, inputs[:256])[-2])
    workspace.progress(steps, steps)
    flops = 6.0 * len(history) * min(params.batch_size, len(inputs)) * sum(map(np.size, weights))
    return Fit(replace(first, weights=weights), capacity, flops, objectives.thinned(history), notes)


def _descend(
    params: Mlp,
    task: Task,
    inputs: Floats,
    rows: Ints,
    first: tuple[Floats, ...],
    rates: Floats,
    history: list[float],
) -> Iterator[tuple[int, tuple[Floats, ...]]]:
    """AdamW on `inputs[rows]`. At each check, the step and the recent steps' mean weights."""
    random, shares, adversary = np.random.default_rng(task.seed), row_weights(task), None
    if isinstance(task.objective, WorstDomain):
        adversary = objectives.Adversary(task.objective, shares, _CHECKS)
        shares = adversary.weights()
    weights, average = (tuple(array.copy() for array in first) for _ in range(2))
    means, squares = ([np.zeros_like(array) for array in first] for _ in range(2))
    # Drawing each step's dropout afresh would take longer than the layers do.
    masks = random.random((4 * params.batch_size, len(first[1]))) >= params.dropout
    kept, latest = (masks / (1 - params.dropout)).astype(np.float32), np.zeros(len(inputs))
    batches: list[Ints] = []
    for step, rate in enumerate(rates.tolist(), 1):
        count = -(-len(rows) // params.batch_size)
        batches = batches or np.array_split(random.permutation(rows), count)
        batch = batches.pop()
        mask = kept[random.integers(3 * params.batch_size) :][: len(batch)]
        *units, scores = forward(weights, inputs[batch], mask)
        latest[batch], slopes = losses_and_slopes(objective_at(task.objective, batch), scores)
        history.append(float(np.mean(shares[batch] * latest[batch])))
        # Rounded, since subnormal numbers, from rows that are fitted well, slow BLAS tenfold.
        slopes = (slopes * shares[batch, None] / len(batch)).round(12).astype(np.float32)
        gradients: list[Floats] = []
        for layer in reversed(range(len(units))):
            gradients[:0] = units[layer].T @ slopes, slopes.sum(axis=0)
            if layer:
                slopes = slopes @ weights[2 * layer].T * mask * (units[layer] > 0)
        for weight, gradient, mean, square, recent in zip(
            weights, gradients, means, squares, average, strict=True
        ):
            gradient += 1e-15  # as above, for the units that never fire
            mean += 0.1 * (gradient - mean)  # not corrected for its start at 0: that warms up
            square += max(0.02, 1 / step) * (gradient**2 - square)
            weight -= rate * (mean / (np.sqrt(square) + 1e-8) + params.weight_decay * weight)
            recent += 4 / (step + 3) * (weight - recent)
        lengths = np.linalg.norm(weights[0], axis=1, keepdims=True) + 1e-6
        weights[0][:] *= (1 - rate * _LASSO / lengths).clip(0.5)
        if step % -(-len(rates) // _CHECKS) == 0 or step == len(rates):
            if adversary:
                adversary.update(latest)
                shares = adversary.weights()
            yield step, tuple(array.copy() for array in average)


def _initial(params: Mlp, task: Task) -> MlpModel:
    """Random hidden layers, under a last layer that gives the best constant scores."""
    table = TableFeatures.fit(task, params.max_categories)
    sample = sampled(task, 20_000)
    numbers = table.codes(task.inputs, sample.rows)[:, : len(table.numbers)]
    if isinstance(sample.objective, Values):
        table = _with_useful_tails(table, numbers, sample.objective.values)
    bins = max(1, min(params.bins, _RAMPS // max(len(table.numbers), 1)))
    ramps = []
    for column, values in enumerate(np.nan_to_num(numbers).clip(-8, 8).T):
        edges = np.unique(np.quantile(values, np.linspace(0, 1, bins + 1)).round(5))
        ramps += [(column, (low + high) / 2, (high - low) / 2) for low, high in pairwise(edges)]
    random, arrays = np.random.default_rng(task.seed), []
    for shape in pairwise([table.width + len(ramps), *[params.width] * params.depth]):
        arrays += [random.normal(size=shape) / np.sqrt(shape[0]), np.zeros(shape[1])]
    arrays += [np.zeros((params.width, task.outputs)), objectives.constant_scores(task)]
    weights = tuple(array.astype(np.float32) for array in arrays)
    return MlpModel(table, np.array(ramps, np.float32).reshape(-1, 3).T.copy(), weights)


def _with_useful_tails(table: TableFeatures, numbers: Floats, values: Floats) -> TableFeatures:
    """Keep a column's reach only if `values` (m,) clearly follow its tail in `numbers` (m, d).

    Elsewhere an unclipped tail would only give a few rows too much say in the first layer.
    """

    def explained(columns: Floats) -> Floats:
        columns = columns - columns.mean(axis=0)
        products = (values - values.mean()) @ columns
        squares: Floats = products**2 / ((columns**2).sum(axis=0) + 1e-12)
        return squares

    straight = bounded(numbers, table.numbers).astype(np.float64)
    gains = explained(straight) - explained(_smooth(straight))
    useful = gains > _TAIL_GAIN * values.var() * len(values)
    pairs = zip(table.numbers, useful, strict=True)
    kept = [number if follows else replace(number, reach=None) for number, follows in pairs]
    return replace(table, numbers=kept)


def _capacity(weights: tuple[Floats, ...], first: tuple[Floats, ...], features: Floats) -> float:
    """As for the other networks: the last layer's norm bound, times 1 + the other layers' drift."""
    norm = np.linalg.norm
    moved = [norm(new - old) for new, old in zip(weights, first, strict=True)]
    drift = sum(moved[index] / norm(first[index]) for index in range(0, len(first) - 2, 2))
    head = norm(first[-2]) + norm(first[-1]) + moved[-2] + moved[-1]
    return float(head * np.sqrt(1 + norm(features) ** 2 / len(features)) * (1 + drift))
