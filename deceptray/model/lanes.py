"""On a CPU, two batches side by side on half the cores each are faster than one on all: no core waits for another."""

import copy
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from queue import SimpleQueue

import torch

from deceptray.model.batching import Batch, run_splitting
from deceptray.model.network import Network

RunBatch = Callable[[Network, Batch], None]


class Lanes:
    """Runs batches on two copies of a network's modules, where there are CPU cores for that."""

    def __init__(self, network: Network) -> None:
        self._network, self._threads = network, torch.get_num_threads()
        self._idle: SimpleQueue[tuple[Network, int]] = SimpleQueue()
        self._executor = None
        if network.device.type == "cpu" and self._threads > 1:
            # The same weights under modules of their own, since a pass hooks its modules.
            weights = {id(tensor): tensor for tensor in (*network.model.parameters(), *network.model.buffers())}
            self._idle.put((network, (self._threads + 1) // 2))
            self._idle.put((Network(copy.deepcopy(network.model, weights)), self._threads // 2))
            self._executor = ThreadPoolExecutor(2)

    @property
    def are_two(self) -> bool:
        """Whether batches run side by side."""
        return self._executor is not None

    def merge(self) -> None:
        """From now on, one batch at a time on all the cores."""
        self._executor = None

    def run(self, batches: Sequence[Batch], work: RunBatch, lengths: Sequence[int]) -> None:
        """Call `work(network, batch)` for each batch. One that runs out of memory is halved."""
        if self._executor is None or len(batches) < 2:
            return run_splitting(batches, lambda rows: work(self._network, rows), lengths)

        def one(batch: Batch) -> None:
            network, threads = self._idle.get()
            try:
                torch.set_num_threads(threads)  # a setting of each thread
                run_splitting([batch], lambda rows: work(network, rows), lengths)
            finally:
                self._idle.put((network, threads))

        running = [self._executor.submit(one, batch) for batch in batches]
        try:
            for each in running:
                each.result()
        finally:  # after an error, no pass may still be on the network
            wait([each for each in running if not each.cancel()])
            torch.set_num_threads(self._threads)
