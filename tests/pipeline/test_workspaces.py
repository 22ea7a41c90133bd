"""`skewfit init`, from a checkout and from a wheel, and the update of an older workspace."""

import compileall
import shutil
from functools import partial
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
FIRST_RELEASE = Path(__file__).parent / "fixtures/workspace-d71a63e.tar.gz"
ASKS_FOR_HELP = """
import atexit, runpy, sys
atexit.register(lambda: print({"torch", "prefect", "hyperopt", "numpy"} & {*sys.modules}))
module = sys.argv.pop(1)
if module == "flows":
    runpy.run_module(module, run_name="__main__")
else:
    __import__(module).cli.main()
"""


def pipeline_files(folder):
    paths = [folder / "dvc.yaml", *folder.glob("stages/**/*"), *folder.glob("flows/**/*")]
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in paths
        if path.is_file() and "__pycache__" not in path.parts
    }


@pytest.fixture
def old(at, tmp_path):
    """A workspace of the first release that has been run, in a subfolder of its repository."""
    old = at(tmp_path / "study")
    shutil.unpack_archive(FIRST_RELEASE, old.folder, filter="data")
    old.replace("params.yaml", "seed: 0", "seed: 7  # Mine.")
    (old / ".gitignore").write_text("__pycache__/\n")
    at(tmp_path).run("git", "init")
    commit(old)
    compileall.compile_dir(old / "stages", quiet=1)
    return old


@pytest.fixture
def update(old, cli):
    return partial(cli, "init", old.folder, "--update")


def commit(workspace):
    workspace.run("git", "add", "--all")
    workspace.run("git", "commit", "--message", "Mine")


@pytest.mark.parametrize("words", ["skewfit.cli --help", "skewfit.cli fit --help", "flows --help"])
def test_importing_skewfit_or_asking_for_help_loads_nothing_heavy(at, words):
    said = at(ROOT).run("python", "-c", ASKS_FOR_HELP, *words.split()).stdout
    assert "usage:" in said.lower()
    assert said.splitlines()[-1] == "set()"


def test_init_keeps_a_users_changes_unless_forced(cli, tmp_path):
    cli("init", tmp_path / "study", "--suite", "paper")
    params, config = tmp_path / "study/params.yaml", tmp_path / "study/.dvc/config"
    assert params.read_bytes() == (ROOT / "suites/paper.yaml").read_bytes()
    params.write_text("seed: 7")
    config.write_text("[core]\n")

    refusal = cli("init", tmp_path / "study", expect=2).err
    assert "has its own params.yaml" in refusal
    assert params.read_text() == "seed: 7"

    cli("init", tmp_path / "study", "--force")
    assert params.read_bytes() == (ROOT / "params.yaml").read_bytes()
    assert config.read_text() == "[core]\n"


def test_update_keeps_the_params_and_replaces_only_what_git_can_restore(at, cli, tmp_path):
    study = at(tmp_path)
    cli("init", tmp_path)
    (study / "params.yaml").write_text("seed: 7")
    (study / "stages/common.py").write_text("# mine")
    assert "stages/common.py" in cli("init", tmp_path, "--update", expect=2).err
    study.run("git", "commit", "--all", "--message", "Mine")
    cli("init", tmp_path, "--update")
    assert (study / "stages/common.py").read_bytes() == (ROOT / "stages/common.py").read_bytes()
    assert (study / "params.yaml").read_text() == "seed: 7"


def test_a_workspace_of_the_first_release_updates_and_runs_with_its_own_params(old, update):
    params = (old / "params.yaml").read_bytes()
    (old / "stages/svm/mine.py").write_text("# Not committed.")
    update()
    assert (old / "params.yaml").read_bytes() == params
    expected = pipeline_files(ROOT) | {"stages/svm/mine.py": b"# Not committed."}
    assert pipeline_files(old.folder) == expected
    assert not (old / "stages/params").exists()

    (old / "stages/download.py").write_text("# Mine, under a name that is free now.")
    update()
    assert (old / "stages/download.py").exists()
    old.run("git", "init")  # DVC wants a repository's top.
    assert old.repro("aspects_download") == {"code", "validate", "aspects_download@reviews"}
    assert old.repro("comparison_report") == {"comparison_report"}  # Its params have no such key.


def test_a_workspace_of_the_second_layout_updates_and_runs_with_its_own_params(at, cli, tmp_path):
    study = at(tmp_path)
    shutil.unpack_archive(
        FIRST_RELEASE.with_name("workspace-15fa1ef.tar.gz"), tmp_path, filter="data"
    )
    study.replace("params.yaml", "seed: 0", "seed: 7  # Mine.")
    params = (study / "params.yaml").read_bytes()
    study.run("git", "init")
    commit(study)
    cli("init", tmp_path, "--update")
    assert (study / "params.yaml").read_bytes() == params
    assert pipeline_files(tmp_path) == pipeline_files(ROOT)
    assert "svm_prepare@digits" in study.repro("svm_prepare")


@pytest.mark.parametrize(
    ("name", "is_committed"),
    [("stages/params/svm.py", False), ("stages/svm/train.py", False), ("stages/data.py", True)],
    ids=["an edit to a file that goes", "an edit to a file that stays", "a name that is needed"],
)
def test_an_update_that_would_lose_a_users_work_changes_nothing(old, update, name, is_committed):
    (old / name).write_text("# Mine.")
    if is_committed:
        commit(old)
    before = pipeline_files(old.folder)
    assert f"has its own {name}." in update(expect=2).err
    assert pipeline_files(old.folder) == before
    update("--force")
    assert pipeline_files(old.folder) == pipeline_files(ROOT)


def test_a_users_file_in_the_old_params_package_stays_and_shadows_nothing(old, update):
    (old / "stages/params/mine.py").write_text("# Mine.")
    update()
    assert (old / "stages/params/mine.py").read_text() == "# Mine."
    old.run("python", "-c", "from stages.params import read_params")


def test_the_wheel_has_one_package_with_its_types_and_works_away_from_the_checkout(at, tmp_path):
    here = at(tmp_path)
    here.run("python", "-m", "build", "--wheel", "--no-isolation", "--outdir", ".", ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    shutil.unpack_archive(wheel, site := tmp_path / "site", "zip")
    assert [path.name for path in site.iterdir() if path.suffix != ".dist-info"] == ["skewfit"]
    tracked = at(ROOT).run("git", "ls-files", "src/skewfit").stdout.splitlines()
    assert "src/skewfit/py.typed" in tracked
    assert all((site / name.removeprefix("src/")).is_file() for name in tracked)

    here.run("skewfit", "init", "study", PYTHONPATH=str(site))
    assert (here / "study/src/skewfit").resolve() == site / "skewfit"
    assert pipeline_files(here / "study") == pipeline_files(ROOT)
    assert "validate" in at(here / "study").repro("validate", PYTHONPATH=str(site))
    digest = (here / "study/data/processed/code/validate").read_text()
    assert "src/skewfit/catalogue/catalogue.yaml" in digest
