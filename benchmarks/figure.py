"""Draw docs/figures/validation.png: `python -m benchmarks.figure`."""

import io
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from benchmarks.synthetic import PowerLaw
from ridgepath import PathRegressor
from ridgepath.plots import ValidationDisplay

FILE = Path(__file__).parents[1] / "docs" / "figures" / "validation.png"
METHODS = ["ridge", "gf", "gd", "cg"]
ALPHAS = np.geomspace(300, 0.1, 100)


def main():
    problem = PowerLaw(a=1.5, b=8, noise_std=0.2, n_samples=200)
    X, y = problem.sample(seed=0)
    model = PathRegressor(METHODS, alphas=ALPHAS, cv=5).fit(X, y)
    for method in METHODS:
        alone = PathRegressor(method, alphas=ALPHAS, cv=5).fit(X, y)
        error, risk = np.sqrt(-alone.best_score_), problem.excess_risk(alone)
        print(f"{method:6} held-out error {error:.4f}, exact excess risk {risk:.5f}")

    figure = Figure((8, 3.6), layout="constrained")
    display = ValidationDisplay.from_estimator(model, ax=figure.subplots())
    noise = problem.noise_std
    display.ax_.axhline(noise, color="grey", linestyle="--", linewidth=1, label="the noise alone")
    display.ax_.set_ylim(0.98 * noise, 1.35 * noise)
    display.ax_.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    figure.suptitle("Four methods on one clock, on synthetic data with a smooth signal")

    picture = io.BytesIO()
    figure.savefig(picture, dpi=130)
    Image.open(picture).convert("RGB").quantize(128).save(FILE, optimize=True)


if __name__ == "__main__":
    main()
