"""A random table loads alike from every format, and a damaged one never crashes its reader."""

import csv
import io
import json
import random
from contextlib import suppress

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from skewfit import InputError
from skewfit.io import reading
from skewfit.io.reading import ReadOptions
from skewfit.loading.files import load
from skewfit.loading.readers import read
from skewfit.table.features import schema_of

pytestmark = pytest.mark.filterwarnings("ignore::skewfit.errors.DataWarning")

WORDS = ["lid", "café", 'a "b"', "x,y", "p;q", "u|v", "it's", "tab\tbed", "two\nlines", "水"]


def random_table(seed):
    """Return a table with every kind of column, and gaps. Odd seeds have lists of labels."""
    rng = np.random.default_rng(seed)
    n_rows = int(rng.integers(4, 15))
    frame = pd.DataFrame(
        {
            "id": [f"k{row}" for row in range(n_rows)],
            "size, cm": (rng.normal(size=n_rows) * 10.0 ** rng.integers(-3, 6)).round(6),
            "count": rng.integers(-9, 2000, n_rows),
            "ok": rng.permutation(n_rows) % 2 == 0,
            "city": rng.choice(rng.choice(WORDS, 3), n_rows).astype(object),
            "body": [" ".join(rng.choice(WORDS, 6)) for _ in range(n_rows)],
        }
    )
    for name in ("size, cm", "city"):
        frame.loc[rng.integers(n_rows), name] = None
    frame = frame[list(rng.permutation(list(frame)))]
    if seed % 2:
        return frame.assign(label=[WORDS[row % 3 :: 4][: 1 + row % 2] for row in range(n_rows)])
    return frame.assign(label=rng.choice(["keep", "toss", "très bon"], n_rows))


def as_rows(frame):
    cells = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    return [list(frame), *([json.dumps(c) if isinstance(c, list) else c for c in r] for r in cells)]


def delimited(encoding="utf-8", **dialect):
    return lambda frame: frame.to_csv(index=False, **dialect).encode(encoding)


def spaced(frame):
    rows = [["" if cell is None else str(cell) for cell in row] for row in as_rows(frame)]
    csv.writer(text := io.StringIO(), delimiter=" ", quoting=csv.QUOTE_ALL).writerows(rows)
    return text.getvalue().encode()


def workbook(frame):
    book = openpyxl.Workbook()
    for row in as_rows(frame):
        book.active.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def fasttext(frame):
    lines = (f"__label__{row % 3} {body!r}\n" for row, body in enumerate(frame["body"]))
    return "".join(lines).encode()


WRITERS = {
    "csv": delimited(),
    "quoted": delimited("utf-8-sig", quoting=csv.QUOTE_ALL, lineterminator="\r\n"),
    "semicolons": delimited(sep=";", decimal=","),
    "tsv": delimited("utf-16", sep="\t"),
    "bars": delimited(sep="|", quoting=csv.QUOTE_NONNUMERIC),
    "spaces": spaced,
    "parquet": lambda frame: frame.to_parquet(row_group_size=3),
    "jsonl": lambda frame: frame.to_json(orient="records", lines=True).encode(),
    "json": lambda frame: frame.to_json(orient="records", force_ascii=False, indent=1).encode(),
    "xlsx": workbook,
}


@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 9))]
)
def test_a_random_table_loads_alike_from_every_format(tmp_path, monkeypatch, seed):
    frame, path = random_table(seed), tmp_path / "table"
    expected = frame.drop(columns=["id", "label"]).astype({"count": float, "ok": float})
    expected["city"] = pa.array(expected["city"]).to_pandas()
    like = schema_of(load(frame))
    monkeypatch.setattr(reading, "BLOCK_ROWS", 5)
    for name, write in WRITERS.items():
        path.write_bytes(write(frame))
        (data,) = read(path, ReadOptions())
        pd.testing.assert_frame_equal(data.X, expected, obj=name)
        assert data.ids.values.tolist() == frame["id"].tolist()
        if data.task == "multilabel":
            shown = [sorted(np.compress(row, data.label_names)) for row in data.y]
            assert shown == list(map(sorted, frame["label"]))
        else:
            assert data.y.tolist() == frame["label"].tolist()
        blocks = [b.X for b in read(path, ReadOptions(like=like, labelled=False, in_blocks=True))]
        assert max(map(len, blocks)) <= 5
        pd.testing.assert_frame_equal(pd.concat(blocks, ignore_index=True), expected, obj=name)


def damaged(content, rng):
    start = rng.randrange(len(content))
    end = start + rng.choice([0, 1, 1, 8, 200, len(content)])
    insert = rng.choice(
        [
            b"",
            rng.randbytes(end - start)[:8],
            content[start:end] * 2,
            rng.choice([*(bytes([byte]) for byte in b'"\n\t,;[]{}\\ \0'), b"1e999", b"\\ud800"]),
        ]
    )
    return content[:start] + insert + content[end:]


@pytest.mark.parametrize("n_files", [3, pytest.param(40, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", [*WRITERS, "fasttext"])
def test_random_damage_gives_a_result_or_an_input_error(tmp_path, name, n_files):
    rng, path = random.Random(f"{name} {n_files}"), tmp_path / "table"
    contents = [WRITERS.get(name, fasttext)(random_table(seed)) for seed in (0, 1)]
    for _ in range(n_files):
        path.write_bytes(damaged(rng.choice(contents), rng))
        with suppress(InputError):
            (data,) = read(path, ReadOptions())
            assert len(data.X) == len(data.y) > 0
