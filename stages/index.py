"""The last stages: the record of what each study was computed from, and the page of them all."""

import os
import platform
import re
import shutil
import subprocess
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import psutil

from stages.common import (
    COMPARED,
    INTERIM,
    PROVENANCE,
    REPORTS,
    RESULTS,
    checksums,
    read_json,
    results_path,
    run_step,
    write_json,
)
from stages.data import files_of
from stages.own.files import is_own
from stages.page import CONTENTS, PAGE, write_page
from stages.params import read_params

_PACKAGES = (
    *("skewfit", "numpy", "scipy", "pandas", "pyarrow", "scikit-learn", "torch", "numba"),
    *("hyperopt", "nltk", "thundersvm-cpu", "transformers", "spacy", "lightgbm", "dvc"),
)


def provenance(study: str) -> None:
    """Record the data's checksums, the versions and the hardware behind one study's tables."""
    contents = REPORTS / study / CONTENTS
    names = read_json(contents)["credits"]
    sources = {name: files_of(name) for name in names}
    if study == "aspects":
        aspects = read_params()["aspects"]
        for name in (*aspects["lexicons"], *aspects["own_lexicons"]):
            sources[f"the lexicon {name}, as JSON"] = INTERIM / "lexicons" / f"{name}.json"
    if study == "comparison":
        for name in read_json(RESULTS / study / "datasets.json"):
            sources[name] = files_of(name) if is_own(name) else COMPARED / name
    sums = {k: v for name, path in sources.items() for k, v in checksums(name, path).items()}
    if study == "images":  # A label set's files are not kept, so its own stage took their sums.
        for name in names:
            if (measured := results_path("images", name, "imbalance")).exists():
                sums |= read_json(measured)["checksums"]
    # With its checksum here, a change to a study's folder reaches the page that shows it.
    report = checksums(study, contents.parent)
    record = {"checksums": sums, "versions": _versions(), "hardware": _hardware(), "report": report}
    write_json(PROVENANCE / f"{study}.json", record)


def index() -> None:
    """Write the page, once every study that it shows is up to date."""
    write_page(is_partial=False)
    print(f"All the results are in {PAGE.absolute()}")


def _versions() -> dict[str, str]:
    found = {"Python": platform.python_version()}
    for package in _PACKAGES:
        try:
            found[package] = version(package)
        except PackageNotFoundError:
            continue
    return found


def _hardware() -> dict[str, str]:
    return {
        "system": f"{platform.system()} on {platform.machine()}",
        "processor": f"{_processor()}, {os.cpu_count()} cores",
        "memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        "GPU": _gpus() or "none",
    }


def _processor() -> str:
    details = Path("/proc/cpuinfo")
    named = details.exists() and re.search(r"model name\s*: (.+)", details.read_text())
    return named[1] if named else platform.processor() or "unknown"


def _gpus() -> str:
    if not shutil.which("nvidia-smi"):
        return ""
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    done = subprocess.run(query, capture_output=True, text=True, check=False)
    return "" if done.returncode else ", ".join(done.stdout.splitlines())


if __name__ == "__main__":
    run_step(provenance, index)
