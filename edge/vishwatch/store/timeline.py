"""A call's score over time, in bounded space."""

from vishwatch.events import VerdictEvent

_MAX_POINTS = 200


class ScoreTimeline:
    def __init__(self) -> None:
        self.points: list[tuple[float, float]] = []  # Seconds since the call's first verdict, and p_synthetic.
        self._origin_s = self._resolution_s = 0.0

    def add_verdict(self, event: VerdictEvent) -> None:
        self._origin_s = self._origin_s if self.points else event.offset_s
        self._add_point(round(event.offset_s - self._origin_s, 1), round(event.judgement.p_synthetic or 0, 2))
        if len(self.points) > _MAX_POINTS:
            points, self.points, self._resolution_s = self.points, [], 2 * self.points[-1][0] / _MAX_POINTS
            for point in points:
                self._add_point(*point)

    def _add_point(self, offset_s: float, p_synthetic: float) -> None:
        """Merged points keep the higher score, so that a short synthetic passage stays visible."""
        if self.points and offset_s - self.points[-1][0] < self._resolution_s:
            self.points[-1] = self.points[-1][0], max(self.points[-1][1], p_synthetic)
        else:
            self.points.append((offset_s, p_synthetic))
