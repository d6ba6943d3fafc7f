"""Divides the examples into splits and folds. The `split` section of params.yaml."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from adame.core.arrays import Bools, Ints
from adame.data.examples import Examples
from adame.data.names import listing, unknown_name
from adame.data.splits.partition import SMALL, TRAIN, UNUSED, Partition, choose_experts
from adame.data.splits.strata import Strata, codes, deal_folds, draw_share
from adame.data.splits.timeline import Timeline
from adame.errors import InputError
from adame.recipes.settings import setting

TEST, VAL, DEV, UNSEEN = "test", "val", "dev", "unseen"
MOST_COPIED = 0.05
"""With this share of copies, an error of .30 on new examples would still read as .285."""

# Each draw has its own random stream, so that turning one on does not move the others.
_TEST_STREAM, _DEV_STREAM, _FOLD_STREAM = range(3)


@dataclass(frozen=True)
class SplitParams:
    scheme: Literal["crossfit", "mixed", "holdout", "train"] = setting(
        "crossfit",
        "[Which examples fit the weights](method.md#which-examples-fit-the-weights).",
    )
    folds: int = setting(
        3,
        "How many models are trained for each member, before any refit. Under `crossfit` these "
        "are folds, so give at least 2.",
        ge=1,
        le=100,
    )
    test: float = setting(
        0.3, "The share of groups to test on, where the data gives no split.", gt=0, lt=1
    )
    holdout: float = setting(
        0.2, "The share of training groups that `holdout` and `mixed` set aside.", gt=0, lt=1
    )
    seed: int = setting(0, "The seed of the test split, which all replicates share.", ge=0)
    gap: float = setting(
        0.0,
        "With `data.time`, how many days a label takes to arrive. A model is judged only on rows "
        "that are at least so much later than those it learnt.",
        ge=0,
    )
    max_domains: int = setting(
        8,
        "If there are more training domains than this, they are merged into this many clusters.",
        ge=1,
    )
    min_domain_rows: int = setting(
        1,
        "Domains with fewer training examples are pooled into one. If that is still too small, it "
        "gets no expert.",
        ge=1,
    )
    fit_rows: int | None = setting(
        None,
        "Fit the weights and the gate on about this many examples at most. The members still "
        "train on all.",
        ge=1,
    )
    develop: bool = setting(
        False,
        "For tuning: leave the test examples unused, and evaluate on training examples, as `dev`.",
    )
    leave_out: tuple[str, ...] | str = setting(
        (),
        "Domains to keep out of training, and evaluate as the split `unseen`. `each` leaves out "
        "every domain in turn.",
    )

    def __post_init__(self) -> None:
        if isinstance(self.leave_out, str) and self.leave_out != "each":
            raise InputError(
                f"split.leave_out is {self.leave_out}, and must be `each` or a list. "
                f"Put it in brackets: [{self.leave_out}]."
            )
        if self.scheme in ("crossfit", "mixed") and self.folds < 2:
            raise InputError(
                f"split.folds is 1, and {self.scheme} needs at least 2. "
                "Raise it, or set split.scheme to holdout."
            )


def make_partition(examples: Examples, params: SplitParams, replicate: int) -> Partition:
    """The splits, which all replicates share, and this replicate's folds."""
    splits, own_holdout = _splits(examples, params)
    if params.leave_out != "each":
        splits = _without(params.leave_out, examples, splits)
    return _checked(examples, params, replicate, splits, own_holdout)


def left_out_partitions(examples: Examples, params: SplitParams, replicate: int) -> list[Partition]:
    """Under `leave_out: each`, one for each domain that trains. It evaluates that domain alone."""
    if params.leave_out != "each":
        return []
    splits, own_holdout = _splits(examples, params)
    partitions = []
    for domain in np.unique(examples.domains[splits == TRAIN]):
        if (name := examples.domain_names[domain]) not in examples.minor_domains:
            marks = _without([name], examples, splits)
            marks[(marks != TRAIN) & (marks != UNSEEN)] = UNUSED
            partitions.append(_checked(examples, params, replicate, marks, own_holdout))
    return partitions


