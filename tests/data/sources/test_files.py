import datetime
import io
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest

from adame.data.limits import MAX_CLASSES, MAX_DOMAINS, MAX_TEXT_CHARS
from adame.data.schema import Columns
from adame.data.sources.files import detect_kind, read_examples
from adame.errors import InputError

CLEAN = """\
age,dose,ward,label,domain
63,2.5,east,yes,Zürich
41,,west,no,NA
57,1200.25,east,yes,None
35,-0.5,west,yes,Zürich
48,7,east,no,NA
52,1,west,yes,None
"""
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
HEADER, BODY = CLEAN.split("\n", 1)


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", **columns):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_examples(path, Columns(**columns))

    return read


def one_column(*cells, separator=","):
    rows = [("x", "label", "domain"), *((cell, "a", "d") for cell in cells)]
    return "\n".join(separator.join(row) for row in rows)


def notes(examples):
    return "\n".join(f"{skipped.what}: {skipped.why}" for skipped in examples.skipped)


def test_a_clean_table_is_read_as_written(read):
    examples = read(CLEAN)
    assert examples.domain_names == ("NA", "None", "Zürich")
    assert examples.class_names == ("no", "yes")
    assert examples.labels.tolist() == [1, 0, 1, 1, 0, 1]
    np.testing.assert_array_equal(examples.inputs.frame["dose"], [2.5, np.nan, 1200.25, -0.5, 7, 1])
    assert examples.inputs.frame["ward"].tolist() == ["east", "west"] * 3
    assert examples.groups.tolist() == list(range(6))
    assert examples.splits.tolist() == [""] * 6
    assert examples.skipped == ()


MESSY = {
    "bom": (CLEAN.encode("utf-8-sig"), ""),
    "utf-16": (CLEAN.replace(",", "\t").encode("utf-16"), ""),
    "utf-16-le": (CLEAN.encode("utf-16-le"), ""),
    "utf-16-be": (CLEAN.encode("utf-16-be"), ""),
    "windows-1252": (CLEAN.encode("cp1252"), "Windows-1252"),
    "crlf": (CLEAN.replace("\n", "\r\n"), ""),
    "cr": (CLEAN.replace("\n", "\r"), ""),
    "decimal commas": (SEMICOLONS, ""),
    "thousands points": (SEMICOLONS.replace("1200", "1.200"), ""),
    "thousands commas": (CLEAN.replace("1200.25", '"1,200.25"'), ""),
    "typographic minus": (CLEAN.replace("-0.5", "−0.5"), ""),
    "exponent": (CLEAN.replace("2.5", "+25E-1"), ""),
    "title rows": ("Ward report, by label\n,,,,\n" + CLEAN, "row 1: above the header"),
    "excel's sep line": ("sep=;\n" + SEMICOLONS, "above the header"),
    "blank rows": (CLEAN.replace("\n41", "\n\n  \n41") + ",,,,\n", "row 3, 4, 10: blank"),
    "repeated header": (CLEAN.replace("\n41", f"\n{HEADER}\n41"), "repeats the header"),
    "header case": (f" Age ,DOSE,Ward ,Label, DOMAIN\n{BODY}", ""),
    "spaces": (CLEAN.replace(",", ", "), ""),
    "trailing separator": (CLEAN.replace("\n", ",\n"), ""),
    "question mark": (CLEAN.replace("41,,", "41,?,"), "'?' in column 'dose': read as empty"),
    "label spelling": (CLEAN.replace("yes", "Yes ", 1), "label 'Yes '"),
    "category spelling": (CLEAN.replace("east", "EAST ", 1), "'EAST '"),
    "split accents": (CLEAN.replace("ü", "u\u0308", 1), "read as 'Zürich'"),
    "pandas index": (
        f",{HEADER}\n" + "".join(f"{i},{row}\n" for i, row in enumerate(BODY.splitlines())),
        "column 1: it has no name",
    ),
    "empty column": (f"notes,{HEADER}\n," + BODY.strip().replace("\n", "\n,"), "no values"),
}


@pytest.mark.parametrize("form", MESSY)
def test_a_messy_copy_gives_the_clean_result_and_says_what_changed(read, form):
    content, note = MESSY[form]
    messy = read(content, "DATA.CSV")
    assert messy.digest == read(CLEAN).digest
    assert note in notes(messy)


def test_one_changed_cell_changes_one_row_digest(read):
    changed = read(CLEAN.replace("57", "58")).inputs.digests != read(CLEAN).inputs.digests
    assert np.flatnonzero(changed).tolist() == [2]


