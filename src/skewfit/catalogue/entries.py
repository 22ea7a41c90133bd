"""The catalogue of public data sets, as catalogue.yaml lists them."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import yaml


class Shape(NamedTuple):
    """The size of a data file, once it is loaded."""

    rows: int
    columns: int
    classes: int


@dataclass(frozen=True)
class RemoteFile:
    """One file of a data set: where to get it, and how to tell that it is the right one."""

    path: str
    """Its path inside a mirror, and inside the cache."""
    url: str | None = None
    """The publisher's address, or None if only a mirror has the file."""
    checksum: str | None = None
    """As "sha256:..." or "md5:...". Only an archive may lack one, as it has CRCs of its own."""
    role: str = "data"
    """The part that it is loaded as: "data", "train" or "test". "aside" is not loaded."""
    shape: Shape | None = None
    """Set where the checksum was taken from a copy. A file of this shape is then accepted too."""

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    @property
    def is_archive(self) -> bool:
        return self.name.endswith(".zip") or ".tar" in PurePosixPath(self.path).suffixes


@dataclass(frozen=True)
class Source:
    """A public data set or lexicon, with its files, credit and terms."""

    name: str
    kind: str
    """multilabel, multiclass, aspects, images, image-labels, lexicon, table or text."""
    credit: str
    terms: str
    files: tuple[RemoteFile, ...] = ()
    folder: str | None = None
    """In place of `files`, the path of a whole folder inside a mirror on disk."""
    layout: str = ""
    """How an image set's files are arranged: voc, coco, converted-coco or nus-wide."""
    counterpart: str = ""
    """For an image set, the full set whose published figures it is shown beside."""
    about: str = ""
    """For an image set, how it differs from that full set."""


@cache
def catalogue() -> dict[str, Source]:
    """Return every public data set and lexicon, by name."""
    entries = yaml.safe_load(Path(__file__).with_name("catalogue.yaml").read_text(encoding="utf-8"))
    return {
        name: Source(name, **entry | {"files": tuple(map(_file, entry.get("files", ())))})
        for name, entry in entries.items()
    }


def _file(entry: dict[str, Any]) -> RemoteFile:
    shape = entry.pop("shape", None)
    return RemoteFile(**entry, shape=Shape(**shape) if shape else None)
