"""Footers, codes, quotes and times as spreadsheets and statistics packages export them."""

import csv

import numpy as np
import pandas as pd
import polars as pl
import pytest
from commands import fit, kinds, linear, predict, write
from numpy.testing import assert_allclose, assert_array_equal

from ridgepath.saving import load
from ridgepath.tables import ReadOptions, TableModel
from ridgepath.tables.io.arrow import convert_data_frame, read_parquet
from ridgepath.tables.missing_codes import find_missing_codes
from ridgepath.tables.parsing import ColumnParser
from ridgepath.tables.totals import find_totals

NUMBERS = linear(120).round(3)
FRAME = NUMBERS.assign(site=np.repeat(["north", "south", "west"], 40)).iloc[:, ::-1]
STATISTICS = {"Mean": "mean", "Average": "mean", "Median": "median", "Min": "min", "Max": "max"}
STATISTICS |= {"SD": "std", "Count": "count", "Total": "sum"}


def create_footer(frame, labels, prefix=""):
    rows = [frame.select_dtypes("number").agg(STATISTICS[label]) for label in labels]
    return pd.DataFrame(rows).round(2).assign(site=[prefix + label for label in labels])


def assert_same_fit(file, clean):
    summary, expected = fit(file), fit(write(clean, "clean.csv"))
    assert (summary["rows"], summary["features"]) == (expected["rows"], expected["features"])
    assert summary["score"] == pytest.approx(expected["score"], abs=1e-9)
    return " ".join(summary["notes"])


@pytest.mark.parametrize("labels", [*([label] for label in STATISTICS), [*STATISTICS]], ids=str)
def test_a_footer_of_statistics_is_left_out(labels):
    file = write(pd.concat([FRAME, create_footer(FRAME, labels)]))
    assert f"'{labels[0]}'" in assert_same_fit(file, FRAME)
    assert fit(file, "--keep-totals")["rows"] == 120 + len(labels)


def test_statistics_of_groups_and_above_the_table_are_left_out():
    labels, groups = ["Median", "Max", "Count"], FRAME.groupby("site")
    parts = [part for site, g in groups for part in (g, create_footer(g, labels, f"{site} "))]
    assert_same_fit(write(pd.concat([*parts, create_footer(FRAME, labels, "Grand ")])), FRAME)
    assert_same_fit(write(pd.concat([create_footer(FRAME, labels), FRAME])[FRAME.columns]), FRAME)


@pytest.mark.parametrize("labels", [["Mean"], ["Min", "Max", "SD"]], ids=str)
def test_real_rows_with_the_label_of_a_statistic_are_kept_above_a_footer(labels):
    frame = FRAME.assign(site=np.resize(["Ann", "Min", "Max"], 120))
    assert_same_fit(write(pd.concat([frame, create_footer(frame, labels)])), frame)
    assert fit("data.csv")["rows"] == 120


def test_a_last_row_that_is_not_the_statistic_of_its_label_is_kept_with_a_note():
    summary = fit(write(FRAME.assign(site=[*FRAME.site[1:], "Average"])))
    assert summary["rows"] == 120 and "Kept 1 row labeled 'Average'" in summary["notes"][0]


@pytest.mark.parametrize("label", ["Max", "Min", "Average", "Median", "N"])
def test_ratings_that_equal_a_statistic_by_chance_are_kept(label):
    rng = np.random.default_rng(0)
    for fraction in np.resize([0, 0.03, 0.3], 60):
        names = [*np.where(rng.random(59) < fraction, label, "Ann"), label]
        frame = convert_data_frame({"name": names, "rating": rng.integers(1, 6, 60)})
        assert not find_totals(ColumnParser(frame, ReadOptions()), ["rating"])[0].any()


@pytest.mark.parametrize("column", ["x1", "price"])
@pytest.mark.parametrize("code", ["-1", "-1.00", "-9.9", "-9.99", "-99.90", "-999.0", "-999.000"])
def test_minus_one_and_scaled_codes_give_the_model_of_blank_cells(code, column):
    frame = NUMBERS + 20
    frame.loc[::10, column] = np.nan
    file = write(frame.to_csv(index=False, na_rep=code))
    assert f"has {float(code):g}," in assert_same_fit(file, frame)
    assert_array_equal(predict(file), predict("clean.csv"))


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        ([-1, *range(18, 90)], [-1]),
        ([-1, *np.linspace(0, 1, 50)], [-1]),
        ([-9, -1, *range(18, 90)], [-9, -1]),
        ([-1, 1], []),
        ([-1, 0, 1], []),
        ([-1, 0, 0.5, 1], []),
        ([-1, 1, 3, 5], []),
        ([*range(-1, 30)], []),
        ([-1, -0.5, 20, 21, 22], []),
        ([-9.99, 4.99, 9.99, 19.99], []),
    ],
)
def test_a_negative_level_is_a_code_only_far_from_the_others(levels, expected):
    assert find_missing_codes(pl.Series(levels * 3, dtype=pl.Float64)) == expected


