"""Time the file readers beside pandas, liac-arff and scikit-learn, and as their input grows."""

import io
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest import mock

import arff
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv as arrow_csv
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import skewfit
from benchmarks.measure import declining, in_fresh_process, median_seconds, report, run_parts, timed
from skewfit.catalogue.download import download
from skewfit.catalogue.entries import catalogue
from skewfit.io.text import read_bytes

_SIZES = (20_000, 200_000)
_COLUMNS = 50


def tables() -> None:
    """Time `load` beside pandas on 200,000 rows of 50 numbers. pandas stops at the DataFrame."""
    for ending, write, peer in (("csv", _csv, pd.read_csv), ("parquet", _parquet, pd.read_parquet)):
        with tempfile.TemporaryDirectory() as folder:
            write(file := Path(folder, f"rows.{ending}"), _SIZES[-1])
            ours, theirs = median_seconds(
                partial(skewfit.load, file), partial(peer, file), rounds=5
            )
        report(f"{ending}, time over pandas's", ours / theirs, f"{ours:.3f} s, {theirs:.3f} s")


def parsers() -> None:
    """Time that CSV with every block given to the csv module, beside Arrow."""
    with tempfile.TemporaryDirectory() as folder:
        _csv(file := Path(folder, "rows.csv"), _SIZES[-1])
        load = partial(skewfit.load, file)
        alone = mock.patch("skewfit.io.delimited.Delimited._parse_plain", declining)(load)
        both, slow = median_seconds(load, alone, rounds=3)
    report("csv, time without Arrow", slow / both, f"{slow:.2f} s, {both:.2f} s")


def peers() -> None:
    """Time ARFF and LIBSVM beside their usual readers. liac-arff stops at Python lists."""
    for name, peer in (
        ("yeast", partial(_liac_arff, arff.DENSE)),
        ("bibtex", partial(_liac_arff, arff.LOD)),
        ("a7a", load_svmlight_file),
        ("cod-rna", load_svmlight_file),
    ):
        with tempfile.TemporaryDirectory() as folder:
            plain = []  # The peers do not read every kind of compression.
            for file in download(catalogue()[name]):
                plain.append(Path(folder, file.name.removesuffix(".xz")))
                plain[-1].write_bytes(read_bytes(file))
            path = max(plain, key=lambda file: file.stat().st_size)
            rivals = partial(skewfit.load, path), partial(peer, str(path))
            ours, theirs = median_seconds(*rivals, rounds=3)
        report(f"{path.name}, faster than its peer", theirs / ours, f"{ours:.3f} s, {theirs:.3f} s")


def growth() -> None:
    """Measure the time and the memory that ten times the rows take, in each format."""
    for ending, write in {"csv": _csv, "parquet": _parquet, "arff": _arff, "svm": _libsvm}.items():
        with tempfile.TemporaryDirectory() as folder:
            files = [Path(folder, f"{size}.{ending}") for size in (20, *_SIZES)]
            for file in files:
                write(file, int(file.stem))
            (_, idle), *runs = (in_fresh_process(partial(_seconds, f, files[0])) for f in files)
        (quick, small), (slow, large) = runs
        report(
            f"{ending}, time for ten times the rows", slow / quick, f"{quick:.2f} s, {slow:.2f} s"
        )
        detail = f"{small - idle:.3f} GB, {large - idle:.3f} GB"
        report(f"{ending}, memory for ten times the rows", (large - idle) / (small - idle), detail)


def _liac_arff(layout: int, path: str) -> None:
    with Path(path).open(encoding="utf-8") as file:
        arff.load(file, encode_nominal=True, return_type=layout)


def _seconds(file: Path, warm_up: Path) -> float:
    with warnings.catch_warnings(action="ignore"):
        skewfit.load(warm_up)
        return timed(partial(skewfit.load, file))[0]


def _frame(n_rows: int) -> pd.DataFrame:
    values = np.random.default_rng(0).normal(size=(n_rows, _COLUMNS)).round(5)
    return pd.DataFrame(values).add_prefix("x").assign(label=np.arange(n_rows) % 3)


def _repeated(file: Path, n_rows: int, header: str, rows: Callable[[pd.DataFrame], str]) -> None:
    file.write_text(header + rows(_frame(20)) * (n_rows // 20), encoding="utf-8")


def _bare_rows(frame: pd.DataFrame) -> str:
    return frame.to_csv(index=False, header=False)


def _csv(file: Path, n_rows: int) -> None:
    options = arrow_csv.WriteOptions(quoting_style="none")  # pandas takes far longer to write it.
    arrow_csv.write_csv(pa.Table.from_pandas(_frame(n_rows)), file, options)


def _parquet(file: Path, n_rows: int) -> None:
    _frame(n_rows).to_parquet(file)


def _arff(file: Path, n_rows: int) -> None:
    numeric = "".join(f"@attribute x{column} numeric\n" for column in range(_COLUMNS))
    _repeated(file, n_rows, f"@relation r\n{numeric}@attribute y {{0,1,2}}\n@data\n", _bare_rows)


def _libsvm(file: Path, n_rows: int) -> None:
    def rows(frame: pd.DataFrame) -> str:
        dump_svmlight_file(frame.iloc[:, :-1], frame["label"], text := io.BytesIO())
        return text.getvalue().decode()

    _repeated(file, n_rows, "", rows)


if __name__ == "__main__":
    run_parts(tables, parsers, peers, growth)
