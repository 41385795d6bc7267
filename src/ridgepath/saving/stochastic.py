"""The records of an SGD run, and of a stream that can go on."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse

from ridgepath.estimators.stochastic_path import StochasticPath
from ridgepath.runtime.arrays import Array
from ridgepath.saving.fields import Fields, Record
from ridgepath.saving.options import SaveOptions
from ridgepath.stochastic.descent import Checkpoint, Descent, Position
from ridgepath.stochastic.ladders import Ladder, Options, get_full_scale
from ridgepath.stochastic.outcome import Outcome
from ridgepath.stochastic.preconditioner import Preconditioner
from ridgepath.stochastic.preparation import Setup
from ridgepath.stochastic.running_statistics import RunningStatistics
from ridgepath.stochastic.schedules import SCHEDULES
from ridgepath.stochastic.sketch import CovarianceSketch
from ridgepath.stochastic.stream import OPENING_ROWS, Stream


def to_record(model: Any, options: SaveOptions) -> Record:
    has_path = options.keep_path and model.path_ is not None
    outcome = model._fitted_outcome if has_path else model._fitted_outcome.without_path()
    run = _run_to_record(outcome) | {"type": model.path_.dtype.name if has_path else None}
    stream = getattr(model, "_fitted_stream", None)
    if stream is None or not options.should_keep_stream(disclosure := stream.find_disclosure()):
        return {"run": run, "stream": None}
    if stream.needs_opening_rows:
        options.warn_about_rows(disclosure)
    elif not options.keep_rows:
        stream = stream.without_rows()
    return {"run": run, "stream": _stream_to_record(stream if has_path else stream.without_path())}


def restore_run(model: Any, fields: Fields, count: int) -> None:
    given = fields.child("run")
    run = model._fitted_outcome = _read_run(given, model._fitted_centre, count)
    model.path_ = None
    if given.has("type"):
        dtype = np.dtype(given.option("type", ("float32", "float64")))
        model.path_ = StochasticPath(run, dtype, model._fitted_flat)
    if not fields.has("coef"):
        fields.refuse("coef", "an array")
    if fields.has("stream"):
        model._fitted_stream = _read_stream(fields.child("stream"), run)


def _run_to_record(outcome: Outcome) -> Record:
    options = outcome.setup.options
    return {
        "options": {
            "step_sizes": None if options.step_sizes is None else np.array(options.step_sizes),
            "schedule": options.schedule,
            "decay": options.decay,
            "penalty": options.penalty,
            "fit_intercept": options.fit_intercept,
            "standardize": options.standardize,
        },
        "setup": _setup_to_record(outcome.setup),
        "checkpoints": _checkpoints_to_record(outcome.checkpoints),
        "chosen": int(outcome.chosen),
        "total_weight": float(outcome.total_weight),
        "epochs": int(outcome.n_epochs),
        "errors": outcome.errors,
        "variance": outcome.variance,
        "needs_revision": bool(outcome.needs_revision),
        "rare_columns": outcome.rare_columns,
    }


def _read_run(fields: Fields, centre: Array, count: int) -> Outcome:
    given, p = fields.child("options"), len(centre)
    options = Options(
        tuple(given.doubles("step_sizes", None).tolist()) if given.has("step_sizes") else None,
        given.option("schedule", SCHEDULES),
        given.number("decay"),
        given.number("penalty"),
        given.flag("fit_intercept"),
        given.flag("standardize") if given.has("standardize") else None,
    )
    setup = _read_setup(fields.child("setup"), options, count, p)
    if len(setup.steps) != 1:
        fields.child("setup").refuse("ladders", "one step size")
    points = _read_checkpoints(fields, (1, count, p), min_count=1)
    outcome = Outcome(
        setup,
        points,
        fields.integer("chosen", 0, len(points) - 1),
        fields.positive("total_weight"),
        fields.integer("epochs"),
        fields.optional("errors", (len(points),)),
    )
    if fields.version == 1:
        setup = replace(setup, centre=centre, y_centre=fields.doubles("y_means", count))
        return replace(outcome, setup=setup)
    return replace(
        outcome,
        variance=_read_optional_vector(fields, "variance", p),
        needs_revision=fields.flag("needs_revision"),
        rare_columns=fields.optional("rare_columns", (p,), kinds="b"),
    )


def _stream_to_record(stream: Stream) -> Record:
    if stream.descent is None:
        assert stream.opening is not None
        return {"opening": dict(zip(("X", "y", "weights"), stream.opening))}
    position = stream.descent.position()
    candidates = len(position.iterates)
    return {
        "opening": None,
        "setup": _setup_to_record(position.setup),
        "steps": int(position.steps),
        "start_steps": int(stream.start_steps),
        "centered_steps": int(stream.centred_steps),
        "entry_counts": stream.entry_counts,
        "mass": position.mass,
        "y_total": position.y_total,
        "iterates": position.iterates,
        "total": position.total,
        "marks": [{"steps": int(step), "total": total} for step, total in position.sums.items()],
        "checkpoints": _checkpoints_to_record(stream.history),
        "weight": float(stream.weight),
        "y_squares": float(stream.y_squares),
        "recent_errors": stream.recent + np.zeros(candidates),
        "older_errors": stream.older + np.zeros(candidates),
        "latest_errors": stream.latest + np.zeros((2, candidates)),
        "latest_count": float(stream.latest_count),
        "statistics": stream.statistics
        and vars(stream.statistics) | {"sketch": dict(vars(stream.statistics.sketch))},
    }


def _read_stream(fields: Fields, run: Outcome) -> Stream:
    stream, (p, count) = Stream(run.setup.options), map(len, run.setup.centres)
    if fields.has("opening"):
        opening = fields.child("opening")
        X = opening.array("X", (None, p), kinds="biuf", sparse=True)
        if not 0 < (n := X.shape[0]) < OPENING_ROWS:
            opening.refuse("X", f"fewer than {OPENING_ROWS} rows")
        X = X.tocsr() if scipy.sparse.issparse(X) else X
        stream.opening = X, opening.doubles("y", n, count), opening.doubles("weights", n)
        return stream

    setup = _read_setup(fields.child("setup"), stream.options, count, p)
    shape, steps = (len(setup.steps), count, p), fields.integer("steps", 1)
    position = Position(
        setup,
        steps,
        fields.positive("mass") if stream.options.fit_intercept else None,
        fields.doubles("y_total", count),
        fields.doubles("iterates", *shape),
        {m.integer("steps", 1): m.doubles("total", *shape) for m in fields.children("marks", 0)},
        fields.doubles("total", *shape) if stream.options.schedule == "average" else None,
    )
    stream.descent, stream.history = Descent.at(position), _read_checkpoints(fields, shape, 0)
    stream.weight, stream.y_squares = fields.positive("weight"), fields.number("y_squares")
    stream.recent = fields.doubles("recent_errors", shape[0])
    stream.older = fields.doubles("older_errors", shape[0])
    if fields.version == 1:
        stream.entry_counts = np.full(p, 2, np.uint8)  # unknown
        if fields.has("census"):
            stream.statistics = _migrate_census(fields.child("census"), setup, steps)
        return stream
    stream.entry_counts = fields.array("entry_counts", (p,), kinds="u").astype(np.uint8)
    stream.start_steps = fields.integer("start_steps", 0, steps)
    stream.centred_steps = fields.integer("centered_steps", 0, steps)
    stream.latest = fields.doubles("latest_errors", 2, shape[0])
    stream.latest_count = fields.number("latest_count")
    if fields.has("statistics"):
        stream.statistics = _read_statistics(fields.child("statistics"), setup)
    return stream


def _migrate_census(fields: Fields, setup: Setup, steps: int) -> RunningStatistics:
    """Version 1 has the column moments, and a sample of rows that is no longer used."""
    p = len(setup.centre)
    statistics = replace(
        RunningStatistics.create(setup, np.zeros(p), np.zeros(p), steps),
        origin=fields.doubles("origin", p),
        unit=fields.positive("unit"),
        sums=fields.doubles("sums", 2, p),
        mass=fields.positive("mass"),
        max_weight=fields.positive("heaviest"),
    )
    variance = statistics.compute_variance(setup.options)
    sketch = RunningStatistics.create(setup, variance, np.zeros(p)).sketch
    return replace(statistics, revised_variance=variance, sketch=sketch)


def _read_statistics(fields: Fields, setup: Setup) -> RunningStatistics:
    p, norms = len(setup.centre), fields.doubles("norms", len(setup.ladders), None)
    count = fields.integer("count", 1)
    return RunningStatistics(
        origin=fields.doubles("origin", p),
        unit=fields.positive("unit"),
        sums=fields.doubles("sums", 2, p),
        count=count,
        mass=fields.positive("mass"),
        max_weight=fields.positive("max_weight"),
        sketch=_read_sketch(fields.child("sketch"), p),
        norms=norms,
        norm_weights=fields.doubles("norm_weights", norms.shape[1]),
        non_zeros=fields.doubles("non_zeros", p),
        sample_count=fields.integer("sample_count"),
        revised_count=fields.integer("revised_count", 0, count),
        revised_variance=fields.doubles("revised_variance", p),
        is_frozen=fields.flag("is_frozen"),
    )


def _read_sketch(fields: Fields, n_features: int) -> CovarianceSketch:
    columns = _read_columns(fields, n_features)
    test_matrix = fields.doubles("test_matrix", len(columns), None)
    if test_matrix.shape[1] > len(columns):
        fields.refuse("test_matrix", "no wider than it is tall")
    return CovarianceSketch(
        columns=columns,
        origin=fields.doubles("origin", n_features),
        test_matrix=test_matrix,
        product=fields.doubles("product", *test_matrix.shape),
        diagonal=fields.doubles("diagonal", len(columns)),
        pending=fields.doubles("pending", len(columns)),
        pending_count=fields.integer("pending_count"),
        group_count=fields.integer("group_count"),
        mass=fields.number("mass"),
    )


def _read_columns(fields: Fields, n_features: int) -> Array:
    columns = fields.array("columns", (None,), kinds="iu").astype(np.intp)
    if (np.diff(columns, prepend=-1, append=n_features) <= 0).any():
        fields.refuse("columns", f"ascending indices below {n_features}")
    return columns


def _read_optional_vector(fields: Fields, name: str, length: int) -> Array | None:
    return fields.doubles(name, length) if fields.has(name) else None


def _setup_to_record(setup: Setup) -> Record:
    return {
        "ladders": [_ladder_to_record(ladder) for ladder in setup.ladders],
        "centre": setup.centre,
        "y_centre": setup.y_centre,
        "y_variance": float(setup.y_variance),
        "mean_weight": float(setup.mean_weight),
        "shift": setup.shift,
    }


def _read_setup(fields: Fields, options: Options, count: int, n_features: int) -> Setup:
    return Setup(
        options,
        [_read_ladder(each, n_features) for each in fields.children("ladders")],
        fields.doubles("centre", n_features),
        fields.doubles("y_centre", count),
        fields.number("y_variance"),
        fields.positive("mean_weight"),
        _read_optional_vector(fields, "shift", n_features),
    )


def _ladder_to_record(ladder: Ladder) -> Record:
    preconditioner = ladder.preconditioner and {
        "columns": ladder.preconditioner.columns,
        "basis": ladder.preconditioner.basis,
        "damping": ladder.preconditioner.damping,
        "time": float(ladder.preconditioner.time),
    }
    return {"scale": ladder.scale, "step_sizes": ladder.steps, "preconditioner": preconditioner}


def _read_ladder(fields: Fields, n_features: int) -> Ladder:
    scale = _read_optional_vector(fields, "scale", n_features)
    steps = fields.doubles("step_sizes", None)
    if not len(steps):
        fields.refuse("step_sizes", "one or more numbers")
    if fields.version == 1 or not fields.has("preconditioner"):
        return Ladder(scale, steps)
    given = fields.child("preconditioner")
    columns, damping = _read_columns(given, n_features), given.doubles("damping", None)
    if not 0 < len(damping) <= len(columns):
        given.refuse("damping", f"1 to {len(columns)} numbers")
    basis = given.doubles("basis", len(columns), len(damping))
    full_scale = get_full_scale(scale, n_features)
    return Ladder(
        scale, steps, Preconditioner(columns, basis, damping, full_scale, given.positive("time"))
    )


def _checkpoints_to_record(points: list[Checkpoint]) -> list[Record]:
    return [{"steps": int(p.steps), "clock": float(p.clock), "coef": p.coef} for p in points]


def _read_checkpoints(
    fields: Fields, shape: tuple[int, int, int], min_count: int
) -> list[Checkpoint]:
    return [
        Checkpoint(each.integer("steps"), each.number("clock"), each.doubles("coef", *shape))
        for each in fields.children("checkpoints", min_count)
    ]
