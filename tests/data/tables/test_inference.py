"""Columns as people keep them: units, times, dates, codes, remarks and footers."""

import gzip
import json
import shlex

import numpy as np
import pandas as pd
import pytest
import xlwt

from adame.data.inputs import schema_of
from adame.data.inspection import inspect
from adame.data.schema import Columns, Schema
from adame.data.selection import keep_named, smoke_sample
from adame.data.sources.files import read_examples
from adame.data.store import load_examples, save_examples
from adame.data.streams import stream_inputs
from adame.errors import InputError, NewerFormatError
from tests.data.sources.test_image_folders import png
from tests.projects import adame

DAYS = " (days since 1970)"


@pytest.fixture
def messy(shared_data):
    def messy(name, **keys):
        path = shared_data / "messy" / f"{name}.csv"
        examples = read_examples(path, Columns(**keys))
        assert len(examples) == 120
        (again,) = stream_inputs(path, schema_of(examples.inputs, Columns()), 1000)
        assert again.inputs.digest == examples.inputs.digest
        return examples

    return messy


@pytest.fixture
def read(tmp_path):
    def read(cells, **keys):
        frame = pd.DataFrame({"x": cells, "label": "a", "domain": "d", "other": 1})
        frame.to_csv(tmp_path / "a.csv", index=False)
        return read_examples(tmp_path / "a.csv", Columns(**keys))

    return read


def notes(examples):
    return "\n".join(f"{note.what}: {note.why}" for note in examples.skipped)


def later(examples, *cells):
    schema = Schema.from_json(
        json.loads(json.dumps(schema_of(examples.inputs, Columns()).as_json()))
    )
    (batch,) = stream_inputs([[cell, 1] for cell in cells], schema, 100)
    return batch.inputs.frame.iloc[:, 0].tolist()


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("units-called-categories", {"wait": 78, "fee": 78, "price": 780, "heat": 78}),
        ("units-refused", {"rate": 0.078, "rent": 78, "tenure": 7}),
        ("times", {"took": 7 * 3600 + 40 * 60, "left": 19.5 * 3600}),
        ("footer", {"size": 78}),
        ("same-name-twice", {"size": 78}),
    ],
)
def test_quantities_are_numbers(messy, name, first):
    examples = messy(name)
    assert examples.inputs.frame.iloc[0].to_dict() == pytest.approx({"noise": 0.84, **first})
    assert inspect(examples).as_json()["numeric"] == ["noise", *first]


def beside_others(cells, folder):
    rows = np.arange(len(cells))
    table = pd.DataFrame({"seen": cells, "size": rows, "label": rows % 2, "domain": rows % 3})
    table.to_csv(folder / "table.csv", index=False)
    return read_examples(folder / "table.csv", Columns()).inputs


@pytest.mark.parametrize(
    "cells",
    [
        [f"{car} {year}" for car in ("Octavia", "Marea", "Marbella") for year in range(1995, 2003)],
        [f"{town} {n}/1/2024" for town in ("Monterey", "Sunnyvale") for n in range(13, 25)],
        [f"{n}{name}{n + 40}" for name in ("mary", "jane") for n in range(1, 13)],
        [f"{9000 + 7 * n}-{n % 12 + 1:02}" for n in range(24)],
        [f"{year}.{n}.{patch}" for year in (2021, 2022) for n in (1, 2, 3) for patch in range(4)],
    ],
    ids=lambda cells: cells[0],
)
def test_names_and_codes_that_begin_like_dates_stay_categories(cells, tmp_path):
    found = beside_others(cells * 2, tmp_path).frame["seen"]
    assert found.tolist() == [cell.lower() for cell in cells * 2]


def test_prose_with_no_spaces_is_text_and_short_names_are_not(tmp_path):
    prose = [f"这件衣服的质量很好我买了{n}件" for n in range(24)]
    assert list(beside_others(prose, tmp_path).parts) == ["seen"]
    assert not beside_others([f"北京市{n}区" for n in range(24)], tmp_path).parts


