import math
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

from skewfit import imbalance, micro_auc
from skewfit.losses import PairwiseLoss, ReweightedLoss, UnivariateLoss

LOSSES = [PairwiseLoss, ReweightedLoss, UnivariateLoss]
BASES = ["logistic", "hinge"]


def base_loss(t, base):
    if base == "hinge":
        return torch.relu(1 - t)
    return -torch.nn.functional.logsigmoid(t) / math.log(2)


def plain(kind, base):
    def loss(scores, mask):
        positives, negatives = scores[mask], scores[~mask]
        if kind is PairwiseLoss:
            return base_loss(positives[:, None] - negatives, base).mean()
        if kind is ReweightedLoss:
            return base_loss(positives, base).mean() + base_loss(-negatives, base).mean()
        return base_loss(torch.cat([positives, -negatives]), base).mean()

    return loss


def value_and_gradient(loss, scores, targets):
    scores = scores.clone().requires_grad_()
    value = loss(scores, targets)
    return value.detach(), torch.autograd.grad(value, scores)[0]


def with_outliers(size):
    def scores(rng, z, y):
        count = min(4, z.size)
        z.flat[rng.choice(z.size, count, replace=False)] = size * rng.normal(size=count)
        return z

    return scores


SCORES = {
    "ordinary": lambda rng, z, y: 3 * z + y,
    "narrow": lambda rng, z, y: 1e-9 * z,
    "wide": lambda rng, z, y: 300 * z,
    "very wide": lambda rng, z, y: 1e8 * z,
    "shifted": lambda rng, z, y: z + 1e9,
    "shifted past the grid": lambda rng, z, y: z - 1e15,
    "shifted past the margin": lambda rng, z, y: 50 * z + 1e17,
    "tied": lambda rng, z, y: np.round(2 * z) / 2,
    "constant": lambda rng, z, y: np.full_like(z, 0.3),
    "separated": lambda rng, z, y: z + 12 * y,
    "far separated": lambda rng, z, y: z + 60 * y,
    "tiny loss": lambda rng, z, y: z + 500 * y,
    "reversed": lambda rng, z, y: z - 40 * y,
    "heavy tails": lambda rng, z, y: rng.standard_cauchy(z.shape),
    "two clumps": lambda rng, z, y: z + 1e6 * (rng.random(z.shape) < 0.5),
    "outliers": with_outliers(1e4),
    "huge outliers": with_outliers(1e300),
}


def sample(seed, name="ordinary", shape=None):
    rng = np.random.default_rng(seed)
    shape = shape or [(1, 2), (7, 3), (60, 25), (120, 50)][seed % 4]
    y = rng.random(shape) < (0.02 if shape[0] > 100 else rng.uniform(0.02, 0.9))
    y.flat[:2] = True, False
    return torch.tensor(SCORES[name](rng, rng.normal(size=shape), y)), torch.tensor(y)


@pytest.mark.parametrize("base", BASES)
@pytest.mark.parametrize("name", SCORES)
def test_pairwise_equals_the_sum_over_all_pairs_entry_by_entry(name, base):
    for seed in range(8):
        scores, y = sample(seed, name)
        ours = value_and_gradient(PairwiseLoss(base), scores, y)
        expected = value_and_gradient(plain(PairwiseLoss, base), scores, y)
        torch.testing.assert_close(ours, expected, rtol=1e-5, atol=1e-300)


@pytest.mark.parametrize("base", BASES)
@pytest.mark.parametrize("kind", [ReweightedLoss, UnivariateLoss])
@pytest.mark.parametrize("name", ["ordinary", "wide", "tied", "outliers"])
def test_univariate_losses_equal_their_formulas(kind, base, name):
    scores, y = sample(2, name)
    ours = value_and_gradient(kind(base), scores, y)
    torch.testing.assert_close(ours, value_and_gradient(plain(kind, base), scores, y))


def test_the_gradient_is_the_derivative_of_the_value():
    scores, y = sample(0, shape=(30, 12))
    assert torch.autograd.gradcheck(lambda s: 3 * PairwiseLoss()(s / 3, y), scores.requires_grad_())


class OnMps(torch.Tensor):
    """Stands in for a tensor on an Apple GPU, which has no float64."""

    is_mps, is_cpu = True, False

    def cpu(self):
        return self.as_subclass(torch.Tensor)

    def double(self):
        raise TypeError("MPS has no float64.")


