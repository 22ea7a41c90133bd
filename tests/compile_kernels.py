"""Run the device code on meta tensors, and compile each Triton kernel that it launches.

A meta tensor has no values, so any read on the host raises. It prints one line for each kernel.
test_triton.py runs this in a new process, because the other tests use Triton's interpreter.
"""

import sys

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import JITFunction, mangle_type

from skewfit.microauc import device_risks
from skewfit.svm.backends.dual_problems import MAX_WORKING_SET_SIZE, build_problems


def compile_launch(kernel, *arguments, grid, warmup, num_warps=4, **constants):
    signature = dict(zip(kernel.arg_names, map(mangle_type, arguments), strict=False))
    # A real launch marks aligned pointers, which changes the memory layouts that Triton chooses.
    pointers = [index for index, value in enumerate(arguments) if torch.is_tensor(value)]
    attributes = {(index,): [["tt.divisibility", 16]] for index in pointers}
    signature |= dict.fromkeys(constants, "constexpr")
    source = ASTSource(kernel, signature, constants, attributes)
    target = GPUTarget("cuda", int(sys.argv[1]), 32)
    binary = triton.compile(source, target=target, options={"num_warps": num_warps})
    print(kernel.__name__, len(binary.asm["cubin"]))


def launch_loss_kernels(dtype):
    scores = torch.empty(2, 300, 40, dtype=dtype)
    mask = torch.empty(300, 40, dtype=torch.bool)
    device_risks.compute_risks(scores, mask, None, "pairwise", "logistic")


def launch_svm_kernels(n_columns):
    integers = torch.empty(3, dtype=torch.int64)
    costs = torch.empty(3, n_columns, dtype=torch.float64)
    problems = build_problems(
        kernel_values=torch.empty(n_columns**2),
        matrix_offsets=integers,
        matrix_strides=integers,
        rows=costs.long(),
        signs=costs,
        costs=costs,
        is_squared=integers.bool(),
        tolerances=integers.double(),
        step_limits=integers,
    )
    problems.run_round()
    problems.check_optimality()


if __name__ == "__main__":
    JITFunction.run = compile_launch
    device_risks.has_triton = lambda _: True
    with torch.device("meta"):
        launch_loss_kernels(torch.float32)
        launch_loss_kernels(torch.float64)
        launch_svm_kernels(100)
        launch_svm_kernels(1000)
        launch_svm_kernels(2 * MAX_WORKING_SET_SIZE)
