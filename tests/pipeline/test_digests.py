"""The digests of code that the stages depend on. test_repro.py runs them under DVC."""

from pathlib import Path

import grimp
import pytest
import yaml

from skewfit import InputError
from stages.digests import Code

ROOT = Path(__file__).parents[2]
SOLVER = '''"""Solve."""
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from skewfit.unused import Hint

RATE = 1
"""The rate."""


class Solver:
    """A solver."""


async def step(x, /, *more, shift=0, scale, **rest) -> "Hint":
    """Take a step."""
    settings = {**rest, "name": f"{x!r:>{shift}} é\\N{MELTING FACE}{scale:.2f}"}
    match x:
        case [None, *others] if others[1:]:
            return [y async for y in others if y]
    if x:
        x += 2
        x *= RATE
    return lambda: (x, settings, b"raw", ...)
'''
FILES = {
    "stages/__init__.py": "",
    "stages/train.py": "from skewfit import Model\nif __name__ == '__main__':\n    Model()\n",
    "stages/anything.py": "import skewfit as sf\n",
    "src/skewfit/__init__.py": (
        "if TYPE_CHECKING:\n"
        "    from skewfit.method.model import Model as Model\n"
        "    from skewfit.unused import Hint as Hint\n"
    ),
    "src/skewfit/unused.py": "Hint = int\n",
    "src/skewfit/method/__init__.py": "LIMIT = 3\n",
    "src/skewfit/method/model.py": (
        "TABLE = Path(__file__).with_name('table.yaml')\ndef fit():\n    from . import solver\n"
    ),
    "src/skewfit/method/solver.py": SOLVER,
    "src/skewfit/method/table.yaml": "rows: [1, 2]\n",
    "src/skewfit/method/other.yaml": "rows: [1, 2]\n",
}


@pytest.fixture
def digest(tmp_path):
    """The digest of a toy workspace's script, after one replacement in one file."""

    def digest(file="", old="", new="", script="stages.train"):
        for name, text in FILES.items():
            if file and name.endswith(file):
                assert old in text
                text = text.replace(old, new)
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text.encode())
        return Code(tmp_path).digest(script)

    return digest


@pytest.mark.parametrize(
    "edit",
    [
        ("solver.py", "x += 2", "x  +=  (\n 0x2  # Two.\n)"),
        ("solver.py", "Solve.", "Solve it."),
        ("solver.py", "The rate.", "The learning rate."),
        ("solver.py", '"""A solver."""', "pass"),
        ("solver.py", '    """Take a step."""\n', ""),
        ("solver.py", '"name"', "'na' 'me'"),
        ("solver.py", "\n", "\r\n"),
        ("solver.py", "import Hint", "import Hint, Other"),
        ("table.yaml", "rows: [1, 2]", "# The rows.\nrows:\n  - 1\n  - 2"),
        ("other.yaml", "2", "3"),
        ("unused.py", "int", "str"),
    ],
)
def test_comments_formatting_and_unused_files_leave_a_digest_alone(digest, edit):
    assert digest(*edit) == digest()


@pytest.mark.parametrize(
    "edit",
    [
        ("solver.py", "RATE = 1", "RATE = 1.0"),
        ("solver.py", "RATE = 1", "RATE = True"),
        ("solver.py", "RATE = 1", "RATE = '1'"),
        ("solver.py", "x += 2", "x -= 2"),
        ("solver.py", "        x *= RATE", "    x *= RATE"),
        ("solver.py", "shift=0, scale", "shift, scale=0"),
        ("solver.py", '{**rest, "name": ', '{"name": rest, **'),
        ("solver.py", "others[1:]", "others[:1]"),
        ("solver.py", "[None,", "[False,"),
        ("solver.py", ":.2f", ":.3f"),
        ("solver.py", "} é", "}  é"),
        ("method/__init__.py", "3", "4"),
        ("table.yaml", "2", "3"),
        ("train.py", "Model()", "Model(1)"),
    ],
)
def test_a_change_of_code_or_data_changes_the_digest(digest, edit):
    assert digest(*edit) != digest()


def test_every_python_version_gives_the_same_digest(digest):
    # Python 3.11, 3.12 and 3.14 agree on this. Another value would rerun every user's stages.
    assert digest()["src/skewfit/method/solver.py"].startswith("1b3d86ef9321b4a9")


def test_importing_the_whole_package_depends_on_every_lazy_name(digest):
    assert {"src/skewfit/unused.py", "src/skewfit/method/solver.py"} <= {
        *digest(script="stages.anything")
    }


def test_a_syntax_error_is_refused_with_its_line(digest):
    with pytest.raises(InputError, match=r"solver\.py, line 7"):
        digest("solver.py", "RATE = 1", "RATE = = 1")


def test_each_stage_depends_on_the_digest_of_its_own_script():
    stages = yaml.safe_load((ROOT / "dvc.yaml").read_text())["stages"]
    assert stages.pop("code")["deps"] == ["stages", "src/skewfit"]
    scripts = Code(ROOT).scripts()
    for stage in (stage.get("do", stage) for stage in stages.values()):
        script = stage["cmd"].split()[2]
        code = [
            dep for dep in stage["deps"] if dep.startswith(("src", "stages")) or "/code/" in dep
        ]
        assert code == [f"data/processed/code/{script.removeprefix('stages.')}"]
        assert script in scripts


@pytest.fixture(scope="module")
def code():
    return Code(ROOT)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "studies"),
    [
        ("microauc/lbfgs.py", {"multilabel", "images"}),
        ("models/tabular/scorers.py", {"multilabel", "images"}),
        ("models/networks/images.py", {"images"}),
        ("svm/estimator.py", {"svm"}),
        ("svm/backends/smo.py", {"svm", "aspects"}),
        ("aspects/features.py", {"aspects"}),
        ("report/table.py", set()),
        ("cli/init.py", set()),
    ],
)
def test_a_module_is_in_the_digests_of_only_the_studies_that_train_with_it(code, module, studies):
    assert (ROOT / (file := f"src/skewfit/{module}")).is_file()
    every = ("multilabel", "svm", "aspects", "images")
    assert {study for study in every if file in code.digest(f"stages.{study}.train")} == studies


@pytest.mark.slow
def test_a_digest_lists_the_modules_that_grimp_finds(code):
    graph = grimp.build_graph(
        "stages", "skewfit", exclude_type_checking_imports=True, cache_dir=None
    )
    for module in graph.modules:  # Python runs a package before its modules.
        if "." in module:
            graph.add_import(importer=module, imported=module.rpartition(".")[0])
    for script in code.scripts():
        listed = {
            file.removeprefix("src/").removesuffix(".py").removesuffix("/__init__")
            for file in code.digest(script)
            if file.endswith(".py")
        }
        found = {script, *graph.find_upstream_modules(script)}
        assert listed == {module.replace(".", "/") for module in found}, script
