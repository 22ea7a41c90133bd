"""A frozen encoder's embeddings of whole texts, and of tokens. It needs the `encoders` extra."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
import torch

from skewfit.device import resolve_device
from skewfit.models.arrays import Codes, Matrix
from skewfit.models.aspects.tokens import Sentences
from skewfit.models.networks.encoders import chunks, fast_products, load_encoder, tokenise
from skewfit.progress import Verbosity, progress_bar

_BATCH_ROWS = 32
_REMEMBERED_TEXTS = 200_000


def embed(name: str, texts: Sequence[str]) -> Matrix:
    """Return each text's mean token state, at unit length.

    Recent texts are remembered, so that scoring on held-out rows and then fitting on all of them
    encodes each row once.
    """
    remembered = _remembered(name)
    found = {text: remembered.get(text) for text in texts}
    new = sorted((text for text, vector in found.items() if vector is None), key=len)
    with progress_bar("Encoding", len(new), " rows", "auto") as progress:
        for start in range(0, len(new), _BATCH_ROWS):
            batch = new[start : start + _BATCH_ROWS]
            found |= zip(batch, _mean_states(name, batch), strict=True)
            progress.update(len(batch))
    if len(remembered) + len(new) > _REMEMBERED_TEXTS:
        remembered.clear()
    remembered |= {text: found[text] for text in new[:_REMEMBERED_TEXTS]}
    return np.array([found[text] for text in texts], dtype=np.float64)


def token_states(
    name: str, sentences: Sentences, device: str, verbose: Verbosity
) -> Iterator[tuple[Codes, Matrix]]:
    """Yield the numbers of each sentence's tokens, and their states.

    A token takes the state of its first piece, averaged over each half of the layers.
    """
    (tokeniser, network), place = load_encoder(name), resolve_device(device)
    network.to(place)
    spans = np.array(sentences.spans)
    tokens = np.split(np.arange(len(sentences)), np.flatnonzero(sentences.position == 0)[1:])
    with progress_bar("Encoding", len(spans), " sentences", verbose) as progress:
        for batch in chunks(np.argsort(spans[:, 1] - spans[:, 0], kind="stable"), _BATCH_ROWS):
            # With a space before it, a first word is split into pieces as any other is.
            texts = [f" {sentences.joined[start:end]}" for start, end in spans[batch]]
            pieces = tokenise(tokeniser, texts, truncation=True, return_offsets_mapping=True)
            ends = pieces.pop("offset_mapping")[..., 1].cummax(dim=1).values.numpy()
            with torch.no_grad(), fast_products(place):
                layers = network(**pieces.to(place), output_hidden_states=True).hidden_states
                halves = torch.stack(layers).tensor_split(2)
                states = torch.cat([half.mean(dim=0) for half in halves], dim=2).cpu().numpy()
            for own_states, own_ends, row in zip(states, ends, batch, strict=True):
                starts = sentences.starts[tokens[row]] - spans[row, 0] + 1
                first = own_ends.searchsorted(starts, "right")
                yield tokens[row], own_states[first.clip(max=len(own_ends) - 1)]
            progress.update(len(batch))


@lru_cache(2)
def _remembered(name: str) -> dict[str, Matrix | None]:
    return {}


@torch.no_grad()
def _mean_states(name: str, texts: list[str]) -> Matrix:
    (tokeniser, network), device = load_encoder(name), resolve_device("auto")
    tokens = tokenise(tokeniser, texts, truncation=True)
    states = network.to(device)(**tokens.to(device)).last_hidden_state
    sums = (states * tokens["attention_mask"][..., None]).sum(dim=1)
    return torch.nn.functional.normalize(sums).cpu().numpy()
