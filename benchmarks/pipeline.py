"""The demo pipeline's first run on a fresh clone, with the fork server and without it.

Each clone starts with no DVC cache, no bytecode and none of Numba's compiled code.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measure import report, timed

_ROOT = Path(__file__).parents[1]


def first_run(*, forks: bool) -> tuple[float, int]:
    """Return the seconds that `dvc repro` takes on a clone of HEAD, and its stages' count."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["git", "clone", "--quiet", _ROOT, folder], check=True)
        variables = os.environ | {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "PYTHONPATH": str(Path(folder, "src")),
            "PYTHONDONTWRITEBYTECODE": "",
            "NUMBA_CACHE_DIR": str(Path(folder, "compiled")),
            "SKEWFIT_FORK": str(int(forks)),
        }
        repro = partial(subprocess.check_output, ["dvc", "repro"], cwd=folder, env=variables)
        seconds, said = timed(repro)
    return seconds, said.count(b"Running stage")


if __name__ == "__main__":
    (forked, n_stages), (apart, _) = first_run(forks=True), first_run(forks=False)
    detail = f"{forked:.0f} s against {apart:.0f} s, for {n_stages} stages"
    report("Time of the demo with the fork server over that without", forked / apart, detail)
