import json
import pickle
import zipfile
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_iris, make_multilabel_classification
from sklearn.exceptions import NotFittedError
from sklearn.svm import SVC
from torch import nn

from skewfit import ContextSVC, InputError, MicroAUCClassifier, load_model, save_model
from stages.svm.baselines import fit_ensemble, fit_grid

X, TAGS = make_multilabel_classification(80, 6, n_classes=3, random_state=0)
FLOWERS, CODES = load_iris(return_X_y=True)
SPECIES = np.array(["a", "é", "c"], dtype=object)[CODES]
QUICK = {"weight_decay": 0.01, "cv": None, "max_iter": 3, "random_state": 0}

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


class Gated(nn.Module):
    def __init__(self, width=3):
        super().__init__()
        self.value, self.gate = nn.Linear(6, width), nn.Linear(6, width)

    def forward(self, rows):
        return self.value(rows) * self.gate(rows).sigmoid()


@pytest.fixture
def file(tmp_path):
    return tmp_path / "new folder" / "é.skewfit"


@pytest.fixture
def saved(file):
    save_model(MicroAUCClassifier(**QUICK).fit(X, TAGS), file)
    return file


def assert_same(model, again, rows):
    assert type(again) is type(model)
    assert vars(again).keys() == vars(model).keys()
    for method in ("predict", "decision_function", "predict_proba"):
        if hasattr(model, method):
            ours, theirs = getattr(again, method)(rows), getattr(model, method)(rows)
            np.testing.assert_array_equal(ours, theirs, strict=True)


def rewrite(file, change):
    with zipfile.ZipFile(file) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(members)
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def edit_tree(file, old, new):
    def change(members):
        assert old in members["model.json"]
        members["model.json"] = members["model.json"].replace(old, new)

    rewrite(file, change)


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("model", "recipe"),
    [(m, "converged") for m in ("linear", "kernel", "mlp")]
    + [("linear", "paper"), ("mlp", "paper")],
)
def test_a_micro_auc_model_predicts_the_same(file, model, recipe, stored):
    model = MicroAUCClassifier(model=model, recipe=recipe, **QUICK).fit(stored(X), 2 * TAGS - 1)
    save_model(model, file)
    state = torch.get_rng_state()
    again = load_model(file)
    assert torch.equal(torch.get_rng_state(), state)
    assert_same(model, again, X)
    assert again.get_params() == model.get_params()


@pytest.mark.parametrize("backend", ["native", "torch", "libsvm", "thundersvm"])
def test_an_svm_keeps_its_column_names_classes_and_table(file, backend):
    if backend == "thundersvm":
        pytest.importorskip("thundersvm")
    frame = pd.DataFrame(FLOWERS, columns=["a", "b", "c", "@kind"])
    model = ContextSVC(n_subproblems=np.array([3]), n_trials=2, probability=True, backend=backend)
    model.set_params(random_state=np.random.RandomState(0), feature_share=0.5).fit(frame, SPECIES)
    save_model(model, file)
    again = load_model(file)
    assert_same(model, again, frame)
    pd.testing.assert_frame_equal(again.subproblems_, model.subproblems_)
    assert clone(again).fit(frame, SPECIES).score(frame, SPECIES) > 0.6


@pytest.mark.parametrize(
    "fit",
    [
        ContextSVC(n_trials=0, n_subproblems=2, scale="unit").fit,
        partial(fit_ensemble, kind="bagging", n_estimators=2, C=1, gamma=1),
        partial(fit_ensemble, kind="adaboost", n_estimators=2, C=1, gamma=1),
        partial(fit_grid, C=[1], gamma=[1], max_rows=100, n_jobs=1, random_state=0),
    ],
)
def test_svms_on_wide_sparse_rows_predict_the_same(file, fit):
    rows = sparse.hstack([sparse.csr_array(FLOWERS), sparse.csr_array((150, 300))], format="csr")
    save_model(model := fit(rows, CODES), file)
    assert_same(model, load_model(file), rows)


def test_a_stack_of_torchs_own_layers_needs_no_code(file):
    shared = nn.LeakyReLU(0.3)
    stack = nn.Sequential(
        nn.Unflatten(1, (1, 6)),
        nn.Sequential(nn.Conv1d(1, 4, 3, padding=1, bias=False), nn.BatchNorm1d(4), shared),
        nn.MaxPool1d(2),
        nn.Flatten(),
        nn.LayerNorm(12),
        shared,
        nn.Linear(12, 3),
    )
    model = MicroAUCClassifier(model=stack, **QUICK).fit(X, TAGS)
    save_model(model, file)
    assert_same(model, load_model(file), X)


