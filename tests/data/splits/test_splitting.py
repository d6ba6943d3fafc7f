from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adame.data.splits.partition import TRAIN, UNUSED, cluster_domains
from adame.data.splits.splitting import SplitParams, left_out_partitions, make_partition
from adame.errors import InputError
from tests.data.made_examples import make_examples

SCHEMES = ("crossfit", "holdout", "train")
ROWS = np.arange(600)


def plain(splits=None, **fields):
    """Two domains of 300 rows, with classes in the proportions 1:1:3."""
    return make_examples(ROWS // 300, np.minimum(ROWS % 5, 2), splits=splits, **fields)


def with_splits(**fields):
    return plain(np.array(["train", "train", "train", "train", "val", "test"])[ROWS % 6], **fields)


def counts(examples, rows):
    return np.bincount(3 * examples.domains[rows] + examples.labels[rows], minlength=6)


def test_the_test_split_and_the_folds_are_stratified():
    examples = plain()
    partition = make_partition(examples, SplitParams(), 0)
    assert counts(examples, partition.eval_rows).tolist() == [18, 18, 54] * 2
    for fold in range(3):
        assert counts(examples, partition.rows_scored(fold)).tolist() == [14, 14, 42] * 2


@pytest.mark.parametrize("scheme", SCHEMES)
def test_replicates_share_the_test_split_but_not_the_folds(scheme):
    params = SplitParams(scheme=scheme)
    first, again, second = (make_partition(plain(), params, seed) for seed in (0, 0, 1))
    assert np.array_equal(first.folds, again.folds)
    assert np.array_equal(first.splits, second.splits)
    assert len(set(zip(first.folds, second.folds, strict=True))) > 6  # not a mere renaming
    reseeded = make_partition(plain(), replace(params, seed=1), 0)
    assert not np.array_equal(first.splits, reseeded.splits)


@given(st.integers(0, 10**6), st.sampled_from(SCHEMES), st.booleans())
def test_groups_stay_whole_even_across_domains_and_classes(seed, scheme, develop):
    rng = np.random.default_rng(seed)
    examples = make_examples(*(rng.integers(high, size=600) for high in (3, 4, 250)))
    partition = make_partition(examples, SplitParams(scheme=scheme, develop=develop), seed)
    sides = set(zip(examples.groups, partition.splits, partition.folds, strict=True))
    assert len(sides) == len(set(examples.groups))
    untrained = partition.splits != TRAIN
    for column in (partition.labels, partition.domains, partition.folds):
        assert (column[untrained] == -1).all()


def test_folds_share_out_large_groups():
    sizes = [50] * 6 + [1] * 90
    groups = np.repeat(np.arange(96), sizes)
    examples = make_examples([0] * 391, [*groups % 2, 0], [*groups, 96], ["train"] * 390 + ["test"])
    folds = make_partition(examples, SplitParams(), 0).folds
    assert np.bincount(folds[:-1]).tolist() == [130] * 3


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("develop", [False, True])
def test_given_splits_make_the_partition_blind_to_test_labels(scheme, develop):
    examples, params = with_splits(), SplitParams(scheme=scheme, develop=develop, max_domains=1)
    noise = np.random.default_rng(0).integers(3, size=600)
    shuffled = replace(examples, labels=np.where(examples.splits == "test", noise, examples.labels))
    first, second = make_partition(examples, params, 0), make_partition(shuffled, params, 0)
    for name in ("splits", "labels", "domains", "folds"):
        assert np.array_equal(getattr(first, name), getattr(second, name))


def test_holdout_takes_the_users_val_but_never_a_benchmarks():
    params = SplitParams(scheme="holdout", folds=1)
    held = make_partition(with_splits(), params, 0)
    assert held.fit_rows.tolist() == ROWS[4::6].tolist()
    assert set(held.splits[held.eval_rows]) == {"test"} and set(held.folds) == {-1, 0, 1}
    official = make_partition(with_splits(official_splits=True), params, 0)
    assert np.array_equal(official.splits, with_splits().splits)
    assert (len(official.fit_rows), len(official.rows_trained(0))) == (80, 320)


def test_develop_evaluates_on_training_rows_and_leaves_the_rest_unused():
    examples = with_splits()
    first, second = (make_partition(examples, SplitParams(develop=True), seed) for seed in (0, 1))
    assert (first.splits[examples.splits != "train"] == UNUSED).all()
    assert first.splits[first.eval_rows].tolist() == ["dev"] * 120
    assert np.array_equal(first.splits, second.splits)


def test_a_row_with_no_split_follows_its_group():
    examples = plain(["test", *[""] * 599], groups=ROWS // 10)
    assert set(make_partition(examples, SplitParams(), 0).splits[:10]) == {"test"}


def test_data_that_is_all_marked_train_gets_a_test_split():
    assert len(make_partition(plain(["train"] * 600), SplitParams(), 0).eval_rows) == 180


def test_unseen_and_minor_domains_get_no_expert():
    domains = ROWS // 150
    splits = np.where((domains == 1) | (ROWS % 5 == 0), "test", "train")
    examples = make_examples(domains, ROWS % 2, splits=splits, minor_domains=("d2",))
    partition = make_partition(examples, SplitParams(), 0)
    assert (partition.clusters, partition.domain_names) == ((0, -1, -1, 1), ("d0", "d3"))
    assert set(domains[partition.rows_trained(0)]) == {0, 2, 3}
    assert set(domains[partition.fit_rows]) == {0, 3}


def test_many_domains_are_clustered_by_their_labels():
    rng = np.random.default_rng(0)
    domains = np.repeat(np.arange(200), 40)
    labels = np.where(rng.random(8_000) < 0.9, domains % 2, 2)
    partition = make_partition(make_examples(domains, labels), SplitParams(max_domains=4), 0)
    assert partition.domain_names == ("cluster-1", "cluster-2", "cluster-3", "cluster-4")
    assert np.bincount(partition.clusters).tolist() == [50] * 4
    assert len({(cluster, k % 2) for k, cluster in enumerate(partition.clusters)}) == 4


@given(st.lists(st.integers(1, 10_000), min_size=9, max_size=30), st.integers(1, 8))
def test_no_cluster_is_empty(sizes, clusters):
    assert set(cluster_domains(np.outer(sizes, [1, 2]), clusters)) == set(range(clusters))


def test_a_group_on_two_sides_is_refused_unless_a_benchmark_put_it_there():
    with pytest.raises(InputError, match=r"Examples 5 and 6 .* 'val' and the other in 'test'"):
        make_partition(with_splits(groups=ROWS // 2), SplitParams(), 0)
    examples = with_splits(groups=ROWS // 3, official_splits=True)
    assert np.array_equal(make_partition(examples, SplitParams(), 0).splits, examples.splits)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_domain_too_small_for_its_folds_is_named(scheme):
    examples = make_examples([0] * 597 + [1] * 3, ROWS % 2)
    with pytest.raises(InputError, match=r"'d1' is too small for 3 folds.*split\.folds"):
        make_partition(examples, SplitParams(scheme=scheme), 0)


@pytest.mark.parametrize(
    ("labels", "splits", "message"),
    [
        (ROWS % 2, ["train", "test"] * 300, "training rows all have the class 'c0'"),
        ([1] + [0] * 599, ["train", "test"] * 300, "model of fold . all have the class 'c0'"),
        (ROWS % 2, ["test"] * 600, "No domain has rows to train on"),
    ],
)
def test_data_that_cannot_train_a_classifier_is_refused(labels, splits, message):
    with pytest.raises(InputError, match=message):
        make_partition(make_examples([0] * 600, labels, splits=splits), SplitParams(), 0)


def test_one_group_for_each_domain_leaves_nothing_to_test():
    with pytest.raises(InputError, match="No row is left to evaluate"):
        make_partition(plain(groups=ROWS // 300), SplitParams(), 0)


def test_crossfit_needs_two_folds():
    with pytest.raises(InputError, match="at least 2"):
        SplitParams(folds=1)


def test_a_left_out_domain_trains_nothing_and_other_test_rows_stay():
    examples = make_examples(ROWS // 200, ROWS % 2)
    whole = make_partition(examples, SplitParams(), 0)
    partition = make_partition(examples, SplitParams(leave_out=("d1",)), 0)
    left = examples.domains == 1
    assert set(partition.splits[left]) == {"unseen"} and set(partition.labels[left]) == {-1}
    assert partition.splits[~left].tolist() == whole.splits[~left].tolist()
    assert partition.domain_names == ("d0", "d2")


@pytest.mark.parametrize("develop", [False, True])
def test_each_domain_is_left_out_in_turn_less_the_groups_that_train(develop):
    examples = make_examples(ROWS // 200, ROWS % 2, groups=np.where(ROWS % 4, ROWS, ROWS % 200))
    params = SplitParams(leave_out="each", develop=develop)
    whole, partitions = (
        make_partition(examples, params, 0),
        left_out_partitions(examples, params, 0),
    )
    assert len(whole.domain_names) == len(partitions) == 3
    for domain, held in enumerate(partitions):
        assert set(examples.domains[held.eval_rows]) == {domain}
        assert held.train_rows.tolist() == [r for r in whole.train_rows if r // 200 != domain]
        assert not set(examples.groups[held.eval_rows]) & set(examples.groups[held.train_rows])
        assert UNUSED not in whole.splits[held.eval_rows]


@pytest.mark.parametrize(
    ("names", "message"), [(("d7",), "d7"), (("d0", "d1"), "no domain"), ("d0", r"\[d0\]")]
)
def test_a_bad_leave_out_is_refused(names, message):
    with pytest.raises(InputError, match=message):
        make_partition(plain(), SplitParams(leave_out=names), 0)


def test_a_domain_whose_groups_all_train_elsewhere_cannot_be_left_out():
    examples = plain(np.where(ROWS < 550, "train", "test"), groups=np.where(ROWS < 100, 0, ROWS))
    examples = replace(examples, domains=(ROWS >= 50).astype(int))
    with pytest.raises(InputError, match="no row of 'd0'"):
        make_partition(examples, SplitParams(leave_out=("d0",)), 0)
