"""Projects from the WILDS recipes, on small data in the real layouts."""

import shutil

from tests.projects import adame

SMALL_NFNETS = (
    "finetune.families.nfnet.smoke_model=test_nfnet",
    "train_q.learner.smoke_model=test_nfnet",
)


def init(folder, recipe, *settings, store_from=None):
    """`store_from` is a project whose MLflow store is copied, since making one takes seconds."""
    options = [word for setting in settings for word in ("--set", setting)]
    adame(folder.parent, "init", folder, "--recipe", recipe, *options).ok()
    if store_from is not None:
        shutil.copyfile(store_from / "mlflow.db", folder / "mlflow.db")
    return folder
