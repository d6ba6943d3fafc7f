import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from adame.data.inputs import Texts
from adame.learners.base import Labels, Task, Workspace
from adame.learners.tfidf import Tfidf, count_ngrams
from tests.learners.toy_tasks import as_texts, toy


def train(learner, inputs, labels, workspace):
    task = Task(inputs, np.arange(len(labels)), Labels(np.array(labels)), max(labels) + 1, 0)
    return learner.fit(task, workspace).model


def test_plain_features_equal_scikit_learns_fitted_on_the_tasks_rows():
    inputs, labels, _ = toy("text")
    model = train(Tfidf(naive_bayes=0, min_rows=3), inputs, labels[:30], Workspace())
    ours = model.features(inputs, np.arange(120), Workspace())
    plain = TfidfVectorizer(token_pattern=r"\w+", ngram_range=(1, 2), min_df=3, sublinear_tf=True)
    theirs = plain.fit(inputs.items[:30]).transform(inputs.items)
    np.testing.assert_allclose((ours @ ours.T).toarray(), (theirs @ theirs.T).toarray(), atol=1e-5)


def test_a_second_job_reads_no_text(tmp_path):
    inputs, labels, _ = toy("text")
    first = train(Tfidf(), inputs, labels, Workspace(tmp_path))
    second = train(Tfidf(), Texts(inputs.digests, None), labels, Workspace(tmp_path))
    np.testing.assert_array_equal(first.head.weight, second.head.weight)


@pytest.mark.parametrize(
    ("text", "words"), [("Don't, DON'T!", 2), ("यह किताब अच्छी", 3), ("很好看。", 3), (" ... ", 0)]
)
def test_words_are_found_in_any_script(text, words):
    assert len(count_ngrams(as_texts([text]), 1, Workspace()).terms) == words


def test_texts_with_no_shared_word_get_the_prior():
    inputs = as_texts(["", "one", "two"])
    scores = train(Tfidf(), inputs, [1, 1, 0], Workspace()).scores(
        inputs, np.arange(3), Workspace()
    )
    assert (scores.argmax(axis=1) == 1).all()
