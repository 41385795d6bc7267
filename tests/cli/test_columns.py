"""What each column is taken for, and the values that are read from it."""

from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pytest
from commands import error, fit, houses, kinds, linear, predict, run, write
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from ridgepath.tables import ReadOptions
from ridgepath.tables.dates import get_cycle_index
from ridgepath.tables.inference import infer_type
from ridgepath.tables.io.arrow import convert_data_frame
from ridgepath.tables.parsing import ColumnParser

quick = settings(max_examples=30, derandomize=True, deadline=None)


def infer_cells(cells, name="x", **options):
    return infer_type(ColumnParser(convert_data_frame({name: cells}), ReadOptions(**options)), name)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$1,200.50", "-$3", "($4.25)", "7"], [1200.5, -3, -4.25, 7]),
        (["1.200,5 €", "3 EUR", "\N{MINUS SIGN}2,5 €"], [1200.5, 3, -2.5]),
        (["12%", "0.5 %", "0"], [0.12, 0.005, 0]),
        (["1'234.5", "12,34,567.5", ".5", "+1e-3"], [1234.5, 1234567.5, 0.5, 0.001]),
        (["1.234", "1.234.567", "12"], [1234, 1234567, 12]),
        (["1,234", "0,125"], [1.234, 0.125]),
        (["12 kg", "3.5 KG", "4 kg"], [12, 3.5, 4]),
        (["1", "inf", "-Infinity", "#DIV/0!", " 2 "], [1, np.nan, np.nan, np.nan, 2]),
        (["Y", "n", ""], [1, 0, np.nan]),
    ],
)
def test_spellings_of_numbers(cells, expected):
    found = infer_cells(cells)
    assert found.kind == "number"
    assert_allclose(found.parsed.values.to_numpy(), expected, rtol=1e-15)


@quick
@given(
    st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=8),
    st.sampled_from([",.", ".,", " ,", "'.", "\u202f,"]),
)
def test_grouped_numbers_read_back(cents, marks):
    cells = [f"{c / 100:,.2f}".translate(str.maketrans(",.", marks)) for c in cents]
    assert_array_equal(infer_cells(cells).parsed.values, [c / 100 for c in cents])


@quick
@given(
    st.lists(st.datetimes(datetime(1900, 1, 1), datetime(2099, 1, 1)), min_size=1, max_size=6),
    st.sampled_from(
        [
            ("%Y-%m-%dT%H:%M:%S%z", None),
            ("%d/%m/%Y %H:%M:%S %z", "dmy"),
            ("%m/%d/%Y %I:%M:%S %p %z", "mdy"),
            ("%a, %d %b %Y %H:%M:%S %z", None),
        ]
    ),
    st.integers(-40, 48),
)
def test_dates_and_their_cycles_are_the_local_time_as_written(moments, spelling, quarters):
    zone = timezone(timedelta(minutes=15 * quarters))
    moments = [moment.replace(microsecond=0, tzinfo=UTC) for moment in moments]
    cells = [moment.replace(tzinfo=zone).strftime(spelling[0]) for moment in moments]
    days = infer_cells(cells, dates=spelling[1]).parsed.values.to_numpy()
    assert_allclose(86400 * days, [moment.timestamp() for moment in moments], rtol=0, atol=1e-4)
    assert get_cycle_index("month", days).tolist() == [moment.month - 1 for moment in moments]
    assert get_cycle_index("weekday", days).tolist() == [moment.weekday() for moment in moments]
    assert get_cycle_index("hour", days).tolist() == [moment.hour for moment in moments]


def test_times_months_day_numbers_and_typed_dates():
    assert_allclose(infer_cells(["06:00", "6:30 pm"]).parsed.values, [0.25, 18.5 / 24])
    assert_array_equal(infer_cells(["1970-02", "Mar 1970", "04/1970"]).parsed.values, [31, 59, 90])
    assert_array_equal(infer_cells([25570.0, 25571.5], "Due date").parsed.values, [1, 2.5])
    typed = pl.Series([datetime(1970, 1, 2, 6, tzinfo=UTC)]).dt.convert_time_zone("Asia/Tokyo")
    assert_array_equal(infer_cells(typed).parsed.values, [1 + 15 / 24])
    with pytest.raises(ValueError, match="Row 4 has '2021-02-30'"):
        infer_cells(["2021-02-26", "2021-02-27", "2021-02-28", "2021-02-30"])


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "12"],
        ["3G", "4G", "5G"],
        ["1.2.10", "1.3.11"],
        ["1st", "2nd"],
        ["M", "F"],
        ["+", "-"],
    ],
)
def test_names_that_look_like_numbers_or_dates(cells):
    assert infer_cells(cells * 5).kind == "category"


