"""A path on the Krylov engine, computed as far as it is asked for."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ridgepath.data.dataset import Dataset
from ridgepath.filters import ConjugateGradients
from ridgepath.paths import Path, Stop, segment
from ridgepath.runtime import threads
from ridgepath.runtime.arrays import Array
from ridgepath.selection.cost import CHEAP_FACTORIZATION, Costs
from ridgepath.selection.pace import Attempt, Pace, StartAgain, UseExact
from ridgepath.selection.request import Request
from ridgepath.selection.search import fit_fixed


def _first_steps(data: Dataset, request: Request, steps: int) -> Path | None:
    """The path of conjugate gradients for some steps, which are Lanczos's own on the columns.

    None if they converge sooner, or if the job is one for the general search.
    """
    with threads.serial_blas(), suppress(UseExact, StartAgain):
        pace = Pace(data, [], request, Attempt(primal=True))
        sweep, (method,) = pace.sweep(pace.batches[0], block=False), request.filters
        if len(pace.batches) > 1 or pace.eigenvectors is not None:
            return None
        if not all(pace.step(sweep, [0]) for _ in range(steps)):
            return None
        (bases,), last = sweep.bases([0]), np.array([steps])
        if any(len(basis.spectrum.values) < steps for basis in bases):
            return None
        time = min(method.time_at(b.spectrum, b.loadings, last).item() for b in bases)
        smallest = data.weight / time
        pace.check_resolution(bases, smallest, request.tol)
        stop = Stop([method], np.zeros(data.n_targets, np.intp), np.full(data.n_targets, smallest))
        segments = [segment(basis, stop, smallest, 1e-10) for basis in bases]
        return Path(data, segments, stop, data.mean, smallest)
    return None


class GrowingPath(Path):
    """A path that runs Lanczos again, further, whenever a later time is asked for."""

    def __init__(self, data: Dataset, request: Request) -> None:
        self._data, self._request = data, request
        self._fingerprint = self._probe()
        first = self._solve(data.weight / (data.column_squares.sum() or 1.0))
        super().__init__(data, first.segments, first.stop, data.mean, 0.0)
        self._known_time: float = first.max_time

    def __reduce__(self) -> Any:
        """Pickles without ``X``: the whole path if a factorization is cheap, else what is known."""
        state = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        state["max_time"], costs = self._known_time, Costs(self._data)
        if costs.exact_fits and costs.exact(0) <= CHEAP_FACTORIZATION:
            self._check_unchanged()
            whole = fit_fixed(self._data, replace(self._request, engine="exact"), 0.0).path
            state |= {"segments": whole.segments, "max_time": whole.max_time}
        return object.__new__, (Path,), Path.__getstate__(self._with_state(state))

    def _probe(self) -> Array:
        data = self._data
        probe = np.random.default_rng(0).standard_normal((len(data.rows), 1))
        return np.concatenate(
            [data.transposed_times(probe, data.rows), data.y(data.rows).T @ probe]
        )

    def _solve(self, time: float) -> Path:
        outcome = fit_fixed(self._data, self._request, self._data.weight / time)
        if not outcome.path_is_whole:
            raise ValueError(
                f"The paths of {self._data.n_targets} targets on {self._data.n_features} features "
                "are too large to hold together. Pass fewer targets at a time."
            )
        return outcome.path

    def _reach(self, time: float) -> None:
        if time <= self._known_time:
            return
        self._check_unchanged()
        self._adopt(self._solve(max(time, 4 * self._known_time)))

    def _check_unchanged(self) -> None:
        size = np.abs(self._fingerprint).max()
        if not np.allclose(self._probe(), self._fingerprint, rtol=1e-6, atol=1e-9 * size):
            raise ValueError("X or y has changed since this path was started. Start a new path.")

    def _adopt(self, further: Path | None) -> None:
        if further is not None and further.max_time > self._known_time:
            self.segments, self._known_time = further.segments, further.max_time

    def time_at(self, step: ArrayLike) -> Any:
        """The clock of conjugate gradients is that of the Krylov space, so that must be large
        enough: it is once a further step still moves the clock, short of the known time."""
        times = super().time_at(step)
        if not isinstance(self.stop.filters[0], ConjugateGradients):
            return times
        steps = np.asarray(step).max(initial=0) + 2
        if np.max(times, initial=0.0) >= self._known_time and steps < self._data.side / 4:
            self._check_unchanged()
            self._adopt(_first_steps(self._data, self._request, int(np.ceil(steps))))
            times = super().time_at(step)
        while np.isfinite(known := self._known_time):
            still_running = np.all(times < super().time_at(np.add(step, 1)))
            if still_running and np.max(times, initial=0.0) < known:
                break
            self._reach(max(2 * np.max(times), 4 * known))
            earlier, times = times, super().time_at(step)
            if np.max(times) < known and np.allclose(times, earlier, rtol=1e-9):
                break  # they have converged, so the clock stands still
        return times
