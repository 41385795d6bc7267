"""Seeded problems whose validation curves can have several minima, large enough for Lanczos."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from scipy.fft import dct
from sklearn.model_selection import KFold

DENSE_KINDS = ("mixed units", "clusters", "gap", "power law", "one-hot")
SPARSE_KINDS = ("numeric and one-hot", "numeric and text", "sparse blocks")
KINDS = DENSE_KINDS + SPARSE_KINDS


@dataclass(frozen=True)
class SearchProblem:
    description: str
    X: Any
    y: np.ndarray
    weights: np.ndarray | None
    splits: list


def create_problem(seed):
    rng = np.random.default_rng([12, seed])
    kind = KINDS[seed % len(KINDS)]
    is_wide = kind not in ("one-hot", "numeric and one-hot") and rng.random() < 0.35
    side = int(rng.integers(550, 900))
    if kind in SPARSE_KINDS and rng.random() < 0.2:  # too large for Cholesky factorizations to pay
        side = int(rng.integers(2000, 2400))
    length = int(side * rng.uniform(1.4, 6))
    shape = (side, length) if is_wide else (length, side)
    create_blocks = create_dense_blocks if kind in DENSE_KINDS else create_sparse_blocks
    blocks = create_blocks(rng, kind, *shape)

    signal = sum(rng.choice([0, 0.3, 1]) * create_signal(rng, block) for block in blocks[:-1])
    signal = signal + rng.choice([0, 0.2, 1, 1]) * create_signal(rng, blocks[-1])
    y = 5 + signal + 10 ** rng.uniform(-1.5, 0.3) * rng.standard_normal(shape[0])
    tags = [kind, "{} x {}".format(*shape)]
    if kind in SPARSE_KINDS:
        X = scipy.sparse.hstack([scipy.sparse.csr_array(block) for block in blocks], format="csr")
    else:
        X = np.hstack(blocks)
        if rng.random() < 0.5:
            X = dct(X * rng.choice([-1, 1], X.shape[1]), norm="ortho")
            tags.append("rotated")
        if rng.random() < 0.2:
            X = X.astype(np.float32)
            tags.append("float32")
    weights = None
    if rng.random() < 0.3:
        weights = 10 ** rng.uniform(-rng.choice([1, 3, 6]), 0, shape[0])
        tags.append("weighted")
    splits = list(KFold(5, shuffle=True, random_state=seed).split(y))
    return SearchProblem(", ".join(tags), X, y, weights, splits)


def create_signal(rng, block):
    """A combination of a few or all columns of a block, regardless of their units."""
    coef = rng.standard_normal(block.shape[1])
    if not scipy.sparse.issparse(block):
        if rng.random() < 0.3:  # in the weakest principal directions
            block = np.linalg.svd(block, full_matrices=False)[0][:, ::-1]
            coef = coef[: block.shape[1]] * (np.arange(block.shape[1]) < 5)
        else:
            coef /= block.std(axis=0).clip(1e-300)
            coef *= np.arange(len(coef)) < rng.choice([3, len(coef)])
    signal = block @ coef
    return (signal - signal.mean()) / signal.std()


def create_one_hot(rng, row_count, level_count):
    frequencies = np.arange(1, level_count + 1) ** -rng.uniform(0, 0.8)
    levels = rng.choice(level_count, row_count, p=frequencies / frequencies.sum())
    entries = np.ones(row_count), (np.arange(row_count), levels)
    return scipy.sparse.csr_array(entries, shape=(row_count, level_count))


def create_word_counts(rng, row_count, word_count):
    frequencies = 1 / np.arange(1, word_count + 1)
    rows = np.repeat(np.arange(row_count), 1 + rng.poisson(rng.uniform(5, 30), row_count))
    words = rng.choice(word_count, len(rows), p=frequencies / frequencies.sum())
    return scipy.sparse.csr_array((np.ones(len(rows)), (rows, words)), (row_count, word_count))


def create_numeric(rng, row_count, column_count, decades):
    """Columns in units from ``10 ** decades``. In some blocks they are strongly correlated."""
    columns = rng.standard_normal((row_count, column_count))
    if rng.random() < 0.4:
        columns = 10 ** rng.uniform(-2.5, 0) * columns + rng.standard_normal((row_count, 1))
    return (columns + rng.uniform(0, 3)) * 10 ** rng.uniform(*decades, column_count)


def create_dense_blocks(rng, kind, row_count, column_count):
    """Blocks of columns, from the largest scale to the smallest."""
    if kind == "one-hot":
        count = int(rng.integers(10, 80))
        numeric = create_numeric(rng, row_count, count, (1, rng.uniform(1, 3)))
        return [numeric, create_one_hot(rng, row_count, column_count - count).toarray()]
    side = min(row_count, column_count)
    leading = int(side * rng.uniform(0.02, 0.6))
    if kind == "mixed units":
        scales = [
            10 ** rng.uniform(1, rng.uniform(1.5, 4), leading),
            np.ones(column_count - leading),
        ]
    elif kind == "clusters":
        counts = leading // 2 + 1, int(rng.integers(5, side // 4))
        counts = (*counts, column_count - sum(counts))
        levels = 10 ** -np.cumsum(rng.uniform(0.7, 2, 3))
        scales = [level * rng.uniform(0.7, 1, count) for level, count in zip(levels, counts)]
    elif kind == "gap":
        count = column_count - int(rng.integers(1, 30)) if row_count > side else leading
        strong = np.geomspace(1, 10 ** -rng.uniform(0.5, 2), count)
        scales = [strong, np.full(column_count - count, strong[-1] * 10 ** -rng.uniform(1, 4))]
    else:
        decay = np.arange(1, column_count + 1) ** -rng.uniform(0.3, 1.5)
        scales = np.split(decay, [10, leading + 11, column_count - 10])
    return [rng.standard_normal((row_count, len(scale))) * scale for scale in scales]


def create_sparse_blocks(rng, kind, row_count, column_count):
    if kind == "sparse blocks":
        count = int(rng.integers(20, 300))
        blocks = [create_word_counts(rng, row_count, column_count - count)]
        blocks.append(10 ** rng.choice([-3, -1.5, 2]) * create_one_hot(rng, row_count, count))
        return blocks[:: rng.choice([-1, 1])]
    count = int(rng.choice([1, 5, 30, 60]))
    lowest = rng.choice([-4, 0, 1, 1, 3])
    numeric = create_numeric(rng, row_count, count, (lowest, lowest + rng.uniform(0, 2.5)))
    create_block = create_one_hot if kind == "numeric and one-hot" else create_word_counts
    blocks = [numeric, create_block(rng, row_count, column_count - count)]
    return blocks if lowest >= 0 else blocks[::-1]
