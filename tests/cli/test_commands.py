import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import dump_svmlight_file, load_iris, make_multilabel_classification
from sklearn.metrics import accuracy_score, f1_score, roc_auc_score

import skewfit
from skewfit.catalogue.sources import obtain
from skewfit.io import reading

QUICK = ("--model", "svm", "--set", "n_trials=2")

pytestmark = pytest.mark.filterwarnings("ignore::skewfit.errors.DataWarning")


def frame_of(printed):
    return pd.read_csv(io.StringIO(printed.out), dtype={"id": str}, keep_default_na=False)


def flowers():
    iris = load_iris(as_frame=True)
    return iris.data.assign(species=iris.target_names[iris.target])


@pytest.mark.slow
def test_documents_are_tagged_from_a_csv(cli, tickets, monkeypatch):
    tickets[:150].to_csv("tickets.csv", index=False)
    said = cli("fit", "tickets.csv").out
    for words in ("is CSV: multi-label, with 150 rows", "TF-IDF: body", "id: id", "baseline"):
        assert words in said
    new = tickets[150:][::-1]
    new[["age", "body", "id", "channel"]].rename(columns=str.upper).to_csv(
        "new.csv", sep=";", index=False
    )
    whole = cli("predict", "tickets.skewfit", "new.csv")
    predicted = pd.read_csv(io.StringIO(whole.out), dtype={"ID": str}, keep_default_na=False)
    assert list(predicted) == ["ID", "prediction", "'=1+1", "billing", "login"]
    assert predicted["ID"].tolist() == new["id"].tolist()
    assert not predicted["prediction"].str.startswith("=").any()
    assert roc_auc_score(new["tags"].str.contains("login"), predicted["login"]) > 0.99

    monkeypatch.setattr(reading, "BLOCK_ROWS", 7)
    cli("predict", "tickets.skewfit", "new.csv", "-o", "out/blocks.csv")
    assert Path("out/blocks.csv").read_text() == whole.out
    cli("predict", "tickets.skewfit", "new.csv", "-o", "blocks.parquet")
    np.testing.assert_allclose(pd.read_parquet("blocks.parquet")["login"], predicted["login"], 1e-6)


@pytest.mark.slow
def test_label_scores_are_scikit_learns_and_evaluate_repeats_them(cli, tickets):
    noisy = tickets.assign(tags=tickets["tags"].where(tickets.index % 4 > 0, "login"))
    noisy[:120].to_csv("train.csv", index=False)
    noisy[120:].to_parquet("test.parquet", index=False)
    fitted = json.loads(cli("fit", "train.csv", "--test", "test.parquet", "-o", "m", "--json").out)
    model, train = skewfit.load_model("m"), skewfit.load("train.csv")
    test = skewfit.load("test.parquet", like=model)
    scores, predicted = model.decision_function(test.X), model.predict(test.X)
    prior = np.tile(train.y.mean(axis=0), (80, 1))
    assert fitted["micro_auc"] == pytest.approx(roc_auc_score(test.y, scores, average="micro"))
    assert fitted["baseline"]["micro_auc"] == pytest.approx(
        roc_auc_score(test.y, prior, average="micro")
    )
    for average in ("micro", "macro"):
        assert fitted[f"{average}_f1"] == pytest.approx(
            f1_score(test.y, predicted, average=average)
        )
    assert (fitted["rows"], fitted["labels"], fitted["tau"]) == (
        120,
        3,
        pytest.approx(train.y.mean()),
    )
    again = json.loads(cli("evaluate", "m", "test.parquet", "--json").out)
    for key in ("micro_auc", "intervals", "baseline"):
        assert again[key] == fitted[key]
    assert all(low < fitted[name] < high for name, (low, high) in fitted["intervals"].items())


def test_class_scores_are_scikit_learns_and_an_unseen_class_is_an_error(cli):
    flowers()[::2].to_csv("train.csv", index=False)
    test = flowers()[1::2].copy()
    test.iloc[:3, -1] = "daisy"
    test.to_csv("test.csv", index=False)
    fitted = json.loads(cli("fit", "train.csv", "--test", "test.csv", "--json", *QUICK).out)
    predicted = frame_of(cli("predict", "train.skewfit", "test.csv"))["prediction"]
    assert fitted["accuracy"] == pytest.approx(accuracy_score(test["species"], predicted))
    assert fitted["macro_f1"] == pytest.approx(
        f1_score(test["species"], predicted, average="macro")
    )
    assert fitted["baseline"]["accuracy"] == pytest.approx(22 / 75)
    low, high = fitted["intervals"]["accuracy"]
    spread = np.sqrt(fitted["accuracy"] * (1 - fitted["accuracy"]) / 75)
    assert high - low == pytest.approx(2 * 1.96 * spread, rel=0.2)


