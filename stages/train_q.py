"""`adame train-q`: Q, the probability of each domain given an input."""

import numpy as np
from scipy.special import log_softmax

from adame.core.intervals import domain_errors
from adame.experiment.tracking.training_log import log_by_domain
from adame.methods import gating
from adame.methods.saving import save_gate, save_members

from .running.stage import Stage, stage_command
from .running.terminal import detail, note
from .running.training import training


@stage_command
def train_q(stage: Stage) -> None:
    """Train and calibrate Q, which tells the domains apart."""
    with training(stage) as (trainer, params, clock):
        q = gating.train_q(trainer, params.train_q.learner, clock)
    save_members([q.member] if q else [], stage.folder)
    save_gate(q, stage.folder)
    stage.attach(stage.folder / "gate.json")
    if q is None:
        note("There is one domain, so there is no Q and no gate.")
        return

    domains, logits = trainer.fit_domains, q.fit_logits
    wrong = logits.argmax(axis=1) != domains
    stage.run.log(
        {
            "q/error": wrong.mean(),
            "q/loss": -log_softmax(logits, axis=1)[np.arange(len(domains)), domains].mean(),
            "q/temperature": 1 / q.head.weight[0, 0],
        }
    )
    errors = domain_errors(wrong, domains, trainer.domain_count)
    log_by_domain(stage.run, "q/error_on", trainer.partition.domain_names, errors)
    detail(f"Q names the wrong domain for {wrong.mean():.1%} of the rows that fit the weights.")
