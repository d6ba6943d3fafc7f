"""A trunk's experts and Q share one pass, in every kind of network that it takes."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from adame.errors import TimeUpError
from adame.learners.base import Labels, Task, Workspace
from adame.learners.model_folders import load_model, save_model
from adame.learners.neural.architecture import Copies
from adame.learners.neural.networks import Training
from adame.learners.neural.text_networks import EncoderBody
from adame.learners.trunk.branches import Branches, last_block
from adame.learners.trunk.learner import Trunk
from tests.learners.toy_tasks import CLASSES, toy

ROWS = np.arange(24)
CPU = Workspace(device="cpu")


def small(model=None):
    adapt = Training(steps=3, batch_size=4, learning_rate=1e-2)
    return replace(Trunk(model=model).smoke(), adapt=adapt)


def started(learner, kind):
    """A task whose domains are its first class and the others, and its trunk."""
    inputs, labels, _ = toy(kind, len(ROWS))
    task = Task(inputs, ROWS, Labels(labels), CLASSES, seed=0)
    return task, Branches(np.minimum(labels, 1), 2, 0.0), learner.fit(task, CPU).model


@pytest.mark.parametrize(
    ("kind", "model", "fork"),
    [
        ("image", "test_resnet", "model.layer4.0"),
        ("image", "test_vit", "model.blocks.5"),
        ("image", "facebook/dinov2-small", "model.encoder.layer.1"),
        ("text", None, "model.encoder.layer.1.output"),
    ],
)
def test_one_pass_gives_the_trunk_each_expert_and_q(kind, model, fork, tmp_path):
    learner = small(model)
    task, branches, trunk = started(learner, kind)
    before = trunk.scores(task.inputs, ROWS, CPU)
    save_model(branches.fit(learner, task, CPU, trunk).model, tmp_path)
    loaded = load_model(tmp_path)
    body, passes = loaded.network.body, []
    assert [name for name, module in body.named_modules() if isinstance(module, Copies)] == [fork]
    body.get_submodule(fork).register_forward_pre_hook(lambda _, x: passes.append(len(x[0])))
    shared, first, second, q = np.split(loaded.scores(task.inputs, ROWS, CPU), [3, 6, 9], axis=1)
    assert sum(passes) == len(ROWS)
    np.testing.assert_allclose(shared, before, atol=1e-4)
    np.testing.assert_array_equal(trunk.scores(task.inputs, ROWS, CPU), before)
    assert (q.argmax(axis=1) == branches.domains).mean() > 0.9

    # Each is what the trunk would be with that block alone adapted to that domain's rows.
    trunk.network.body.settings["fork"] = fork
    learner = replace(learner, adapt=replace(learner.adapt, last_blocks=1))
    for domain, scores in enumerate([first, second]):
        rows = ROWS[branches.domains == domain]
        own_task = replace(task, rows=rows, objective=Labels(task.objective.labels[rows]))
        alone = learner.fit(own_task, CPU, trunk).model.scores(task.inputs, ROWS, CPU)
        np.testing.assert_allclose(scores, alone, atol=1e-4)
        assert np.abs(scores - before).max() > 1e-2


def test_a_folder_with_a_convolutional_network_keeps_its_weights(tmp_path):
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 2])
    (source := transformers.ResNetModel(config)).save_pretrained(tmp_path)
    learner = replace(small(str(tmp_path)), pretrained=True)
    task, branches, trunk = started(learner, "image")
    built = learner.build(task).model
    assert all(map(torch.equal, built.parameters(), source.parameters()))
    network = branches.fit(learner, task, CPU, trunk).model.network
    assert network.body.settings["fork"] == "model.encoder.stages.1.layers.1"


@pytest.mark.parametrize(
    ("kind", "fork"),
    [("modernbert", "model.layers.1"), ("albert", "model.encoder")],  # ALBERT's layers are one
)
def test_a_block_may_have_settings_that_its_model_reads_or_several_outputs(kind, fork):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "vocab_size": 9, "pad_token_id": 0}
    config = transformers.AutoConfig.for_model(
        kind, num_hidden_layers=2, num_attention_heads=2, **sizes
    )
    body = EncoderBody(config=config.to_json_string()).eval()
    assert last_block(body, torch.tensor([[3, 4, 5], [6, 7, -1]])) == fork


def test_stopped_experts_resume_to_the_same_model(tmp_path, monkeypatch):
    monkeypatch.setattr("adame.learners.neural.training.loop.Checkpoint.due", lambda self: True)
    learner, seen = small(), []
    task, branches, trunk = started(learner, "text")

    def stop_once(done, total):
        seen.append(done)
        if len(seen) == 7:
            raise TimeUpError("stopped")

    workspace = replace(CPU, checkpoint=tmp_path / "checkpoint", progress=stop_once)
    with pytest.raises(TimeUpError):
        branches.fit(learner, task, workspace, trunk)
    resumed, whole = (
        branches.fit(learner, task, shared, trunk).model for shared in (workspace, CPU)
    )
    assert seen[:10] == [0, 1, 2, 3, 0, 1, 2, 3, 2, 3]
    np.testing.assert_array_equal(*(m.scores(task.inputs, ROWS, CPU) for m in (resumed, whole)))
