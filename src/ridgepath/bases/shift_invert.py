"""Shift-and-invert Lanczos, which resolves the alphas near a shift whatever the conditioning.

With ``L L' = gram + shift I``, ridge at ``alpha`` solves ``(I + (alpha - shift) C) w = c``. In the
primal ``C = L^-1 L^-T``, ``c = L^-1 B'y`` and the solution is ``L^-T w``. In the dual
``C = L^-T L^-1``, ``c = y`` and the solution is ``C w``. Either way ``w`` is in the units of ``y``,
and an eigenvalue ``theta`` of ``C`` is the eigenvalue ``1 / theta - shift`` of the Gram matrix.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ridgepath.bases.basis import Basis, HeldOut
from ridgepath.bases.lanczos import Lanczos, Ritz
from ridgepath.bases.normal_equations import NormalEquations
from ridgepath.bases.triangular_factors import TriangularFactor
from ridgepath.filters import LinearFilter, Spectrum
from ridgepath.runtime.arrays import EPS, Array

_CHECKED_STEPS = (6, 12, 24)  # the last resolves about a decade on each side of the shift
_MAX_ROUNDING = 1e-4  # relative error of an eigenvalue near an alpha that counts as resolved


class ShiftInvertBasis(Basis):
    """One target's Ritz pairs on one training set. It serves linear filters only."""

    def __init__(
        self,
        equations: NormalEquations,
        target: int,
        spectrum: Spectrum,
        loaded: tuple[Array, Array],
        solutions: Array,
    ) -> None:
        super().__init__(equations.data, equations.split, slice(target, target + 1))
        self.equations, self.spectrum, self.loaded = equations, spectrum, loaded
        self.solutions = solutions

    def load(self, targets: slice) -> tuple[Array, Array]:
        return self.loaded

    def held_out(self) -> HeldOut:
        return HeldOut(partial(self.equations.predict_held_out, self.solutions))

    def coefficients(self, fits: Array | None) -> Array:
        solutions = self.solutions if fits is None else self.solutions @ fits.T
        return self.equations.compute_coefficients(solutions)

    def centre(self) -> Array:
        return self.equations.compute_center()


def run_shift_invert(
    factor: TriangularFactor,
    targets: slice,
    filters: Sequence[LinearFilter],
    alphas: Array,
    tolerances: Array,
) -> tuple[list[ShiftInvertBasis], Array]:
    """A basis for each target, and a mask of the ``alphas`` that all of them resolve.

    ``tolerances`` are the targets' permitted mean squared errors in the fitted values.
    """
    equations = factor.equations
    right_hand_sides, y_means = equations.compute_right_hand_sides(targets)
    start = right_hand_sides * factor.is_active
    if not equations.is_dual:
        start = factor.solve_triangular(start)
    process = Lanczos(start[:, None, :])
    for step_count in _CHECKED_STEPS:
        while process.steps < step_count:
            half = factor.solve_triangular(process.current[:, 0], not equations.is_dual)
            process.step(factor.solve_triangular(half, equations.is_dual)[:, None, :])
        pairs = [process.ritz(index) for index in range(len(start))]
        masks = [_find_resolved(factor, r, filters, alphas, t) for r, t in zip(pairs, tolerances)]
        if (is_resolved := np.all(masks, axis=0)).all():
            break

    assert process.vectors is not None
    spectra = [_compute_spectrum(factor, ritz) for ritz in pairs]
    vectors = np.vstack(
        [process.vectors.combine(index, ritz.vectors.T[::-1]) for index, ritz in enumerate(pairs)]
    )
    vectors = factor.solve(vectors) if equations.is_dual else factor.solve_triangular(vectors, True)
    solutions = vectors.T * np.concatenate([1 + factor.shift / s.values for s in spectra])
    bases = [
        ShiftInvertBasis(equations, target, spectrum, (ritz.start[:, ::-1], mean), own)
        for target, spectrum, ritz, mean, own in zip(
            range(targets.start, targets.stop),
            spectra,
            pairs,
            y_means[:, None],
            np.hsplit(solutions, len(pairs)),
        )
    ]
    return bases, is_resolved


def _compute_spectrum(factor: TriangularFactor, ritz: Ritz) -> Spectrum:
    """The Gram matrix's Ritz values, ascending, so in the reverse order of ``ritz``."""
    largest = ritz.values[-1] if ritz.values[-1] > 0 else 1.0
    values = 1 / np.maximum(ritz.values[::-1], EPS * largest) - factor.shift
    return Spectrum(np.maximum(values, EPS / largest), factor.equations.weight)


def _find_resolved(
    factor: TriangularFactor,
    ritz: Ritz,
    filters: Sequence[LinearFilter],
    alphas: Array,
    tolerance: float,
) -> Array:
    """The residual bounds ridge's error, and estimates that of the other filters."""
    spectrum, shift = _compute_spectrum(factor, ritz), factor.shift
    tail = (ritz.tail[0] * ritz.start[0])[::-1] * (1 + shift / spectrum.values)
    rounding = float(np.finfo(factor.dtype).eps) / _MAX_ROUNDING
    is_resolved = np.ones(len(alphas), bool)
    for method in filters:
        totals = alphas + method.penalty * spectrum.weight
        errors = (method.fractions(spectrum, alphas) @ tail) * (totals - shift)
        errors *= np.maximum(shift / totals, 1)
        is_resolved &= errors**2 <= tolerance * spectrum.weight
        is_resolved &= (totals * ritz.values[-1] * rounding <= 1) & (totals >= shift * rounding)
    return is_resolved
