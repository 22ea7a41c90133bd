"""Folders of images, and the label files of COCO, PASCAL VOC and NUS-WIDE."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np

from skewfit.errors import InputError, note, some_of
from skewfit.io.dataset import Dataset
from skewfit.io.delimited import Delimited
from skewfit.io.formats import is_photograph
from skewfit.io.reading import ReadOptions
from skewfit.io.text import content_lines, line_error, read_bytes, read_text
from skewfit.loading.images import (
    find_images,
    label_matrix,
    label_table_in,
    labelled_images,
    photographs_in,
    read_class_folders,
    read_label_table,
    require_split,
    split_key,
    subfolders,
    unlabelled_images,
    with_one_spelling,
)

_ALL_IMAGES_OF_2017 = 123_287
_LISTS = "ImageSets/Main"
_VOC_PHOTOGRAPHS = ("JPEGImages", "images", "Images", "")
_PHOTOGRAPH_FOLDERS = ("Flickr", "images", "")


def read_image_folder(folder: Path, options: ReadOptions) -> Dataset:
    """Read a folder of images in whichever layout it has."""
    split = options.split
    if root := _voc_root(folder):
        return _read_voc(root, root / "Annotations", options)
    if _is_nuswide(folder):
        return read_nuswide(folder, split)
    if split is None and not options.labelled and (paths := photographs_in(folder)):
        return unlabelled_images(folder, paths)
    if found := label_table_in(folder, options):
        return read_label_table(*found)
    if part := _split_folder(folder, options):
        return read_image_folder(part, replace(options, split=None))
    if data := read_class_folders(folder, options):
        return data
    if any(is_photograph(file) for name in _VOC_PHOTOGRAPHS for file in (folder / name).glob("*")):
        for place in (folder / "annotations", folder):
            if _xml_files(place):
                return _read_voc(folder, place, options)
        if len(files := sorted(folder.glob("*.json"))) == 1:
            return read_coco(files[0], read_text(files[0], options.encoding), options)
    hint = " For COCO, give one of its instances files." * (folder / "annotations").is_dir()
    raise InputError(
        f"{folder} is a folder, but not VOC's, NUS-WIDE's, one with a label CSV that has an image "
        f"column, or one with a folder of images for each label.{hint}"
    )


def _split_folder(folder: Path, options: ReadOptions) -> Path | None:
    """Return the folder of the split that is wanted. If there are splits, the default is train."""
    parts = subfolders(folder)
    if options.split is not None:
        return folder / require_split(folder, options.split, [part.name for part in parts])
    splits = {split_key(part.name): part for part in parts}
    if "train" not in splits:
        return None
    if others := [repr(part.name) for part in parts if part != splits["train"]]:
        if options.like:
            raise InputError(f"{folder} has a folder for each split. Name one with --split.")
        note(
            f"{folder}: read the split {splits['train'].name!r}, and left out {some_of(others)}, "
            f"with {len(photographs_in(folder)) - len(photographs_in(splits['train'])):,} "
            "image(s). --split (split= in Python) names another."
        )
    return splits["train"]


def read_coco(path: Path, text: str, options: ReadOptions | None = None) -> Dataset:
    """Read a COCO instances file. The labels keep the order of their categories' ids.

    An image with no annotation is a row with no label.
    """
    options = options or ReadOptions()
    content = _coco_json(path, text)
    try:
        categories = sorted(content["categories"], key=lambda entry: entry["id"])
        names = {entry["id"]: str(entry["name"]) for entry in categories}
        files = {entry["id"]: str(entry["file_name"]) for entry in content["images"]}
        annotations = content["annotations"] if options.labelled else []
        pairs = dict.fromkeys((entry["image_id"], entry["category_id"]) for entry in annotations)
    except (KeyError, TypeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else "its layout differs"
        raise InputError(f"{path} is not a COCO instances file: {cause}.") from None
    if len(files) < len(content["images"]) or len(names) < len(categories):
        what = "categories" if len(names) < len(categories) else "images"
        raise InputError(f"{path} gives the same id to two {what}.")
    if nameless := [entry["id"] for entry in categories if entry["name"] in (None, "")]:
        raise InputError(f"{path}: the category {nameless[0]!r} has no name.")
    shown: dict[Any, list[Any]] = {image: [] for image in files}
    for image, category in pairs:
        if image not in files or category not in names:
            what = f"category {category!r}" if image in files else f"image {image!r}"
            raise InputError(f"{path} has an annotation for {what}, which it does not list.")
        shown[image].append(category)

    paths = find_images(path, _coco_places(path), list(files.values()))
    if not options.labelled:
        return unlabelled_images(path, paths)
    for root in _root_categories(categories, {category for _, category in pairs}):
        note(
            f"{path}: left out the category {names.pop(root)!r} (id {root}), which heads the rest."
        )
    y = label_matrix(path, list(shown.values()), list(names))
    return with_one_spelling(path, labelled_images(path, paths, y, list(names.values())), options)


def _coco_json(path: Path, text: str) -> Any:
    def without_outline(entry: dict[str, Any]) -> dict[str, Any]:
        entry.pop("segmentation", None)  # Outlines are nearly all of a file.
        return entry

    try:
        return json.loads(text, object_hook=without_outline)
    except json.JSONDecodeError as error:
        cause = f"the JSON is broken or cut off: {error.msg}."
        raise line_error(path, error.lineno, cause) from None
    except RecursionError:
        raise InputError(f"{path} is nested more deeply than the limit for JSON.") from None
    except ValueError:
        raise InputError(f"{path} has a number of thousands of digits.") from None


def _root_categories(categories: list[dict[str, Any]], used: set[Any]) -> list[Any]:
    """Return the ids of the categories that only stand above others, as Roboflow adds one."""
    parents = {str(entry.get("supercategory")) for entry in categories}
    return [
        entry["id"]
        for entry in categories
        if entry.get("supercategory") == "none"
        and entry["id"] not in used
        and str(entry["name"]) in parents - {"none"}
    ]


def _coco_places(path: Path) -> list[Path]:
    """Return where a file's images may be, starting with the place in the official archives."""
    split, here = path.stem.rpartition("_")[2], path.absolute().parent
    folders = (split, f"images/{split}", "images", "")
    places = [base / folder for base in (here.parent, here) for folder in folders]
    return [*places, here / "data"]


