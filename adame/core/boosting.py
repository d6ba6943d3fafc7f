"""The boosting loop: solve over the pool, ask the weak learner, refit the gate."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from adame.core import checks
from adame.core.arrays import Floats
from adame.core.ensemble import under_gates
from adame.core.gate import GateHead, GateRefit, fit_tilt, refit_gate
from adame.core.losses import softmax
from adame.core.objective import Anchor, GroupRisk, PenalisedRisk
from adame.core.solver import Solution, minimise, solution_at
from adame.errors import InputError

LEAST_GAIN = 1e-4
"""The share of F that a change must save to count. Any noise column saves a little."""


@dataclass(frozen=True, eq=False)
class Problem:
    """The examples that fit the weights."""

    scores: Floats  # (members, n, C)
    gate_logits: Floats  # (n, gates)
    risk: GroupRisk
    penalties: Floats  # (members,)
    offsets: Floats | None = None  # (gates, C)
    anchor: Anchor | None = None
    tilt: bool = False
    """Whether the gate may lean towards the domains that do worst."""

    def objective(self) -> PenalisedRisk:
        gate = softmax(self.gate_logits.astype(np.float64))
        return PenalisedRisk(
            self.scores, gate, self.risk, self.penalties, self.offsets, self.anchor
        )


@dataclass(frozen=True, eq=False)
class Candidate:
    """A fresh member that the weak learner offers."""

    name: str
    scores: Floats  # (n, C)
    penalty: float


@dataclass(frozen=True, eq=False)
class Round:
    """The ensemble at the end of one round. Round 0 is the start."""

    index: int
    objective: float
    losses: Floats  # (p,)
    mixture: Floats  # (p,)
    worst_domain: int
    """The domain that this round's candidates were for."""
    candidates: tuple[tuple[str, float, float], ...]
    """Each candidate's name, its penalty, and what F would be with it in the pool."""
    decision: str
    alpha: Floats
    """(gates, members). In `Boosted.rounds`, members accepted later have columns of zeros."""
    gate_logits: Floats  # (n, gates)


@dataclass(frozen=True, eq=False)
class Boosted:
    """The fitted ensemble, and how it was reached."""

    alpha: Floats  # (gates, members + accepted)
    accepted: tuple[str, ...]
    """The candidates that joined, in the order of their columns after the first pool's."""
    head: GateHead
    """To apply to the gate's logits on new examples."""
    gate_logits: Floats
    """(n, gates) after the refits, each example's from a head that did not see it."""
    objective: float
    losses: Floats  # (p,)
    mixture: Floats  # (p,)
    rounds: tuple[Round, ...]
    tilt: Floats | float = 0.0
    """The part of the head's bias that leans towards the worst domains."""

    @classmethod
    def after(cls, rounds: Sequence[Round], accepted: Sequence[str], head: GateHead) -> "Boosted":
        last = rounds[-1]
        padded = tuple(replace(r, alpha=_widen(r.alpha, last.alpha.shape[1])) for r in rounds)
        figures = last.objective, last.losses, last.mixture
        return cls(last.alpha, tuple(accepted), head, last.gate_logits, *figures, padded)


def record(
    index: int,
    solution: Solution,
    gate_logits: Floats,
    worst_domain: int,
    candidates: Sequence[tuple[str, float, float]],
    decision: str,
) -> Round:
    """The round that ended at `solution`."""
    figures = solution.objective, solution.losses, solution.mixture
    return Round(
        index, *figures, worst_domain, tuple(candidates), decision, solution.alpha, gate_logits
    )


