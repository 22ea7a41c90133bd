"""A small suite, run for real by DVC in a new workspace."""

import ast
import csv
import json
import re
import shutil
from itertools import chain
from pathlib import Path

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold

import skewfit
from skewfit.catalogue.demo import digit_collages

pytestmark = pytest.mark.slow

LIBRARY = Path(skewfit.__file__).parent


def shrink(params):
    study = params["multilabel"]
    study |= {"losses": ["pairwise", "reweighted"], "folds": 2}
    study["recipes"]["converged"] = {"linear": {"cv": 2}}
    del study["recipes"]["paper"]["mlp"]
    params["svm"] |= {"methods": ["single", "bagging", "tuned"], "sweep_k": [2]}
    params["svm"]["per_method"]["tuned"]["n_trials"] = 3
    params["aspects"]["search"]["n_trials"] = 3
    params["aspects"]["sweep"] |= {"k": [2], "trials_on_test": 5}
    params["aspects"]["own_lexicons"] = {"slang": "my slang.csv"}
    params["own_data"]["claims"]["model"] = "linear"
    params["images"]["losses"] = ["pairwise"]
    params["comparison"]["datasets"]["digit-pairs"]["most_rows"] = 150


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    return tmp_path_factory.mktemp("records")


@pytest.fixture(scope="module")
def workspace(tmp_path_factory, at, records):
    """Every study, up to date. A test that changes it takes `copy` instead."""
    workspace = at(tmp_path_factory.mktemp("work space"))
    workspace.run("skewfit", "init", ".")
    workspace.edit(shrink)
    (workspace / "my slang.csv").write_text("word,score\nsoggy,-1\nsilky,1\n")
    # A fork would hold the imports of earlier stages too.
    done = workspace.run("dvc", "repro", STAGE_RECORDS=str(records), SKEWFIT_FORK="0")
    assert "All the results are in" in done.stdout
    return workspace


@pytest.fixture
def copy(workspace, tmp_path):
    return workspace.copy(tmp_path)


@pytest.fixture(scope="module")
def processes(workspace, records):
    """What each stage of that run imported and opened, as site/sitecustomize.py saw it."""
    return [json.loads(file.read_text()) for file in records.glob("*.json")]


def own_library(workspace):
    """Put a copy of the library in place of the link, so that a test can edit it."""
    (workspace / "src/skewfit").unlink()
    copy = shutil.copytree(LIBRARY, workspace.folder.parent / "skewfit")
    (workspace / "src/skewfit").symlink_to(copy)
    return copy


def table(workspace, name):
    with (workspace / "reports" / name).open() as file:
        return list(csv.DictReader(file))


def test_a_second_run_does_nothing(workspace):
    assert not workspace.stale()
    assert not workspace.repro()


def test_a_digest_lists_every_file_of_ours_that_its_stages_used(workspace, processes):
    homes = {LIBRARY.resolve(): "src/skewfit", (workspace / "stages").resolve(): "stages"}
    seen = set()
    for process in processes:
        opened = [file for file in process["opened"] if "__pycache__" not in file]
        paths = [Path(file) for file in (*process["modules"].values(), *opened) if file]
        used = {
            f"{name}/{path.relative_to(home).as_posix()}"
            for home, name in homes.items()
            for path in paths
            if path.is_relative_to(home) and path.is_file()
        }
        digest = workspace / "data/processed/code" / process["words"][0].removeprefix("stages.")
        assert used <= {line.split()[1] for line in digest.read_text().splitlines()}
        seen |= used
    assert {
        "src/skewfit/report/parts.jinja",
        "stages/index.jinja",
        "src/skewfit/catalogue/catalogue.yaml",
    } <= seen
    assert {
        "src/skewfit/models/tabular/scorers.py",
        "src/skewfit/models/networks/images.py",
    } <= seen


@pytest.mark.parametrize(
    ("step", "library"),
    [
        ("stages.validate", "pandas"),
        ("stages.index", "pandas"),
        ("stages.data", "torch"),
        ("stages.multilabel.evaluate evaluate", "torch"),
        ("stages.svm", "torch"),
        ("stages.aspects", "torch"),
        ("report", "sklearn"),
    ],
)
def test_a_step_does_not_wait_for_a_library_that_it_has_no_use_for(processes, step, library):
    loaded = [library in run["modules"] for run in processes if step in " ".join(run["words"])]
    assert loaded
    assert not any(loaded)


