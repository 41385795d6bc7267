"""The model and the score that ``fit`` and ``compare`` report, against independent references."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from commands import error, fit, houses, linear, predict, predicted_rows, run, write
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.datasets import dump_svmlight_file, load_iris
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold, LeaveOneOut, TimeSeriesSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from ridgepath import PathClassifier, PathRegressor, StochasticRegressor
from ridgepath.cli.steps import count_steps_to_stop
from ridgepath.saving import load, save
from ridgepath.tables import ReadOptions, TableModel, model, spill
from ridgepath.tables.io import arrow, delimited

REAL = Path(__file__).resolve().parents[3] / "shared" / "data" / "csv"


@pytest.mark.parametrize(
    ("name", "target", "dropped", "codes"),
    [
        ("ames", "SalePrice", [], []),
        ("california_housing", "median_house_value", [], []),
        ("bike_sharing_hour", "cnt", [], []),
        ("bike_sharing_hour", "cnt", ["casual", "registered", "dteday"], ["hr", "mnth", "season"]),
        ("winequality-red", "quality", [], []),
        ("winequality-white", "quality", [], []),
    ],
)
def test_real_files_score_as_well_as_a_careful_pipeline(name, target, dropped, codes):
    if not (file := REAL / f"{name}.csv").exists():
        pytest.skip(f"the data set {name} is not installed")
    options = ["--drop", ",".join(dropped)] * bool(dropped)
    header, *lines = file.read_text().splitlines(keepends=True)
    held = np.random.default_rng(0).random(len(lines)) < 0.25
    for part, mask in {"train.csv": ~held, "test.csv": held}.items():
        write(header + "".join(np.array(lines)[mask]), part)
    frame = pd.read_csv(file, sep=";" if "wine" in name else ",").drop(columns=dropped)
    y = frame.pop(target)
    numbers = [*frame.drop(columns=codes).select_dtypes("number")]
    peer = make_pipeline(
        make_column_transformer(
            (make_pipeline(SimpleImputer(), StandardScaler()), numbers),
            remainder=OneHotEncoder(handle_unknown="ignore"),
            sparse_threshold=0,
        ),
        RidgeCV(np.logspace(-3, 6, 20), gcv_mode="eigen"),
    ).fit(frame[~held], y[~held])
    fit("train.csv", *options, target=target)
    assert r2_score(y[held], predict("test.csv")) > peer.score(frame[held], y[held]) - 0.01
    whole = fit(file, *options, target=target)
    assert whole["rows"] == len(frame)
    copied = any("'registered', 'casual'" in note for note in whole["notes"])
    assert copied == ("casual" in frame)


def design(frame):
    return StandardScaler().fit_transform(frame.filter(regex=r"^x\d")), frame.price.to_numpy(
        copy=True
    )


def test_the_model_score_and_effects_are_those_of_ridge_on_standardized_columns():
    frame = linear(60, noise=4).assign(x1=lambda frame: 1e6 + 1000 * frame.x1)
    summary, (X, y) = fit(write(frame), "--method", "ridge"), design(frame)
    ridge = Ridge(summary["alpha"]).fit(X, y)
    assert_allclose(predict("data.csv"), ridge.predict(X), atol=1e-9)
    assert summary["validation"] == "leave-one-out"
    held_out = cross_val_predict(make_pipeline(StandardScaler(), ridge), X, y, cv=LeaveOneOut())
    assert summary["score"] == pytest.approx(r2_score(y, held_out))
    effects = {effect["name"]: effect for effect in summary["effects"]["price"]}
    assert_allclose([effects[f"x{j}"]["effect"] for j in range(3)], ridge.coef_)
    assert effects["x1"]["per_unit"] == pytest.approx(ridge.coef_[1] / frame.x1.std(ddof=0))


def test_the_score_is_unbiased_and_its_standard_error_is_its_spread():
    found = [fit(write(linear(150, noise=3, seed=seed))) for seed in range(40)]
    scores = np.array([summary["score"] for summary in found])
    attainable = 1 - 9 * (1 + 4 / 150) / (14 + 9)
    assert abs(scores.mean() - attainable) < 2.5 * scores.std() / np.sqrt(len(scores))
    assert 0.75 < np.mean([summary["standard_error"] for summary in found]) / scores.std() < 1.3


def test_held_out_rows_do_not_set_the_scales_and_indicators_stay_unscaled():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_cauchy((80, 6))).add_prefix("x")
    frame = frame.assign(city=rng.choice([*"abc"], 80), site=np.arange(80) % 4 + 10)
    frame["price"] = frame.x0.clip(-3, 3) + (frame.city == "a") + rng.standard_normal(80)
    summary = fit(write(frame), "--groups", "site", "--folds", 4, "--method", "ridge")
    columns = (StandardScaler(), [f"x{j}" for j in range(6)]), (OneHotEncoder(), ["city"])
    ridge = make_pipeline(make_column_transformer(*columns), Ridge(summary["alpha"]))
    held_out = cross_val_predict(ridge, frame, frame.price, groups=frame.site, cv=GroupKFold(4))
    assert summary["score"] == pytest.approx(r2_score(frame.price, held_out))


def test_weights_and_groups():
    frame = linear(90).assign(w=np.arange(90) % 4, site=[f"s{k // 9}" for k in range(90)])
    options = "--weights", "w", "--groups", "site", "--method", "ridge", "--folds", 3
    summary, used = fit(write(frame), *options), frame[frame.w > 0]
    (X, y), w, ridge = design(used), used.w.to_numpy(), Ridge(summary["alpha"])
    ridge = make_pipeline(StandardScaler(), ridge)
    weights = {"standardscaler__sample_weight": w, "ridge__sample_weight": w}
    assert_allclose(predict(write(used.filter(like="x"))), ridge.fit(X, y, **weights).predict(X))
    splits = GroupKFold(3).split(X, groups=used.site)
    held_out = cross_val_predict(ridge, X, y, cv=splits, params=weights)
    assert summary["score"] == pytest.approx(r2_score(y, held_out, sample_weight=w))
    frame.loc[4, "w"] = -1
    assert "Row 6 has -1" in error("fit", write(frame), "-t", "price", *options)


def test_repeats_within_a_group_do_not_shrink_the_standard_error():
    frame = linear(60, noise=3).assign(site=np.arange(60))
    once, often = (fit(write(f), "--groups", "site") for f in (frame, pd.concat([frame] * 9)))
    assert often["standard_error"] == pytest.approx(once["standard_error"], rel=0.1)


def test_time_ordered_rows_are_scored_on_the_future():
    frame = linear(120)
    frame["x3"] = np.arange(120) / 7
    summary, (X, y) = fit(write(frame), "--time-ordered", "--method", "ridge"), design(frame)
    ridge = make_pipeline(StandardScaler(), Ridge(summary["alpha"]))
    splits = TimeSeriesSplit(5).split(X)
    future = np.concatenate([ridge.fit(X[a], y[a]).predict(X[b]) for a, b in splits])
    assert summary["score"] == pytest.approx(r2_score(y[20:], future))
    shuffled = fit(write(frame.sample(frac=1, random_state=0)), "--time", "x3", "--method", "ridge")
    assert shuffled["score"] == pytest.approx(summary["score"])


def test_several_targets():
    frame = linear().assign(other=lambda frame: 1000 * frame.x0)
    frame.loc[3, "other"] = None
    summary = fit(write(frame), "-t", "other")
    assert summary["rows_without_target"] == 1 and summary["scores"]["other"]["r2"]["value"] > 0.999
    header, *rows = predicted_rows("data.csv")
    assert header == ["prediction_price", "prediction_other"]
    assert_allclose(np.array(rows, float)[:, 1], 1000 * frame.x0, atol=0.01)
    assert "other" in run("fit", "data.csv", "-t", "price,other", "--report", "page.html").stdout


@pytest.mark.parametrize(
    ("labels", "options"),
    [(["None", "mild", "severe"], []), (["EU", "NA", "AS"], []), ([10, 2, -1], ["--classify"])],
)
def test_classification_is_the_library_s(labels, options):
    X, codes = load_iris(return_X_y=True)
    y = np.array(labels)[codes]
    summary = fit(write(pd.DataFrame(X).add_prefix("x").assign(price=y)), *options)
    X = StandardScaler().fit_transform(X)
    library = PathClassifier(standardize=True, store_predictions=True).fit(X, y)
    assert summary["classes"] == sorted(labels) and summary["rows"] == 150
    right = library.classes_[library.cv_predictions_.argmax(axis=1)] == y
    assert summary["score"] == pytest.approx(right.mean())
    assert summary["standard_error"] == pytest.approx(right.std(ddof=1) / np.sqrt(150))
    header, *rows = predicted_rows("data.csv", "--probabilities")
    assert header[1:] == [f"probability_{label}" for label in sorted(labels)]
    assert [row[0] for row in rows] == [str(label) for label in library.predict(X)]
    assert_allclose(np.array(rows)[:, 1:].astype(float), library.predict_proba(X), atol=1e-6)


def many_categories(n=3000):
    rng = np.random.default_rng(0)
    shop = rng.integers(0, 1200, n)
    frame = linear(n).assign(shop=[f"shop {k}" for k in shop])
    return frame.assign(price=frame.price + 3 * rng.standard_normal(1200)[shop])


def test_many_categories_are_sparse():
    frame = many_categories()
    summary, table_model = fit(write(frame), "--method", "ridge"), load("model.rp")
    X = table_model.encode("data.csv", ReadOptions()).X
    dummies = pd.get_dummies(frame.shop).loc[:, lambda dummies: dummies.sum() > 1]
    assert scipy.sparse.issparse(X)
    assert_allclose(X.toarray(), np.column_stack([design(frame)[0], dummies]), atol=1e-12)
    assert table_model.feature_names[3:] == [f"shop = {name}" for name in dummies]
    assert summary["score"] > fit("data.csv", "--drop", "shop")["score"] + 0.15


@pytest.mark.parametrize(
    ("name", "frame", "target", "options"),
    [
        ("a.csv", houses(400), "price", ["--weights", "rooms", "--time", "sold on"]),
        ("a.parquet", houses(400), "city", ["--groups", "agent"]),
        ("a.csv", many_categories(), "price", ["--folds", 3]),
    ],
)
def test_data_beyond_memory_give_the_same_model(name, frame, target, options, monkeypatch):
    write(frame, "a.csv")
    pl.read_csv("a.csv").write_parquet("a.parquet")
    expected, rows = fit(name, *options, target=target), predicted_rows(name)
    monkeypatch.setattr(spill, "MEMORY_FRACTION", 0)
    monkeypatch.setattr(delimited, "HEAD_BYTES", 5000)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 20000)
    monkeypatch.setattr(arrow, "BATCH_CELLS", 1000)
    monkeypatch.setattr(model, "BATCH_CELLS", 2000)
    found = fit(name, *options, target=target)
    assert found["columns"] == expected["columns"]
    assert found["score"] == pytest.approx(expected["score"], abs=1e-6)
    if target == "city":
        assert predicted_rows(name) == rows
    else:
        assert_allclose(predict(name), np.array(rows[1:], float)[:, 0], rtol=1e-6, atol=1e-6)
    X, frame, _ = load("model.rp").encode(name, ReadOptions())
    assert frame.spill.has_spilled and (scipy.sparse.issparse(X) or isinstance(X, np.memmap))


@pytest.mark.parametrize("kind", ["npz", "sparse", "svmlight", "npy", "two npy"])
def test_a_matrix_file_gives_the_library_s_model(kind):
    X, y = design(linear(80, 6))
    X[X < 0] = 0
    file, options = "data.npz", []
    if kind == "npz":
        np.savez(file, X=X, y=y)
    elif kind == "sparse":
        scipy.sparse.save_npz(file, scipy.sparse.csc_array(X))
        with zipfile.ZipFile(file, "a") as archive, archive.open("y.npy", "w") as member:
            np.save(member, y)
    elif kind == "svmlight":
        dump_svmlight_file(X, y, file := "data.txt", zero_based=False, comment="rows")
    else:
        np.save(file := "data.npy", X if kind == "two npy" else np.column_stack([X, y]))
        np.save("y.npy", y)
        options = ["--target", "y.npy" if kind == "two npy" else "-1"]
    (effects,) = fit(file, *options, target=None)["effects"].values()
    library = PathRegressor().fit(X, y)
    expected, ranked = library.predict(X), np.argsort(-abs(library.coef_) * X.std(axis=0))
    assert [effect["name"] for effect in effects[:6]] == [f"column {j + 1}" for j in ranked]
    assert_allclose(predict(file), expected, atol=1e-8)
    if kind == "svmlight":  # a file need not reach the last index, and may pass it
        assert_allclose(predict(write("0 2:1\n")), predict(write("0 2:1 99:5\n")))
    else:
        assert_allclose(load("model.rp").predict(X), expected, atol=1e-8)
        np.save("narrow.npy", X[:, :3])
        assert "3 columns" in error("predict", "model.rp", "narrow.npy")


def test_an_npz_file_names_its_columns_and_holds_its_groups():
    X, y = design(linear(80))
    y[5] = np.nan
    np.savez("a.npz", X=X, y=y, cage=np.arange(80) // 4, feature_names=["a", "b", "c"])
    summary = fit("a.npz", "--groups", "cage", "--drop", "a", target=None)
    assert [effect["name"] for effect in summary["effects"]["y"]] == ["c", "b"]
    assert summary["rows_without_target"] == 1 and "groups" in summary["validation"]
    assert len(predict("a.npz")) == 80


def test_a_model_from_the_library_predicts_from_the_command_line():
    frame = linear()
    library = PathRegressor().fit(frame.drop(columns="price"), frame.price)
    save(library, "model.rp")
    assert_allclose(predict(write(frame.iloc[:, ::-1])), library.predict(frame.iloc[:, :3]))
    assert "Row 2 has no number" in error("predict", "model.rp", write("x0,x1,x2\n1,,3\n"))


def test_a_saved_model_does_not_grow_with_the_rows():
    sizes = []
    for rows in 10, 200:
        rng = np.random.default_rng(0)
        np.savez("a.npz", X=rng.standard_normal((rows, 2000)), y=rng.standard_normal(rows))
        fit("a.npz", "--folds", 3, target=None)
        with zipfile.ZipFile("model.rp") as archive:
            sizes.append(sum(member.file_size for member in archive.infolist()))
    assert max(sizes) < 4 * 8 * 2000 and sizes[1] < sizes[0] + 1500


def test_a_record_with_any_invalid_entry_is_refused():
    fit(write(houses()))
    whole = load("model.rp")
    record = json.loads(json.dumps(whole.to_record()))
    assert TableModel.from_record(record, whole.estimator).schema == whole.schema
    columns = record["encoding"]["columns"]
    for entry in record, record["encoding"], *columns:
        for name, value in entry.items():
            for wrong in None, [[1]], float("nan"):
                entry[name] = wrong
                with pytest.raises(ValueError, match="table's"):
                    TableModel.from_record(record, whole.estimator)
            entry[name] = value
    columns.pop()
    with pytest.raises(ValueError, match="do not match"):
        TableModel.from_record(record, whole.estimator)


def test_compare_tunes_each_method_within_the_same_folds():
    frame = linear(150, 8, noise=4).assign(site=np.arange(150) // 5 + 10)
    arguments = "compare", write(frame), "-t", "price", "--groups", "site"
    found = {row["method"]: row for row in json.loads(run(*arguments, "--json").stdout)["methods"]}
    assert [*found] == ["ridge", "gf", "gd", "cg", "sgd"]
    (X, y), site, losses = design(frame), frame.site.to_numpy(), {}
    for method in "ridge", "gf", "gd", "cg":
        losses[method] = np.empty(150)
        for a, b in GroupKFold(5).split(X, groups=site):
            tuned = PathRegressor(method, cv=5, standardize=True).fit(X[a], y[a], groups=site[a])
            losses[method][b] = (tuned.predict(X[b]) - y[b]) ** 2
        assert found[method]["error"]["value"] == pytest.approx(losses[method].mean())
    losses["sgd"] = np.empty(150)
    for a, b in GroupKFold(5).split(X, groups=site):
        scaler = StandardScaler(with_mean=False)
        tuned = make_pipeline(scaler, StochasticRegressor(standardize=False)).fit(X[a], y[a])
        losses["sgd"][b] = (tuned.predict(X[b]) - y[b]) ** 2
    best = min(found, key=lambda method: found[method]["error"]["value"])
    for method, loss in losses.items():
        by_group = (loss - losses[best]).reshape(30, 5).mean(axis=1)
        paired = by_group.std(ddof=1) / np.sqrt(30)
        assert found[method]["excess"]["standard_error"] == pytest.approx(paired, abs=1e-9)
    assert found["sgd"]["r2"]["value"] > found[best]["r2"]["value"] - 0.05
    assert 0 < found["sgd"]["steps"] <= found["sgd"]["passes"] and found["gf"]["steps"] is None
    assert "conjugate gradients" in run(*arguments).stdout


@pytest.mark.parametrize("target", [["garden"], ["price", "-t", "rooms"]])
def test_compare_takes_classes_and_several_targets(target):
    frame = houses(300).assign(ratio=lambda frame: frame.ratio + 9 * (frame.garden == "true"))
    found = json.loads(run("compare", write(frame), "-t", *target, "--json").stdout)
    assert all(row["r2"]["value"] > 0.3 for row in found["methods"])
    assert (found["methods"][0]["accuracy"] is None) == (target != ["garden"])


@pytest.mark.parametrize("method", ["gd", "cg"])
def test_the_steps_reported_are_the_first_that_reach_the_stop(method, engine):
    X, y = design(linear(200, 30, noise=60))
    X = X * np.geomspace(1, 0.1, 30)
    tuned = PathRegressor(method, cv=5, engine=engine).fit(X, y)
    steps, time = count_steps_to_stop(tuned, 200), 200 / tuned.alpha_
    assert steps > 1 and tuned.path_.time_at(steps - 1) < time <= tuned.path_.time_at(steps) * 1.001
