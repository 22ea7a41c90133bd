"""Replaying a step of many small kernels as one CUDA graph."""

import threading
from collections.abc import Callable
from functools import cache

import torch

_CAPTURE_LOCK = threading.Lock()


class CapturedStep:
    """Runs a function on its first call, and replays the captured kernels on every later call.

    The function must work in place on fixed tensors, and must not synchronize with the host.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._graph: torch.cuda.CUDAGraph | None = None

    def run(self, step: Callable[[], None]) -> None:
        """Run `step`, which must be the same function in every call."""
        if self._graph is not None:
            self._graph.replay()
            return
        # torch.cuda.graph would also empty the allocator's cache, which is slow to refill.
        graph = torch.cuda.CUDAGraph()
        caller_stream = torch.cuda.current_stream(self._device)
        with _CAPTURE_LOCK, torch.cuda.stream(stream := _get_capture_stream(self._device)):
            stream.wait_stream(caller_stream)
            step()  # Kernels are compiled and loaded here, which a capture does not allow.
            graph.capture_begin(capture_error_mode="thread_local")
            try:
                step()
            finally:
                graph.capture_end()
            caller_stream.wait_stream(stream)
        self._graph = graph


@cache
def _get_capture_stream(device: torch.device) -> torch.cuda.Stream:
    """Return one stream for all captures, because cuBLAS allocates a workspace for each stream."""
    return torch.cuda.Stream(device)
