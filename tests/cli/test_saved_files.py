"""Files as people save them give the clean file's model and predictions."""

import csv
import gzip
import io
import unicodedata

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from commands import error, fit, houses, kinds, linear, predict, predicted_rows, run, write
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ridgepath.saving import load
from ridgepath.tables import ReadOptions
from ridgepath.tables.io import delimited
from ridgepath.tables.options import ColumnRequest

HOUSES = houses()
SWAP = str.maketrans(",.", ".,")


def text(frame=HOUSES, **options):
    return frame.to_csv(index=False, **{"lineterminator": "\n"} | options)


def numbers(spell, **options):
    spelt = {c: HOUSES[c].map(spell, na_action="ignore") for c in ("area", "ratio", "price")}
    return text(HOUSES.assign(**spelt), **options)


def inserted(line, at):
    lines = text().splitlines(keepends=True)
    return "".join([*lines[:at], line, *lines[at:]])


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append([None if pd.isna(cell) else cell for cell in row])
    book.save(file := io.BytesIO())
    return file.getvalue()


def cells(frame=HOUSES):
    return [[*frame.columns], *frame.to_numpy().tolist()]


def parquet():
    frame = pl.read_csv(
        text().encode(), try_parse_dates=True, schema_overrides={"agent": pl.String}
    )
    frame.with_columns(pl.col("city").cast(pl.Categorical)).write_parquet(file := io.BytesIO())
    return file.getvalue()


VARIANTS = {
    "semicolons, decimal commas": lambda: text(sep=";", decimal=","),
    "quoted decimal commas": lambda: text(decimal=","),
    "tabs": lambda: text(sep="\t"),
    "bars": lambda: text(sep="|"),
    "sep line": lambda: "sep=;\n" + text(sep=";"),
    "thousands commas": lambda: numbers("{:,}".format),
    "thousands points": lambda: numbers(lambda x: f"{x:,}".translate(SWAP), sep=";"),
    "thousands spaces": lambda: numbers(lambda x: f"{x:,}".replace(",", "\xa0").replace(".", ",")),
    "currency": lambda: numbers("${:,}".format),
    "exponents": lambda: numbers("{:.9E}".format),
    "bom": lambda: text().encode("utf-8-sig"),
    "windows": lambda: text(lineterminator="\r\n").encode("cp1252"),
    "utf-16": lambda: text(sep="\t", lineterminator="\r\n").encode("utf-16"),
    "mac": lambda: unicodedata.normalize("NFD", text(lineterminator="\r")),
    "gzip": lambda: gzip.compress(text(sep="\t").encode()),
    "title": lambda: "Price\nExported,today\n\n" + text(),
    "padded title": lambda: "Sales; all,,,,,,,,\n,,,,,,,,\n" + text(),
    "units row": lambda: inserted(",,,m2,-,,,-,EUR\n", 1),
    "blank lines": lambda: inserted("\n  \n", 4) + "\n\n",
    "rows of separators at the end": lambda: text() + ",,,,,,,,\n" * 3,
    "trailing separator": lambda: text().replace("\n", ",\n"),
    "no final line end": lambda: text().rstrip(),
    "all quoted": lambda: text(quoting=csv.QUOTE_ALL),
    "spaces": lambda: text(sep="|").replace("|", " | "),
    "headers": lambda: text(HOUSES.rename(columns=lambda name: f" {name.upper()} ")),
    "underscores": lambda: text(HOUSES.rename(columns={"sold on": "Sold_On"})),
    "index": lambda: HOUSES.to_csv(),
    "column order": lambda: text(HOUSES.iloc[:, ::-1]),
    "category case": lambda: text().replace("Köln", " KÖLN", 5),
    "truths": lambda: text().replace("true", "Yes").replace("false", "NO"),
    "floats for integers": lambda: text(HOUSES.astype({"rooms": float, "id": float})),
    **{
        f"missing {s}": lambda s=s: text(na_rep=s) for s in ("NA", "#N/A", "null", "?", "-", "None")
    },
    **{
        f"dates {spelling}": lambda spelling=spelling: text(date_format=spelling)
        for spelling in (
            *("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%Y%m%d", "%d-%b-%y"),
            *("%A, %B %d, %Y", "%Y-%m-%dT%H:%M:%SZ", "%m/%d/%Y %I:%M %p"),
        )
    },
    "parquet": parquet,
    "xlsx": lambda: workbook(Sales=cells()),
    "xlsx with notes and a title": lambda: workbook(
        Notes=[["About"], ["Sales", "of houses"]],
        Sales=[[], [None, "Sales"], *([None, *row] for row in cells()), [], [None, " "]],
    ),
    "xlsx with numbers as text": lambda: workbook(
        Sales=cells(HOUSES.assign(area=HOUSES.area.map(lambda x: f"{x:,}".translate(SWAP))))
    ),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    directory = tmp_path_factory.mktemp("clean")
    file, model = write(HOUSES, directory / "clean.csv"), directory / "clean.rp"
    assert fit(file, model=model)["score"] > 0.9
    return file, model, predict(file, model=model)


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_gives_the_clean_file_s_predictions_both_ways(name, clean):
    clean_file, clean_model, expected = clean
    file = write(VARIANTS[name](), "no extension")
    assert_allclose(predict(file, model=clean_model), expected, rtol=1e-9)
    fit(file)
    assert_allclose(predict(clean_file), expected, rtol=1e-9)


@pytest.mark.parametrize("name", [*VARIANTS][:2] + [*VARIANTS][10:14] + ["blank lines", "spaces"])
def test_where_blocks_end_does_not_matter(name, clean, monkeypatch):
    monkeypatch.setattr(delimited, "HEAD_BYTES", 401)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 333)
    assert_allclose(predict(write(VARIANTS[name]()), model=clean[1]), clean[2], rtol=1e-9)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    rows=st.lists(st.tuples(*[st.text('ab,;"\né', max_size=4)] * 2), min_size=1, max_size=12),
    separator=st.sampled_from(",;\t"),
    size=st.integers(1, 40),
)
def test_cells_come_back_as_the_csv_module_wrote_them(rows, separator, size):
    rows = [(a, "x", b) for a, b in rows]
    csv.writer(file := io.StringIO(), delimiter=separator).writerows([("a", "b", "c"), *rows])
    options = ReadOptions(encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "HEAD_BYTES", 8)
        patch.setattr(delimited, "BLOCK_BYTES", size)
        frame = delimited.read_delimited(
            io.BytesIO(file.getvalue().encode()), options, ColumnRequest("abc")
        )
    assert [*zip(*(frame.load_column(name).fill_null("") for name in "abc"))] == rows
    assert [*map(frame.get_row_number, range(len(rows)))] == [*range(2, len(rows) + 2)]