@pytest.mark.parametrize("base", BASES)
@pytest.mark.parametrize("kind", LOSSES)
def test_the_losses_need_no_float64_on_an_apple_gpu(kind, base):
    (scores, y), loss, weights = sample(3), kind(base), torch.linspace(1, 2, 120)
    ours = value_and_gradient(
        lambda s, y: loss(s.as_subclass(OnMps), y, weights), scores.float(), y
    )
    expected = value_and_gradient(lambda s, y: loss(s, y, weights), scores.float(), y)
    torch.testing.assert_close(ours, expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("base", BASES)
@pytest.mark.parametrize("kind", LOSSES)
def test_an_entry_that_is_masked_with_infinity_has_no_loss(kind, base, dtype):
    scores, y = sample(2)
    masked = torch.rand(y.shape, generator=torch.Generator().manual_seed(0)) < 0.2
    for where in (masked, masked & ~y, torch.ones_like(y)):
        infinite, far = (torch.where(where, (2 * y - 1) * end, scores) for end in (math.inf, 1e9))
        ours = value_and_gradient(kind(base), infinite.to(dtype), y)
        torch.testing.assert_close(ours, value_and_gradient(plain(kind, base), far.to(dtype), y))


@pytest.mark.parametrize("base", BASES)
@pytest.mark.parametrize("kind", LOSSES)
@pytest.mark.parametrize("name", ["ordinary", "outliers"])
def test_cuda_agrees_with_the_cpu(cuda, kind, base, name):
    scores, y = sample(3, name)
    ours = value_and_gradient(kind(base), scores.to(cuda), y.float().to(cuda))
    torch.testing.assert_close(ours, value_and_gradient(kind(base), scores, y), check_device=False)


@pytest.mark.parametrize("base", BASES)
@pytest.mark.parametrize("kind", LOSSES)
class TestEveryLoss:
    def test_takes_every_coding_of_targets(self, kind, base):
        scores, y = sample(2)
        expected = kind(base)(scores, y)
        for targets in (y.long(), y.float(), y.bfloat16(), 2 * y.int() - 1, 2.0 * y.numpy() - 1):
            assert kind(base)(scores, targets) == expected

    @pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
    def test_takes_lower_precision(self, kind, base, dtype):
        scores, y = sample(2)
        value, gradient = value_and_gradient(kind(base), scores.to(dtype), y)
        expected = value_and_gradient(plain(kind, base), scores.to(dtype).double(), y)
        torch.testing.assert_close(value, expected[0].float())
        torch.testing.assert_close(gradient, expected[1].to(dtype))

    def test_works_under_autocast(self, kind, base):
        scores, y = sample(2)
        layer = torch.nn.Linear(y.shape[1], y.shape[1])
        with torch.autocast("cpu"):
            value = kind(base)(layer(scores.float()), y)
        value.backward()
        assert value.item() == pytest.approx(kind(base)(layer(scores.float()), y).item(), rel=0.01)
        assert layer.weight.grad.abs().sum() > 0

    @pytest.mark.parametrize("name", ["ordinary", "wide"])
    def test_counts_a_weight_as_so_many_copies(self, kind, base, name):
        (scores, y), counts = sample(2, name), torch.arange(60) % 4
        rows = torch.arange(60).repeat_interleave(counts)
        ours = value_and_gradient(lambda s, y: kind(base)(s, y, counts / 1024), scores, y)
        expected = value_and_gradient(lambda s, y: plain(kind, base)(s[rows], y[rows]), scores, y)
        torch.testing.assert_close(ours, expected, rtol=1e-5, atol=1e-12)

    def test_value_can_be_modified_in_place(self, kind, base):
        scores, y = sample(2)
        doubled = value_and_gradient(lambda s, y: kind(base)(s, y).mul_(2), scores, y)[1]
        torch.testing.assert_close(doubled, 2 * value_and_gradient(kind(base), scores, y)[1])

    def test_takes_a_transposed_view(self, kind, base):
        scores, y = sample(2)
        gradient = value_and_gradient(kind(base), scores.T, y.T)[1]
        torch.testing.assert_close(gradient.T, value_and_gradient(kind(base), scores, y)[1])

    @pytest.mark.parametrize("label", [0, 1])
    def test_stays_finite_when_the_targets_are_all_alike(self, kind, base, label):
        value, gradient = value_and_gradient(
            kind(base), torch.randn(4, 3), torch.full((4, 3), label)
        )
        assert value.isfinite()
        assert gradient.isfinite().all()

    def test_gives_nan_for_a_nan_score(self, kind, base):
        scores, y = sample(2)
        scores[0, 1] = math.nan
        assert kind(base)(scores, y).isnan()

    def test_refuses_bad_targets(self, kind, base):
        for targets in (
            torch.tensor([1, 0, 2]),
            torch.tensor([1, 0, -1]),
            torch.tensor([1, 0.5, 0]),
        ):
            with pytest.raises(ValueError, match="0/1"):
                kind(base)(torch.zeros(3), targets)
        with pytest.raises(ValueError, match="shape"):
            kind(base)(torch.zeros(3, 2), torch.zeros(2, 3))


@pytest.mark.parametrize("base", BASES)
@pytest.mark.parametrize("name", ["ordinary", "tied", "constant", "reversed", "separated"])
def test_lemma_1_orders_the_risks(base, name):
    for seed in range(8):
        scores, y = sample(seed, name)
        tau, slack = imbalance(y).tau, 1 + 1e-6
        errors = 1 - micro_auc(y, scores, ties="error")
        pairwise, reweighted, univariate = (kind(base)(scores, y).item() for kind in LOSSES)
        assert errors <= pairwise * slack
        assert errors <= reweighted * slack
        assert reweighted <= univariate / tau * slack
        assert univariate / tau <= (1 - tau) / tau * reweighted * slack


def test_an_unknown_base_is_refused():
    with pytest.raises(ValueError, match="hinge"):
        PairwiseLoss("square")


@pytest.mark.slow
def test_the_example_loop_learns():
    example = Path(__file__).parents[2] / "examples" / "torch_loop.py"
    assert runpy.run_path(str(example))["held_out"] > 0.8
