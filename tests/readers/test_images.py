import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import skewfit
from skewfit import InputError
from skewfit.catalogue.sources import load_labels, obtain
from skewfit.errors import DataWarning
from skewfit.loading.files import load, with_label_matrix
from stages.prepared import read_parquet, write_parquet

VOC = "VOCdevkit/VOC2012"
PERSON = "<object><name>person</name><part><name>head</name></part></object>"
HARD_CAT = "<object><name>cat</name><difficult>1</difficult></object>"
COCO = {
    "images": [{"id": 7, "file_name": "a.jpg"}, {"id": 3, "file_name": "b.jpg"}],
    "categories": [{"id": 90, "name": "brush"}, {"id": 1, "name": "person"}],
    "annotations": [{"image_id": 7, "category_id": 90}] * 2,
}
NUS = {
    "Groundtruth/AllLabels/Labels_lake.txt": "1\n0\n0\n",
    "Groundtruth/AllLabels/Labels_sky.txt": "1\n0\n1\n",
    "Groundtruth/TrainTestLabels/Labels_lake_Train.txt": "1\r\n-1130179\r\n",
    "Groundtruth/TrainTestLabels/Labels_sky_Train.txt": "1\r\n0\r\n",
    "ImageList/TrainImagelist.txt": "lake\\1.jpg\r\nroad\\2.jpg\r\n",
    "Flickr/lake/1.jpg": "",
}


@pytest.fixture
def folder(tmp_path):
    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text.encode())
        return tmp_path

    return write


def rows(data, root):
    data = with_label_matrix(data)
    names = np.array(data.label_names)
    return {
        Path(path).relative_to(root).as_posix(): names[flags == 1].tolist()
        for path, flags in zip(data.X, data.y, strict=True)
    }


@pytest.mark.parametrize("start", ["", "VOCdevkit", VOC])
def test_voc_is_read_from_its_xml_at_any_level(folder, start):
    root = folder(
        {
            f"{VOC}/Annotations/a.xml": f"<annotation>{PERSON}{HARD_CAT}</annotation>",
            f"{VOC}/Annotations/b.xml": "<annotation/>",
        }
    )
    data = skewfit.load(root / start)
    assert data.task == "images"
    assert rows(data, root / VOC / "JPEGImages") == {"a.jpg": ["cat", "person"], "b.jpg": []}


def test_vocs_lists_are_matched_by_id_and_difficult_counts(folder):
    lists = {"val": "a\nb\nc", "cat_val": "c -1\nb  0\na  1", "dog_val": "a -1\nb -1\nc 1"}
    root = folder({f"ImageSets/Main/{name}.txt": text for name, text in lists.items()})
    assert skewfit.load(root, split="val").y.tolist() == ["cat", "cat", "dog"]
    matrix = skewfit.load(root, split="val", task="multilabel").y
    assert matrix.tolist() == [[1, 0], [1, 0], [0, 1]]
    with pytest.raises(InputError, match=r"no split 'test'\. It has val"):
        skewfit.load(root, split="test")
    with pytest.raises(InputError, match=r"dog_val.txt is cut off.* lacks c"):
        skewfit.load(folder({"ImageSets/Main/dog_val.txt": "a 1\nb 1"}), split="val")


def voc(*objects, file=""):
    listed = "".join(f"<object><name>{name}</name></object>" for name in objects)
    return f"<annotation><filename>{file}</filename>{listed}</annotation>"


@pytest.mark.parametrize(
    ("labels", "images"), [("Annotations/", "JPEGImages/"), ("annotations/", "images/"), ("", "")]
)
def test_voc_keeps_every_image_in_any_layout_and_with_any_extension(folder, labels, images):
    files = {
        "a.xml": voc("mug", file="old.jpg"),
        "b.1.xml": voc("pot"),
        "c.xml": voc("pot", file="z.gif"),
    }
    photographs = dict.fromkeys(images + name for name in ("a.png", "b.1.JPG", "z.gif", "d.jpg"))
    root = folder(
        {labels + name: text for name, text in files.items()} | dict.fromkeys(photographs, "")
    )
    with pytest.warns(DataWarning, match="1 image.* no annotation"):
        found = rows(skewfit.load(root), root / images)
    assert found == {"a.png": ["mug"], "b.1.JPG": ["pot"], "z.gif": ["pot"], "d.jpg": []}


def test_labels_that_differ_only_in_spelling_are_one(folder):
    root = folder({"a.xml": voc("mug"), "b.xml": voc("Mug", "pot"), "c.XML": voc("mug")})
    folder({"a.png": ""})
    with pytest.warns(DataWarning, match="read 'Mug' as 'mug', in 1 row"):
        assert skewfit.load(root).y.tolist() == [[1, 0], [1, 1], [1, 0]]
    assert load(root, exact_names=True).label_names == ["Mug", "mug", "pot"]