def test_a_row_alone_is_predicted_as_in_its_file(clean):
    _, model, expected = clean
    for row in range(12):
        alone = predict(write(HOUSES.iloc[[row]].drop(columns=["price", "id"])), model=model)
        assert_allclose(alone, expected[[row]], rtol=1e-12)


def test_frames_are_predicted_as_their_files_are(clean):
    file, model, expected = clean
    model = load(model)
    frames = HOUSES, HOUSES.convert_dtypes(), pl.read_parquet(parquet()), HOUSES.to_dict("list")
    for data in (file, *frames):
        assert_allclose(model.predict(data), expected, rtol=1e-12)
    with pytest.warns(UserWarning, match="'Oslo'"):
        model.predict(HOUSES.assign(city="Oslo"))


def test_codes_survive_a_spreadsheet(clean):
    for kind in int, float:
        file = write(HOUSES.assign(agent=HOUSES.agent.astype(kind)))
        assert_allclose(predict(file, model=clean[1]), clean[2], rtol=1e-12)


def test_codes_that_are_equal_as_numbers_stay_apart():
    codes = np.resize(["07", "007", "7", "1.1", "1.10", "x"], 60)
    frame = pd.DataFrame({"code": codes, "price": np.resize([0.0, 10, 20, 30, 40, 50], 60)})
    fit(write(frame), "--category", "code")
    assert_allclose(predict(write("code\n7\n007\n1.10\n")), [20, 10, 40], atol=1e-3)


def test_an_ambiguous_number_is_read_right_or_refused():
    frame = pd.DataFrame({"x": np.linspace(500.25, 3000, 40), "z": np.arange(40) % 2})
    fit(write(frame.assign(price=2 * frame.x)))
    assert_allclose(predict(write('x,z\n"1,234",1\n')), 2468, rtol=1e-6)
    assert_allclose(predict(write("x;z\n1.234;1,0\n")), 2468, rtol=1e-6)
    assert_allclose(predict(write("x,z\n1.234,1\n")), 2.468, atol=1e-3)
    for cell in "1,234", "1.234":
        message = error("predict", "model.rp", write(f"x;z\n{cell};1\n"))
        assert f"Row 2 has '{cell}' in column 'x'" in message and "--decimal" in message
    assert_allclose(predict("data.csv", "--decimal", ","), 2468, rtol=1e-6)


def test_a_model_remembers_its_file_s_decimal_separator_unless_the_magnitude_differs():
    frame = linear().round(2).assign(x0=lambda frame: 1000 + 100 * frame.x0)
    fit(write(text(frame, sep=";", decimal=",")))
    expected = predict(write("x0,x1,x2\n1234,1.234,0\n"))
    assert_allclose(predict(write("x0;x1;x2\n1.234;1,234;0\n")), expected)
    assert "ambiguous" in error("predict", "model.rp", write("x0;x1;x2\n1234;1.234;0\n"))


def test_an_ambiguous_date_is_read_right_or_refused(clean):
    row = HOUSES.iloc[[0]].assign(**{"sold on": pd.Timestamp("2020-02-01")})
    expected = predict(write(row), model=clean[1])
    file = write(text(row, date_format="%d/%m/%Y"), "one.csv")
    assert "'01/02/2020'" in error("predict", clean[1], file)
    assert_allclose(predict(file, "--dates", "dmy", model=clean[1]), expected)
    fit(write(text(date_format="%d/%m/%Y")))
    assert_allclose(predict(file), expected)
    early = text(HOUSES[HOUSES["sold on"].dt.day <= 12], date_format="%d/%m/%Y")
    assert "--dates dmy or --dates mdy" in error("fit", write(early), "-t", "price")


