"""Digests of the code that each stage runs, which dvc.yaml depends on in place of source files.

A digest lists every module that a script imports, however indirectly or lazily, and every data
file that one of them names. Each has a SHA-256 that ignores comments, docstrings and formatting.
Model files name their classes only at run time, so a stage that opens one imports its class.
"""

import ast
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from skewfit.errors import InputError
from stages.common import DIGESTS, run_step

_PACKAGES = {"stages": Path("stages"), "skewfit": Path("src/skewfit")}


def write_digests() -> None:
    """Write a digest for each module in stages/ that can be run as a script."""
    code = Code(Path())
    DIGESTS.mkdir(parents=True, exist_ok=True)
    for script in code.scripts():
        lines = [f"{digest}  {file}\n" for file, digest in code.digest(script).items()]
        (DIGESTS / script.removeprefix("stages.")).write_bytes("".join(lines).encode())


@dataclass
class _Module:
    """What one source file holds that a digest needs."""

    digest: str
    imports: list[str] = field(default_factory=list)
    """Dotted names, each of a module or of something in one. A last part of * means all."""
    typing_imports: dict[str, str] = field(default_factory=dict)
    """The names that it imports for type checkers. A package may load these on first use."""
    data: list[Path] = field(default_factory=list)


class Code:
    """The stages and the library of one workspace. They are parsed, and never imported."""

    def __init__(self, workspace: Path) -> None:
        self._workspace = workspace
        self._file = cache(self._find)
        self._module = cache(self._read)
        self._data_digest = cache(_data_digest)

    def scripts(self) -> list[str]:
        """Return the modules in stages/ that have a `__main__` block."""
        return [
            ".".join(file.relative_to(self._workspace).with_suffix("").parts)
            for file in sorted((self._workspace / _PACKAGES["stages"]).rglob("*.py"))
            if b"__main__" in file.read_bytes()
        ]

    def digest(self, script: str) -> dict[str, str]:
        """Return the SHA-256 of each file that a script runs or reads, by its path."""
        found: dict[Path, str] = {}
        names, seen = [script], {script}
        for name in names:
            parent, _, last = name.rpartition(".")
            needed = [parent] if parent else []
            if file := self._file(name):
                module = self._module(file)
                found[file] = module.digest
                found |= {path: self._data_digest(path) for path in module.data}
                needed += module.imports
            elif (file := self._file(parent)) and file.name == "__init__.py":
                lazy = self._module(file).typing_imports
                needed += [lazy[key] for key in lazy if last in (key, "*")]
            names += set(needed) - seen
            seen.update(needed)
        return dict(sorted((f.relative_to(self._workspace).as_posix(), found[f]) for f in found))

    def _find(self, name: str) -> Path | None:
        package, *parts = name.split(".")
        if package not in _PACKAGES:
            return None
        path = self._workspace.joinpath(_PACKAGES[package], *parts)
        files = (path / "__init__.py", path.with_suffix(".py"))
        return next((file for file in files if file.is_file()), None)

    def _read(self, file: Path) -> _Module:
        folder = file.parent.relative_to(self._workspace).as_posix()
        return _parse(file, folder.removeprefix("src/").split("/"))


def _data_digest(file: Path) -> str:
    content = file.read_bytes().replace(b"\r\n", b"\n")
    if file.suffix == ".yaml":
        content = ascii(yaml.safe_load(content)).encode()
    return hashlib.sha256(content).hexdigest()


def _parse(file: Path, package: list[str]) -> _Module:
    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError as error:
        raise InputError(f"{file}, line {error.lineno}: {error.msg}.") from None
    module = _Module(hashlib.sha256(_canonical(tree).encode()).hexdigest())
    beside = {path.name: path for path in file.parent.glob("*.*") if path.suffix != ".py"}
    nodes: list[ast.AST] = [tree]
    for node in nodes:
        if isinstance(node, ast.If) and _is_for_type_checkers(node):
            for statement in node.body:
                module.typing_imports.update(_imported(statement, package))
            nodes += node.orelse
        elif isinstance(node, ast.Import | ast.ImportFrom):
            module.imports += [name for _, name in _imported(node, package)]
        elif isinstance(node, ast.Constant) and node.value in beside:
            module.data.append(beside[str(node.value)])
        elif not isinstance(node, ast.Constant | ast.Name):
            nodes += ast.iter_child_nodes(node)
    if "jinja2" in module.imports:  # Templates name one another, where no module shows it.
        module.data += file.parent.glob("*.jinja")
    return module


def _imported(node: ast.AST, package: list[str]) -> Iterator[tuple[str, str]]:
    """Yield each name that an import statement binds, with the dotted name of what it is."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            bound = alias.name if alias.asname else alias.name.partition(".")[0]
            yield alias.asname or bound, alias.name
            yield "*", f"{bound}.*"  # After `import skewfit`, any `skewfit.X` may follow.
    elif isinstance(node, ast.ImportFrom):
        start = package[: len(package) + 1 - node.level] if node.level else []
        for alias in node.names:
            name = ".".join(filter(None, (*start, node.module, alias.name)))
            yield alias.asname or alias.name, name


def _canonical(node: Any) -> str:
    """Return a syntax tree as text that, unlike `ast.dump`, every Python version agrees on."""
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, list):
        return ",".join(filter(None, map(_canonical, node)))
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if not isinstance(node, ast.AST):
        return "" if node is None else ascii(node)
    if isinstance(node, ast.If) and _is_for_type_checkers(node):
        return _canonical(node.orelse)
    if isinstance(node, ast.Pass) or (
        isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    ):
        return ""
    fields = dict(ast.iter_fields(node))
    if isinstance(node, ast.Dict):  # The key of a ** entry is None, and its place matters.
        fields["keys"] = [key or "**" for key in node.keys]
    elif isinstance(node, ast.arguments):
        fields["kw_defaults"] = [default or "required" for default in node.kw_defaults]
    elif isinstance(node, ast.JoinedStr):  # Some versions leave empty pieces in an f-string.
        fields["values"] = [piece for piece in node.values if _canonical(piece) != "''"]
    # Newer versions add fields, which stay empty in code that older ones can run.
    texts = (f"{name}=({text})" for name in sorted(fields) if (text := _canonical(fields[name])))
    return f"{type(node).__name__}({','.join(texts)})"


def _is_for_type_checkers(node: ast.If) -> bool:
    return isinstance(node.test, ast.Name) and node.test.id == "TYPE_CHECKING"


if __name__ == "__main__":
    run_step(write_digests)