def without_domains(
    examples: Examples, params: SplitParams, replicate: int, whole: Partition, names: Sequence[str]
) -> Partition:
    """The training rows of `whole` folded anew, with those of these domains as `UNSEEN`.

    Of dated rows, only the latest block is evaluated, and only earlier rows train.
    """
    examples = examples if whole.groups is None else replace(examples, groups=whole.groups)
    splits = _without(names, examples, np.where(whole.splits == TRAIN, TRAIN, UNUSED))
    if whole.by_time:
        late = whole.hidden_from(whole.last_fold, whole.last_fold + 1)
        splits[np.where(splits == TRAIN, late, whole.folds != whole.last_fold)] = UNUSED
    return _checked(examples, params, replicate, splits, np.zeros(len(splits), bool))


def _without(names: Sequence[str], examples: Examples, splits: NDArray[np.str_]) -> Any:
    """`splits` with these domains' rows `UNSEEN`, but for those whose group trains elsewhere."""
    for name in sorted(set(names) - set(examples.domain_names)):
        raise unknown_name("split.leave_out", name, examples.domain_names)
    left = np.isin(examples.domain_names, names)[examples.domains] & (splits != UNUSED)
    trained = examples.groups[~left & (splits == TRAIN)]
    if left.any() and not len(trained):
        raise InputError("split.leave_out leaves no domain to train on. Keep at least one.")
    unseen = left & ~np.isin(examples.groups, trained)
    if names and not unseen.any():
        raise InputError(
            f"split.leave_out leaves no row of {names[0]!r} to evaluate on: its groups are all "
            "used elsewhere. Check data.group."
        )
    return np.where(unseen, UNSEEN, np.where(left, UNUSED, splits))


def _checked(
    examples: Examples, params: SplitParams, replicate: int, splits: Any, own_holdout: Bools
) -> Partition:
    partition = fold_rows(examples, params, replicate, splits, own_holdout & (splits == TRAIN))
    if not partition.by_time:  # a domain may be absent from a period
        _check_folds(partition, examples.groups)
    _check_classes(partition)
    return partition


def fold_rows(
    examples: Examples,
    params: SplitParams,
    replicate: int,
    splits: NDArray[np.str_],
    own_holdout: Bools | None = None,
) -> Partition:
    """Deal the training rows of `splits` into folds. One of weight 0 is left unused."""
    if examples.weights is not None:  # or a domain of such rows would still be a worst domain
        splits = np.where((splits == TRAIN) & (examples.weights == 0), UNUSED, splits)
    own_holdout = np.zeros(len(splits), bool) if own_holdout is None else own_holdout
    if timeline := _timeline(examples, params):
        return _fold_by_time(examples, params, timeline, splits, own_holdout)
    rows = np.flatnonzero(splits == TRAIN)
    clusters, names = choose_experts(
        examples, rows[~own_holdout[rows]], params.min_domain_rows, params.max_domains
    )
    experts = clusters[examples.domains[rows]]
    strata = Strata(
        experts,
        codes(examples.domains[rows], examples.task.classes(examples.labels)[rows]),
        examples.groups[rows],
    )

    rng = np.random.default_rng([_FOLD_STREAM, params.seed, replicate % 2**64])
    count = max(params.folds, 2)
    if params.scheme not in ("holdout", "mixed"):
        folded = np.ones(len(rows), dtype=bool)
    elif own_holdout.any():
        folded = own_holdout[rows]
    else:
        folded = draw_share(strata, params.holdout, rng, least=count)

    folds = np.full(len(examples), -1, dtype=np.int64)
    folds[rows[folded]] = deal_folds(strata[folded], count, rng)
    return _partition(examples, params, splits, folds, clusters, names)