@pytest.mark.slow
def test_nothing_is_learnt_from_the_held_out_rows(cli, monkeypatch):
    rng, seen, fit = np.random.default_rng(0), [], skewfit.TableEncoder.fit_transform
    body = [f"word{row} word{row} twin{row // 2} and the rest" for row in range(200)]
    pd.DataFrame({"body": body, "label": rng.integers(2, size=200)}).to_csv(
        "noise.csv", index=False
    )

    def watched(encoder, X):
        seen.append((features := fit(encoder, X)).shape)
        return features

    monkeypatch.setattr(skewfit.TableEncoder, "fit_transform", watched)
    fitted = json.loads(cli("fit", "noise.csv", "--json").out)
    assert fitted["intervals"]["micro_auc"][0] < 0.5
    (rows, terms), (all_rows, all_terms) = seen
    assert (rows, all_rows, fitted["test_rows"]) == (160, 200, 40)
    assert terms < all_terms == fitted["features"]


def test_one_row_of_a_class_is_enough(cli):
    flowers()[:101].to_csv("rare.csv", index=False)
    assert "AutoClassifier of SVM" in cli("fit", "rare.csv", *QUICK).out
    assert len(skewfit.load_model("rare.skewfit").classes_) == 3


def test_libsvms_index_base_is_stored_with_the_model(cli):
    Path("train").write_text("-1 0:1 2:1\n+1 1:1 2:1\n" * 10)
    Path("new").write_text("1:1 2:1 9:4\n0 1:1\n")
    cli("fit", "train", "--model", "linear")
    with pytest.warns(UserWarning, match="ignored 1 column"):
        assert frame_of(cli("predict", "train.skewfit", "new"))["prediction"].tolist() == [1, 1]


@pytest.mark.slow
def test_arff_rows_may_have_unknown_labels_or_come_as_csv(cli):
    declared = ("name string", "c {u,v}", "x real", "k {p,q}")
    header = "@relation r\n" + "".join(f"@attribute {each}\n" for each in declared) + "@data\n"
    Path("x.arff").write_text(header + "a,u,1,p\nb,v,2,q\n" * 10)
    Path("new.arff").write_text(header + "'one, 1',v,?,?\n{0 two,2 1,3 ?}\n")
    Path("new.csv").write_text('x,name,c\n,"one, 1",v\n1,two,u\n')
    cli("fit", "x.arff", *QUICK)
    for name in ("new.arff", "new.csv"):
        predicted = frame_of(cli("predict", "x.skewfit", name))
        assert predicted[["name", "prediction"]].to_numpy().tolist() == [
            ["one, 1", "q"],
            ["two", "p"],
        ]


def test_a_model_from_python_is_used_by_its_column_names_or_else_by_position(cli):
    X, y = make_multilabel_classification(60, 5, n_classes=3, random_state=0)
    frame = pd.DataFrame(X, columns=list("abcde"))
    dump_svmlight_file(X, y, "rows.svm", multilabel=True)
    frame.to_csv("rows.csv", index=False)
    frame[list("edcba")].join(pd.DataFrame(y, columns=list("xyz"))).to_csv("named.csv", index=False)
    for rows, files in ((X, ["rows.svm", "rows.csv"]), (frame, ["named.csv"])):
        model = skewfit.MicroAUCClassifier(weight_decay=0.1).fit(rows, y)
        skewfit.save_model(model, "m")
        for file in files:
            predicted = frame_of(cli("predict", "m", file)).iloc[:, 1:]
            np.testing.assert_allclose(predicted, model.predict_proba(rows), rtol=1e-5)
        scored = json.loads(cli("evaluate", "m", files[0], "--json").out)
        assert scored["micro_auc"] == pytest.approx(model.score(rows, y))
    skewfit.save_model(model.fit(X[:, :4], y), "m")
    assert "does not have the model's 4" in cli("predict", "m", "rows.csv", expect=2).err


