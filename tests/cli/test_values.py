"""Values that a reader can mistake: missing-value codes, bounds, local times and class names."""

import datetime
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from commands import error, fit, kinds, linear, predict, run, write
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from ridgepath.saving import load
from ridgepath.tables import ReadOptions, TableModel
from ridgepath.tables.missing_codes import find_missing_codes


def join_notes(summary):
    return " ".join(summary["notes"])


@pytest.mark.parametrize("column", ["x1", "price"])
@pytest.mark.parametrize("code", [-9, -200, -999, -999.9, -9999, 9999])
def test_a_missing_code_gives_the_model_of_blank_cells(code, column):
    frame = linear() + 20
    frame.loc[::10, column] = np.nan
    expected, predictions = fit(write(frame)), predict("data.csv")
    summary = fit(write(frame.fillna(code)))
    assert summary["score"] == expected["score"]
    assert f"has {code}," in join_notes(summary) and "20 cells" in join_notes(summary)
    assert_array_equal(predict("data.csv"), predictions)
    kept = fit("data.csv", "--not-missing", code)
    assert kept["rows"] == 200 and not kept["notes"] and kept["score"] < expected["score"] - 0.1
    assert "missing" not in run("predict", "model.rp", "data.csv").stderr


def test_a_missing_code_that_only_the_new_data_use_is_recognized():
    fit(write(frame := linear()))
    frame.loc[3, "x0"] = np.nan
    assert_array_equal(predict(write(frame)), predict(write(frame.fillna(-9999))))


@pytest.mark.parametrize("codes", [[-9, -8, -7], [98, 99], [-999, -888], [-7999], [-99.999]])
def test_a_family_of_missing_codes_gives_the_model_of_blank_cells(codes):
    frame = linear().assign(answer=np.resize([1.0, 2, 3, 4, 5, 2, 3], 200))
    frame.loc[::10, "answer"] = np.nan
    coded = frame.copy()
    coded.loc[::10, "answer"] = np.resize(codes, 20)
    expected = fit(write(frame))["score"]
    assert_array_equal(predict("data.csv"), predict(write(coded)))
    assert fit("data.csv")["score"] == expected


def test_a_missing_code_is_found_below_a_wide_range_with_negative_values():
    assert find_missing_codes(pl.Series([-9999.0, -9999, -1600, 200, 30_000])) == [-9999]


def test_an_integer_among_fixed_decimals_does_not_make_them_thousands():
    text = "x,price\n" + "".join(f"{x},{200 + 1.37 * x:.3f}\n" for x in range(1, 60)) + "0,200\n"
    fit(write(text))
    assert_allclose(predict("data.csv")[[0, -1]], [201.37, 200], atol=0.01)


def test_thousands_that_are_inferred_from_integers_get_a_note():
    summary = fit(write("x,price\n1,950\n2,1.230\n3,1.512\n4,1.790\n"))
    assert "'1.230' in column 'price', read as thousands" in join_notes(summary)


@pytest.mark.parametrize("name", ["Salary at hire date", "Spend since start date"])
def test_an_amount_at_a_date_is_no_date(name):
    frame = linear().assign(**{name: 30_000 + 97 * np.arange(200)})
    assert kinds(fit(write(frame)))[name] == "number"


def test_a_missing_code_is_no_class():
    frame = linear().assign(price=lambda frame: np.where(frame.price > 0, 2, 1))
    frame.loc[::10, "price"] = -9
    summary = fit(write(frame), "--classify")
    assert summary["classes"] == [1, 2] and summary["rows_without_target"] == 20


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.sampled_from([3, 10, 100, 1000]), st.integers(-2, 2))
def test_a_value_in_the_tail_of_its_column_is_no_missing_code(seed, scale, offset):
    values = np.random.default_rng(seed).normal(offset * scale, scale, 500).round()
    assert not find_missing_codes(pl.Series(np.tile(values, 2)))


@pytest.mark.parametrize(
    "levels",
    [
        [-9, 0, 9],
        [-200, -100, 0, 100],
        [9, 19, 49, 99],
        [0, -9],
        [-9, -7, -6, -5],
        [-99, -90, -80],
        [1, 2, 88],
    ],
)
def test_a_level_of_a_design_is_no_missing_code(levels):
    assert not find_missing_codes(pl.Series(levels * 10, dtype=pl.Float64))


