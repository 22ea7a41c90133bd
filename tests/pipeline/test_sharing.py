"""DVC's experiments and remotes."""

import csv
import json

import pytest

import skewfit

pytestmark = pytest.mark.slow


def test_dvc_experiments_run_queue_and_compare(small):
    small.run(
        "dvc", "exp", "run", "svm_report", "--queue", "-S", "svm.fixed.gamma=30", "-n", "queued"
    )
    small.run("dvc", "exp", "run", "--run-all")
    small.replace("stages/svm/report.py", "Context-aware SVMs", "Edited SVMs")
    small.run("dvc", "exp", "run", "svm_report", "-S", "svm.delta=0.25", "-n", "direct")
    assert "# Edited SVMs" in (small / "reports/svm/README.md").read_text()
    shown = csv.DictReader(small.run("dvc", "exp", "show", "--csv").stdout.splitlines())
    rows = {row["Experiment"]: row for row in shown if row["Experiment"]}
    assert (rows["queued"]["svm.fixed.gamma"], rows["direct"]["svm.delta"]) == ("30", "0.25")
    assert float(rows["queued"]["wine.single"]) < 0.5 < float(rows["direct"]["wine.single"])
    changes = json.loads(small.run("dvc", "metrics", "diff", "HEAD", "queued", "--json").stdout)
    assert changes["reports/metrics/svm.json"]["wine.single"]["diff"] < -0.4


def test_after_a_push_a_second_clone_retrains_nothing(small, at, tmp_path):
    small.run("dvc", "remote", "add", "--default", "shelf", tmp_path / "remote")
    small.run("git", "commit", "--all", "--message", "Add a remote")
    small.run("dvc", "push", "--with-deps", "index")
    small.run("git", "clone", ".", tmp_path / "clone")
    clone = at(tmp_path / "clone")
    (clone / "src/skewfit").unlink()
    (clone / "src/skewfit").symlink_to(tmp_path / "on another machine")
    clone.run("skewfit", "init", ".", "--update")
    clone.run("dvc", "pull", "--with-deps", "index")
    assert clone.repro("index") == {"own_links@wine"}
    assert (clone / "reports/index.html").read_bytes() == (
        small / "reports/index.html"
    ).read_bytes()
    assert (
        len(skewfit.load_model(clone / "data/processed/models/wine/single/model.skewfit").classes_)
        == 3
    )