@pytest.mark.slow
def test_aspect_sentiment_is_fitted_predicted_and_explained(cli):
    obtain("reviews", Path())
    fitted = json.loads(cli("fit", "reviews-train.xml", "-o", "m", "--json", *QUICK).out)
    assert fitted["task"] == "aspects"
    assert fitted["accuracy"] > fitted["baseline"]["accuracy"]
    text = "The soup was wonderful, but the waiter was terrible."
    pd.DataFrame({"id": ["b", "a"], "text": text, "aspect": ["waiter", "soup"]}).to_csv("new.csv")
    predicted = frame_of(cli("predict", "m", "new.csv"))
    assert predicted[["id", "prediction"]].to_numpy().tolist() == [
        ["b", "negative"],
        ["a", "positive"],
    ]
    lines = cli("explain", "m", "--text", text, "--aspect", "waiter").out.splitlines()
    assert lines[0] == "waiter: negative"
    assert max(lines, key=lambda line: line.count("+")).split()[0] == "terrible"
    assert "not in its text" in cli("explain", "m", "--text", text, "--aspect", "tea", expect=2).err


@pytest.fixture
def backbone():
    transformers = pytest.importorskip("transformers")
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16], depths=[1])
    transformers.ResNetModel(config).save_pretrained("backbone")
    Path("backbone/preprocessor_config.json").write_text("{}")


def paint(folder, colour, count):
    Path(folder).mkdir(parents=True)
    for number, shade in enumerate(np.random.default_rng(count).integers(50, size=(count, 3))):
        Image.new("RGB", (9, 9), tuple((colour + shade).tolist())).save(f"{folder}/{number}.png")


@pytest.mark.slow
def test_a_folder_of_defects_has_classes_and_keeps_a_goal_as_in_python(cli, backbone):
    for name, count in (("train", 60), ("new", 20)):
        paint(f"{name}/ok", (0, 200, 0), count)
        paint(f"{name}/defect", (200, 0, 0), count // 4)
    words = ("fit", "train", "--backbone", "backbone", "--json")
    fitted = json.loads(cli(*words, "--test", "new", "--min-recall", 0.7, "--report", "p.html").out)
    assert (fitted["positive_class"], fitted["precision"]) == ("defect", 1)
    assert fitted["decision"]["promised"] >= 0.7
    predicted = frame_of(cli("predict", "train.skewfit", "new"))
    assert set(predicted["prediction"]) == {"ok", "defect"}
    assert "two-class images" in Path("p.html").read_text()

    train = skewfit.load("train")
    model = skewfit.AutoClassifier(min_recall=0.7)
    model.fit(skewfit.image_features(train.X, "backbone"), train.y)
    expected = model.predict_proba(skewfit.image_features(predicted["image"], "backbone"))
    np.testing.assert_allclose(predicted[["defect", "ok"]], expected, atol=1e-5)
    assert "micro_f1" in json.loads(cli(*words, "--task", "multilabel", "--test", "new").out)


@pytest.mark.slow
def test_images_are_checked_fitted_and_predicted(cli, backbone):
    paint("photos/red", (200, 0, 0), 8)
    paint("photos/blue", (0, 0, 200), 8)
    Path("photos/red/bad.png").write_text("not a picture")
    words = ("fit", "photos", "--backbone", "backbone", "--json")
    assert "bad.png: it is not an image" in cli(*words, expect=2).err
    fitted = json.loads(cli(*words, "--skip-broken").out)
    assert (fitted["task"], fitted["rows"], fitted["micro_auc"]) == ("images", 16, 1)
    predicted = frame_of(cli("predict", "photos.skewfit", "photos", "--skip-broken"))
    assert [Path(image).parent.name for image in predicted["image"]] == [*predicted["prediction"]]
    assert frame_of(cli("predict", "photos.skewfit", "photos/red/1.png"))["prediction"][0] == "red"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["fit", "x.csv", "-o", "x.csv"], "also an input"),
        (["fit", "x.csv", "-o", "notes.txt"], "is not a model, so it is not replaced"),
        (["fit", "x.csv", "-o", "notes.txt/m"], "cannot be written"),
        (["fit", "x.csv", "-o", "."], "is a folder"),
        (["fit", "x.csv", "--model", "svm", "--set", "ntrials=1"], "Did you mean 'n_trials'"),
        (["fit", "x.csv", "--set", "n_trials=1"], "It is one for --model svm"),
        (["fit", "x.csv", "--set", "text=a"], "Use --text"),
        (
            ["fit", "x.csv", "--model", "svm", "--set", "n_trials=-1"],
            "'n_trials' parameter of ContextSVC must",
        ),
        (["fit", "x.csv", "--task", "multilabel", "--model", "svm"], "one class a row"),
        (["fit", "x.csv", "--test", "gone.csv"], "gone.csv does not exist"),
        (["fit", "alike.csv"], "only one class"),
        (["fit", "prices.csv", "--labels", "price"], "holds ids or measurements"),
        (["fit", "wide.svm"], "beyond the limit of 10,000,000 features"),
        (["predict", "x.csv", "x.csv"], "x.csv is not a skewfit model"),
        (["evaluate", "gone", "x.csv"], "gone does not exist"),
    ],
)
def test_bad_input_gets_one_message_and_changes_no_file(cli, words, message):
    flowers().to_csv("x.csv", index=False)
    flowers()[:50].to_csv("alike.csv", index=False)
    flowers().assign(price=np.arange(150) / 7).to_csv("prices.csv", index=False)
    Path("wide.svm").write_text("1 1:1\n2 10000001:1\n" * 5)
    Path("notes.txt").write_text("mine")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in cli(*words, expect=2).err.splitlines()[-1]
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_fault_in_a_late_block_leaves_the_earlier_predictions_whole(cli, monkeypatch):
    flowers().to_csv("x.csv", index=False)
    cli("fit", "x.csv", *QUICK)
    cli("predict", "x.skewfit", "x.csv", "-o", "out.csv")
    before = Path("out.csv").read_bytes()
    Path("x.csv").write_text(Path("x.csv").read_text() + "1,2,tall,4,setosa\n")
    monkeypatch.setattr(reading, "BLOCK_ROWS", 50)
    assert "line 152" in cli("predict", "x.skewfit", "x.csv", "-o", "out.csv", expect=2).err
    assert Path("out.csv").read_bytes() == before
    assert (
        "not an aspect-sentiment model"
        in cli("explain", "x.skewfit", "--text", "a", "--aspect", "a", expect=2).err
    )


