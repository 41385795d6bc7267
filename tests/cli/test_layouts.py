"""Headers, separators and total rows as R, PLINK, survey tools and data loggers write them."""

import bz2
import csv
import lzma

import numpy as np
import pandas as pd
import pytest
from commands import error, fit, houses, linear, predict, run, write
from compression import zstd
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ridgepath.tables import ReadOptions
from ridgepath.tables.io.arrow import convert_data_frame
from ridgepath.tables.io.layout import detect_layout
from ridgepath.tables.options import ColumnRequest
from ridgepath.tables.parsing import ColumnParser
from ridgepath.tables.totals import find_totals

FRAME = linear(120).round(4).assign(site=np.resize(["north", "south", "west"], 120))
HEADER, BODY = FRAME.to_csv(index=False).split("\n", 1)


def write_table(frame=FRAME, **options):
    """As R's write.table does: the header has no cell for the row names."""
    frame = frame.set_axis([str(row + 1) for row in range(len(frame))])
    return frame.to_csv(index_label=False, **{"quoting": csv.QUOTE_NONNUMERIC} | options)


def add_header_rows(*rows):
    return "\n".join([HEADER, *rows, BODY])


LAYOUTS = {
    "R, spaces": lambda: write_table(sep=" "),
    "R, tabs": lambda: write_table(sep="\t"),
    "R, commas": lambda: write_table(sep=","),
    "R, unquoted": lambda: write_table(sep="\t", quoting=csv.QUOTE_MINIMAL),
    "R, decimal commas": lambda: write_table(sep=";", decimal=",", quoting=csv.QUOTE_MINIMAL),
    "spaces": lambda: FRAME.to_csv(index=False, sep=" "),
    "spaces, decimal commas": lambda: FRAME.to_csv(index=False, sep=" ", decimal=","),
    "spaces and tabs": lambda: FRAME.to_csv(index=False, sep=" ").replace(" -", "\t\t-"),
    "aligned": lambda: FRAME.to_string(index=False),
    "aligned with an index": lambda: FRAME.to_string(),
    "aligned below a title": lambda: "Run 7 of the rig\n\n" + FRAME.to_string(index=False),
    "aligned, spaces in cells": lambda: (
        FRAME.assign(lab=["St Ann", ""] * 60)
        .assign(lab=lambda frame: frame.lab + [f" no {row}" for row in range(120)])
        .to_string(index=False, col_space=14)
    ),
    "aligned, spaces in names": lambda: (
        FRAME.assign(**{"same time": "2020-01-01 12:00"}).iloc[:, [0, 1, 2, 3, 5, 4]].to_string()
    ),
    "spaces, footnote": lambda: FRAME.to_csv(index=False, sep=" ") + "\nSource: our survey\n",
    "commented header": lambda: "# " + FRAME.to_csv(index=False, sep=" "),
    "labels": lambda: add_header_rows("Age 18 to 24,2020 income,Rooms,Price in 1000s,Site name"),
    "logger": lambda: (
        "TOA5,station,CR1000,1234,Std.32,CPU:a.CR1,99,Hourly\n"
        + add_header_rows("degC,W/m^2,m/s,kPa,", "Avg,Avg,Max,Smp,Smp")
    ),
    "survey": lambda: add_header_rows(
        "1,How old?,How tall?,How much?,Where?", ",".join(['"{""ImportId"":""QID1""}"'] * 5)
    ),
    "comments that name columns": lambda: (
        "# Variables\n# price in 1000 EUR\n" + FRAME.to_csv(index=False, sep=" ")
    ),
    "PLINK 2": lambda: "#" + FRAME.iloc[:, [3, 0, 1, 2, 4]].to_csv(index=False, sep="\t"),
    "trailing spaces": lambda: (HEADER + "\n" + BODY.replace("\n", ",\n")).replace(",", " "),
    "dimensionless unit": lambda: add_header_rows("degC,1,1000,EUR,"),
    "column numbers": lambda: add_header_rows("(1),(2),(3),(4),(5)"),
    "numeric ids": lambda: add_header_rows("Age,Size,Rooms,Price,Site", "101,102,103,104,105"),
    "ruler": lambda: add_header_rows("---,---,---,---,---"),
    "one unit": lambda: add_header_rows(",[kg],,,"),
    "bzip2": lambda: bz2.compress(add_header_rows().encode(), 1),
    "xz": lambda: lzma.compress(add_header_rows().encode()),
    "zstd": lambda: zstd.compress(add_header_rows().encode()),
}


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    directory = tmp_path_factory.mktemp("reference")
    file, model = write(FRAME, directory / "clean.csv"), directory / "clean.rp"
    return fit(file, model=model), model, predict(file, model=model)


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout_gives_the_result_of_the_clean_file(name, reference):
    expected, model, predictions = reference
    summary = fit(file := write(LAYOUTS[name](), "data.gz"))
    assert (summary["rows_read"], summary["features"]) == (120, expected["features"])
    assert summary["score"] == pytest.approx(expected["score"], abs=1e-9)
    assert_allclose(predict(file, model=model), predictions, atol=1e-9)


