"""The pairwise loss, the metric and the linear fit, each beside its peer."""

import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.multiclass import OneVsRestClassifier
from threadpoolctl import threadpool_limits
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from benchmarks.measure import (
    in_fresh_process,
    median_seconds,
    report,
    run_parts,
    timed,
)
from skewfit import MicroAUCClassifier, micro_auc
from skewfit.catalogue.sources import fetch_parts
from skewfit.losses import PairwiseLoss


def loss() -> None:
    """Time the pairwise loss and cross-entropy, forward and backward, with 2 % positives."""
    torch.manual_seed(0)
    for rows, repeats in ((256, 50), (10_736, 2)):
        scores = (3 * torch.randn(rows, 983)).requires_grad_()
        targets = (torch.rand(rows, 983) < 0.02).float()
        losses = PairwiseLoss(), binary_cross_entropy_with_logits
        rivals = [partial(_step, criterion, scores, targets) for criterion in losses]
        ours, peer = median_seconds(*rivals, rounds=7, repeats=repeats)
        detail = f"{ours * 1e3:.2f} ms against {peer * 1e3:.2f} ms"
        report(f"pairwise loss, {rows} × 983, time over cross-entropy's", ours / peer, detail)
        if rows == 256:
            plain, _ = timed(partial(_all_pairs_step, scores, targets))
            report("  speed-up over all pairs", plain / ours, f"all pairs take {plain:.1f} s")
            with threadpool_limits(1):
                ours, peer = median_seconds(*rivals, rounds=7, repeats=repeats)
            report("  with both on one thread", ours / peer, f"the peer takes {peer * 1e3:.2f} ms")


def metric() -> None:
    """Time `micro_auc` against scikit-learn's `roc_auc_score`."""
    rng = np.random.default_rng(0)
    y = (rng.random((10_000, 1_000)) < 0.02).astype(np.int8)
    scores = y + rng.normal(size=y.shape)
    ours, peer = median_seconds(
        partial(micro_auc, y, scores), partial(roc_auc_score, y, scores, average="micro"), rounds=3
    )
    detail = f"{ours:.2f} s against {peer:.2f} s"
    report("micro_auc on ten million entries, speed-up over roc_auc_score", peer / ours, detail)


def fit() -> None:
    """Time a linear fit against LIBLINEAR, with each one's regularisation chosen beforehand."""
    warnings.filterwarnings("ignore", "Label .* is present in all training examples")
    for name in ("bibtex", "delicious"):
        data = fetch_parts(name)["data"]
        X, X_test, y, y_test = train_test_split(data.X, data.y, test_size=1 / 3, random_state=0)
        X_inner, X_check, y_inner, y_check = train_test_split(X, y, test_size=0.2, random_state=0)
        checks = {
            C: micro_auc(y_check, _liblinear(C).fit(X_inner, y_inner).predict_proba(X_check))
            for C in (0.03, 0.1, 0.3, 1.0)
        }
        theirs = _liblinear(max(checks, key=checks.__getitem__))
        model = MicroAUCClassifier(device="cpu", verbose=False, random_state=0)
        model.set_params(weight_decay=model.fit(X, y).weight_decay_)
        ours, peer = median_seconds(partial(model.fit, X, y), partial(theirs.fit, X, y), rounds=2)
        their_auc = micro_auc(y_test, theirs.predict_proba(X_test))
        report(
            f"linear fit on {name}, speed-up over one-vs-rest LIBLINEAR",
            peer / ours,
            f"{ours:.2f} s against {peer:.2f} s; "
            f"Micro-AUC {model.score(X_test, y_test):.4f} against {their_auc:.4f}",
        )


def scale() -> None:
    """Compare a fit's time and memory at two sizes, on 50,000 sparse features and 1,000 labels."""
    runs = [in_fresh_process(partial(_large_fit, rows)) for rows in (20_000, 200_000)]
    ((few_seconds, few_auc), few_gb), ((seconds, auc), gb) = runs
    detail = f"{few_seconds:.0f} s to {seconds:.0f} s; Micro-AUC {few_auc:.3f} to {auc:.3f}"
    report("20,000 to 200,000 rows, time", seconds / few_seconds, detail)
    report("20,000 to 200,000 rows, peak memory", gb / few_gb, f"{few_gb:.1f} GB to {gb:.1f} GB")


def _step(criterion: Callable[[Tensor, Tensor], Tensor], scores: Tensor, targets: Tensor) -> None:
    torch.autograd.grad(criterion(scores, targets), scores)


def _all_pairs_step(scores: Tensor, targets: Tensor) -> None:
    """Sum over every pair, a few positives at a time so as to stay in the processor's cache."""
    positives = scores[targets == 1].detach().requires_grad_()
    negatives = scores[targets == 0].detach().requires_grad_()
    per_pair = 1 / (len(positives) * len(negatives) * math.log(2))
    for some in positives.split(4):
        (softplus(negatives - some[:, None]).sum() * per_pair).backward()


def _liblinear(C: float) -> OneVsRestClassifier:
    return OneVsRestClassifier(LogisticRegression(C=C, solver="liblinear"), n_jobs=-1)


def _large_fit(n_rows: int) -> tuple[float, float]:
    X, y = _documents(n_rows + 2_000)
    model = MicroAUCClassifier(weight_decay=1e-5, device="cpu", verbose=False, random_state=0)
    seconds, _ = timed(partial(model.fit, X[:n_rows], y[:n_rows]))
    return seconds, model.score(X[n_rows:], y[n_rows:])


def _documents(n_rows: int, n_words: int = 50_000, n_labels: int = 1_000) -> tuple[Any, Any]:
    """Return bags of words with five labels a row, two words typical of each, and forty others."""
    rng = np.random.default_rng(0)
    typical = rng.integers(n_words, size=(n_labels, 100))
    labels = (n_labels * rng.random((n_rows, 5)) ** 2).astype(int)
    telling = typical[labels.repeat(2, axis=1), rng.integers(100, size=(n_rows, 10))]
    words = np.hstack([telling, rng.integers(n_words, size=(n_rows, 40))])

    def indicator(columns: Any, width: int) -> Any:
        rows = np.arange(n_rows).repeat(columns.shape[1])
        return sparse.csr_array(
            (np.ones(len(rows), bool), (rows, columns.ravel())), (n_rows, width)
        )

    return indicator(words, n_words).astype(np.float64), indicator(labels, n_labels)


if __name__ == "__main__":
    run_parts(loss, metric, fit, scale)