@pytest.mark.parametrize("column", ["x1", "price"])
def test_words_among_numbers_count_as_missing_and_are_reported(column):
    frame = linear().astype(object)
    frame.loc[[3, 50, 60], column] = None
    expected = fit(write(frame))
    frame.loc[[3, 50, 60], column] = "pending", "see note", "pending"
    found = fit(write(frame))
    assert found["score"] == expected["score"] and found["columns"] == expected["columns"]
    assert found["rows_without_target"] == (3 if column == "price" else 0)
    assert (
        f"Row 5 has 'pending' in column '{column}'" in run("fit", "data.csv", "-t", "price").stdout
    )


@pytest.mark.parametrize("cell", ["about 12", "<0.5", "5k", "12%", "1.2.3"])
def test_text_that_may_hold_a_value_is_an_error_with_remedies(cell):
    frame = linear().astype(object)
    frame.loc[8, "x1"] = cell
    assert f"Row 10 has '{cell}' in column 'x1'" in error("fit", write(frame), "-t", "price")
    for remedy in ("--missing", cell), ("--number", "x1"):
        assert fit("data.csv", *remedy)["columns"][1]["details"] == "1 missing"
        assert len(predict("data.csv")) == len(frame)


def test_numbers_among_many_words_are_never_categories_in_silence():
    frame = linear().assign(children=np.resize(["0", "1", "2", "3+"], 200))
    summary = fit(write(frame))
    assert kinds(summary)["children"] == "category" and "'children'" in summary["notes"][0]
    assert "'3+'" in error("fit", "data.csv", "-t", "children")
    frame["x1"] = frame.x1.astype(object).where(frame.x0 > 0.5, "not measured")
    assert kinds(fit(write(frame)))["x1"] == "number"


def test_a_percentage_is_never_taken_for_a_bare_number():
    frame = linear()
    fit(write(frame.assign(x0=frame.x0.map("{:.2f}%".format))))
    message = error("predict", "model.rp", write(frame))
    assert "not a number in %" in message and "another unit" in message
    fit(write(frame))
    percentages = write(frame.assign(x0=frame.x0.map("{:.2%}".format)))
    assert "another unit" in error("predict", "model.rp", percentages)


def test_a_column_of_words_is_not_predicted_as_missing_numbers():
    fit(write(linear()))
    assert "'red'" in error("predict", "model.rp", write(linear().assign(x1="red")))


def test_columns_that_cannot_help_are_left_out_and_not_needed_later():
    n = 200
    extra = {
        "customerID": np.random.default_rng(0).permutation(n) + 5000,
        "name": [f"person {k}" for k in range(n)],
        "same": 3.5,
        "label": "a",
        "blank": None,
    }
    summary = fit(write(linear().assign(**extra).to_csv()))
    assert {name for name, kind in kinds(summary).items() if kind == "left out"} == {
        "column 1",
        *extra,
    }
    assert len(predict(write(linear()))) == n


def test_a_count_is_kept_and_a_repeated_id_is_a_category():
    frame = pd.DataFrame({"day": np.arange(1, 61), "store_id": np.resize([10, 30, 20], 60)})
    summary = fit(write(frame.assign(price=frame.day + 9.0 * (frame.store_id == 20))))
    assert kinds(summary) == {"day": "number", "store_id": "category", "price": "target"}
    assert summary["score"] > 0.999 and "counts the rows" in summary["notes"][0]


def test_whole_numbers_get_levels_only_with_enough_rows():
    def summary(n, *options):
        frame = linear(n).assign(hour=np.arange(n) % 12)
        return fit(write(frame.assign(price=frame.price + 10 * (frame.hour == 6))), *options)

    assert summary(1500)["score"] > 0.9 and summary(1500)["features"] == 3 + 1 + 12
    assert summary(300)["features"] == summary(1500, "--number", "hour")["features"] == 4
    assert summary(300, "--category", "hour")["score"] > 0.9


def test_missing_numbers_can_be_informative_and_sentinels_are_remembered():
    frame = linear()
    frame.loc[::4, ["x0", "price"]] = -999, 50
    frame.loc[::4, ["x1", "x2"]] = 0
    assert fit(write(frame), "--missing", "-999")["score"] > 0.99
    assert_allclose(predict("data.csv")[::4], 50, atol=0.5)


def test_an_unseen_category_counts_as_the_average_one():
    fit(write(houses()))
    rows = houses().iloc[[0] * 4].assign(agent=["007", "010", "120", "999"])
    found = predict(write(rows))
    assert found[3] == pytest.approx(found[:3].mean(), rel=1e-9) and np.ptp(found) > 1e4
    assert "'999'" in run("predict", "model.rp", "data.csv").stderr
