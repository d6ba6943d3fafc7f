"""Objectives, costs, row weights, a domain column, a known domain and regression."""

from dataclasses import replace

import numpy as np
import pytest

from adame.core.losses import softmax
from adame.core.mixtures import Mixtures
from adame.data.splits.splitting import SplitParams, make_partition
from adame.errors import InputError
from adame.estimators.arguments import TABULAR
from adame.evaluation.predictions import eval_answers
from adame.jobs.queue import MemoryQueue
from adame.learners.tabular.boosting import BoostedTrees
from adame.learners.tabular.forest import ExtraTrees
from adame.learners.tabular.linear import Linear
from adame.methods.baselines.single import erm, majority
from adame.methods.boosting import adame, adanet
from adame.methods.context import prepare_context
from adame.methods.objective import check_objective
from adame.methods.params import (
    BaselineParams,
    FinetuneParams,
    ObjectiveParams,
    QParams,
)
from adame.methods.pool import fit_losses
from adame.methods.registry import METHODS, resolve
from adame.methods.saving import load_ensembles, load_members, save_ensembles, save_members
from adame.methods.trainer import Trainer
from tests.learners.toy_tasks import as_table
from tests.methods.contexts import disagreeing, examples_of, trainer_of

LINEAR = FinetuneParams({"linear": Linear(penalty=1.0)}, told=("linear",))
TREES = FinetuneParams({"trees": BoostedTrees(extra_rounds=0, rounds=60)}, told=("trees",))


def trainer_for(examples, objective="error", **options):
    partition = make_partition(examples, SplitParams(folds=2, test=0.5), 0)
    params = ObjectiveParams(objective, **options)
    partition = replace(partition, by_median=params.by_median)
    return Trainer(0, examples.inputs, partition, MemoryQueue(), params)


def fitting(examples, finetune=LINEAR, boost=None, **options):
    boost = replace(TABULAR.boost, **boost or {})
    params = replace(TABULAR, finetune=finetune, train_q=QParams(Linear()), boost=boost)
    return prepare_context(trainer_for(examples, **options), params)


def answers(context, examples, method=adame):
    """On the test rows, with their labels and domains."""
    partition = context.trainer.partition
    rows, found = partition.eval_rows, eval_answers(context.fit(method), examples, partition)
    return found, examples.labels[rows], examples.domains[rows]


def cell_errors(found, labels, domains):
    cells = domains * 2 + labels
    return (np.bincount(cells, found.predicted != labels) / np.bincount(cells)).reshape(-1, 2)


def rare(apart=4.0, rows=12_000, odds=(-3.0, -1.5)):
    """The second class is rare, and rarer in the first domain. Returns its true chance too."""
    random = np.random.default_rng(0)
    domains = (np.arange(rows) % 4 == 0).astype(int)
    x, place = random.normal(size=(2, rows))
    chance = 1 / (1 + np.exp(-1.2 * x - np.array(odds)[domains]))
    inputs = as_table({"x": x, "place": place + apart * domains})
    return examples_of(inputs, (random.random(rows) < chance).astype(np.int64), domains), chance


@pytest.mark.parametrize("method", [adame, adanet, erm])
@pytest.mark.parametrize("objective", ["balanced", "worst-class"])
def test_an_objective_moves_every_methods_decision_and_keeps_it_calibrated(objective, method):
    examples, chance = rare()
    plain, labels, domains = answers(fitting(examples), examples, method)
    context = fitting(examples, objective=objective)
    found = answers(context, examples, method)[0]
    assert cell_errors(plain, labels, domains).max() > 0.8
    assert cell_errors(found, labels, domains).max() < (0.37 if method is adame else 0.5)
    truth = chance[context.trainer.partition.eval_rows]
    gaps = [np.abs(answers.probabilities[:, 1] - truth).mean() for answers in (plain, found)]
    assert gaps[1] < gaps[0] + 0.005


def test_worst_class_evens_out_cells_that_no_gate_can_tell_apart():
    examples, _ = rare(apart=0, odds=(-3.0, 1.0))
    assert cell_errors(*answers(fitting(examples, objective="worst-class"), examples)).max() < 0.5


