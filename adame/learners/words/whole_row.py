"""One linear model on a table's word n-grams and its other columns together."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from scipy import sparse

from adame.arrays import Ints
from adame.data.inputs import Inputs
from adame.learners.base import Workspace
from adame.learners.heads.model import LinearModel
from adame.learners.tabular.table_features import TableFeatures
from adame.learners.words.ngrams import Vocabulary

# A head has one penalty. Scaled so, the columns get that of `linear` when n-grams get `tfidf`'s.
_COLUMN_SCALE = (0.03 / 20) ** 0.5


@dataclass(frozen=True, eq=False)
class WholeRow:
    words: Vocabulary
    table: TableFeatures

    def transform(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Any:
        columns = sparse.csr_array(self.table.transform(inputs, rows, workspace)) * _COLUMN_SCALE
        return sparse.hstack([self.words.transform(inputs, rows, workspace), columns], "csr", "f4")

    def save(self, folder: Path) -> None:
        self.words.save(folder)
        self.table.save(folder)

    @classmethod
    def load(cls, folder: Path, assets: Path | None) -> Self:
        return cls(Vocabulary.load(folder, assets), TableFeatures.load(folder, assets))


class WholeRowModel(LinearModel[WholeRow]):
    format = "whole-row"
    featuriser_type = WholeRow
