"""Checks that judge a span of readings."""

from collections.abc import Mapping, Sequence

from bench.machine.span import Span
from bench.machine.troubles import Topic, Trouble, clock_and_heat, under_load
from bench.records.health import Check
from bench.records.units import format_bytes

# Competing load is judged at rest alone: later, the model's server would count as a neighbour.
TOPICS: tuple[Topic, ...] = ("clocks", "cooling", "swap")
NO_SENSOR = "no sensor for it on this machine"


def topic_check(
    topic: Topic, troubles: Sequence[Trouble], span: Span, unread: Mapping[str, str]
) -> Check:
    """A pass needs a reading to stand on."""
    if found := [trouble for trouble in troubles if trouble.topic == topic]:
        remedies = " ".join(dict.fromkeys(trouble.remedy for trouble in found))
        return Check(name=topic, verdict="fail", detail="; ".join(map(str, found)), remedy=remedies)
    evidence, gauge = {
        "clocks": (_clocks(span), "GPU clock"),
        "cooling": (_cooling(span), "throttle reasons"),
        "swap": (_swap(span), "swap traffic"),
        "load": (_load(span), "CPU load"),
    }[topic]
    if evidence:
        return Check(name=topic, verdict="pass", detail=evidence)
    reason = f"{gauge}: {unread[gauge]}" if gauge in unread else NO_SENSOR
    if topic == "clocks" and span.known("clock_mhz"):
        reason = "the GPU was never busy enough to judge its clock"
    if topic == "swap" and under_load(span).known("gpu_memory_percent"):
        reason += "; VRAM does not spill"
    return Check(name=topic, verdict="not_checked", detail=reason)


def _clocks(span: Span) -> str | None:
    if len((busy := under_load(span)).known("clock_mhz")) >= 2:
        return f"{busy.median('clock_mhz'):,.0f} MHz at {busy.median('gpu_percent'):.0f}% load"
    return "Low Power Mode is off" if span.known("low_power") else None


def _cooling(span: Span) -> str | None:
    if span.known("throttle_reasons"):
        capped = span.mostly("throttle_reasons", lambda reasons: "power cap" in reasons)
        state = "at its power cap, which is normal" if capped else "no thermal or power brake"
        return "; ".join(filter(None, [state, clock_and_heat(span)]))
    levels = span.known("thermal_pressure")
    return f"thermal pressure is {levels[-1]}" if levels else None


def _swap(span: Span) -> str | None:
    if (traffic := span.rate("swap_in_bytes", "swap_out_bytes")) is not None:
        return f"{format_bytes(traffic)}/s of swap traffic"
    return None


def _load(span: Span) -> str | None:
    cores = span.rate("others_cpu_s")
    return None if cores is None else f"other processes use {cores:.1f} cores"


def link_check(span: Span, unread: Mapping[str, str]) -> Check:
    # An idle card drops its link, so the best under load is what counts.
    link, top = span.peak("pcie_link"), span.peak("top_pcie_link")
    if not link or not under_load(span):
        reason = "the GPU was never busy enough" if link else unread.get("PCIe link", NO_SENSOR)
        return Check(name="link", verdict="not_checked", detail=reason)
    detail = "PCIe {}.0 x{}".format(*link)
    if link[0] >= top[0] and link[1] >= top[1]:
        return Check(name="link", verdict="pass", detail=detail)
    return Check(
        name="link",
        verdict="warn",
        detail="{}, of a possible {}.0 x{}".format(detail, *top),
        remedy="It slows prefill with experts on the CPU. Check the slot, riser and BIOS.",
    )
