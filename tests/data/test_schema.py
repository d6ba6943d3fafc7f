import numpy as np

from adame.data.inputs import schema_of
from adame.data.schema import Columns
from tests.data.tables.made_tables import read


def test_a_schema_lists_only_what_three_training_groups_have(tmp_path):
    cells = ["common"] * 3 + ["one patient"] * 3 + ["rare"] * 3 + ["tested"] * 3
    inputs, groups = (
        read(tmp_path, {"x": cells}).inputs,
        np.array([0, 1, 2, 3, 3, 3, *range(4, 10)]),
    )
    assert schema_of(inputs, Columns(), np.arange(8), groups).features[0].known == ("common",)
    assert inputs.schema.features[0].known == schema_of(inputs, Columns()).features[0].known == ()
