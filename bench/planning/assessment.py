"""In a word, how a model fits this machine when nothing else is running."""

from functools import cached_property

from bench.catalog.describe import describe
from bench.catalog.stores import Found
from bench.engine.inspector import Inspector
from bench.machine.devices import default_devices
from bench.machine.identity import default_threads
from bench.planning.hardware import this_hardware, when_idle
from bench.planning.placing import Wish
from bench.planning.plans import plan_residents
from bench.planning.sizer import Sizer
from bench.records.launch import Launch
from bench.records.plan import Fit, Hardware, ListedModel, Plan


class Assessor:
    def __init__(self) -> None:
        self._inspector = Inspector()

    def close(self) -> None:
        self._inspector.close()

    @cached_property
    def _hardware(self) -> Hardware:
        devices = default_devices(self._inspector.inventory)
        return when_idle(this_hardware(self._inspector, devices, default_threads()))

    def assess(self, found: Found, ctx: int) -> ListedModel:
        model = describe(found, self._inspector)
        facts, on_gpu = model.facts, bool(self._hardware.devices)
        launch = Launch(
            ctx=min(ctx, facts.trained_ctx or ctx), gpu_layers=on_gpu * (facts.layers + 1)
        )
        wish = Wish(Sizer(model, self._hardware, self._inspector), launch, on_gpu, on_gpu)
        [plan] = plan_residents([wish], self._hardware, either_end=False)
        return ListedModel(
            **dict(facts),
            store=found.store,
            ctx=launch.ctx,
            fit=_in_a_word(plan, launch),
            fits=plan.fits,
            cause=plan.cause,
        )


def _in_a_word(plan: Plan, whole: Launch) -> Fit:
    if not plan.fits:
        return "no" if plan.buffers else "unsupported"
    if plan.streaming:
        return "streams"
    if not plan.gpu_layers:
        return "cpu"
    return "gpu" if plan.placement == whole.placement else "split"
