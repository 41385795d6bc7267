"""The block Lanczos recurrence, blind to the operator that it runs on.

    A Q_k = Q_{k-1} B_{k-1} + Q_k D_k + Q_{k+1} B_k'

Each step adds a block ``Q_k`` to an orthonormal basis, in which ``A`` is the block tridiagonal
``T``. Then ``f(A) start`` is close to ``Q f(T) Q' start`` for every filter ``f`` at once. Here the
vectors are rows, and a leading axis runs over independent recurrences.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from ridgepath.runtime.arrays import EPS, Array

_CHUNK_BYTES = 2**19
_SIGNS = np.random.default_rng(0).integers(0, 2, 1024)


class Stack:
    """Blocks of vectors, appended in chunks so that growing never copies them."""

    def __init__(self) -> None:
        self._chunks: list[Array] = []
        self._used, self.blocks = 0, 0

    @property
    def nbytes(self) -> int:
        return sum(chunk.nbytes for chunk in self._chunks)

    def append(self, block: Array) -> None:
        groups, width, length = block.shape
        if not self._chunks or self._used == self._chunks[-1].shape[1]:
            # NumPy asks for huge pages from 4 MB up, which spares long vectors their page faults.
            size = _CHUNK_BYTES if block.nbytes < _CHUNK_BYTES / 4 else 9 * _CHUNK_BYTES
            blocks = min(max(size // max(block.nbytes, 1), 4), 64)
            self._chunks.append(np.empty((groups, width * blocks, length)))
            self._used = 0
        self._chunks[-1][:, self._used : self._used + width] = block
        self._used, self.blocks = self._used + width, self.blocks + 1

    def chunks(self) -> list[Array]:
        return [*self._chunks[:-1], self._chunks[-1][:, : self._used]]

    def latest(self, blocks: int) -> Array:
        """The last blocks, joined."""
        joined = np.concatenate(self.chunks(), axis=1)
        return joined[:, joined.shape[1] // self.blocks * (self.blocks - blocks) :]

    def columns(self, group: int, count: int, positions: slice) -> Array:
        """Some elements of one recurrence's first ``count`` vectors, a vector in each column."""
        return np.concatenate([chunk[group, :, positions] for chunk in self.chunks()])[:count].T

    def combine(self, group: int, weights: Array) -> Array:
        """``weights`` times the first of one recurrence's vectors."""
        if (
            len(weights) > 8 and self.nbytes < 64 * _CHUNK_BYTES
        ):  # one product, since each chunk's would rewrite the whole result
            vectors = np.concatenate([chunk[group] for chunk in self.chunks()])
            return weights[:, : len(vectors)] @ vectors[: weights.shape[1]]
        total, done = np.zeros((len(weights), self._chunks[0].shape[2])), 0
        for chunk in self.chunks():
            part = weights[:, done : done + chunk.shape[1]]
            total += part @ chunk[group, : part.shape[1]]
            done += chunk.shape[1]
        return total


@dataclass(frozen=True)
class Ritz:
    """The eigenvalues of ``T``, ascending, and its eigenvectors in columns.

    ``start`` has the starting vectors' coordinates in that eigenbasis. The norm of ``tail @ x`` is
    that of the part of ``A x`` outside the Krylov space.
    """

    values: Array
    vectors: Array
    start: Array
    tail: Array
    norm: float
    """The largest value that is not deflated, to which the rounding errors are relative."""