def test_a_named_missing_value_matches_float32_and_other_spellings():
    frame = linear().astype({"x0": np.float32})
    frame.loc[::10, "x0"] = np.float32(-123.4)
    frame.to_parquet("data.parquet")
    write(frame.assign(x0=frame.x0.map("{:.2f} kg".format)))
    for file in "data.parquet", "data.csv":
        assert "20 missing" in fit(file, "--missing", "-123.4")["columns"][0]["details"]


def create_hourly_frame(offset_minutes):
    zone = datetime.timezone(datetime.timedelta(minutes=offset_minutes))
    times = pd.date_range("2023-01-02", periods=1000, freq="7h", tz=zone)
    return pd.DataFrame({"time": times, "price": 10.0 * (times.hour == 1) + times.day_of_week})


@pytest.mark.parametrize("offset_minutes", [-480, 330])
def test_a_time_with_an_offset_has_its_local_hour_in_every_format(offset_minutes):
    frame = create_hourly_frame(offset_minutes)
    fit(write(frame.assign(time=frame.time.dt.tz_localize(None))))
    frame.to_parquet("data.parquet")
    for data in write(frame), "data.parquet", frame:
        assert_allclose(load("model.rp").predict(data), frame.price, atol=0.01)


def test_a_record_without_the_keys_of_version_2_uses_utc():
    frame = create_hourly_frame(-480)
    fit(write(frame.assign(time=frame.time.dt.tz_convert(None))))
    model = load("model.rp")
    del (record := model.to_record())["encoding"]["legacy"]
    legacy = TableModel.from_record(record, model.estimator)
    for twin in legacy, TableModel.from_record(legacy.to_record(), model.estimator):
        assert_allclose(twin.predict(frame), frame.price, atol=0.01)


def test_a_version_1_model_reads_an_empty_extra_cell_as_a_trailing_separator():
    fit(write(frame := linear()))
    model = load("model.rp")
    del (record := model.to_record())["encoding"]["legacy"]
    header, body = frame.to_csv(index_label="obs", lineterminator="\n").split("\n", 1)
    file = write(header + "\n" + body.replace("\n", ",\n"))
    legacy = TableModel.from_record(record, model.estimator)
    assert_allclose(legacy.predict(file), model.predict(frame))


def test_time_splits_order_by_the_instant():
    frame = linear(120).assign(when=pd.date_range("2023-01-01", periods=120, freq="h", tz="UTC"))
    expected = fit(write(frame), "--time", "when", "--drop", "when")["score"]
    zones = np.resize(["Asia/Tokyo", "America/Lima"], 120)
    frame["when"] = [time.tz_convert(zone).isoformat() for time, zone in zip(frame.when, zones)]
    assert fit(write(frame), "--time", "when", "--drop", "when")["score"] == expected


def test_bounds_are_read_as_their_values():
    income = np.random.default_rng(0).integers(0, 300_000, 200).clip(12_500, 250_000)
    frame = pd.DataFrame({"income": income, "price": income / 1000})
    bounds = {12_500: "12,500-", 250_000: "250,000+"}
    summary = fit(write(frame.assign(income=frame.income.replace(bounds))))
    assert summary["score"] > 0.99999 and "'12,500-' was read as a bound" in join_notes(summary)
    assert_allclose(predict(write('income,price\n"12,500-",\n')), 12.5, rtol=1e-3)


@pytest.mark.parametrize("separator", ["\t", ",", ";", " "])
def test_points_that_group_thousands_are_recognized(separator):
    area = np.arange(500, 3000, 13)
    frame = pd.DataFrame({"area": [f"{a:,}".replace(",", ".") for a in area], "price": area * 2})
    assert fit(write(frame.to_csv(index=False, sep=separator)))["score"] > 0.99999
    assert_allclose(predict(write("area\n1500\n")), 3000, rtol=1e-4)


def test_points_that_may_group_thousands_get_a_message():
    rows = "1.234\t1\n2.345\t2\n3.456\t4\n"
    assert "--decimal" in join_notes(fit(write(f"area\tprice\n{rows}")))
    assert "--decimal" in error("fit", write(f"area\tprice\n{rows}950\t1\n"), "-t", "price")


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *(("year to date sales", "number"), ("SpendToDate", "number")),
        *(("due date amount", "number"), ("sales_date", "date"), ("Date of birth", "date")),
    ],
)
def test_only_the_name_of_a_date_makes_day_numbers_dates(name, kind):
    assert kinds(fit(write(linear().assign(**{name: 30000 + 97 * np.arange(200)}))))[name] == kind


