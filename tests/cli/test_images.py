import struct
from pathlib import Path

import numpy as np
import pytest

from support.command_line import command
from support.small_models import echo

Image = pytest.importorskip("PIL.Image")

RGB = np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8)
GREY = RGB[..., 0]


def write(pixels, name="picture.png", **options):
    Image.fromarray(pixels).save(name, **options)
    return name


def assert_scaled(array, pixels):
    assert array.shape == pixels.shape
    np.testing.assert_allclose(array, pixels / 127.5 - 1, atol=1e-6)


@pytest.mark.parametrize("name", ["a.png", "a.bmp", "a b=c.PNG"])
def test_a_float_input_spans_minus_one_to_one(fed, name):
    array, err = fed(write(RGB, name), shape=(1, 5, 7, 3))
    assert_scaled(array, RGB[None])
    assert "scaled to [-1, 1]" in err


def test_the_content_decides_the_format(fed):
    array, _ = fed(write(RGB, "wrong.npy", format="PNG"), shape=(1, 5, 7, 3))
    assert_scaled(array, RGB[None])


@pytest.mark.parametrize(
    ("shape", "pixels", "expected"),
    [
        ((1, 3, 5, 7), RGB, RGB.transpose(2, 0, 1)[None]),
        ((5, 7, 3), RGB, RGB),
        ((3, 5, 7), RGB, RGB.transpose(2, 0, 1)),
        ((2, 5, 7, 3), RGB, np.stack([RGB, RGB])),
        ((None, None, None, 3), RGB, RGB[None]),
        ((1, 5, 7, 4), RGB, np.dstack([RGB, np.full((5, 7), 255)])[None]),
        ((1, 5, 7, 3), GREY, np.dstack([GREY] * 3)[None]),
        ((1, 5, 7, 1), np.dstack([GREY] * 3), GREY[None, :, :, None]),
        ((1, 1, 5, 7), GREY, GREY[None, None]),
        ((1, 5, 7), GREY, GREY[None]),
        ((5, 7), GREY, GREY),
    ],
)
def test_it_is_laid_out_for_the_input(fed, shape, pixels, expected):
    assert_scaled(fed(write(pixels), shape=shape)[0], expected)


def test_it_is_resized(fed):
    array, err = fed(write(RGB), shape=(1, 9, 4, 3))
    expected = Image.fromarray(RGB).resize((4, 9), Image.Resampling.BILINEAR)
    assert_scaled(array, np.asarray(expected)[None])
    assert "7x5 RGB PNG, resized to 4x9" in err


def test_an_open_size_keeps_the_proportions_unless_given(fed):
    assert fed(write(RGB), shape=(1, 10, None, 3))[0].shape == (1, 10, 14, 3)
    assert fed(write(RGB), "--shape", "1x10x6x3", shape=(1, 10, None, 3))[0].shape == (1, 10, 6, 3)


def test_a_palette_gives_its_colours(fed):
    image = Image.fromarray(RGB).quantize(8)
    image.save("palette.png")
    assert_scaled(fed("palette.png", shape=(5, 7, 3))[0], np.asarray(image.convert("RGB")))


def test_what_is_transparent_is_white(fed):
    alpha = np.full((5, 7), 255, np.uint8)
    alpha[0] = 0
    expected = RGB.copy()
    expected[0] = 255
    assert_scaled(fed(write(np.dstack([RGB, alpha])), shape=(5, 7, 3))[0], expected)


def test_sixteen_bits_are_scaled_and_keep_their_precision(fed):
    deep = np.random.default_rng(1).integers(0, 1 << 16, (5, 7), np.uint16)
    assert_scaled(fed(write(deep), shape=(5, 7, 3))[0], np.dstack([deep / 257] * 3))


def test_a_stated_depth_sets_the_range(fed):
    Path("ten.pgm").write_bytes(b"P5 2 2 1023\n" + np.array([0, 341, 682, 1023], ">u2").tobytes())
    assert_scaled(fed("ten.pgm", shape=(2, 2))[0], np.array([[0, 85], [170, 255]]))

    tags = {256: 2, 257: 2, 258: 12, 262: 1, 273: 8, 279: 6}
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    header = b"II*\0" + struct.pack("<I", 14) + bytes.fromhex("000555aaafff")
    Path("twelve.tif").write_bytes(header + struct.pack("<H", len(tags)) + entries + bytes(4))
    assert_scaled(fed("twelve.tif", shape=(2, 2))[0], np.array([[0, 85], [170, 255]]))


