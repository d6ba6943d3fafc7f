"""The one predictor, behind the estimators, `load`, the server and `adame predict`.

An input is parsed by `adame.data.streams`, under the predictor's `schema`. `Predictor.predict`
then has the members score it, combines their scores under the gate (Eq. 1), and decides.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adame.core.arrays import Floats, Ints
from adame.data.names import listing
from adame.data.schema import Schema
from adame.data.streams import Warn
from adame.errors import InputError
from adame.evaluation.coverage import cover
from adame.methods.ensemble import Ensemble
from adame.methods.scoring import BatchScores
from adame.model.cascade import Exit, cascade
from adame.model.names import NO_GATE, Domains, Labels


@dataclass(frozen=True, eq=False)
class Predicted:
    """The answers for some inputs, in their order."""

    classes: NDArray[Any]
    """(n,) indices into `class_names`, or a regression's values."""
    probabilities: Floats
    """(n, classes)"""
    gate: Floats
    """(n, gates)"""
    covered: NDArray[Any] | None = None
    """With a coverage, (n, classes) the classes in each set, or (n, 2) each interval's ends."""
    names: Sequence[str] = ()
    """From a loaded model, each input's file, or else its number from 1."""
    ids: Sequence[str] = ()
    """The cells of the column that `data.id` named, if the input has it."""


@dataclass(frozen=True, eq=False)
class Predictor:
    """All that predicting needs. An estimator holds one, and a folder stores one."""

    ensemble: Ensemble
    schema: Schema | None
    """None only in an estimator whose members read something other than a table."""
    class_names: tuple[str, ...]
    labels: Labels
    domains: Domains
    calibration: Mapping[str, Any]
    """For sets and intervals, from `adame.evaluation.coverage.calibrate`."""
    exits: tuple[Exit, ...] = ()
    """If there are any, an input whose class is clear skips the rest of the ensemble."""

    def predict(
        self, scores: BatchScores, domains: Sequence[str] | None, coverage: float | None, warn: Warn
    ) -> Predicted:
        """Answer the inputs of `scores`. `domains` has one name for all, or one for each."""
        gates = self._gates(domains, len(scores.inputs), warn)
        answers = self.ensemble.rule.answer(*self._combine(scores, gates))
        covered = None
        if coverage is not None:
            covered = cover(self.calibration, coverage, answers, gates, warn)
        return Predicted(answers.predicted, answers.probabilities, answers.gate, covered)

    def _gates(self, names: Sequence[str] | None, rows: int, warn: Warn) -> Ints | None:
        """(n,) the gate of each input's domain, or None if the gate is to guess them all."""
        if names is None and self.domains.required:
            raise InputError(self._no_domain())
        if names is not None and not self.ensemble.domain_known and len(self.domains.names) > 1:
            raise InputError(
                "This model takes no domain. Leave it out, or fit with domain_known set to true."
            )
        if names is None or not self.ensemble.domain_known:
            return None
        if len(names) not in (1, rows):
            raise wrong_count(len(names), rows)
        gates = self.domains.match(names)
        if unknown := sorted(set(compress(names, gates == NO_GATE))):
            shown = listing(repr(name) if name else "none given" for name in unknown)
            warn(
                f"The gate stands in for domains that are missing, new or have no expert: {shown}."
            )
        return np.broadcast_to(gates, rows)

    def _no_domain(self) -> str:
        columns = self.schema.domain if self.schema else ()
        in_table = f" or --domain, or add the column {listing(map(repr, columns))}" * bool(columns)
        return (
            "This model was fitted with domain_known, and no domain was given. Give sample_domain"
            f'{in_table}. To have the gate guess it, give the empty name "".'
        )

    def _combine(self, scores: BatchScores, gates: Ints | None) -> tuple[Floats, Floats]:
        """The logits (n, classes) and the gate (n, gates). Only members with weight are run."""
        if self.exits:
            return cascade(self.ensemble, self.exits, scores, np.arange(len(scores.inputs)))
        scores.ask(self.ensemble, self.ensemble.gated(scores.of, gates)[1])
        return self.ensemble.run(scores.of, gates)


def wrong_count(values: int, rows: int | str) -> InputError:
    return InputError(
        f"sample_domain has {values} values for {rows} inputs. Give one, or one for each input."
    )
