"""`bench qualify`: is this machine fit for a long run, right now?"""

import os
import shutil
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from bench.catalog.locate import ModelName, locate_models
from bench.catalog.resolve import LocalModel
from bench.engine.inspector import Inspector
from bench.health.engine import driver_check, engine_check
from bench.health.exercise import MODEL_CHECKS, Exercise
from bench.health.fit import fit_check
from bench.health.idle import Rest, idle_checks, watch_at_rest
from bench.health.telemetry import link_check, topic_check
from bench.health.watching import TOPICS, watch_command
from bench.machine.lock import exclusive_use
from bench.machine.nvidia import Nvidia
from bench.machine.sensors import Sensors
from bench.machine.troubles import find_troubles
from bench.measure.grid import cells
from bench.measure.loaded import LoadedModel, Rig
from bench.measure.observer import Observer
from bench.planning.sizer import Sizer
from bench.planning.speed import expected_decode_tps
from bench.records import store
from bench.records.config import read_config, results_folder
from bench.records.errors import InputError
from bench.records.folders import cache_folder
from bench.records.health import Check, Qualification, overall
from bench.records.options import Options, Seconds, given
from bench.records.settings import one_launch
from bench.records.units import format_seconds
from bench.records.workload import read_workload
from bench.workflows.faults import machine_faults
from bench.workflows.survey import settled, survey

USUAL_WINDOW = 65536
LONGEST_SOAK_S = 24 * 3600


class _Soak(Options):
    soak: Annotated[Seconds, Field(le=LONGEST_SOAK_S)] | None = None


def qualify(
    model: ModelName | None = None,
    *,
    soak: str | float | None = None,
    command: Sequence[str] = (),
    command_stdout: int | None = None,
    results: str | Path | None = None,
    observer: Observer | None = None,
    **options: Any,
) -> Qualification:
    """Check the machine, and with a `model`, a short load of it. Then run any `command`.

    `options` are those of `bench qualify`. The command starts only if no check fails.
    """
    observer, config, results = observer or Observer(), read_config(), results_folder(results)
    settings, soak_s = settled(one_launch(config.sweep, options)), _Soak.parse({"soak": soak}).soak
    if not model and (needless := [*given({"soak": soak, "ctx": options.get("ctx")})]):
        raise InputError(f"--{needless[0]} needs a model. Name one, or standin:llama-3.1-8b.")
    is_windowless = len(settings.ctx) > 1
    command = find_program(command)
    located = locate_models(
        [os.fspath(model)] if model else [], config.model_folders, observer.notice
    )

    with machine_faults(), ExitStack() as stack:
        with ExitStack() as measuring:
            if model:
                measuring.enter_context(exclusive_use(observer.notice))
            inspector, nvidia = measuring.enter_context(closing(Inspector(settings.rpc))), Nvidia()
            rest = watch_at_rest(Sensors(nvidia))
            checks = [driver_check(nvidia, settings), engine_check(inspector, nvidia, settings)]
            can_load = overall(checks) != "fail"
            checks += idle_checks(rest, [Path.cwd(), results, cache_folder("scratch")])
            checks += [
                topic_check(topic, rest.troubles, rest.span, rest.unread) for topic in TOPICS
            ]
            found = Qualification(checks=tuple(checks))
            if can_load and (model or command):
                workload = read_workload(None)
                rig, manifest, models = survey(
                    located, settings, workload, inspector, observer.notice
                )
                if models and is_windowless:
                    window = min(USUAL_WINDOW, models[0].record.trained_ctx or USUAL_WINDOW)
                    rig = replace(rig, settings=settings.but(ctx=(window,)))
                folder = store.create_run(
                    results, manifest.but(kind="qualify", settings=rig.settings)
                )
                writer = stack.enter_context(closing(store.RunWriter(folder)))
                found = found.but(run_id=manifest.run_id)
                if models:
                    found = _with_model(
                        found, rig, models[0], inspector, rest, soak_s, writer, observer
                    )
        found = _completed(found, "an earlier check failed" if model else "no model was named")
        observer.checked(found.checks)
        if found.run_id:
            for check in found.checks:
                writer.add(check)
        if command and found.verdict != "fail":
            watched = watch_command(
                command, Sensors(nvidia), writer.add_readings, stdout=command_stdout
            )
            found = found.but(command=watched)
            for check in watched.checks:
                writer.add(check)
    return found


def find_program(command: Sequence[str]) -> list[str]:
    if isinstance(command, str):
        raise InputError("The command must be a list of words, such as ['aider', '--yes'].")
    if command and not shutil.which(command[0]):
        raise InputError(f"{command[0]} is not a program on PATH. Install it, or give its path.")
    return [shutil.which(command[0]) or "", *command[1:]] if command else []


def _with_model(
    found: Qualification,
    rig: Rig,
    model: LocalModel,
    inspector: Inspector,
    rest: Rest,
    soak_s: float | None,
    writer: store.RunWriter,
    observer: Observer,
) -> Qualification:
    sizer = Sizer(model.described, rig.hardware, inspector)
    [cell] = cells(rig.settings, model.record, bool(rig.devices))
    fit, plan = fit_check(cell.wish(rig.settings, sizer), rest)
    if fit.verdict == "fail":
        return found.but(checks=(*found.checks, fit))
    expected = expected_decode_tps(sizer.exact(plan.launch), rig.hardware, depth=0)
    inspector.rest()
    path = model.weights_file(observer.notice)
    observer.notice(
        f"Loading {plan.model}" + (f", to soak for {format_seconds(soak_s)}." if soak_s else ".")
    )
    with closing(LoadedModel(rig, model, path, plan.placement, writer.new_log())) as loaded:
        exercise = Exercise(loaded, plan.launch, expected, soak_s)
        checks = {check.name: check for check in (*found.checks, fit, *exercise.checks())}
    writer.add_readings(loaded.sampler.drain())
    if span := exercise.span:
        unread = loaded.sampler.sensors.unread
        # Reading from disk is what a streaming model is meant to do.
        troubles = [t for t in find_troubles(span) if not (plan.streaming and t.flag == "paging")]
        for topic in TOPICS:
            if checks[topic].verdict != "fail":
                checks[topic] = topic_check(topic, troubles, span, unread)
        if span.known("pcie_link"):
            checks["link"] = link_check(span, unread)
    return found.but(checks=tuple(checks.values()), soak=exercise.soak)


def _completed(found: Qualification, reason: str) -> Qualification:
    made = {check.name for check in found.checks}
    unmade = (name for name in ("fit", *MODEL_CHECKS) if name not in made)
    rest = (Check(name=name, verdict="not_checked", detail=reason) for name in unmade)
    return found.but(checks=(*found.checks, *rest))
