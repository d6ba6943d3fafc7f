"""A pretrained model is run as its library would run it: frozen, as a trunk, and from a bundle."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
import transformers

from adame.data.images.decoding import open_image
from adame.errors import InputError
from adame.learners.base import Labels, Task, Workspace
from adame.learners.frozen.encoders import load_encoder
from adame.learners.frozen.learner import Frozen
from adame.learners.frozen.model import FrozenFeatures, pinned, raw_features
from adame.learners.model_folders import load_model, save_model
from adame.learners.neural.pixels import resized
from adame.learners.trunk.learner import Trunk
from tests.learners.toy_tasks import CLASSES, toy

CPU, SIZE, ROWS = torch.device("cpu"), 32, np.arange(6)
INPUTS, LABELS, _ = toy("image", len(ROWS))
TASK = Task(INPUTS, ROWS, Labels(LABELS), CLASSES, seed=0)
IMAGES = [resized(open_image(item), SIZE) for item in INPUTS.items]
LEVELS = torch.tensor(np.stack(IMAGES)).permute(0, 3, 1, 2) / 255
MEAN, STD = (0.1, 0.7, 0.3), (0.9, 0.2, 0.4)
TINY = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "patch_size": 8}
TINY |= {"num_attention_heads": 2, "image_size": SIZE}


@pytest.fixture(autouse=True)
def in_float32(monkeypatch):
    monkeypatch.setattr("adame.learners.frozen.encoders.has_fast_bf16", lambda device: False)
    torch.manual_seed(1)


def frozen(folder):
    return Frozen(model=str(folder), size=SIZE, layers=1, pooling="first")


def features(folder):
    """Of the frozen encoder, after checking that its bundle gives the same."""
    spec = frozen(folder).encoder("image")
    encoder = load_encoder(spec, None, CPU)
    (bundle := folder.with_name("bundle")).mkdir()
    encoder.save(bundle)
    found = encoder.encode(INPUTS, ROWS)
    again = load_encoder(encoder.spec, bundle, CPU).encode(INPUTS, ROWS)
    np.testing.assert_array_equal(again, found)
    assert str(folder) not in "".join(file.read_text() for file in bundle.glob("*.json"))
    return found


def trunk_features(folder):
    """Of the trunk before it is trained, once it is built again from its stored settings."""
    first = Trunk(model=str(folder), size=SIZE).build(TASK)
    body = type(first)(**json.loads(json.dumps(first.settings)))
    body.load_state_dict(first.state_dict())
    with torch.no_grad():
        return body.eval()(LEVELS)


def timm_folder(folder, name, **arguments):
    overlay = {"mean": MEAN, "std": STD}
    model = timm.create_model(name, num_classes=4, pretrained_cfg_overlay=overlay, **arguments)
    timm.models.save_for_hf(model, folder, safe_serialization=True)
    return model.eval()


def normalised(tokens):
    return torch.nn.functional.layer_norm(tokens, tokens.shape[-1:])


@torch.no_grad()
@pytest.mark.parametrize(
    ("name", "arguments"),
    [("test_resnet", {"act_layer": "gelu"}), ("test_vit", {"depth": 2, "img_size": SIZE})],
)
def test_a_timm_folder_has_its_own_normalisation_and_arguments(name, arguments, tmp_path):
    model = timm_folder(tmp_path / "source", name, **arguments)
    mean, std = (torch.tensor(values).view(3, 1, 1) for values in (MEAN, STD))
    last = model.forward_features((LEVELS - mean) / std)
    pooled = model.forward_head(last, pre_logits=True)
    wanted = pooled if last.ndim == 4 else normalised(last[:, 0])
    np.testing.assert_allclose(features(tmp_path / "source"), wanted, atol=1e-5)
    np.testing.assert_allclose(trunk_features(tmp_path / "source"), pooled, atol=1e-5)


def test_a_timm_folder_whose_weights_have_other_names_is_refused(tmp_path):
    weights = timm_folder(tmp_path, "test_resnet").state_dict()
    renamed = {f"backbone.{name}": weight for name, weight in weights.items()}
    safetensors.torch.save_file(renamed, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match="Cannot load the encoder"):
        frozen(tmp_path).fit(TASK, Workspace())


def test_a_model_on_a_folder_with_a_bare_name_loads_elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    timm_folder(tmp_path / "mine", "test_resnet")
    model = frozen("mine").fit(TASK, Workspace()).model
    wanted = model.scores(INPUTS, ROWS, Workspace())
    save_model(model, tmp_path / "model")
    model.bundle(tmp_path / "assets")
    shutil.rmtree(tmp_path / "mine")
    loaded = load_model(tmp_path / "model", tmp_path / "assets")
    np.testing.assert_array_equal(loaded.scores(INPUTS, ROWS, Workspace()), wanted)


@torch.no_grad()
def test_a_head_of_format_1_keeps_its_features_and_shares_no_cache_with_a_new_head(tmp_path):
    model, workspace = (
        timm_folder(tmp_path / "source", "test_resnet"),
        Workspace(tmp_path / "cache"),
    )
    new = FrozenFeatures.fit(frozen(tmp_path / "source").encoder("image"), TASK, workspace)
    new.save(tmp_path)
    stored = json.loads((tmp_path / "encoder.json").read_text()) | {"format": 1}
    del stored["encoder"]["as_published"]
    (tmp_path / "encoder.json").write_text(json.dumps(stored))
    old = FrozenFeatures.load(tmp_path, None)
    old.bundle(tmp_path / "assets")
    usual = timm.get_pretrained_cfg("test_resnet")
    mean, std = (torch.tensor(values).view(3, 1, 1) for values in (usual.mean, usual.std))
    wanted = model.forward_head(model.forward_features((LEVELS - mean) / std), pre_logits=True)
    for bundle, where in [(None, workspace), (next((tmp_path / "assets").iterdir()), Workspace())]:
        found = raw_features(old.spec, bundle, INPUTS, ROWS, where)
        np.testing.assert_allclose(found, wanted, atol=1e-5)
    spec = pinned(replace(new.spec, revision=None), workspace)
    assert not np.allclose(raw_features(spec, None, INPUTS, ROWS, workspace), wanted, atol=1e-3)


@torch.no_grad()
@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("ViT", {"image_mean": MEAN, "image_std": STD, "do_resize": False}),
        ("ViT", {"do_normalize": False, "rescale_factor": 0.01, "do_resize": False}),
        ("MobileViT", {"do_resize": False, "do_center_crop": False}),  # blue first
    ],
)
def test_colours_are_prepared_as_the_models_processor_does(kind, settings, nested, tmp_path):
    folder, model = tmp_path / "source", transformers.ViTModel(transformers.ViTConfig(**TINY))
    model.eval().save_pretrained(folder)
    processor = getattr(transformers, f"{kind}ImageProcessor")(**settings)
    if nested:  # as a processor of images and texts saves it
        config = {"image_processor": json.loads(processor.to_json_string())}
        (folder / "processor_config.json").write_text(json.dumps(config))
    else:
        processor.save_pretrained(folder)
    wanted = model(**processor(IMAGES, return_tensors="pt")).last_hidden_state[:, 0]
    np.testing.assert_allclose(features(folder), normalised(wanted), atol=1e-4)
    np.testing.assert_allclose(trunk_features(folder)[:, :16], wanted, atol=1e-4)


def test_a_masked_autoencoder_sees_every_patch_each_time(tmp_path):
    folder = tmp_path / "source"
    transformers.ViTMAEModel(transformers.ViTMAEConfig(**TINY)).save_pretrained(folder)
    transformers.ViTImageProcessor(do_normalize=False).save_pretrained(folder)
    with torch.no_grad():
        whole = transformers.ViTMAEModel.from_pretrained(folder, mask_ratio=0.0)
        wanted = whole(LEVELS).last_hidden_state[:, 0]
    np.testing.assert_allclose(features(folder), normalised(wanted), atol=1e-4)
    np.testing.assert_allclose(trunk_features(folder)[:, :16], wanted, atol=1e-4)
