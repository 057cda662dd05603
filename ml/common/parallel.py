"""Ordered parallel maps with bounded memory."""

import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice, repeat, takewhile
from multiprocessing import get_context

import cv2

from quaysight.ml.common.models.runtime import get_worker_count

_MAX_PENDING_PER_WORKER = 3


def map_ordered[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    get_memory_fraction: Callable[[Item], float] = lambda _: 0,
) -> Iterator[Result]:
    """Yield `function(item)` in order, computed in threads, with pending memory fractions that sum to at most 1.

    `Executor.map(buffersize=)` bounds only the item count, so it would decode several maximum-size images at once.
    """
    workers = get_worker_count()
    pending: deque[tuple[Future[Result], float]] = deque()
    pool = ThreadPoolExecutor(workers)
    try:
        for item in items:
            fraction = max(get_memory_fraction(item), 1 / (_MAX_PENDING_PER_WORKER * workers))
            while pending and fraction + sum(reserved for _, reserved in pending) > 1.001:
                yield pending.popleft()[0].result()
            pending.append((pool.submit(function, item), fraction))
        while pending:
            yield pending.popleft()[0].result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # After Ctrl-C, waiting for a clip could take minutes.


def prefetch_items[Item](items: Iterable[Item]) -> Iterator[Item]:
    """Yield `items`, producing the next one in a thread while the caller uses the current one."""
    with ThreadPoolExecutor(1) as pool:
        chunks = pool.map(lambda source: list(islice(source, 1)), repeat(iter(items)), buffersize=1)
        yield from map(list.pop, takewhile(len, chunks))


def map_in_processes[Result](function: Callable[[int], Result], seeds: range) -> Iterator[Result]:
    """Yield `function(seed)` in order, computed in one process per core. The processes take a second to start."""
    pool = ProcessPoolExecutor(mp_context=get_context("spawn"), initializer=cv2.setNumThreads, initargs=(1,))
    try:
        with _block_sigint():
            results = pool.map(function, seeds, chunksize=25)
        yield from results
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _block_sigint() -> Iterator[None]:
    """Defer SIGINT in this thread. Child processes inherit the mask, so they print no traceback on Ctrl-C."""
    set_mask = getattr(signal, "pthread_sigmask", None)
    previous_mask = set_mask and set_mask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        if set_mask:
            set_mask(signal.SIG_SETMASK, previous_mask)