@pytest.mark.parametrize("root_name", ["mug", "crockery"])
def test_cocos_root_category_is_no_label(folder, root_name):
    categories = [
        {"id": 0, "name": root_name, "supercategory": "none"},
        {"id": 1, "name": "mug", "supercategory": root_name},
        {"id": 90, "name": "pot", "supercategory": root_name},
    ]
    root = folder({"_a.coco.json": json.dumps(COCO | {"categories": categories}), "a.jpg": ""})
    for path in (root, root / "_a.coco.json"):
        with pytest.warns(DataWarning, match=f"left out the category '{root_name}'"):
            data = skewfit.load(path)
        assert (data.label_names, rows(data, root)) == (
            ["mug", "pot"],
            {"a.jpg": ["pot"], "b.jpg": []},
        )


@pytest.mark.parametrize(
    "cells",
    [
        ("['cat', 'sea lion']", "['sea lion']", "[]"),
        ('c("cat", "sea lion")', 'c("sea lion")', "character(0)"),
        ("cat|sea lion", "sea lion", ""),
    ],
)
def test_an_image_tables_lists_are_read_as_any_tables(folder, cells):
    root = folder(
        {"t.csv": pd.DataFrame({"image": list("abc"), "labels": cells}).to_csv(index=False)}
    )
    assert rows(skewfit.load(root), root) == {"a": ["cat", "sea lion"], "b": ["sea lion"], "c": []}


def test_the_rows_of_one_images_boxes_are_merged(folder):
    root = folder({"t.csv": "filename,class,xmin\nb.png,mug,1\na.png,mug,2\nb.png,tea pot,3"})
    with pytest.warns(DataWarning, match="merged 3 rows into the 2 image.*'filename'"):
        data = skewfit.load(root / "t.csv")
    assert rows(data, root) == {"b.png": ["mug", "tea pot"], "a.png": ["mug"]}
    assert data.ids.values.tolist() == ["b.png", "a.png"]


@pytest.mark.parametrize(("column", "target"), [("file", "train.csv"), ("image_id", "")])
def test_a_listed_image_is_found_with_another_extension_or_none(folder, column, target):
    table = f"{column},label\n1,mug\nb.jpg,pot\nc.2,pot"
    root = folder({"train.csv": table, "train/1.jpg": "", "train/b.png": "", "train/c.2.PNG": ""})
    with pytest.warns(DataWarning, match="found 1 image.* 'b.png' for 'b.jpg'"):
        found = rows(skewfit.load(root / target), root / "train")
    assert found == {"1.jpg": ["mug"], "b.png": ["pot"], "c.2.PNG": ["pot"]}


@pytest.mark.parametrize(
    "files",
    [
        {"_classes.csv": "filename, mug, pot\na.png, 1, 0\nb.png, 0, 1", "a.png": "", "b.png": ""},
        {"a.xml": voc("mug"), "b.xml": voc("pot"), "a.png": "", "b.png": ""},
        {"mug/a.png": "", "pot/b.png": "", ".ipynb_checkpoints/notes.txt": ""},
    ],
    ids=["table", "voc", "folders"],
)
def test_each_split_may_have_a_folder_of_its_own(folder, files):
    root = folder(
        {f"{part}/{name}": text for part in ("train", "valid") for name, text in files.items()}
    )
    with pytest.warns(DataWarning, match="read the split 'train', and left out 'valid', with 2"):
        train = skewfit.load(root)
    assert list(rows(train, root / "train").values()) == [["mug"], ["pot"]]
    valid = skewfit.load(root, split="val", like=train)
    assert list(rows(valid, root / "valid").values()) == [["mug"], ["pot"]]
    with pytest.raises(InputError, match="Name one with --split"):
        skewfit.load(root, like=train)


def test_images_outside_the_labels_folders_are_counted(folder):
    root = folder(dict.fromkeys(["mug/a.png", "pot/b.png", "c.png", "pot/old/d.png"], ""))
    with pytest.warns(DataWarning, match="left out 2 image"):
        assert rows(skewfit.load(root), root) == {"mug/a.png": ["mug"], "pot/b.png": ["pot"]}


def test_coco_maps_its_ids_and_keeps_an_image_with_no_annotation(folder):
    root = folder({"annotations/instances_val2017.json": json.dumps(COCO)})
    data = skewfit.load(root / "annotations/instances_val2017.json")
    assert data.label_names == ["person", "brush"]
    assert rows(data, root) == {"val2017/a.jpg": ["brush"], "val2017/b.jpg": []}


