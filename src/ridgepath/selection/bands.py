"""Predictions at many alphas for the price of about four.

Candidate ``a`` predicts ``images @ (fractions[a] * loadings)``, a matrix product for each alpha.
But the fractions are smooth in the eigenvalue: over the whole spectrum they have a rank of some
fifteen, and within a narrow band of it three or four. So each band is multiplied out a few times,
and all candidates are mixtures of the results.
"""

import numpy as np

from ridgepath.runtime import memory
from ridgepath.runtime.arrays import Array, batches
from ridgepath.runtime.devices import HOST, Device, to_host

_HOST_BYTES, _DEVICE_BYTES = 2 * memory.MB, 384 * memory.MB  # of working space


class Bands:
    def __init__(self, fractions: Array, values: Array, images: Array, device: Device) -> None:
        """``images`` has shape (rows, values), and sets the precision."""
        dtype, self._device = images.dtype, device
        # The root mean square error in the fractions. It averages out over the rows, which leaves
        # float32 scores good to about 1e-4.
        self._tolerance = (
            float(np.clip(2e-8 * len(images) ** 2, 4e-5, 3e-3)) if dtype == np.float32 else 1e-11
        )
        sizes = np.maximum(fractions.max(axis=1, keepdims=True), np.finfo(np.float64).tiny)
        shapes = fractions / sizes
        triangle = np.asarray(np.linalg.qr(shapes.T, mode="r"))
        mix, weights, _ = np.linalg.svd(triangle.T, full_matrices=False)
        rank = max(np.count_nonzero(weights > 3 * self._tolerance), 1)
        self.mix = (sizes * mix[:, :rank]).astype(dtype)
        """Shape (candidates, components)."""
        self._pairs = (self.mix[:, :, None] * self.mix[:, None, :]).reshape(len(self.mix), -1)
        self._shapes, self._logs = mix[:, :rank].T @ shapes, np.log(values)
        bands = [(band, *self._factors(band)) for band in self._divide(slice(0, len(values)))[1]]
        self._join = device.put(np.hstack([join for _, join, _ in bands]).astype(dtype))
        self._operands = []
        for band, _, shape in bands:
            columns = device.put(np.ascontiguousarray(images[:, band].T))
            self._operands.append((band, device.put(shape.astype(dtype))[:, :, None] * columns))

    def _rank(self, weights: Array, band: slice) -> int:
        return max(int((weights > self._tolerance * np.sqrt(band.stop - band.start)).sum()), 1)

    def _factors(self, band: slice) -> tuple[Array, Array]:
        join, weights, shape = np.linalg.svd(self._shapes[:, band], full_matrices=False)
        rank = self._rank(weights, band)
        return join[:, :rank] * weights[:rank], shape[:rank]

    def _divide(self, band: slice) -> tuple[float, list[slice]]:
        """Halve a band for as long as that lowers the cost of its products and of joining them."""
        size, count = band.stop - band.start, len(self._shapes)
        rank = self._rank(np.linalg.svdvals(self._shapes[:, band].T), band)
        whole, logs = (rank * (size + 3.0 * count), [band]), self._logs[band]
        middle = band.start + int(np.searchsorted(logs, (logs[0] + logs[-1]) / 2))
        if size < 4 * count or rank <= 2 or not band.start < middle < band.stop:
            return whole
        low, high = self._divide(slice(band.start, middle)), self._divide(slice(middle, band.stop))
        return whole if whole[0] <= low[0] + high[0] else (low[0] + high[0], low[1] + high[1])

    def sums(self, loadings: Array, y: Array, ones: Array) -> tuple[Array, Array, Array]:
        """The products of each candidate's predictions with ``ones``, themselves and ``y``.

        ``y`` has the shape (targets, rows), and each result (candidates, targets).
        """
        device, xp, (count, terms), n = self._device, self._device.xp, self._join.shape, len(ones)
        working = _HOST_BYTES if device is HOST else _DEVICE_BYTES
        pieces = batches(len(loadings), max(working // (terms * n * loadings.itemsize), 64))
        size = n * max(piece.stop - piece.start for piece in pieces)
        loadings, y, ones = (device.put(a, like=self._join) for a in (loadings, y, ones))
        buffer, found = device.empty(((terms + count + 2) * size,), like=loadings), []
        for piece in pieces:
            part, done = loadings[piece, :], 0
            used = buffer[: (terms + count + 2) * part.shape[0] * n]
            layers = xp.reshape(used, (-1, part.shape[0], n))
            for band, operand in self._operands:
                device.multiply(part[:, band], operand, layers[done : done + operand.shape[0], ...])
                done += operand.shape[0]
            flat = xp.reshape(used, (layers.shape[0], -1))
            device.multiply(self._join, flat[:terms, :], flat[terms:-2, :])
            layers[-2, ...], layers[-1, ...] = ones, y[piece, :]
            components = xp.permute_dims(layers[terms:, ...], (1, 0, 2))
            found.append(components[:, :count, :] @ xp.matrix_transpose(components))
        grams = to_host(xp.concat(found))
        with_ones, with_y = (self.mix @ np.ascontiguousarray(grams[:, :, at]).T for at in (-2, -1))
        return with_ones, self._pairs @ grams[:, :, :count].reshape(len(grams), -1).T, with_y
