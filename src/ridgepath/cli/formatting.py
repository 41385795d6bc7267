"""Text and JSON that ``fit`` and ``compare`` share."""

from typing import Any

from ridgepath.cli.validation import Estimate
from ridgepath.tables.diagnostics import format_count
from ridgepath.tables.problem import Problem

METHOD_NAMES = {
    "ridge": "ridge",
    "gf": "gradient flow",
    "gd": "gradient descent",
    "cg": "conjugate gradients",
    "sgd": "SGD",
}


def format_number(value: float, digits: int = 4, sign: str = "") -> str:
    """``digits`` significant digits, with no exponent below 1e12."""
    rounded = float(f"{value:.{digits}g}")
    whole = 10**digits <= abs(rounded) < 1e12
    return f"{rounded:{sign},.0f}" if whole else f"{value:{sign},.{digits}g}"


def format_estimate(estimate: Estimate, fixed: str = "") -> str:
    if fixed:
        return f"{estimate.value:{fixed}} ± {estimate.standard_error:{fixed}}"
    return f"{format_number(estimate.value)} ± {format_number(estimate.standard_error, 2)}"


def describe_data(source: str, problem: Problem) -> str:
    rows, features = problem.X.shape
    unlabeled = problem.rows_without_target
    left_out = f" ({format_count(unlabeled, 'more row')} lacked a target)" if unlabeled else ""
    return f"{source}: {format_count(rows, 'row')}, {format_count(features, 'feature')}{left_out}"


def create_data_record(source: str, problem: Problem, notes: list[str]) -> dict[str, Any]:
    return {
        "file": source,
        "task": "classification" if problem.is_classification else "regression",
        "targets": problem.target_names,
        "rows_read": problem.rows_read,
        "rows_without_target": problem.rows_without_target,
        "rows": problem.X.shape[0],
        "features": problem.X.shape[1],
        "columns": [
            {"name": name, "kind": kind, "details": details}
            for name, (kind, details) in problem.column_roles.items()
        ],
        "notes": notes,
    }
