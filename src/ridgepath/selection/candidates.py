"""The models that a search compares, and the default range of alphas."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ridgepath.filters import Filter, LinearFilter, Ridge, Spectrum
from ridgepath.paths import Stop
from ridgepath.runtime.arrays import Array

PER_DECADE = 8


@dataclass(frozen=True)
class Candidates:
    """Pairs of an index into ``filters`` and an alpha, each filter's in one run."""

    filters: Sequence[Filter]
    methods: Array
    alphas: Array

    @classmethod
    def of(cls, filters: Sequence[Filter], grids: Sequence[Array]) -> "Candidates":
        methods = np.repeat(np.arange(len(filters)), [len(grid) for grid in grids])
        return cls(filters, methods, np.concatenate(grids))

    def __len__(self) -> int:
        return len(self.alphas)

    def __getitem__(self, index: Array | slice) -> "Candidates":
        return Candidates(self.filters, self.methods[index], self.alphas[index])

    def runs(self) -> Iterator[tuple[Filter, slice]]:
        edges = np.searchsorted(self.methods, np.arange(len(self.filters) + 1)).tolist()
        for method, start, stop in zip(self.filters, edges, edges[1:]):
            if stop > start:
                yield method, slice(start, stop)

    def fit(self, spectrum: Spectrum, loadings: Array) -> Array:
        """Fits of shape (candidates, targets, values)."""
        return np.concatenate(
            [m.fit(spectrum, loadings, self.alphas[run]) for m, run in self.runs()]
        )

    def fractions(self, spectrum: Spectrum) -> Array | None:
        """The fitted shares, of shape (candidates, values), if every filter is linear."""
        parts = []
        for method, run in self.runs():
            if not isinstance(method, LinearFilter):
                return None
            parts.append(method.fractions(spectrum, self.alphas[run]))
        return np.concatenate(parts)

    def stop(self, chosen: Array, n_targets: int) -> Stop:
        each = np.broadcast_to(chosen, n_targets)
        return Stop(self.filters, self.methods[each], self.alphas[each])


class Lattice:
    """Alphas at fixed ratios to the trace of ``X'WX``, so that they follow the units of the data,
    and are the same for both engines. Point ``k`` is ``trace * 10 ** (-k / PER_DECADE)``."""

    def __init__(self, trace: float) -> None:
        self.trace = trace or 1.0

    def alphas(self, points: Array) -> Array:
        return self.trace * 10.0 ** (-points / PER_DECADE)

    def point(self, alpha: float) -> int:
        """The first point at or below ``alpha``."""
        return max(int(np.ceil(PER_DECADE * np.log10(self.trace / alpha) - 1e-6)), 0)

    def down_to(self, last: int) -> Array:
        """From about the mean (a hundredth of a degree of freedom) to the point ``last``."""
        above = np.arange(-2 * PER_DECADE, 0, PER_DECADE // 2)
        return np.concatenate([above, np.arange(last + 1)])

    def cover_columns(self, column_squares: Array) -> Array:
        """The points that Lanczos may need: 20 decades, and 8 beneath the smallest column."""
        smallest = column_squares[column_squares > 0].min(initial=self.trace)
        return self.down_to(
            max(20 * PER_DECADE, self.point(max(smallest, 1e-40 * self.trace) / 1e8))
        )

    def points(self, method: Filter, spectrum: Spectrum) -> Array:
        """The points worth trying, given the smallest eigenvalue.

        Two decades beneath it the iterations have converged. Ridge nears its limit only linearly,
        which matters to noise-free targets, so it goes on in whole decades.
        """
        smallest = method.penalised(spectrum).min(initial=self.trace)
        last = self.point(smallest / 100)
        points = self.down_to(last)
        if isinstance(method, Ridge):
            return np.concatenate([points, PER_DECADE * (last // PER_DECADE + np.arange(1, 7))])
        return points


def exact_candidates(
    filters: Sequence[Filter], alphas: Array | None, spectrum: Spectrum
) -> Candidates:
    if alphas is not None:
        return Candidates.of(filters, [alphas] * len(filters))
    lattice = Lattice(float(spectrum.values.sum()))
    return Candidates.of(filters, [lattice.alphas(lattice.points(m, spectrum)) for m in filters])