@pytest.mark.slow
def test_the_installed_command_keeps_json_and_warnings_apart():
    flowers().assign(species=flowers()["species"].drop(0)).to_csv("x.csv", index=False)
    command = [Path(sys.executable).with_name("skewfit"), "fit", "x.csv", "--json", *QUICK]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["task"] == "multiclass"
    assert done.stderr.count("warning: x.csv: left out 1 row") == 1


@pytest.mark.parametrize("command", ["stats", "fit", "evaluate", "predict", "explain", "init"])
def test_help_has_an_example(cli, command):
    assert f"    skewfit {command} " in cli(command, "--help").out


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("Music.arff", [592, 71, 6]),
        ("yeast_train.svm", [1500, 103, 14]),
        ("yeast_test.svm", [917, 103, 14]),
        ("delicious_test.txt", [3185, 500, 983]),
    ],
)
@pytest.mark.slow
def test_the_real_samples(cli, mirror, name, sizes):
    found = json.loads(cli("stats", mirror / "formats" / name, "--json").out)
    assert [found[key] for key in ("rows", "features", "labels")] == sizes


@pytest.mark.slow
def test_fit_says_from_what_probability_it_predicts_a_rare_class(cli):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(900, 2)), columns=["amount", "age"])
    is_fraud = frame["amount"] + rng.logistic(size=900) > 3
    frame.assign(label=np.where(is_fraud, "fraud", "honest")).to_csv("x.csv", index=False)
    said = cli("fit", "x.csv").out
    cut = float(said.partition("It predicts 'fraud' from a probability of ")[2].split(".\n")[0])
    predicted = frame_of(cli("predict", "x.skewfit", "x.csv"))
    flagged = predicted["prediction"] == "fraud"
    assert (
        predicted["fraud"][~flagged].max() - 0.005 < cut < predicted["fraud"][flagged].min() + 0.005
    )
    assert cut < 0.4
