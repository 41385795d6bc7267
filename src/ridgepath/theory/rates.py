"""The rates of the best-tuned methods under power laws (Wu et al. 2025, arXiv:2509.17251)."""

from dataclasses import dataclass

from ridgepath.estimators.checks import check_number


@dataclass(frozen=True)
class Rates:
    """The exponents ``e`` of risks that fall like ``n^-e``, for SGD up to logarithmic factors.

    Gradient descent attains the minimax rate. An exponent below that is a bound: the method is no
    faster.
    """

    ridge: float
    sgd: float
    gd: float
    minimax: float


def power_law_rates(a: float, b: float) -> Rates:
    """For ``power_law(a, b)``. Ridge falls behind if ``b > 1 + 2a``, and one-pass SGD if ``b < a``.

    Examples
    --------
    >>> power_law_rates(2, 8)
    Rates(ridge=0.8, sgd=0.875, gd=0.875, minimax=0.875)
    """
    a, b = check_number(a, "a"), check_number(b, "b")
    if min(a, b) <= 1:
        raise ValueError(f"The rates need a > 1 and b > 1; got a={a:g}, b={b:g}.")
    best = (b - 1) / b
    return Rates(min(best, 2 * a / (1 + 2 * a)), min(best, (b - 1) / a), best, best)