def test_text_far_down_a_file_is_handled_as_at_the_top(monkeypatch):
    frame = linear().astype(object)
    frame.loc[[150, 190], "x1"] = "broken", "NA"
    frame.loc[170, "x2"] = "1,234.5"
    whole = fit(write(frame))
    monkeypatch.setattr(delimited, "HEAD_BYTES", 1000)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1000)
    pieces = fit("data.csv")
    assert pieces["notes"] == whole["notes"] and "Row 152 has 'broken'" in whole["notes"][0]
    assert pieces["score"] == pytest.approx(whole["score"], abs=1e-12)


def test_a_thousands_point_far_down_a_file_is_no_decimal_point(monkeypatch):
    monkeypatch.setattr(delimited, "HEAD_BYTES", 100)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 100)
    fit(write(linear(p=2)))
    found = predict(write("x0;x1\n" + "1234;0,5\n" * 50 + "1.234;0,5\n"))
    assert_allclose(found, found[0])


def test_every_row_gets_one_prediction_even_if_all_its_cells_are_missing():
    fit(write(frame := linear(p=2)))
    mean = frame.price.mean()
    assert_allclose(predict(write("x0,x1\n,\n1,1\n,\nNA,NA\n"))[[0, 2, 3]], mean)
    assert_allclose(predict(write("x0,x1\n,\n")), [mean])
    assert len(predict(write("x0,x1\n"))) == 0
    assert "only dashes" in run("predict", "model.rp", write("x0,x1\n-,-\n1,1\n")).stderr
    assert "1 empty row" in run("predict", "model.rp", write("x0,x1\n1,1\n,\n")).stderr
    assert len(predict("data.csv", "--keep-empty-rows")) == 2


def test_in_a_single_column_a_blank_line_is_a_missing_cell():
    fit(write(frame := linear(p=1)))
    found = predict(write('x0\n1.5\n\n1,5\n""\n'))
    assert_allclose(found, [found[0], frame.price.mean()] * 2)


def test_a_row_of_totals_is_not_trained_on(clean):
    summary = fit(write(text() + f"Total,,,1,1,,,1,{HOUSES.price.sum()}\n"))
    assert summary["rows"] == len(HOUSES) and "'Total'" in summary["notes"][0]
    assert_allclose(predict(clean[0]), clean[2], rtol=1e-9)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1,2,3\n", "has 3 cells"),
        ("1,Paris, FR,2020-01-01,1,1,true,007,1,\n", "has 10 cells"),
        ('1,"Paris,2020-01-01,1,1,true,007,1,1\n', "has a quotation mark"),
    ],
)
def test_a_malformed_row_is_named(line, cause, clean):
    file = write(inserted(line, 30))
    assert f"Row 31 {cause}" in error("fit", file, "-t", "price")
    assert f"Row 31 {cause}" in error("predict", clean[1], file)


def test_quotation_marks_within_a_cell_merge_no_rows(clean):
    file = write(text().replace("Köln", '5" nail'))
    assert len(predicted_rows(file, model=clean[1])) == len(HOUSES) + 1


def test_two_sheets_with_the_columns_need_a_choice():
    file = write(workbook(Train=cells(), Test=cells(HOUSES[:50])), "book.xlsx")
    assert "'Train', 'Test'" in error("fit", file, "-t", "price")
    assert fit(file, "--sheet", "test")["rows"] == 50
    assert "Did you mean 'Train'" in error("fit", file, "-t", "price", "--sheet", "Trian")


def test_other_encodings_no_header_and_standard_input():
    file = write(linear().rename(columns={"price": "цена"}), encoding="cp1251")
    assert "--encoding" in error("fit", file, "-t", "цена")
    expected = fit(file, "--encoding", "cp1251", target="цена")["score"]
    file = write(text(linear(), header=False, sep=" "))
    assert fit(file, "--no-header", "--separator", "space", target="column 4")["score"] == expected
    piped = run("fit", "-", "-t", "price", "--json", stdin=gzip.compress(text(linear()).encode()))
    assert str(expected) in piped.stdout


@pytest.mark.parametrize("content", [text, parquet])
def test_a_file_name_means_that_one_file(content):
    write(linear(), "a1.csv")
    assert fit(write(content(), "a[1]*'; --.csv"))["rows"] == len(HOUSES)


def test_repeated_and_empty_headers():
    file = write("x,x,,X,price\n" + text(linear(p=4), header=False))
    assert [*kinds(fit(file))] == ["x", "x (2)", "column 3", "X", "price"]
    assert np.corrcoef(predict(file), linear(p=4).price)[0, 1] > 0.97
    assert "Several columns are called 'x'" in error("fit", file, "-t", "x")
    assert "'X'" in error("predict", "model.rp", write("x,x,,y\n1,2,3,4\n"))