MONTHS = {
    "{d} {m} {y}": "janvier février mars avril mai juin juillet août septembre octobre novembre "
    "décembre",
    "{d}. {m} {y}": "Januar Februar März April Mai Juni Juli August September Oktober November "
    "Dezember",
    "{d} de {m} de {y}": "enero febrero marzo abril mayo junio julio agosto septiembre octubre "
    "noviembre diciembre",
    "{d:02} {m} {y}": "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre "
    "novembre dicembre",
    "{d:02} de {m} de {y}": "janeiro fevereiro março abril maio junho julho agosto setembro "
    "outubro novembro dezembro",
    "{d} {m}. {y}": "jan feb mrt apr mei jun jul aug sep okt nov dec",
    "{d:02}-{m}-%y": "janv. févr. mars avr. mai juin juil. août sept. oct. nov. déc.",
    "{d:02}-{m}-{y}": "Jan Feb Mrz Apr Mai Jun Jul Aug Sep Okt Nov Dez",
}


@pytest.mark.parametrize(
    "spelling",
    [
        *MONTHS,
        "%a %b %e %H:%M:%S %Y +0000",
        *("%a %b %e %H:%M:%S %Y", "%a %b %d %H:%M:%S +0000 %Y", "%d/%b/%Y:%H:%M:%S +0000"),
        *("%d. %m. %Y", "%Y. %m. %d.", "%d of %B %Y", "{y}年%-m月{d}日", "{y}년 %m월 {d}일 %H:%M"),
    ],
)
def test_dates_are_read_as_logs_and_other_languages_spell_them(spelling, tmp_path):
    days, months = pd.date_range("2023-01-01", periods=60, freq="11D"), MONTHS.get(spelling, "")
    names = months.split() or [""] * 12
    cells = [
        day.strftime(spelling).format(d=day.day, m=names[day.month - 1], y=day.year) for day in days
    ]
    read = beside_others(cells, tmp_path).frame["seen" + DAYS]
    assert pd.to_datetime(read, unit="D").tolist() == days.tolist()


def test_dates_in_any_clear_spelling_are_the_same_dates(messy):
    with pytest.raises(InputError, match=r"column 'b'.*order dmy, ymd.*date-dmy"):
        messy("dates-called-categories")
    for examples in (
        messy("dates-called-categories", types={"b": "date-dmy"}),
        messy("dates-refused"),
    ):
        frame = examples.inputs.frame
        days = np.floor(frame[[name + DAYS for name in "abc"]])
        assert (days.nunique(axis=1) == 1).all() and days.iloc[0, 0] == 18940
        assert frame.loc[0, ["b (month)", "b (weekday)"]].tolist() == ["nov", "tue"]
        assert inspect(examples).as_json()["numeric"] == ["noise", "a", "b", "c"]


def test_codes_genotypes_alphabets_and_footers(messy):
    assert inspect(messy("codes")).as_json()["categorical"] == ["ticket"]
    assert "column 'ticket': read as categories" in notes(messy("codes"))
    assert set(messy("genotypes").inputs.frame["marker"]) == {"AA", "Aa", "aa"}
    assert messy("cyrillic").domain_names == ("Северный район", "Южный район")
    assert "a footer" in notes(messy("footer"))