def test_new_comments_and_formatting_in_every_file_rerun_nothing(copy):
    for file in (*own_library(copy).rglob("*.py"), *(copy / "stages").rglob("*.py")):
        code = ast.unparse(ast.parse(file.read_bytes()))
        file.write_text(f'"""Another docstring."""\n{code}  # A comment.\n', encoding="utf-8")
    assert copy.repro() == {"code"}
    assert not copy.stale()


def test_a_change_to_the_library_retrains_only_the_studies_that_use_it(copy):
    library = own_library(copy)
    for module in ("svm/estimator.py", "report/table.py"):
        with (library / module).open("a") as file:
            file.write("CHANGED = True\n")
    assert copy.repro("code") == {"code"}
    stale = {stage.partition("@")[0] for stage in copy.stale()}
    assert {"svm_train", "svm_subproblems", "svm_evaluate", "multilabel_report"} <= stale
    assert {"comparison_named", "own_fit"} <= stale  # The SVM is a candidate of the default model.
    others = {stage for stage in stale if not stage.startswith(("svm_", "comparison_", "own_"))}
    assert all(stage.endswith(("report", "provenance", "index")) for stage in others)


def test_table_3_is_what_scikit_learn_makes_of_the_stored_models(workspace):
    X, y = digit_collages(2, 0.65)
    folder = workspace / "data/processed/models/digit-pairs/pairwise"

    def held_out(run):
        models = (skewfit.load_model(folder / f"{run}-fold{fold}.skewfit") for fold in range(2))
        folds = KFold(2, shuffle=True, random_state=0).split(X)
        return np.mean(
            [
                roc_auc_score(y[test], model.decision_function(X[test]), average="micro")
                for model, (_, test) in zip(models, folds, strict=True)
            ]
        )

    row = table(workspace, "multilabel/table3.csv")[0]
    assert float(row["converged_linear"]) == pytest.approx(held_out("converged-linear"), abs=1e-6)
    best = max(held_out(f"paper-linear-{decay}") for decay in (0.001, 0.1))
    assert float(row["paper_linear"]) == pytest.approx(best, abs=1e-6)


def test_table_5_is_what_the_library_gives_from_the_raw_files(workspace):
    raw = workspace / "data/raw/reviews/fetched"
    train, test = (skewfit.load(raw / f"reviews-{part}.xml") for part in ("train", "test"))
    model = skewfit.AspectSentimentClassifier(
        lexicons=["vader", workspace / "my slang.csv"], n_subproblems=3, n_trials=3, random_state=0
    )
    accuracy = model.fit(train.X, train.y).score(test.X, test.y)
    rows = {row["name"]: float(row["accuracy"]) for row in table(workspace, "aspects/table5.csv")}
    assert rows["subproblem SVMs"] == pytest.approx(100 * accuracy, abs=1e-3)
    (found,) = table(workspace, "aspects/extraction.csv")
    f1 = skewfit.AspectExtractor().fit(train).score(test)
    assert float(found["joint_f1"]) < float(found["term_f1"]) == pytest.approx(100 * f1, abs=1e-3)
    swept = table(workspace, "aspects/against_k.csv")[0]
    assert 100 * float(swept["accuracy"]) == pytest.approx(rows["single SVM"], abs=1e-3)
    assert (
        "model-written and model-labelled" in (workspace / "reports/aspects/README.md").read_text()
    )


def test_the_reports_are_whole_and_say_what_is_demo_data(workspace):
    for study, names in {
        "multilabel": ["README", "table2", "table3", "table6", "scores"],
        "svm": ["README", "table1", "table2", "table3", "bounds", "subproblems"],
        "aspects": ["README", "table4", "table5", "costs", "against_k", "subproblems"],
        "images": ["README", "table4", "small", "choices"],
        "comparison": ["README", "labels"],
    }.items():
        for name in names:
            assert "Demo data" in (workspace / "reports" / study / f"{name}.md").read_text()
    (pictures,) = table(workspace, "images/small.csv")
    assert float(pictures["pairwise_low"]) > float(pictures["prior"]) + 0.1
    ours, *peers = table(workspace, "comparison/labels.csv")
    assert float(ours["micro_auc"]) > max(float(peer["micro_auc"]) for peer in peers) - 0.02
    accuracy = table(workspace, "svm/table2.csv")[0]
    assert all(float(accuracy[method]) > 95 for method in ("single", "subproblems", "tuned"))
    for row in table(workspace, "multilabel/table6.csv"):
        terms = sum(float(row[term]) for term in ("empirical", "complexity", "confidence"))
        assert float(row["bound"]) == pytest.approx(terms, rel=1e-4)


