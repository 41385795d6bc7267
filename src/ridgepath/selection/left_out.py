"""Exact leave-one-out predictions, from one factorisation for ridge and gradient flow.

With ``f = a / (values + a)``, ridge at alpha ``a`` leaves out row ``i`` with the residual

    (y_rest + U (f * U'y))_i / (h_rest + U^2 f)_i

where ``y_rest`` is the part of ``y`` that ``U`` and the intercept cannot fit, and ``h_rest`` is one
less the row's leverage on them. That holds for complex ``a`` too. Gradient flow's filter is an
inverse Laplace transform of ridge's, and a left-out prediction is linear in the filter, so its
residual is a weighted sum of ridge's along a contour.

Where the rows obey constraints (see ``constraints``), a row is replaced by its projection on the
span of ``U``, and the fit uses only the contrasts of rows that are orthogonal to that. This drops
``y_rest`` and ``h_rest`` from the fraction, which is then scaled so that a null model has its usual
residual.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ridgepath.bases.exact import ExactBasis
from ridgepath.filters import Filter, GradientFlow, Ridge
from ridgepath.runtime.arrays import EPS, Array
from ridgepath.runtime.devices import Device, device_of
from ridgepath.selection.candidates import Candidates

_CONTOUR_DIGITS = 11


def has_closed_form(filters: Sequence[Filter]) -> bool:
    return all(isinstance(method, Ridge | GradientFlow) for method in filters)


def contour(alphas: Array, accuracy: float = _CONTOUR_DIGITS) -> tuple[Array, Array]:
    """Nodes ``z`` and weights ``c`` with ``exp(-x / alphas) = Re(c @ (z / (z + x)))`` for x >= 0.

    This is the trapezoidal rule on the upper half of a hyperbola round the negative axis. Its arms
    run off at 45 degrees, evenly spaced in ``log z``, so one contour serves all the alphas, at
    about twelve nodes a decade.
    """
    digits, smallest = accuracy * np.log(10), alphas.min()
    spacing = np.pi**2 / (2 * digits)
    end = np.arccosh(np.sqrt(2) * (1 + digits * alphas.max() / smallest))
    angles = 1j * np.arange(spacing / 2, end, spacing) - np.pi / 4
    nodes, slopes = smallest * (1 + np.sin(angles)), smallest * np.cos(angles)
    exponents = nodes / alphas[:, None]
    growth = np.exp(exponents, out=np.zeros_like(exponents), where=exponents.real > -2 * digits)
    return nodes, growth * (spacing / np.pi * slopes / nodes)


class LeftOut:
    """The formula for some candidates. It holds no rows, so it can travel to where they are."""

    def __init__(
        self,
        basis: ExactBasis,
        candidates: Candidates,
        digits: float = _CONTOUR_DIGITS,
        constraints: int | None = None,
    ) -> None:
        """``constraints`` is the result of ``find_constraints``."""
        self.is_constrained, self.kept = constraints is not None, slice(constraints or 0, None)
        data, self.values = basis.data, basis.spectrum.values[self.kept]
        self.weight, self.fit_intercept, self.weighted = (
            data.weight,
            data.fit_intercept,
            data.weighted,
        )
        interpolates = len(self.values) + data.fit_intercept == len(data.rows)
        self.least_rest = np.inf if interpolates else 4 * basis.error + 64 * EPS
        # Alpha 0 is a limit, where both sides of the fraction may vanish.
        least = 1e-18 * self.values[0] if len(self.values) else 1.0
        self.parts: list[tuple[float, Array, Array | None]] = []
        for method, run in candidates.runs():
            alphas = np.maximum(candidates.alphas[run], least)
            nodes, mix = (
                contour(alphas, digits) if isinstance(method, GradientFlow) else (alphas, None)
            )
            self.parts.append((method.penalty, nodes, mix))
        self.width = max(nodes.nbytes for _, nodes, _ in self.parts)
        """The bytes that one row and one target take at a time."""

    def rest(self, squares: Any, weights: Array) -> tuple[Any, Any]:
        """``h_rest`` from the squares of ``U``, and where it is not zero."""
        device = device_of(squares)
        h_rest = device.put(1 - self.fit_intercept * weights / self.weight)
        h_rest = h_rest - device.xp.sum(squares, axis=1)
        # A row that alone decides a direction has no rest, and rounding error must not lend it one.
        has_rest = h_rest > float(self.least_rest)
        return h_rest * device.put(has_rest, h_rest), has_rest

    def predict(self, U: Any, loadings: Array, y: Array, weights: Array) -> Any:
        """Predictions of shape (candidates, targets, rows), on the device of ``U``.

        ``y`` is centred, and has the shape (targets, rows).
        """
        device, U, loadings = device_of(U), U[:, self.kept], loadings[:, self.kept]
        xp, squares, y = device.xp, U * U, device.put(y)
        roots, loadings = device.put(np.sqrt(weights), y), device.put(loadings, y)
        h_rest, has_rest = self.rest(squares, weights)
        U = device.put(U, y)
        unfitted = y * roots - loadings @ U.T
        y_rest = unfitted * device.put(has_rest, y)
        if self.is_constrained:
            leverages = xp.sum(squares, axis=1)
            h_rest, y_rest = device.put(leverages < EPS, leverages), xp.zeros_like(y)

        def residuals(shifts: Array, mix: Array | None, rows: Array | None) -> Any:
            f, parts = shifts / (self.values[:, None] + shifts), [U, squares, h_rest, y_rest.T]
            if rows is not None:
                parts = [xp.take(part, device.put(rows), axis=0) for part in parts]
            given = device, parts[0], parts[1], parts[2], parts[3].T, loadings, f
            return _ridge(*given) if mix is None else _flow(*given, mix)

        found = []
        for penalty, nodes, mix in self.parts:
            if not penalty:
                found.append(device.put(residuals(nodes, mix, None), y))
                continue
            # The penalty is for each unit of weight, so it falls with the row that is left out.
            distinct, counts = np.unique(weights, return_counts=True)
            order = np.argsort(weights, kind="stable")
            groups = zip(distinct, np.split(order, np.cumsum(counts)))
            each = [residuals(nodes + penalty * (self.weight - w), mix, at) for w, at in groups]
            joined = xp.take(xp.concat(each, axis=2), device.put(np.argsort(order)), axis=2)
            found.append(device.put(joined, y))
        result = xp.concat(found) if len(found) > 1 else found[0]
        if self.is_constrained:
            remaining = device.put(1 - self.fit_intercept * weights / self.weight, y)
            result = (result * device.put(leverages, y) + unfitted) / remaining
        result *= -1 / roots
        result += y
        return result


def _ridge(
    device: Device, U: Any, squares: Any, h_rest: Any, y_rest: Any, loadings: Any, f: Array
) -> Any:
    xp, put = device.xp, device.put
    denominators = h_rest + put(f.T) @ squares.T
    sizes = np.maximum(f.max(axis=0, initial=0.0), 1e-10)[:, None]  # keeps float32 from underflow
    filtered = put(f.T / sizes, U)[:, None, :] * loadings
    flat = xp.reshape(filtered, (len(sizes) * loadings.shape[0], len(f)))
    result = xp.reshape(flat @ U.T, (-1, *y_rest.shape))
    result += y_rest / put(sizes, U)[:, :, None]
    result *= put(put(sizes) / denominators, U)[:, None, :]
    return result


def _flow(
    device: Device,
    U: Any,
    squares: Any,
    h_rest: Any,
    y_rest: Any,
    loadings: Any,
    f: Array,
    mix: Array,
) -> Any:
    """Complex arrays are taken as pairs of real ones, so that the products are real."""
    xp, put = device.xp, device.put
    pairs = put(f.view(np.float64))
    denominators = squares @ pairs
    denominators[:, ::2] += h_rest[:, None]
    numerators = put(U, pairs) @ (put(loadings, pairs)[:, :, None] * pairs)
    numerators[:, :, ::2] += put(y_rest, pairs)[:, :, None]
    ridges = device.complex(numerators)
    if loadings.shape[0] == 1:
        ridges /= device.complex(denominators)
    else:
        ridges *= xp.reciprocal(device.complex(denominators))
    flat = xp.reshape(device.pairs(ridges), (-1, pairs.shape[1]))
    return xp.reshape(put(mix.conj().view(np.float64)) @ flat.T, (-1, *y_rest.shape))