def test_nus_wide_needs_no_photographs_and_notes_its_odd_line(folder):
    root = folder(NUS)
    assert skewfit.load(root).y.tolist() == [[1, 1], [0, 0], [0, 1]]
    with pytest.warns(DataWarning, match="line 2: took -1130179 for 0"):
        train = skewfit.load(root, split="train")
    assert rows(train, root / "Flickr") == {"lake/1.jpg": ["lake", "sky"], "road/2.jpg": []}


@pytest.mark.parametrize(
    "text",
    [
        "image,cat,dog\na.png,1.00E+00,+1\nb b.png,0,0\n",
        "\ufeffMy pets\r\n\r\n Filename ;cat;dog;ID\r\na.png;Yes;TRUE;1\r\n;;;\r\nb b.png;no;-1;2",
        "path,labels\na.png,dog; cat\nb b.png,\n",
        'tags\tfile\n"cat,dog"\ta.png\n\tb b.png\n',
    ],
)
def test_a_users_csv_is_read_in_any_usual_layout(folder, text):
    root = folder({"pets.csv": text, "images/a.png": ""})
    for path in (root, root / "pets.csv"):
        assert rows(skewfit.load(path), root / "images") == {"a.png": ["cat", "dog"], "b b.png": []}


def test_a_test_set_takes_the_training_sets_labels_by_name(folder, tmp_path):
    root = folder({"a.csv": "image,labels\na,cat;dog", "b.csv": "image,labels\nb,dog;ant"})
    with pytest.warns(DataWarning, match="ignored 1 label"):
        test = skewfit.load(root / "b.csv", like=skewfit.load(root / "a.csv"))
    write_parquet(test, tmp_path / "test.parquet")
    assert rows(read_parquet(tmp_path / "test.parquet"), root) == {"b": ["dog"]}


@pytest.mark.parametrize(
    ("files", "target", "message"),
    [
        ({"c.json": json.dumps(COCO).replace('"brush"', "null")}, "c.json", "90 has no name"),
        ({"notes.txt": "x", "labels.xml": "<labels/>"}, "", "is a folder, but not VOC's"),
        ({"a.csv": "x", "b.csv": "x"}, "", "Give one of them"),
        ({"a.csv": "image,cat\na,1\nb,maybe"}, "", "line 3: the column 'cat' is 'maybe'"),
        ({"a.csv": "image,cat\na,1\na,0"}, "", "line 3: .* is 'a', as in an earlier row"),
        ({"a.csv": "image,cat,cat\na,1,0"}, "", "two columns are named 'cat'"),
        ({"a.csv": "image,cat\n"}, "", "lists no image"),
        ({"Annotations/a.xml": "<annotation>\n<object>"}, "", "a.xml, line 2: .* cut off"),
        ({"Annotations/a.xml": '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>'}, "", "refused"),
        ({"c.json": json.dumps(COCO)[:-9]}, "c.json", "line 1: the JSON is broken"),
        (
            {"c.json": '{"images": [{"a": ' + "[" * 100_000},
            "c.json",
            "nested more deeply than the limit",
        ),
        ({"c.json": json.dumps(COCO | {"images": COCO["images"] * 2})}, "c.json", "same id to two"),
        ({"c.json": '{"images": []}'}, "c.json", "lacks 'categories'"),
        ({"c.json": json.dumps(COCO | {"images": []})}, "c.json", "annotation for image 7"),
        (NUS | {"Groundtruth/AllLabels/Labels_sky.txt": "1\n0"}, "", "2 flags for 3 images"),
        (NUS | {"Groundtruth/AllLabels/Labels_sky.txt": "1\nx\n0"}, "", "line 2: expected 0 or 1"),
        ({"Groundtruth.zip": ""}, "", "Unpack Groundtruth.zip"),
    ],
)
def test_a_broken_set_is_refused(folder, files, target, message):
    with pytest.raises(InputError, match=message):
        skewfit.load(folder(files) / target)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "shape", "inverse_tau"),
    [
        ("voc2012-labels", (11_540, 20), 13.03),
        ("coco2017-labels", (123_287, 80), 27.58),
        ("nus-wide-labels", (269_648, 81), 43.35),
    ],
)
def test_the_full_label_sets_match_table_4(mirror, monkeypatch, tmp_path, name, shape, inverse_tau):
    if not (mirror / "images/labels-full").is_dir():
        pytest.skip("this mirror has no image labels")
    monkeypatch.setenv("SKEWFIT_MIRROR", str(mirror))
    obtain(name, tmp_path)
    y = load_labels(name, tmp_path).y
    assert (y.shape, round(skewfit.imbalance(y).imb2, 2)) == (shape, inverse_tau)


@pytest.mark.slow
def test_vocs_xml_and_its_lists_agree(mirror, tmp_path):
    root = mirror / "images/voc2012-subset" / VOC
    shutil.copytree(root / "Annotations", tmp_path / "Annotations")
    assert rows(skewfit.load(tmp_path), tmp_path) == rows(skewfit.load(root), root)
