"""Progress reports, kept outside the arithmetic."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import monotonic
from typing import Any

LONG = 3.0  # seconds after which "auto" shows a fit


class _Display:
    """One bar, which appears after a delay and shows the stage that last moved."""

    def __init__(self, delay: float) -> None:
        self.due, self.lock = monotonic() + delay, threading.Lock()
        self.bar: Any = None
        self.stage: Stage | None = None

    def show(self, stage: "Stage") -> None:
        if monotonic() < self.due:
            return
        with self.lock:
            if self.bar is None:
                from tqdm.auto import tqdm

                self.bar = tqdm(desc="ridgepath", miniters=1)
            if stage is not self.stage:
                self.stage, self.bar.total, self.bar.unit = stage, stage.total, stage.unit
                self.bar.set_description_str(stage.name, refresh=False)
                self.bar.reset()
            self.bar.update(stage.done - self.bar.n)


_display: ContextVar[_Display | None] = ContextVar("ridgepath_progress", default=None)


def _has_viewer() -> bool:
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())


@contextmanager
def shown(verbose: bool | int | str) -> Iterator[None]:
    """Draw the stages that run inside this block on standard error.

    "auto" draws them once the block has run long, and only in a terminal or a notebook.
    """
    if not verbose or (verbose == "auto" and not _has_viewer()):
        yield
        return
    display = _Display(LONG if verbose == "auto" else 0.0)
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
        if display.bar is not None:
            display.bar.close()


class Stage:
    """A named part of a fit, with ``total`` units of work if that is known."""

    def __init__(self, name: str, total: int | None = None, unit: str = "step") -> None:
        self.name, self.total, self.unit, self.done = name, total, unit, 0
        self._display = _display.get()
        if self._display is not None:
            self._display.show(self)

    @classmethod
    def of_pass(cls, blocks: int) -> "Stage":
        return cls("Reading", blocks, "block")

    @property
    def is_watched(self) -> bool:
        return self._display is not None

    def advance(self) -> None:
        if self._display is not None:
            with self._display.lock:
                self.done += 1
            self._display.show(self)

    @contextmanager
    def covering(self) -> Iterator[None]:
        """Hide the stages of the work inside, which this one stands for."""
        token = _display.set(None)
        try:
            yield
        finally:
            _display.reset(token)
