"""Listing, obtaining and loading data sets by name, from the catalogue or the demo.

The names are checked before every run of the pipeline. So the downloader and the readers, which
are slow to import, are imported only by the functions that use them.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import nullcontext
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING

from skewfit.catalogue.demo import DEMOS
from skewfit.catalogue.entries import Source, catalogue
from skewfit.catalogue.unpacking import unpack
from skewfit.errors import InputError, suggestion, without_notes

if TYPE_CHECKING:
    from skewfit.io.dataset import Dataset
    from skewfit.io.lexicons import Lexicon

BUNDLED = "vader"
"""The lexicon that is installed with skewfit's dependencies."""
_NOT_A_LEXICON = re.compile(r"^\.|readme|licen[cs]e", re.IGNORECASE)


def names_of_kind(kind: str) -> list[str]:
    """Return the names of the demo's and the catalogue's sets of one kind, such as "aspects"."""
    return [name for name, entry in (DEMOS | catalogue()).items() if entry.kind == kind]


def lexicon_names() -> list[str]:
    """Return the names that `load_lexicon` knows."""
    return [BUNDLED, *names_of_kind("lexicon")]


def obtain(name: str, folder: Path) -> None:
    """Put a data set's raw files in a folder, with any archives unpacked."""
    folder.mkdir(parents=True, exist_ok=True)
    if name in DEMOS:
        DEMOS[name].write(folder)
        return
    source = catalogue()[name]
    paths = _download(source)
    if source.folder:
        shutil.copytree(paths[0], folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
        return
    for file, path in zip(source.files, paths, strict=True):
        if file.is_archive:
            unpack(path, folder)
        else:
            shutil.copyfile(path, folder / file.name)


def load_parts(name: str, folder: Path) -> dict[str, "Dataset"]:
    """Read the files that `obtain` put in a folder, as "data" or as "train" and "test"."""
    from skewfit.io.dataset import concatenate
    from skewfit.loading.files import load

    if name in DEMOS:
        roles = DEMOS[name].roles
    else:
        roles = {file.name: file.role for file in catalogue()[name].files if file.role != "aside"}
    parts: dict[str, Dataset] = {}
    for file, role in roles.items():
        data = load(folder / file, like=next(iter(parts.values()), None))
        parts[role] = concatenate([parts[role], data]) if role in parts else data
    return parts


def fetch_parts(name: str) -> dict[str, "Dataset"]:
    """Obtain a data set and read it, as "data" or as "train" and "test"."""
    with tempfile.TemporaryDirectory() as folder:
        obtain(name, Path(folder))
        return load_parts(name, Path(folder))


def load_splits(name: str, folder: Path, photographs: Path | None = None) -> dict[str, "Dataset"]:
    """Read the image set that `obtain` put in a folder, as "train" and "test".

    The test labels of VOC and COCO are not public, so their "val" parts stand in. `photographs` is
    the user's own folder of NUS-WIDE's images, which have no public download.
    """
    from skewfit.loading.annotations import read_nuswide
    from skewfit.loading.files import load

    layout = "table" if name in DEMOS else catalogue()[name].layout
    if layout == "nus-wide":
        return {part: read_nuswide(folder, part, photographs) for part in ("train", "test")}
    if layout == "coco":
        train = load(folder / "annotations/instances_train2017.json")
        test = load(folder / "annotations/instances_val2017.json", like=train)
    else:
        train = load(folder, split="train")
        test = load(folder, split="val" if layout == "voc" else "test", like=train)
    return {"train": train, "test": test}


def load_labels(name: str, folder: Path) -> "Dataset":
    """Read every row of an image set that has labels but no photographs."""
    from skewfit.loading.annotations import read_converted_labels
    from skewfit.loading.files import load

    is_converted = catalogue()[name].layout == "converted-coco"
    return read_converted_labels(folder) if is_converted else load(folder)


def load_lexicon(source: str | os.PathLike[str]) -> "Lexicon":
    """Read a lexicon by name, or from a file, or from a folder of files."""
    from skewfit.io.lexicons import read_lexicon

    files = _lexicon_files(source)
    # A user could not act on a note about one of the catalogue's own files.
    with without_notes() if source in lexicon_names() else nullcontext():
        return read_lexicon(files, str(source))


def _lexicon_files(source: str | os.PathLike[str]) -> list[Path]:
    path = Path(source)
    if source == BUNDLED:
        return [Path(str(resources.files("vaderSentiment") / "vader_lexicon.txt"))]
    if source in lexicon_names():
        return _without_notes(_download(catalogue()[str(source)]))
    if not path.exists():
        hint = suggestion(str(source), lexicon_names())
        raise InputError(f"The lexicon {source} is neither a file nor a known name.{hint}")
    return _without_notes(sorted(path.iterdir())) if path.is_dir() else [path]


def _without_notes(paths: Iterable[Path]) -> list[Path]:
    return [path for path in paths if path.is_file() and not _NOT_A_LEXICON.search(path.name)]


def _download(source: Source) -> list[Path]:
    from skewfit.catalogue.download import download

    return download(source)
