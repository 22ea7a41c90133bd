import os

import numpy as np
import pytest
import torch
from PIL import Image

from skewfit import InputError
from skewfit.errors import DataWarning
from skewfit.models.networks.images import Photographs
from skewfit.models.networks.photographs import read_pixels, readable


@pytest.mark.parametrize(
    ("mode", "colour", "name", "expected"),
    [
        ("L", 100, "a.jpg", (100, 100, 100)),
        ("1", 1, "a.png", (255, 255, 255)),
        ("I;16", 100 * 257, "a.png", (100, 100, 100)),
        ("CMYK", (0, 255, 255, 0), "a.jpg", (255, 0, 0)),
        ("RGBA", (0, 0, 255, 0), "a.png", (255, 255, 255)),
        ("LA", (0, 255), "a.png", (0, 0, 0)),
        ("P", (0, 128, 0), "a.gif", (0, 128, 0)),
    ],
)
def test_any_kind_of_image_becomes_rgb(tmp_path, mode, colour, name, expected):
    Image.new(mode, (50, 30), colour).save(tmp_path / name)
    pixels = read_pixels(tmp_path / name, 8)
    np.testing.assert_allclose(pixels, np.broadcast_to(expected, (8, 8, 3)), atol=2)


@pytest.mark.parametrize(
    ("dtype", "black", "white"),
    [
        (np.float32, 0, 1),
        (np.float32, 0, 1.02),
        (np.float32, 0, 1e-4),
        (np.float32, 0, 255),
        (np.float32, -3, 3),
        (np.int32, 0, 255),
        (np.int32, 0, 2**31 - 1),
        (np.int32, -1024, 3071),
        (np.uint16, 0, 2**12 - 1),
        (np.uint16, 0, 2**16 - 1),
    ],
)
def test_a_deep_tiff_keeps_its_grey_levels(tmp_path, dtype, black, white):
    ramp = np.linspace(0, 1, 256).reshape(16, 16)
    Image.fromarray((black + ramp * (white - black)).astype(dtype)).save(tmp_path / "a.tif")
    np.testing.assert_allclose(read_pixels(tmp_path / "a.tif", 16)[..., 0], 255 * ramp, atol=1.01)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("values", "expected"),
    [([0.25, 0.5, np.nan, np.inf], [64, 128, 0, 255]), ([0] * 4, [0] * 4), ([np.nan] * 4, [0] * 4)],
)
def test_a_dim_float_image_stays_dim_and_a_gap_is_black(tmp_path, values, expected):
    Image.fromarray(np.float32(values).reshape(2, 2)).save(tmp_path / "a.tif")
    assert read_pixels(tmp_path / "a.tif", 2)[..., 0].ravel().tolist() == expected


def test_batches_come_in_order_and_are_decoded_in_this_process(tmp_path):
    here = os.getpid()

    class Local(Photographs):
        def __getitem__(self, row):
            assert os.getpid() == here  # Under spawn, another would run the user's script again.
            return super().__getitem__(row)

    paths = [tmp_path / f"{grey}.png" for grey in range(7)]
    for grey, path in enumerate(paths):
        Image.new("L", (4, 4), grey).save(path)
    images, rows = (
        Local(paths, 4, torch.device("cpu"), 2, [0] * 3, [1 / 255] * 3),
        [[6, 0, 3], [1, 2], [5]],
    )
    assert [batch[:, 0, 0, 0].round().tolist() for batch in images.batches(rows)] == rows


def test_a_photograph_is_turned_upright(tmp_path):
    image, exif = Image.new("L", (64, 32)), Image.Exif()
    image.paste(255, (0, 0, 32, 32))
    exif[0x0112] = 6  # The stored left edge is the top.
    image.save(tmp_path / "a.jpg", exif=exif)
    pixels = read_pixels(tmp_path / "a.jpg", 8)
    assert pixels[0].min() > 240 > 15 > pixels[-1].max()


def test_broken_images_are_named_and_are_skipped_only_on_request(tmp_path):
    paths = [tmp_path / f"{name}.jpg" for name in ("fine", "cut", "text", "gone")]
    Image.effect_noise((200, 200), 50).save(paths[0])
    paths[1].write_bytes(paths[0].read_bytes()[:5000])
    paths[2].write_text("<html>")
    named = (
        r"(?s)3 image.*cut.jpg: .*truncated.*text.jpg: it is not an.*gone.jpg: it does not exist"
    )
    with pytest.raises(InputError, match=named):
        readable(paths, skip=False, n_jobs=2)
    with pytest.warns(DataWarning, match=named):
        assert readable(paths, skip=True, n_jobs=1).tolist() == [True, False, False, False]
    with pytest.raises(InputError, match="3 image"):
        readable(paths[1:], skip=True, n_jobs=1)
