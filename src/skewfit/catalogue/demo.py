"""Demo data: the handwritten digits that scikit-learn ships, and a few invented reviews.

It is written in the formats of the real sets, so that the demo runs the same readers.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import numpy as np
from numpy.typing import NDArray

_COLLAGES = 600
_DIGITS_CREDIT = "The digits are Alpaydin & Kaynak's, from UCI."
_POLARITIES = {"+": "positive", "-": "negative", "=": "neutral"}


@dataclass(frozen=True)
class Demo:
    """A data set that is generated on the spot, and so needs no download."""

    kind: str
    description: str
    roles: dict[str, str]
    """For each file's name, the part that it is loaded as: "data", "train" or "test"."""
    write: Callable[[Path], None]
    """Write the files into a folder."""


def digit_collages(n_tiles: int, skew: float) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return rows of `n_tiles` digit images side by side, and which digits each row shows.

    Each digit is `skew` times as frequent as the one before it. An image can recur in several
    collages, so scores on this data say nothing about unseen handwriting.
    """
    images, digits = _digits()
    rng = np.random.default_rng(0)
    weights = skew**digits
    picks = rng.choice(len(images), (_COLLAGES, n_tiles), p=weights / weights.sum())
    shown = (digits[picks][:, :, None] == np.arange(10)).any(axis=1)
    return images[picks].reshape(_COLLAGES, -1), shown


def _write_collages(n_tiles: int, skew: float, folder: Path) -> None:
    pixels, shown = digit_collages(n_tiles, skew)
    header = [
        f"@relation 'digit collages: -C -{shown.shape[1]}'",
        *(f"@attribute pixel{index} numeric" for index in range(pixels.shape[1])),
        *(f"@attribute shows{digit} {{0,1}}" for digit in range(shown.shape[1])),
        "@data",
    ]
    table = np.hstack([pixels, shown])
    np.savetxt(folder / "collages.arff", table, "%d", ",", header="\n".join(header), comments="")


def _write_pictures(folder: Path) -> None:
    from PIL import Image

    pixels, shown = digit_collages(4, 0.8)
    squares = pixels.reshape(-1, 2, 2, 8, 8).transpose(0, 1, 3, 2, 4).reshape(-1, 16, 16)
    lines = ["image,split,labels"]
    for number, (square, digits) in enumerate(zip(squares, shown, strict=True)):
        Image.fromarray((square * 255 / 16).astype(np.uint8)).save(folder / f"{number}.png")
        labels = ";".join(map(str, np.flatnonzero(digits)))
        lines.append(f"{number}.png,{'train' if number % 4 else 'test'},{labels}")
    (folder / "labels.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")


def _write_digits(folder: Path) -> None:
    from sklearn.datasets import dump_svmlight_file

    images, digits = _digits()
    held_out = np.random.default_rng(0).random(len(images)) < 1 / 3
    for name, rows in (("digits", ~held_out), ("digits.t", held_out)):
        dump_svmlight_file(images[rows], digits[rows], str(folder / name), zero_based=False)


def _write_reviews(folder: Path) -> None:
    source = Path(__file__).with_name("reviews.txt").read_text(encoding="utf-8")
    parts = {role: Element("sentences") for role in ("train", "test")}
    for number, line in enumerate(line for line in source.splitlines() if line[0] != "#"):
        sentence = SubElement(parts["train" if number % 4 else "test"], "sentence", id=str(number))
        node, terms = SubElement(sentence, "text"), SubElement(sentence, "aspectTerms")
        text, *marked = re.split(r"\{(.)(.+?)\}", line)
        for sign, term, rest in zip(marked[::3], marked[1::3], marked[2::3], strict=True):
            span = {"from": str(len(text)), "to": str(len(text) + len(term))}
            SubElement(terms, "aspectTerm", span, term=term, polarity=_POLARITIES[sign])
            text += term + rest
        node.text = text
    for role, root in parts.items():
        indent(root)
        ElementTree(root).write(folder / f"reviews-{role}.xml", encoding="utf-8")


def _digits() -> tuple[NDArray[Any], NDArray[Any]]:
    from sklearn.datasets import load_digits  # Slow to import, and most stages need only names.

    return load_digits(return_X_y=True)


def _collages(n_tiles: int, skew: float) -> Demo:
    return Demo(
        "multilabel",
        f"collages of {n_tiles} of scikit-learn's digits, with skewed digit frequencies. "
        + _DIGITS_CREDIT,
        {"collages.arff": "data"},
        partial(_write_collages, n_tiles, skew),
    )


DEMOS = {
    "digit-pairs": _collages(2, 0.65),
    "digit-quads": _collages(4, 0.8),
    "digits": Demo(
        "multiclass",
        f"scikit-learn's digits, a third of them held out. {_DIGITS_CREDIT}",
        {"digits": "train", "digits.t": "test"},
        _write_digits,
    ),
    "digit-pictures": Demo(
        "images",
        f"pictures of four of scikit-learn's digits, a quarter of them held out. {_DIGITS_CREDIT}",
        {},
        _write_pictures,
    ),
    "reviews": Demo(
        "aspects",
        "invented review sentences, model-written and model-labelled, a quarter of them held out.",
        {"reviews-train.xml": "train", "reviews-test.xml": "test"},
        _write_reviews,
    ),
}
