"""A figure has regressed when its whole interval lies past the threshold."""

from collections.abc import Sequence
from typing import NamedTuple

from bench.comparing.evidence import Contrast
from bench.comparing.noise import Noise
from bench.records.comparison import Figure, Verdict

# Most clean checks have some interval that straddles the threshold, so that alone is no doubt.
DOUBTFUL_THRESHOLDS = 2
UNCONFIRMED = "it looks worse by over twice the threshold, but the noise is too wide to be sure"


class Confirmation(NamedTuple):
    """How many figures a screen sent on, to how many fresh processes."""

    suspects: int
    processes: int


class Judge:
    def __init__(
        self, contrasts: Sequence[Contrast], threshold: float, confirmation: Confirmation | None
    ) -> None:
        self.noise, self._threshold = Noise(contrasts), threshold
        self._tests = max(1, sum(contrast.metric.timed for contrast in contrasts))
        # Only changes for the worse are confirmed, so only they earn the smaller correction.
        self._suspects = max(1, confirmation.suspects) if confirmation else self._tests
        self._processes = confirmation.processes if confirmation else None

    def figure(self, contrast: Contrast) -> Figure:
        metric, (old, new) = contrast.metric, contrast.levels
        before, shift = metric.value(old), new - old
        loss, limit = contrast.loss_and_limit(self._threshold)
        margin = self.noise.margin(contrast, self._suspects if loss > 0 else self._tests)
        reach = margin
        if self._processes:
            reach = self.noise.margin(contrast, self._suspects, self._processes)
        verdict: Verdict = "unchanged"
        if reason := contrast.obstacle:
            verdict = "inconclusive"
        elif abs(loss) - margin > limit:
            verdict = "regressed" if loss > 0 else "improved"
        elif loss > DOUBTFUL_THRESHOLDS * limit:
            verdict, reason = "inconclusive", UNCONFIRMED
        return Figure(
            metric=metric.name,
            verdict=verdict,
            reason=reason,
            before=before,
            after=metric.value(new),
            change=metric.change(shift),
            interval=(metric.change(shift - margin), metric.change(shift + margin)),
            detectable=abs(metric.change(metric.worse * (limit + reach))),
            processes=(len(contrast.before), len(contrast.after)),
        )
