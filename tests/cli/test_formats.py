"""Typed and binary input formats, and the formats and destinations of the output."""

import gzip
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import typer.core
from commands import error, fit, kinds, linear, predict, predicted_rows, run, write
from numpy.testing import assert_allclose, assert_array_equal

from ridgepath import __version__
from ridgepath.saving import load
from ridgepath.tables.io.arrow import read_parquet

COMMAND = [sys.executable, "-c", "from ridgepath.cli import app; app()"]
FRAME = linear(120)


@pytest.mark.parametrize(
    "frequency", ["Y", "Y-JUN", "Q", "Q-MAR", "M", "W", "W-MON", "W-SAT", "D", "h", "min", "s"]
)
def test_a_period_is_read_as_its_start_time(frequency):
    periods = pd.period_range("1968-12-30", periods=5, freq=frequency).insert(2, pd.NaT)
    pd.DataFrame({"period": periods}).to_parquet("data.parquet")
    column = read_parquet("data.parquet").load_column("period")
    assert_array_equal(pd.to_datetime(column.to_list()), periods.start_time)


def test_periods_and_bytes_are_features_in_parquet_and_in_frames():
    frame = FRAME.assign(month=pd.period_range("2001-01", periods=120, freq="M"))
    frame["city"] = np.resize([b"Bern", "Köln".encode(), b"\xff\x00"], 120).astype(object)
    frame.to_parquet("data.parquet")
    assert [*kinds(fit("data.parquet")).values()][-2:] == ["date", "category"]
    model = load("model.rp")
    assert "city = Köln" in model.feature_names
    for data in frame, pa.Table.from_pandas(frame):
        assert_allclose(model.predict(data), predict("data.parquet"))


def test_a_directory_of_parquet_files_is_one_table_with_its_partition_columns():
    frame = FRAME.assign(site=np.repeat(["a", "b"], 60))
    frame.to_parquet("parts", partition_cols=["site"])
    Path("parts/_SUCCESS").touch()
    assert fit("parts")["score"] == pytest.approx(fit(write(frame))["score"])
    part = next(Path("parts").rglob("*.parquet"))
    assert "overwrite" in error("predict", "model.rp", "parts", "-o", part)


def test_long_doubles_and_big_endian_floats_are_numbers():
    fit(write(FRAME))
    for dtype in np.longdouble, ">f8":
        columns = {name: FRAME[name].to_numpy().astype(dtype) for name in FRAME}
        assert_allclose(load("model.rp").predict(columns), predict("data.csv"))


class Executable:
    def __reduce__(self):
        return os.mkdir, ("executed",)


def test_object_arrays_of_text_are_read_and_other_objects_are_not_executed():
    labels = np.where(FRAME.price > 0, "up", "down").astype(object)
    names, other = np.array([*"abc"], object), np.array([Executable()])
    np.savez("data.npz", X=FRAME.filter(like="x"), y=labels, feature_names=names, other=other)
    summary = fit("data.npz", target=None)
    assert summary["classes"] == ["down", "up"] and summary["effects"]["up"][0]["name"] == "c"
    assert "'other'" in summary["notes"][0] and not Path("executed").exists()


def test_svmlight_labels_may_have_an_uppercase_exponent():
    lines = (f"{y:.9E} 1:{a:.9E} 2:{b:.9E} 3:{c:.9E}\n" for a, b, c, y in FRAME.to_numpy())
    assert fit(write(gzip.compress("".join(lines).encode())), target=None)["score"] > 0.9


def create_workbook(frame):
    book = openpyxl.Workbook()
    for row in [[None, *frame], *([None, *row] for row in frame.to_numpy().tolist())]:
        book.active.append(row)
    return book


def test_hidden_and_unreadable_sheets_do_not_block_a_workbook():
    book = create_workbook(FRAME)
    book.copy_worksheet(book.active).sheet_state = "hidden"
    book.create_sheet("huge")["A1"] = book["huge"]["XFD30000"] = "x"
    book.save("data.xlsx")
    assert fit("data.xlsx")["rows"] == 120


def test_a_percent_format_matches_the_exported_text_in_both_directions():
    frame = FRAME.assign(x1=FRAME.x1.round(3))
    book = create_workbook(frame)
    book.save("plain.xlsx")
    for cell in book.active["C"]:
        cell.number_format = "0.0%"
    book.save("data.xlsx")
    exported = write(frame.assign(x1=frame.x1.map("{:.1%}".format)))
    fit("data.xlsx")
    expected = predict("data.xlsx")
    assert_allclose(predict(exported), expected)
    assert_allclose(predict(write(frame, "fractions.csv")), expected)
    fit(exported)
    assert_allclose(predict("data.xlsx"), expected)
    fit("plain.xlsx")
    assert "another unit" in error("predict", "model.rp", exported)


IDS = ["+47 22 33", "=1+1", "007", "@ann"] * 30
READERS = {
    "out.parquet": pl.read_parquet,
    "out.arrow": pl.read_ipc,
    "out.json": pl.read_json,
    "out.jsonl": pl.read_ndjson,
    "out.xlsx": lambda name: pd.read_excel(name, dtype={"id": str}),
}


