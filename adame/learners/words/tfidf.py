"""Logistic regression on the word n-grams of a text."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

from adame.data.schema import Kind
from adame.learners.base import Fit, Task, Values, Workspace
from adame.learners.heads.model import Featuriser, HeadLearner
from adame.recipes.settings import setting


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
        from adame.learners.tabular.table_features import TableFeatures
        from adame.learners.words.ngrams import Vocabulary, WholeRow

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
