"""A sweep point's folder: a DVC project with its own params, which shares the workspace's cache.

Run as a module in that folder, this brings the point up to date.
"""

import hashlib
import json
import os
import shutil
import sys
import threading
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock

from flows import commands, lock_files
from stages.common import PARAMS
from stages.validate import Study, with_settings

POINTS = Path("data/sweep")
LOG = "log.txt"

_NOT_SHARED = {
    Path(): {
        ".dvc",
        ".git",
        ".prefect",
        "data",
        "models",
        "reports",
        "dvc.lock",
        "dvc.yaml",
        "params.yaml",
        LOG,
    },
    Path("data"): {"raw", "interim", "processed", "checkpoints", "sweep"},
}


def lay_out(
    params: dict[str, Any], settings: dict[str, Any], studies: list[Study], cache: Path
) -> Path:
    """Make a point's folder, and return it.

    The same settings get the same folder, so an interrupted point goes on where it was.
    """
    folder = POINTS / hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:8]
    for place, own in _NOT_SHARED.items():
        (folder / place).mkdir(parents=True, exist_ok=True)
        for entry in place.iterdir():
            if entry.name not in own:
                (folder / entry).unlink(missing_ok=True)
                (folder / entry).symlink_to(entry.absolute(), entry.is_dir())
    (folder / ".dvc").mkdir(exist_ok=True)
    (folder / ".dvc/config").write_text(
        "[core]\nno_scm = true\nanalytics = false\ncheck_update = false\n"
        f'[cache]\ndir = "{cache}"\ntype = "reflink,hardlink,copy"\n',
        encoding="utf-8",
    )
    shutil.copyfile("dvc.yaml", folder / "dvc.yaml")
    # A point has a worker to itself. Sending its folds on could leave every worker waiting.
    content = with_settings(params, settings | {"sweep": {}, "dask_scheduler": None})
    if studies:
        content = _with_validation(content | {"studies": studies}, list(settings))
    text = yaml.safe_dump(_with_full_paths(content), sort_keys=False)
    (folder / PARAMS).write_text(text, encoding="utf-8")
    (folder / LOG).write_text("")
    return folder


def _with_validation(params: dict[str, Any], keys: list[str]) -> dict[str, Any]:
    """Switch validation on for the models that the keys change, where it is off by default."""
    svm, multilabel = params["svm"], params["multilabel"]
    for steps in (key.split(".") for key in keys):
        method = steps[2] if steps[:2] == ["svm", "per_method"] and steps[2:] else "subproblems"
        if method in ("subproblems", *svm["methods"]) and method not in svm["validated"]:
            svm["validated"].append(method)
        if steps[0] == "multilabel" and "paper" in steps:
            for recipe in filter(None, (multilabel["recipes"].get("paper") or {}).values()):
                recipe["cv"] = recipe.get("cv") or "auto"
    return params


def _with_full_paths(value: Any) -> Any:
    """Make absolute the paths above the workspace, which no link in a point's folder reaches."""
    if isinstance(value, dict):
        return {key: _with_full_paths(item) for key, item in value.items()}
    is_above = isinstance(value, str) and value.startswith("..") and Path(value).exists()
    return str(Path(value).resolve()) if is_above else value


def _bring_up_to_date(cores: str, *targets: str) -> int:
    # If a worker dies, another is given the same point, and may start before this one has stopped.
    with FileLock(".dvc/point.lock"), Path(LOG).open("a", encoding="utf-8", buffering=1) as log:
        # No other DVC runs here now, and one that was killed may have left this file half written.
        lock_files.PATH_LOCKS.unlink(missing_ok=True)
        lock_files.set_aside_if_damaged(say := partial(print, file=log))
        return commands.repro(*targets, on_line=say, cores=int(cores))


def _stop_when_input_ends() -> None:
    """Stop DVC if whatever started this process dies, since nothing else could then stop it."""
    with commands.supervised():
        os.read(sys.stdin.fileno(), 1)


if __name__ == "__main__":
    threading.Thread(target=_stop_when_input_ends, daemon=True).start()
    try:
        sys.exit(_bring_up_to_date(*sys.argv[1:]))
    except (KeyboardInterrupt, commands.StoppedError):
        sys.exit(130)