class Lanczos:
    def __init__(self, start: Array, eigenvectors: Array | None = None) -> None:
        """``start`` has shape (recurrences, block width, dimension).

        Known ``eigenvectors``, in rows, need a width of 1. Each takes one of the first steps, with
        no coupling to the next, and all later vectors are kept orthogonal to them.
        """
        self.width = start.shape[1]
        self.vectors: Stack | None = Stack()
        self.tolerated = 0.0
        """The loss of orthogonality at which single vectors are reorthogonalised."""
        self._probe, self._mending = np.zeros(start.shape), False

        self.diagonals: list[Array] = []
        self.couplings: list[Array] = []
        self._norm, self._off_diagonal = np.zeros((len(start), 1)), 1 - np.eye(self.width)
        self._deflated = [] if eigenvectors is None else [eigenvectors[None]]
        self.deflated_count = 0 if eigenvectors is None else len(eigenvectors)
        self.deflated_start = np.zeros((*start.shape[:2], self.deflated_count))
        for chunk in 2 * self._deflated:
            self.deflated_start += (coordinates := start @ chunk.mT)
            start = start - coordinates @ chunk
        sizes = np.linalg.norm(start, axis=2, keepdims=True)
        self.current, self.previous = np.zeros(start.shape), np.zeros(start.shape)
        factor, self.current = self._orthonormalise(start / np.where(sizes, sizes, 1), 1e-13, [])
        self.start = sizes * factor
        known = [np.broadcast_to(v, start.shape) for chunk in self._deflated for v in chunk[0]]
        self.current, *self._queue = *known, self.current

    @property
    def steps(self) -> int:
        return len(self.diagonals)

    @property
    def exhausted(self) -> bool:
        """Whether the Krylov space is invariant, so that further steps would add nothing."""
        return self.steps > self.deflated_count and not self.couplings[-1].any()

    def step(self, product: Array) -> None:
        """Advance, given ``A`` times ``current``. The product is overwritten."""
        if self.vectors is not None:
            self.vectors.append(self.current)
        if self._queue:
            self.diagonals.append(product @ self.current.mT)
            self.couplings.append(np.zeros_like(self.diagonals[-1]))
            self.current = self._queue.pop(0)
            return
        for chunk in self._deflated:
            _subtract(product, product @ chunk.mT, chunk)
        if self.couplings:
            _subtract(product, self.couplings[-1].mT, self.previous)
        diagonal = product @ self.current.mT
        _subtract(product, diagonal, self.current)
        self._norm = np.maximum(self._norm, np.abs(diagonal).max(axis=(1, 2))[:, None])
        against = [self.previous, self.current] if self.width > 1 else self._deflated
        if self.vectors is not None and self._has_drifted(product):
            against = self.vectors.chunks()
        coupling, following = self._orthonormalise(product, 4 * EPS * self._norm, against)
        self.diagonals.append(diagonal)
        self.couplings.append(coupling)
        self.previous, self.current = self.current, following

    def _has_drifted(self, product: Array) -> bool:
        """Whether to reorthogonalise this step's vector against all the earlier ones.

        One sum of those, with random signs, measures the drift toward any of them. A drift lives
        in two successive vectors, so both are mended.
        """
        if self.width > 1 or self.tolerated == np.inf:
            return self.width > 1
        combine = np.add if _SIGNS[self.steps % len(_SIGNS)] else np.subtract
        combine(self._probe, self.current, out=self._probe)
        if self._mending or not self.tolerated:
            self._mending = False
            return True
        drift, size = np.vecdot(product, self._probe), np.vecdot(product, product)
        self._mending = bool((drift**2 > self.tolerated**2 * size).any())
        return self._mending

    def _orthonormalise(
        self, block: Array, negligible: Array | float, against: list[Array]
    ) -> tuple[Array, Array]:
        """Factorise ``block = factor @ rows``, the rows orthonormal and orthogonal to ``against``.

        A direction that contributes less than ``negligible`` becomes a row of zeros, and stays
        one: that is how dependent targets and invariant subspaces drop out.
        """
        factor = np.ones((len(block), 1, 1)) * np.eye(self.width)
        for attempt in range(4):
            if attempt or self.width == 1:
                for chunk in against:
                    _subtract(block, block @ chunk.mT, chunk)
            if self.width > 1:
                gram = block @ block.mT
                if not attempt or np.abs(gram * self._off_diagonal).max() > 1e-12:
                    turn = np.linalg.eigh(gram)[1]
                    block, factor = turn.mT @ block, factor @ turn
            norms = np.sqrt(np.vecdot(block, block))
            norms *= norms * np.sqrt((factor * factor).sum(axis=1)) > negligible
            block *= np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)[:, :, None]
            factor = factor * norms[:, None, :]
            # A row that shrank much has had its rounding errors magnified, and goes round again.
            safe = 0.5 if attempt else 1e8 * negligible if self.width == 1 else np.inf
            if ((norms > safe) | (norms == 0)).all():
                break
        return factor, block

    def ritz(self, group: int) -> Ritz:
        width = self.width
        diagonals = np.array([block[group] for block in self.diagonals])
        couplings = np.array([block[group] for block in self.couplings])
        first = self.deflated_count
        if width == 1:
            values, vectors = scipy.linalg.eigh_tridiagonal(
                diagonals[first:, 0, 0], couplings[first:-1, 0, 0], check_finite=False
            )
        else:
            k = np.arange(self.steps)
            T = np.zeros((self.steps, width, self.steps, width))
            T[k, :, k], T[k[1:], :, k[:-1]] = (diagonals + diagonals.mT) / 2, couplings[:-1].mT
            values, vectors = np.linalg.eigh(T.reshape(self.steps * width, -1))
        start, tail = self.start[group] @ vectors[:width], couplings[-1].T @ vectors[-width:]
        norm = max(float(values[-1]), 0.0)
        if first:
            values = np.concatenate([diagonals[:first, 0, 0], values])
            order = np.argsort(values)
            values, vectors = (
                values[order],
                scipy.linalg.block_diag(np.eye(first), vectors)[:, order],
            )
            start = np.hstack([self.deflated_start[group], start])[:, order]
            tail = np.hstack([np.zeros((1, first)), tail])[:, order]
        return Ritz(values, vectors, start, tail, norm)


def _subtract(target: Array, factor: Array, block: Array) -> None:
    """``target -= factor @ block``, sparing single vectors a temporary and a slow product."""
    if factor.size == 1 and target.flags.c_contiguous:
        scipy.linalg.blas.daxpy(block.ravel(), target.ravel(), a=-factor.item())
    else:
        target -= factor * block if factor.shape[2] == 1 else factor @ block
