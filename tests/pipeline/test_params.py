from pathlib import Path

import pytest

from skewfit import InputError
from stages.validate import Params

ROOT = Path(__file__).parents[2]


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(old="", new="", suite="params.yaml"):
        text = (ROOT / suite).read_text()
        assert old in text
        Path("params.yaml").write_text(text.replace(old, new, 1))
        return Params.read(whole=True)

    return read


def test_a_data_sets_entry_changes_only_what_it_names(read):
    study = read(suite="suites/paper.yaml").multilabel
    image, yeast = study.recipes_for("image").paper, study.recipes_for("yeast").paper
    assert (image.linear.epochs, image.mlp.epochs, yeast.linear.epochs) == (600, 200, 200)
    assert image.linear.weight_decays == yeast.linear.weight_decays


def test_the_full_archives_are_fetched_only_after_one_change(read):
    assert read(suite="suites/paper.yaml").images.plan.datasets == ["voc2012-subset", "coco-tiny"]
    plan = read("plan: *reduced", "plan: *full", suite="suites/paper.yaml").images.plan
    assert plan.datasets == ["voc2012", "coco2017"]
    assert list(plan.recipe.model_dump().values())[:4] == [300, 256, 40, 0.005]


def test_a_number_that_yaml_reads_as_a_string_is_accepted(read):
    params = read("linear: {weight_decay: auto", "linear: {weight_decay: 1e-3")
    assert params.multilabel.recipes.converged.linear.weight_decay == 0.001


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seed:", "sead:", "unknown key 'sead'. Did you mean 'seed'"),
        ("{weight_decay:", "{weightdecay:", "converged.linear: .* Did you mean 'weight_decay'"),
        ("[digit-pairs]", "[yeest]", "unknown data set 'yeest'. Did you mean 'yeast'"),
        ("[pairwise,", "[pairwize,", "losses: unknown loss 'pairwize'. Did you mean 'pairwise'"),
        ("[pairwise,", "[univariate,", "losses: an entry is listed twice"),
        ("[digit-pairs]", "[]", "datasets: .* at least 1"),
        ("    digit-pairs: {}\n", "", "per_dataset needs an entry for 'digit-pairs'"),
        ("yeast: {}", "yeast: {paper: {mlp: {epoch: 1}}}", "yeast: paper.mlp: .* mean 'epochs'"),
        ("folds: 3", "folds: 1", "multilabel.folds: .* equal to 2, not 1"),
        ("weight_decay: auto", "weight_decay: -1", "weight_decay: .*'auto'.* or .* equal to 0"),
        ("base: logistic", "base: square", "'logistic' or 'hinge'"),
        ("device: auto", "device: gpu", "device"),
        ("n_jobs: 1", "n_jobs: 0", "n_jobs: give a number"),
        ("[vader]", "[vadar]", "unknown lexicon 'vadar'. Did you mean 'vader'"),
        ("models: [lexicons]", "models: [encoder]", "unknown model 'lexicons'"),
        ("training: {}", "training: {fine_tune: true}", "needs features.encoder"),
        ("aspect: soup", "aspect: stew", "examples.0: the aspect 'stew' is not in its text"),
        ("[small]", "[resnet]", "unknown network 'resnet'. Did you mean 'resnet34'"),
        ("[small]", "[vgg11]", "vgg11 needs a size of 32"),
        ("[digit-pictures]", "[nus-wide]", "set nus_wide_photographs"),
        ("svm.fixed.C:", "svm.fixd.C:", "the sweep's point .* Did you mean 'fixed'"),
        ("C: [1, 5]", "C: [1, -5]", "the sweep's point .*-5.* greater than 0"),
        ("C: [1, 5]", "C: 5", "svm.fixed.C needs a list of values"),
        ("svm.fixed.C:", "seed.value:", "seed has no keys"),
        ("svm.fixed.C:", "n_jobs:", "changes no result"),
        ("C: [1, 5]", f"C: {list(range(1, 502))}", "limit of 1,000"),
        ("  pipeline:", "  pipline:", "Did you mean 'pipeline'"),
        ("time: filed", "min-recall: 0.8", "own_data.claims: .* Did you mean 'min_recall'"),
        ("time: filed", "model: forest", "own_data.claims.model: .*'boosted-trees'"),
        ("time: filed", "time_budget: 0", "own_data.claims.time_budget: .* equal to 0.001"),
        ("time: filed", "positive: yes", "put the class in quotes"),
        ("  claims:", "  yeast:", "another name than 'yeast'"),
        ("cores: -1", "cores: 0", "flows.cores: give a number"),
        ("validated: []", "validated: [grid]", "unknown method to validate 'grid'"),
        ("folds: 3", "folds: [3", "cannot be read"),
    ],
)
def test_a_bad_setting_is_refused_by_name(read, old, new, message):
    with pytest.raises(InputError, match=message):
        read(old, new)
