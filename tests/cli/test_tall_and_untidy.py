"""Tall text columns, which are read in chunks, and files that could mislead in silence."""

import gzip
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from commands import error, fit, houses, kinds, linear, predict, run, write
from numpy.testing import assert_allclose

from ridgepath.runtime import memory
from ridgepath.saving import load
from ridgepath.tables import encoding, parsing, spill
from ridgepath.tables.io import delimited


@pytest.fixture
def make_tall(monkeypatch):
    def lower_the_limits():
        monkeypatch.setattr(parsing, "TALL_ROWS", 100)
        monkeypatch.setattr(parsing, "SAMPLE_ROWS", 40)
        monkeypatch.setattr(encoding, "SLICE_ROWS", 64)
        monkeypatch.setattr(delimited, "HEAD_BYTES", 3000)
        monkeypatch.setattr(delimited, "BLOCK_BYTES", 9000)

    return lower_the_limits


def test_a_tall_table_gives_the_same_model_and_notes_in_chunks(make_tall):
    frame = houses(600).sort_values("sold on", ignore_index=True)
    frame["area"] = frame.area.map("${:,}".format, na_action="ignore")
    frame.loc[[301, *range(400, 600)], "area"] = "sold"
    frame.loc[[3, 250], "price"] = np.nan
    frame["customer"] = [f"c{row}" for row in range(600)]
    frame["street"] = [f"s{row // 3}" for row in range(600)]
    file = write(frame.to_csv(index=False, date_format="%d/%m/%y"))
    expected, predictions = fit(file), predict(file)
    make_tall()
    found = fit(file)
    assert (found["columns"], found["notes"]) == (expected["columns"], expected["notes"])
    assert "Row 303 has 'sold'" in " ".join(found["notes"])
    assert [kinds(found)[name] for name in ("customer", "street")] == ["left out", "category"]
    assert_allclose(predict(file), predictions, rtol=1e-9)
    frame.loc[334, "area"] = "about 12"
    assert "Row 336 has 'about 12'" in error("fit", write(frame), "-t", "price")


def test_chunks_are_spilled_once_the_budget_is_exceeded():
    buffer, series = spill.SpillBuffer(), pl.Series(np.arange(100.0))
    buffer.budget = 1000
    chunk = buffer.store_chunk(series)
    assert chunk.load() is series
    assert isinstance(buffer.allocate_zeros((100,), float), np.memmap)
    assert chunk.load() is not series and chunk.load().equals(series)


def test_more_rows_than_memory_can_follow_are_refused(monkeypatch):
    monkeypatch.setattr(memory, "installed", lambda: 10_000)
    assert "A fit on 200 rows needs" in error("fit", write(linear()), "-t", "price")


@pytest.mark.parametrize("first", ["1925", "1935", "1960", "1995"])
def test_years_of_two_digits_keep_their_order(first):
    days = np.arange(0, 70 * 365, 97)
    born = pd.Timestamp(first) + pd.to_timedelta(days, "D")
    frame = pd.DataFrame({"born": born, "price": days / 365})
    short = write(frame.to_csv(index=False, date_format="%d/%m/%y"), "short.csv")
    full = write(frame, "full.csv")
    for training, other in (short, full), (full, short):
        fit(training)
        assert_allclose(predict(other), frame.price, atol=0.01)


@pytest.mark.parametrize(
    ("spelling", "step"),
    [("%b-%y", "MS"), ("%Y-%m-%d %H:%M:%S,%f", "77777s"), ("%Y-%m-%dT%H:%M:%S.%fZ", "77777777ms")],
)
def test_months_and_fractions_of_seconds(spelling, step):
    frame = linear(80).assign(when=pd.date_range("1996-01-01", periods=80, freq=step))
    frame["price"] += np.arange(80)
    fit(write(frame.to_csv(index=False, date_format="%d %B %Y %H:%M:%S.%f")))
    expected = predict("data.csv")
    assert_allclose(predict(write(frame.to_csv(index=False, date_format=spelling))), expected)


def test_numbers_as_accountants_write_them():
    frame = linear(p=1)
    fit(write(frame.assign(price=frame.x0)))
    found = predict(write("x0\n$ (1.50)\n($2)\n3.5-\n $ -   \n'4.5\n$5\n"))
    assert_allclose(found, [-1.5, -2, -3.5, 0, 4.5, 5], atol=1e-3)


def test_copies_of_rows_do_not_inflate_the_score():
    frame = linear(40, 30).assign(price=np.random.default_rng(1).standard_normal(40))
    summary = fit(write(pd.concat([frame] * 3)))
    assert summary["score"] < 0.2 and "Only 40 of the 120 rows" in summary["notes"][0]
    by_chance = np.random.default_rng(0).integers(0, 3, (200, 3))
    summary = fit(write(pd.DataFrame(by_chance, columns=["a", "b", "price"])))
    assert summary["validation"] == "leave-one-out"


@pytest.mark.parametrize(("rows", "repeats"), [(12, 0), (200, 30)])
def test_names_that_occur_once_stay_out_of_the_model_file(rows, repeats):
    names = [f"person{row}@example.org" for row in range(rows - repeats)] + ["shop"] * repeats
    fit(write(linear(rows).assign(buyer=names)))
    assert b"person" not in Path("model.rp").read_bytes()
    assert ("buyer = shop" in load("model.rp").feature_names) == bool(repeats)


def test_a_first_row_of_reasons_for_missing_values_is_no_row_of_units():
    fit(write(linear(p=2)))
    assert len(predict(write("x0,x1\nunknown,unknown\n1,2\n3,4\n"))) == 3


def test_footnotes_are_skipped_only_at_the_end():
    text = linear().to_csv(index=False)
    summary = fit(write(text + "\nSource: our survey\n* Prices in 2020\n"))
    assert summary["score"] == fit(write(text))["score"] and "below" in summary["notes"][0]
    assert "Row 203 has 1 cell" in error(
        "fit", write(text + "\nPart two\n1,2,3,4\n"), "-t", "price"
    )
    assert "Row 202 has 1 cell" in error("fit", write(text + "cut short\n"), "-t", "price")


def test_an_unreadable_time_is_quoted():
    file = write(linear().assign(period="spring"))
    assert "Row 2 has 'spring'" in error("fit", file, "-t", "price", "--time", "period")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("source", ["file", "gzip", "stdin"])
def test_a_late_accent_decides_the_encoding(encoding, source, monkeypatch):
    monkeypatch.setattr(delimited, "HEAD_BYTES", 1024)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 2048)
    frame = linear(600).assign(city=["Bonn", "Ulm"] * 290 + ["Köln"] * 20)
    data = frame.to_csv(index=False).encode(encoding)
    file = "-" if source == "stdin" else write(gzip.compress(data) if source == "gzip" else data)
    run("fit", file, "-t", "price", "-o", "model.rp", stdin=data)
    assert "city = Köln" in load("model.rp").feature_names


def test_importing_in_the_background_hides_no_module_from_the_caller():
    script = """
from ridgepath.cli.startup import import_in_background
with import_in_background("sklearn.base"):
    import time
    time.sleep(0.05)
    import pandas
"""
    subprocess.run([sys.executable, "-c", script], check=True)