def read_converted_labels(folder: Path) -> Dataset:
    """Read the export of COCO 2017's labels, and add back the images that have no object."""
    names = {c["id"]: c["name"] for c in json.loads(read_text(folder / "categories.json"))}
    file = folder / "image_labels.csv.xz"
    table = Delimited.find(file, ["category_ids"])
    if table is None:
        raise InputError(f"{file} has no column category_ids.")
    shown = [list(map(int, cells[-1].split())) for _, cells in table.rows()]
    shown += [[]] * (_ALL_IMAGES_OF_2017 - len(shown))
    y = label_matrix(file, shown, list(names))
    return labelled_images(file, [""] * len(y), y, list(names.values()))


def _voc_root(folder: Path) -> Path | None:
    """Return one year's folder, given that, or VOCdevkit, or the folder that holds VOCdevkit."""
    places = (folder, *sorted(folder.glob("VOC*")), *sorted(folder.glob("VOCdevkit/VOC*")))
    roots = [p for p in places if (p / _LISTS).is_dir() or _xml_files(p / "Annotations")]
    if len(roots) > 1:
        raise InputError(f"{folder} holds {roots[0].name} and {roots[1].name}. Give one of them.")
    return roots[0] if roots else None


def _xml_files(folder: Path) -> dict[str, Path]:
    """Return a folder's XML files by their stems, in the order of those."""
    return dict(sorted((file.stem, file) for file in folder.glob("[!.]*.[xX][mM][lL]")))


def _read_voc(root: Path, annotations: Path, options: ReadOptions) -> Dataset:
    """Read the lists for each class if there are any, and else each image's XML."""
    splits = {file.stem for file in (root / _LISTS).glob("*.txt") if "_" not in file.stem}
    split = "trainval" if options.split is None and "trainval" in splits else options.split
    places = [root / name for name in _VOC_PHOTOGRAPHS]
    files = _xml_files(annotations)
    ids = list(files)
    if split is not None:
        split = require_split(root, split, splits)
        listing = read_text(root / _LISTS / f"{split}.txt", options.encoding)
        ids = _voc_ids(listing, files)
        if lists := sorted((root / _LISTS).glob(f"*_{split}.txt")):
            y = np.column_stack([_voc_flags(file, ids, options.encoding) for file in lists])
            names = [file.stem.rpartition("_")[0] for file in lists]
            data = labelled_images(root, find_images(root, places, ids, ".jpg"), y, names)
            return with_one_spelling(root, data, options)

    found = [files.get(image) or files.get(Path(image).stem) for image in ids]
    entries = [_voc_xml(file, options.encoding) if file else ("", set()) for file in found]
    paths = find_images(root, places, ids, ".jpg", [name for name, _ in entries])
    shown, n_bare = [objects for _, objects in entries], found.count(None)
    if split is None and paths:
        bare = sorted(set(filter(is_photograph, paths[0].parent.glob("*"))).difference(paths))
        paths, shown, n_bare = paths + bare, shown + [set()] * len(bare), len(bare)
    if not options.labelled:
        return unlabelled_images(root, paths)
    if n_bare:
        note(f"{root}: {{count}} image(s) have no annotation, and so no label.", n_bare)
    names = sorted(set().union(*shown))
    data = labelled_images(root, paths, label_matrix(root, shown, names), names)
    return with_one_spelling(root, data, options)