def test_every_study_has_validation_scores_for_a_sweep_to_rank_by(workspace):
    for study in ("multilabel", "aspects", "images", "comparison"):
        test, validation = (
            json.loads((workspace / f"reports/metrics/{study}{ending}.json").read_text())
            for ending in ("", "-validation")
        )
        for dataset, scores in validation.items():
            assert scores
            assert all(0 < abs(scores[run] - test[dataset][run]) < 0.15 for run in scores)


def test_dvc_shows_the_metrics_and_plots(workspace):
    assert "converged-linear-pairwise" in workspace.run("dvc", "metrics", "show", "--json").stdout
    plots = json.loads(workspace.run("dvc", "plots", "show", "--json").stdout)
    assert not plots.get("errors")
    assert len(plots["data"]) == 7


def test_a_setting_or_a_users_lexicon_makes_only_its_own_stages_stale(copy):
    def change(params):
        params["multilabel"]["per_loss"]["reweighted"] = {"base": "hinge"}
        params["multilabel"]["per_dataset"]["yeast"] = {"converged": {"linear": {"cv": 3}}}
        params["svm"]["per_method"]["tuned"]["n_trials"] = 2

    copy.edit(change)
    copy.replace("my slang.csv", "soggy", "lumpy")
    assert copy.stale() - {"validate", "index"} == {
        "multilabel_train@digit-pairs-reweighted",
        "svm_train@digits-tuned",
        "aspects_own_lexicon@slang",
    }


def test_every_key_that_reaches_a_stage_misses_the_run_cache_when_it_changes(copy):
    found = json.loads(copy.run("python", Path(__file__).with_name("cache_misses.py")).stdout)
    assert found["images.plan.recipe.size"]
    assert [key for key, missed in found.items() if not all(missed.values())] == []
    # What no stage reads changes no result, picks the stages to run, or is for one that is off.
    unread = re.compile(
        r"n_jobs|dask_scheduler|studies|(sweep|flows)\..*"
        r"|.*\.(datasets|models|validated|multiple_encoders|extra_data|label_sets)"
        r"|multilabel\.per_(loss\.univariate|dataset\.(?!digit-pairs)).*"
        r"|svm\.per_(method\.(adaboost|tpe|grid)|dataset\.(?!digits)).*"
        r"|aspects\.per_(model\.(?!lexicons)|encoder).*|images\.per_backbone.*"
    )
    assert [key for key, missed in found.items() if not missed and not unread.fullmatch(key)] == []


def test_a_data_sets_entry_and_an_ensembles_size_reach_all_the_stages_that_use_them(copy):
    def change(params):
        params["multilabel"]["per_dataset"]["digit-pairs"] = {"converged": {"linear": {"cv": 3}}}
        params["svm"]["per_method"]["bagging"]["n_estimators"] = 2

    copy.edit(change)
    assert copy.stale() - {"validate", "index"} == {
        "multilabel_train@digit-pairs-pairwise",
        "multilabel_train@digit-pairs-reweighted",
        "svm_train@digits-bagging",
        "svm_report",  # It states the size of an ensemble.
    }


def test_the_fixed_setting_leaves_a_tuned_method_fresh(copy):
    copy.edit(lambda params: params["svm"]["fixed"].update(C=7))
    assert copy.repro("svm_train@digits-single", "svm_train@digits-tuned") == {
        "validate",
        "svm_fixed",
        "svm_train@digits-single",
    }


def test_another_k_leaves_the_baselines_fresh(copy):
    copy.edit(lambda params: params["svm"].update(sweep_k=[3]))
    assert copy.repro("svm_cluster") == {"validate", "svm_cluster@digits"}
    stale = copy.stale()
    assert "svm_subproblems@digits" in stale
    assert not any(stage.startswith("svm_train") for stage in stale)


def test_a_misspelt_key_stops_the_run_before_any_work(copy):
    params = (copy / "params.yaml").read_bytes()
    copy.edit(lambda params: params["multilabel"].update(fold=5, delta=0.1))
    done = copy.run("dvc", "repro", expect=255)
    assert "Did you mean 'folds'?" in done.stderr
    assert "Traceback" not in done.stderr
    assert done.stdout.count("Running stage") == 1
    (copy / "params.yaml").write_bytes(params)
    assert not copy.repro()


def test_the_same_seed_gives_the_same_models_on_more_processes_and_on_a_cluster(copy, dask):
    files = sorted((copy / "data/processed/models/digit-pairs/pairwise").iterdir())
    before = [path.read_bytes() for path in files]
    again = ("python", "-m", "stages.multilabel.train", "digit-pairs", "pairwise")
    shutil.rmtree(files[0].parent)
    copy.edit(lambda params: params.update(n_jobs=2))
    copy.run(*again)
    assert [path.read_bytes() for path in files] == before
    shutil.rmtree(files[0].parent)
    copy.edit(lambda params: params.update(n_jobs=1, dask_scheduler=dask.address))
    with copy.background(*again) as remote:
        assert dask.kill_a_busy_worker()
        assert remote.wait() == 0
    assert [path.read_bytes() for path in files] == before


