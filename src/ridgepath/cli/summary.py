"""The output of ``fit``: as text, as JSON, and as a report."""

from collections import Counter
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ridgepath.cli import terminal
from ridgepath.cli.effects import Effect
from ridgepath.cli.formatting import (
    METHOD_NAMES,
    create_data_record,
    describe_data,
    format_estimate,
    format_number,
)
from ridgepath.cli.steps import count_steps_to_stop
from ridgepath.cli.tuning import TuningResult
from ridgepath.tables.diagnostics import format_count
from ridgepath.tables.problem import Problem

_EFFECTS_SHOWN = 10
_OUTPUTS_SHOWN = 10
_NAMES_SHOWN = 100

Section = tuple[str, list[str], list[list[str]]]
"""A caption, a header and rows."""


@dataclass(frozen=True)
class Summary:
    source: str
    problem: Problem
    result: TuningResult
    notes: list[str]

    @property
    def estimator(self) -> Any:
        return self.result.model.estimator

    @property
    def has_several_targets(self) -> bool:
        return len(self.problem.target_names) > 1

    def _count_steps(self) -> float | None:
        return (
            None
            if self.has_several_targets
            else count_steps_to_stop(self.estimator, len(self.problem.y))
        )

    def get_facts(self) -> list[tuple[str, str]]:
        validation = ("Validation", self.result.validation)
        if self.has_several_targets:
            methods = Counter(METHOD_NAMES[name] for name in self.estimator.method_)
            chosen = ", ".join(
                f"{m} for {format_count(n, 'target')}" for m, n in methods.most_common()
            )
            return [("Chosen method", chosen), validation]
        (score,), steps = self.result.scores.values(), self._count_steps()
        if self.problem.is_classification:
            accuracy, baseline = format_estimate(score["accuracy"], ".3f"), score["commonest_class"]
            text = f"accuracy {accuracy} (always the commonest class: {baseline.value:.3f})"
        else:
            r2, rmse = format_estimate(score["r2"], ".3f"), format_estimate(score["rmse"])
            text = f"R² {r2}, RMSE {rmse}"
        after = f", after {format_count(int(steps), 'step')}" if steps else ""
        return [
            ("Chosen method", METHOD_NAMES[self.estimator.method_]),
            ("Stopped at", f"alpha {self.estimator.alpha_:.4g}{after}"),
            ("Held-out score", text),
            ("Validation", f"{self.result.validation}; ± is one standard error"),
        ]

    def _get_best_of_each_method(self) -> dict[str, dict[str, Any]]:
        return {
            name: {
                "alpha": curve.alphas[np.nanargmax(curve.scores, axis=0)].tolist(),
                "rmse": np.sqrt(np.abs(np.nanmax(curve.scores, axis=0))).tolist(),
            }
            for name, curve in self.estimator.cv_curves_.items()
        }

    def get_sections(self) -> list[Section]:
        sections: list[Section] = []
        if self.has_several_targets:
            each = zip(self.result.scores.items(), self.estimator.method_, self.estimator.alpha_)
            rows = [
                [
                    name,
                    METHOD_NAMES[m],
                    f"{a:.4g}",
                    format_estimate(s["r2"], ".3f"),
                    format_estimate(s["rmse"]),
                ]
                for (name, s), m, a in islice(each, _NAMES_SHOWN)
            ]
            if more := len(self.result.scores) - len(rows):
                rows.append([f"and {more:,} more", "see --json", "", "", ""])
            header = ["target", "method", "alpha", "R²", "RMSE"]
            sections.append(("Held-out scores (± is one standard error)", header, rows))
        elif len(best := self._get_best_of_each_method()) > 1:
            rows = [
                [METHOD_NAMES[m], f"{b['alpha']:.4g}", format_number(b["rmse"], 5)]
                for m, b in best.items()
            ]
            caption = (
                "Best of each method (ridge is chosen unless there is clear evidence against it)"
            )
            error = "RMSE on classes coded -1, +1" if self.problem.is_classification else "RMSE"
            sections.append((caption, ["method", "alpha", error], rows))
        effects = self.result.effects
        for name, ranked in list(effects.items())[:_OUTPUTS_SHOWN]:
            what = f"the score of class {name}" if self.problem.is_classification else name
            shown = ranked[: _EFFECTS_SHOWN if len(effects) == 1 else 5]
            caption = f"Largest effects (change in {what} for one standard deviation)"
            sections.append((caption, ["column", "effect", ""], [*map(_format_effect, shown)]))
        return sections

    def _get_column_rows(self) -> list[list[str]]:
        together: dict[str, list[str]] = {}
        for name, (kind, details) in self.problem.column_roles.items():
            together.setdefault(kind, []).append(f"{name} ({details})" if details else name)
        rows = []
        for kind, names in together.items():
            more = f" and {len(names) - _NAMES_SHOWN:,} more" * (len(names) > _NAMES_SHOWN)
            rows.append([kind, ", ".join(names[:_NAMES_SHOWN]) + more])
        return sorted(rows, key=lambda row: (row[0] == "left out", row[0] != "target", row[0]))

    def _get_columns_caption(self) -> str:
        has_missing = any(
            details.endswith("missing") for _, details in self.problem.column_roles.values()
        )
        filled = " (missing cells are marked by a feature, and numbers filled with their mean)"
        return "Columns" + filled * has_missing

    def print_text(self) -> None:
        data = describe_data(self.source, self.problem)
        terminal.print_line(f"{data}; tuned in {self.result.seconds:.3f} s")
        terminal.print_line()
        terminal.print_line(self._get_columns_caption())
        terminal.print_table(None, self._get_column_rows())
        terminal.print_line()
        terminal.print_table(None, self.get_facts(), indent=0)
        for caption, header, rows in self.get_sections():
            terminal.print_line()
            terminal.print_line(caption)
            terminal.print_table(header, rows)
        if self.notes:
            terminal.print_line()
            terminal.print_notes(self.notes)

    def to_record(self) -> dict[str, Any]:
        estimator, problem = self.estimator, self.problem
        scores = {
            target: {name: asdict(estimate) for name, estimate in measures.items()}
            for target, measures in self.result.scores.items()
        }
        metric = "accuracy" if problem.is_classification else "r2"
        headline = [measures[metric] for measures in self.result.scores.values()]
        return create_data_record(self.source, problem, self.notes) | {
            "classes": estimator.classes_.tolist() if problem.is_classification else None,
            "method": np.asarray(estimator.method_).tolist(),
            "alpha": np.asarray(estimator.alpha_).tolist(),
            "steps": self._count_steps(),
            "validation": self.result.validation,
            "metric": metric,
            "score": float(np.mean([estimate.value for estimate in headline])),
            # For several targets that is an upper bound, whatever their correlations.
            "standard_error": float(np.mean([estimate.standard_error for estimate in headline])),
            "scores": scores,
            "best_of_each_method": self._get_best_of_each_method(),
            "effects": {name: [*map(asdict, each)] for name, each in self.result.effects.items()},
            "seconds": self.result.seconds,
        }

    def write_report(self, path: Path) -> None:
        from ridgepath.report import write_report

        problem, tables = self.problem, self.get_sections()
        tables.append((self._get_columns_caption(), ["kind", "columns"], self._get_column_rows()))
        name, targets = Path(self.source).name, problem.target_names
        write_report(
            path,
            title=f"A model of {', '.join(targets[:3])}{' and more' * (len(targets) > 3)}",
            facts=[("Data", describe_data(name, problem)), *self.get_facts()],
            tables=tables,
            model=self.estimator,
            X=problem.X,
            feature_names=self.result.model.feature_names,
            truth=problem.y,
            held_out=self.estimator.cv_predictions_,
            target_names=problem.target_names,
            sample_weight=problem.weights,
            notes=self.notes,
        )


def _format_effect(effect: Effect) -> list[str]:
    if effect.per_unit is None:
        detail = f"highest {effect.highest}, lowest {effect.lowest}"
        return [effect.name, format_number(effect.effect, sign=" "), detail]
    slope = f"{format_number(effect.per_unit, sign='+')} {effect.unit}"
    return [effect.name, format_number(effect.effect, sign="+"), slope]
