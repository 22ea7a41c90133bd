"""Trees, Micro-AUC scorers and SVMs in a graph, from their features to their raw scores."""

from functools import reduce
from operator import mul

import numpy as np
from scipy import sparse

from skewfit.errors import InputError
from skewfit.models.arrays import Matrix, dense, sparse_and_dense, squared_norms
from skewfit.models.tabular.kernels import Kernel
from skewfit.models.tabular.scorers import KernelScorer, LinearScorer, Perceptron, Scorer
from skewfit.models.tabular.svm import Dual, Machine
from skewfit.models.tabular.trees import Forest, rounded_down
from skewfit.serving.export.features import Features
from skewfit.serving.export.graph import Tensor, side_by_side
from skewfit.serving.export.views import beside_ranks


def sigmoid(logits: Tensor) -> Tensor:
    """Return probabilities that keep their digits near 0, which a runtime's own Sigmoid may not."""
    return ((-logits).op("Exp") + 1).op("Reciprocal")


def two_classes(logits: Tensor) -> Tensor:
    """Return two classes' probabilities, given the second's log-odds."""
    return sigmoid(side_by_side([-logits, logits]))


def forest_probabilities(forest: Forest, X: Features) -> Tensor:
    """Return the trees' probability of each class or label."""
    nodes, is_split = np.arange(len(forest.features)), forest.features >= 0
    trees = forest.roots.searchsorted(nodes, side="right") - 1
    # A small tree is padded to the size of the others, with nodes that nothing leads to.
    is_reached = np.isin(nodes, [*forest.roots, *forest.children[is_split].ravel()])
    ids, kept = is_reached.cumsum() - 1, np.flatnonzero(is_reached)
    ids -= ids[forest.roots][trees]
    left, right = np.where(is_split[:, None], ids[forest.children], 0)[kept].T
    thresholds = np.where(is_split, rounded_down(forest.thresholds), 0)
    gaps_go_left = ~(np.where(forest.gaps_go_right, np.inf, -np.inf) > thresholds)
    leaves = np.flatnonzero(is_reached & ~is_split)
    values = sparse.coo_array(forest.values[leaves])
    largest = float(np.finfo(np.float32).max)
    rows = X.dense().clip(-largest, largest).astype(np.float32)
    sums = rows.op(
        "TreeEnsembleRegressor",
        n_targets=forest.values.shape[1],
        nodes_treeids=trees[kept].tolist(),
        nodes_nodeids=ids[kept].tolist(),
        nodes_modes=np.where(is_split[kept], "BRANCH_LEQ", "LEAF").tolist(),
        nodes_featureids=forest.features[kept].clip(min=0).tolist(),
        nodes_values=thresholds[kept].tolist(),
        nodes_truenodeids=left.tolist(),
        nodes_falsenodeids=right.tolist(),
        nodes_missing_value_tracks_true=gaps_go_left[kept].astype(int).tolist(),
        target_treeids=trees[leaves][values.row].tolist() or [0],
        target_nodeids=ids[leaves][values.row].tolist() or [int(ids[leaves[0]])],
        target_ids=values.col.tolist() or [0],
        target_weights=values.data.tolist() or [0.0],
    )
    total = sums.astype(float) + forest.bias
    if forest.link == "logistic":
        return two_classes(total)
    return total.op("Softmax") if forest.link == "softmax" else total


def scores(scorer: Scorer, X: Features, offset: Matrix | None = None) -> Tensor:
    """Return the scores of standardised rows, from which `offset` is still to be subtracted."""
    if isinstance(scorer, LinearScorer):
        bias = scorer.bias if offset is None else scorer.bias - offset @ scorer.weights
        return X.times(scorer.weights) + bias
    if isinstance(scorer, KernelScorer):
        kernel = Kernel(scorer.kernel, scorer.gamma, degree=0, coef0=0.0)
        values = _kernel(kernel, beside_ranks(scorer.ranks, X), scorer.landmarks)
        return values @ scorer.coefficients + scorer.bias
    if isinstance(scorer, Perceptron):
        values = scores(scorer.layers[0], X, offset)
        for layer in scorer.layers[1:]:
            values = values.op("Max", 0) @ layer.weights + layer.bias
        return values
    raise InputError("A torch module of your own cannot be exported. Use `skewfit serve`.")