def _timeline(examples: Examples, params: SplitParams) -> Timeline | None:
    return None if examples.times is None else Timeline(examples.times, examples.groups, params.gap)


def _fold_by_time(
    examples: Examples, params: SplitParams, timeline: Timeline, splits: Any, own_holdout: Bools
) -> Partition:
    """Where only a share of the training rows is dealt into folds, it is the latest."""
    earlier = folded = splits == TRAIN
    if own_holdout.any():
        earlier, folded = earlier & ~own_holdout, own_holdout
    elif params.scheme in ("holdout", "mixed"):
        rows = np.flatnonzero(earlier)
        earlier, folded = np.zeros((2, len(splits)), bool)
        earlier[rows], folded[rows] = timeline[rows].sides(params.holdout)
        splits = np.where((splits == TRAIN) & ~earlier & ~folded, UNUSED, splits)
    # An expert needs rows to learn from, and rows to be weighed on.
    learnt = earlier if params.scheme == "holdout" else earlier | folded
    learnt = learnt & np.isin(examples.domains, examples.domains[folded])
    clusters, names = choose_experts(
        examples, np.flatnonzero(learnt), params.min_domain_rows, params.max_domains
    )
    folds, too_late = np.full(len(splits), -1, dtype=np.int64), np.zeros(len(splits), bool)
    experts = clusters[examples.domains[folded]]
    folds[folded], too_late[folded] = timeline[folded].folds(max(params.folds, 2), experts)
    partition = _partition(examples, params, splits, folds, clusters, names)
    partition = replace(partition, too_late=too_late)
    if not len(partition.judged_rows):
        raise InputError(
            "The latest training rows are all of domains too small for an expert, so nothing can "
            "be judged on them. Add rows, or lower split.min_domain_rows."
        )
    return partition


def _partition(
    examples: Examples,
    params: SplitParams,
    splits: NDArray[np.str_],
    folds: Ints,
    clusters: Ints,
    names: tuple[str, ...],
) -> Partition:
    trains = splits == TRAIN
    labels = np.where(trains, examples.labels, -1).astype(examples.task.label_type)
    domains = np.where(trains, clusters[examples.domains], -1).astype(np.int64)
    return Partition(
        scheme="crossfit" if params.scheme == "mixed" else params.scheme,
        seeds=params.folds,
        splits=splits,
        labels=labels,
        domains=domains,
        folds=folds,
        class_names=examples.class_names,
        domain_names=names,
        clusters=tuple(clusters.tolist()),
        groups=examples.groups,
        weights=examples.weights,
        most_fit_rows=params.fit_rows,
        copied_splits=_copied_splits(examples, splits),
    )


def _copied_splits(examples: Examples, splits: NDArray[np.str_]) -> tuple[str, ...]:
    if examples.copies is None:
        return ()
    copied = np.isin(examples.copies, examples.copies[splits == TRAIN])
    evaluated = sorted(set(np.unique(splits).tolist()) - {TRAIN, UNUSED})
    return tuple(name for name in evaluated if copied[splits == name].mean() > MOST_COPIED)


def small_domains(examples: Examples, partition: Partition, least: int) -> str | None:
    """A warning that says what became of the domains with under `least` training rows."""
    sizes = np.bincount(examples.domains[partition.train_rows])
    if np.count_nonzero(sizes) < 2 or not len(
        small := np.flatnonzero((sizes > 0) & (sizes < least))
    ):
        return None
    fate = "only train the all-domain members"
    fate = fate if partition.clusters[small[0]] < 0 else f"count as one domain, {SMALL!r}"
    names = listing(repr(examples.domain_names[domain]) for domain in small)
    return f"These domains have under {least} rows (min_domain_rows), and {fate}: {names}."


