"""Write small models of each kind, and what they predict, for the current format version.

Run it for a new version with `models`, `variants`, `blends` and `commands`, in that order.
The files of a released version are never written again.
"""

import contextlib
import io
import json
import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import torch
import transformers
from PIL import Image
from scipy import sparse
from torch import nn

import skewfit
from skewfit import (
    AspectExtractor,
    AspectSentimentClassifier,
    AutoClassifier,
    ContextSVC,
    MicroAUCClassifier,
)
from skewfit.aspects import training
from skewfit.cli import app
from skewfit.models.format.kinds import VERSION
from skewfit.models.networks.images import Photographs, Recipe
from skewfit.table.features import schema_of
from skewfit.vision.training import train_network
from skewfit.workflows.inputs import with_image_features
from stages.svm.baselines import fit_ensemble, fit_grid

PRAISE = {"good": "positive", "fine": "positive", "bad": "negative", "poor": "negative"}


def models():
    """Each one's name, the model, any data set that it came from, and the file to predict."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(24, 3)).round(2)
    tags, kinds = (X > 0.3).astype(int), np.array(["a", "b", "c"])[X.argmax(axis=1)]
    np.save("rows.npy", X)
    quick = {"weight_decay": 0.01, "cv": None, "max_iter": 5, "n_hidden": 4, "random_state": 0}
    stack = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Tanh(), nn.Linear(4, 3))
    for name, model, rows, y in (
        ("linear", MicroAUCClassifier(**quick), X, tags),
        ("kernel", MicroAUCClassifier(model="kernel", **quick), X, kinds),
        ("sparse-kernel", MicroAUCClassifier(model="kernel", **quick), sparse.csr_array(X), tags),
        ("mlp", MicroAUCClassifier(model="mlp", **quick), X, tags[:, 0]),
        ("torch-layers", MicroAUCClassifier(model=stack, **quick), X, tags),
        ("own-module", MicroAUCClassifier(model=nn.PReLU(3), **quick), X, tags),
        (
            "libsvm",
            ContextSVC(n_subproblems=2, n_trials=2, probability=True, random_state=0),
            X,
            kinds,
        ),
        ("thundersvm", ContextSVC(n_trials=0, backend="thundersvm"), X, kinds),
    ):
        yield name, model.fit(rows, y), None, "rows.npy"
    bagged = fit_ensemble(X, kinds, kind="bagging", n_estimators=2, C=1, gamma=1)
    yield "ensemble", bagged, None, "rows.npy"
    searched = fit_grid(X, kinds, C=[1], gamma=[1], max_rows=99, n_jobs=1, random_state=0)
    yield "grid", searched, None, "rows.npy"

    texts = [f"the {thing} is very {word}" for thing in ("soup", "tea", "view") for word in PRAISE]
    table = pd.DataFrame({"id": range(12), "text": texts, "size": X[:12, 0], "label": kinds[:12]})
    table.assign(open=["yes", "no"] * 6, city=["x", "y", None] * 4).to_csv("table.csv", index=False)
    Path("rows.svm").write_text("0,1 0:1\n1 1:2\n2 0:1 2:3\n")
    for name, file in (("table", "table.csv"), ("numbered", "rows.svm")):
        data = skewfit.load(file)
        yield name, MicroAUCClassifier(**quick).fit(data.X, data.y), data, file

    rows = [(text, text.split()[1], PRAISE[text.split()[-1]]) for text in texts]
    pd.DataFrame(rows, columns=["text", "aspect", "label"]).to_csv("aspects.csv", index=False)
    data, words = skewfit.load("aspects.csv"), sorted({*" ".join(texts).split(), "."})
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    transformers.BertTokenizer({t: i for i, t in enumerate(tokens)}).save_pretrained("encoder")
    sizes = {"hidden_size": 4, "intermediate_size": 4, "max_position_embeddings": 32}
    config = transformers.BertConfig(
        vocab_size=len(tokens), num_hidden_layers=1, num_attention_heads=1, **sizes
    )
    transformers.BertModel(config).save_pretrained("encoder")
    for name, extra in (("aspects", {}), ("fine-tuned", {"encoder": "encoder", "fine_tune": True})):
        model = AspectSentimentClassifier(lexicons={"good": 1, "bad": -1}, n_trials=0, **extra)
        yield name, model.fit(data.X, data.y), data, "aspects.csv"

    Image.fromarray(rng.integers(256, size=(8, 8, 3), dtype=np.uint8)).save("picture.png")
    images = Photographs(["picture.png"] * 12, 8, torch.device("cpu"), 1)
    recipe = Recipe("small", "pairwise", "logistic", 8, 4, 1, 0.1, [0.01], 0)
    yield "network", train_network(recipe, images, tags[:12], Path()), None, "picture.png"
    Path("0.01.pt").unlink()


def always_better(*arguments, judge=training._judge_subproblems, **options):
    return [result._replace(has_own_svm=True) for result in judge(*arguments, **options)]


def variants():
    """The same for the options that change what a model stores. It reads the files of `models`."""
    X = np.load("rows.npy")
    tags, kinds = (X > 0.3).astype(int), np.array(["a", "b", "c"])[X.argmax(axis=1)]
    wide = sparse.hstack([sparse.csr_array(X), sparse.csr_array((24, 300))], format="csr")
    sparse.save_npz("wide.npz", wide)
    frame = pd.DataFrame(X, columns=["height", "width", "dépth"])
    frame.to_parquet("frame.parquet")
    gaps = np.random.default_rng(0).normal(size=(90, 3)).round(2)
    is_high, is_apart = gaps[:, 0] > 0.8, np.abs(gaps[:, 0] - gaps[:, 1]) > 1
    gaps[::7, 2] = np.nan
    np.save("gaps.npy", gaps)
    data = {"rows.npy": X, "gaps.npy": gaps, "wide.npz": wide, "frame.parquet": frame}

    def svm(**settings):
        return ContextSVC(**{"n_trials": 0, "random_state": 0} | settings)

    def micro_auc(**settings):
        return MicroAUCClassifier(weight_decay=0.01, cv=None, max_iter=5, n_hidden=4, **settings)

    boosted = fit_ensemble(X, kinds, kind="adaboost", n_estimators=3, C=0.5, gamma=0.1)
    yield "adaboost", boosted, None, "rows.npy"
    for name, model, file, y in (
        ("svm-linear", svm(kernel="linear", scale=None), "rows.npy", kinds),
        ("svm-poly", svm(kernel="poly", degree=2, coef0=1.0), "rows.npy", kinds),
        ("svm-sigmoid", svm(kernel="sigmoid", coef0=-0.5), "rows.npy", kinds),
        ("svm-columns", svm(n_subproblems=2, feature_share=0.5, balance=True), "rows.npy", kinds),
        ("svm-sparse", svm(n_subproblems=2), "wide.npz", kinds),
        ("svm-unit", svm(scale="unit"), "rows.npy", kinds),
        ("svm-constant", svm(n_subproblems=8, overlap=0), "rows.npy", kinds),
        ("svm-binary", svm(n_trials=3, probability=True), "rows.npy", tags[:, 0]),
        ("svm-named", svm(), "frame.parquet", kinds),
        ("svm-default", svm(n_trials="auto", probability=True), "gaps.npy", is_high),
        ("svm-full-metric", svm(n_trials="auto"), "gaps.npy", is_apart),
        ("paper-linear", micro_auc(recipe="paper"), "rows.npy", tags),
        ("paper-mlp", micro_auc(recipe="paper", model="mlp"), "rows.npy", tags),
        ("univariate", micro_auc(loss="univariate"), "wide.npz", tags),
        ("reweighted", micro_auc(loss="reweighted", scale=None), "rows.npy", 2 * tags - 1),
        ("named", micro_auc(), "frame.parquet", tags),
    ):
        yield name, model.fit(data[file], y), None, file

    things = {"soup": 1, "tea": 1, "cake": 1, "wait": -1}
    rows = [
        (f"on day {day} the {thing} is {word}", thing, "positive" if sign == side else "negative")
        for thing, sign in things.items()
        for word, side in (("long", 1), ("short", -1))
        for day in range(3)
    ]
    Path("vectors.txt").write_text("soup 1 0\ntea 1 0.1\ncake 1 0.2\nwait 0 1\nlong 1 1\n")
    terms = pd.DataFrame(rows, columns=["text", "aspect", "label"])
    terms[::3].to_csv("terms.csv", index=False)
    options = {"lexicons": {"long": 1, "short": -1}, "n_trials": 0, "random_state": 0}
    for name, extra in (
        ("aspects-own-svms", {"vectors": "vectors.txt", "n_subproblems": 2}),
        ("aspects-parser", {"parser": "en_core_web_sm"}),
        ("aspects-frozen", {"encoder": "encoder", "lexicons": []}),
    ):
        model = AspectSentimentClassifier(**options | extra)
        judge = always_better if "vectors" in extra else training._judge_subproblems
        # On so few rows, a subproblem never earns its own SVM by clear evidence.
        with mock.patch.object(training, "_judge_subproblems", judge):
            model.fit(terms[["text", "aspect"]], terms["label"])
        yield name, model, skewfit.load("terms.csv"), "terms.csv"
    for name, encoder in (("terms", None), ("terms-encoder", "encoder")):
        yield name, AspectExtractor(encoder=encoder).fit(terms), None, "terms.csv"

    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])
    transformers.AutoModel.from_config(config).save_pretrained("backbone")
    Path("backbone/preprocessor_config.json").write_text("{}")
    pixels = np.random.default_rng(0).integers(256, size=(4, 4, 3), dtype=np.uint8)
    Image.fromarray(pixels).save("other.png")
    Path("pictures.csv").write_text("image,labels\npicture.png,a;b\nother.png,b;c\n")
    pictures = skewfit.load("pictures.csv")
    model = micro_auc().fit(with_image_features(pictures, "backbone").X, pictures.y)
    model.schema_ = replace(schema_of(pictures), backbone="backbone")
    yield "backbone", model, None, "pictures.csv"


def blends():
    """The same for `AutoClassifier`, with each kind of candidate and of column."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 3)).round(2)
    days = pd.date_range("2024-01-01", periods=120).strftime("%d/%m/%Y")
    towns = [f"town {number}" for number in rng.integers(40, size=120)]
    table = pd.DataFrame({"size": X[:, 0], "age": X[:, 1], "day": days, "town": towns})
    table.loc[::9, "age"] = np.nan
    texts = [
        f"soup {row % 7} is very {'good' if x > 0 else 'bad'}" for row, x in enumerate(X[:, 2])
    ]
    for name, rows, y in (
        ("blend-table", table, np.where(X[:, 0] * X[:, 1] > 0.3, "late", "ok")),
        ("blend-labels", table, (X > 0.3).astype(int)),
        ("blend-mlp", table[["size", "age"]], X[:, :1] * X[:, 1:2] > np.arange(10) / 10),
        ("blend-text", table[["size"]].assign(review=texts), (X[:, 0] > 0) + 1 * (X[:, 2] > 0)),
    ):
        rows[:12].to_parquet(f"{name}.parquet")
        yield name, AutoClassifier().fit(rows, y), None, f"{name}.parquet"
    crossed = AutoClassifier(models="interaction trees").fit(table, X[:, 0] > X[:, 1])
    yield "blend-crosses", crossed, None, "blend-table.parquet"


