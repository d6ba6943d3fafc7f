from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from adame.data.streams import stream_inputs
from tests.data.tables.made_tables import later, read

PARTS = ["seen (weekday)", "seen (hour)"]


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%dT%H:%M:%S%z", "%Y-%m-%d %H:%M:%S.%f %z", "%d.%m.%Y %H:%M %z", "%Y%m%dT%H%M%S%z"),
        *("%a, %d %b %Y %H:%M:%S %z", "%a %b %d %H:%M:%S %z %Y", "%b %d, %Y %I:%M %p GMT%z"),
        "%Y-%m-%d %H:%M",
    ],
)
def test_a_timestamp_keeps_its_local_hour_and_weekday(tmp_path, spelling):
    seen = pd.date_range("2024-03-01", periods=200, freq="7h", tz="America/Los_Angeles")
    frame = read(tmp_path, {"seen": seen.strftime(spelling)}).inputs.frame
    assert frame["seen (weekday)"].tolist() == seen.strftime("%a").str.lower().tolist()
    assert frame["seen (hour)"].tolist() == seen.hour.astype(str).tolist()
    np.testing.assert_allclose(frame["seen (time of day)"], seen.hour, atol=1e-6)


def test_a_time_in_utc_is_moved_to_the_zone_of_training_and_any_other_is_local(tmp_path):
    examples = read(tmp_path, {"seen": ["2024-01-06T08:00+10:00", "2024-01-07T09:00+10:00"]})
    cells = ["2024-01-05T22:00:00Z", "2024-01-06 08:00", "2024-01-06T08:00-05:00"]
    assert later(examples, cells)[PARTS].to_numpy().tolist() == [["sat", "8"]] * 3


def test_a_schema_without_an_offset_reads_utc_and_dates_have_no_hour(tmp_path):
    schema = read(tmp_path, {"seen": ["2024-01-06", "2024-01-07"]}).inputs.schema
    schema = replace(schema, features=(replace(schema.features[0], offset=None),))
    (batch,) = stream_inputs(["2024-01-06T08:00+10:00"], schema, 8)
    assert batch.inputs.frame.iloc[0].tolist()[1:] == ["jan", "fri"]


def test_a_date_that_is_stored_as_a_number_is_the_same_beside_a_gap(tmp_path):
    examples = read(tmp_path, {"seen": [19700102, 19700103]}, types={"seen": "date"})
    assert later(examples, pd.DataFrame({"seen": [19700102, None, 19700104]})).iloc[0, 0] == 1