def test_parquet_and_xlsx_give_the_csv_result(read, tmp_path):
    frame = pd.read_csv(io.StringIO(CLEAN), keep_default_na=False, na_values=[""])
    typed = frame.astype({"label": "category", "age": "Int16"}).set_axis([9, 3, 1, 4, 0, 7])
    typed.to_parquet(tmp_path / "a.parquet")
    with pd.ExcelWriter(tmp_path / "a.xlsx") as writer:
        pd.DataFrame({"About": ["Wards"]}).to_excel(writer, sheet_name="Notes")
        frame.to_excel(writer, sheet_name="Data", startrow=2, startcol=1, index=False)
    for name in ("a.parquet", "a.xlsx"):
        assert read_examples(tmp_path / name, Columns()).digest == read(CLEAN).digest


def test_xlsx_cells_are_read_as_shown(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["day", "dose", "label", "domain"])
    book.active.append([datetime.date(1970, 1, 3), 1.234, 7, 1.0])
    book.active.append([datetime.datetime(1970, 1, 4, 12), "2,5", "010", 2])
    book.active["C2"].number_format = "000"
    book.save(tmp_path / "a.xlsx")
    examples = read_examples(tmp_path / "a.xlsx", Columns())
    assert (examples.class_names, examples.domain_names) == (("007", "010"), ("1", "2"))
    assert examples.inputs.frame.iloc[:, :2].to_numpy().tolist() == [[2, 1.234], [3.5, 2.5]]
    book.copy_worksheet(book.active)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="several sheets"):
        read_examples(tmp_path / "a.xlsx", Columns())


def test_classes_that_are_numbers_are_in_the_order_of_scikit_learn(read):
    frame = pd.DataFrame({"x": 1.5, "label": [10, 2, -1, -3], "domain": "a"})
    examples = read(frame.to_csv(index=False))
    assert examples.class_names == ("-3", "-1", "2", "10")
    assert examples.labels.tolist() == [3, 2, 1, 0]
    as_text = read(frame.astype({"label": str}).to_parquet(), "data.parquet")
    assert as_text.class_names == ("-1", "-3", "10", "2")


def test_codes_stay_text(read):
    examples = read("zip,label,domain\n007,007,01\n120,7,1\n")
    assert (examples.class_names, examples.domain_names) == (("007", "7"), ("01", "1"))
    assert examples.inputs.frame["zip"].tolist() == ["007", "120"]
    assert "leading zeros" in notes(examples)


def test_case_separates_the_letters_of_an_alphabet_only(read):
    def classes(labels):
        return read("x,label,domain\n" + "".join(f"1,{c},d\n" for c in labels)).class_names

    assert classes("AaBbCc") == tuple("ABCabc")
    assert classes("YYyNNn") == ("N", "Y")


@pytest.mark.parametrize("day", ["1970-02-01", "1970/02/01", "01.02.1970", "1 Feb 1970"])
def test_dates_become_days(read, day):
    frame = read(one_column(day, "")).inputs.frame
    np.testing.assert_array_equal(frame["x (days since 1970)"], [31, np.nan])


def test_settings_decide_what_the_file_leaves_open(read):
    ambiguous = one_column("1.234", "5.678", separator=";")
    assert read(ambiguous, decimal=",").inputs.frame["x"].tolist() == [1234, 5678]
    assert read(ambiguous, decimal=".").inputs.frame["x"].tolist() == [1.234, 5.678]
    russian = "x,label,domain\n1,да,Москва\n".encode("cp1251")
    assert read(russian, encoding="cp1251").domain_names == ("Москва",)
    with pytest.raises(InputError, match=r"not text in ascii.*data\.encoding"):
        read(russian, encoding="ascii")
    frame = read(CLEAN, ignore=("Dose",), categorical=("AGE",)).inputs.frame
    assert frame.iloc[0].to_dict() == {"age": "63", "ward": "east"}


def test_splits_and_groups(read):
    rows = ["1,a,d,Training,p1", "2,a,d,valid,", "3,a,d,TEST ,p1 ", "4,a,d,,"]
    examples = read("\n".join(["x,label,domain,Split,patient", *rows]), group="patient")
    assert examples.splits.tolist() == ["train", "val", "test", ""]
    assert examples.groups.tolist() == [0, 1, 0, 2]
    assert list(examples.inputs.frame) == ["x"]


def test_a_column_named_group_may_be_the_domain(read):
    examples = read("x,label,group\n1,a,g\n2,a,g\n", domain="group")
    assert (examples.domain_names, examples.groups.tolist()) == (("g",), [0, 1])


