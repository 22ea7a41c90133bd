"""Laying out a folder in which the pipeline can run, and updating it to a newer skewfit."""

import re
import shutil
import subprocess
import textwrap
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from skewfit.errors import InputError, note

_LIBRARY = Path(__file__).resolve().parent
_SUITES = {"demo": "params.yaml", "paper": "suites/paper.yaml"}
_LINK = Path("src/skewfit")
_PARAMS = Path("params.yaml")
_STUDIES_BEGIN = b"\n  # The studies."
_NIGHTLY = "0 3 * * *"
# The rest of data/ is left for a user's own files.
_OUTPUTS = ("raw", "interim", "processed", "checkpoints", "sweep")
_IGNORES = {
    ".gitignore": ["__pycache__/", "/.prefect/", "/dvc_plots/", "/reports/"]
    + [f"/data/{name}/" for name in _OUTPUTS],
    ".dvc/.gitignore": ["/config.local", "/tmp", "/cache"],
}
# The first release's modules, by folder. Any other file in one of its workspaces is the user's.
_FIRST_MODULES = {
    "flows": "__init__ __main__ commands deployments pipeline points reporting scheduling server "
    "sweep turns",
    "stages": "__init__ common download index own_data prepare provenance raw validate",
    "stages/aspects": "__init__ encoders evaluate features lexicon report store sweep train",
    "stages/images": "__init__ download evaluate features head imbalance prepare report train",
    "stages/multilabel": "__init__ bounds evaluate imbalance report runs train",
    "stages/svm": "__init__ bounds cluster evaluate methods report store train validate",
    "stages/params": "__init__ aspects base images multilabel own_data running svm whole",
}
_FIRST_FILES = [Path("dvc.yaml")] + [
    Path(folder, f"{name}.py") for folder, names in _FIRST_MODULES.items() for name in names.split()
]

_Files = dict[Path, bytes | None]
"""What each file should hold, or None if it should not exist."""


def create_workspace(folder: Path, suite: str, *, overwrite: bool = False) -> None:
    """Copy the pipeline and a suite's params into a folder, and make it a git repository.

    A file that is already there and differs is replaced only with `overwrite`.
    """
    examples = _template().glob("examples/claims*") if suite == "demo" else ()
    files = {path.relative_to(_template()): path.read_bytes() for path in examples}
    _create(folder, files | {_PARAMS: (_template() / _SUITES[suite]).read_bytes()}, overwrite)


def create_job(folder: Path, entry: dict[str, Any], *, overwrite: bool = False) -> str:
    """Lay out a workspace with one entry of `own_data` and no studies, and return the entry's name.

    The entry's files stay where they are, for the next export to replace.
    """
    stem = _in_full(entry["path"]).name.partition(".")[0]
    name = re.sub(r"[^\w-]+", "-", stem).strip("-") or "data"
    written = {key: _as_written(value, folder) for key, value in entry.items()}
    parts = {"own_data": {name: written}, "schedules": {name: _NIGHTLY}}
    own_data, schedules = (
        yaml.safe_dump({key: parts[key]}, sort_keys=False, allow_unicode=True) for key in parts
    )
    template = (_template() / "suites/job.yaml").read_text(encoding="utf-8")
    text = template.replace("  schedules: {}\n", textwrap.indent(schedules, "  "))
    _create(folder, {_PARAMS: text.replace("own_data: {}\n", own_data).encode()}, overwrite)
    return name


def _as_written(value: Any, folder: Path) -> Any:
    """Return an option as params.yaml has it. A path outside the workspace is given in full."""
    if isinstance(value, Path):
        path, top = _in_full(value), folder.resolve()
        return (path.relative_to(top) if path.is_relative_to(top) else path).as_posix()
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _in_full(path: Path) -> Path:
    """Resolve a path, unless it is itself a link, which may lead to the next export tomorrow."""
    return path.parent.resolve() / path.name if path.is_symlink() else path.resolve()


