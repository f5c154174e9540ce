"""A worker for headers, devices and dry runs, which exists only while it is wanted."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import psutil

from bench.engine.client import Engine
from bench.engine.messages import EngineError, Inventory
from bench.records.errors import InfrastructureError

TIMEOUT_S = 120

T = TypeVar("T")


class Inspector:
    def __init__(self, rpc: Sequence[str] = ()) -> None:
        self.before_start: Callable[[], None] = lambda: None
        """It must not run beside a measurement: it takes VRAM, and RPC serves one client."""
        self._rpc = rpc
        self._engine: Engine | None = None
        self._temporary = tempfile.TemporaryDirectory(prefix="bench-")
        self.folder = Path(self._temporary.name)
        self.idle_bytes = 0
        """The RAM of a worker that has loaded nothing."""

    def ask(self, step: Callable[[Engine], T]) -> T:
        """Raises EngineError, after which the next step gets a sound worker."""
        try:
            return step(self._engine or self._start())
        except EngineError as error:
            if error.status != "unsupported":
                self.rest()
            raise

    @property
    def inventory(self) -> Inventory:
        return self.ask(lambda _: self._inventory)

    def _start(self) -> Engine:
        self.before_start()
        self._engine = Engine(self.folder / "worker.log", TIMEOUT_S)
        try:
            self._inventory = self._engine.connect(self._rpc)
        except EngineError as error:
            remedy = "Check the RPC server" if self._rpc else "Reinstall llama-cpp-python"
            raise InfrastructureError(f"The engine did not start: {error}. {remedy}.") from None
        self._engine.waits_on_device = bool(self._inventory.devices)
        self.idle_bytes = psutil.Process(self._engine.pid).memory_info().rss
        return self._engine

    def rest(self) -> None:
        if self._engine:
            self._engine.close()
            self._engine = None

    def close(self) -> None:
        self.rest()
        self._temporary.cleanup()
