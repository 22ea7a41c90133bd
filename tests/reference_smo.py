"""A CPU implementation of `triton_smo.optimize_working_sets`, in float64.

Triton's interpreter is too slow for a whole search, so those tests launch this in its place.
"""

import numba
import numpy as np


def optimize_working_sets(problems, working_sets, tolerances, step_limits):
    state = [problems.rows, working_sets, problems.lower, problems.upper, problems.ridge]
    state = [tensor.numpy() for tensor in (*state, problems.beta, problems.residuals)]
    for index in np.flatnonzero(step_limits.numpy()):
        stride = int(problems.matrix_strides[index])
        values = problems.kernel_values.numpy()[int(problems.matrix_offsets[index]) :]
        matrix = values[: stride**2].reshape(stride, stride)
        arrays = [array[index] for array in state]
        limits = float(tolerances[index]), int(step_limits[index])
        problems.step_counts[index] += run_smo(matrix, *arrays, *limits)


@numba.njit
def run_smo(matrix, rows, working_set, lower, upper, ridge, beta, residuals, tolerance, limit):
    for step in range(1, limit + 1):
        i = j = -1
        for t in working_set:
            if beta[t] < upper[t] and (i < 0 or residuals[t] > residuals[i]):
                i = t
        max_violation = best_gain = size = 0.0
        for t in working_set:
            violation = residuals[i] - residuals[t]
            if beta[t] > lower[t] and violation > 0:
                distance = matrix[rows[i], rows[i]] + matrix[rows[t], rows[t]]
                curvature = distance - 2 * matrix[rows[i], rows[t]] + ridge[i] + ridge[t]
                newton_step = violation / max(curvature, 1e-9)
                max_violation = max(max_violation, violation)
                if violation * newton_step > best_gain:
                    j = t
                    best_gain = violation * newton_step
                    size = newton_step
        if max_violation < tolerance:
            return step
        size = min(size, upper[i] - beta[i], beta[j] - lower[j])
        beta[i] = upper[i] if size == upper[i] - beta[i] else beta[i] + size
        beta[j] = lower[j] if size == beta[j] - lower[j] else beta[j] - size
        residuals[i] -= size * ridge[i]
        residuals[j] += size * ridge[j]
        for t in range(len(rows)):
            residuals[t] -= size * (np.float64(matrix[rows[i], rows[t]]) - matrix[rows[j], rows[t]])
    return limit