def _splits(examples: Examples, params: SplitParams) -> tuple[NDArray[np.str_], Bools]:
    """The split of each row, and which of the training rows the user set aside as `val`."""
    given = examples.splits if examples.official_splits else _spread_over_groups(examples)
    splits = given.astype(np.result_type(given, np.array(TRAIN)))
    strata = Strata(examples.domains, examples.task.classes(examples.labels), examples.groups)

    def draw(name: str, among: Bools, stream: int) -> None:
        rows = np.flatnonzero(among)
        if (timeline := _timeline(examples, params)) and len(rows):
            splits[rows] = np.select(timeline[rows].sides(params.test), [TRAIN, name], UNUSED)
            return
        rng = np.random.default_rng([stream, params.seed])
        splits[rows] = np.where(draw_share(strata[rows], params.test, rng), name, TRAIN)

    def evaluated() -> Bools:
        marked: Bools = (splits != TRAIN) & (splits != UNUSED)
        return marked

    own_holdout = np.zeros(len(examples), dtype=bool)
    if not examples.official_splits:
        if params.scheme == "holdout":
            own_holdout = splits == VAL
            splits[own_holdout] = TRAIN
        unassigned = splits == ""
        if not unassigned.any() and not evaluated().any():
            unassigned = ~own_holdout  # data that is all marked `train` still needs a test
        draw(TEST, unassigned, _TEST_STREAM)
    if params.develop:
        splits[evaluated()] = UNUSED
        draw(DEV, (splits == TRAIN) & ~own_holdout, _DEV_STREAM)
    if not evaluated().any():
        raise InputError(
            "No row is left to evaluate on. A domain needs two groups or more to give one to the "
            "test split: add rows, or check data.domain and data.group."
        )
    return splits, own_holdout


def _spread_over_groups(examples: Examples) -> NDArray[np.str_]:
    """The given splits, with a row that has none following its group."""
    splits, groups = examples.splits, codes(examples.groups)
    given = np.flatnonzero(splits != "")
    witness = np.full(groups.max() + 1, -1)
    witness[groups[given]] = given
    others = witness[groups]
    astray = given[splits[given] != splits[others[given]]]
    if len(astray):
        row, other = astray[0], others[astray[0]]
        raise InputError(
            f"Examples {row + 1} and {other + 1} (domain "
            f"{examples.domain_names[examples.domains[row]]!r}) share a group, but one is in "
            f"{str(splits[row])!r} and the other in {str(splits[other])!r}. Groups on two sides: "
            f"{len(np.unique(groups[astray]))}. Move each into one split, or list the split column "
            "under data.ignore to have the splits drawn."
        )
    return np.where(others >= 0, splits[others], splits)


def _check_folds(partition: Partition, groups: Ints) -> None:
    count, rows = max(partition.seeds, 2), partition.fit_rows
    covered = np.zeros((len(partition.domain_names), count), dtype=bool)
    covered[partition.domains[rows], partition.folds[rows]] = True
    short = ~covered.all(axis=1)
    if partition.scheme == "holdout":
        short |= ~np.isin(np.arange(len(covered)), partition.domains[partition.rows_trained(0)])
    if not short.any():
        return
    domain = int(np.argmax(short))
    inside = partition.domains == domain
    need = "a group in each"
    if partition.scheme == "holdout":
        need = "a held-out (`val`) group in each, and one to train on"
    raise InputError(
        f"Domain {partition.domain_names[domain]!r} is too small for {count} folds: it needs "
        f"{need}, and has {inside.sum()} training rows in {len(np.unique(groups[inside]))} groups. "
        "Add rows, lower split.folds, or leave the domain out with data.domains."
    )


def _check_classes(partition: Partition) -> None:
    sets = {"The training rows": partition.train_rows}
    for seed in range(partition.seeds):
        sets[f"The rows that train the model of fold {seed}"] = partition.rows_trained(seed)
    for what, rows in sets.items():
        labels = partition.labels[rows]
        if not partition.task.is_regression and labels.min() == labels.max():
            raise InputError(
                f"{what} all have the class {partition.class_names[labels[0]]!r}, and a classifier "
                "needs two. Add training rows of another class, in several groups."
            )