def boost(
    problem: Problem,
    start: Floats,
    rounds: int,
    propose: Callable[[int, int], Sequence[Candidate]] | None = None,
    refit: GateRefit | None = None,
    on_round: Callable[[Round], None] | None = None,
) -> Boosted:
    """Lower F from `start` (gates, members), until a round changes nothing or `rounds` have run.

    `propose(worst_domain, attempt)` is the weak learner; `attempt` counts its earlier calls for
    that domain. Without `refit` the gate stays as it is. `on_round` sees each round as it ends.
    """
    objective = problem.objective()
    gate_logits, gates = problem.gate_logits, objective.gate.shape[1]
    solution = solution_at(objective, _checked_start(start, gates, len(objective.scores)))
    head = GateHead.identity(gates)
    tilt: Floats = np.zeros(gates)
    accepted: list[str] = []
    attempts: Counter[int] = Counter()
    refitted_for: Solution | None = None
    history = [record(0, solution, gate_logits, solution.worst_domain, (), "start")]
    if on_round:
        on_round(history[0])

    for index in range(1, rounds + 1):
        changes = []
        if index == 1:  # later rounds begin at the optimum, since every change ends with a solve
            before, solution = solution, minimise(objective, solution.alpha)
            if _improves(solution, before):
                changes.append("reweighed the pool")

        worst = solution.worst_domain
        offers = list(propose(worst, attempts[worst])) if propose else []
        attempts[worst] += 1
        grown = [_with_candidate(objective, offer) for offer in offers]
        trials = [minimise(each, _widen(solution.alpha, len(each.scores))) for each in grown]
        if trials:
            best = int(np.argmin([trial.objective for trial in trials]))
            if _improves(trials[best], solution) and trials[best].alpha[:, -1].any():
                objective, solution = grown[best], trials[best]
                accepted.append(offers[best].name)
                changes.append(f"accepted {offers[best].name}")

        # If nothing has moved since the last refit, another would repeat it.
        if gates > 1 and solution is not refitted_for:
            refitted_for = solution
            experts = under_gates(objective.scores, solution.alpha)
            moves: dict[str, tuple[GateHead, Floats] | None] = {}
            if refit and (index == 1 or not problem.anchor):  # anchored experts hardly change
                labels = problem.risk.labels
                moves["refitted the gate"] = refit_gate(problem.gate_logits, experts, labels, refit)
            if problem.tilt:
                moves["tilted the gate"] = None
            for move, found in moves.items():
                new_head, logits = found or (head, gate_logits - tilt)
                offsets = 0 if problem.offsets is None else problem.offsets
                lean = tilt if found else fit_tilt(logits, experts + offsets, problem.risk)
                regated = replace(objective, gate=softmax(logits + lean))
                trial = minimise(regated, solution.alpha)
                if _improves(trial, solution):
                    objective, solution, head, tilt = regated, trial, new_head, lean
                    gate_logits = logits + lean
                    if not found and problem.risk.mixtures.bounds is None:
                        # The tilt has evened out the losses, which λ from α alone would not show.
                        _, mixture = problem.risk.mixtures.smooth(trial.losses)
                        solution = replace(trial, mixture=mixture)
                    changes.append(move)

        judged = [(c.name, c.penalty, t.objective) for c, t in zip(offers, trials, strict=True)]
        decision = ", ".join(changes) or "stopped: nothing lowers F"
        history.append(record(index, solution, gate_logits, worst, judged, decision))
        if on_round:
            on_round(history[-1])
        if not changes:
            break
    tilted = replace(head, bias=head.bias + tilt)
    return replace(Boosted.after(history, accepted, tilted), tilt=tilt)


def _improves(new: Solution, old: Solution) -> bool:
    return new.objective < old.objective - LEAST_GAIN * abs(old.objective) - 1e-8


def _widen(alpha: Floats, members: int) -> Floats:
    return np.pad(alpha, ((0, 0), (0, members - alpha.shape[1])))


def _with_candidate(objective: PenalisedRisk, candidate: Candidate) -> PenalisedRisk:
    name, like = f"candidate {candidate.name}'s scores", objective.scores[0]
    scores = checks.checked_floats(candidate.scores, name, ("rows", "classes"))
    if scores.shape != like.shape:
        raise InputError(f"{name} have shape {scores.shape}; they must match {like.shape}.")
    return replace(
        objective,
        scores=[*objective.scores, scores.astype(like.dtype, copy=False)],
        penalties=np.r_[objective.penalties, checks.checked_penalties(candidate.penalty, 1)],
    )


def _checked_start(start: Floats, gates: int, members: int) -> Floats:
    alpha = checks.checked_floats(start, "start", ("gates", "members"))
    if alpha.shape != (gates, members) or alpha.min() < 0:
        raise InputError(
            f"start has shape {alpha.shape} and a least weight of {alpha.min():g}; it must hold "
            f"a weight of 0 or more for each of {gates} gates and {members} members."
        )
    return alpha.astype(np.float64)
