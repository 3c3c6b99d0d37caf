"""Run fits on a Dask cluster. This module needs the `cluster` extra."""

import logging
import os
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import replace

from distributed import Client, KilledWorker, Worker, WorkerPlugin, as_completed, get_worker
from threadpoolctl import threadpool_limits

from kfs._core.dataset import Dataset, Stream
from kfs._core.errors import InputError
from kfs._crossval.fits import Fit, Outcome, Workers, perform

CONNECT_SECONDS = 5


@contextmanager
def connect(address: str) -> Iterator[Client]:
    logging.getLogger("distributed").setLevel(logging.ERROR)
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TimeoutError):
        raise InputError(
            f"No Dask scheduler answered at {address} within {CONNECT_SECONDS} s. Start one with "
            "`dask scheduler`, and give the address that it prints, such as tcp://HOST:8786."
        ) from None
    with client:
        yield client


def is_on_a_worker() -> bool:
    try:
        get_worker()
    except ValueError:
        return False
    return True


@contextmanager
def dask_workers(client: Client, data: Dataset) -> Iterator[Workers]:
    """Send the data to each worker once, and take it back at the end."""
    name = f"kfs-{uuid.uuid4().hex}"
    if isinstance(data.X, Stream):
        data = replace(data, X=data.X.portable())

    def work(fits: Sequence[Fit[Outcome]]) -> Iterator[tuple[int, Outcome]]:
        positions = {
            client.submit(_perform, fit, name, key=f"{name}-{fit.name}"): position
            for position, fit in enumerate(fits)
        }
        try:
            for future in as_completed(positions, loop=client.loop):
                yield positions[future], future.result()
        except (KilledWorker, CancelledError) as error:
            raise OSError(f"The cluster couldn't finish a fit: {error}") from None

    client.register_plugin(_Holder(data), name=name)
    try:
        yield work
    finally:
        with suppress(Exception):  # the scheduler may be what failed
            client.unregister_worker_plugin(name)


class _Holder(WorkerPlugin):
    """The scheduler gives a plugin to every worker, also one that joins or restarts later."""

    def __init__(self, data: Dataset) -> None:
        self.data = data

    def setup(self, worker: Worker) -> None:
        os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
        threadpool_limits(limits=1, user_api="blas")


def _perform(fit: Fit[Outcome], holder_name: str) -> Outcome:
    holder = get_worker().plugins[holder_name]
    assert isinstance(holder, _Holder)
    return perform(fit, holder.data)