def test_forks_of_one_process_give_the_same_models_as_separate_processes(copy):
    folders = ("digit-pairs/pairwise", "digits/single", "digit-pictures")
    files = [f for d in folders for f in (copy / "data/processed/models" / d).glob("*.skewfit")]
    before = [path.read_bytes() for path in files]
    stages = {"multilabel_train@digit-pairs-pairwise", "svm_train@digits-single"}
    stages.add("images_train@digit-pictures-small-pairwise")
    assert copy.repro("--force", "--single-item", *stages) == stages
    assert [path.read_bytes() for path in files] == before


def test_the_page_is_whole_needs_no_other_file_and_fits_a_phone(workspace, browser, tmp_path):
    browser.get(Path(shutil.copy(workspace / "reports/index.html", tmp_path)).as_uri())
    found = browser.execute_script(
        """return {
            first: document.querySelector("h2").textContent,
            tables: document.querySelectorAll("table").length,
            pictures: [...document.images].filter(image => image.naturalWidth > 300).length,
            requests: performance.getEntriesByType("resource").length,
            dead: [...document.querySelectorAll("a[href^='#']")]
                .filter(link => !document.querySelector(link.hash)).length,
            headlines: document.querySelectorAll("#headlines h3 + p > strong").length,
            papers: document.querySelectorAll("h2 + p a[href^='https:']").length,
            warnings: document.querySelectorAll("#partial").length,
            cell: document.querySelector("#svm-table2 td.number").textContent,
        }"""
    )
    assert found == {
        "first": "In short",
        "tables": len(list((workspace / "reports").glob("*/*.tex"))),
        "pictures": len(list((workspace / "reports").glob("*/*.png"))),
        "requests": 0,
        "dead": 0,
        "headlines": 5,
        "papers": 4,
        "warnings": 0,
        "cell": f"{float(table(workspace, 'svm/table2.csv')[0]['single']):.2f}",
    }
    phone = {"width": 375, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 375
    faults = browser.execute_script(
        """const edges = element => element.getBoundingClientRect();
        const fits = element => edges(element).left >= 0 && edges(element).right <= innerWidth;
        const faults = [...document.images].filter(image => !fits(image)).map(image => image.alt);
        for (const box of document.querySelectorAll("details[open] .wide")) {
            const name = box.parentElement.id;
            const hasCue = getComputedStyle(box, "::before").height != "0px";
            if (hasCue != box.scrollWidth > box.clientWidth) faults.push(`${name}: the cue`);
            if (!fits(box.querySelector("td.number"))) faults.push(`${name}: no number`);
            box.scrollLeft = box.scrollWidth;
            if (!fits(box.querySelector("td"))) faults.push(`${name}: no label`);
        }
        return faults"""
    )
    assert faults == []


def test_titles_name_the_content_and_notes_explain_only_what_is_there(workspace):
    studies = [json.loads(f.read_text()) for f in (workspace / "reports").glob("*/contents.json")]
    tables = [table for study in studies for table in study["tables"]]
    titles = [table["title"] for table in tables]
    titles += [caption for study in studies for caption in study["figures"].values()]
    assert len(set(titles)) == len(titles)
    assert not [title for title in titles if title.startswith(("Table", "Figure"))]
    for table in tables:
        shown = " ".join([*table["headers"], *chain(*table["cells"])])
        assert [
            name for name in re.findall(r"\*\*(.+?)\*\*", table["notes"]) if name not in shown
        ] == []


def test_the_baselines_of_the_headlines_match_scikit_learn(workspace):
    X, y = digit_collages(2, 0.65)
    priors = [
        roc_auc_score(y[test], np.tile(y[train].mean(axis=0), (len(test), 1)), average="micro")
        for train, test in KFold(2, shuffle=True, random_state=0).split(X)
    ]
    raw = workspace / "data/raw/digits/fetched"
    train, test = (skewfit.load(raw / name) for name in ("digits", "digits.t"))
    majority = DummyClassifier().fit(train.X, train.y).score(test.X, test.y)
    page = (workspace / "reports/index.html").read_text()
    assert f"against {np.mean(priors):.3f} for ranking" in page
    assert f"{majority:.1%} for always guessing" in page
