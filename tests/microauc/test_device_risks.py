"""The losses' device code against brute force, and inside compiled graphs and CUDA graphs."""

import math

import pytest
import torch
from torch.overrides import TorchFunctionMode

from skewfit import micro_auc
from skewfit.losses import PairwiseLoss
from skewfit.microauc import device_risks
from skewfit.microauc.device_metrics import DeviceMicroAUC
from skewfit.microauc.losses import evaluate_risk
from tests.microauc.test_losses import BASES, LOSSES, SCORES, plain, sample, value_and_gradient

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:triton")


class DeterministicSums(TorchFunctionMode):
    """Rejects the sums whose order, and so whose rounding, varies between runs on CUDA."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        is_unordered = func.__name__ in ("bincount", "cumsum", "index_add_")
        assert not (is_unordered and result.is_floating_point())
        return result


def compute_on_device(device, kind, base, scores, y, weights=None):
    weights = None if weights is None else weights[None].to(device, scores.dtype)
    with DeterministicSums():
        values, gradient = device_risks.compute_risks(
            scores[None].to(device), y.to(device), weights, kind.name, base
        )
    return values[0].cpu(), gradient[0].cpu()


@pytest.mark.parametrize("base", BASES)
@pytest.mark.parametrize("name", SCORES)
def test_pairwise_risk_equals_brute_force_entry_by_entry(triton_device, name, base):
    for seed, shape in enumerate([(1, 2), (7, 3), (20, 11)]):
        scores, y = sample(seed, name, shape)
        actual = compute_on_device(triton_device, PairwiseLoss, base, scores, y)
        expected = value_and_gradient(plain(PairwiseLoss, base), scores, y)
        torch.testing.assert_close(actual, expected, rtol=1e-5, atol=1e-300)


@pytest.mark.slow
def test_several_replicas_and_sort_blocks_equal_brute_force(triton_device, monkeypatch):
    monkeypatch.setattr("skewfit.microauc.triton_pair_sums._ENTRIES_PER_REPLICA", 1000)
    scores, y = sample(2, "two clumps", (100, 45))
    actual = compute_on_device(triton_device, PairwiseLoss, "logistic", scores, y)
    expected = value_and_gradient(plain(PairwiseLoss, "logistic"), scores, y)
    torch.testing.assert_close(actual, expected, rtol=1e-5, atol=1e-300)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("base", BASES)
@pytest.mark.parametrize("kind", LOSSES)
@pytest.mark.parametrize("name", ["ordinary", "far separated", "tied", "outliers"])
def test_weighted_risk_equals_brute_force_on_copies(triton_device, kind, base, name, dtype):
    scores, y = sample(3, name)
    scores = scores.to(dtype)
    counts = torch.arange(len(y)) % 4

    def compute_on_copies(scores, y):
        return plain(kind, base)(*(part.repeat_interleave(counts, 0) for part in (scores, y)))

    value, gradient = compute_on_device(triton_device, kind, base, scores, y, counts * 1e-3)
    expected = value_and_gradient(compute_on_copies, scores.double(), y)
    atol = torch.finfo(dtype).tiny
    torch.testing.assert_close((value, gradient.double()), expected, rtol=1e-5, atol=atol)


@pytest.mark.parametrize("base", BASES)
@pytest.mark.parametrize("kind", LOSSES)
def test_stacked_risks_equal_separate_risks(triton_device, kind, base):
    samples = [sample(1, name, (30, 8)) for name in ("ordinary", "outliers", "reversed")]
    scores, masks = (torch.stack(part).to(triton_device) for part in zip(*samples, strict=True))
    weights = (torch.arange(90).view(3, 30) % 7).to(scores)
    values, gradients = device_risks.compute_risks(scores, masks, weights, kind.name, base)
    for model, (model_scores, y) in enumerate(samples):
        expected = evaluate_risk(model_scores, y, weights[model].cpu(), kind.name, base)
        actual = values[model].cpu(), gradients[model].cpu()
        torch.testing.assert_close(actual, expected, rtol=1e-5, atol=1e-300)


@pytest.mark.parametrize("base", BASES)
@pytest.mark.parametrize("kind", LOSSES)
class TestSpecialInputs:
    def test_masked_entries_have_no_loss(self, triton_device, kind, base):
        scores, y = sample(2, shape=(12, 9))
        is_masked = torch.arange(y.numel()).view_as(y) % 5 == 0
        for selected in (is_masked, is_masked & ~y, torch.ones_like(y)):
            infinite = scores.where(~selected, (2 * y - 1) * math.inf)
            finite = scores.where(~selected, (2 * y - 1) * 1e9)
            actual = compute_on_device(triton_device, kind, base, infinite, y)
            torch.testing.assert_close(actual, value_and_gradient(plain(kind, base), finite, y))

    @pytest.mark.parametrize("score", [math.nan, math.inf])
    def test_invalid_negative_score_gives_no_finite_loss(self, triton_device, kind, base, score):
        scores, y = sample(1)
        scores[0, 1] = score
        assert not compute_on_device(triton_device, kind, base, scores, y)[0].isfinite()

    @pytest.mark.parametrize("n_rows", [0, 4])
    @pytest.mark.parametrize("label", [False, True])
    def test_single_class_equals_cpu(self, triton_device, kind, base, label, n_rows):
        scores = torch.linspace(-2, 2, 3 * n_rows, dtype=torch.float64).view(n_rows, 3)
        y = torch.full(scores.shape, label)
        actual = compute_on_device(triton_device, kind, base, scores, y)
        torch.testing.assert_close(actual, value_and_gradient(kind(base), scores, y))

    def test_zero_weights_give_zero_loss(self, triton_device, kind, base):
        scores, y = sample(1)
        value, gradient = compute_on_device(triton_device, kind, base, scores, y, torch.zeros(7))
        assert value == 0
        assert not gradient.any()


@pytest.mark.parametrize("base", BASES)
@pytest.mark.parametrize("kind", LOSSES)
class TestStaticExecution:
    def test_loss_reads_no_value_on_meta_tensors(self, kind, base, skip_kernel_launches):
        scores = torch.empty(40, 7, device="meta", requires_grad=True)
        arguments = scores.detach(), scores.new_empty(40)
        kind(base)(scores, *arguments).backward()
        assert scores.grad.shape == scores.shape
        # The module gets only shapes from the operator on meta, so call its implementation too.
        value, gradient = evaluate_risk(scores.detach(), *arguments, kind.name, base)
        assert (value.shape, gradient.shape) == ((), scores.shape)

    @pytest.mark.slow
    @pytest.mark.parametrize("device", ["cpu", "cuda"])
    def test_loss_compiles_as_one_graph_under_autocast(self, kind, base, device, request):
        if device == "cuda":
            device = request.getfixturevalue("cuda")
        inputs, y = (part.to(device) for part in sample(2, "outliers"))
        layer = torch.nn.Linear(25, 25, device=device)
        weights = torch.linspace(0, 2, len(y), device=device)
        loss = kind(base)

        def compute_loss(inputs):
            with torch.autocast(torch.device(device).type, torch.bfloat16):
                return loss(layer(inputs), y.float(), weights)

        torch.compiler.reset()
        compiled = torch.compile(compute_loss, fullgraph=True, backend="aot_eager")
        actual = value_and_gradient(lambda x, _: compiled(x), inputs.float(), y)
        expected = value_and_gradient(lambda x, _: compute_loss(x), inputs.float(), y)
        torch.testing.assert_close(actual, expected)

    def test_cuda_graph_replays_loss_on_new_scores(self, kind, base, physical_gpu):
        scores, y = (part.cuda() for part in sample(3))
        scores = scores.float().requires_grad_()
        targets = y.float()
        weights = torch.linspace(0, 2, len(y), device="cuda")

        def compute_loss():
            return value_and_gradient(
                lambda s, t: kind(base)(s, t, weights), scores.detach(), targets
            )

        compute_loss()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            outputs = compute_loss()
        for name in ("outliers", "wide", "separated"):
            scores.detach().copy_(sample(7, name)[0])
            graph.replay()
            torch.testing.assert_close(outputs, compute_loss(), rtol=0, atol=0)


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_inductor_compiles_pairwise_loss(device, request):
    if device == "cuda":
        device = request.getfixturevalue("physical_gpu")
    scores, y = (part.to(device) for part in sample(2))
    compiled = torch.compile(PairwiseLoss(), fullgraph=True)
    expected = value_and_gradient(PairwiseLoss(), scores, y)
    torch.testing.assert_close(value_and_gradient(compiled, scores, y), expected)


@pytest.mark.parametrize("base", BASES)
@pytest.mark.parametrize("name", ["ordinary", "wide", "heavy tails", "two clumps", "outliers"])
def test_large_cuda_loss_is_deterministic_and_equals_cpu(physical_gpu, name, base):
    scores, y = sample(0, name, (1500, 200))
    scores = scores.float()
    runs = [compute_on_device("cuda", PairwiseLoss, base, scores, y) for _ in range(3)]
    torch.testing.assert_close(runs[1:], runs[:2], rtol=0, atol=0)
    value, gradient = value_and_gradient(PairwiseLoss(base), scores.double(), y)
    torch.testing.assert_close(runs[0], (value, gradient.float()), rtol=1e-5, atol=1e-30)


@pytest.mark.parametrize("name", ["ordinary", "tied", "constant"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_device_micro_auc_equals_micro_auc(name, is_weighted):
    scores, y = sample(2, name)
    weights = torch.linspace(0, 3, len(y)) if is_weighted else None
    expected = micro_auc(y, scores, sample_weight=weights)
    assert DeviceMicroAUC(y, weights).compute(scores).item() == pytest.approx(expected)