@pytest.mark.parametrize("keys", [{}, {"text": "remark"}])
def test_a_remark_is_a_text_beside_the_numbers(messy, keys):
    examples = messy("remarks", **keys)
    found = inspect(examples).as_json()
    assert (found["numeric"], found["texts"]) == (["noise", "size"], ["remark"])
    assert examples.inputs.parts["remark"].items[0].startswith("The visit took 78")


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["-$1,200.50", "$3", "0", "n/a"], [-1200.5, 3, 0, np.nan]),
        (["1,5 €", "2 €"], [1.5, 2]),
        (["1 year", "2 years", "3 Years"], [1, 2, 3]),
        (["40 m²", "55.5 m²"], [40, 55.5]),
        (["45m", "2h", "1 day, 0:00:30", "PT1H30M"], [2700, 7200, 86_430, 5400]),
        (["12:05 AM", "1:30 pm", "23:59:59"], [300, 48_600, 86_399]),
        (["01/02/1970", "13/01/1970"], [31, 12]),
        (["01/02/70", "1/13/70 12:00 PM"], [1, 12.5]),
        (["Friday, January 2nd, 1970", "3 Sept 1970", "Feb 1970"], [1, 245, 31]),
        (["1970-01-02T06:00:00+06:00", "1970-01-02 12:00Z"], [1.25, 1.5]),
    ],
)
def test_a_column_is_read_and_each_cell_alone_is_read_the_same(read, cells, values):
    examples = read(cells)
    np.testing.assert_array_equal(examples.inputs.frame.iloc[:, 0], values)
    np.testing.assert_array_equal([later(examples, cell)[0] for cell in cells], values)


@pytest.mark.parametrize(
    "cells",
    [
        ["1st", "2nd", "3rd"],
        ["2wd", "4wd"],
        ["2010-11", "2011-12", "2012-13"],
        ["1.2.10", "1.3.11"],
        ["18-25", "26-35"],
        [f"Room {n}" for n in range(30)],
        [f"{n}{'AB'[n % 2]}" for n in range(30)],
    ],
)
def test_what_only_looks_like_a_quantity_is_a_category(read, cells):
    assert read(cells * 2).inputs.frame["x"].tolist() == [cell.lower() for cell in cells * 2]


def test_prediction_guesses_nothing(read):
    commas = read(["1,5", "2,25"])
    assert later(commas, "1,234") == later(commas, 1.234) == [1.234]
    for examples, cells, message in [
        (commas, ["1,234", "0.5"], "thousands separator"),
        (commas, ["1.234"], "thousands separator"),
        (read(["1.5"]), ["1,234"], "thousands separator"),
        (read(["5 kg"]), ["11 lb"], "'11 lb' is not a finite number in 'kg'"),
        (read(["5%"]), ["7.8"], "in '%'"),
        (read(["31/01/2024"]), ["01/31/2024"], "in the order dmy"),
        (read(["2024-01-31"]), ["01/02/2024"], "as this column spells them"),
    ]:
        with pytest.raises(InputError, match=message):
            later(examples, *cells)
    assert later(read(["1,234.5"]), "1,234") == [1234]
    assert later(read(["5%"]), "50%", 0.5) == [0.5, 0.5]


def test_a_schema_of_the_first_format_goes_by_the_file_and_a_later_one_is_refused():
    stored = {"kind": "table", "features": [{"name": "x", "type": "number", "known": []}]}
    (batch,) = stream_inputs(["1,5", "1.234"], Schema.from_json(stored), 8)
    assert batch.inputs.frame["x"].tolist() == [1.5, 1234]
    with pytest.raises(NewerFormatError):
        Schema.from_json({**stored, "format": 99})


@pytest.mark.parametrize("name", ["Zürich", "São Paulo", "£5", "12°C", "a – b", "Tromsø", "Ñuñoa"])
def test_western_names_stay_western_however_late_they_come(tmp_path, name):
    content = "x,label,domain\n" + "1,a,d\n" * 2000 + f"2,a,{name}\n"
    for encoding in ("cp1252", "utf-8"):
        (tmp_path / "a.csv").write_bytes(content.encode(encoding))
        assert name in read_examples(tmp_path / "a.csv", Columns()).domain_names


def test_every_format_gives_the_same_examples(tmp_path):
    rows = [[1.234, "2024-01-31", "007", "a", "d"], [None, "2024-02-01", "120", "b", "e"]]
    frame = pd.DataFrame(rows, columns=["x", "day", "zip", "label", "domain"])
    frame.to_csv(tmp_path / "a.csv", index=False)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress((tmp_path / "a.csv").read_bytes()))
    frame.to_json(tmp_path / "a.jsonl.gz", orient="records", lines=True)
    frame.assign(day=pd.to_datetime(frame["day"])).to_excel(
        tmp_path / "a.ods", index=False, engine="odf"
    )
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for (row, column), cell in np.ndenumerate(np.array([list(frame), *rows], dtype=object)):
        sheet.write(row, column, cell)
    book.save(tmp_path / "a.xls")
    assert len({read_examples(path, Columns()).digest for path in tmp_path.iterdir()}) == 1


