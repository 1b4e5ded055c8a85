"""Two CPU ranks that stay alive between tests, because starting them takes seconds."""

import multiprocessing
import os
import socket
import tempfile
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta
from importlib import import_module
from pathlib import Path

import torch

WORLD_SIZE = 2


class Ranks:
    """Runs a test module's functions on every rank."""

    def __init__(self, folder):
        self._folder, self._pools = folder, []

    def run(self, function, *args, **kwargs):
        """Return each rank's result."""
        if not self._pools:
            self._start()
        # pytest gives test modules names that another process cannot import.
        module = f"stacks.{Path(function.__code__.co_filename).stem}"
        call = (_call, module, function.__name__, args, kwargs)
        futures = [pool.submit(*call) for pool in self._pools]
        try:
            return [future.result() for future in futures]
        except Exception:
            self.close()  # the other rank may be left waiting in a collective
            raise

    def close(self):
        for pool in self._pools:
            pool.shutdown()
        self._pools = []

    def _start(self):
        rendezvous = Path(tempfile.mkdtemp(dir=self._folder), "rendezvous").as_uri()
        spawn = multiprocessing.get_context("spawn")
        self._pools = [
            ProcessPoolExecutor(1, spawn, _join, (rank, rendezvous)) for rank in range(WORLD_SIZE)
        ]


def _join(rank, rendezvous):
    loopback = next(name for _, name in socket.if_nameindex() if name in ("lo", "lo0"))
    os.environ.update(GLOO_SOCKET_IFNAME=loopback, CUDA_VISIBLE_DEVICES="")
    torch.set_num_threads(1)
    torch.distributed.init_process_group(
        "gloo", rendezvous, timedelta(seconds=60), world_size=WORLD_SIZE, rank=rank
    )


def _call(module, name, args, kwargs):
    return getattr(import_module(module), name)(*args, **kwargs)
