"""What a TFLite file says of its inputs and outputs."""

import io
import zipfile

import flatbuffers
import numpy as np
import pytest
import soundfile

from support.command_line import command
from support.tflite_writer import ModelWriter, table

Image = pytest.importorskip("PIL.Image")

RGB = np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8)
AXIS_LABELS, VALUE_LABELS = np.int8(2), np.int8(3)


def packed(builder, value):
    """A table is a dict by slots, as the published schema numbers them."""
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        offsets = [packed(builder, item) for item in value]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()
    nested = {k: packed(builder, x) for k, x in value.items() if not isinstance(x, np.generic)}
    builder.StartObject(8)
    for slot, field in value.items():
        if slot in nested:
            builder.PrependUOffsetTRelativeSlot(slot, nested[slot], 0)
        else:
            getattr(builder, f"Prepend{field.dtype.name.title()}Slot")(slot, int(field), 0)
    return builder.EndObject()


def normalization(mean, std):
    return {4: [{0: np.uint8(1), 1: {0: np.float32(mean), 1: np.float32(std)}}]}


def audio(rate, channels=1):
    return {3: {0: np.uint8(4), 1: {0: np.uint32(rate), 1: np.uint32(channels)}}}


def labels(kind, *names):
    return {6: [{0: "readme", 2: np.int8(1)}, *({0: name, 2: kind} for name in names)]}


@pytest.fixture
def described(saved):
    """An echo of `x`. Its signature calls the input `in` and the output `out`."""

    def write(shape, of_input=None, of_output=None, files=(), *, cut=None, **keywords):
        builder = flatbuffers.Builder()
        root = {0: "a name", 3: [{2: [of_input or {}], 3: [of_output or {}]}], 4: "an author"}
        builder.Finish(packed(builder, root), b"M001")
        model = ModelWriter()
        x = model.input(shape, name="x", **keywords)
        model.signature("echo", {"in": x}, {"out": x})
        buffer = model.constant(np.frombuffer(builder.Output()[:cut], np.uint8)).table.buffer
        model.root.metadata = [table("Metadata", name="TFLITE_METADATA", buffer=buffer)]
        content = io.BytesIO(model.finish(x))
        with zipfile.ZipFile(content, "a") as archive:
            for name, text in dict(files).items():
                archive.writestr(name, text)
        return saved(content.getvalue())

    Image.fromarray(RGB).save("picture.png")
    return write


def values(*arguments):
    return np.array(command("run", *arguments, "--json").json["outputs"][0]["values"])


def test_its_normalization_is_used_unless_options_give_another(described):
    model = described((5, 7, 3), normalization([10, 20, 30], [49.1]))
    expected = (RGB - np.array([10, 20, 30])) / 49.1
    np.testing.assert_allclose(values(model, "picture.png"), expected, atol=1e-6)
    by_signature = values(model, "picture.png", "--signature", "echo")
    np.testing.assert_allclose(by_signature, expected, atol=1e-6)
    np.testing.assert_allclose(values(model, "picture.png", "--std", 2), RGB / 2)
    assert "normalization  x  (pixel - 10,20,30) / 49.1" in command("inspect", model).out


def test_a_quantized_input_is_normalized_and_plain_integers_are_not(described):
    stated = normalization([0], [255])
    model = described((5, 7, 3), stated, dtype="int8", quantization=(1 / 127, 0))
    np.testing.assert_allclose(values(model, "picture.png"), RGB / 255, atol=0.51 / 127)
    model = described((5, 7, 3), stated, dtype="uint8")
    np.testing.assert_array_equal(values(model, "picture.png"), RGB)


def test_pixels_stay_exact_where_quantizing_undoes_the_normalization(described):
    stated = normalization([127.5], [127.5])
    model = described((5, 7, 3), stated, dtype="uint8", quantization=(2 / 255, 127))
    command("run", model, "picture.png", "-o", "out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), RGB)


def test_its_sample_rate_is_used_unless_the_option_gives_another(described):
    soundfile.write("sound.wav", np.zeros(1600), 16_000)
    model = described((None,), audio(44_100))
    assert values(model, "sound.wav").shape == (4410,)
    assert values(model, "sound.wav", "--sample-rate", 8000).shape == (800,)
    assert "sample rate  x  44,100 Hz" in command("inspect", model).out


@pytest.mark.parametrize("shape", [(1, 8), (1, 4, 2)])
def test_its_channels_lie_side_by_side(described, shape):
    stereo = np.arange(8).reshape(4, 2) / 8
    model = described(shape, audio(8000, channels=2))
    soundfile.write("stereo.wav", stereo, 8000)
    np.testing.assert_array_equal(values(model, "stereo.wav"), stereo.reshape(shape))
    soundfile.write("mono.wav", stereo[:, 0], 8000)
    np.testing.assert_array_equal(values(model, "mono.wav"), stereo[:, [0, 0]].reshape(shape))


def test_its_labels_rank_the_scores_unless_the_option_gives_others(described, tmp_path):
    files = {"en.txt": "\ufeffcat\r\ndog\r\n", "de.txt": "Katze\nHund\n"}
    model = described((1, 2), None, labels(AXIS_LABELS, "en.txt", "de.txt"), files)
    np.save("x.npy", np.float32([0.25, 0.75]))
    assert command("run", model, "x.npy").out.splitlines()[1:] == [
        "  0.7500  1  dog",
        "  0.2500  0  cat",
    ]
    assert values(model, "x.npy").tolist() == [[0.25, 0.75]]
    (tmp_path / "own.txt").write_text("no\nyes\n")
    assert "1  yes" in command("run", model, "x.npy", "--labels", "own.txt").out
    (output,) = command("inspect", model, "--json").json["outputs"]
    assert output["metadata"]["labels"] == ["cat", "dog"]


def test_labels_that_fit_no_list_of_scores_are_not_an_error(described):
    for shape in (1, 4, 4, 2), (1, 3):
        model = described(shape, None, labels(AXIS_LABELS, "a.txt"), {"a.txt": "cat\ndog"})
        assert values(model, "--random").shape == shape


def test_a_detectors_classes_are_named(described):
    model = described((1, 3), None, labels(VALUE_LABELS, "a.txt"), {"a.txt": "cat\n\ndog"})
    np.save("x.npy", np.float32([2, 0, 7]))
    (output,) = command("run", model, "x.npy", "--json").json["outputs"]
    assert (output["values"], output["labels"]) == ([[2, 0, 7]], [["dog", "cat", None]])
    assert command("run", model, "x.npy").out.splitlines()[-1] == "  dog, cat, ?"


@pytest.mark.filterwarnings("always")
@pytest.mark.parametrize(
    ("keywords", "warning"),
    [
        ({"cut": 30}, "ignored the model's metadata: "),
        ({"of_input": normalization([0], [0])}, "its normalization divides by 0"),
        ({"of_output": labels(AXIS_LABELS, "gone.txt")}, "ignored the model's labels 'gone.txt'"),
    ],
)
def test_damage_is_a_warning(described, keywords, warning):
    outcome = command("run", described((5, 7, 3), **keywords), "picture.png")
    assert outcome.status == 0
    assert warning in outcome.err
