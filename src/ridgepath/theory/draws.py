"""Random designs, drawn without writing out a huge number of features.

Every method here commutes with rotations inside an eigenspace. So one column of an eigenspace can
carry all of its signal, and the others matter only through their ``n x n`` Gram matrix, which is
Wishart. The losses of a reduced draw have exactly the distribution of those of a full one.
"""

from dataclasses import replace

import numpy as np

from ridgepath.filters import Spectrum
from ridgepath.runtime.arrays import Array
from ridgepath.theory import inputs
from ridgepath.theory.conditional import basis_of, design_from, require_room
from ridgepath.theory.design import Design
from ridgepath.theory.inputs import Seed
from ridgepath.theory.losses import Loss
from ridgepath.theory.problem import Groups, Problem, check_problem
from ridgepath.theory.tridiagonal import eigenvalues_and_first_row

MAX_SPIKE_ROWS = 200_000  # the cost is quadratic: a second at 10,000 rows, minutes here
_MAX_CONDITION = 1e8


def draw_design(problem: Problem, n_samples: int, seed: Seed = None) -> Design:
    """A random design of ``n_samples`` rows, at a cost that multiplicities do not raise.

    An eigenspace takes at most ``n_samples + 1`` columns. A single feature with all the signal,
    over one flat tail of well over ``n_samples`` features, takes no matrix at all.
    """
    n, rng = inputs.count(n_samples, "n_samples"), np.random.default_rng(seed)
    if _is_tridiagonal(check_problem(problem).groups, n):
        design = _spike_over_flat_tail(problem, n, rng)
    else:
        reduced, X = draw_rows(problem, n, rng)
        design = replace(design_from(reduced, basis_of(X)), problem=problem, right=None)
    unseen = problem.coef[problem.eigenvalues == 0]  # the groups leave these features out
    return replace(design, outside=design.outside + float(unseen @ unseen))


def reduced_widths(problem: Problem, n: int) -> Array:
    """The number of columns that each group takes in a draw. Refuses what cannot be held."""
    widths = np.minimum(problem.groups.counts, n + 1).astype(np.intp)
    require_room(n, int(widths.sum()))
    return widths


def draw_rows(problem: Problem, n: int, rng: np.random.Generator) -> tuple[Problem, Array]:
    """A reduced ``X``, and the problem that its columns belong to."""
    groups = problem.groups
    widths = reduced_widths(problem, n)
    reduced = Problem(
        groups.values, np.sqrt(groups.squares), problem.noise_std, multiplicities=widths
    ).expanded()
    X = rng.standard_normal((n, reduced.n_features))
    for end, count in zip(np.cumsum(widths)[groups.counts > n], groups.counts[groups.counts > n]):
        factor = np.tril(X[:, end - n : end], -1)  # Bartlett's, of count - 1 degrees of freedom
        np.fill_diagonal(factor, np.sqrt(rng.chisquare(count - 1 - np.arange(n))))
        X[:, end - n : end] = factor
    X *= np.sqrt(reduced.eigenvalues)
    return reduced, X


def _is_tridiagonal(groups: Groups, n: int) -> bool:
    """Whether ``X X'`` has that form, and is conditioned well enough to stand in for ``X``."""
    if len(groups.values) != 2 or groups.counts[0] > 1 or groups.squares[1]:
        return False
    (high, low), tail = groups.values, groups.counts[1]
    smallest = low * (np.sqrt(tail) - np.sqrt(n - 1)) ** 2
    return bool(tail >= n and n * high + 4 * low * tail <= _MAX_CONDITION * smallest)


def _spike_over_flat_tail(problem: Problem, n: int, rng: np.random.Generator) -> Design:
    """Rotate the rows until the spike's column has one entry and the tail is bidiagonal."""
    if n > MAX_SPIKE_ROWS:
        raise ValueError(f"n_samples may be at most {MAX_SPIKE_ROWS} for this problem; got {n}.")
    (high, low), coef = problem.groups.values, np.sqrt(problem.groups.squares[0])
    spike = high * rng.chisquare(n)
    on = low * rng.chisquare(problem.groups.counts[1] - np.arange(n))
    below = low * rng.chisquare(np.arange(n - 1, 0, -1))
    values, first = eigenvalues_and_first_row(
        on + np.append(spike, below), np.sqrt(on[:-1] * below)
    )
    root = np.sqrt(values)
    share = np.sqrt(spike) * first / root  # the spike's entry in each right singular vector
    rest = max(1 - float(share @ share), 0.0)

    def embed(fits: Array) -> Array:
        coordinates = fits / root
        along = coordinates @ share
        tail = coordinates - along[..., None] * share / (1 + np.sqrt(rest))
        return np.concatenate([np.sqrt(high) * along[..., None], np.sqrt(low) * tail], axis=-1)

    target = np.append(np.sqrt(high) * coef, np.zeros(n))
    loss = Loss(embed, target, (low + (high - low) * share**2) / values)
    return Design(problem, Spectrum(values, float(n)), coef * share, coef**2 * rest, loss)
