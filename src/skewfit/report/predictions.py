"""Writing a table of predictions, a block of rows at a time."""

from collections.abc import Iterable
from itertools import chain
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from skewfit.report.table import for_spreadsheet


def write_predictions(frames: Iterable[pd.DataFrame], file: BinaryIO, ending: str) -> None:
    """Write predictions as Parquet or TSV if a file's ending says so, and otherwise as CSV."""
    if ending == ".parquet":
        _write_parquet(frames, file)
    else:
        _write_delimited(frames, file, "\t" if ending == ".tsv" else ",")


def _write_delimited(frames: Iterable[pd.DataFrame], file: BinaryIO, delimiter: str) -> None:
    for number, frame in enumerate(frames):
        header = [for_spreadsheet(name) for name in frame] if number == 0 else False
        for name in frame.select_dtypes(exclude="number"):
            frame[name] = frame[name].map(for_spreadsheet)
        text = frame.to_csv(sep=delimiter, header=header, index=False, lineterminator="\n")
        file.write(text.encode())


def _write_parquet(frames: Iterable[pd.DataFrame], file: BinaryIO) -> None:
    tables = (pa.Table.from_pandas(frame, preserve_index=False) for frame in frames)
    first = next(tables)
    with pq.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)
