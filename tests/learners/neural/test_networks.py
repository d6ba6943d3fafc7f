import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from adame.errors import InputError
from adame.learners.model_folders import load_model, save_model
from adame.learners.neural.architecture import Undrawn
from adame.learners.neural.image_networks import TimmBody, timm_settings
from adame.learners.neural.network_model import NetworkModel
from adame.learners.neural.networks import Attention, Cnn, Encoder, Timm, Training
from adame.learners.neural.text_networks import words
from tests.learners.network_tasks import (
    CPU,
    bars,
    first_rows,
    images_of,
    png,
    reviews,
    scores,
    texts_of,
    weights,
)

TINY = Timm(model="test_resnet", pretrained=False, size=32)


def task_for(learner):
    return bars(8) if "image" in learner.reads else reviews(8)


@pytest.mark.parametrize(
    "learner",
    [Cnn(), TINY, Timm(model="test_vit"), Attention(), Encoder()],
    ids=["cnn", "resnet", "vit", "attention", "encoder"],
)
def test_an_adapted_network_scores_the_same_once_loaded_and_row_by_row(learner, tmp_path):
    learner = replace(learner, adapt=Training(stochastic_depth=0.5, last_blocks=1)).smoke()
    task = task_for(learner)
    start = learner.fit(task, CPU).model
    model = learner.fit(task, CPU, start).model
    before, after = weights(start), weights(model)
    assert 2 < sum(before[name] != after[name] for name in before) < len(before)
    model.save(tmp_path)
    loaded = NetworkModel.load(tmp_path, None)
    assert np.array_equal(scores(loaded, task), scores(model, task))
    alone = [loaded.scores(task.inputs, np.array([row]), CPU)[0] for row in range(8)]
    np.testing.assert_allclose(alone, scores(model, task), atol=1e-5)
    assert loaded.scores(task.inputs, task.rows[:0], CPU).shape == (0, 2)


@pytest.mark.parametrize("name", ["network.json", "network.safetensors"])
def test_a_damaged_or_missing_file_is_named(name, tmp_path):
    save_model(Cnn().smoke().fit(bars(8), CPU).model, tmp_path)
    file = tmp_path / name
    whole = file.read_bytes()
    for damaged in (whole[:100], whole.replace(b"32", b"16", 1)):
        file.write_bytes(damaged)
        with pytest.raises(InputError, match=name):
            load_model(tmp_path)
    file.unlink()
    with pytest.raises(InputError, match=name):
        load_model(tmp_path)


def test_a_cnn_that_ignores_polarity_sees_the_same_shapes_in_a_negative_but_still_sees_colour():
    pixels = np.random.default_rng(0).integers(0, 99, (32, 32, 3), dtype=np.uint8)
    task = replace(bars(2), inputs=images_of([png(pixels), png(255 - pixels)]))
    model = Cnn(ignore_polarity=True, train=Training(steps=20)).fit(task, CPU).model
    dark, light = model.features(task.inputs, task.rows, CPU)
    np.testing.assert_allclose(dark[:-6], light[:-6], atol=1e-3)
    assert scores(model, task).argmax(1).tolist() == [0, 1]


def test_the_papers_nfnet_trains_at_smoke_scale():
    learner = Timm(model="dm_nfnet_f0", train=Training(stochastic_depth=0.1)).smoke()
    fit = replace(learner, train=replace(learner.train, steps=1)).fit(bars(4), CPU)
    assert sum(weight.numel() for weight in fit.model.network.parameters()) > 68e6
    assert fit.model.drift > 0


def test_the_head_starts_at_zero_and_trains_before_the_body():
    task = bars(8)
    untrained = replace(TINY, train=Training(head_steps=0, steps=0)).fit(task, CPU).model
    assert not scores(untrained, task).any()
    probed = weights(replace(TINY, train=Training(head_steps=3, steps=0)).fit(task, CPU).model)
    moved = {name for name, value in weights(untrained).items() if value != probed[name]}
    assert moved == {"head.weight", "head.bias"}


def test_timm_scores_at_its_test_size_with_its_own_normalisation():
    task = bars(8)
    model = replace(TINY.smoke(), test_size=48).fit(task, CPU).model
    assert model.network.body.reader(task.inputs, CPU, True)(task.rows).shape[1] == 32
    assert model.network.body.reader(task.inputs, CPU, False)(task.rows).shape[1] == 48
    assert model.network.body.settings["mean"] == [0.5] * 3


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        (Timm(model="resnet18x"), "nearest name is 'resnet18"),
        (Timm(model="resnet18.a1_in1"), "resnet18.a1_in1k"),
        (Timm(model="test_vit", size=32, test_size=64), "test_size to 32"),
    ],
)
def test_a_wrong_model_is_refused_before_training(learner, message):
    with pytest.raises(InputError, match=message):
        learner.check()


def test_images_need_few_libraries_and_an_unreachable_hub_is_explained(tmp_path):
    script = """
import sys
from adame.errors import InputError
from adame.learners.neural.networks import Timm
assert not {"torch", "PIL"} & set(sys.modules)
for name in "transformers tokenizers pandas pyarrow scipy sklearn pydantic mlflow".split():
    sys.modules[name] = None
from adame.learners.model_folders import load_model, save_model
from tests.learners.network_tasks import CPU, bars
Timm(model="test_resnet").smoke().fit(bars(4), CPU)
try:
    Timm().check()
except InputError as error:
    print(error)
"""
    offline = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    command, root = [sys.executable, "-c", script], Path(__file__).parents[3]
    result = subprocess.run(command, env=offline, cwd=root, capture_output=True, text=True)
    assert "Cannot load the model resnet18" in result.stdout, result.stderr


