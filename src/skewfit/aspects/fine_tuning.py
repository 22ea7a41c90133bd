"""Fine-tuning a pretrained encoder as a sentence-pair classifier."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from skewfit.device import has_bfloat16, resolve_device
from skewfit.models.arrays import Codes, Matrix
from skewfit.models.aspects.mentions import Mention
from skewfit.models.networks.encoders import (
    TOKENISER_SETTINGS,
    PairClassifier,
    PairNetwork,
    chunks,
    length_of,
    prepare,
    read_encoder,
    safe_config,
)
from skewfit.models.networks.layers import weights_of
from skewfit.progress import Verbosity, progress_bar
from skewfit.randomness import global_seed

_BATCH_ROWS = 16
_BATCHES_PER_BUCKET = 25
_RATE_TIMES_WIDTH = 0.023  # The usual 3e-5 for a base model, and more for a narrower one.
_HEAD_RATE = 5e-4
_WARM_UP = 0.1
_LABEL_SMOOTHING = 0.05  # Overconfident probabilities would outvote the SVMs everywhere.


def fine_tune_encoder(
    name: str,
    mentions: Sequence[Mention],
    y: Codes,
    *,
    n_classes: int,
    epochs: int,
    device: str,
    seed: int,
    verbose: Verbosity,
    weights: Matrix | None = None,
) -> PairClassifier:
    """Fine-tune a copy of the named encoder on the mentions. torch's global seed is left alone."""
    (tokeniser, encoder), place = read_encoder(name), resolve_device(device)
    batches = list(_batches(mentions, epochs, np.random.default_rng(seed)))
    with (
        global_seed(seed, place),
        torch.enable_grad(),
        progress_bar("Fine-tuning", len(batches), " steps", verbose) as progress,
    ):
        network = PairNetwork(encoder, n_classes).to(place).train()
        optimiser, schedule = _optimiser(network, len(batches))
        for rows in batches:
            with torch.autocast(place.type, torch.bfloat16, enabled=has_bfloat16(place)):
                logits = network(prepare(tokeniser, [mentions[row] for row in rows], place))
            targets = torch.tensor(y[rows], device=place)
            losses = cross_entropy(
                logits.float(), targets, reduction="none", label_smoothing=_LABEL_SMOOTHING
            )
            (
                losses * (1 if weights is None else losses.new_tensor(weights[rows]))
            ).mean().backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
            progress.update()
    return PairClassifier(
        tokeniser.backend_tokenizer.to_str(),
        {setting: getattr(tokeniser, setting) for setting in TOKENISER_SETTINGS},
        safe_config(json.loads(encoder.config.to_json_string(use_diff=False))),
        weights_of(network),
    )


def _batches(mentions: Sequence[Mention], epochs: int, rng: np.random.Generator) -> Iterator[Codes]:
    """Yield random batches of rows with similar lengths, which halves the padding."""
    lengths = np.array([length_of(mention) for mention in mentions])
    for _ in range(epochs):
        batches = []
        for bucket in chunks(rng.permutation(len(lengths)), _BATCH_ROWS * _BATCHES_PER_BUCKET):
            by_length = bucket[np.argsort(lengths[bucket])]
            batches += np.array_split(by_length, math.ceil(len(bucket) / _BATCH_ROWS))
        yield from (batches[index] for index in rng.permutation(len(batches)))


def _optimiser(network: PairNetwork, n_steps: int) -> tuple[Any, Any]:
    """Return AdamW, and a schedule with a linear warm-up and a linear decay."""
    rate = _RATE_TIMES_WIDTH / network.encoder.config.hidden_size
    groups = [
        {"params": [w for w in network.encoder.parameters() if w.requires_grad], "lr": rate},
        {"params": network.head.parameters(), "lr": _HEAD_RATE},
    ]
    optimiser = torch.optim.AdamW(groups, fused=True)

    def share(step: int) -> float:
        return min((step + 1) / (_WARM_UP * n_steps), (1 - step / n_steps) / (1 - _WARM_UP), 1)

    return optimiser, torch.optim.lr_scheduler.LambdaLR(optimiser, share)
