"""Loading a pretrained network from the Hugging Face hub or a folder, and pinning its version.

A model file names a frozen network and does not hold it. So the name is pinned, as NAME@COMMIT or
FOLDER@sha256:DIGEST, and the same weights are loaded each time. A name without a pin, as in a
version 1 file, means whatever is there now.
"""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from skewfit.errors import InputError, require_extra, some_of

_PINNED = re.compile(r"(.+)@([0-9a-f]{40}|sha256:[0-9a-f]{64})")
_MODEL_FILE = re.compile(
    r"(config|(pre)?processor_config|tokenizer|tokenizer_config|special_tokens_map|added_tokens)"
    r"\.json|(vocab|merges)\.(json|txt)|.*\.(model|safetensors)|pytorch_model.*\.bin"
)
# Many checkpoints leave out these weights, on which no feature depends.
_UNUSED = re.compile(r"(^|\.)(pooler|decoder|mask_token|num_batches_tracked)(\.|$)")


def pinned(name: str) -> str:
    """Return a model's name with its present version: a commit on the hub, or a folder's digest."""
    if _split(name)[1]:
        return name
    with loading(name) as transformers:
        if Path(name).is_dir():
            return f"{name}@{_digest(Path(name))}"
        # The hub's cache keeps each commit's files in a folder of that name.
        return f"{name}@{Path(transformers.utils.cached_file(name, 'config.json')).parent.name}"


def located(name: str) -> dict[str, Any]:
    """Return the arguments of `from_pretrained` for a name. A folder must match its pin."""
    source, version = _split(name)
    if version and Path(source).is_dir() and _digest(Path(source)) != version:
        raise InputError(
            f"The pretrained model in {source} has changed since this model was fitted on it. "
            "Put the earlier files back, or fit again."
        )
    return {"pretrained_model_name_or_path": source, "revision": version}


@contextmanager
def loading(name: str) -> Iterator[Any]:
    """Yield `transformers`, and turn a failure to find, read or run a model into an InputError."""
    transformers = require_extra("transformers", "encoders")
    source, version = _split(name)
    if (Path(source).is_absolute() or "sha256:" in str(version)) and not Path(source).exists():
        raise InputError(f"The pretrained model's folder, {source}, does not exist.")
    # Hide the warning that the pretrained head's weights go unused.
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield transformers
    except InputError:
        raise
    except Exception as error:  # Each architecture and file format has errors of its own.
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"The model {source!r} cannot be loaded: {reason}") from error
    finally:
        transformers.logging.set_verbosity(verbosity)


def read_network(transformers: Any, location: dict[str, Any]) -> Any:
    """Return a frozen network in float32, or raise ValueError if any of it would be random."""
    import torch

    from skewfit.randomness import OwnGenerator

    with OwnGenerator(0):
        network, report = transformers.AutoModel.from_pretrained(
            **location,
            dtype=torch.float32,
            trust_remote_code=False,
            use_kernels=False,  # On a GPU, it would fetch code from the hub and run it.
            ignore_mismatched_sizes=True,  # They are refused below, by name.
            output_loading_info=True,
        )
    absent = {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}
    if needed := sorted(key for key in absent if not _UNUSED.search(key)):
        raise ValueError(f"its checkpoint has no weights that fit {some_of(needed, 3)}.")
    return network.eval().requires_grad_(False)


def _split(name: str) -> tuple[str, str | None]:
    match = _PINNED.fullmatch(name)
    return (match[1], match[2]) if match else (name, None)


def _digest(folder: Path) -> str:
    """Return a digest of a model's own files. A README or data beside them does not count."""
    digest = hashlib.sha256()
    for name in sorted(path.name for path in folder.iterdir() if _MODEL_FILE.fullmatch(path.name)):
        with (folder / name).open("rb") as file:
            digest.update(name.encode() + hashlib.file_digest(file, "sha256").digest())
    return f"sha256:{digest.hexdigest()}"
