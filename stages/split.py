"""`adame split`: which rows train, which fit the weights, and which are evaluated."""

import numpy as np

from adame.data.splits.grouping import count_grouped, group_copies
from adame.data.splits.splitting import (
    UNSEEN,
    left_out_partitions,
    make_partition,
    small_domains,
)
from adame.data.store import save_partition
from adame.experiment.tracking.keys import slug
from adame.experiment.tracking.training_log import log_by_domain

from .running.stage import Stage, stage_command
from .running.terminal import detail, note, warn


@stage_command
def split(stage: Stage) -> None:
    """Divide the examples into splits and folds that keep groups whole.

    Example: adame split --replicate 0
    """
    assert stage.replicate is not None
    examples = group_copies(stage.outputs.examples)
    if grouped := count_grouped(examples.groups) - count_grouped(stage.outputs.examples.groups):
        note(f"{grouped:,} examples have near copies, which stay with them in splits and folds.")
    arguments = examples, stage.params.split, stage.replicate
    partition = make_partition(*arguments)
    save_partition(partition, stage.folder)
    if text := small_domains(examples, partition, stage.params.split.min_domain_rows):
        warn(text)
    for number, left_out in enumerate(left_out_partitions(*arguments)):
        save_partition(left_out, stage.folder / UNSEEN / str(number))
    stage.attach(stage.folder / "partition.json")

    names, counts = np.unique(partition.splits, return_counts=True)
    sizes = {str(name) or "unused": int(count) for name, count in zip(names, counts, strict=True)}
    stage.run.log({f"rows/{slug(name)}": size for name, size in sizes.items()})
    by_domain = np.bincount(partition.domains[partition.fit_rows]).astype(float)
    log_by_domain(stage.run, "fit_rows", partition.domain_names, by_domain)
    detail("Rows: " + ", ".join(f"{size:,} {name}" for name, size in sizes.items()))