def test_texts_stay_text(read, tmp_path):
    content = 'id,text,label,domain\r\n1,NA,a,d\r\n2,007,a,d\r\n3,"a, ""b""\r\nc",a,d\r\n'
    examples = read(content, whole_row=False)
    assert examples.inputs.items == ["NA", "007", 'a, "b"\nc']
    assert "column 'id': the model reads only the text" in notes(examples)
    assert detect_kind(tmp_path / "data.csv", Columns(whole_row=False)) == "text"
    assert detect_kind(tmp_path / "data.csv", Columns()) == "table"
    assert read(content).inputs.parts["text"].digest == examples.inputs.digest


def test_tsv_with_no_quoting_keeps_its_quotes(read):
    examples = read('text\tlabel\tdomain\n"Fine" film\ta\td\n"Open\ta\td\n', "a.tsv")
    assert examples.inputs.items == ['"Fine" film', '"Open']


REFUSED = {
    "no such column": (CLEAN.replace("label", "lable"), "Did you mean 'lable'.*data.label"),
    "same name twice": (CLEAN.replace("dose", "AGE"), "columns 1, 2 are all named"),
    "no label": (CLEAN.replace("no,NA", ",NA", 1), "row 3, column 'label': an empty cell"),
    "word among numbers": (
        CLEAN.replace("57", "ca. 57"),
        "row 4, column 'age'.*not a finite number",
    ),
    "infinity": (CLEAN.replace("57", "inf"), "row 4.*not a finite number"),
    "two decimal marks": (SEMICOLONS.replace("2,5", "2.5"), "row 2.*decimal mark ','"),
    "open decimal": (one_column("1.234", "12", separator=";"), "row 2.*data.decimal"),
    "open thousands": (one_column("12", '"1,234"'), "row 3.*data.decimal"),
    "open date": (one_column("01/02/2024"), "row 2.*2024-01-31"),
    "mixed units": (one_column(*(f"{n} kg" for n in range(20)), "9 lb"), "units: 'kg', 'lb'"),
    "a unit on some": (one_column(*(f"{n}kg" for n in range(20)), "950"), "units: none, 'kg'"),
    "no such day": (one_column("2024-01-31", "2024-02-30"), "row 3.*not a date"),
    "quantity as label": (
        "x,label,domain\n" + "".join(f"1,{n % 30}.5,d\n" for n in range(90)),
        "30 different numbers.*data.task: regression",
    ),
    "file names": (one_column("a.png", "b.JPG"), "data.image=x"),
    "short row": (CLEAN + "12,3", "row 8: the header has 5 cells and this row has 2"),
    "long row": (CLEAN.replace("2.5", "2,5"), "row 2: the header has 5 cells and this row has 6"),
    "open quote": (CLEAN.replace("west", '"west', 1), "row 3: a quote is not closed"),
    "unknown split": ("x,label,domain,split\n1,a,d,spare\n", "row 2.*not train, val or test"),
    "no features": ("label,domain\na,d\n", "no column to learn from"),
    "no rows": (HEADER, "no rows"),
    "empty": ("", "is empty"),
    "long text": (f"text,label,domain\n{'a' * (MAX_TEXT_CHARS + 1)},a,d", "row 2.*limit"),
    "many classes": (
        "x,label,domain\n" + "".join(f"1,c{n},d\n" for n in range(MAX_CLASSES + 1)),
        "classes, over the limit",
    ),
    "many domains": (
        "x,label,domain\n" + "".join(f"1,a,{n}\n" for n in range(MAX_DOMAINS + 1)),
        "domains, over the limit",
    ),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_a_fault_is_refused_with_its_place_and_cause(read, fault):
    content, message = REFUSED[fault]
    with pytest.raises(InputError, match=rf"data\.csv.*{message}"):
        read(content)


@pytest.mark.parametrize(
    "name", ["a.parquet", "a.xlsx", "a.zip", "a.xls", "a.ods", "a.jsonl", "a.csv.gz"]
)
def test_a_file_that_is_not_what_its_name_says_is_refused(read, name):
    with pytest.raises(InputError, match=name):
        read(CLEAN, name)


def test_the_heart_data(shared_data):
    examples = read_examples(shared_data / "heart.csv", Columns("disease", "hospital"))
    expected = pd.read_csv(shared_data / "heart.csv").drop(columns=["disease", "hospital"])
    pd.testing.assert_frame_equal(examples.inputs.frame, expected.astype(float), check_like=True)
    assert np.bincount(examples.domains).tolist() == [294, 303, 200, 123]


def test_the_modules_that_params_need_are_light():
    code = (
        "import sys, adame.data.schema, adame.data.schema\n"
        "import adame.data.tables.formula_guard\n"
        "assert not {'pandas', 'pyarrow', 'PIL'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