def _voc_ids(listing: str, annotated: dict[str, Path]) -> list[str]:
    """Return the images of a split's list. A line is one name if there is an XML of that name."""
    lines = (line for _, line in content_lines(listing, "\0"))
    return [name for line in lines for name in ([line] if line in annotated else line.split())]


def _voc_flags(file: Path, ids: list[str], encoding: str | None) -> list[bool]:
    """Return which of the images one class's list marks as present or difficult."""
    present = {}
    for number, line in content_lines(read_text(file, encoding), "#"):
        image, *flag = line.split()
        if flag not in (["-1"], ["0"], ["1"]):
            raise line_error(file, number, "expected an image's id and -1, 0 or 1.")
        present[image] = flag != ["-1"]
    if absent := set(ids) - present.keys():
        raise InputError(f"{file} is cut off, or of another split: it lacks {min(absent)}.")
    return [present[image] for image in ids]


def _voc_xml(file: Path, encoding: str | None) -> tuple[str, set[str]]:
    """Return the name of the image that an XML describes, and its objects' classes."""
    from defusedxml import DefusedXmlException, ElementTree

    content = read_text(file, encoding) if encoding else read_bytes(file)
    try:
        root = ElementTree.fromstring(content)
    except DefusedXmlException:
        raise InputError(f"{file} declares XML entities, which are refused as unsafe.") from None
    except ParseError as error:
        raise line_error(file, error.position[0], "the XML is broken or cut off.") from None
    except (LookupError, ValueError):
        raise InputError(f"{file} declares an unusual encoding. Name it with --encoding.") from None
    # Not every <name>: a person's parts have names too.
    objects = {(name.text or "").strip() for name in root.findall("object/name")} - {""}
    return (root.findtext("filename") or "").strip(), objects


def _is_nuswide(folder: Path) -> bool:
    return any(_find(folder, name) for name in ("AllLabels", "TrainTestLabels", "Groundtruth.zip"))


def read_nuswide(folder: Path, split: str | None, photographs: Path | None = None) -> Dataset:
    """Read NUS-WIDE. Without its list of images, the labels are read and the paths are empty."""
    if split is not None:
        split = require_split(folder, split, ("train", "test"))
    part = (split or "").title()
    group, ending = ("TrainTestLabels", f"_{part}.txt") if part else ("AllLabels", ".txt")
    files = sorted((_find(folder, group) or folder).glob(f"Labels_*{ending}"))
    if not files:
        raise InputError(f"{folder} has no {group}/Labels_*{ending}. Unpack Groundtruth.zip there.")
    columns = [_concept_flags(file) for file in files]
    n_images = max(map(len, columns))
    listing = _find(folder, f"{part}Imagelist.txt")
    paths: list[Any] = [""] * n_images
    if listing:
        listed = [line.replace("\\", "/") for _, line in content_lines(read_text(listing), "#")]
        places = [(photographs or folder) / name for name in _PHOTOGRAPH_FOLDERS]
        root = next(place for place in places if place.is_dir() or place is places[-1])
        paths = [root / name for name in listed]
    for file, column in zip(files, columns, strict=True):
        if len(column) != len(paths):
            raise InputError(f"{file} has {len(column):,} flags for {len(paths):,} images.")
    names = [file.name.removeprefix("Labels_").removesuffix(ending) for file in files]
    return labelled_images(folder, paths, np.column_stack(columns), names)


def _find(folder: Path, name: str) -> Path | None:
    """Return a part of NUS-WIDE, whether its archive was unpacked in place or into a folder."""
    places = (folder / parent / name for parent in ("", "Groundtruth", "ImageList"))
    return next((place for place in places if place.exists()), None)


def _concept_flags(file: Path) -> Any:
    text = read_text(file)
    cells = text.split()
    if not set(cells) <= {"0", "1"}:
        for number, line in content_lines(text, "\0"):
            # The published Labels_lake_Train.txt has one such line.
            if line[0] == "-" and line[1:].isdigit():
                note(f"{file}, line {number}: took {line} for 0.")
            elif line not in ("0", "1"):
                raise line_error(file, number, f"expected 0 or 1, not {line[:40]!r}.")
    return np.fromiter(map("1".__eq__, cells), dtype=bool, count=len(cells))
