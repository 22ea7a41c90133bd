"""A user's network over feature rows, and the form that a torch module takes in a model file."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from skewfit.device import limit_torch_in_forks
from skewfit.errors import InputError

BLOCK_ROWS = 1024
# The layers that a model file can rebuild. Each keeps its constructor's arguments as attributes.
_LAYERS = {
    name: getattr(nn, name)
    for names in (
        ("Linear", "Conv1d", "Conv2d", "Identity", "Flatten", "Unflatten", "Dropout", "Dropout2d"),
        ("BatchNorm1d", "BatchNorm2d", "LayerNorm", "GroupNorm"),
        ("ReLU", "LeakyReLU", "ELU", "GELU", "SELU", "SiLU", "Mish", "Softplus", "Sigmoid", "Tanh"),
        ("MaxPool1d", "MaxPool2d", "AvgPool1d", "AvgPool2d"),
        ("AdaptiveAvgPool1d", "AdaptiveAvgPool2d", "AdaptiveMaxPool1d", "AdaptiveMaxPool2d"),
    )
    for name in names
}
_NOT_STORED = {"device", "dtype", "args", "kwargs"}


class UserModule(nn.Module):
    """A wrapper that checks the shape of the scores of a user's module."""

    def __init__(self, module: nn.Module, n_labels: int) -> None:
        super().__init__()
        self.module, self.n_labels = module, n_labels

    def forward(self, rows: Tensor) -> Tensor:
        scores = self.module(rows)
        if scores.shape != (len(rows), self.n_labels):
            raise ValueError(
                f"The module must return {self.n_labels} score(s) per row, in shape "
                f"({len(rows)}, {self.n_labels}), but returned {tuple(scores.shape)}."
            )
        return scores

    @torch.no_grad()
    def scores(self, blocks: Iterable[Any]) -> Tensor:
        """Return the scores of dense blocks of rows, in evaluation mode."""
        limit_torch_in_forks()
        return torch.cat([self.eval()(torch.as_tensor(block)) for block in blocks])


def weights_of(module: nn.Module) -> dict[str, NDArray[Any]]:
    """Return a module's parameters and buffers as arrays, by name."""
    return {name: tensor.numpy(force=True) for name, tensor in module.state_dict().items()}


def with_weights(module: nn.Module, weights: Mapping[str, NDArray[Any]]) -> Any:
    """Give a module stored weights, in their own precision, and return it ready to predict."""
    tensors = {name: torch.from_numpy(array) for name, array in weights.items()}
    module.load_state_dict(tensors, assign=True)
    return module.eval()


def stored_module(module: nn.Module) -> tuple[str, dict[str, Any]]:
    """Return the kind and the fields by which a model file holds a torch module."""
    name = type(module).__name__
    if _is_sequence(module):
        return "torch.sequence", {"layers": list(module._modules.values())}
    if not _is_layer(module):
        return "torch.own_module", {"name": name, "weights": weights_of(module)}
    names = inspect.signature(type(module)).parameters.keys() - _NOT_STORED
    arguments = {name: getattr(module, name) for name in sorted(names)}
    if "bias" in arguments:
        arguments["bias"] = module.bias is not None
    return "torch.layer", {"name": name, "arguments": arguments, "weights": weights_of(module)}


def build_layer(name: str, arguments: dict[str, Any], weights: dict[str, Any]) -> nn.Module:
    """Rebuild one of torch's own layers."""
    # A bias is the default, and BatchNorm has the argument only in recent versions of torch.
    arguments = {key: value for key, value in arguments.items() if (key, value) != ("bias", True)}
    with torch.device("meta"):  # Building there takes no memory and no random numbers.
        layer = _LAYERS[name](**arguments)
    return with_weights(layer, weights)


def build_sequence(layers: list[nn.Module]) -> nn.Module:
    """Rebuild an `nn.Sequential`."""
    return nn.Sequential(*layers)


def refuse_own_module(name: str, weights: dict[str, Any]) -> nn.Module:
    """Raise InputError, since a user's module class cannot be rebuilt without its code."""
    raise InputError(
        f"This model has a {name} of your own, and a model file holds no code. "
        f"Build one in Python, and pass it: load_model(path, module={name}(...))"
    )


def _is_layer(module: Any) -> bool:
    return type(module) in _LAYERS.values() and not _has_hooks(module)


def _is_sequence(module: Any) -> bool:
    return (
        type(module) is nn.Sequential
        and not _has_hooks(module)
        and all(_is_layer(part) or _is_sequence(part) for part in module)
    )


def _has_hooks(module: nn.Module) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks)
