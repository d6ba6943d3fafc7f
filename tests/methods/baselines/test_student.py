from dataclasses import replace

import numpy as np
import pytest

from adame.data.selection import take_inputs
from adame.experiment.params.recipes import find_recipe
from adame.experiment.params.sections import parse_params
from adame.experiment.params.yaml_file import parse_settings, with_values
from adame.experiment.planning import rehearsal
from adame.learners.tabular.boosting import BoostedTrees
from adame.learners.tabular.linear import Linear
from adame.methods.baselines.student import student, with_copies
from adame.methods.boosting import adame
from adame.methods.params import BaselineParams, ObjectiveParams
from tests.learners.toy_tasks import as_table, toy
from tests.methods.contexts import changed, context_of, disagreeing, errors, examples_of, trained

EXAMPLES = disagreeing()
ROWS = np.tile(np.arange(0, 40, 2), 3)


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    """One tree is too few to learn the labels, and a student's effort makes it many."""
    trees = BoostedTrees(rounds=1, adapt_rounds=1, extra_rounds=0, leaves=8, column_share=1)
    families = {"linear": Linear(adapt_penalty=0.3), "trees": trees}
    return context_of(EXAMPLES, tmp_path_factory.mktemp("cache"), families=families)


def with_best_first(context):
    """As if the linear family, which cannot follow a gate, had learnt most from the labels."""
    vars(context)["best"] = context.pool[0]
    return context


def with_two_copies(context):
    baselines = BaselineParams(student_copies=2, student_effort=240)
    return with_best_first(changed(context, baselines=baselines))


def test_the_student_is_of_the_family_that_can_follow_the_gate(context):
    context = with_two_copies(context)
    found = student(context)
    assert (found.networks, found.gate, found.members[0].family) == (1, None, "trees")
    assert found.flops > context.fit(adame).flops + found.members[0].flops
    teacher = errors(context.fit(adame), context, EXAMPLES).max()
    assert errors(found, context, EXAMPLES).max() < teacher + 0.1
    context = with_best_first(changed(context, baselines=BaselineParams()))
    plain = student(context)
    assert plain.members[0].family == "linear"
    assert errors(plain, context, EXAMPLES).max() > teacher + 0.2


def test_no_student_learns_a_cell_of_an_evaluated_row_and_copies_add_no_steps(context):
    context = changed(context, baselines=BaselineParams(student_copies=3))
    student(context)
    training = context.trainer.partition.train_rows
    tasks = [job.task for job in trained(context) if "student" in job.name]
    assert len(tasks) == 2
    for task in tasks:
        assert (len(task.rows), task.effort) == (4 * len(training), 0.5)
        for name, cells in task.inputs.frame.items():
            assert set(cells.iloc[task.rows]) == set(EXAMPLES.inputs.frame[name].iloc[training])


def test_a_copy_is_told_the_domain_of_its_source(context):
    context = with_two_copies(context)
    known = replace(context.trainer, objective_params=ObjectiveParams(domain_known=True))
    context = with_best_first(replace(context, trainer=known))
    student(context)
    job = trained(context)[-1]
    given = job.conditioning.domains
    places = job.task.inputs.frame["place"].to_numpy()[job.task.rows]
    assert (given >= 0).mean() > 0.9
    np.testing.assert_array_equal(given[given >= 0], np.round(places / 4)[given >= 0])


def test_copies_follow_the_seed_and_no_row_that_was_not_given():
    inputs, _, _ = toy("table", 40)
    swapped = np.arange(40)
    swapped[1::2] = swapped[:0:-2]
    first, same, other = (
        with_copies(table, ROWS, ROWS % 4, seed)
        for table, seed in ((inputs, 0), (take_inputs(inputs, swapped), 0), (inputs, 1))
    )
    assert len(first) == 100
    np.testing.assert_array_equal(first.digests[40:], same.digests[40:])
    assert np.isin(first.digests[40:], first.digests[:40]).mean() < 0.6
    assert first.digest != other.digest


def test_a_table_keeps_its_rows_and_types_and_swaps_cells_within_a_domain():
    rows = np.arange(200)
    table = as_table({"a": rows * 1.0, "b": rows * 1.0, "c": np.where(rows % 2, "odd", None)})
    frame = with_copies(table, rows, rows % 2, 0).frame
    assert frame[:200].equals(table.frame)
    copies = frame[200:]
    assert 0.2 < (copies["a"] != rows).mean() < 0.4 and (copies["a"] != copies["b"]).any()
    assert (copies["a"] % 2 == rows % 2).all() and (copies["c"].notna() == rows % 2).all()


def test_a_table_with_texts_or_images_gets_no_copies(tmp_path):
    context = context_of(examples_of(*toy("row", 60)), tmp_path, families={"linear": Linear()})
    context = changed(context, baselines=BaselineParams(student_copies=2))
    student(context)
    assert trained(context)[-1].task.inputs is context.trainer.inputs


def test_the_plan_counts_the_rows_of_the_copies(monkeypatch):
    monkeypatch.setattr(rehearsal, "_ROWS", 100)
    settings = ["methods=[adame-student]", "split.folds=2", "baselines.cross_fit=false"]
    params = parse_params(with_values(find_recipe("tabular").text, parse_settings(settings)))
    played = rehearsal.Rehearsal(EXAMPLES, params)
    played.play(params)
    rows = {entry.job.name: entry.rows for entry in played.jobs.values()}
    training = rows["trees, fold 0"] + rows["trees, fold 1"]
    assert {rows[f"adame-student, {name}"] for name in params.finetune.families} == {3 * training}
