"""Decode image files to pixels, and find the files that cannot be decoded."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from skewfit.errors import InputError, note
from skewfit.workers import in_threads, thread_count

_UNREADABLE = (OSError, ValueError, SyntaxError, Image.DecompressionBombError)
_NAMED = 10
_CHECK_SIZE = 32
_USUAL_WHITES = (1, 2**8 - 1, 2**12 - 1, 2**16 - 1)


def read_pixels(path: str | os.PathLike[str], size: int) -> NDArray[np.uint8]:
    """Return an image as size × size × RGB, upright, and on white where it was transparent."""
    with Image.open(path) as file:
        file.draft(None, (size, size))  # A JPEG decodes several times faster at a smaller scale.
        image = ImageOps.exif_transpose(file)
    if image.mode.startswith(("I", "F")):  # Converting would clip these, and not scale them.
        image = Image.fromarray(_eight_bits(np.asarray(image, dtype=np.float64)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.array(image.convert("RGB").resize((size, size), Image.Resampling.BILINEAR))


def readable(paths: Sequence[Any], *, skip: bool, n_jobs: int | None) -> NDArray[np.bool_]:
    """Return which images can be decoded. Unless `skip` is true, any other is an error."""
    if not any(paths):
        raise InputError("These labels come with no list of their images.")
    faults = list(in_threads([partial(_fault, path) for path in paths], thread_count(n_jobs)))
    broken = [f"{path}: {fault}" for path, fault in zip(paths, faults, strict=True) if fault]
    if broken:
        more = [f"and {len(broken) - _NAMED:,} more"] * (len(broken) > _NAMED)
        listing = "\n  ".join(
            [f"{len(broken):,} image(s) cannot be read:", *broken[:_NAMED], *more]
        )
        if not skip or len(broken) == len(paths):
            raise InputError(listing)
        note(f"{listing}\nThey are left out.")
    return np.array([fault is None for fault in faults])


def _eight_bits(values: NDArray[np.float64]) -> NDArray[np.uint8]:
    """Scale grey levels from the smallest usual range that holds them, or else from their own.

    A file seldom says how much of its type's range it uses: cameras put 12 bits in 16.
    """
    finite = values[np.isfinite(values)]
    black, brightest = finite.min(initial=0), finite.max(initial=0)
    usual = (white for white in _USUAL_WHITES if black == 0 and white / 16 < brightest <= white)
    white = next(usual, brightest)
    levels = (values - black) * 256 / (white - black or 1)
    return np.nan_to_num(levels).clip(0, 255).astype(np.uint8)


def _fault(path: Any) -> str | None:
    """Return why an image cannot be decoded, or None if it can."""
    try:
        read_pixels(path, _CHECK_SIZE)
    except FileNotFoundError:
        return "it does not exist"
    except Image.UnidentifiedImageError:
        return "it is not an image"
    except _UNREADABLE as error:
        return str(error)
    return None
