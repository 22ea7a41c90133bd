"""Pretrained text encoders, frozen or fine-tuned. They need the `encoders` extra.

An encoder reads a pair of sentences: the text, and the prompt "The <aspect> is <mask>.". A masked
language model tends to fill that mask with an opinion, so its state there carries the sentiment.
"""

import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import special
from torch import Tensor, nn
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode

from skewfit.device import resolve_device
from skewfit.errors import InputError, require_extra
from skewfit.models.arrays import Matrix
from skewfit.models.aspects.mentions import Mention
from skewfit.models.networks.layers import with_weights
from skewfit.models.networks.pretrained import loading, located, read_network
from skewfit.progress import Verbosity, progress_bar
from skewfit.randomness import OwnGenerator

_REACH = 300  # Characters on each side of the aspect.
_MOST_TOKENS = 256
_BATCH_ROWS = 32
TOKENISER_SETTINGS = ("mask_token", "pad_token", "padding_side", "model_input_names")
_TOKENISING = threading.Lock()


class Encoder(NamedTuple):
    tokeniser: Any
    network: Any


class Inputs(NamedTuple):
    """A batch of tokenised sentence pairs."""

    tokens: dict[str, Tensor]
    pools: Tensor
    """Rows × 3 × tokens: the weights that average the aspect, the mask and the text."""


@lru_cache(2)
def load_encoder(name: str) -> Encoder:
    """Return the cached, frozen copy of an encoder, which all models share."""
    return read_encoder(name)


def read_encoder(name: str) -> Encoder:
    """Load a new copy of an encoder, by its name on the Hugging Face hub or from a folder."""
    with loading(name) as transformers:
        location = located(name)
        network = read_network(transformers, location)
        if network.main_input_name != "input_ids":
            raise ValueError(f"{type(network).__name__} is not a text encoder.")
        tokeniser = transformers.AutoTokenizer.from_pretrained(**location, trust_remote_code=False)
        # Given no files, transformers makes up a tokeniser that has only the special tokens.
        if not any(map(str.isalnum, tokeniser.get_vocab().keys() - tokeniser.all_special_tokens)):
            raise ValueError("it has no tokeniser. Save that in the same folder.")
        encoder = encoder_from(tokeniser, network)
        # Some need further inputs, as CLIP needs an image. They fail now, and not amid a fit.
        encoder.network(**tokeniser(["a"], return_tensors="pt"))
    return encoder


def encoder_from(tokeniser: Any, network: Any) -> Encoder:
    """Pair a tokeniser with a network, and limit its rows to the positions that the network has.

    Of an encoder-decoder, such as BART, only the encoder is kept.
    """
    network = network.get_encoder() if hasattr(network, "decoder") else network
    positions = getattr(network.config, "max_position_embeddings", 0)
    table = getattr(getattr(network, "embeddings", None), "position_embeddings", None)
    if (padding := getattr(table, "padding_idx", None)) is not None:
        positions -= padding + 1  # RoBERTa's positions start after it.
    tokeniser.model_max_length = positions if 0 < positions < _MOST_TOKENS else _MOST_TOKENS
    tokeniser.pad_token = tokeniser.pad_token or tokeniser.eos_token
    return Encoder(tokeniser, network)


def tokenise(tokeniser: Any, *texts: list[str], **options: Any) -> Any:
    """Return padded tensors. Threads take turns, as a call stores its options in the tokeniser."""
    with _TOKENISING:
        return tokeniser(*texts, padding=True, return_tensors="pt", **options)


