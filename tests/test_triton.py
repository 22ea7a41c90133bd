"""The Triton kernels compile for the GPUs that they support."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

KERNELS = {
    *("accumulate_masses", "collect_points", "sweep_points", "interpolate_gradient"),
    *("run_smo", "update_residuals"),
}


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["80", "90"])
def test_kernels_compile_and_their_callers_run_on_meta_tensors(architecture):
    pytest.importorskip("triton")
    script = Path(__file__).with_name("compile_kernels.py")
    environment = os.environ | {"TRITON_INTERPRET": "0"}
    process = subprocess.run(
        [sys.executable, script, architecture], env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    binary_sizes = dict(line.split() for line in process.stdout.splitlines())
    assert binary_sizes.keys() == KERNELS
    assert all(int(size) > 1000 for size in binary_sizes.values())