def routed_margins(machines: list[Machine], centres: Matrix, X: Features, n_classes: int) -> Tensor:
    """Return each row's margins from the SVM of its nearest centre, as rows × classes."""
    if len(machines) == 1:
        return _margins(machines[0], X, n_classes)
    distances = X.times(-2 * centres.T) + (centres**2).sum(axis=1)
    nearest, values = distances.op("ArgMin", axis=1, keepdims=0), X.dense()
    margins = values.filled(0, n_classes)
    for number, machine in enumerate(machines):
        rows = nearest.equals(np.array(number)).op("NonZero").op("Transpose")
        own = Features.of(values.op("Gather", rows.squeeze(1)), X.width)
        margins = margins.op("ScatterND", rows, _margins(machine, own, n_classes))
    return margins


def _margins(machine: Machine, X: Features, n_classes: int) -> Tensor:
    """Return each class's decision value against its strongest rival."""
    dual, n_known = machine.dual, len(machine.dual.classes)
    if machine.columns is not None:
        X = X.take(np.arange(X.width)[machine.columns])
    if n_known == 1:
        present = X.numbers.filled(1, 1)
    else:
        pairs, signs = np.zeros((2, n_known, n_known), np.int64)
        pairs[dual.pairs], signs[dual.pairs] = np.arange(len(dual.intercepts)), 1
        rivals = ~np.eye(n_known, dtype=bool)
        pairs, signs = (m[rivals].reshape(n_known, -1) for m in (pairs + pairs.T, signs - signs.T))
        decisions = _weighted_kernel(machine, X) + dual.intercepts
        present = (decisions.columns(pairs) * (1.0 * signs)).reduce("Min", axis=2).squeeze(2)
    if n_known == n_classes:
        return present.columns(dual.classes.argsort())
    absent = -present.op("Abs").reduce("Max").op("Max", 1) - (n_classes > 2)
    order = np.full(n_classes, n_known)
    order[dual.classes] = np.arange(n_known)
    return side_by_side([present, absent]).columns(order)


def _weighted_kernel(machine: Machine, X: Features) -> Tensor:
    """Return each pair of classes' decision value without its intercept."""
    dual: Dual = machine.dual
    if not len(dual.support):
        return X.numbers.filled(0, len(dual.intercepts))
    if machine.kernel.name == "linear":
        return X.times(dense(machine.vectors.T @ dual.pair_weights()))
    if (n_known := len(dual.classes)) == 2:
        return _kernel(machine.kernel, X, machine.vectors) @ dual.coefficients.T
    # A support vector counts only in its own class's pairs.
    by_class = side_by_side(
        [
            _kernel(machine.kernel, X, machine.vectors[own]) @ dual.coefficients[:, own].T
            if len(own)
            else X.numbers.filled(0, n_known - 1)
            for own in np.split(np.arange(len(dual.support)), dual.n_support.cumsum()[:-1])
        ]
    )
    first, second = dual.pairs
    places = first * (n_known - 1) + second - 1, second * (n_known - 1) + first
    return by_class.columns(places[0]) + by_class.columns(places[1])


def _kernel(kernel: Kernel, X: Features, Z: Matrix) -> Tensor:
    """Return the kernel of every row against each of the fixed rows Z."""
    Z = Z.astype(np.float64)
    if not kernel.is_radial:
        values = X.times(kernel.gamma * _transposed(Z)) + kernel.coef0
        return (
            values.op("Tanh") if kernel.name == "sigmoid" else reduce(mul, [values] * kernel.degree)
        )
    if not sparse.issparse(Z):  # A large common offset would cancel the distances' digits.
        centre = Z.mean(axis=0)
        X, Z = X.mapped(lambda values, columns: values - centre[columns]), Z - centre
    squares = X.times(-2 * _transposed(Z)) + squared_norms(*sparse_and_dense(Z)) + X.squared_norms()
    distances = squares.op("Abs").op("Sqrt") if kernel.name == "laplace" else squares
    return (distances * -kernel.gamma).op("Exp")


def _transposed(Z: Matrix) -> Matrix:
    return sparse.csr_array(Z.T) if sparse.issparse(Z) else Z.T
