"""Does a gate do better if it reads the members' scores as well as the input?

    python benchmarks/scored_gate.py --data FOLDER digits sentiment hotel_bookings ...

Two heads start from the fitted `adame`, and lower its objective on the held-out scores. One moves
the gate's logits, and the other each member's weight. The folds choose their penalty, or choose to
leave `adame` as it is. All are judged on training rows that no model, weight or choice has seen.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from developing import CACHE, fit_of, interval, resampled
from scipy.special import entr, softmax

from adame.core.arrays import Floats, Ints
from adame.core.losses import cross_entropy
from adame.core.objective import GroupRisk
from adame.data.examples import Examples
from adame.methods.boosting import adame, adanet
from adame.methods.context import Context
from adame.methods.ensemble import Ensemble, Score
from adame.methods.weighting import mixtures

PENALTIES = (np.inf, 1000.0, 100.0, 10.0)  # in rows
ROWS = ("Q alone", "`adanet`", "scores move the gate", "scores move each weight")


def parts(ensemble: Ensemble, score: Score) -> tuple[Floats, Floats, Floats]:
    """The members' scores (n, members, C), the gate (n, p + 1), and what a head reads (n, d).

    That is the gate, and for each member how sure it is and how far it agrees with the ensemble.
    """
    scores = np.stack([score(member) for member in ensemble.members], axis=1).astype(np.float64)
    gate, shares = ensemble.gated(score)
    ours, whole = softmax(scores, axis=2), softmax(ensemble.logits(score), axis=1)
    agreement = np.einsum("nmc,nc->nm", ours, whole)
    return scores, shares, np.c_[gate, entr(ours).sum(axis=2), agreement, entr(whole).sum(axis=1)]


def scored_logits(context: Context, moves_gate: bool) -> tuple[Floats, float]:
    """The logits on the evaluated rows, and the penalty that the folds chose."""
    ensemble, objective = context.fit(adame).pruned(), context.trainer.objective
    risk = objective.risk(mixtures(context.params.boost, objective.partition.domain_names))
    weights = torch.tensor(ensemble.weights)
    held, new = parts(ensemble, lambda m: m.held_out), parts(ensemble, lambda m: m.eval_scores)
    centre, spread = held[2].mean(axis=0), held[2].std(axis=0) + 1e-6

    def answering(ours: tuple[Floats, ...], rows: Ints) -> Callable[[torch.Tensor], torch.Tensor]:
        scores, shares = (torch.tensor(item[rows]) for item in ours[:2])
        read = torch.tensor(np.c_[((ours[2][rows] - centre) / spread).clip(-4, 4), rows**0])

        def logits(head: torch.Tensor) -> torch.Tensor:
            move = 2 * torch.sigmoid(read @ head)
            moved = shares * move / (shares * move).sum(1, True) if moves_gate else shares
            each = (moved @ weights) * (1 if moves_gate else move)
            return (each[:, :, None] * scores).sum(1)

        return logits

    def fit(rows: Ints, penalty: float) -> torch.Tensor:
        head = torch.zeros(len(centre) + 1, weights.shape[not moves_gate], dtype=torch.float64)
        if penalty == np.inf:
            return head
        logits, ours = answering(held, rows), _on(risk, rows)
        optimiser = torch.optim.LBFGS(
            [head.requires_grad_()], max_iter=25, line_search_fn="strong_wolfe"
        )

        def objective() -> float:
            found, pull = logits(head), penalty / len(rows) * head.detach()
            losses, residual = ours.losses(found.detach().numpy())
            value, mixture = ours.mixtures.smooth(losses)
            slopes = torch.tensor(residual * (mixture[ours.groups] * ours.shares)[:, None])
            head.grad = torch.autograd.grad(found, head, slopes)[0] + pull
            return value + float((pull * head.detach()).sum()) / 2

        optimiser.step(objective)
        return head.detach()

    def held_out_objective(penalty: float) -> float:
        logits, folds = np.empty(held[0][:, 0].shape), objective.partition.folds[objective.rows]
        for fold in np.unique(folds):
            inside, outside = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
            logits[inside] = answering(held, inside)(fit(outside, penalty)).numpy()
        return risk.mixtures.smooth(risk.losses(logits)[0])[0]

    penalty = min(PENALTIES, key=held_out_objective)
    head = fit(np.arange(len(objective.rows)), penalty)
    return answering(new, np.arange(len(new[0])))(head).numpy(), penalty


def _on(risk: GroupRisk, rows: Ints) -> GroupRisk:
    weights = None if risk.weights is None else risk.weights[rows]
    return replace(risk, labels=risk.labels[rows], groups=risk.groups[rows], weights=weights)


def q_alone(context: Context) -> Ensemble:
    boost = replace(context.params.boost, refit_gate=False, tilt_gate=False)
    return replace(context, params=replace(context.params, boost=boost), gate=context.q).fit(adame)


def ratios(name: str, context: Context, examples: Examples) -> Floats:
    """(2, draws, len(ROWS)) the worst domain's error and log loss, over those of `adame`."""
    rivals = context.fit(adame), q_alone(context), context.fit(adanet)
    heads, penalties = zip(*(scored_logits(context, gate) for gate in (True, False)), strict=True)
    logits, rows = [*(item.eval_logits() for item in rivals), *heads], context.trainer.partition
    labels, domains, groups = (
        item[rows.eval_rows] for item in (examples.labels, examples.domains, examples.groups)
    )
    errors = np.array([item.argmax(axis=1) != labels for item in logits], float)
    losses = np.array([cross_entropy(item, labels)[0] for item in logits])
    worst = np.array([resampled(item, domains, groups).max(axis=2) for item in (errors, losses)])
    print(f"{name}: {len(labels)} rows, penalties {penalties}", worst[:, 0].round(4), flush=True)
    found: Floats = worst[:, :, 1:] / worst[:, :, :1]
    return found


def print_table(found: list[Floats]) -> None:
    means = np.exp(np.log(found).mean(axis=0))
    for index, row in enumerate(ROWS):
        print(f"| {row} |", " | ".join(interval(ours[:, index]) for ours in means), "|")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--cache", type=Path, default=CACHE)
    options = parser.parse_args()
    print_table(
        [ratios(item, *fit_of(item, options.data, options.cache)) for item in options.names]
    )
