import json
import struct
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import soundfile

from support.command_line import command
from support.small_models import accumulator, echo
from support.tflite_writer import ModelWriter, Out

PCM, FLOAT, UNKNOWN = 1, 3, 0x1234
REST_OF_THE_GUID = bytes.fromhex("000000001000800000aa00389b71")


def tone(rate, seconds=0.05):
    return 0.5 * np.sin(2 * np.pi * 400 * np.arange(round(rate * seconds)) / rate)


def encoded(samples, encoding, width):
    if encoding == FLOAT:
        return samples.astype(f"<f{width}").tobytes()
    values = np.rint(samples * 2 ** (8 * width - 1)).astype("<i8") + (128 if width == 1 else 0)
    return values.reshape(-1, 1).view(np.uint8)[:, :width].tobytes()


def write(samples, rate=16_000, encoding=PCM, width=2, *, extensible=False):
    channels = 1 if samples.ndim == 1 else samples.shape[1]
    frame, tag = channels * width, 0xFFFE if extensible else encoding
    header = struct.pack("<HHIIHH", tag, channels, rate, rate * frame, frame, 8 * width)
    if extensible:
        header += struct.pack("<HHIH", 22, 8 * width, 0, encoding) + REST_OF_THE_GUID
    chunks = {b"fmt ": header, b"LIST": b"odd", b"data": encoded(samples, encoding, width)}
    body = b"WAVE" + b"".join(
        name + struct.pack("<I", len(content)) + content + bytes(len(content) % 2)
        for name, content in chunks.items()
    )
    Path("sound.wav").write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)
    return "sound.wav"


@pytest.mark.parametrize(
    ("encoding", "width", "extensible"),
    [(PCM, 1, False), (PCM, 2, False), (PCM, 3, True), (PCM, 4, False), (FLOAT, 4, True)],
)
def test_each_encoding_gives_the_same_wave(fed, encoding, width, extensible):
    path = write(tone(16_000), encoding=encoding, width=width, extensible=extensible)
    array, _ = fed(path, shape=(1, 800))
    np.testing.assert_allclose(array, tone(16_000)[None], atol=max(2.0 ** (-8 * width), 1e-7))


def test_stereo_at_another_rate_is_mixed_and_resampled(fed):
    stereo = np.stack([1.5 * tone(44_100), 0.5 * tone(44_100)], axis=1)
    array, err = fed(write(stereo, 44_100), shape=(800, 1))
    np.testing.assert_allclose(array, tone(16_000)[:, None], atol=1e-4)
    assert "2 channels mixed, resampled to 16,000 Hz" in err


def test_the_models_rate_can_be_given(fed):
    array, _ = fed(write(tone(16_000)), "--sample-rate", 8000, shape=(None, None))
    np.testing.assert_allclose(array, tone(8000)[None], atol=1e-4)


def test_a_clip_of_the_right_length_keeps_its_rate(fed):
    array, _ = fed(write(tone(8000), 8000), shape=(400,))
    np.testing.assert_allclose(array, tone(8000), atol=1e-4)


@pytest.mark.parametrize("name", ["a.flac", "a.aiff", "a.ogg", "a.mp3"])
def test_other_formats_are_read(fed, name):
    soundfile.write(name, tone(16_000, 1), 16_000)
    np.testing.assert_allclose(fed(name, shape=(None,))[0][800:-800], tone(16_000, 0.9), atol=0.05)


def test_a_header_that_was_written_before_the_length_was_known(fed):
    content = bytearray(Path(write(tone(16_000))).read_bytes())
    for position in 4, content.index(b"data") + 4:
        content[position : position + 4] = b"\xff" * 4
    Path("sound.wav").write_bytes(content)
    np.testing.assert_allclose(fed("sound.wav", shape=(800,))[0], tone(16_000), atol=1e-4)


def test_a_long_recording_is_resampled_without_seams(fed):
    def wave(rate):
        return 0.5 * np.sin(2 * np.pi * 123.4 * np.arange(65 * rate) / rate)

    array, _ = fed(write(wave(1500), 1500), "--sample-rate", 1000, shape=(None,))
    np.testing.assert_allclose(array[500:-500], wave(1000)[500:-500], atol=1e-3)


def test_a_short_recording_is_padded(fed):
    array, err = fed(write(tone(16_000)), shape=(900,))
    np.testing.assert_allclose(array, np.pad(tone(16_000), (0, 100)), atol=1e-4)
    assert "padded to 900 samples" in err


