"""Learners of images and texts, and scikit-learn's estimators, as ONNX."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from tokenizers import Tokenizer

from adame import AdaMEClassifier, AdaMERegressor, load
from adame.learners.base import Labels, Task, Workspace
from adame.learners.frozen import encoders
from adame.learners.frozen.learner import Frozen
from adame.learners.kernels.learners import Hog, Patches
from adame.learners.last_layer import LastLayer
from adame.learners.neural.networks import Attention, Cnn, Encoder, Timm, Training
from adame.learners.neural.pixels import resized
from adame.learners.plugins.module import Torch
from adame.learners.plugins.scikit import Sklearn
from adame.learners.stumps import AdaBoost
from adame.learners.tfidf import Tfidf
from adame.model.onnx.images import pixels
from tests.learners.toy_tasks import CLASSES, as_texts, toy
from tests.model.exported import evaluated
from tests.model.onnx_models import assert_converts, run, session_of, source_of, typed
from tests.projects import adame

ROWS = np.arange(40)
ODD = ["", "?", "l’été, it's 東京! zzzz\u00a0quuq x_1 3.5 हिन्दी", "xoxo the a " * 200 + "zzzz", "é"]
slow = pytest.mark.slow


def fitted(learner, kind):
    inputs, labels, _ = toy(kind, 48)
    if kind == "text":
        inputs = as_texts([*ODD, *ODD, *inputs.items[10:]])
    task = Task(inputs, ROWS, Labels(labels[ROWS]), CLASSES, seed=0)
    return learner.fit(task, Workspace(device="cpu")).model, inputs


@pytest.mark.parametrize(
    ("learner", "kind"),
    [
        (Hog(size=24).smoke(), "image"),
        (Hog(size=20, ignore_polarity=True).smoke(), "image"),
        (Patches().smoke(), "image"),
        (Patches(ignore_polarity=True).smoke(), "image"),
        (Tfidf(ngrams=3), "text"),
        (AdaBoost(10), "text"),
        (AdaBoost(10), "image"),
        (Sklearn(estimator="sklearn.linear_model:LogisticRegression"), "table"),
        (Sklearn(estimator="sklearn.linear_model:LogisticRegression"), "image"),
        (Sklearn(estimator="sklearn.ensemble:ExtraTreesClassifier"), "table"),
        pytest.param(Cnn(size=24).smoke(), "image", marks=slow),
        pytest.param(
            Timm(model="test_resnet", pretrained=False, size=32, train=Training(steps=20)),
            "image",
            marks=slow,
        ),
        pytest.param(Attention(max_tokens=16).smoke(), "text", marks=slow),
        pytest.param(Encoder().smoke(), "text", marks=slow),
        pytest.param(Frozen(head="rbf").smoke(), "text", marks=slow),
        pytest.param(Frozen(model="facebook/dinov2-small", layers=2).smoke(), "image", marks=slow),
        pytest.param(Frozen(model="test_resnet", head="rbf").smoke(), "image", marks=slow),
    ],
    ids=lambda case: case if isinstance(case, str) else type(case).__name__,
)
def test_it_scores_alike(learner, kind):
    assert_converts(*fitted(learner, kind), 1e-4)


@slow
def test_a_new_last_layer_on_a_users_module_scores_alike():
    base, inputs = fitted(Torch(model="tests.learners.outside.own:dense").smoke(), "table")
    task = Task(inputs, ROWS, Labels(toy("table", 48)[1][ROWS]), CLASSES, seed=0)
    assert_converts(LastLayer().fit(task, Workspace(device="cpu"), base).model, inputs, 1e-4)


@pytest.mark.parametrize("size", [16, 37, 126])
def test_pixels_are_resized_exactly_as_the_folder_resizes_them(size):
    source, random = source_of(toy("image", 4)[0]), np.random.default_rng(0)
    session = session_of(source, pixels(source, size))
    for shape in [(1, 1), (28, 28), (37, 37), (32, 64), (41, 30), (300, 517), (5, 900), (900, 5)]:
        noise = random.integers(256, size=(*shape, 3), dtype=np.uint8)
        for image in (noise, noise // 128 * 255, noise // 64):
            wanted = resized(Image.fromarray(image), size)
            [found] = session.run(None, {session.get_inputs()[0].name: image[None]})
            np.testing.assert_array_equal(found[0].transpose(1, 2, 0), wanted, str(shape))


@slow
def test_the_callers_own_estimators_convert(tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(150, 3)), columns=["A", "b", "c"])
    y, sites = X["A"] * np.sign(X["c"]) + X["b"], X["c"] > 0
    members = [
        make_pipeline(StandardScaler(), LogisticRegression()),
        RandomForestClassifier(5),
        GradientBoostingClassifier(n_estimators=5),
        LinearSVC(),
    ]
    for member in members:
        model = AdaMEClassifier([member], folds=2, rounds=0, random_state=0)
        model.fit(X, y > 0, sample_domain=sites).save(tmp_path, onnx=True)
        found = run(tmp_path, **typed(X))["probabilities"]
        np.testing.assert_allclose(found, model.predict_proba(X), atol=1e-4)
    model = AdaMERegressor([Ridge()], folds=2, rounds=0).fit(X, y, sample_domain=sites)
    model.save(tmp_path, onnx=True)
    np.testing.assert_allclose(run(tmp_path, **typed(X))["prediction"], model.predict(X), atol=1e-4)


@slow
def test_a_text_project_with_a_trunk_runs_from_its_tokenizers_files(tmp_path):
    texts, labels, domains = toy("text")
    frame = pd.DataFrame({"text": texts.items, "label": labels, "domain": domains})
    frame.to_csv(tmp_path / "data.csv", index=False)
    families = "finetune.families={tuned: {kind: trunk}, tfidf: {kind: tfidf}, e5: {kind: frozen}}"
    settings = (
        "smoke=true",
        "methods=[adame]",
        "split.scheme=mixed",
        "train_q.learner={kind: trunk}",
        families,
    )
    options = [word for setting in settings for word in ("--set", setting)]
    adame(tmp_path, "init", "project", "--recipe", "text", "--data", "data.csv", *options).ok()
    folder, new = tmp_path / "model", [*ODD, "Quuq the A"]
    adame(evaluated(tmp_path / "project"), "export", folder, "--onnx", "--no-log").ok()
    feeds = {"text": np.array(new, object)}
    for file in folder.glob("tokenizer*.json"):
        tokens, end = (
            Tokenizer.from_file(str(file)).encode_batch(new),
            file.stem[len("tokenizer") :],
        )
        feeds[f"input_ids{end}"] = np.array([encoding.ids for encoding in tokens])
        feeds[f"attention_mask{end}"] = np.array([encoding.attention_mask for encoding in tokens])
    found = run(folder, **feeds)
    np.testing.assert_allclose(found["probabilities"], load(folder).predict_proba(new), atol=1e-4)
    adame(tmp_path / "project", "export", folder, "--no-log").ok()
    assert not any(folder.glob("tokenizer*"))


@slow
def test_the_default_recipe_runs_from_pixels(tmp_path):
    adame(tmp_path, "init", "project", "--set", "smoke=true", "--set", "methods=[adame]").ok()
    adame(evaluated(tmp_path / "project"), "export", tmp_path / "m", "--onnx", "--no-log").ok()
    images = np.random.default_rng(0).integers(0, 256, (5, 41, 30, 3), np.uint8)
    found = run(tmp_path / "m", image=images)["probabilities"]
    np.testing.assert_allclose(found, load(tmp_path / "m").predict_proba(images), atol=1e-4)


@slow
def test_a_table_with_texts_converts(tmp_path):
    texts, labels, domains = toy("text")
    remarks = [f"{text}, said by number {at} at length" for at, text in enumerate(texts.items)]
    X = pd.DataFrame({"dose": np.sin(np.arange(120)), "text": remarks})
    model = AdaMEClassifier(folds=2, rounds=0, random_state=0).fit(X, labels, sample_domain=domains)
    model.save(tmp_path, onnx=True)
    X.loc[: len(ODD) - 1, "text"] = ODD
    for rows in (X, X[:1]):
        found = run(tmp_path, **typed(rows))["probabilities"]
        np.testing.assert_allclose(found, model.predict_proba(rows), atol=1e-4)


@slow
def test_the_gap_that_export_prints_is_to_an_encoder_in_bf16(tmp_path, monkeypatch):
    fitted(Frozen().smoke(), "text")[0].bundle(tmp_path / "source")
    [local_encoder] = (tmp_path / "source").iterdir()
    monkeypatch.setattr(encoders, "has_fast_bf16", lambda device: True)
    texts, labels, _ = toy("text", 32)  # so few that export checks them all
    texts, folder = list(texts.items), tmp_path / "model"
    pd.DataFrame({"text": texts, "label": labels}).to_csv(tmp_path / "data.csv", index=False)
    family = f"finetune.families={{own: {{kind: frozen, model: {local_encoder}}}}}"
    settings = family, "methods=[adame]", "data.domain=none", "train_q.learner={kind: tfidf}"
    options = [word for setting in settings for word in ("--set", setting)]
    adame(tmp_path, "init", "project", "--recipe", "tabular", "--data", "data.csv", *options).ok()
    ran = adame(evaluated(tmp_path / "project"), "export", folder, "--onnx", "--no-log").ok()
    tokens = Tokenizer.from_file(str(folder / "tokenizer.json")).encode_batch(texts)
    ids, mask = (np.array([getattr(t, key) for t in tokens]) for key in ("ids", "attention_mask"))
    found = run(folder, text=np.array(texts, object), input_ids=ids, attention_mask=mask)
    gap = np.abs(found["probabilities"] - load(folder).predict_proba(texts)).max()
    assert gap > 1e-5 and f"within {gap:.1g} of" in " ".join(ran.out.split())
