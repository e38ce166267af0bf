"""On a Dask worker: the plug-in, and what runs a job there."""

import time
from collections import defaultdict
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from distributed import Worker, WorkerPlugin, get_worker, secede

from .. import _shim
from .._kernels.kernel import Kernel
from .crew import perform
from .jobs import replaced
from .known import Described
from .machines import Machine, Opened


class DaskPlugin(WorkerPlugin):  # type: ignore[misc]
    """Installs COALA on every worker, present or future: `client.register_plugin(DaskPlugin())`.

    The policy is a name, and by default each worker's `$COALA_POLICY`, or else `"fastest"`.
    """

    name = "coala"
    idempotent = False

    def __init__(self, policy: str | None = None) -> None:
        self._policy = policy

    def setup(self, worker: Worker) -> None:
        self._installation = _shim.Installation(self._policy)
        self._machine = Machine.here(worker.state.nthreads)
        self._lanes: dict[tuple[str, int], Lock] = defaultdict(Lock)

    def teardown(self, worker: Worker) -> None:
        self._installation.end()


def publish(dask_worker: Worker, *, with_kernels: bool) -> tuple[Machine, Opened] | None:
    """None until the plug-in has been set up."""
    plugin = dask_worker.plugins.get(DaskPlugin.name)
    if not isinstance(plugin, DaskPlugin) or not hasattr(plugin, "_lanes"):
        return None
    if with_kernels:
        plugin._machine = plugin._machine.with_opencl()
    return plugin._machine, plugin._machine.opened_here()


class CarriedError(Exception):
    """Holds the likes of SystemExit, which would end one worker after another."""


class Slot(NamedTuple):
    """Stands for one of a call's inputs, which Dask brings."""

    position: int


class Call(NamedTuple):
    function: Any
    arguments: list[Any]
    keywords: dict[str, Any]

    def run(self, machine: Machine, device: str, inputs: tuple[Any, ...]) -> Any:
        arguments, keywords = replaced(
            [self.arguments, self.keywords], lambda slot: inputs[slot.position], (Slot,)
        )
        if isinstance(self.function, Kernel):  # Dask's data must not change
            written = (each for i, each in enumerate(arguments) if i in self.function._writes)
            copies = {id(each): np.array(each) for each in written}
            arguments = [copies.get(id(each), each) for each in arguments]
        return perform(self.function, arguments, keywords, machine, device, {})


@dataclass(frozen=True)
class Errand:
    """One task of Dask's. It is one object, so that Dask takes no argument for a key or a task."""

    calls: list[Call]
    worker: str
    device: str
    number: int
    topic: str
    key: str

    def __call__(self, *inputs: Any) -> Any:
        """Returns its one call's result, or a list of them."""
        worker, begun = get_worker(), time.monotonic()
        plugin = worker.plugins[DaskPlugin.name]
        assert isinstance(plugin, DaskPlugin)
        device = self.device if self.device in plugin._machine.devices else "host"
        # After a worker's death, Dask runs its calls where it likes, and others wait for them.
        lane: AbstractContextManager[object] = nullcontext()
        if worker.address == self.worker:
            lane = plugin._lanes[self.device, self.number]
            with suppress(AttributeError, KeyError):  # in a pool of threads that is not Dask's own
                secede()  # since a lane's wait, or a device's work, takes up none of the cores
        values: list[Any] = []
        times, arrays = [], []
        try:
            with lane:
                for call in self.calls:
                    start = time.monotonic()
                    try:
                        values.append(call.run(plugin._machine, device, inputs))
                    finally:
                        times.append(time.monotonic() - start)
                    array = describe(values[-1])
                    arrays.append(array and (array.shape, array.dtype.str, array.nbytes))
        except (SystemExit, KeyboardInterrupt) as error:
            raise CarriedError(error) from None
        finally:
            news = {"key": self.key, "worker": worker.address, "times": times, "arrays": arrays}
            worker.log_event(self.topic, news | {"stay": time.monotonic() - begun})
        return values if len(values) > 1 else values[0]


def describe(value: Any) -> Described | None:
    is_plain = type(value) is np.ndarray and value.dtype.kind in "biufc"
    return Described(value.shape, value.dtype, value.nbytes) if is_plain else None


def describe_held(keys: list[Any], dask_worker: Worker) -> dict[Any, Described | None]:
    return {key: describe(dask_worker.data[key]) for key in keys if key in dask_worker.data}


def as_it_is(value: Any) -> Any:
    return value
