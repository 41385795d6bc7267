"""``StochasticRegressor``."""

import warnings
from typing import Any, Self

import numpy as np
from scipy.sparse.linalg import LinearOperator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metaestimators import available_if

from ridgepath.data.convert import gathered
from ridgepath.estimators import checks
from ridgepath.estimators.disclosure import TrainingRowsWarning
from ridgepath.estimators.linear import LinearRegressor
from ridgepath.estimators.path_model import Curve
from ridgepath.estimators.stochastic_checks import check_budget, check_options
from ridgepath.estimators.stochastic_path import StochasticPath
from ridgepath.runtime import progress
from ridgepath.runtime.arrays import Array
from ridgepath.selection.copies import find_copies
from ridgepath.stochastic.ladders import Options
from ridgepath.stochastic.outcome import Outcome
from ridgepath.stochastic.search import search
from ridgepath.stochastic.stream import Stream


class StochasticRegressor(LinearRegressor):
    """Linear regression by stochastic gradient descent, with no tuning needed.

    From ``coef = 0``, each step takes one row ``x``, centred by the training rows' mean, and does

        coef -= step * (w / mean(w) * (x @ coef - y) * x + penalty * coef)

    Several step sizes run in the same pass over the rows. Held-out error stops the run, and
    chooses the step size and the checkpoint. A sparse row costs its non-zeros. On ill-conditioned
    data, automatic steps are preconditioned with the leading eigenvectors of the covariance.

    Parameters
    ----------
    sampling : {"reshuffle", "one_pass", "replacement"}, default="reshuffle"
        Epochs in a new random order each, only the first such epoch, or independent draws.
    schedule : {"average", "constant", "staircase"}, default="average"
        A constant step with the mean of about the last half of the iterates, the same with the
        last iterate, or a step that is multiplied by ``decay`` every ``n / ln(n)`` of ``n`` steps.
    step_size : float, list of floats or None, default=None
        None compares four steps taken from the rows' norms, and shortens the step on any row
        that it would overshoot, so it cannot diverge. Given steps are textbook SGD, and a
        ``ValueError`` is raised if all of them diverge.
    decay : float, default=0.1
    penalty : float, default=0.0
        Adds ``penalty * sum(w) * |coef|^2`` to the criterion, as in ``PathRegressor``.
    fit_intercept : bool, default=True
    standardize : bool or "auto", default="auto"
        Treat each column as divided by its standard deviation. "auto" runs both ways where the
        columns differ in scale, unless a ``step_size`` or a ``penalty`` is given. ``coef_`` stays
        in the units of ``X``. With no intercept, a constant column is divided by its size.
    validation_fraction : float, default=0.1
        The share of rows held out. Where rows are few, automatic steps hold out several such
        shares in turn, and then train on all rows. With 0, one step size runs all its epochs and
        several are compared on the training rows.
    max_epochs : int or None, default=None
        None is at most 128 epochs where the error can stop the run, else 16; and more where an
        epoch is cheap. A staircase always runs to its end.
    tol : float, default=3e-3
        Stop once the second half of the run has lowered the error by less than this share.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the split and the order of the rows.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    coef_ : ndarray of shape (features,) or (targets, features)
    intercept_ : float or ndarray of shape (targets,)
    step_size_ : float
    standardize_ : bool
        Whether ``step_size_``, ``alpha_`` and the times refer to standardised columns.
    alpha_ : float
        The weight of the training rows over the model's time.
    best_score_ : float or None
        Minus the model's held-out mean squared error.
    cv_curves_ : dict of str to Curve
        Under "sgd", the chosen step size's ``alphas`` and ``scores``. Empty with no rows held out.
    path_ : Path
        The checkpoints of the chosen step size.
    n_iter_ : int
        The epochs that were run.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((5000, 2)) * [1, 1000]
    >>> y = X @ [2, 0.003] + rng.standard_normal(5000)
    >>> (StochasticRegressor().fit(X, y).coef_ * [1, 1000]).round()
    array([2., 3.])
    """

    def __init__(
        self,
        sampling: str = "reshuffle",
        *,
        schedule: str = "average",
        step_size: Any = None,
        decay: float = 0.1,
        penalty: float = 0.0,
        fit_intercept: bool = True,
        standardize: bool | str = "auto",
        validation_fraction: float = 0.1,
        max_epochs: int | None = None,
        tol: float = 3e-3,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.sampling = sampling
        self.schedule = schedule
        self.step_size = step_size
        self.decay = decay
        self.penalty = penalty
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.validation_fraction = validation_fraction
        self.max_epochs = max_epochs
        self.tol = tol
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Tune and fit on dense, sparse or data-frame ``X``, and one or several targets."""
        with self._fitting():
            options, budget = check_options(self), check_budget(self)
            X = self._check_rows(X, reset=True)
            y = checks.check_targets(y, X.shape[0])
            weights = checks.check_weights(sample_weight, len(y))
            Y, weights = y.reshape(len(y), -1), np.ones(len(y)) if weights is None else weights
            needs_groups = budget.validation_fraction > 0 or options.step_sizes is None
            groups = _label_copies(X, Y, weights) if needs_groups else None
            with progress.shown(self.verbose):
                outcome = search(X, Y, weights, groups, options, budget)
            self._keep(outcome, np.float32 if X.dtype == np.float32 else np.float64, y.ndim == 1)
            _warn_if_unconverged(outcome)
        return self

    def _can_stream(self) -> bool:
        if isinstance(self.schedule, str) and self.schedule == "staircase":
            raise AttributeError(
                "A staircase needs the number of steps in advance, so it has no partial_fit. "
                "Use schedule='average' or 'constant'."
            )
        return True

    @available_if(_can_stream)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Take one step on each row, in the order given, going on from any earlier model.

        Rows are centred by the running mean. Step sizes are compared on each batch before they
        learn from it, so no rows are held out. With one ``step_size``, the model does not depend
        on how the stream is cut into batches. Automatic steps, column scales and preconditioners
        are revised as the stream grows or changes. Concurrent calls run one after another.
        """
        with self._updating() as model:
            model._learn_batch(X, y, sample_weight)
        return self

    def _learn_batch(self, X: Any, y: Any, sample_weight: Any) -> None:
        options, is_fitted = check_options(self), self.__sklearn_is_fitted__()
        X = self._check_rows(X, reset=not is_fitted)
        y = checks.check_targets(y, X.shape[0])
        Y, weights = y.reshape(len(y), -1), checks.check_weights(sample_weight, len(y))
        if is_fitted:
            stream = vars(self).get("_fitted_stream") or Stream.resuming(self._fitted_outcome)
            self._check_continuation(stream, options, Y.shape[1])
            dtype, flat = self.coef_.dtype.type, self._fitted_flat
        else:
            stream = Stream(options)
            dtype, flat = np.float32 if X.dtype == np.float32 else np.float64, y.ndim == 1
        stream, outcome = stream.extended(X, Y, weights)
        self._fitted_stream: Stream = stream
        self._keep(outcome, dtype, flat)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds no training row, and nothing from which one can be solved for."""
        state = super().__getstate__()
        if "_fitted_outcome" in state:
            state["_fitted_outcome"] = state["_fitted_outcome"].without_path()
        if (stream := state.pop("_fitted_stream", None)) is None:
            return state
        if disclosure := stream.find_disclosure():
            warnings.warn(
                "The pickle omits the stream's state, which determines a training row, so "
                f"partial_fit will continue as after fit. {disclosure} To keep the state, use "
                "save(model, path, keep_stream=True).",
                TrainingRowsWarning,
                stacklevel=2,
            )
            return state
        return state | {"_fitted_stream": stream.without_rows().without_path()}

    def _check_rows(self, X: Any, *, reset: bool) -> Any:
        if isinstance(X, LinearOperator):
            raise TypeError(
                "SGD reads X row by row, which a LinearOperator does not allow. Pass an array or "
                "a sparse matrix, or use PathRegressor."
            )
        return gathered(checks.check_features(self, X, reset=reset), "X for SGD")

    def _check_continuation(self, stream: Stream, options: Options, n_targets: int) -> None:
        if n_targets != (expected := len(self._fitted_outcome.setup.y_centre)):
            raise ValueError(f"y has {n_targets} targets, but the model was fitted on {expected}.")
        if options != stream.options:
            raise ValueError(
                f"partial_fit cannot go on with other parameters: the model has {stream.options}, "
                f"and now there are {options}. Restore them, or start afresh with a clone."
            )

    def _keep(self, outcome: Outcome, dtype: Any, flat: bool) -> None:
        path = self.path_ = StochasticPath(outcome, np.dtype(dtype), flat)
        if hasattr(self, "feature_names_in_"):
            path.feature_names = list(self.feature_names_in_)
        self._fitted_outcome, self._fitted_flat = outcome, flat
        self._fitted_centre = outcome.get_public_centre()
        coef = outcome.checkpoints[outcome.chosen].coef[0].astype(dtype)
        self.coef_ = coef[0] if flat else coef
        self._fitted_intercept = path.y_means - coef @ path.centre
        fit_intercept = outcome.setup.options.fit_intercept
        self._show_intercept(self._fitted_intercept.astype(dtype), fit_intercept)
        alphas = path.total_weight / path.times[1:]
        self.alpha_, self.n_iter_ = float(alphas[outcome.chosen]), outcome.n_epochs
        self.step_size_ = float(outcome.setup.steps[0])
        self.standardize_ = outcome.setup.ladders[0].scale is not None
        self.best_score_, self.cv_curves_ = None, {}
        if outcome.errors is not None:
            self.best_score_ = -float(outcome.errors[outcome.chosen])
            self.cv_curves_ = {"sgd": Curve(alphas, -outcome.errors)}


def _label_copies(X: Any, Y: Array, weights: Array) -> Array | None:
    """A label for each row that copies share, or None if copies are rare."""
    used = np.flatnonzero(weights)
    if (firsts := find_copies(X, Y, used)) is None:
        return None
    labels = np.arange(len(Y))
    labels[used] = used[firsts]
    return labels


def _warn_if_unconverged(outcome: Outcome) -> None:
    if outcome.unfinished:
        warnings.warn(
            f"SGD reached its limit of {outcome.n_epochs} epochs while the error was still "
            f"falling, by {outcome.unfinished:.1%} over the second half of the run. Raise "
            "max_epochs, or use PathRegressor.",
            ConvergenceWarning,
            stacklevel=3,
        )
