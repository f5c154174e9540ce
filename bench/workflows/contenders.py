"""Who takes part in a trial: a profile's roles, measured models, or models at a URL."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bench.records.config import read_config
from bench.records.errors import InputError
from bench.records.needs import role_name
from bench.records.profile import Figures, Profile, Route, RoutedLaunch, RoutedModel
from bench.records.profile_reader import load_profile
from bench.records.settings import OWN_SERVERS, SweepSettings
from bench.records.trial import TrialSettings
from bench.routing.building import current_profile
from bench.routing.routes import limits_for
from bench.servers.chat import ServerError
from bench.servers.endpoint import OLLAMA, Endpoint
from bench.trials.attempt import Contender
from bench.trials.task import Task
from bench.workflows.profile import profile_path, this_machine_s_runs
from bench.workflows.serving import reach

USUAL_WINDOW = 65536


def find_contenders(
    settings: TrialSettings,
    task: Task,
    key: str | None,
    results: str | Path | None,
    announce: Callable[[str], None],
) -> tuple[list[Contender], Profile | None]:
    """With the profile that they rest on, if any does."""
    if settings.server in OWN_SERVERS:
        raise InputError("A trial's --server is a URL. A role's own server is started unasked.")
    roles = settings.role or (() if settings.server or settings.model else ("coder",))
    measured = () if settings.server else settings.model
    staged = {stage.role for stage in task.stages if stage.role} if roles or measured else set()
    contenders, profile, stage_routes = [], None, {}
    if roles or staged:
        profile = load_profile(path := profile_path(settings.profile, results))
        stage_routes = {role: profile.role(role) for role in staged}
        for role in dict.fromkeys(role_name(name, str(path)) for name in roles):
            route = profile.role(role)
            contenders.append(Contender(f"{role} ({route.model.name})", route, stage_routes))
    for name in dict.fromkeys(measured):
        contenders.append(Contender(name, _measured_route(name, settings, results), stage_routes))
    if settings.server:  # As a yardstick, it does every stage itself.
        contenders += [
            Contender(r.served_as, r, {}) for r in _routes_at_url(settings, key, announce)
        ]
    return contenders, profile


def _measured_route(name: str, settings: TrialSettings, results: str | Path | None) -> Route:
    """As the coder would be, had this been the only model."""
    runs = [
        run.but(points=tuple(point for point in run.points if point.model.lower() == name.lower()))
        for run in this_machine_s_runs(results)
    ]
    needs = read_config().roles["coder"]
    profile = current_profile(runs, {"coder": needs.but(ctx=settings.ctx or needs.ctx)})
    if not profile.roles:
        raise InputError(
            f"--model {name} cannot be the coder: {profile.unfilled['coder']}. Run `bench sweep`."
        )
    route = profile.role("coder")
    return (
        replace(route, served_as=f"bench-{route.model.identity[:8]}")
        if route.model.identity and route.managed
        else route
    )


def _window(endpoint: Endpoint, settings: TrialSettings) -> int:
    if endpoint.build.name == OLLAMA:  # It says only once it has loaded the model.
        endpoint.window_asked = USUAL_WINDOW if settings.harness.lower() == "aider" else None
        with suppress(ServerError):  # The attempt will meet it again, and record it.
            endpoint.wake()
    return endpoint.window() or USUAL_WINDOW


def _routes_at_url(
    settings: TrialSettings, key: str | None, announce: Callable[[str], None]
) -> list[Route]:
    asked = SweepSettings(server=settings.server, api=settings.api)
    with reach(asked, list(settings.model), key, announce) as endpoints:
        windows = [settings.ctx or _window(endpoint, settings) for endpoint in endpoints]
    unmeasured = Figures(source="none")
    return [
        Route(
            status="unproven",
            reason="it was named",
            server=endpoint.build.name,
            managed=False,
            url=endpoint.client.url,
            api=endpoint.api if endpoint.api != "ollama" else "openai",
            served_as=endpoint.model,
            ctx=ctx,
            model=RoutedModel(name=endpoint.model, source=endpoint.model),
            launch=RoutedLaunch(),
            figures=unmeasured,
            limits=limits_for(ctx, unmeasured),
        )
        for endpoint, ctx in zip(endpoints, windows, strict=True)
    ]