def frozen_features(
    name: str, mentions: Sequence[Mention], device: str, verbose: Verbosity
) -> Matrix:
    """Return the states of the aspect, the mask and the text, from the top third of the layers."""
    tokeniser, network = load_encoder(name)
    place = resolve_device(device)
    network.to(place)

    def features(inputs: Inputs) -> Tensor:
        layers = network(**inputs.tokens, output_hidden_states=True).hidden_states
        top = torch.stack(layers[-max(len(layers) // 3, 1) :]).mean(dim=0)
        return (inputs.pools @ top).flatten(start_dim=1)

    return infer(features, tokeniser, mentions, place, verbose)


class PairNetwork(nn.Module):
    """An encoder with a linear classifier on the states of the aspect and the mask."""

    def __init__(self, encoder: Any, n_classes: int) -> None:
        super().__init__()
        self.encoder = encoder.requires_grad_(True)
        # The word embeddings stay frozen: they are a third of the weights, and few are ever seen.
        encoder.get_input_embeddings().requires_grad_(False)
        self.head = nn.Sequential(
            nn.Dropout(0.1),
            nn.Linear(2 * encoder.config.hidden_size, n_classes, dtype=torch.float32),
        )

    def forward(self, inputs: Inputs) -> Tensor:
        hidden = self.encoder(**inputs.tokens).last_hidden_state
        return self.head((inputs.pools[:, :2] @ hidden).flatten(start_dim=1))


@dataclass(frozen=True)
class PairClassifier:
    """A fine-tuned encoder as JSON and arrays, so that it needs neither the hub nor its folder."""

    tokeniser: str
    tokeniser_settings: dict[str, Any]
    config: dict[str, Any]
    weights: dict[str, np.ndarray]

    def probabilities(self, mentions: Sequence[Mention], device: str) -> Matrix:
        """Return each mention's class probabilities."""
        (tokeniser, network), place = self.encoder, resolve_device(device)
        logits = infer(network.to(place), tokeniser, mentions, place, verbose=False)
        return special.softmax(logits, axis=1)

    def count_parameters(self) -> int:
        """Return the number of weights in the network."""
        return sum(array.size for array in self.weights.values())

    @cached_property
    def encoder(self) -> Encoder:
        """The tokeniser and the network, rebuilt around the stored arrays."""
        transformers = require_extra("transformers", "encoders")
        rules = require_extra("tokenizers", "encoders").Tokenizer.from_str(self.tokeniser)
        settings = {name: self.tokeniser_settings[name] for name in TOKENISER_SETTINGS}
        config = transformers.AutoConfig.for_model(**safe_config(self.config))
        tokeniser = transformers.PreTrainedTokenizerFast(tokenizer_object=rules, **settings)
        with OwnGenerator(0):
            whole = transformers.AutoModel.from_config(
                config, dtype=torch.float32, trust_remote_code=False
            )
            tokeniser, encoder = encoder_from(tokeniser, whole)
            network = PairNetwork(encoder, len(self.weights["head.1.bias"]))
        return Encoder(tokeniser, with_weights(network, self.weights))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "encoder"}


def safe_config(config: dict[str, Any]) -> dict[str, Any]:
    """Return a config without the settings that would make `transformers` fetch and run code."""
    return {
        name: safe_config(value) if isinstance(value, dict) else value
        for name, value in config.items()
        if not re.search(r"^_|implementation|auto_map|quantization|kernels|custom", name)
    }


def prepare(tokeniser: Any, mentions: Sequence[Mention], device: torch.device) -> Inputs:
    """Tokenise each mention's text together with its prompt, and cut it around the aspect."""
    if not (tokeniser.is_fast and tokeniser.mask_token):
        raise InputError(f"{tokeniser.name_or_path} is not a masked language model such as BERT.")
    cuts = [max(mention.start - _REACH, 0) for mention in mentions]
    encoded = tokenise(
        tokeniser,
        [m.text[cut : m.end + _REACH] for m, cut in zip(mentions, cuts, strict=True)],
        [f"The {mention.aspect} is {tokeniser.mask_token}." for mention in mentions],
        return_offsets_mapping=True,
        verbose=False,
    )
    starts, ends = encoded.pop("offset_mapping").unbind(dim=-1)
    spans = torch.tensor([(m.start, m.end) for m in mentions]) - torch.tensor(cuts)[:, None]
    segments = [encoded.sequence_ids(row) for row in range(len(mentions))]
    sentence = torch.tensor([[segment == 0 for segment in row] for row in segments])
    before, after = sentence & (ends <= spans[:, :1]), sentence & (starts >= spans[:, 1:])
    mask = ~sentence & (encoded["input_ids"] == tokeniser.mask_token_id)

    # A long row keeps its special tokens, then the aspect and the prompt, then the nearest words.
    is_special = mask | torch.tensor([[segment is None for segment in row] for row in segments])
    rank = before * before.flip(1).cumsum(1).flip(1) + after * after.cumsum(1) - is_special.long()
    rank[encoded["attention_mask"] == 0] = rank.shape[1]
    kept = rank.argsort(stable=True)[:, : tokeniser.model_max_length].sort().values

    parts = (sentence & ~before & ~after, mask, sentence)
    pools = torch.stack([part.gather(1, kept) for part in parts], dim=1).float()
    pools /= pools.sum(dim=2, keepdim=True).clamp(min=1)
    tokens = {key: values.gather(1, kept).to(device) for key, values in encoded.items()}
    return Inputs(tokens, pools.to(device))


@torch.no_grad()
def infer(
    forward: Callable[[Inputs], Tensor],
    tokeniser: Any,
    mentions: Sequence[Mention],
    device: torch.device,
    verbose: Verbosity,
) -> Matrix:
    """Return `forward`'s output for each mention. Batches hold similar lengths, to save padding."""
    order = np.argsort([length_of(mention) for mention in mentions], kind="stable")
    outputs = []
    with (
        progress_bar("Encoding", len(order), " rows", verbose) as progress,
        fast_products(device),
    ):
        for rows in chunks(order, _BATCH_ROWS):
            inputs = prepare(tokeniser, [mentions[row] for row in rows], device)
            outputs.append(forward(inputs).cpu().numpy())
            progress.update(len(rows))
    return np.vstack(outputs, dtype=np.float64)[np.argsort(order)]


def length_of(mention: Mention) -> int:
    return len(mention.text) + len(mention.aspect)


def chunks(rows: np.ndarray, size: int) -> Iterator[np.ndarray]:
    return (rows[start : start + size] for start in range(0, len(rows), size))


def fast_products(device: torch.device) -> AbstractContextManager[Any]:
    """Return a context that speeds up inference on a CPU, by running linear layers in oneDNN."""
    has_onednn = device.type == "cpu" and torch.backends.mkldnn.is_available()
    return _OneDnnProducts() if has_onednn else nullcontext()


class _OneDnnProducts(TorchFunctionMode):
    """Runs linear layers in oneDNN, which uses AVX-512 on any CPU, unlike the default BLAS."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is linear and not kwargs:
            return linear(args[0].to_mkldnn(), *args[1:]).to_dense()
        return func(*args, **(kwargs or {}))
