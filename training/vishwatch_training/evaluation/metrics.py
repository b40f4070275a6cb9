"""Figures from labels and scores. `synthetic` is the positive class, and rates are fractions."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from sklearn import metrics

from vishwatch_training.data.clips import Clip, get_synthetic_mask

_BREAKDOWNS = ("generator", "family", "group", "language")


class Rate(NamedTuple):
    hits: float  # Fractional only for the EER, which is interpolated.
    total: int

    @classmethod
    def from_mask(cls, mask: NDArray[np.bool_]) -> Self:
        return cls(int(mask.sum()), len(mask))

    @property
    def value(self) -> float | None:
        return self.hits / self.total if self.total else None

    def compute_interval(self) -> dict[str, float]:
        """Return the counts, and the 95% Clopper-Pearson interval."""
        count = round(self.hits)
        low, high = stats.binomtest(count, self.total).proportion_ci()
        return {"count": count, "total": self.total, "low": float(low), "high": float(high)}


def compute_eer(synthetic: NDArray[np.bool_], scores: NDArray[np.floating]) -> float | None:
    """Return None unless both classes are present."""
    if synthetic.all() or not synthetic.any():
        return None
    false_positive_rates, true_positive_rates, _ = metrics.roc_curve(synthetic, scores)
    return float(np.interp(0, false_positive_rates + true_positive_rates - 1, false_positive_rates))


def compute_poisson_upper_bound(event_count: int) -> float:
    """Return the one-sided 95% upper bound on the mean."""
    return float(stats.chi2.ppf(0.95, 2 * event_count + 2) / 2)


@dataclass(frozen=True)
class Outcomes:
    """A classifier's probabilities for speech clips. As in the published protocols, the threshold is 0.5."""

    clips: Sequence[Clip]
    p_synthetic: NDArray[np.floating]

    @cached_property
    def synthetic(self) -> NDArray[np.bool_]:
        return get_synthetic_mask(self.clips)

    @cached_property
    def flagged(self) -> NDArray[np.bool_]:
        return self.p_synthetic > 0.5

    @cached_property
    def correct(self) -> NDArray[np.bool_]:
        return np.equal(self.flagged, self.synthetic)

    @property
    def eer(self) -> float | None:
        return compute_eer(self.synthetic, self.p_synthetic)

    def compute_rates(self) -> dict[str, Rate]:
        """The EER is counted on the smaller class, which makes its interval conservative."""
        minority_count = int(min(self.synthetic.sum(), (~self.synthetic).sum()))
        return {
            "eer": Rate((self.eer or 0) * minority_count, minority_count),
            "accuracy": Rate.from_mask(self.correct),
            "precision": Rate.from_mask(self.synthetic[self.flagged]),
            "recall": Rate.from_mask(self.flagged[self.synthetic]),
        }

    def compute_figures(self) -> dict[str, Any]:
        rates = self.compute_rates()
        return {
            "rows": len(self.clips),
            **{name: rate.value for name, rate in rates.items()},
            "f1": float(metrics.f1_score(self.synthetic, self.flagged, zero_division=0)),
            "intervals": {name: rate.compute_interval() for name, rate in rates.items() if rate.total},
            "confusion_matrix": metrics.confusion_matrix(self.synthetic, self.flagged, labels=[False, True]).tolist(),
        }

    def compute_breakdowns(self) -> dict[str, dict[str, dict[str, Any]]]:
        return {f"by_{column}": groups for column in _BREAKDOWNS if (groups := self.compute_breakdown(column))}

    def compute_breakdown(self, column: str) -> dict[str, dict[str, Any]]:
        """A value with clips of one class only gets its EER against all of the other class."""
        indexes_by_value = defaultdict(list)
        for index, clip in enumerate(self.clips):
            if value := getattr(clip, column):
                indexes_by_value[value].append(index)
        figures = {}
        for value, indexes in sorted(indexes_by_value.items()):
            classes, accuracy = np.unique(self.synthetic[indexes]), Rate.from_mask(self.correct[indexes])
            both = indexes if len(classes) > 1 else np.append(indexes, np.flatnonzero(self.synthetic != classes[0]))
            figures[value] = {
                "rows": len(indexes),
                "accuracy": accuracy.value,
                "eer": compute_eer(self.synthetic[both], self.p_synthetic[both]),
                "intervals": {"accuracy": accuracy.compute_interval()},
            }
        return figures