def commands():
    """Each name, and the words that `skewfit fit` is given for it, starting with the file."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2)).round(2)
    is_fraud = 4 * X[:, 0] + rng.logistic(size=200) > 4
    claims = pd.DataFrame({"amount": X[:, 0], "age": X[:, 1]}).assign(
        city=rng.choice(["Oslo", "OSLO", "Rome", ""], 200),
        paid=rng.choice(["yes", "no"], 200),
        day=pd.date_range("2024-01-01", periods=200).strftime("%d/%m/%Y"),
        customer=np.arange(200) // 4 + 7,
        weight=np.arange(200) % 3,
        label=np.where(is_fraud, "fraud", "honest"),
    )
    claims.loc[::9, "age"] = np.nan
    claims.to_csv("claims.csv", index=False)
    claims[["amount", "age", "label"]].to_csv("bare.csv", index=False, header=False)
    kinds = ["amount real", "city {Oslo,OSLO,Rome}", "label {fraud,honest}"]
    header = "".join(["@relation r\n", *(f"@attribute {kind}\n" for kind in kinds), "@data\n"])
    rows = claims[["amount", "city", "label"]].replace("", "?").to_csv(header=False, index=False)
    Path("claims.arff").write_text(header + rows)
    notes = [f"the soup is very {'bad' if x > 0 else 'good'}" for x in X[:, 0]]
    tags = [";".join(np.array(["a", "b"])[row > 0.5]) for row in X]
    pd.DataFrame({"note": notes, "size": X[:, 1], "tags": tags}).to_csv("tags.csv", index=False)
    for name, colour, count in (("ok", (20, 200, 20), 9), ("defect", (200, 20, 20), 5)):
        Path("photos", name).mkdir(parents=True)
        for number in range(count):
            pixel = tuple(int(level) for level in colour + rng.integers(40, size=3))
            Image.new("RGB", (4, 4), pixel).save(f"photos/{name}/{number}.png")

    yield "fit-precision", "claims.csv --min-precision 0.6 --group customer"
    yield "fit-recall", "claims.csv --min-recall 0.7 --time day --weight weight"
    yield "fit-cost", "bare.csv --cost-ratio 5"
    yield "fit-arff", "claims.arff"
    yield "fit-labels", "tags.csv --min-recall 0.7 --encoder encoder"
    yield "fit-svm", "claims.csv --model svm --exact-names"
    yield "fit-svm-precision", "claims.csv --model svm --min-precision 0.6 --group customer"
    yield "fit-svm-arff", "claims.arff --model svm --set n_trials=0"
    yield "fit-linear-recall", "claims.csv --model linear --min-recall 0.7 --time day"
    yield "fit-linear-labels", "tags.csv --model linear --cost-ratio 3"
    yield "fit-images", "photos --backbone backbone"
    yield "fit-aspects", "aspects.csv --set n_trials=0 --set lexicons=[] --test aspects.csv"


def printed(*words):
    """What a command prints. A folder keeps its relative name, so that the fixtures can move."""
    with (
        mock.patch("skewfit.workflows.choosing.name_or_folder", str),
        mock.patch("skewfit.workflows.fit.name_or_folder", str),
        contextlib.redirect_stdout(io.TextIOWrapper(out := io.BytesIO(), write_through=True)),
    ):
        app(list(words), standalone_mode=False)
        return out.getvalue().decode()


def write_commands():
    with Path("commands.json").open("x") as written:
        expected = {}
        for name, words in commands():
            printed("fit", *words.split(), "-o", model := f"{name}.skewfit")
            file = words.split()[0]
            scores = json.loads(printed("evaluate", model, file, "--json"))
            predictions = printed("predict", model, file)
            expected[name] = {"file": file, "evaluate": scores, "predict": predictions}
        written.write(json.dumps(expected) + "\n")


def outputs(model, file):
    """What each of a model's methods gives for the rows of a file."""
    readers = {".npy": np.load, ".npz": sparse.load_npz, ".parquet": pd.read_parquet}
    if isinstance(model, AspectExtractor):
        return {"predict": model.predict(pd.read_csv(file)).to_numpy().tolist()}
    if file.endswith(".png"):
        rows = [file]
    elif read := readers.get(Path(file).suffix):
        rows = read(file)
    else:
        rows = with_image_features(skewfit.load(file, like=model), model.schema_.backbone).X
    methods = ("predict", "decision_function", "predict_proba")
    return {name: getattr(model, name)(rows).tolist() for name in methods if hasattr(model, name)}


def write_models(make):
    listing = "expected.json" if make is models else f"expected-{make.__name__}.json"
    expected = {}
    with Path(listing).open("x") as written:
        for name, model, like, file in make():
            if like:
                model.schema_ = schema_of(like)
            skewfit.save_model(model, f"{name}.skewfit")
            expected[name] = {"file": file, "outputs": outputs(model, file)}
        written.write(json.dumps(expected) + "\n")


if __name__ == "__main__":
    folder = Path(__file__).with_name("fixtures") / f"v{VERSION}"
    folder.mkdir(exist_ok=True)
    with contextlib.chdir(folder):
        if sys.argv[1] == "commands":
            write_commands()
        else:
            write_models({"models": models, "variants": variants, "blends": blends}[sys.argv[1]])
