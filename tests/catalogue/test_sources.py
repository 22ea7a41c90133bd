import csv
import io
import json
import shutil
import subprocess
import sys
import tarfile
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from skewfit.catalogue import sources
from skewfit.catalogue.entries import catalogue
from skewfit.catalogue.unpacking import unpack
from skewfit.errors import DownloadError, InputError


def archive(name, files):
    buffer = io.BytesIO()
    if name.endswith(".zip"):
        with zipfile.ZipFile(buffer, "w") as zipped:
            for path, text in files.items():
                zipped.writestr(path, text)
    else:
        with tarfile.open(fileobj=buffer, mode="w") as tarred:
            for path, text in files.items():
                member = tarfile.TarInfo(path)
                if text is None:
                    member.type, member.linkname = tarfile.SYMTYPE, "elsewhere"
                member.size = len(text or "")
                tarred.addfile(member, io.BytesIO((text or "").encode()))
    return buffer.getvalue()


def test_every_source_has_a_credit_and_terms_and_every_file_can_be_verified():
    for source in catalogue().values():
        assert all((source.credit, source.terms, source.files or source.folder)), source.name
        for file in source.files:
            assert (file.checksum or "").startswith(("sha256:", "md5:")) or file.is_archive


def test_the_catalogue_lists_all_of_the_mirror(mirror):
    if not (mirror / "SOURCES.tsv").exists():
        pytest.skip("this mirror has no list of its sources")
    expected = {
        (row["path"], row["url"], f"sha256:{row['sha256']}", row["hash_is_of_url"] == "yes")
        for listing in (mirror / "SOURCES.tsv", mirror / "SOURCES-wide.tsv")
        for row in csv.DictReader(listing.read_text().splitlines(), delimiter="\t")
    }
    files = [file for source in catalogue().values() if not source.layout for file in source.files]
    assert {(f.path, f.url, f.checksum, f.shape is None) for f in files} == expected


@pytest.mark.slow
def test_listing_the_names_loads_neither_the_readers_nor_the_downloader():
    script = """
import sys
from skewfit.catalogue import sources
assert "yeast" in sources.names_of_kind("multilabel") and "mpqa" in sources.lexicon_names()
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pandas", "requests", "scipy", "sklearn", "torch"}.intersection(loaded)


def test_an_archive_that_would_fill_the_disk_is_not_unpacked(monkeypatch, tmp_path):
    usage = shutil.disk_usage(tmp_path)._replace(free=999)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    (tmp_path / "a.zip").write_bytes(archive("a.zip", {"a": "x" * 1000}))
    with pytest.raises(DownloadError, match="GB free"):
        unpack(tmp_path / "a.zip", tmp_path)


@pytest.mark.parametrize(
    ("name", "member", "text"),
    [("a.zip", "../out", "x"), ("a.tar", "in/../../out", "x"), ("a.tar", "link", None)],
)
def test_an_archive_that_reaches_outside_its_folder_is_refused_whole(tmp_path, name, member, text):
    (tmp_path / name).write_bytes(archive(name, {"fine": "x", member: text}))
    (tmp_path / "set").mkdir()
    with pytest.raises(InputError, match="is refused"):
        unpack(tmp_path / name, tmp_path / "set")
    assert {path.name for path in tmp_path.rglob("*")} == {name, "set"}


def coco(image):
    images, categories = [{"id": 1, "file_name": image}], [{"id": 5, "name": "cat"}]
    annotations = [{"image_id": 1, "category_id": 5}]
    return json.dumps({"images": images, "categories": categories, "annotations": annotations})


VOC = "VOCdevkit/VOC2012"
REAL_LAYOUTS = {
    "VOCtrainval_11-May-2012.tar": {
        f"{VOC}/ImageSets/Main/train.txt": "a",
        f"{VOC}/ImageSets/Main/val.txt": "b",
        f"{VOC}/ImageSets/Main/cat_train.txt": "a 1",
        f"{VOC}/ImageSets/Main/cat_val.txt": "b 1",
        f"{VOC}/JPEGImages/a.jpg": "train",
        f"{VOC}/JPEGImages/b.jpg": "test",
    },
    "annotations_trainval2017.zip": {
        "annotations/instances_train2017.json": coco("a.jpg"),
        "annotations/instances_val2017.json": coco("b.jpg"),
    },
    "train2017.zip": {"train2017/a.jpg": "train"},
    "val2017.zip": {"val2017/b.jpg": "test"},
    "Groundtruth.zip": {
        f"TrainTestLabels/Labels_cat_{part}.txt": "1" for part in ("Train", "Test")
    },
    "ImageList.zip": {"TrainImagelist.txt": "cat\\a.jpg", "TestImagelist.txt": "cat\\b.jpg"},
}


@pytest.mark.parametrize("name", ["voc2012", "coco2017", "nus-wide"])
def test_a_full_set_goes_from_its_archives_to_its_splits(server, monkeypatch, tmp_path, name):
    source = catalogue()[name]
    files = [
        server.publish(
            file.path, archive(file.name, REAL_LAYOUTS[file.name]), file.checksum and "md5"
        )
        for file in source.files
    ]
    monkeypatch.setitem(catalogue(), name, replace(source, files=files))
    (tmp_path / "own/cat").mkdir(parents=True)
    (tmp_path / "own/cat/a.jpg").write_text("train")
    (tmp_path / "own/cat/b.jpg").write_text("test")

    sources.obtain(name, tmp_path / "raw")
    parts = sources.load_splits(name, tmp_path / "raw", tmp_path / "own")
    assert list(parts) == ["train", "test"]
    for role, data in parts.items():
        assert Path(data.X[0]).read_text() == role
        assert (data.y.tolist(), data.label_names) == ([[1]], ["cat"])


@pytest.mark.parametrize("name", ["coco-tiny", "voc2012-labels"])
def test_a_set_that_only_a_mirror_has_says_so(tmp_path, name):
    with pytest.raises(DownloadError, match="Set SKEWFIT_MIRROR"):
        sources.obtain(name, tmp_path)


def test_a_set_that_is_a_folder_is_copied_from_the_mirror(monkeypatch, tmp_path):
    monkeypatch.setenv("SKEWFIT_MIRROR", str(tmp_path))
    (tmp_path / "images/coco-tiny/val2017").mkdir(parents=True)
    (tmp_path / "images/coco-tiny/val2017/a.jpg").write_text("photograph")
    sources.obtain("coco-tiny", tmp_path / "raw")
    assert (tmp_path / "raw/val2017/a.jpg").read_text() == "photograph"
