"""One self-contained HTML page on a fitted model."""

from ridgepath.report.page import write_report

__all__ = ["write_report"]