def test_ids_weights_and_numbers_to_predict_go_through_the_store(tmp_path):
    frame = pd.DataFrame({"key": list("pqrs"), "w": [1, 0, 2.5, 1], "x": [1, 2, 3, 4]})
    frame = frame.assign(label=["$1.5", "$2", "$0", "$7"], site=list("aabb"), year=[1, 2, 1, 1])
    frame.to_csv(path := tmp_path / "a.csv", index=False)
    keys = {"id": "key", "weight": "w", "task": "regression"}
    examples = read_examples(path, Columns(domain=("site", "year"), **keys))
    save_examples(examples, tmp_path / "stored")
    loaded = load_examples(tmp_path / "stored", tmp_path)
    assert (loaded.digest, loaded.inputs.schema) == (examples.digest, examples.inputs.schema)
    assert (loaded.labels.tolist(), loaded.class_names) == ([1.5, 2, 0, 7], ())
    assert (list(loaded.inputs.frame), loaded.domain_names) == (["x"], ("a / 1", "a / 2", "b / 1"))
    assert smoke_sample(keep_named(loaded, None, ["b / 1"])).weights.tolist() == [2.5, 1]
    found = inspect(loaded).as_json()
    assert (found["examples"], found["label"]["max"], found["weight"]["max"]) == (4, 7, 2.5)
    assert next(stream_inputs(path, loaded.inputs.schema, 8)).carried["key"] == list("pqrs")
    assert read_examples(path, Columns(domain="none", **keys)).domain_names == ("all",)
    frame.assign(w=[1, -1, 1, 1]).to_csv(path, index=False)
    with pytest.raises(InputError, match="row 3, column 'w': '-1' is no weight"):
        read_examples(path, Columns(domain="none", **keys))


def test_texts_and_images_beside_numbers_go_through_the_store(tmp_path):
    images = [png(0), b"torn", png(2)]
    frame = pd.DataFrame({"image": images, "text": list("abc"), "x": [1, 2, 3], "label": "a"})
    frame.to_parquet(path := tmp_path / "a.parquet")
    save_examples(read_examples(path, Columns(domain="none"), True), tmp_path / "stored")
    inputs = load_examples(tmp_path / "stored", tmp_path).inputs
    assert list(inputs.parts["image"].items) == images[::2]
    assert (inputs.parts["text"].items, inputs.frame["x"].tolist()) == (["a", "c"], [1, 3])
    assert next(stream_inputs(frame[::2], inputs.schema, 8)).inputs.digest == inputs.digest


def test_one_message_lists_every_problem_with_the_command_that_accepts_the_file(tmp_path):
    columns = {
        "lable": ["a", "b"] * 15,
        "St. day": "01/02/2024",
        "mass": [f"{n} {'kg' if n % 3 else 'lb'}" for n in range(30)],
        "size": ["1,234"] + ["5"] * 29,
        "age": ["ca. 5"] + ["6"] * 29,
    }
    pd.DataFrame(columns).to_csv(tmp_path / "my data.csv", index=False)
    for command in (["inspect", "my data.csv"], ["init", "project", "--data", "my data.csv"]):
        ran = adame(tmp_path, *command)
        assert ran.code == 2 and "There are 6 problems" in ran.err
        adame(tmp_path, *shlex.split(ran.err.splitlines()[-1])[1:]).ok()


def test_a_bad_number_to_predict_gets_a_fix_that_works(tmp_path):
    (path := tmp_path / "a.csv").write_text("x,label,domain\n1,2.5,a\n2,about 3,a\n3,4,b\n")
    with pytest.raises(InputError, match=r"row 3.*Correct it, or remove the row"):
        read_examples(path, Columns(task="regression"))