def test_two_stray_rows_of_a_class_do_not_get_the_say_over_a_domain():
    examples, _ = rare(rows=4000)
    labels = np.where(examples.domains == 0, 0, np.arange(4000) // 4 % 2)
    labels[[1, 2, 3, 5]] = 1
    objective = trainer_for(replace(examples, labels=labels), objective="balanced").objective
    risk = objective.risk(Mixtures())
    strays = (objective.domains == 0) & (risk.labels == 1)
    assert strays.any() and risk.shares[strays].sum() < 0.05


def test_a_cell_of_many_light_rows_is_a_group_of_its_own():
    examples, _ = rare(rows=2000)
    light = (examples.domains == 1) & (examples.labels == 0)
    weighted = replace(examples, weights=np.where(light, 1e-3, 1))
    assert len(trainer_for(weighted, objective="worst-class").objective.group_domains) == 4


def test_costs_move_the_threshold_to_where_both_mistakes_cost_the_same():
    examples, _ = rare()
    found, _, _ = answers(fitting(examples, costs={"c1": {"c0": 9}}), examples)
    assert (found.predicted == (found.probabilities[:, 1] > 0.1)).all()
    assert found.probabilities[:, 1].mean() == pytest.approx(examples.labels.mean(), abs=0.01)


def test_worst_class_evens_out_the_costs_of_the_classes():
    examples, chance = rare()
    context = fitting(examples, objective="worst-class", costs={"c1": {"c0": 4}}, domain_known=True)
    found, labels, domains = answers(context, examples)
    chance = chance[context.trainer.partition.eval_rows]
    rules = (replace(found, predicted=chance > cut) for cut in np.geomspace(0.005, 0.9, 60))
    best = np.min([(cell_errors(rule, labels, domains) * [1, 4]).max(1) for rule in rules], axis=0)
    assert (cell_errors(found, labels, domains) * [1, 4]).max() < best.max() + 0.08


def test_rows_with_no_weight_teach_nothing():
    examples, chance = rare(rows=4000)
    lying = np.arange(4000) % 3 == 0
    labels = np.where(lying, 1 - examples.labels, examples.labels)
    examples = replace(examples, labels=labels, weights=1.0 - lying)
    context = fitting(examples)
    found = answers(context, examples)[0].probabilities[:, 1]
    assert np.abs(found - chance[context.trainer.partition.eval_rows]).mean() < 0.03


@pytest.mark.parametrize(
    ("objective", "classes", "message"),
    [
        (ObjectiveParams(costs={"yes": {"on": 2}}), ("no", "yes"), "'on'"),
        (ObjectiveParams(costs={"yes": {"no": -1}}), ("no", "yes"), "0 or more"),
        (ObjectiveParams(costs={"yes": {"no": 0}, "no": {"yes": 0}}), ("no", "yes"), "free"),
        (ObjectiveParams(loss="absolute"), ("no", "yes"), "data.task"),
        (ObjectiveParams("balanced"), (), "regression has no classes"),
    ],
)
def test_an_objective_that_does_not_fit_the_data_is_refused(objective, classes, message):
    with pytest.raises(InputError, match=message):
        check_objective(objective, classes, bounded=False)


def test_a_noisy_domain_is_named_and_own_best_keeps_it_from_taking_over():
    random, domains = np.random.default_rng(0), np.arange(6000) % 3
    x, place, noise = random.normal(size=(3, 6000))
    labels = (np.where(domains == 2, noise, x + 0.2 * noise) > 0).astype(np.int64)
    examples = examples_of(as_table({"x": x, "place": place + 1.5 * domains}), labels, domains)
    shares, losses = {}, {}
    for baseline in ("none", "own-best"):
        context, warned = fitting(examples, TREES, {"baseline": baseline}), []
        context = replace(
            context,
            warn=warned.append,
            on_round=lambda round_, _, key=baseline: shares.update({key: round_.mixture[2]}),
        )
        losses[baseline] = fit_losses(
            context.trainer, context.fit(adame).logits(lambda m: m.held_out)
        )
        assert ["'west'" in warning for warning in warned] == [True] * (baseline == "none")
    assert shares["none"] > 0.8 and shares["own-best"] < 0.6
    assert losses["own-best"][1] < losses["none"][1] - 0.05


def test_a_told_family_gives_every_expert_from_one_model_a_fold():
    examples = disagreeing((900, 600, 600))
    context = fitting(examples, TREES)
    assert [m.name for m in context.pool] == ["trees", "trees/east", "trees/north", "trees/west"]
    assert len({model.key for member in context.pool for model in member.models}) == 2
    assert cell_errors(*answers(context, examples)).max() < 0.25


def test_the_gate_leans_towards_the_worst_domain_where_domains_overlap():
    examples, _ = rare(apart=0.5, odds=(-2.0, 1.0))
    worst = {}
    for tilt in (False, True):
        found, labels, domains = answers(fitting(examples, boost={"tilt_gate": tilt}), examples)
        worst[tilt] = (np.bincount(domains, found.predicted != labels) / np.bincount(domains)).max()
    assert worst[True] < worst[False] - 0.02


@pytest.mark.parametrize("name", ["erm", "erm-ensemble", "group-dro", "adanet", "adame"])
def test_a_known_domain_takes_the_gates_place_for_baselines_too(name):
    examples, chance = rare(apart=0, rows=4000, odds=(-2.0, 1.0))
    context = fitting(examples, boost={"refit": False}, domain_known=True)
    method = resolve([name], ())[name]
    found, rows = answers(context, examples, method)[0], context.trainer.partition.eval_rows
    assert np.abs(found.probabilities[:, 1] - chance[rows]).mean() < 0.04
    unknown = context.fit(method).answer(lambda m: m.eval_scores, np.full(len(rows), -1))
    np.testing.assert_allclose(
        unknown.gate, softmax(context.q.head.apply(context.q.member.eval_scores))
    )


@pytest.mark.parametrize(("loss", "middle"), [("squared", 1.0), ("absolute", np.log(2))])
def test_a_regression_finds_the_mean_or_the_median_in_the_labels_units(loss, middle):
    random = np.random.default_rng(0)
    domains, x = np.arange(4000) % 2, random.normal(size=4000)
    level = 500 + 20 * x + 60 * domains
    inputs = as_table({"x": x, "place": 8.0 * domains + random.normal(size=4000)})
    examples = examples_of(inputs, domains, domains)
    examples = replace(examples, labels=level + 30 * random.exponential(size=4000), class_names=())
    context = fitting(examples, loss=loss)
    for name, method in resolve(list(METHODS.keys() - {"majority"}), (), True).items():
        found = answers(context, examples, method)[0].predicted
        gap = np.mean(found - level[context.trainer.partition.eval_rows])
        assert gap == pytest.approx(30 * middle, abs=3), name


def values_of(rule, sizes):
    """Examples whose label is `rule(x, domains)` with noise of 0.3, and that rule's values."""
    random = np.random.default_rng(0)
    domains = np.repeat(np.arange(len(sizes)), sizes)
    x, noise = random.normal(size=(2, len(domains)))
    examples = examples_of(as_table({"x": x}), domains, domains)
    return replace(examples, labels=rule(x, domains) + 0.3 * noise, class_names=()), rule(
        x, domains
    )


@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_a_linear_expert_follows_a_small_domain_with_a_slope_of_its_own(loss):
    examples, truth = values_of(lambda x, domains: np.where(domains, -2, 2) * x, (800, 160))
    context = fitting(examples, FinetuneParams({"linear": Linear()}), loss=loss)
    [expert] = [member for member in context.pool if member.domain == 1]
    partition = context.trainer.partition
    centre, spread = partition.scaling
    gaps = centre + spread * expert.eval_scores[:, 0] - truth[partition.eval_rows]
    assert np.abs(gaps[examples.domains[partition.eval_rows] == 1]).mean() < 0.15


@pytest.mark.parametrize("wild", [9999, -1e6])
def test_a_few_wild_labels_do_not_move_a_median(wild):
    examples, truth = values_of(lambda x, domains: 2 * x, (500, 400))
    examples = replace(examples, labels=np.where(np.arange(900) % 20, examples.labels, wild))
    families = {"linear": Linear(), "forest": ExtraTrees(trees=10)}
    context = fitting(examples, FinetuneParams(families), loss="absolute")
    found = answers(context, examples, adame)[0].predicted
    assert np.abs(found - truth[context.trainer.partition.eval_rows]).mean() < 0.1


def test_labels_that_are_zero_but_for_rounding_do_not_set_the_scale():
    examples, _ = values_of(lambda x, domains: 100 * (x > 1.5), (500, 400))
    dust = np.random.default_rng(0).normal(0, 1e-14, 900)
    examples = replace(examples, labels=np.where(examples.labels > 50, examples.labels, dust))
    assert 50 < trainer_for(examples, loss="absolute").partition.scaling[1] < 70


def test_views_rules_and_halves_are_stored(tmp_path):
    examples, _ = rare(rows=1200)
    objective = ObjectiveParams("balanced", domain_known=True)
    trainer = replace(trainer_of(examples, tmp_path / "cache"), objective_params=objective)
    context = prepare_context(trainer, fitting(examples, boost={"refit": False}).params)
    fitted = context.fit(adame)
    save_members([*context.pool, context.q.member], tmp_path)
    save_ensembles({"adame": fitted}, tmp_path)
    loaded = load_ensembles(tmp_path, load_members(tmp_path))["adame"]
    assert [view.name for view in loaded.members[0].views] == ["linear/east", "linear/north"]
    before, after = (ensemble.held_out(trainer.partition) for ensemble in (fitted, loaded))
    np.testing.assert_equal(vars(after), vars(before))


def test_no_held_out_answer_comes_from_weights_that_saw_its_row():
    examples = disagreeing()
    context = fitting(examples, boost={"cost_penalty": 0.0})  # all rows choose the members
    partition = context.trainer.partition
    even = partition.folds[partition.fit_rows] == 0
    flipped = np.where(partition.folds == 0, 1 - partition.labels, partition.labels)
    trainer = replace(context.trainer, partition=replace(partition, labels=flipped))
    other = replace(context, trainer=trainer, warn=lambda _: None)
    before, after = (
        given.fit(adame).held_out(partition).probabilities for given in (context, other)
    )
    np.testing.assert_allclose(after[even], before[even], atol=1e-4)
    assert np.abs(after[~even] - before[~even]).max() > 0.05


@pytest.mark.parametrize(("loss", "middle"), [("squared", np.mean), ("absolute", np.median)])
def test_the_majority_of_values_is_their_mean_or_median(loss, middle):
    examples, chance = rare(rows=2000)
    examples = replace(examples, labels=100 * chance, class_names=())
    found = answers(fitting(examples, loss=loss), examples, majority)[0].predicted
    assert found == pytest.approx(middle(100 * chance), rel=0.1)


@pytest.mark.parametrize("scheme", ["crossfit", "holdout", "train"])
@pytest.mark.parametrize("options", [{}, {"objective": "worst-class", "domain_known": True}])
def test_every_method_fits_on_a_sample_of_the_rows(scheme, options, monkeypatch):
    monkeypatch.setattr("adame.data.splits.partition._FEWEST_FIT_ROWS", 20)
    examples, _ = rare(rows=800, odds=(0.0, 0.0))
    plain = fitting(examples, boost={"rounds": 1}, **options)
    partition = make_partition(examples, SplitParams(scheme, folds=2, fit_rows=80), 0)
    params = replace(plain.params, baselines=BaselineParams(stumps=5))
    context = prepare_context(replace(plain.trainer, partition=partition), params)
    context = replace(context, warn=print)
    assert len(partition.fit_rows) < np.count_nonzero(partition.folds >= 0)
    assert partition.prior == pytest.approx([0.75, 0.25], abs=0.005)
    for name, method in resolve(list(METHODS), partition.domain_names).items():
        found, labels, _ = answers(context, examples, method)
        assert name == "majority" or (found.predicted == labels).mean() > 0.55, name


def test_with_no_rounds_the_halves_are_not_boosted_either():
    ensemble = fitting(disagreeing(), boost={"rounds": 0, "shrink": None}).fit(adame)
    assert [(half.alpha == ensemble.alpha).all() for half in ensemble.halves] == [True, True]
