"""Run the CUDA tests, and time each CUDA path beside the CPU's on data of the papers' sizes.

It needs only a checkout, torch, numba, scikit-learn, pandas, pyarrow and pytest. The TPE case also
needs hyperopt, and the image epoch Pillow. A CUDA build of ThunderSVM gets a column of its own.
`--device cpu` runs every case small and on the CPU alone, which checks the benchmark itself.
"""

import argparse
import json
import os
import platform
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from benchmarks import SOURCE
from benchmarks.gpu_cases import Timing, iter_cases, measure_epoch_rate
from skewfit.workers import thread_count

# The files that have CUDA tests, and any further packages that each needs.
_TEST_FILES: dict[str, list[str]] = {
    "tests/microauc/test_device_risks.py": ["triton"],
    "tests/microauc/test_estimator.py": [],
    "tests/microauc/test_losses.py": [],
    "tests/microauc/test_networks.py": [],
    "tests/svm/test_backends.py": [],
    "tests/svm/test_batch_solver.py": ["triton"],
    "tests/vision/test_training.py": ["PIL", "yaml", "requests", "defusedxml", "platformdirs"],
    "tests/aspects/test_encoders.py": ["transformers", "nltk", "vaderSentiment", "defusedxml"],
    "tests/aspects/test_search.py": ["hyperopt", "nltk", "vaderSentiment", "defusedxml"],
}
_SMALL_ROW_DIVISOR = 30
_EPOCH_NAME = "ResNet-34 epoch from JPEG files"


def run_tests(device: str) -> dict[str, Any]:
    """Run the CUDA tests whose packages are installed. pytest's report goes to stderr."""
    files = [file for file, packages in _TEST_FILES.items() if all(map(find_spec, packages))]
    selection = ["-k", "cuda"]
    if device == "cpu":
        selection = ["-k", "cuda and not physical_gpu", "-m", "not slow"]
    command = [sys.executable, "-m", "pytest", "-q", f"--cuda-device={device}", *selection, *files]
    path = os.pathsep.join(filter(None, [str(SOURCE), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path, "HF_HUB_OFFLINE": "1"}
    process = subprocess.run(
        command, cwd=SOURCE.parent, env=environment, capture_output=True, text=True
    )
    print(process.stdout, process.stderr, file=sys.stderr)
    return {
        "passed": process.returncode == 0,
        "summary": process.stdout.strip().rpartition("\n")[2],
        "left_out": [file for file in _TEST_FILES if file not in files],
    }


def has_thundersvm(device: str) -> bool:
    """Return whether an importable build of ThunderSVM runs on `device`."""
    try:
        library = import_module("thundersvm.thundersvm").thundersvm
    except (ImportError, OSError):
        return False
    # Its API does not say how it was built. Only a CUDA build has a section of GPU code.
    return device == "cpu" or b".nv_fatbin" in Path(library._name).read_bytes()


def format_row(name: str, timings: dict[str, Timing]) -> str:
    cpu = timings["cpu"]
    device = timings["device"]
    cells = [name, f"{cpu.seconds:.3g} s", f"{device.seconds:.3g} s"]
    cells += [f"{cpu.seconds / device.seconds:.1f}×", f"{cpu.result:.4f}", f"{device.result:.4f}"]
    if "thundersvm" in timings:
        cells.append("{:.3g} s, {:.4f}".format(*timings["thundersvm"]))
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the cases whose names have one of these")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--out", type=Path, default=Path("gpu.json"))
    parser.add_argument("--no-tests", action="store_true", help="skip the CUDA tests")
    options = parser.parse_args()
    device = options.device
    is_small = device == "cpu"
    if not (is_small or torch.cuda.is_available()):
        parser.error("torch sees no GPU here. `--device cpu` runs it small.")
    row_divisor = _SMALL_ROW_DIVISOR if is_small else 1
    device_name = platform.machine() if is_small else torch.cuda.get_device_name(device)
    record: dict[str, Any] = {
        "device": device_name,
        "cores": thread_count(-1),
        "torch": torch.__version__,
        "tests": None if options.no_tests else run_tests(device),
        "cases": {},
    }

    def should_run(name: str, package: str | None) -> bool:
        if not any(word in name for word in options.words or [""]):
            return False
        if package and not find_spec(package):
            print(f"Skipping {name!r}, which needs {package}.", file=sys.stderr)
            return False
        return True

    def write_record() -> None:
        options.out.write_text(json.dumps(record, indent=1), encoding="utf-8")

    with_thundersvm = has_thundersvm(device)
    titles = [f"{record['cores']} cores", device_name, "Speed-up", "Result, CPU", "Result, device"]
    titles += ["ThunderSVM"] * with_thundersvm
    print(f"| | {' | '.join(titles)} |\n|---|{'---:|' * len(titles)}")
    for case in iter_cases(row_divisor):
        if should_run(case.name, case.required_package):
            timings = {"cpu": case.run("cpu")}
            timings["device"] = timings["cpu"] if is_small else case.run(device)
            if with_thundersvm and case.run_thundersvm:
                timings["thundersvm"] = case.run_thundersvm(device)
            print(format_row(case.name, timings), flush=True)
            record["cases"][case.name] = {key: timing._asdict() for key, timing in timings.items()}
            write_record()
    if should_run(_EPOCH_NAME, "PIL"):
        record["epoch_rate"] = measure_epoch_rate(device, row_divisor)
        print(f"\n{_EPOCH_NAME}: {record['epoch_rate']:.1%} of the bare step's rate")
        write_record()
    if record["tests"] and not record["tests"]["passed"]:
        sys.exit(f"The CUDA tests failed: {record['tests']['summary']}")


if __name__ == "__main__":
    main()