@pytest.mark.parametrize("frame", [FRAME, NUMBERS], ids=["text first", "numbers first"])
@pytest.mark.parametrize("lines", [["", "Prices as of 2020", "", "Draft"], ["Source: survey"]])
@pytest.mark.parametrize("file", ["data.csv", "data.xlsx"])
def test_a_padded_footnote_is_skipped(frame, lines, file):
    padded = pd.concat([frame, pd.DataFrame({frame.columns[0]: lines})])
    (padded.to_csv if file == "data.csv" else padded.to_excel)(file, index=False)
    assert "below the table" in assert_same_fit(file, frame)
    assert_allclose(predict(file), predict("clean.csv"))


def test_a_row_with_only_a_first_cell_is_no_footnote():
    fit(write(frame := FRAME.replace("west", "far north west")))
    for rows in "New South Wales,,,,\n", ",,,,\nfar north west,,,,\n":
        file = write(frame.to_csv(index=False) + rows)
        assert len(predict(file)) == 120 + rows.count("\n")


def test_a_padded_footnote_is_a_row_by_option_and_for_a_version_1_model():
    fit(file := write(FRAME.to_csv(index=False) + ",,,,\nSource: survey,,,,\n"))
    assert len(predict(file, "--keep-empty-rows")) == 122
    model = load("model.rp")
    del (record := model.to_record())["encoding"]["legacy"]
    with pytest.warns(UserWarning, match="Column"):
        assert len(TableModel.from_record(record, model.estimator).predict(file)) == 122


@pytest.mark.filterwarnings("ignore:.*(BDay|PeriodDtype.B):FutureWarning")
def test_a_business_day_period_is_its_date():
    periods = pd.period_range("1969-12-15", periods=30, freq="B").insert(2, pd.NaT)
    pd.DataFrame({"day": periods}).to_parquet("data.parquet")
    days = read_parquet("data.parquet").load_column("day").to_list()
    assert_array_equal(pd.to_datetime(days), periods.start_time)


@pytest.mark.parametrize("index", range(6))
def test_a_blank_aligned_column_keeps_its_own_name(index):
    frame = FRAME.rename(columns={"site": "at"})
    frame.insert(index, "remark", "")
    file = write(frame.to_string(index=False))
    assert_same_fit(file, frame)
    assert fit(file)["columns"] == fit("clean.csv")["columns"]


def test_a_blank_column_one_space_from_a_long_name_is_resolved_or_reported():
    frame = FRAME.rename(columns={"site": "location"}).iloc[:, ::-1]
    frame.insert(4, "remark", "")
    file = write(frame.to_string(index=False))
    assert "'remark location' as the name" in assert_same_fit(file, frame)
    assert_allclose(predict(file), predict("clean.csv"))


@pytest.mark.parametrize("separator", " ,\t")
def test_quotes_may_be_escaped_with_a_backslash(separator):
    frame = FRAME.assign(site=np.resize(['5" disk', 'the "old", mill', "a\\b", '12"'], 120))
    frame.index = frame.index.astype(str)
    text = frame.to_csv(index_label=False, sep=separator, quoting=csv.QUOTE_NONNUMERIC)
    file = write(text.replace('""', '\\"'))
    assert_same_fit(file, frame)
    assert_allclose(predict(file), predict("clean.csv"))


def test_a_backslash_may_end_a_quoted_cell():
    frame = FRAME.assign(site=np.resize(["C:\\", 'a\\"b'], 120))
    fit(write(frame.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC)))
    assert {"site = C:\\", 'site = a\\"b'} < set(load("model.rp").feature_names)


@pytest.mark.parametrize("time_format", ["%H%M%S", "%H%M", "%H%M%SZ", "%H%M%S.%f+0530"])
def test_a_compact_iso_time_is_a_date(time_format):
    frame = FRAME.assign(at=pd.date_range("2024-01-31 10:15", periods=120, freq="451min"))
    file = write(frame.to_csv(index=False, date_format=f"%Y%m%dT{time_format}"))
    assert_same_fit(file, frame)
    assert_allclose(predict(file), predict("clean.csv"))
    assert kinds(fit(file))["at"] == "date"


def test_a_lazy_frame_is_predicted():
    fit(file := write(FRAME))
    assert_allclose(load("model.rp").predict(pl.scan_csv(file)), predict(file))