def test_exif_turns_a_photograph(fed):
    exif = Image.Exif()
    exif[0x0112] = 6
    upright, _ = fed(write(RGB, "plain.jpg"), shape=(5, 7, 3))
    turned, err = fed(write(RGB, "turned.jpg", exif=exif), shape=(7, 5, 3))
    np.testing.assert_array_equal(turned, np.rot90(upright, -1))
    assert "EXIF" in err


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_each_orientation_is_turned_as_pillow_turns_it(fed, name, orientation):
    from PIL import ImageOps

    exif = Image.Exif()
    exif[0x0112] = orientation
    with Image.open(write(RGB[:, :5], name, exif=exif)) as image:
        expected = np.asarray(ImageOps.exif_transpose(image))
    assert_scaled(fed(name, shape=(5, 5, 3))[0], expected)


def test_a_damaged_tag_beside_the_orientation_does_no_harm(fed):
    orientation = struct.pack("<HHII", 0x0112, 3, 1, 3)
    resolution_as_text = struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    exif = b"II*\0" + struct.pack("<IH", 8, 2) + orientation + resolution_as_text + bytes(4)
    assert_scaled(fed(write(RGB, exif=b"Exif\0\0" + exif), shape=(5, 7, 3))[0], RGB[::-1, ::-1])


@pytest.mark.parametrize("name", ["a.gif", "a.tif", "a.png"])
def test_each_frame_runs(saved, name):
    first, *rest = (Image.new("L", (7, 5), grey) for grey in (0, 51, 255))
    first.save(name, save_all=True, append_images=rest)
    outcome = command("run", saved(echo({"shape": (5, 7), "name": "x"})), name, "-o", "out.npz")
    assert outcome.out.splitlines()[::3] == ["frame 0", "frame 1", "frame 2"]
    with np.load("out.npz") as arrays:
        assert_scaled(arrays["x"][:, 0, 0], np.array([0, 51, 255]))
        assert arrays["frame"].tolist() == [0, 1, 2]


def test_pages_of_different_sizes_cannot_be_stacked(saved):
    Image.new("L", (7, 5)).save("a.tif", save_all=True, append_images=[Image.new("L", (2, 2))])
    model = saved(echo({"shape": (1, None, None, 1)}))
    assert "changes its shape" in command("run", model, "a.tif", "-o", "out.npy").error
    assert len(command("run", model, "a.tif", "--json").out.splitlines()) == 2


def test_a_photographs_preview_is_no_frame(fed):
    write(RGB, "a.jpg", format="MPO", save_all=True, append_images=[Image.new("RGB", (2, 2))])
    assert fed("a.jpg", shape=(5, 7, 3))[0].shape == (5, 7, 3)


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_pixels_whose_range_is_unknown_are_refused(saved, dtype):
    picture = write(GREY.astype(dtype), "depth.tif")
    assert "save it as .npy" in command("run", saved(echo({"shape": (5, 7, 3)})), picture).error


@pytest.mark.parametrize(("dtype", "offset"), [("uint8", 0), ("int8", -128)])
def test_an_8_bit_input_spans_its_range(fed, dtype, offset):
    array, _ = fed(write(RGB), shape=(5, 7, 3), dtype=dtype, quantization=(0.02, 7))
    np.testing.assert_array_equal(array, RGB.astype(int) + offset)


def test_mean_and_std_give_real_values_which_are_then_quantized(fed):
    arguments = (write(RGB), "--mean", "10,20,30", "--std", "49")
    real = (RGB - np.array([10, 20, 30])) / 49
    np.testing.assert_allclose(fed(*arguments, shape=(5, 7, 3))[0], real, atol=1e-6)
    array, err = fed(*arguments, shape=(5, 7, 3), dtype="int8", quantization=(1 / 32, -10))
    np.testing.assert_array_equal(array, np.clip(np.rint(real * 32) - 10, -128, 127))
    assert "(pixel - 10,20,30) / 49, quantized" in err


def test_std_alone_subtracts_nothing(fed):
    np.testing.assert_allclose(fed(write(RGB), "--std", 255, shape=(5, 7, 3))[0], RGB / 255, 1e-6)


@pytest.mark.parametrize(
    ("shape", "arguments", "message"),
    [
        ((1, 640), [], "it is a picture, and the input 'x' is float32[1, 640]"),
        ((5, 7, 3), ["--mean", "1,2"], "--mean has 2 values for 3 channel(s)"),
        ((5, 7, 3), ["--std", "0"], "--std cannot be 0"),
        ((5, 7, 3), ["--std", "nan"], "'nan' is not a number"),
    ],
)
def test_mistakes_are_named(saved, shape, arguments, message):
    model = saved(echo({"shape": shape, "name": "x"}))
    assert message in command("run", model, write(RGB), *arguments).error


def test_a_cut_picture_is_named(saved):
    path = Path(write(np.tile(RGB, (20, 20, 1)), "cut.jpg"))
    path.write_bytes(path.read_bytes()[:-500])
    error = command("run", saved(echo({"shape": (5, 7, 3)})), path).error
    assert "cut.jpg: the picture cannot be decoded" in error
