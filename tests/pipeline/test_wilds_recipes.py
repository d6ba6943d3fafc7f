"""What the WILDS recipes ask for, without running them."""

from dataclasses import replace

import pytest

from adame.data.sources.wilds.catalog import BENCHMARKS
from adame.experiment.params.recipes import all_recipes, find_recipe
from adame.experiment.params.sections import parse_params
from adame.experiment.params.yaml_file import with_values
from adame.learners.neural.networks import Timm
from adame.learners.neural.training.params import learning_rate, plan_phases

PAPER = parse_params(find_recipe("paper-fmow").text)
NFNET, Q = PAPER.finetune.families["nfnet"], PAPER.train_q.learner

# By step, from 0 where all weights start to train.
B1 = {0: 1e-3 / 600, 299: 5e-4, 599: 1e-3, 1199: 1e-3, 1200: 9.95e-4, 119_999: 1e-3 * 0.995**198}
B2 = {0: 1e-5 / 400, 199: 5e-6, 399: 1e-5, 699: 1e-5, 700: 9.6e-6, 59_999: 1e-5 * 0.96**198}
B3 = {0: 2e-4 / 600, 299: 1e-4, 599: 2e-4, 1199: 2e-4, 1200: 1.92e-4, 59_999: 2e-4 * 0.96**98}


@pytest.mark.parametrize(
    ("training", "steps", "batch", "depth", "rates"),
    [
        (NFNET.train, 120_000, 128, 0.1, B1),
        (NFNET.adapt, 60_000, 64, 0.5, B2),
        (Q.train, 60_000, 128, 0.1, B3),
    ],
    ids=["all regions", "one region", "Q"],
)
def test_paper_fmow_has_the_three_schedules_of_appendix_b(training, steps, batch, depth, rates):
    *head, full = plan_phases(training, steps_per_epoch=600, effort=1.0)
    assert [phase.last_blocks for phase in head] == ([0] if training is NFNET.train else [])
    assert (full.steps, full.last_blocks) == (steps, None)
    assert (training.batch_size, training.stochastic_depth) == (batch, depth)
    found = {step: learning_rate(training, full, full.first + step) for step in rates}
    assert found == pytest.approx(rates)


def test_paper_fmow_has_the_networks_and_the_augmentation_of_appendix_b():
    assert NFNET.model == Q.model == "dm_nfnet_f0.dm_in1k"
    assert (NFNET.pretrained, Q.pretrained) == (True, False)
    assert (PAPER.split.scheme, PAPER.split.folds, len(PAPER.replicates)) == ("train", 5, 3)
    assert (PAPER.finetune.focus, PAPER.boost.floor, PAPER.distill.keep) == (1, 0, "gate")
    assert NFNET.augment == Q.augment
    assert {name for name, value in vars(NFNET.augment).items() if value} == {
        *("cutmix", "mixup", "brightness", "contrast"),
        *("flip_horizontal", "flip_vertical", "quarter_turns"),
    }


@pytest.mark.parametrize("recipe", all_recipes(), ids=lambda recipe: recipe.name)
def test_smoke_takes_few_steps_on_small_images_with_no_pretrained_weights(recipe):
    params = parse_params(with_values(recipe.text, [("smoke", True)]))
    assert params.split.folds <= 2
    for learner in (*params.finetune.families.values(), params.train_q.learner):
        assert not getattr(learner, "pretrained", False)
        assert getattr(learner, "size", 0) <= 32
        for training in (getattr(learner, name, None) for name in ("train", "adapt")):
            if training is not None:
                last = plan_phases(training, steps_per_epoch=1000, effort=1.0)[-1]
                assert last.end <= 3
                # A long warm-up would leave every score at zero, and the ensemble empty.
                assert learning_rate(training, last, last.first) >= last.peak_rate / 2


@pytest.mark.parametrize(
    "recipe", [item for item in all_recipes() if "source: wilds" in item.text], ids=lambda r: r.name
)
def test_a_wilds_recipe_follows_the_leaderboards_rules(recipe):
    params = parse_params(recipe.text)
    name = params.data.dataset
    assert len(params.replicates) >= BENCHMARKS[name].seeds == (10 if name == "camelyon17" else 3)
    assert not (params.data.classes or params.data.domains or params.data.max_per_domain)
    if name == "camelyon17":
        learners = *params.finetune.families.values(), params.train_q.learner
        assert not any(learner.pretrained for learner in learners)


def test_timm_has_every_model_that_a_recipe_names_with_its_weights():
    import timm

    for recipe in all_recipes():
        params = parse_params(recipe.text)
        for learner in (*params.finetune.families.values(), params.train_q.learner):
            if isinstance(learner, Timm):
                replace(learner, pretrained=False).check()
                learner.smoke().check()
                assert timm.get_pretrained_cfg(learner.model).has_weights or not learner.pretrained
