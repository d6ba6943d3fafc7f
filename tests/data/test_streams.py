import io
import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from adame.data.images.decoding import open_image
from adame.data.inputs import schema_of
from adame.data.schema import Columns, Schema
from adame.data.selection import take_inputs
from adame.data.sources.files import read_examples
from adame.data.streams import refuse_unreadable, stream_inputs
from adame.errors import InputError
from tests.data.sources.test_image_folders import png, write

TRAINING = """\
weight,zip,smokes,kind,seen,label,domain
1.5,007,Yes,1,2024-01-31,a,d
,120,no,2,2024-02-01,b,d
1234,007,yes ,1,,a,d
"""
IMAGES = Schema("image", column="image")


@pytest.fixture
def trained(tmp_path):
    (tmp_path / "train.csv").write_text(TRAINING)
    columns = Columns(categorical=("kind",))
    inputs = read_examples(tmp_path / "train.csv", columns).inputs
    thrice = take_inputs(inputs, np.tile(np.arange(3), 3))  # or no category would be known
    stored = json.dumps(schema_of(thrice, columns, np.arange(9)).as_json())
    return inputs, Schema.from_json(json.loads(stored))


def digests(source, schema, batch=2):
    return [d for part in stream_inputs(source, schema, batch) for d in part.inputs.digests]


def test_every_form_of_a_table_is_parsed_as_at_training(tmp_path, trained):
    inputs, schema = trained
    (tmp_path / "new.csv").write_text(
        "New patients\nSEEN;Extra;kind; Smokes;Zip;Weight\n"
        "31.01.2024;x;1.0;YES;007;1,5\n01.02.2024;y;2;No;120;?\n\n;z;1;yes;007;1.234\n"
    )
    frame = pd.read_csv(io.StringIO(TRAINING), dtype={"zip": str, "kind": float}, parse_dates=[4])
    frame.to_parquet(tmp_path / "new.parquet")
    array = frame.iloc[:, :5].to_numpy()
    sources = [tmp_path / "new.csv", str(tmp_path / "new.parquet"), frame, inputs.frame]
    for source in [*sources, array, array.tolist(), frame.to_dict("records")]:
        assert digests(source, schema) == inputs.digests.tolist()


def test_a_row_is_parsed_the_same_alone(trained):
    inputs, schema = trained
    row = {"weight": None, "zip": "120", "smokes": "NO", "kind": 2, "seen": "2024-02-01"}
    (batch,) = stream_inputs(row, schema, 8)
    assert batch.inputs.digests.tolist() == [inputs.digests[1]]
    assert batch.inputs.frame.dtypes.tolist() == inputs.frame.dtypes.tolist()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (pd.DataFrame({"weight": [1], "zip": ["1"], "seen": [""]}), "needs: 'smokes', 'kind'"),
        (pd.read_csv(io.StringIO(TRAINING)), "column 'zip'.*dtype=str"),
        ([["heavy", "007", "no", 1, ""]], "row 1, column 'weight': 'heavy'"),
        ([[1, "007", "no", 1, ""], [1, "007"]], "Input 2 .* in order: weight, zip"),
        (np.zeros((2, 3)), "Input 1"),
        (7, "Cannot predict"),
    ],
)
def test_inputs_that_do_not_fit_are_refused(trained, source, message):
    with pytest.raises(InputError, match=message):
        digests(source, trained[1])


def test_a_long_file_yields_batches_before_its_end_is_read(tmp_path):
    (tmp_path / "train.csv").write_text("x,label,domain\n1,a,d\n")
    schema = schema_of(read_examples(tmp_path / "train.csv", Columns()).inputs, Columns())
    (tmp_path / "new.csv").write_text("\n".join(["x", *map(str, range(20_000)), "oops"]))
    batches = stream_inputs(tmp_path / "new.csv", schema, 5000)
    for start in (0, 5000, 10_000):
        batch = next(batches)
        assert batch.inputs.frame["x"].tolist() == list(range(start, start + 5000))
        assert batch.names[0] == str(start + 1)
    with pytest.raises(InputError, match="row 20002"):
        list(batches)


def test_texts_come_from_lists_frames_and_files(tmp_path):
    schema, texts = Schema("text", column="review"), ["good, cheap", "", "NA"]
    pd.DataFrame({"Review": texts}).to_csv(tmp_path / "a.csv", index=False)
    frame = pd.DataFrame({"text": texts})
    for source in (texts, np.array(texts), frame["text"], frame, tmp_path / "a.csv"):
        assert [t for b in stream_inputs(source, schema, 2) for t in b.inputs.items] == texts
    assert digests([], schema) == []
    with pytest.raises(InputError, match="put it in a list"):
        digests("a fine film", schema)


def test_images_come_from_folders_files_and_tables(tmp_path):
    names = ["a.png", "b/c/d.PNG", "e.png"]
    write(tmp_path / "in", [*names, ".hidden.png"])
    batches = list(stream_inputs(tmp_path / "in", IMAGES, 2))
    assert [batch.names for batch in batches] == [names[:2], names[2:]]
    expected = digests([png(seed) for seed in range(3)], IMAGES)
    (tmp_path / "in/a.csv").write_text("\n".join(["image", *names]))
    pd.DataFrame({"image": [png(seed) for seed in range(3)]}).to_parquet(tmp_path / "a.parquet")
    paths = [str(tmp_path / "in" / name) for name in names]
    for source in (tmp_path / "in", tmp_path / "in/a.csv", tmp_path / "a.parquet", paths):
        assert digests(source, IMAGES) == expected
    assert digests(paths[0], IMAGES) == expected[:1]


def test_images_in_memory_keep_their_pixels():
    pixels = np.asarray(open_image(png(0)))
    forms = [Image.fromarray(pixels), pixels, pixels / 255, np.moveaxis(pixels, -1, 0)]
    for source, count in ((forms, 4), (pixels, 1), (np.stack([pixels] * 3), 3), (forms[0], 1)):
        (batch,) = stream_inputs(source, IMAGES, 8)
        assert len(batch.inputs) == count
        for item in batch.inputs.items:
            np.testing.assert_array_equal(open_image(item), pixels)
    with pytest.raises(InputError, match="without normalisation"):
        digests([pixels / 128 - 1], IMAGES)


def test_an_unreadable_input_is_named():
    with pytest.raises(InputError, match="input 3: it is not an image"):
        refuse_unreadable(["1", "2", "3"], [png(0), png(1), b"text"], None)
    with pytest.raises(InputError, match="there is no such file"):
        digests([png(0), "absent.png"], IMAGES)


def test_new_categories_and_rows_passed_over_are_reported(tmp_path, trained):
    new, schema, said = tmp_path / "new.csv", trained[1], []
    new.write_text("weight,zip,smokes,kind,seen\n1,7,YES,1,\n,,,,\n2,7,,2,\n")
    assert len(list(stream_inputs(new, schema, 1, said.append))) == 2
    category, row = said
    assert "column 'zip': training did not see '7'" in category and "leading zeros" in category
    assert "row 3: blank" in row


def test_in_python_a_new_category_is_logged(trained, caplog):
    digests({"weight": 1, "zip": "007", "smokes": "y", "kind": 1, "seen": None}, trained[1])
    assert "did not see 'y'" in caplog.text


def test_a_row_of_a_data_frame_is_matched_by_name(trained):
    inputs, schema = trained
    frame = pd.read_csv(io.StringIO(TRAINING), dtype=str)
    assert digests(frame.iloc[0, ::-1], schema) == [inputs.digests[0]]
    with pytest.raises(InputError, match="Input 1"):
        digests([frame.iloc[0].to_dict(), 3], schema)
