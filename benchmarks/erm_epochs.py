"""Where more epochs stop helping the default recipe's CNN, on the folds' held-out rows.

python benchmarks/erm_epochs.py 5 20 40 80 --set split.folds=3
"""

import argparse
import time
from pathlib import Path

import numpy as np
from developing import CACHE, trainer_of

from adame.core.decision import fit_temperature
from adame.methods.pool import fit_errors, fit_losses, generalist_plan

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("epochs", type=int, nargs="+")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--cache", type=Path, default=CACHE)
    options = parser.parse_args()
    for epochs in options.epochs:
        settings = [f"finetune.families.cnn.train.epochs={epochs}", *options.set]
        settings = ["split.develop=false", *settings]
        trainer, params, _ = trainer_of("digits", Path(), options.cache, settings)
        began = time.process_time()
        [member] = trainer.train([generalist_plan(trainer, "cnn", params.finetune)])
        scores = member.held_out / fit_temperature(member.held_out, trainer.fit_labels)
        errors, losses = np.round([fit_errors(trainer, scores), fit_losses(trainer, scores)], 4)
        seconds = time.process_time() - began
        print(f"{epochs} epochs: errors {errors}, losses {losses}, {seconds:.0f} CPU s", flush=True)
