"""Figure 2 of the paper as printed, on a fixed pool. It is kept as an ablation."""

import numpy as np
from scipy.optimize import brentq

from adame.core.arrays import Floats, Ints
from adame.core.boosting import Boosted, Problem, record
from adame.core.ensemble import combine
from adame.core.gate import GateHead
from adame.core.losses import cross_entropy
from adame.core.solver import solution_at

LONGEST_STEP = 1024.0


def boost_figure2(problem: Problem, rounds: int) -> Boosted:
    """Coordinate descent from α = 0, one member under the worst domain's gate per round.

    The pool stands in for the weak learner, and the gate stays as it is. The descent returns at
    the first step that does not lower F, which with tied domains can be the very first.
    """
    objective = problem.objective()
    gates, members = objective.gate.shape[1], len(objective.scores)
    solution = solution_at(objective, np.zeros((gates, members)))  # line 1
    history = [record(0, solution, problem.gate_logits, solution.worst_domain, (), "start")]
    for index in range(1, rounds + 1):
        worst = int(solution.losses.round(12).argmax())  # line 4
        rows = objective.risk.group_rows[worst]
        logits = combine(objective.scores, objective.gate, solution.alpha)[rows]  # line 3
        own_gates = [worst] if gates == len(solution.losses) else range(gates)
        pairs = [(gate, member) for gate in own_gates for member in range(members)]  # line 5
        searches = [
            _line_search(
                logits,
                objective.gate[rows, gate, None] * objective.scores[member][rows],
                objective.risk.labels[rows],
                float(objective.penalties[member]),
            )
            for gate, member in pairs
        ]
        (_, step), pair = min(zip(searches, pairs, strict=True))  # lines 6 to 10
        alpha = solution.alpha.copy()
        alpha[pair] += step
        trial = solution_at(objective, alpha)
        falls = trial.objective < solution.objective - 1e-12  # line 11
        solution = trial if falls else solution
        name = f"member {pair[1]} under gate {pair[0]}"
        judged = [(name, float(objective.penalties[pair[1]]), trial.objective)]
        decision = f"accepted {name}" if falls else "stopped: the best step does not lower F"
        history.append(record(index, solution, problem.gate_logits, worst, judged, decision))
        if not falls:
            break  # line 13
    return Boosted.after(history, (), GateHead.identity(gates))


def _line_search(
    logits: Floats, direction: Floats, labels: Ints, penalty: float
) -> tuple[float, float]:
    """min over α ≥ 0 of F(α, h) on one domain, and that α. Both arrays are (rows, C)."""

    def slope(step: float) -> float:
        residual = cross_entropy(logits + step * direction, labels)[1]
        return float(np.vdot(residual, direction)) / len(labels) + penalty

    step = 0.0
    if slope(0.0) < 0:
        step = 1.0
        while (at_end := slope(step)) < -1e-12 and step < LONGEST_STEP:
            step *= 2
        if at_end > 0:
            step = brentq(slope, 0.0, step, xtol=1e-8)
    loss = cross_entropy(logits + step * direction, labels)[0].mean()
    return float(loss + step * penalty), step