@pytest.mark.parametrize(
    ("levels", "options"),
    [
        (["AA", "Aa", "aa"], []),
        (["AaBb", "AABB", "aabb", "Aabb"], []),
        (["R", "r"], []),
        (["mW", "MW", "kW"], ["--match-case", "type"]),
    ],
)
def test_letter_case_distinguishes_genotypes_and_named_columns(levels, options):
    codes = np.arange(120) % len(levels)
    fit(write(pd.DataFrame({"type": np.array(levels)[codes], "price": codes * 1.5})), *options)
    assert_allclose(predict("data.csv"), codes * 1.5, atol=0.01)


def test_the_class_na_is_kept_among_region_codes_and_otherwise_reported():
    frame = linear(150).assign(price=np.resize(["NA", "EMEA", "APAC"], 150))
    assert fit(write(frame))["classes"] == ["APAC", "EMEA", "NA"]
    assert fit("data.csv", "--missing", "NA")["rows"] == 100
    summary = fit(write(frame.replace({"EMEA": "good", "APAC": "bad"})))
    assert summary["rows"] == 100 and "--not-missing" in join_notes(summary)
    assert fit("data.csv", "--not-missing", "NA")["classes"] == ["NA", "bad", "good"]


def test_the_category_na_differs_from_a_blank_among_country_codes():
    codes = np.arange(120) % 4
    frame = pd.DataFrame({"country": np.array(["NA", "", "ZA", "BW"])[codes], "price": codes * 1.5})
    fit(write(frame))
    assert_allclose(predict("data.csv"), frame.price, atol=0.01)


def test_each_column_has_one_effect_which_agrees_with_the_predictions():
    rng = np.random.default_rng(0)
    frame = linear(4000, 1).assign(hour=rng.integers(0, 24, 4000))
    frame["price"] += 3 * frame.hour - 40 * (frame.hour > 17) + 10 * (frame.hour < 3)
    frame.loc[::7, "x0"] = np.nan
    effects = {effect["name"]: effect for effect in fit(write(frame))["effects"]["price"]}
    by_hour = predict(write(pd.DataFrame({"x0": 0.0, "hour": range(24)})))
    assert [*effects] == ["hour", "x0"] and effects["x0"]["per_unit"] == pytest.approx(1, abs=0.1)
    assert (effects["hour"]["highest"], effects["hour"]["lowest"]) == ("17", "3")
    assert (by_hour.argmax(), by_hour.argmin()) == (17, 3)
    assert effects["hour"]["effect"] == pytest.approx(by_hour[frame.hour].std())


def test_predict_counts_missing_and_far_values_and_rejects_an_empty_column():
    fit(write(frame := linear()))
    assert run("predict", "model.rp", "data.csv").stderr == ""
    frame.loc[:2, "x0"], frame["x1"] = np.nan, 1e4 * (frame.x1 + 9)
    notes = run("predict", "model.rp", write(frame)).stderr
    assert "'x0' has no value in 3 of 200 rows" in notes
    assert "'x1' is far outside its training range in 200 rows" in notes
    empty = linear().assign(x2=np.nan)
    assert "'x2'" in (message := error("predict", "model.rp", write(empty)))
    assert "--allow-empty-columns" in message and len(predict("data.csv", "--allow-empty-columns"))
    with pytest.raises(ValueError, match="allow_empty_columns=True"):
        load("model.rp").predict(empty)
    with pytest.warns(UserWarning, match="'x2' has no value"):
        load("model.rp").predict(empty, ReadOptions(allow_empty_columns=True))


def test_a_column_that_was_nearly_empty_in_training_may_be_empty():
    fit(write(linear().assign(pool=["heated", "cold"] + [""] * 198)))
    assert len(predict(write(linear(50).assign(pool="")))) == 50


def test_accuracy_without_signal_is_near_chance():
    for seed in range(4):
        summary = fit(write(linear(60, 5, seed=seed).assign(price=["a", "b"] * 30)))
        assert 0.3 < summary["score"] < 0.7


def test_copies_are_held_out_together_with_given_folds_and_in_compare():
    frame = linear(40, 30).assign(price=np.random.default_rng(1).standard_normal(40))
    assert fit(write(pd.concat([frame] * 3)), "--folds", 4)["score"] < 0.2
    methods = json.loads(run("compare", "data.csv", "-t", "price", "--json").stdout)["methods"]
    assert max(method["r2"]["value"] for method in methods) < 0.2
