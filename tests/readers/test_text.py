import bz2
import gzip
import io
import lzma
import random
import tracemalloc
import warnings
import zipfile

import pytest

from skewfit.errors import DataWarning, InputError
from skewfit.io import text

WESTERN = [
    *("café", "Zürich", "São Paulo", "naïve", "£5", "€10", "25°C", "µg", "Ångström", "Straße"),
    *(
        "señor",
        "“good”",
        "it\u2019s",
        "a\u2013b",
        "½",
        "non\xa0break",
        "É",
        "à",
        "m²",
        "Þór",
        "città",
    ),
]


@pytest.fixture
def write(tmp_path):
    def write(content):
        (tmp_path / "data").write_bytes(content)
        return tmp_path / "data"

    return write


def table(*words, rows=4):
    return "x,word,class\n" + "".join(f"{i}.5,{words[i % len(words)]},a\n" for i in range(rows))


def zipped(members, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def test_short_western_files_are_read_as_windows_writes_them(write):
    for word in WESTERN:
        for content in (table(word, "Leeds"), f"BMI,{word}\n1,2\n", f"a,b\n1,{word}"):
            with pytest.warns(DataWarning, match="not UTF-8, and was read as cp1252") as caught:
                assert text.read_text(write(content.encode("cp1252"))) == content
            assert len(caught) == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_utf8_is_read_without_a_word(write, encoding):
    markup = '<meta charset="windows-1252"> é'
    with warnings.catch_warnings(action="error"):
        for word in [*WESTERN, "да", "北京", "🙂", "+AGE-", "~{ab~}", markup]:
            for content in (table(word), f"BMI,{word}\n", f"ID3,{word}\n", f"MZ,{word}\n"):
                assert text.read_text(write(content.encode(encoding))) == content


@pytest.mark.parametrize("word", ["plain", "café", "北京"])
@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_utf16_and_utf32_are_told_with_or_without_a_mark(write, encoding, word):
    with pytest.warns(DataWarning, match=f"read as {encoding}"):
        assert text.read_text(write(table(word).encode(encoding))) == table(word)


@pytest.mark.parametrize(("encoding", "word"), [("cp1251", "нет"), ("shift_jis", "いいえ")])
def test_the_note_shows_a_wrong_guess_and_encoding_overrides_it(write, encoding, word):
    path = write(table(word, rows=24).encode(encoding))
    with pytest.warns(DataWarning, match="If that looks wrong, name its encoding") as caught:
        guessed = text.read_text(path).split(",")[3]
    assert repr(guessed) in str(caught[0].message)
    with warnings.catch_warnings(action="error"):
        assert list(text.read_lines(path, encoding))[1] == f"0.5,{word},a"


@pytest.mark.filterwarnings("ignore:.*not UTF-8")
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("shift", [-4, pytest.param(500_000, marks=pytest.mark.slow)])
def test_the_first_accent_may_come_after_megabytes(write, encoding, shift):
    content = ("1,plain\n" * 2**19)[: 2**21 + shift] + "café\n2,thé\n"
    assert text.read_text(write(content.encode(encoding))) == content


def test_a_file_is_never_decoded_in_two_ways(write):
    path = write("café\n".encode() + b"1,plain\n" * 2**19 + "thé\n".encode("cp1252"))
    with pytest.raises(InputError, match=rf"line {2**19 + 2}: the text is not utf-8 \(byte 0xe9"):
        text.read_text(path)


@pytest.mark.parametrize(
    ("saved", "given", "message"),
    [
        ("cp1252", "utf-8", "line 2: the text is not utf-8"),
        ("utf-8", "ascii", "line 2: the text is not ascii"),
        ("utf-8", "utf-16", "the text is not utf-16"),
        ("utf-16", "latin-1", "not text in the encoding latin-1"),
        ("utf-8", "utf-9", "'utf-9' is not a known text encoding"),
        ("utf-8", "hex", "'hex' is not a known text encoding"),
    ],
)
def test_a_wrong_encoding_is_refused(write, saved, given, message):
    with pytest.raises(InputError, match=message):
        text.read_text(write(table("café").encode(saved)), given)


def test_a_mark_is_dropped_when_the_encoding_is_given(write):
    assert text.read_text(write("é,b\r\n".encode("utf-8-sig")), "utf-8") == "é,b\n"


@pytest.mark.parametrize("module", [gzip, bz2, lzma], ids=lambda module: module.__name__)
def test_a_compressed_file_is_told_by_its_content(write, module):
    assert text.read_text(write(module.compress(table("é").encode()))) == table("é")


def test_a_zip_of_one_file_is_opened_and_one_of_several_is_not(write):
    litter = {"d/": "", "__MACOSX/d/._a.csv": "\0", "d/.DS_Store": "\0"}
    assert text.read_text(write(zipped({"d/a.csv": table("é"), **litter}))) == table("é")
    several = zipped({"a.csv": "a", "b.csv": "b"})
    assert text.read_bytes(write(several)) == several
    with pytest.raises(InputError, match="ZIP file that is cut off"):
        text.read_bytes(write(several[:-10]))
    with pytest.raises(InputError, match="unusual compression"):
        text.read_bytes(write(zipped({"a.csv": "a"}, zipfile.ZIP_BZIP2)))


@pytest.mark.parametrize("unit", [b"1,2,a\n", b"0"], ids=["rows", "one line"])
@pytest.mark.parametrize(
    "module",
    [gzip, pytest.param(bz2, marks=pytest.mark.slow), pytest.param(lzma, marks=pytest.mark.slow)],
    ids=lambda module: module.__name__,
)
def test_a_bomb_is_refused_before_much_of_it_is_held_or_parsed(write, module, unit):
    path = write(module.compress(unit * (2**19 // len(unit))) * 2000)
    given = 0
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="limit of 250 times its size"):  # noqa: PT012
            for chunk in text.byte_chunks(path):
                given += len(chunk)
        assert tracemalloc.get_traced_memory()[1] < 2**26
    finally:
        tracemalloc.stop()
    assert given < 2**25


@pytest.mark.parametrize("others", [{}, {"b.xml": ""}], ids=["one file", "workbook"])
def test_a_zip_bomb_is_refused_unopened(write, monkeypatch, others):
    monkeypatch.setattr(text, "SMALL_BYTES", 2**20)
    with pytest.raises(InputError, match="limit of 250 times its size"):
        next(text.byte_chunks(write(zipped({"a.xml": b"0" * 2**21, **others}))))


def test_a_small_repetitive_file_and_a_large_ordinary_one_load(write, monkeypatch):
    repetitive = b"1,2,a\n" * 2**19
    assert text.read_bytes(write(gzip.compress(repetitive))) == repetitive
    monkeypatch.setattr(text, "SMALL_BYTES", 1000)
    ordinary = random.Random(0).randbytes(10_000).hex().encode()
    assert text.read_bytes(write(gzip.compress(ordinary))) == ordinary