def test_attention_knows_only_the_words_of_its_own_rows_and_reads_any_text():
    task = reviews()
    odd = ["unseen unseen", "unseen", "", "\ud800", "lovely " * 5000]
    task = first_rows(replace(task, inputs=texts_of([*task.inputs.items, *odd])), 64)
    model = Attention(train=Training(steps=100)).fit(task, CPU).model
    assert "lovely" in model.network.body.settings["vocabulary"]
    assert "unseen" not in model.network.body.settings["vocabulary"]
    assert scores(model, task).argmax(1)[[*range(64), -1]].tolist() == [*task.objective.labels, 1]


def test_words_are_found_in_any_script():
    assert words("Don't buy, café! 好书 किताब") == [
        "don't",
        "buy",
        "café",
        "!",
        "好",
        "书",
        "किताब",
    ]


def test_heads_must_divide_the_width():
    with pytest.raises(InputError, match="multiple of heads"):
        Attention(width=30, heads=4)


def test_an_encoder_is_fine_tuned_from_a_folder_and_then_needs_it_no_more(tmp_path):
    from tokenizers import Tokenizer
    from transformers import PreTrainedTokenizerFast

    task, source = reviews(), tmp_path / "source"
    tiny = Encoder().smoke().fit(task, CPU).model
    tiny.network.body.model.save_pretrained(source)
    tokenizer = Tokenizer.from_str(tiny.network.body.settings["tokenizer"])
    PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(source)
    with pytest.raises(InputError, match="at most 32 tokens"):
        Encoder(model=str(source)).check()
    learner = Encoder(model=str(source), max_tokens=32, train=Training(learning_rate=3e-3))
    learner.fit(task, CPU).model.save(tmp_path)
    source.rename(tmp_path / "moved")
    predicted = scores(NetworkModel.load(tmp_path, None), task).argmax(1)
    assert (predicted == task.objective.labels).all()
    with pytest.raises(InputError, match="Cannot load the model"):
        learner.check()


def test_a_body_that_is_about_to_be_loaded_draws_no_weights():
    settings = timm_settings("test_resnet", 32, None)
    state = torch.get_rng_state()
    with Undrawn():
        blank = TimmBody(**settings)
    assert torch.equal(torch.get_rng_state(), state)
    drawn, images = TimmBody(**settings), torch.rand(2, 3, 32, 32)
    blank.load_state_dict(drawn.state_dict())
    assert torch.equal(blank.eval()(images), drawn.eval()(images))


@pytest.mark.parametrize("rate", [0.0, 0.5])
def test_nfnet_f0_has_deepminds_stochastic_depth_and_dropout(rate):
    with torch.device("meta"):
        nfnet = TimmBody(rate, **timm_settings("dm_nfnet_f0.dm_in1k", 32, None)).model.train()
    blocks = [block for stage in nfnet.stages for block in stage]
    assert [block.drop_path.drop_prob for block in blocks] == [rate * n / 12 for n in range(12)]
    kept = blocks[-1].drop_path(torch.ones(200, 1))
    assert set(kept.flatten().tolist()) == ({0, 1} if rate else {1})
    assert set(nfnet.head(torch.ones(2, 3072, 1, 1)).flatten().tolist()) == {0, 1 / 0.8}


@pytest.mark.parametrize("fault", ["names", "shapes"])
def test_a_checkpoint_that_does_not_fit_its_encoder_is_refused(fault, tmp_path):
    from tokenizers import Tokenizer
    from transformers import PreTrainedTokenizerFast

    body = Encoder().smoke().build(reviews())
    body.model.save_pretrained(tmp_path)
    tokenizer = Tokenizer.from_str(body.settings["tokenizer"])
    PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(tmp_path)
    learner, tensors = Encoder(model=str(tmp_path), max_tokens=32), body.model.state_dict()

    def store(tensors):
        safetensors.torch.save_file(tensors, tmp_path / "model.safetensors", {"format": "pt"})

    store({name: tensor for name, tensor in tensors.items() if "pooler" not in name})
    learner.check()
    if fault == "names":
        store({f"backbone.{name}": tensor for name, tensor in tensors.items()})
    else:
        store({name: tensor[1:] for name, tensor in tensors.items()})
    for step in (learner.check, lambda: learner.build(reviews())):
        with pytest.raises(InputError, match="has no weights for embeddings"):
            step()


@pytest.mark.parametrize("learner", [Attention().smoke(), Encoder().smoke()], ids=["paper", "bert"])
def test_texts_do_not_use_cudnns_attention_which_plans_anew_for_each_length(learner, monkeypatch):
    usual, allowed = torch.nn.functional.scaled_dot_product_attention, []

    def watched(*arguments, **options):
        allowed.append(torch.backends.cuda.cudnn_sdp_enabled())
        return usual(*arguments, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", watched)
    learner.build(reviews())(torch.tensor([[0, 1, -1]]))
    assert allowed and not any(allowed) and torch.backends.cuda.cudnn_sdp_enabled()
