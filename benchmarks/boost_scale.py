"""Time and memory of a full boost, gate refits included, on synthetic scores of FMoW's size.

    python benchmarks/boost_scale.py [--rows 77000] [--cpu-time]

The pool has 30 members: 5 architectures, each trained on all rows and adapted to each of 5
domains. Members share most of their noise, as networks tuned from one backbone do, and the gate
is soft.
"""

import argparse
import json
import resource
import sys
import time

import numpy as np

from adame.core.boosting import Problem, Round, boost
from adame.core.ensemble import centre
from adame.core.gate import GateRefit
from adame.core.mixtures import Mixtures
from adame.core.objective import GroupRisk

CLASSES, FAMILIES = 62, 5
DOMAIN_SHARES = np.array([0.23, 0.45, 0.02, 0.28, 0.02])
DOMAIN_SKILL = np.array([2.9, 3.0, 2.5, 3.1, 2.7])


def synthetic_problem(rows: int) -> tuple[Problem, GateRefit]:
    """Member 6·f is family f's all-domain model, and member 6·f + 1 + k its expert for domain k."""
    rng = np.random.default_rng(0)
    count = len(DOMAIN_SHARES)
    labels = rng.integers(CLASSES, size=rows)
    domains = rng.choice(count, size=rows, p=DOMAIN_SHARES)

    def noise(scale: float) -> np.ndarray:
        return scale * rng.standard_normal((rows, CLASSES), np.float32)

    shared = noise(0.9)
    scores = np.empty((FAMILIES * (count + 1), rows, CLASSES), np.float32)
    for family in range(FAMILIES):
        backbone = shared + noise(0.35)
        for adapted_to in range(-1, count):
            edge = 0 if adapted_to < 0 else np.where(domains == adapted_to, 0.1, -0.1)
            logits = backbone + noise(0.25)
            logits[np.arange(rows), labels] += DOMAIN_SKILL[domains] + edge - 0.03 * family
            scores[family * (count + 1) + 1 + adapted_to] = centre(2.5 * logits, 12.0)

    q_logits = 2 * (2 * np.eye(count)[domains] + rng.normal(size=(rows, count)))
    q_logits += np.log(DOMAIN_SHARES)
    gate_logits = 0.7 * q_logits + rng.normal(scale=0.5, size=q_logits.shape)
    penalties = np.full(len(scores), 1e-3)
    problem = Problem(scores, gate_logits, GroupRisk(labels, domains, Mixtures()), penalties)
    return problem, GateRefit(q_logits, np.arange(rows) % 5, gamma=0.5, tau=2.0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=77_000)
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is shared")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    problem, refit = synthetic_problem(options.rows)
    members, rows, classes = problem.scores.shape
    count = len(DOMAIN_SHARES)
    print(f"{rows:,} rows, {classes} classes, {count} domains, {members} members", file=sys.stderr)
    began = clock()

    def show(done: Round) -> None:
        print(
            f"{clock() - began:6.1f} s  round {done.index}  F = {done.objective:.5f}  "
            f"{np.count_nonzero(done.alpha)} weights  {done.decision}",
            file=sys.stderr,
        )

    boost(problem, np.eye(count, members, 1), rounds=10, refit=refit, on_round=show)
    seconds = clock() - began
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
    print(json.dumps({"seconds": seconds, "gigabytes": peak}, indent=2))


if __name__ == "__main__":
    main()
