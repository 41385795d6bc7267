"""Tuning from a ``Stream``: ``partial_fit``, and a fit on tall strips in one pass."""

import warnings
from contextlib import suppress
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from ridgepath.data.strips import Strips
from ridgepath.estimators import checks
from ridgepath.estimators.disclosure import TrainingRowsWarning
from ridgepath.estimators.path_model import PathModel
from ridgepath.estimators.stream import Stream
from ridgepath.estimators.stream_disclosure import find_disclosure
from ridgepath.runtime import progress
from ridgepath.runtime.objects import get_lock
from ridgepath.selection.condensed import MOST_CELLS, is_worth_summing
from ridgepath.selection.scoring import FROM_SUMS
from ridgepath.selection.splits import DEFAULT_FOLDS

_STREAM_STATE = "_fitted_stream", "n_features_in_", "feature_names_in_"
_RESULTS = (
    *("coef_", "intercept_", "method_", "alpha_", "best_score_", "path_", "engine_", "n_iter_"),
    *("cv_scores_", "cv_predictions_", "cv_curves_"),
)
_NO_STREAM_MESSAGE = (
    "partial_fit cannot go on from fit, which keeps no per-fold Gram matrices, or from a model "
    "that was saved or pickled without them. Call it on sklearn.base.clone(model)."
)


class _NoStream(AttributeError, ValueError):
    """Makes ``hasattr(model, "partial_fit")`` false, as scikit-learn expects."""


class StreamingModel(PathModel):
    stop: str
    _stopping_rule: Any

    def _fit_in_one_pass(self, X: Strips, y: Any, weights: Any) -> None:
        with progress.shown(self.verbose):
            stream = Stream(self._stream_folds()).read(X, y, weights, in_runs=self.cv is not None)
        self._search_stream(stream)

    def _obstacle_to_streaming(self) -> str | None:
        """Why sums would not do in place of the rows."""
        if not (
            self.cv is None or (isinstance(self.cv, Integral) and 2 <= int(self.cv) <= MOST_CELLS)
        ):
            return f"cv must be None or from 2 to {MOST_CELLS} folds; got {self.cv!r}"
        if not (
            self.scoring is None or (isinstance(self.scoring, str) and self.scoring in FROM_SUMS)
        ):
            return f"scoring must be None or one of {FROM_SUMS}; got {self.scoring!r}"
        return "store_predictions must be False" if self.store_predictions else None

    def _stream_folds(self) -> int:
        """The number of folds. The parameters are checked now, and not after a long pass."""
        if obstacle := self._obstacle_to_streaming():
            raise ValueError(f"partial_fit keeps sums and no rows, so {obstacle}.")
        self._request(), self._settings(), self._stopping_rule()
        return DEFAULT_FOLDS if self.cv is None else int(self.cv)

    def _takes_one_pass(self, X: Any, y: Any) -> bool:
        if not isinstance(X, Strips) or self._obstacle_to_streaming() or not hasattr(y, "shape"):
            return False
        (n, p), targets = X.shape, y.shape[1] if len(y.shape) == 2 else 1
        if self.cv is None and n <= 20 * (p + 1000):  # leave-one-out might be the default
            return False
        return np.isfinite(targets) and is_worth_summing(X, n, targets, self._stream_folds())

    def _search_stream(self, stream: Stream) -> None:
        data = stream.dataset(**self._settings())
        if not data.folds and self.stop == "cv" and not self._is_fixed:
            raise NotFittedError(
                f"All rows so far, {data.count} samples, lie in one fold or group, so none can be "
                "held out to choose alpha."
            )
        self._search_in(data, data.Y.reshape(-1, *stream.target_shape or ()))

    def _can_stream(self) -> bool:
        state = vars(self)
        return "_fitted_stream" in state or "n_features_in_" not in state

    @available_if(_can_stream)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Add a batch of rows to each fold's Gram matrix. The model is tuned when it is next used.

        The result is that of ``fit`` on all the rows with the same folds, however they are cut into
        batches. Rows are dealt to ``cv`` folds, or whole groups if those are given. It cannot go on
        from ``fit``, which keeps no sums. Calls from several threads run one after another.
        """
        with self._updating(X, keep=_STREAM_STATE) as model, progress.shown(self.verbose):
            folds, earlier = model._stream_folds(), vars(model).get("_fitted_stream")
            if earlier is None and "n_features_in_" in vars(model):
                raise _NoStream(_NO_STREAM_MESSAGE)
            stream = earlier or Stream(folds)
            if stream.folds != folds:
                raise ValueError(f"The stream has {stream.folds} folds, and cv asks for {folds}.")
            X = checks.check_features(model, X, reset=earlier is None)
            model._fitted_stream = stream.added(X, y, sample_weight, groups)
            model._fitted_unsolved = model.get_params(deep=False)
        return self

    def _settled(self) -> Self:
        """Solve a stream, with the parameters that its last batch was given under."""
        current = self.__dict__
        if "_fitted_unsolved" not in current:
            return self._with_state(current)
        before = current.copy()
        solver = self._with_state(before | before["_fitted_unsolved"])
        stream = solver._fitted_stream.settled()
        solver._search_stream(stream)
        solver._move_to(solver._fitted_device)
        state = vars(solver) | current | {"_fitted_stream": stream}
        del state["_fitted_unsolved"]
        # A thread that holds the lock is adding a batch, which outdates this result.
        if (lock := get_lock(self)).acquire(blocking=False):
            try:
                if vars(self) is current:
                    self.__dict__ = state
            finally:
                lock.release()
        return self._with_state(state)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle omits the state of a stream that determines a training row."""
        model = self._with_state(self.__dict__)
        stream = vars(model).get("_fitted_stream")
        if stream is None or not (disclosure := find_disclosure(stream)):
            return super(StreamingModel, model).__getstate__()
        warnings.warn(
            "The pickle omits the state that partial_fit continues from, because that determines a "
            f"training row. {disclosure} To keep it, use save(model, path, keep_stream=True).",
            TrainingRowsWarning,
            stacklevel=2,
        )
        with suppress(ValueError):  # a stream can have too few rows to be tuned
            model = self._settled()
        state = super(StreamingModel, model).__getstate__()
        return {k: v for k, v in state.items() if k not in ("_fitted_stream", "_fitted_unsolved")}

    def __getattr__(self, name: str) -> Any:
        if name == "partial_fit":
            raise _NoStream(_NO_STREAM_MESSAGE)
        return object.__getattribute__(self._settled() if name in _RESULTS else self, name)