@pytest.mark.parametrize("separator", "\t ")
def test_row_names_with_empty_last_cells_do_not_shift_the_names(separator):
    frame = FRAME.drop(columns="site")
    frame.loc[0, "price"] = np.nan
    expected = fit(write(frame))["score"]
    assert fit(write(write_table(frame, sep=separator).replace('""', "")))[
        "score"
    ] == pytest.approx(expected)
    predictions = predict("data.csv")
    file = write(write_table(frame.assign(price=np.nan), sep="\t"))
    assert "--row-names" in error("predict", "model.rp", file)
    assert_allclose(predict(file, "--row-names"), predictions)


def test_a_last_cell_that_is_filled_only_far_down_is_no_trailing_separator():
    frame = linear(300)
    frame.loc[:150, "price"] = np.nan
    file = write(write_table(frame, sep="\t", quoting=csv.QUOTE_MINIMAL))
    assert "--row-names" in error("fit", file, "-t", "price")
    assert fit(file, "--row-names")["rows"] == 149


@pytest.mark.parametrize("separator", "\t ,")
def test_unquoted_row_names_with_an_empty_last_column_are_ambiguous(separator):
    fit(write(frame := FRAME.drop(columns="site")))
    expected, frame = predict("data.csv"), frame.assign(price=np.nan)
    file = write(write_table(frame, sep=separator, quoting=csv.QUOTE_MINIMAL))
    assert "--row-names" in error("predict", "model.rp", file)
    assert_allclose(predict(file, "--row-names"), expected)


@pytest.mark.parametrize(("column", "value"), [("x1", np.nan), ("site", "far west")])
def test_an_aligned_file_may_have_its_first_irregular_cell_far_down(column, value):
    frame = FRAME.copy()
    frame.loc[110:, column] = value
    expected = fit(write(frame))["score"]
    assert fit(write(frame.to_string(index=False, na_rep="")))["score"] == pytest.approx(expected)


def test_aligned_names_that_are_wider_than_their_values_keep_their_words():
    names = {"x0": "lot area", "x1": "overall quality", "x2": "number of rooms"}
    frame = FRAME.round(1).rename(columns=names)
    assert fit(write(frame))["columns"] == fit(write(frame.to_string(index=False)))["columns"]


def test_the_date_of_an_aligned_timestamp_is_no_row_name():
    frame = FRAME.assign(at=pd.date_range("2021-01-01", periods=120, freq="5h")).iloc[:, ::-1]
    fit(write(frame))
    assert_allclose(predict("data.csv"), predict(write(frame.to_string(index=False))))


def test_unquoted_decimal_commas_are_not_read_as_row_names():
    file = write("id,price\n" + "".join(f"{row},{row + 3},5\n" for row in range(1, 30)))
    assert "one cell more" in error("fit", file, "-t", "price")


def test_a_single_column_is_not_split_at_its_spaces():
    cities = ["Rome", "Rome      Nord"] * 20
    fit(write(pd.DataFrame({"city": cities, "price": [1.5, 3.0] * 20})))
    assert_allclose(predict(write(pd.DataFrame({"city": cities})))[:2], [1.5, 3.0], atol=0.01)


def test_rows_can_be_skipped_by_option(reference):
    file = write("x0,price\n1,2\n" + add_header_rows("1,2,3,4,5", "6,7,8,9,10"))
    summary = fit(file, "--skip-rows", 2, "--header-rows", 3)
    assert summary["score"] == pytest.approx(reference[0]["score"])
    file = write(add_header_rows("a,b,c,d,e"))
    assert len(predict(file)) + 1 == len(predict(file, "--header-rows", 1)) == 121


def test_labels_above_text_columns_do_not_become_classes():
    frame = houses().loc[:, ["city", "garden"]].dropna().to_csv(index=False).split("\n", 1)
    summary = fit(write("\nYour city,Do you have a garden?\n".join(frame)), target="garden")
    assert summary["classes"] == ["false", "true"]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.integers(1, 40))
