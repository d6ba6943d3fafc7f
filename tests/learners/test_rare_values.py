"""No stored model holds a category or a word that fewer than three training groups have."""

import pickle
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from adame import AdaMEClassifier
from adame.learners.base import Labels, Task, Workspace
from adame.learners.model_folders import save_model
from adame.learners.neural.networks import Attention, Encoder
from adame.learners.plugins.scikit import Sklearn
from adame.learners.stumps import AdaBoost
from adame.learners.tabular.boosting import BoostedTrees
from adame.learners.tabular.conditioned import DomainColumn
from adame.learners.tabular.forest import ExtraTrees, Forest
from adame.learners.tabular.linear import Linear
from adame.learners.tabular.mlp import Mlp
from adame.learners.tfidf import Tfidf, count_ngrams
from tests.learners.toy_tasks import as_table, as_texts

GROUPS = np.arange(240) // 4
TRAINED = np.arange(200)
LABELS = GROUPS % 2
WORDS = np.where(LABELS, "sunny", "rainy").astype(object)
WORDS[:4], WORDS[4:12], WORDS[12:24], WORDS[200:] = (
    "onegroup",
    "twogroups",
    "threegroups",
    "testrow",
)
SECRETS = ("onegroup", "twogroups", "testrow")


def task_of(inputs):
    return Task(inputs, TRAINED, Labels(LABELS[TRAINED]), 2, seed=0, groups=GROUPS[TRAINED])


def bytes_in(folder):
    """Of all files, with those inside an archive unpacked."""
    contents = []
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        contents.append(path.read_bytes())
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                contents += map(archive.read, archive.namelist())
    return b"".join(contents)


def holds(content, word):
    return any(word.encode(encoding) in content for encoding in ("utf-8", "utf-32-le"))


@pytest.mark.parametrize(
    ("learner", "kind"),
    [
        *((learner, "table") for learner in (Linear, BoostedTrees, Forest, ExtraTrees, Mlp)),
        (AdaBoost, "table"),
        (Sklearn, "table"),
        *((learner, "text") for learner in (Sklearn, Attention, Encoder)),
    ],
)
def test_a_saved_model_spells_out_only_what_three_training_groups_have(learner, kind, tmp_path):
    inputs = as_table({"word": pd.Categorical(WORDS)}) if kind == "table" else as_texts(WORDS)
    learner = AdaBoost(3) if learner is AdaBoost else learner().smoke()
    save_model(learner.fit(task_of(inputs), Workspace(device="cpu")).model, tmp_path)
    content = bytes_in(tmp_path)
    assert holds(content, "threegroups")
    assert not [secret for secret in SECRETS if holds(content, secret)]


@pytest.mark.parametrize("learner", [Tfidf(min_rows=1), AdaBoost(3)], ids=["tfidf", "stumps"])
def test_a_saved_model_holds_no_hash_of_a_rare_word_or_pair_of_words(learner, tmp_path):
    texts = np.where(GROUPS == 9, "sunny rainy", WORDS)
    save_model(learner.fit(task_of(as_texts(texts)), Workspace()).model, tmp_path)
    content = bytes_in(tmp_path)

    def holds_all_terms(text):
        terms = count_ngrams(as_texts([text]), 2, Workspace()).terms
        return all(term.tobytes() in content for term in terms)

    assert all(map(holds_all_terms, ["threegroups", "sunny", "rainy"]))
    assert not any(map(holds_all_terms, [*SECRETS, "sunny rainy"]))


@pytest.mark.parametrize("learner", [Linear(), Sklearn(), Tfidf()], ids=lambda each: each.kind)
def test_a_model_of_two_groups_keeps_nothing_and_still_scores(learner):
    for kind in set(learner.reads) - {"image"}:
        inputs = as_table({"word": WORDS}) if kind == "table" else as_texts(WORDS)
        task = replace(task_of(inputs), groups=TRAINED % 2)
        scores = learner.fit(task, Workspace()).model.scores(inputs, TRAINED, Workspace())
        assert np.ptp(scores, axis=0).max() == 0


def test_a_domain_of_few_groups_is_still_told_apart():
    task = replace(task_of(as_table({"x": np.ones(240)})), groups=LABELS[TRAINED])
    model = DomainColumn(LABELS[TRAINED], 2).fit(Linear(), task, Workspace()).model
    scores = model.scores(task.inputs, TRAINED[:1], Workspace()).reshape(3, 2)
    assert scores[1:].argmax(axis=1).tolist() == [0, 1]


def test_boosted_trees_do_not_store_a_columns_extremes():
    task = task_of(as_table({"income": LABELS + np.linspace(0, 0.5, 240)}))
    model = BoostedTrees().smoke().fit(task, Workspace()).model
    highest = model.table.codes(task.inputs, TRAINED).max()
    assert "threshold=" in model.parts[0].text
    assert str(float(highest))[:8] not in model.parts[0].text


def test_an_estimators_folder_onnx_file_and_pickle_hold_no_rare_category(tmp_path):
    words = np.where(GROUPS % 5 == 4, "cloudy", WORDS)[TRAINED]
    X = pd.DataFrame({"word": words, "dose": np.random.default_rng(0).normal(size=200)})
    model = AdaMEClassifier(folds=2, rounds=1, random_state=0)
    model.fit(X, LABELS[TRAINED], sample_domain=GROUPS[TRAINED] // 25, groups=GROUPS[TRAINED])
    model.save(tmp_path, onnx=True)
    for content in (bytes_in(tmp_path), pickle.dumps(model)):
        assert holds(content, "sunny")
        assert not [secret for secret in SECRETS if holds(content, secret)]
