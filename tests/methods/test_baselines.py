import numpy as np
import pytest

from adame.learners.neural.networks import Cnn
from adame.learners.tabular.linear import Linear
from adame.methods.baselines.published import adaboost, dmsa, multiboost, q_ensemble
from adame.methods.baselines.single import dfr, erm, erm_ensemble, expert, group_dro
from adame.methods.boosting import adame
from adame.methods.params import BaselineParams
from tests.learners.toy_tasks import as_table, toy
from tests.methods.contexts import changed, context_of, disagreeing, errors, examples_of, trained

EXAMPLES = disagreeing()


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    return context_of(EXAMPLES, tmp_path_factory.mktemp("cache"))


def test_erm_is_one_model_on_every_training_row(context):
    context = changed(context)
    assert erm(context).networks == 1
    [job] = trained(context)
    np.testing.assert_array_equal(job.task.rows, context.trainer.partition.train_rows)


def test_baselines_take_the_best_family_wherever_it_is_listed(tmp_path):
    families = {"numb": Linear(penalty=1e6), "keen": Linear(), "dull": Linear(penalty=1e5)}
    context = context_of(disagreeing((300,)), tmp_path, families=families)
    for method in (erm, erm_ensemble, group_dro, dfr, q_ensemble):
        assert {member.family for member in method(context).members} == {"keen"}


@pytest.mark.parametrize("method", [group_dro, dfr])
def test_reweighing_baselines_help_the_domain_that_erm_gives_up(context, method):
    assert (
        errors(method(context), context, EXAMPLES)[2] < errors(erm(context), context, EXAMPLES)[2]
    )


@pytest.mark.parametrize("method", [expert, adaboost])
def test_a_model_of_one_domain_is_best_on_it(context, method):
    found = np.array([errors(method(context, domain), context, EXAMPLES) for domain in range(3)])
    assert found.argmin(axis=0).tolist() == [0, 1, 2]


@pytest.mark.parametrize("method", [q_ensemble, dmsa, multiboost])
def test_q_weighted_baselines_follow_each_domains_rule(context, method):
    assert errors(method(context), context, EXAMPLES).max() < 0.25


def test_the_equal_cost_ensemble_spends_what_adame_does(tmp_path):
    cnn = Cnn(size=16, width=4).smoke()
    context = context_of(examples_of(*toy("image")), tmp_path, families={"a": cnn}, q_learner=cnn)
    assert erm_ensemble(context).networks == 2
    context = changed(context, baselines=BaselineParams(extra_models=100))
    ensemble, budget = erm_ensemble(context), context.fit(adame).flops
    assert budget <= ensemble.flops < budget + ensemble.members[-1].flops
    shares = ensemble.alpha[0] / [len(member.models) for member in ensemble.members]
    np.testing.assert_allclose(shares, 1 / ensemble.networks)


def test_the_equal_cost_ensemble_buys_no_copies_of_a_convex_model(context):
    ensemble = erm_ensemble(changed(context, baselines=BaselineParams(extra_models=100)))
    assert ensemble.networks == len(context.best.models) + 1


def misleading_background(rows=3000):
    """As in Waterbirds: the domain is plain to see, and nearly always goes with the class."""
    random = np.random.default_rng(0)
    labels = (random.random(rows) < 0.25).astype(np.int64)
    domains = np.where(random.random(rows) < 0.93, labels, 1 - labels)
    bird, background = random.normal(size=(2, rows))
    inputs = as_table({"bird": bird + 2.0 * labels, "background": background + 6.0 * domains})
    return examples_of(inputs, labels, domains)


@pytest.mark.parametrize(
    ("method", "objective"),
    [
        *((method, "worst-class") for method in (group_dro, dfr, multiboost)),
        *((method, "balanced") for method in (group_dro, dfr)),
    ],
)
def test_a_method_that_weighs_groups_weighs_those_of_the_objective(method, objective, tmp_path):
    examples = misleading_background()

    def worst_cell_error(objective):
        context = context_of(examples, tmp_path, objective=objective)
        rows = context.trainer.partition.eval_rows
        predicted = context.fit(method).answer(lambda member: member.eval_scores).predicted
        cells = 2 * examples.domains[rows] + examples.labels[rows]
        return (np.bincount(cells, predicted != examples.labels[rows]) / np.bincount(cells)).max()

    assert worst_cell_error(objective) < 0.35 < worst_cell_error("error")
