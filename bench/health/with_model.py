"""The checks that need a model, from the plan to the verdicts on its telemetry."""

from contextlib import closing

from bench.catalog.resolve import LocalModel
from bench.engine.inspector import Inspector
from bench.health.exercise import Exercise
from bench.health.fit import fit_check
from bench.health.idle import Rest
from bench.health.telemetry import TOPICS, link_check, topic_check
from bench.machine.span import Span
from bench.machine.troubles import find_troubles
from bench.measure.grid import cells
from bench.measure.loaded import LoadedModel, Rig
from bench.measure.observer import Observer
from bench.planning.sizer import Sizer
from bench.planning.speed import expected_decode_tps
from bench.records import store
from bench.records.errors import InputError
from bench.records.health import Qualification
from bench.records.units import format_seconds


def with_model(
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
    [cell] = cells(rig.settings, model.facts, bool(rig.devices))
    if cell.launch.ctx < cell.launch.sample_tokens:
        raise InputError(f"--ctx must hold one sample of {cell.launch.sample_tokens} tokens.")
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
        # Heat takes time, so the end is judged by itself as well.
        seen = {
            t.name: t
            for part in (span, Span(span[2 * len(span) // 3 :]))
            for t in find_troubles(part)
        }
        troubles = [t for t in seen.values() if not (plan.streaming and t.flag == "paging")]
        for topic in TOPICS:
            if checks[topic].verdict != "fail":
                checks[topic] = topic_check(topic, troubles, span, unread)
        if span.known("pcie_link"):
            checks["link"] = link_check(span, unread)
    return found.but(checks=tuple(checks.values()), soak=exercise.soak)
