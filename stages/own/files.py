"""Getting the files of an entry of `own_data` to where the stages can depend on them.

DVC cannot give one stage of a matrix a dependency of its own. So a user's files are copied into a
folder that every later stage depends on as a whole. Nor can it depend on a file that may not exist,
or on a key that an entry may lack. So stages depend on links, which otherwise lead to a blank file.
"""

import os
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from skewfit.workflows.options import FitOptions
from stages.common import read_json, run_step, write_json
from stages.own.params import OwnData, OwnDataParams
from stages.own.places import Places

_ENTRY = "entry.json"
_NOT_FOR_GIT = "/current.skewfit\n/scored.csv\n/versions\n*.part\n"


def link(name: str) -> None:
    """Link to the current model, the test file and the file to score, if each is there."""
    entry, places = OwnDataParams.read().own_data[name], Places(name)
    for folder in (places.links, places.home):
        folder.mkdir(parents=True, exist_ok=True)
    if not (ignored := places.home / ".gitignore").exists():
        ignored.write_text(_NOT_FOR_GIT)
    (blank := places.links / "blank").write_text("There is no such file.\n")
    current = places.current if places.current.exists() else None
    targets = {"current": current, "test": entry.other_test_file, "score": entry.score}
    for role, target in targets.items():
        path, target = places.links / role, target or blank
        path.unlink(missing_ok=True)
        path.symlink_to(target if target.is_absolute() else os.path.relpath(target, places.links))


def copy(name: str) -> None:
    """Copy an entry's training and test files, with the options that they are fitted by."""
    entry, folder = OwnDataParams.read().own_data[name], Places(name).copies
    entry.path = _copied(entry.path, folder / "files")
    if entry.other_test_file:
        entry.test = _copied(entry.other_test_file, folder / "test")
    write_json(
        folder / _ENTRY, entry.model_dump(mode="json", exclude={"score"}, exclude_unset=True)
    )


def is_own(name: str) -> bool:
    """Return whether a data set is an entry of `own_data`."""
    return (Places(name).copies / _ENTRY).exists()


def read_entry(name: str, seed: int = 0) -> tuple[Path, FitOptions]:
    """Return the arguments of `skewfit fit` for an entry's copied files.

    `seed` is for an entry that has none of its own.
    """
    entry = OwnData.model_validate({"seed": seed} | read_json(Places(name).copies / _ENTRY))
    folder, options = entry.path, entry.fit_options()
    if not entry.train:
        return folder, options
    if _is_a_split(folder, entry.train):
        test_split = str(entry.test) if entry.test else entry.test_split
        return folder, replace(options, split=entry.train, test=None, test_split=test_split)
    return folder / entry.train, replace(options, test=entry.test and folder / entry.test)


def _is_a_split(folder: Path, part: str) -> bool:
    from skewfit.io.formats import format_of, is_photograph  # It imports pandas.

    path = folder / part
    is_table = path.is_file() or (path.is_dir() and format_of(path) == "parquet")
    return not is_table and any(map(is_photograph, folder.rglob("*")))


def _copied(source: Path, folder: Path) -> Path:
    if source.is_dir():
        return shutil.copytree(source, folder, copy_function=shutil.copyfile)
    folder.mkdir(parents=True)
    for file in _with_label_file(source):
        shutil.copyfile(file, folder / file.name)
    return folder / source.name


def _with_label_file(source: Path) -> Iterator[Path]:
    yield source
    if ".arff" in source.suffixes:
        from skewfit.loading.arff import xml_beside

        yield from filter(None, [xml_beside(source)])


if __name__ == "__main__":
    run_step(link, copy)