def test_a_data_row_is_not_skipped_as_metadata(seed, row_count):
    rng = np.random.default_rng(seed)
    columns = [
        [f"name {letter}" for letter in rng.choice([*"abcdefghijklmnopqrstuvwxyz"], row_count)],
        rng.choice(["red", "green", "blue"], row_count, p=[0.9, 0.05, 0.05]),
        rng.choice(["1.5", "20", "", "NA", "pending"], row_count),
        rng.choice(["2020-01-03", "3 Jan 2020", ""], row_count, p=[0.8, 0.1, 0.1]),
    ]
    rows = [[*"abcd"], *map(list, zip(*columns))]
    assert detect_layout(rows, ReadOptions(), ColumnRequest("a")).data_start == 1


def add_subtotals(frame, label, aggregate="sum", above=False):
    parts, numbers = [], frame.select_dtypes("number").columns
    for site, group in frame.groupby("site"):
        total = group[numbers].agg([aggregate]).round(3).assign(site=label.format(site))
        parts += [total, group] if above else [group, total]
    parts.append(frame[numbers].agg([aggregate]).round(3).assign(site=label.format("Grand")))
    return pd.concat(parts)[frame.columns]


@pytest.mark.parametrize(
    ("label", "options"),
    [
        ("{} Total", {}),
        ("Total", {"above": True}),
        ("Summe {}", {}),
        ("{} Average", {"aggregate": "mean"}),
        ("", {}),
        ("Razem", {}),
        ("{}", {}),
    ],
)
def test_subtotals_are_left_out(label, options):
    frame = FRAME.sort_values("site").assign(price=lambda frame: frame.price + 20)
    expected = fit(write(frame))
    summary = fit(file := write(add_subtotals(frame, label, **options)))
    assert summary["score"] == pytest.approx(expected["score"]) and summary["rows"] == 120
    assert "subtotals: 4 rows" in summary["notes"][0] and "--keep-totals" in summary["notes"][0]
    assert "subtotals: 4 rows" in run("predict", "model.rp", file).stderr
    assert fit(file, "--keep-totals")["rows"] == 124


def test_totals_are_found_in_any_order_of_the_rows():
    frame = FRAME.assign(price=FRAME.price + 20)
    shuffled = add_subtotals(frame, "{} Total").sample(frac=1, random_state=0)
    assert fit(write(shuffled))["rows"] == 120


@pytest.mark.parametrize("order", [1, -1])
def test_a_total_needs_no_label(order):
    frame = linear(120) + 20
    summary = fit(write(pd.concat([frame, frame.agg(["sum"])][::order])))
    assert summary["score"] == pytest.approx(fit(write(frame))["score"])


def test_sums_that_match_by_chance_are_no_totals():
    frame = FRAME.assign(pool=0, price=np.resize([1, 2, 3], 120))
    frame.loc[::4, "site"], frame.loc[[4, 5], "pool"] = None, 1
    assert fit(write(frame))["rows"] == 120
    frame = FRAME.assign(rooms=np.resize([1, 2, 3], 120))
    frame.loc[2, "site"] = None
    assert fit(write(frame))["rows"] == 120


def test_a_balanced_design_with_a_level_named_total_is_kept():
    frame = linear(100).assign(dose=np.repeat(np.arange(50), 2), surgery=["Total", "Partial"] * 50)
    assert fit(write(frame))["rows"] == 100


@pytest.mark.parametrize(
    "label", ["Total", "subtotal resection", "total knee replacement", "all", "Average", ""]
)
def test_a_category_that_is_named_like_a_total_is_kept(label):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"site": rng.choice([label, "a", "b", "c", "d"], 300)})
    frame = frame.assign(
        year=2000 + np.arange(300) // 50, x=rng.integers(0, 4, 300), price=rng.integers(0, 6, 300)
    )
    assert fit(write(frame))["rows"] == 300


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.floats(0.01, 0.4), st.sampled_from(["All", ""]))
def test_random_rows_are_not_totals(seed, fraction, label):
    rng = np.random.default_rng(seed)
    columns = {"label": np.where(rng.random(200) < fraction, label, "other")}
    columns |= {"a": rng.normal(size=200), "b": rng.poisson(2, 200), "c": rng.lognormal(size=200)}
    assert not find_totals(ColumnParser(convert_data_frame(columns), ReadOptions()), ())[0].any()


def test_the_headers_of_concatenated_files_are_left_out(reference):
    text = "".join(part.to_csv(index=False) for part in (FRAME[:50], FRAME[50:]))
    assert fit(write(text))["score"] == pytest.approx(reference[0]["score"])


def test_a_long_cell_is_read_and_the_csv_module_keeps_its_limit():
    limit, frame = csv.field_size_limit(), FRAME.assign(text=["x" * 200_000] + [""] * 119)
    assert fit(write(frame.to_csv(index=False).replace("\n", "\n\n", 2)))["rows"] == 120
    assert csv.field_size_limit() == limit < 200_000
