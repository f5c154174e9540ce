"""How long the rest of a sweep will take, from the points so far."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from bench.measure.sampling import expected_seconds
from bench.records.launch import DECODE_TOKENS
from bench.records.point import Point, Target
from bench.records.settings import SweepSettings


@dataclass
class _Trend:
    """A model's latest shallowest and deepest points. A token's cost is linear in depth."""

    shallow: Point
    deep: Point

    def token_s(self, figure: str, depth: float) -> float:
        first, last = (1 / getattr(point, figure) for point in (self.shallow, self.deep))
        span = self.deep.depth - self.shallow.depth
        slope = max(0, last - first) / span if span else 0
        return float(first + slope * max(0, depth - self.shallow.depth))


class Forecast:
    def __init__(self, settings: SweepSettings, weights_bytes: Mapping[str, int]) -> None:
        self._settings, self._weights_bytes = settings, weights_bytes
        self._trends: dict[str, _Trend] = {}

    def learn(self, point: Point) -> None:
        if point.status == "ok":
            trend = self._trends.setdefault(point.model, _Trend(point, point))
            trend.shallow = min(point, trend.shallow, key=lambda known: known.depth)
            trend.deep = max(point, trend.deep, key=lambda known: known.depth)

    def seconds(self, pending: Iterable[Target]) -> float | None:
        """None until the cost of depth has been seen: a guess could be out a hundredfold."""
        kinds = Counter((target.model, target.depth, target.sample_tokens) for target in pending)
        total = 0.0
        for (model, depth, tokens), count in kinds.items():
            usable = [
                name
                for name, trend in self._trends.items()
                if trend.deep.depth > trend.shallow.depth or depth <= trend.deep.depth
            ]
            if not usable:
                return None
            total += count * self._point_s(
                model, model if model in usable else usable[-1], depth, tokens
            )
        return total

    def _point_s(self, model: str, like: str, depth: int, tokens: int) -> float:
        trend, wanted = self._trends[like], self._settings.samples
        scale = self._weights_bytes[model] / self._weights_bytes[like]
        seconds = expected_seconds(scale * tokens * trend.token_s("prefill_tps", depth), wanted)
        decode_s = scale * DECODE_TOKENS * trend.token_s("decode_tps", depth)
        seconds += expected_seconds(decode_s, wanted)
        if trend.deep.fill == "real" and (trend.deep.fill_note or self._settings.fill == "real"):
            return seconds + scale * depth * trend.token_s("prefill_tps", depth / 2)
        return seconds + (scale * (trend.deep.fill_s or 0) if depth else 0)