@pytest.mark.parametrize("name", READERS)
def test_the_output_has_the_format_of_its_name_and_unchanged_ids(name):
    fit(write(FRAME))
    result = run("predict", "model.rp", write(FRAME.assign(id=IDS)), "--keep", "id", "-o", name)
    output = READERS[name](name)
    assert [*output["id"]] == IDS and result.stderr == ""
    assert_allclose(output["prediction"], predict("data.csv"))
    if name == "out.xlsx":
        assert {cell.data_type for cell in openpyxl.load_workbook(name).active["A"]} == {"s"}


def test_delimited_output_reports_escaped_ids_and_follows_its_name():
    fit(write(FRAME))
    arguments = "predict", "model.rp", write(FRAME.assign(id=IDS)), "--keep", "id", "-o"
    assert "90 cells in column 'id'" in run(*arguments, "out.tsv.gz").stderr
    lines = gzip.decompress(Path("out.tsv.gz").read_bytes()).decode().splitlines()
    assert [line.split("\t") for line in lines] == predicted_rows("data.csv", "--keep", "id")
    assert run(*arguments, "-").stdout.startswith("id,prediction\n'+47 22 33,")
    assert "Cannot write" in error(*arguments, "out.xls")
    assert "Cannot write" in error("fit", "data.csv", "-t", "price", "-o", "-")
    assert not Path("-").exists() and not Path("out.xls").exists()


@pytest.mark.skipif(not Path("/dev/stdout").exists(), reason="needs /dev/stdout")
def test_redirected_streams_are_not_replaced():
    fit(write(FRAME))
    before, command = Path("data.csv").read_bytes(), [*COMMAND, "predict", "model.rp"]
    with open("data.csv") as stdin:
        result = subprocess.run([*command, "-", "-o", "data.csv"], stdin=stdin, capture_output=True)
    assert b"standard input" in result.stderr and Path("data.csv").read_bytes() == before
    with open("log", "wb", buffering=0) as log:
        log.write(b"before\n")
        subprocess.run([*command, "data.csv", "-o", "/dev/stdout"], stdout=log, check=True)
        log.write(b"after\n")
    expected = run("predict", "model.rp", "data.csv").stdout
    assert Path("log").read_text() == f"before\n{expected}after\n"


def test_the_report_has_its_notes_above_the_figures():
    fit(write(FRAME.assign(tax=FRAME.price / 5)), "--report", "page.html")
    page = Path("page.html").read_text("utf-8")
    assert page.index("follows almost exactly") < page.index("<figure")


def test_the_version_is_printed():
    assert run("--version").stdout == f"ridgepath {__version__}\n"


def test_wildcards_are_not_expanded_on_windows(monkeypatch):
    received = {}
    monkeypatch.setattr(typer.core.TyperGroup, "main", lambda *_, **given: received.update(given))
    run("fit", "--missing", "*")
    assert received["windows_expand_args"] is False


def test_a_directory_has_the_columns_of_all_its_files_and_their_numeric_order():
    frame = linear(120)
    frame.loc[:9, "x0"], frame.loc[:9, "x1"] = np.nan, 1
    expected, predictions = fit(write(frame))["score"], predict("data.csv")
    Path("parts").mkdir()
    for index in range(12):
        part = frame[10 * index :][:10]
        part = part if index else part.drop(columns="x0").astype({"x1": int})
        part.to_parquet(f"parts/part.{index}.parquet", index=False)
    assert_allclose(predict("parts"), predictions)
    assert fit("parts")["score"] == pytest.approx(expected)


def test_a_period_of_several_units_is_its_start_time():
    periods = pd.period_range("2020-01-01", periods=200, freq="15min")
    pd.DataFrame({"at": periods}).to_parquet("data.parquet")
    assert [*pd.to_datetime(read_parquet("data.parquet").load_column("at").to_list())] == [
        *periods.start_time
    ]


def test_a_codebook_sheet_does_not_compete_with_the_data():
    with pd.ExcelWriter("data.xlsx") as writer:
        codebook = pd.DataFrame({"variable": linear().columns, "meaning": "a measurement"})
        codebook.to_excel(writer, sheet_name="Codebook", index=False)
        linear().to_excel(writer, sheet_name="Data", index=False)
    assert fit("data.xlsx")["rows"] == 200


def test_a_matrix_of_numeric_objects_is_read():
    X, y = linear().to_numpy()[:, :3], linear().price
    np.savez("objects.npz", X=X.astype(object), y=y)
    np.savez("floats.npz", X=X, y=y)
    assert fit("objects.npz", target=None)["score"] == fit("floats.npz", target=None)["score"]


def test_a_workbook_can_be_written_compressed():
    fit(write(linear()))
    run("predict", "model.rp", "data.csv", "-o", "out.xlsx.gz")
    file = write(gzip.decompress(Path("out.xlsx.gz").read_bytes()), "out.xlsx")
    assert_allclose(pd.read_excel(file, engine="openpyxl").prediction, predict("data.csv"))
