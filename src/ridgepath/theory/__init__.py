"""The risk laboratory: which regulariser wins on a problem, and why."""

from ridgepath.stochastic import staircase
from ridgepath.theory.catalogue import (
    exponential,
    isotropic,
    power_law,
    sgd_beats_gd,
    slow_decay,
    spiked,
)
from ridgepath.theory.cg_bounds import (
    cg_risk_bound,
    comparison_constant,
    comparison_factor,
    cross_condition,
    oracle_bound,
    target_factor,
    trace_bounds,
    uniform_constant,
)
from ridgepath.theory.cg_run import CGRun, analyse_cg, draw_cg
from ridgepath.theory.comparison import Comparison, compare
from ridgepath.theory.conditional import conditional_risk, factorise, in_sample_risk
from ridgepath.theory.design import Design
from ridgepath.theory.draws import draw_design
from ridgepath.theory.equivalent import effective_penalty, ridge_equivalent
from ridgepath.theory.flow import optimum_constant, path_constant
from ridgepath.theory.instance_bounds import (
    OrderOfMagnitude,
    gd_early_bound,
    gd_lower_bound,
    gd_upper_bound,
    matching_time,
    ridge_lower_bound,
    sgd_bound,
)
from ridgepath.theory.problem import Problem
from ridgepath.theory.rates import Rates, power_law_rates
from ridgepath.theory.risk import Risk
from ridgepath.theory.sgd import sgd_risk, stability_limit
from ridgepath.theory.simulation import expected_risk, simulated_sgd_risk
from ridgepath.theory.splits import (
    Dimensions,
    benign_overfitting_index,
    dimensions,
    spectrum_constant,
)
from ridgepath.theory.transfer import covariance_gap, transfer_factor
from ridgepath.theory.tuning import Tuned, path_times, tune_sgd

__all__ = [
    "CGRun",
    "Comparison",
    "Design",
    "Dimensions",
    "OrderOfMagnitude",
    "Problem",
    "Rates",
    "Risk",
    "Tuned",
    "analyse_cg",
    "benign_overfitting_index",
    "cg_risk_bound",
    "compare",
    "comparison_constant",
    "comparison_factor",
    "conditional_risk",
    "covariance_gap",
    "cross_condition",
    "dimensions",
    "draw_cg",
    "draw_design",
    "effective_penalty",
    "expected_risk",
    "exponential",
    "factorise",
    "gd_early_bound",
    "gd_lower_bound",
    "gd_upper_bound",
    "in_sample_risk",
    "isotropic",
    "matching_time",
    "optimum_constant",
    "oracle_bound",
    "path_constant",
    "path_times",
    "power_law",
    "power_law_rates",
    "ridge_equivalent",
    "ridge_lower_bound",
    "sgd_beats_gd",
    "sgd_bound",
    "sgd_risk",
    "simulated_sgd_risk",
    "slow_decay",
    "spectrum_constant",
    "spiked",
    "stability_limit",
    "staircase",
    "target_factor",
    "trace_bounds",
    "transfer_factor",
    "tune_sgd",
    "uniform_constant",
]
