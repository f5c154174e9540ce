"""What smoke checks, trials and replays say of the candidates."""

from collections.abc import Sequence

from bench.records.health import Smoke
from bench.records.replay import CacheSummary
from bench.records.run import Run
from bench.records.settings import OWN_SERVERS
from bench.routing.candidates import Candidate

Key = tuple[str, str]


class Proofs:
    def __init__(self, runs: Sequence[Run]) -> None:
        """`runs` are oldest first, so the latest of each kind stands."""
        self._smokes: dict[Key, tuple[str, Smoke]] = {}
        self._replays: dict[Key, tuple[str, CacheSummary]] = {}
        for run in runs:
            where = run.settings.server if run.settings else None
            at = "" if where in OWN_SERVERS else f"{where} "
            keys = {model.name: model.identity or at + model.name for model in run.models}
            self._smokes |= {(keys[s.model], s.server): (run.run_id, s) for s in run.smokes}
            # Events are put in on purpose, so their hit rate is not the server's usual one.
            if where and not (run.conversation and run.conversation.events):
                server = where if where in OWN_SERVERS else run.engine.name
                played = (r for r in run.replays if r.hit_rate is not None and r.model in keys)
                self._replays |= {(keys[r.model], server): (run.run_id, r) for r in played}

    def smoke(self, candidate: Candidate) -> tuple[str, Smoke] | None:
        return self._smokes.get((candidate.model_key, candidate.server))

    def replay(self, candidate: Candidate) -> tuple[str, CacheSummary] | None:
        """Only as measured on the candidate's own server."""
        return self._replays.get((candidate.model_key, candidate.server))

    def calls_tools(self, candidate: Candidate) -> bool | None:
        """By a smoke check, or else by its chat template. None if neither is known."""
        smoke = self.smoke(candidate)
        return smoke[1].calls_tools if smoke else candidate.model.template_has_tools

    def trial_scores(self, models: Sequence[str]) -> dict[str, float]:
        return {}