def test_a_module_class_of_ones_own_is_asked_for(file):
    model = MicroAUCClassifier(model=nn.Sequential(Gated()), **QUICK).fit(X, TAGS)
    save_model(model, file)
    with pytest.raises(InputError, match=r"load_model\(path, module="):
        load_model(file)
    with pytest.raises(InputError, match="does not fit the weights"):
        load_model(file, module=nn.Sequential(Gated(4)))
    assert_same(model, load_model(file, module=nn.Sequential(Gated())), X)


@pytest.mark.parametrize("model", [MicroAUCClassifier(**QUICK), ContextSVC(n_trials=0)])
def test_a_model_that_names_a_gpu_predicts_without_one(file, model):
    expected = model.fit(FLOWERS, CODES).predict(FLOWERS)
    save_model(model.set_params(device="cuda"), file)
    assert (load_model(file).predict(FLOWERS) == expected).all()


def test_the_file_is_strict_json_and_plain_arrays_and_always_the_same(saved, tmp_path):
    with zipfile.ZipFile(saved) as archive:
        document = json.loads(archive.read("model.json"), parse_constant=pytest.fail)
        for name in set(archive.namelist()) - {"model.json"}:
            np.load(archive.open(name), allow_pickle=False)
    assert (document["format"], document["version"]) == ("skewfit", 3)
    save_model(load_model(saved), tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == saved.read_bytes()


def test_a_file_that_is_cut_off_or_has_a_flipped_bit_is_never_misread(saved):
    whole, expected = saved.read_bytes(), load_model(saved).decision_function(X)
    for end in range(50, len(whole), 97):
        saved.write_bytes(whole[:end])
        with pytest.raises(InputError, match="damaged or cut off"):
            load_model(saved)
    for place in range(0, len(whole), 7):
        saved.write_bytes(whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :])
        try:
            model = load_model(saved)
        except InputError:
            continue
        assert (model.decision_function(X) == expected).all()  # The bit was in a date.


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"version": 3', b'"version": 4', "from a newer skewfit"),
        (b'"format": "skewfit"', b'"format": "keras"', "not a skewfit model"),
        (b"microauc.sigmoid", b"os.system", "'os.system', which this skewfit does not know"),
        (b'"slope"', b'"gradient"', "damaged"),
    ],
)
def test_a_newer_or_altered_file_gets_a_clear_error(saved, old, new, message):
    edit_tree(saved, old, new)
    with pytest.raises(InputError, match=message):
        load_model(saved)


def test_a_file_that_would_fill_the_memory_or_the_stack_is_refused(saved):
    whole = saved.read_bytes()
    edit_tree(saved, b'"number": 1}', b'"number": 0}')
    with pytest.raises(InputError, match=r"names arrays/0\.npy twice"):
        load_model(saved)
    saved.write_bytes(whole)
    edit_tree(saved, b'"pairwise"', b"[" * 100_000 + b"]" * 100_000)
    with pytest.raises(InputError, match="damaged"):
        load_model(saved)
    with zipfile.ZipFile(saved, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model.json", b" " * (2**25 + 1))
    with pytest.raises(InputError, match="beyond the limit of 30 times its size"):
        load_model(saved)


def test_an_attribute_that_a_user_added_is_still_read(saved):
    edit_tree(saved, b'"learnt": {', b'"learnt": {"trained_on_": "May", ')
    assert load_model(saved).trained_on_ == "May"


def test_a_pickle_is_never_opened(saved, tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}], dtype=object))
    objects = (tmp_path / "objects.npy").read_bytes()
    rewrite(saved, lambda members: members.update({"arrays/0.npy": objects}))
    with pytest.raises(InputError, match="allow_pickle=False"):
        load_model(saved)
    saved.write_bytes(pickle.dumps(ContextSVC()))
    with pytest.raises(InputError, match="not a skewfit model"):
        load_model(saved)


def test_what_cannot_be_saved_is_refused(file):
    with pytest.raises(NotFittedError):
        save_model(ContextSVC(), file)
    with pytest.raises(InputError, match="not SVC"):
        save_model(SVC().fit(FLOWERS, CODES), file)
    with pytest.raises(InputError, match="does not exist"):
        load_model(file)


@pytest.mark.parametrize("fault", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_earlier_file_whole(saved, monkeypatch, fault):
    def fail(*_, **__):
        raise fault

    before, model = saved.read_bytes(), load_model(saved)
    monkeypatch.setattr(np.lib.format, "write_array", fail)
    with pytest.raises(type(fault), match=r"é\.skewfit" if isinstance(fault, OSError) else None):
        save_model(model, saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]
