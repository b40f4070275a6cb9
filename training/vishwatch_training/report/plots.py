"""Curves as inline SVG."""

import io

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import norm
from sklearn.calibration import calibration_curve
from sklearn.metrics import det_curve

from vishwatch_training.evaluation.metrics import Outcomes

_TICKS_PERCENT = np.array([0.5, 1, 2, 5, 10, 20, 40, 60, 80])
_MAX_POINTS = 400


def render_curves(outcomes: dict[str, Outcomes]) -> str:
    """DET curves beside calibration curves, for the outcomes that have both classes."""
    with mpl.rc_context({"svg.fonttype": "none", "text.parse_math": False, "svg.hashsalt": "vishwatch"}):
        figure = Figure((11, 5.4), layout="constrained")
        errors, calibration = figure.subplots(1, 2)
        for title, outcome in outcomes.items():
            _draw_curves(errors, calibration, title, outcome)
        ticks, labels = norm.ppf(_TICKS_PERCENT / 100), [f"{tick:g}" for tick in _TICKS_PERCENT]
        limits = (norm.ppf(0.003), norm.ppf(0.9))
        errors.set(title="Detection errors (lower left is better)", xlim=limits, ylim=limits)
        errors.set(xlabel="Humans called synthetic, %", ylabel="Synthetic voices missed, %")
        errors.set_xticks(ticks, labels)
        errors.set_yticks(ticks, labels)
        calibration.plot([0, 1], [0, 1], ":", color="grey")
        calibration.set(
            title="Calibration (the diagonal is right)", xlabel="p_synthetic", ylabel="Share that is synthetic"
        )
        for axes in (errors, calibration):
            axes.grid(alpha=0.3)
        figure.legend(loc="outside lower center", ncols=3, frameon=False)
        svg = io.StringIO()
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return svg.getvalue()[svg.getvalue().index("<svg") :]


def _draw_curves(errors: Axes, calibration: Axes, title: str, outcome: Outcomes) -> None:
    rates = np.array(det_curve(outcome.synthetic, outcome.p_synthetic)[:2])
    deviates = norm.ppf(rates[:, :: 1 + rates.shape[1] // _MAX_POINTS].clip(0.003, 0.999))
    (line,) = errors.plot(*deviates, label=title, marker="o" if deviates.shape[1] < 3 else "")
    observed, predicted = calibration_curve(outcome.synthetic, outcome.p_synthetic, n_bins=10, strategy="uniform")
    calibration.plot(predicted, observed, ".-", color=line.get_color())
