"""The GPU benchmark runs on a bare checkout, with the few packages of a rented GPU machine."""

import json
import os
import subprocess
import sys
import sysconfig
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]


def with_requirements(names):
    found = {}
    for name in names:
        if (package := metadata.distribution(name)).name not in found:
            found[package.name] = package
            needs = map(Requirement, package.requires or [])
            names += [n.name for n in needs if not n.marker or n.marker.evaluate({"extra": ""})]
    return found.values()


@pytest.mark.slow
def test_it_runs_small_on_the_cpu_with_six_packages(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    site = Path(sysconfig.get_path("purelib", vars={"base": tmp_path}))
    six = ["torch", "numba", "scikit-learn", "pandas", "pyarrow", "pytest"]
    tops = {f.parts[0]: p for p in with_requirements(six) for f in p.files if f.parts[0] != ".."}
    for name, package in tops.items():
        (site / name).symlink_to(package.locate_file(name))
    command = [tmp_path / "bin/python", "-m", "benchmarks.gpu", "--device", "cpu", "--out"]
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        [*command, tmp_path / "gpu.json"], cwd=ROOT, env=variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    record = json.loads((tmp_path / "gpu.json").read_text())
    assert record["tests"]["passed"]
    assert "skipped" not in record["tests"]["summary"]
    assert len(record["tests"]["left_out"]) == 3
    assert len(record["cases"]) == done.stdout.count("× |") == 21
    assert "needs hyperopt" in done.stderr
    assert "needs PIL" in done.stderr
    for name, case in record["cases"].items():
        if "SVM" in name or " fit" in name:
            chance = 1 / int(name.split()[-2]) if "SVM" in name else 0.5
            assert case["cpu"]["result"] > 1.3 * chance


@pytest.mark.slow
def test_cases_with_optional_packages_run_small_on_the_cpu(tmp_path):
    pytest.importorskip("thundersvm")
    selection = ["TPE", "epoch", "Fixed SVM, 60,000", "--no-tests"]
    command = [sys.executable, "-m", "benchmarks.gpu", *selection, "--device", "cpu", "--out"]
    subprocess.run([*command, tmp_path / "gpu.json"], cwd=ROOT, check=True)
    record = json.loads((tmp_path / "gpu.json").read_text())
    fixed, tpe = record["cases"].values()
    assert fixed["thundersvm"]["result"] == pytest.approx(fixed["cpu"]["result"], abs=0.01)
    assert tpe["cpu"]["result"] > 0.8
    assert record["epoch_rate"] > 0
