import io
from dataclasses import replace

import pandas as pd
import pytest

from adame.data.schema import Columns
from adame.data.sources.files import read_examples
from adame.data.streams import stream_inputs
from adame.errors import InputError

HEADER = "key,age,dose,cover,label,domain\n"
BODY = "".join(
    f"p{n},{30 + n % 9},{n % 5}.5,{['total', 'part'][n % 2]},{'ny'[n % 2]},{'abc'[n % 3]}\n"
    for n in range(30)
)
QUESTIONS = "Response ID,How old are you?,Dose in 2024 (mg),Your cover,Did it help?,Clinic\n"
IMPORT_IDS = ",".join(f'"{{""ImportId"":""QID{n}""}}"' for n in range(6)) + "\n"
COLUMNS = Columns(id="key")


@pytest.fixture
def save(tmp_path):
    def save(text, suffix="csv"):
        path = tmp_path / f"data.{suffix}"
        frame = pd.read_csv(io.StringIO(text), dtype=str)
        {
            "csv": lambda: path.write_text(text),
            "xlsx": lambda: frame.to_excel(path, index=False),
            "parquet": lambda: frame.to_parquet(path),
            "jsonl": lambda: frame.to_json(path, orient="records", lines=True),
        }[suffix]()
        return path

    return save


@pytest.fixture
def clean(save):
    return read_examples(save(HEADER + BODY), COLUMNS)


def predicted(source, examples, batch=7):
    """The id of each input, and the warnings."""
    said = []
    *numbers, cover = examples.inputs.schema.features
    features = (*numbers, replace(cover, known=("part", "total")))
    batches = stream_inputs(
        source, replace(examples.inputs.schema, features=features), batch, said.append
    )
    return [key for part in batches for key in part.carried["key"]], " ".join(said)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
@pytest.mark.parametrize("extra", [QUESTIONS, QUESTIONS + IMPORT_IDS, ",years,mg/m2,,,\n"])
def test_more_header_rows_are_no_examples_and_no_inputs(save, clean, extra, suffix):
    path = save(HEADER + extra + BODY, suffix)
    examples = read_examples(path, COLUMNS)
    assert examples.digest == clean.digest
    assert "more of the header" in [note.why for note in examples.skipped]
    keys, said = predicted(path, clean)
    assert len(keys) == 30 and "more of the header" in said


def test_a_survey_with_no_numbers_loses_its_row_of_questions(save):
    path = save("q1,label,domain\nWhy?,Outcome,Clinic\n" + "agree,y,a\nneutral,n,b\n" * 10)
    examples = read_examples(path, Columns())
    assert (examples.class_names, examples.domain_names) == (("n", "y"), ("a", "b"))


@pytest.mark.parametrize("first", ["p,?,n/a,new,rare,far", "p,41,,new,rare,far", "p,,,new,y,far"])
def test_an_unusual_first_example_stays(save, first):
    assert len(read_examples(save(f"{HEADER}{first}\n{BODY}"), COLUMNS)) == 31


def test_a_first_example_with_bad_numbers_is_refused_and_not_dropped(save):
    with pytest.raises(InputError, match="row 2, column 'age'"):
        read_examples(save(f"{HEADER}p,old,high,part,y,a\n{BODY}"), COLUMNS)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "jsonl"])
@pytest.mark.parametrize(
    "footer",
    ["Total,1020,75,,,", "GRAND TOTAL:,,,,,", "Summe,1,2,,,\nAs of May,,,,,", ",1011,75,,,"],
)
def test_footers_and_empty_rows_get_no_prediction(save, clean, footer, suffix):
    text = HEADER + BODY.replace("p7,", ",,,,,\np7,") + footer
    keys, said = predicted(save(text, suffix), clean)
    assert keys == [f"p{n}" for n in range(30)]
    assert "blank" in said and "a footer" in said


def test_a_total_in_the_domains_column_is_no_example(save):
    rows = "".join(f"{'ab'[n % 2]},{n % 4},{n}.5\n" for n in range(9))
    path = save(f"domain,x,label\n{rows}Total,12,40.5\n")
    assert read_examples(path, Columns(task="regression")).domain_names == ("a", "b")


@pytest.mark.parametrize(
    ("last", "count"), [("45;-9,5;50", 10), ("45;;", 10), ("45;-9,5;51", 11), ("9;1,5;9", 11)]
)
def test_a_row_of_sums_needs_no_word(tmp_path, monkeypatch, last, count):
    rows = "".join(f"{n};{3.55 - n:.2f};{n}.5\n" for n in range(10)).replace(".", ",")
    (path := tmp_path / "data.csv").write_text(f"x;y;label\n{rows}{last}")
    examples = read_examples(path, Columns(domain="none", task="regression"))
    assert len(examples) == count
    monkeypatch.setattr("adame.data.streams._ROWS_AT_ONCE", 5)  # so that it comes in a part alone
    batches = stream_inputs(path, examples.inputs.schema, 5)
    assert sum(len(batch.names) for batch in batches) == count


def test_a_class_or_category_called_total_is_data(save):
    rows = "".join(f"{['part', 'total'][n > 5]},{n % 4}\n" for n in range(12))
    assert len(read_examples(save("label,x\n" + rows), Columns(domain="none"))) == 12


def test_every_input_that_a_model_could_take_is_predicted(save, clean):
    path = save("cover,age,dose,key\npart,1,2,a\n,,,b\nTotal,40,2.5,7\n")
    assert predicted(path, clean)[0] == ["a", "b", "7"]
    frame = pd.read_csv(io.StringIO(f"{HEADER}{BODY},,,,,\nTotal,1,2,,,"))
    assert len(predicted(frame, clean)[0]) == len(frame)
