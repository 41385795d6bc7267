"""Pass the arguments of ``fit`` to the splitter and the scorer, as scikit-learn does."""

from dataclasses import dataclass, field
from typing import Any

import sklearn
from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from ridgepath.estimators.calibration.held_out import Calibrator
from ridgepath.runtime.arrays import Array


@dataclass(frozen=True)
class FitInputs:
    """What validation needs from ``fit`` besides the checked arrays."""

    X: Any = None
    y: Any = None
    """``X`` and ``y`` as passed to ``fit``, since splitters and scorers may read their index."""
    groups: Any = None
    scorer_params: dict[str, Any] | None = None
    """The metadata that the scorer requested. None gives it the weights, if it takes them."""
    splitter_params: dict[str, Any] = field(default_factory=dict)
    """The metadata that the splitter requested, if that is more than ``groups``."""
    calibrator: Calibrator | None = None
    """Calibrates the models that a classifier's scorer sees."""

    def resolve_cv(self, cv: Any) -> Any:
        """``cv``, or its splits if it requested metadata that the search cannot pass."""
        return (
            list(cv.split(self.X, self.y, **self.splitter_params)) if self.splitter_params else cv
        )


class ValidationRouter(BaseEstimator):
    """An estimator whose ``fit`` routes metadata to its ``cv`` and its ``scoring``."""

    cv: Any
    scoring: Any

    def get_metadata_routing(self) -> Any:
        """The requests of the estimator, its splitter and its scorer, as a ``MetadataRouter``."""
        requests = super().get_metadata_routing()
        if requests.fit.requests.get("groups") is None:
            # Groups that only an outer splitter needs are no error, as in scikit-learn's RidgeCV.
            requests.fit.add_request(param="groups", alias=False)
        router = MetadataRouter(owner=self).add_self_request(requests)
        router.add(splitter=self.cv, method_mapping=_map_fit_to("split"))
        return router.add(scorer=self.scoring, method_mapping=_map_fit_to("score"))

    def _route_inputs(
        self, X: Any, y: Any, weights: Array | None, groups: Any, params: dict[str, Any]
    ) -> FitInputs:
        if not sklearn.get_config()["enable_metadata_routing"]:
            if params:
                raise ValueError(
                    f"Passing extra keyword arguments to {type(self).__name__}.fit is only "
                    "supported if enable_metadata_routing=True, which you can set using "
                    f"sklearn.set_config. Extra parameters passed are: {set(params)}"
                )
            return FitInputs(X, y, groups)
        given = {"sample_weight": weights, "groups": groups}
        given = {name: value for name, value in given.items() if value is not None}
        routed = process_routing(self, "fit", **given, **params)
        scorer_params = dict(routed.scorer.score) if callable(self.scoring) else None
        splitter_params = dict(routed.splitter.split)
        if splitter_params.keys() - {"groups"}:
            return FitInputs(X, y, None, scorer_params, splitter_params)
        return FitInputs(X, y, splitter_params.get("groups", groups), scorer_params)


def _map_fit_to(callee: str) -> MethodMapping:
    return MethodMapping().add(caller="fit", callee=callee)