def _create(folder: Path, own: dict[Path, bytes], overwrite: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, not a folder.")
    _require_git()
    files = _pipeline(folder, own[_PARAMS]) | own
    _refuse_to_replace(folder, files, overwrite, "Choose another folder, or use --force.")

    # These may hold a user's remotes and rules, so they are only ever added.
    settings = {name: (_template() / name).read_text() for name in (".dvc/config", ".dvcignore")}
    settings |= {name: "\n".join([*lines, ""]) for name, lines in _IGNORES.items()}
    files |= {Path(n): text.encode() for n, text in settings.items() if not (folder / n).exists()}
    _lay_out(folder, files)
    if not (folder / ".git").exists():
        _first_commit(folder, [*(name for name in files if files[name] is not None), _LINK])


def update_workspace(folder: Path, *, overwrite: bool = False) -> None:
    """Give a workspace this installation's pipeline and library, and keep its params.yaml.

    Without `overwrite`, a file is replaced or removed only if git's last commit can restore it.
    """
    if not (folder / _PARAMS).is_file():
        raise InputError(f"{folder} is not a workspace: it has no params.yaml.")
    _require_git()
    files, saved = _pipeline(folder, (folder / _PARAMS).read_bytes()), _committed_files(folder)
    unsaved = {name: content for name, content in files.items() if name not in saved}
    _refuse_to_replace(folder, unsaved, overwrite, "Commit your changes, or use --force.")
    if _is_of_first_release(folder):
        new = {name: content for name, content in files.items() if name not in _FIRST_FILES}
        _refuse_to_replace(folder, new, overwrite, "The pipeline needs that name: choose another.")
    _lay_out(folder, files)


def _pipeline(folder: Path, params: bytes) -> _Files:
    """Return the files that these params need, and those of an older pipeline that must go."""
    template = _template()
    paths = [template / "dvc.yaml", *template.glob("stages/**/*"), *template.glob("flows/**/*")]
    files: _Files = {
        path.relative_to(template): path.read_bytes()
        for path in paths
        if path.suffix in (".py", ".yaml", ".jinja")
    }
    if _is_only_for_jobs(params):
        files[Path("dvc.yaml")] = paths[0].read_bytes().partition(_STUDIES_BEGIN)[0]
    if _is_of_first_release(folder):
        files |= {name: None for name in _FIRST_FILES if name not in files}
    return files


def _is_only_for_jobs(params: bytes) -> bool:
    with suppress(yaml.YAMLError, TypeError):
        content = yaml.safe_load(params)
        return "own_data" in content and "studies" not in content
    return False


def _is_of_first_release(folder: Path) -> bool:
    # No later release has this file. It is removed last, so an interrupted update can be repeated.
    return (folder / _FIRST_FILES[-1]).exists()


def _template() -> Path:
    """Return the folder of the pipeline's files: inside a wheel, or at the top of a checkout."""
    packaged = _LIBRARY / "_workspace"
    return packaged if packaged.is_dir() else _LIBRARY.parents[1]


def _committed_files(folder: Path) -> set[Path]:
    """Return the files that are exactly as git's last commit has them."""
    listed = _git(folder, "ls-tree", "-r", "-z", "--name-only", "HEAD")
    changed = _git(folder, "diff", "-z", "--name-only", "--no-renames", "--relative", "HEAD")
    if listed.returncode or changed.returncode:
        return set()
    return set(map(Path, set(listed.stdout.split("\0")) - set(changed.stdout.split("\0"))))


def _refuse_to_replace(folder: Path, files: _Files, overwrite: bool, hint: str) -> None:
    changed = [
        str(name)
        for name, content in files.items()
        if (folder / name).exists() and (folder / name).read_bytes() != content
    ]
    if changed and not overwrite:
        raise InputError(f"{folder} has its own {', '.join(changed)}. {hint}")


def _lay_out(folder: Path, files: _Files) -> None:
    for name, content in files.items():
        if content is None:
            _remove_module(folder / name)
        else:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
    # Through this link the pipeline sees the installed code, and reruns a stage when that changes.
    link = folder / _LINK
    if link.is_symlink():
        link.unlink()
    if not link.exists():
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(_LIBRARY, target_is_directory=True)


def _remove_module(file: Path) -> None:
    """Delete a Python file and its bytecode, and its folder too if that is left empty."""
    for path in (file, *file.parent.glob(f"__pycache__/{file.stem}.*.pyc")):
        path.unlink(missing_ok=True)
    for emptied in (file.parent / "__pycache__", file.parent):
        with suppress(OSError):
            emptied.rmdir()


def _first_commit(folder: Path, files: list[Path]) -> None:
    """Commit the files, as DVC's experiments need. It is in the user's name if git knows that."""
    if (made := _git(folder, "init", "--quiet")).returncode:
        raise InputError(f"git cannot make a repository in {folder}: {made.stderr.strip()}")
    _git(folder, "add", "--", *map(str, files))
    nameless = _git(folder, "var", "GIT_AUTHOR_IDENT").returncode
    identity = ["-c", "user.name=skewfit", "-c", "user.email="] if nameless else []
    done = _git(folder, *identity, "commit", "--quiet", "--message", "Lay out a skewfit workspace")
    if done.returncode:
        note(f"The workspace has no first commit, which `dvc exp` needs: {done.stderr.strip()}")


def _require_git() -> None:
    if not shutil.which("git"):
        raise InputError("A workspace is a git repository, but git is not installed.")


def _git(folder: Path, *words: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        ["git", *words], cwd=folder, capture_output=True, text=True, errors="replace", check=False
    )
