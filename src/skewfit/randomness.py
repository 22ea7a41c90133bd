"""Seeding torch without disturbing the user's random numbers, or those of another thread's fit."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import dropout
from torch.overrides import TorchFunctionMode

_INITIALISERS = ("uniform_", "normal_", "kaiming_uniform_")
_GLOBAL_LOCK = threading.RLock()


class OwnGenerator(TorchFunctionMode):
    """A context in which initial weights and dropout are drawn from a generator of its own.

    torch's layers take no generator as an argument. The context holds for one thread, and each time
    that it is entered its stream continues.
    """

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._seed = seed
        self._generators: dict[torch.device, torch.Generator] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is dropout and kwargs["training"] and 0 < kwargs["p"] < 1:
            values, kept = args[0], 1 - kwargs["p"]
            mask = torch.empty_like(values).bernoulli_(kept, generator=self._generator_for(values))
            return values * mask.div_(kept)
        if func.__name__ in _INITIALISERS:
            weights = args[0] if args else kwargs["tensor"]
            if not weights.is_meta:
                kwargs = kwargs | {"generator": self._generator_for(weights)}
        return func(*args, **kwargs)

    def _generator_for(self, tensor: Tensor) -> torch.Generator:
        if tensor.device not in self._generators:
            self._generators[tensor.device] = torch.Generator(tensor.device).manual_seed(self._seed)
        return self._generators[tensor.device]


@contextmanager
def global_seed(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the global generators of the CPU and of one device, and restore them after the block.

    This is for other people's modules, which may draw in any way. Threads take turns at it.
    """
    gpus = [device] if device.type == "cuda" else []
    with _GLOBAL_LOCK, torch.random.fork_rng(gpus):
        # torch.manual_seed would reseed every GPU, even for a fit on the CPU.
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield
