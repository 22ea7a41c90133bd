"""Unpacking a downloaded archive, without trusting the paths and sizes in it."""

import lzma
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from pathlib import Path, PureWindowsPath

from skewfit.errors import DownloadError, InputError

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError)


def opens_as_archive(path: Path) -> bool:
    """Return whether a file opens as a tar or ZIP archive."""
    return tarfile.is_tarfile(path) or zipfile.is_zipfile(path)


def require_space(folder: Path, n_bytes: int, what: str) -> None:
    """Raise DownloadError unless a folder's disk has room for `what`."""
    if (free := shutil.disk_usage(folder).free) < n_bytes:
        raise DownloadError(
            f"{what} needs {n_bytes / 1e9:,.1f} GB in {folder}, "
            f"which has {free / 1e9:,.1f} GB free."
        )


def unpack(archive: Path, folder: Path) -> None:
    """Extract an archive into a folder. Nothing appears there unless all of it is sound."""
    with tempfile.TemporaryDirectory(dir=folder) as name:
        staging = Path(name)
        try:
            _extract(archive, staging)
        except _DAMAGE as error:
            raise InputError(f"{archive} is damaged: {error}. Delete it, and try again.") from None
        for file in [path for path in staging.rglob("*") if path.is_file()]:
            target = folder / file.relative_to(staging)
            target.parent.mkdir(parents=True, exist_ok=True)
            file.replace(target)


def _extract(archive: Path, folder: Path) -> None:
    if not tarfile.is_tarfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            _check(archive, folder, {m.filename: m.file_size for m in zipped.infolist()})
            zipped.extractall(folder)
        return
    with tarfile.open(archive) as tarred:
        if odd := [m.name for m in tarred if not (m.isfile() or m.isdir())]:
            raise InputError(f"{archive} is refused: {odd[0]} is a link or a device.")
        _check(archive, folder, {member.name: member.size for member in tarred})
        tarred.extractall(folder, filter="data")


def _check(archive: Path, folder: Path, sizes: dict[str, int]) -> None:
    """Refuse members that would leave the folder, or that would not fit on its disk."""
    for name in sizes:
        path = PureWindowsPath(name)  # It knows both kinds of slash, and drives.
        if path.anchor or ".." in path.parts:
            raise InputError(f"{archive} is refused: {name} would leave its folder.")
    require_space(folder, sum(sizes.values()), f"Unpacking {archive.name}")
