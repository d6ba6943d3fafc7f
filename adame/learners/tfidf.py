"""Logistic regression on the word n-grams of a text.

SciPy and scikit-learn are imported where they are used, since every command reads the params here.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np

from adame.core.arrays import Floats, Ints
from adame.data.inputs import Inputs, Texts, require_inputs
from adame.data.names import UNSPACED
from adame.data.schema import Kind
from adame.errors import InputError
from adame.learners.base import Fit, Task, Values, Workspace
from adame.learners.heads.model import Featuriser, HeadLearner
from adame.learners.model_files import read_arrays, write_arrays
from adame.learners.objectives import row_weights, targets
from adame.learners.rare_values import common_places, groups_of
from adame.learners.tabular.table_features import TableFeatures
from adame.provenance.hashing import digest
from adame.provenance.storage import atomic
from adame.recipes.settings import setting

# `\w` would cut words at the vowel signs of Indic scripts, so a letter is whatever is no space or
# punctuation. Scripts that are written without spaces give one word per character.
_LETTER = rf"[^\s!-/:-@\[-`{{-\xbf\u2000-\u206f\u3000-\u303f\uff00-\uff0f{UNSPACED}]"
WORD = rf"{_LETTER}+(?:['’]{_LETTER}+)*|[{UNSPACED}!?]"
HASHES = 2**31 - 1
# A head has one penalty. Scaled so, the columns get that of `linear` when n-grams get `tfidf`'s.
COLUMN_SCALE = (0.03 / 20) ** 0.5


@dataclass(frozen=True)
class Tfidf(HeadLearner):
    """Logistic regression on TF-IDF weights of word n-grams."""

    reads: ClassVar[tuple[Kind, ...]] = ("text",)

    kind: Literal["tfidf"] = setting("tfidf", "Logistic regression on word n-grams.")
    ngrams: int = setting(2, "The longest run of words that counts as one term.", ge=1, le=4)
    min_rows: int = setting(
        3, "A term is kept if this many training examples have it, in at least three groups.", ge=1
    )
    max_terms: int = setting(200_000, "How many of the most common terms are kept.", ge=1)
    naive_bayes: float = setting(
        0.5, "Scale each term by this power of its naive-Bayes ratio. 0 is plain TF-IDF.", ge=0
    )
    penalty: float = setting(0.03, "The L2 penalty, which is added to the sum of the losses.", gt=0)
    adapt_penalty: float = setting(
        0.05, "The L2 penalty on an expert's distance from the all-domain model.", gt=0
    )
    columns: bool = setting(False, "In a table, learn from the other columns too.")

    def featuriser(self, task: Task, workspace: Workspace) -> Featuriser:
        words = Vocabulary.fit(self, task, workspace)
        if self.columns:
            return WholeRow(words, TableFeatures.fit(task, self.max_terms))
        return words

    def fit(self, task: Task, workspace: Workspace, start: Any = None) -> Fit:
        # Squared error curves about ten times as much as cross-entropy, and would learn each word.
        effort = task.effort / (10 if isinstance(task.objective, Values) else 1)
        return super().fit(replace(task, effort=effort), workspace, start)

    def smoke(self) -> Self:
        return replace(self, max_terms=min(self.max_terms, 5000))


@dataclass(frozen=True, eq=False)
class Counts:
    """A term is the hash of an n-gram, so counting needs no vocabulary and learns nothing."""

    terms: Ints
    """(t,) ascending."""
    matrix: Any
    """(n, t) CSR."""

    def of(self, terms: Ints, rows: Ints) -> Any:
        """(len(rows), len(terms)) float32 CSR: how often each row holds each of `terms`."""
        from scipy import sparse

        part = self.matrix[rows]
        _, here, there = np.intersect1d(self.terms, terms, assume_unique=True, return_indices=True)
        position = np.full(len(self.terms), -1, np.int32)
        position[here] = there
        columns = position[part.indices]
        kept = columns >= 0
        ends = np.concatenate([[0], np.cumsum(kept)])[part.indptr]
        content = part.data[kept], columns[kept], ends.astype(part.indptr.dtype)
        return sparse.csr_array(content, shape=(len(rows), len(terms)))

    def common(self, task: Task, limit: int, min_rows: int = 1) -> tuple[Ints, Ints]:
        """Up to `limit` terms that enough of the task's groups and `min_rows` of its rows hold.

        They are ascending, and come with the number of rows that hold each.
        """
        part = self.matrix[task.rows]
        groups = np.repeat(groups_of(task), np.diff(part.indptr))
        chosen, held = common_places(part.indices, groups, limit), np.bincount(part.indices)
        chosen = np.sort(chosen[held[chosen] >= min_rows])
        return self.terms[chosen], held[chosen]


def count_ngrams(inputs: Inputs, longest: int, workspace: Workspace) -> Counts:
    """The n-grams of 1 to `longest` words in every row, from the memo or the cache if there."""
    from scipy import sparse

    texts = require_inputs(inputs, Texts, "A word-count model")
    name = digest(texts.digest, longest, WORD, HASHES)
    key = f"ngrams:{name}"
    if key not in workspace.memo:
        path = workspace.cache and workspace.cache / "ngrams" / f"{name}.safetensors"
        arrays = None
        with suppress(InputError):  # a missing or damaged file is made again
            arrays = read_arrays(path) if path else None
        if arrays is None:
            arrays = _count(texts, longest)
            if path:
                with atomic(path) as scratch:
                    write_arrays(scratch, **arrays)
        content = arrays["data"], arrays["indices"], arrays["indptr"]
        matrix = sparse.csr_array(content, shape=(len(texts), len(arrays["terms"])))
        workspace.memo[key] = Counts(arrays["terms"], matrix)
    counts: Counts = workspace.memo[key]
    return counts


def _count(texts: Texts, longest: int) -> dict[str, Any]:
    from scipy import sparse
    from sklearn.feature_extraction.text import HashingVectorizer

    hasher = HashingVectorizer(
        token_pattern=WORD,
        ngram_range=(1, longest),
        n_features=HASHES,
        alternate_sign=False,
        norm=None,
        dtype=np.float32,
    )
    hashed = hasher.transform(texts.items) if len(texts) else sparse.csr_array((0, 1), dtype="f4")
    terms, columns = np.unique(hashed.indices, return_inverse=True)
    indices = columns.astype(hashed.indptr.dtype)
    return {"terms": terms, "data": hashed.data, "indices": indices, "indptr": hashed.indptr}


@dataclass(frozen=True, eq=False)
class Vocabulary(Featuriser):
    """Log counts of chosen terms, each times its scale, in rows of unit length."""

    format = "tfidf"

    longest: int
    terms: Ints
    """(d,) ascending."""
    idf: Floats
    """(d,) applied before a row is normalised."""
    emphasis: Floats
    """(d,) applied after."""

    @classmethod
    def fit(cls, params: Tfidf, task: Task, workspace: Workspace) -> Self:
        counts = count_ngrams(task.inputs, params.ngrams, workspace)
        terms, held = counts.common(task, params.max_terms, params.min_rows)
        idf = 1 + np.log((1 + len(task.rows)) / (1 + held))
        emphasis: Floats = np.ones(len(terms))
        if params.naive_bayes and len(terms):
            contrast = _class_contrast(counts.of(terms, task.rows).sign(), task)
            emphasis = contrast**params.naive_bayes
        return cls(params.ngrams, terms, idf.astype(np.float32), emphasis.astype(np.float32))

    def transform(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Any:
        matrix = count_ngrams(inputs, self.longest, workspace).of(self.terms, rows)
        values = (1 + np.log(matrix.data)) * self.idf[matrix.indices]
        owner = np.repeat(np.arange(len(rows)), np.diff(matrix.indptr))
        norms = np.sqrt(np.bincount(owner, values**2, minlength=len(rows)))
        matrix.data = (values * self.emphasis[matrix.indices] / norms[owner]).astype(np.float32)
        return matrix

    def save(self, folder: Path) -> None:
        write_arrays(folder / "vocabulary.safetensors", **vars(self))

    @classmethod
    def load(cls, folder: Path, assets: Path | None) -> Self:
        stored = read_arrays(folder / "vocabulary.safetensors")
        return cls(stored.pop("longest").item(), **stored)


def _class_contrast(present: Any, task: Task) -> Floats:
    """(d,) the widest log ratio between two classes' frequencies of each term.

    For two classes this is the naive-Bayes ratio of Wang and Manning (2012). The floor leaves a
    term that says nothing overall within reach of a domain's expert. Values count as two
    classes: those above their mean and those below, each by its distance from it.
    """
    wanted = targets(task)
    if isinstance(task.objective, Values):
        wanted = ((wanted - wanted.mean()) * [-1, 1]).clip(1e-9)
    wanted = wanted * row_weights(task)[:, None]
    counts = present.T @ wanted[:, wanted.sum(axis=0) > 0] + 1
    logs = np.log(counts / counts.sum(axis=0))
    contrast: Floats = np.ptp(logs, axis=1) + 0.1
    return contrast


@dataclass(frozen=True, eq=False)
class WholeRow(Featuriser):
    """A table's word n-grams and its other columns together."""

    format = "whole-row"

    words: Vocabulary
    table: TableFeatures

    def transform(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Any:
        from scipy import sparse

        columns = sparse.csr_array(self.table.transform(inputs, rows, workspace)) * COLUMN_SCALE
        return sparse.hstack([self.words.transform(inputs, rows, workspace), columns], "csr", "f4")

    def save(self, folder: Path) -> None:
        self.words.save(folder)
        self.table.save(folder)

    @classmethod
    def load(cls, folder: Path, assets: Path | None) -> Self:
        return cls(Vocabulary.load(folder, assets), TableFeatures.load(folder, assets))