def test_a_long_recording_runs_window_by_window(saved):
    samples = np.arange(800) / 1024
    windows, starts = np.pad(samples, (0, 160)).reshape(3, 1, 320), [0, 0.02, 0.04]
    run = partial(command, "run", saved(echo({"shape": (1, 320), "name": "x"})), write(samples))

    outcome = run("--json", "-o", "out.json")
    records = list(map(json.loads, outcome.out.splitlines()))
    assert [record["start"] for record in records] == starts
    assert [record["outputs"][0]["values"] for record in records] == windows.tolist()
    assert json.loads(Path("out.json").read_text()) == records
    assert outcome.err.count("split into 3 windows of 320 samples, the last padded") == 1

    assert run("-o", "out.npy").out.splitlines()[::3] == ["at 0.000 s", "at 0.020 s", "at 0.040 s"]
    np.testing.assert_array_equal(np.load("out.npy"), windows)
    run("-o", "out.npz")
    with np.load("out.npz") as arrays:
        np.testing.assert_equal(dict(arrays), {"x": windows, "start": starts})


def test_state_goes_on_between_windows_and_not_between_files(saved):
    Path("in").mkdir()
    for name in "ab":
        Path(write(np.full(4, 0.25))).rename(f"in/{name}.wav")
    records = map(json.loads, command("run", saved(accumulator()), "in").out.splitlines())
    assert [(x["file"], x["start"], x["outputs"][0]["values"][0]) for x in records] == [
        (f"in/{name}.wav", *window) for name in "ab" for window in [(0, 0.25), (2 / 16_000, 0.5)]
    ]


def test_an_output_is_carried_to_the_next_window(saved):
    writer = ModelWriter()
    before, x = writer.input((2,), name="sum_in"), writer.input((2,), name="x")
    after = writer.op("ADD", [before, x], Out(name="sum_out"))
    model = saved(writer.finish(after, writer.op("ADD", [after, after], Out(name="y"))))
    sound = write(np.arange(6) / 8)
    for first, start in ((), 0), (["sum_in=1"], 1):
        done = command("run", model, sound, *first, "--carry", "*_out=*_in", "-o", "y.npy")
        assert done.status == 0, done.err
        assert (8 * (np.load("y.npy") / 2 - start)).tolist() == [[0, 1], [2, 4], [6, 9]]
    for arguments, problem in [
        (["sum_out"], "OUTPUT=INPUT"),
        (["sum_out=sum"], "sum_in"),
        (["sum_out=sum_in", f"sum_in={sound}"], "takes only one value"),
    ]:
        assert problem in command("run", model, sound, "--carry", *arguments).error


def test_two_recordings_advance_together(saved):
    model = saved(echo(*({"shape": (2,), "name": name} for name in ("near", "far", "gain"))))
    Path(write(np.arange(4) / 8)).rename("near.wav")
    command("run", model, "near.wav", write(-np.arange(4) / 8), 3, "-o", "out.npz")
    with np.load("out.npz") as arrays:
        assert arrays["near"].tolist() == (-arrays["far"]).tolist() == [[0, 0.125], [0.25, 0.375]]
        assert arrays["gain"].tolist() == [[3, 3], [3, 3]]
    error = command("run", model, "near.wav", write(np.zeros(6)), 3).error
    assert "near.wav has 2 and sound.wav has 3" in error


def test_a_command_that_needs_one_run_says_so(saved):
    outcome = command("explain", saved(echo({"shape": (100,)})), write(tone(16_000)))
    assert "using only the first of the 8 windows" in outcome.err


def test_integer_inputs(fed):
    plain, _ = fed(write(tone(16_000)), shape=(800,), dtype="int16")
    np.testing.assert_array_equal(plain, np.rint(tone(16_000) * 32768))
    quantized, _ = fed("sound.wav", shape=(800,), dtype="int8", quantization=(1 / 128, 5))
    np.testing.assert_allclose(quantized, tone(16_000) * 128 + 5, atol=0.51)


@pytest.mark.parametrize(
    ("shape", "samples", "encoding", "message"),
    [
        ((1, 49, 10, 1), tone(16_000), PCM, "is float32[1, 49, 10, 1], not a waveform"),
        ((800,), tone(16_000), UNKNOWN, "the sound cannot be decoded"),
        ((800,), np.zeros(0), PCM, "holds no sound"),
    ],
)
def test_mistakes_are_named(saved, shape, samples, encoding, message):
    path = write(samples, encoding=encoding)
    assert message in command("run", saved(echo({"shape": shape})), path).error
