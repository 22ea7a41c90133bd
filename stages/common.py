"""Where the pipeline keeps its files, and how a step is run."""

import hashlib
import json
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from skewfit.errors import InputError

PARAMS = Path("params.yaml")
RAW = Path("data/raw")
COMPARED = RAW / "comparison.sets"  # No entry of `own_data` can have a dot in its name.
INTERIM = Path("data/interim")
CHECKPOINTS = Path("data/checkpoints")
DIGESTS = Path("data/processed/code")
MODELS = Path("data/processed/models")
DEFAULT_MODELS = Path("data/processed/default")
RESULTS = Path("data/processed/results")
PROVENANCE = RESULTS / "provenance"
REPORTS = Path("reports")
IN_USE = Path("models")

Metrics = dict[str, dict[str, float]]
"""Scores by data set, and then by model."""

_MOST_LISTED = 8


def run_step(*steps: Callable[..., None]) -> None:
    """Call the step that the command line names, with the remaining words as its arguments.

    A module with one step needs no name. Bad input ends the process with one message.
    """
    words = sys.argv[1:]
    step = steps[0] if len(steps) == 1 else {s.__name__: s for s in steps}[words.pop(0)]
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        step(*words)
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)


def results_path(study: str, dataset: str, name: str) -> Path:
    """Return the JSON file in which a step leaves what it measured, for the report to read."""
    return RESULTS / study / dataset / f"{name}.json"


def metrics_paths(study: str) -> tuple[Path, Path]:
    """Return the files of a study's test scores and of its validation scores."""
    return REPORTS / "metrics" / f"{study}.json", REPORTS / "metrics" / f"{study}-validation.json"


def write_metrics(study: str, test: Metrics, validation: Metrics) -> None:
    """Write the scores that `dvc metrics` shows. A sweep ranks its points by `validation`."""
    for path, metrics in zip(metrics_paths(study), (test, validation), strict=True):
        rounded = {
            dataset: {model: round(score, 5) for model, score in scores.items()}
            for dataset, scores in metrics.items()
        }
        write_json(path, rounded)


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def write_json(path: Path, content: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def checksums(name: str, source: Path) -> dict[str, str]:
    """Return the SHA-256 of a file, or of each file in a folder.

    A folder of many files gets one, that of the lines which `sha256sum` would print for them.
    """
    if source.is_file():
        return {name: sha256(source)}
    files = sorted(path for path in source.rglob("*") if path.is_file())
    sums = {file.relative_to(source).as_posix(): sha256(file) for file in files}
    if len(sums) <= _MOST_LISTED:
        return {f"{name}: {file}": digest for file, digest in sums.items()}
    listing = "".join(f"{digest}  {file}\n" for file, digest in sorted(sums.items()))
    return {f"{name}: all {len(sums):,} files": hashlib.sha256(listing.encode()).hexdigest()}


def sha256(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
