import json
import os
from pathlib import Path

import numpy as np
import pytest

from support.arrays import noise
from support.command_line import command
from support.small_models import echo, two_signatures
from support.tflite_writer import ModelWriter, Out

A, B = noise(1, 3), noise(2, seed=1)


@pytest.fixture
def pair(saved):
    """A model that gives back `file` and `b=c:0`, with arrays for them in files."""
    np.save("a.npy", A)
    np.save("b.npy", B)
    np.savez("named.npz", **{"b=c:0": B})
    np.savez("unnamed.npz", A, B)
    np.savez("misspelt.npz", fiel=A, other=B)
    return saved(echo({"shape": (1, 3), "name": "file"}, {"shape": (2,), "name": "b=c:0"}))


@pytest.mark.parametrize(
    "arguments",
    [
        ["a.npy", "b.npy"],
        ["b=c:0=b.npy", "file=a.npy"],
        ["b.npy", "file=a.npy"],
        ["named.npz", "a.npy"],
        ["unnamed.npz"],
    ],
)
def test_files_find_their_inputs(pair, arguments):
    assert command("run", pair, *arguments, "-o", "out.npz").status == 0
    with np.load("out.npz") as outputs:
        assert list(outputs) == ["file", "b=c:0"]
        np.testing.assert_array_equal(outputs["file"], A)
        np.testing.assert_array_equal(outputs["b=c:0"], B)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "nothing was given for the input 'file' float32[1, 3], 'b=c:0' float32[2]"),
        (["fiel=a.npy"], "unknown input 'fiel'; did you mean 'file'?"),
        (["misspelt.npz"], "unknown input 'fiel'; did you mean 'file'?"),
        (["file=a.npy", "file=a.npy"], "the input 'file' is given twice"),
        (["a.npy", "b.npy", "a.npy"], "the model has only 2 input(s)"),
        (
            ["b.npy", "a.npy"],
            "b.npy: the input 'file' must be float32[1, 3], and has the shape [2]",
        ),
        (["absent.npy"], "cannot read absent.npy: No such file"),
        (["file="], "names no file"),
        (["--random", "--shape", "file=2,3"], "does not fit the input 'file'"),
        (["--random", "--shape", "1,a"], "--shape takes whole numbers"),
        (["--random", "--backends", "tyo"], "unknown backend 'tyo'; did you mean 'toy'?"),
        (["--random", "--threads", "0"], "threads must be a whole number from 1"),
        (["--random", "--config", "absent.toml"], "cannot read the config file absent.toml"),
        (["--random", "-o", "out.npy"], "the model has 2 outputs, so -o must be .npz"),
        (["--random", "-o", "out.txt"], "-o must end in .npz, .npy or .json"),
        (["--random", "-o", "absent/out.npz"], "cannot write absent/out.npz: No such file"),
        (["unnamed.npz", "-o", "unnamed.npz"], "the command also reads it"),
    ],
)
def test_a_mistake_is_one_line(pair, arguments, message):
    assert message in command("run", pair, *arguments).error


@pytest.mark.parametrize("name", ["a.npy", "unnamed.npz"])
@pytest.mark.parametrize("kept", [0, 9, 40, -4])
def test_a_cut_file_is_named(pair, name, kept):
    Path(name).write_bytes(Path(name).read_bytes()[:kept])
    assert f"error: {name}: " in command("run", pair, name, "--random").error


def test_pickled_objects_are_refused(pair):
    np.save("objects.npy", np.array([{}], object))
    assert "cannot be read as NumPy's format" in command("run", pair, "objects.npy").error


def test_an_array_gets_its_batch_axis_type_and_quantization(fed):
    np.save("x.npy", np.array([0.5, -1, 100], ">f8"))
    array, err = fed("x.npy", shape=(1, 3))
    assert array.tolist() == [[0.5, -1, 100]]
    assert "batch axis added, converted" in err
    array, err = fed("x.npy", shape=(3,), dtype="int8", quantization=(0.25, 3))
    assert array.tolist() == [5, -1, 127]
    assert "quantized" in err
    assert "clipped" in err


def test_values_that_the_input_cannot_hold_are_refused(saved):
    np.save("large.npy", np.float64([1, 1e6]))
    with Path("two.npy").open("wb") as file:
        np.save(file, B)
        np.save(file, B)
    model = saved(echo({"shape": (2,), "dtype": "float16"}, {"shape": (), "dtype": "bool"}))
    assert "do not fit in float16" in command("run", model, "large.npy", 1).error
    assert "takes only 0 or 1" in command("run", model, 1, 0.5).error
    assert "several arrays in a row" in command("run", model, "two.npy", 1).error


def test_a_number_fills_an_input(fed):
    assert fed("x=16000", shape=(), dtype="int64")[0].tolist() == 16000
    assert fed("x=-0.5", "--shape", "2,1", shape=(None, 1))[0].tolist() == [[-0.5], [-0.5]]


def test_noise_follows_the_seed_and_the_type(fed):
    first, _ = fed("--random", shape=(500,))
    assert -1 <= first.min() < -0.9 < 0.9 < first.max() <= 1
    np.testing.assert_array_equal(first, fed("--random", shape=(500,))[0])
    assert not np.array_equal(first, fed("--random", "--seed", 1, shape=(500,))[0])
    assert np.ptp(fed("--random", shape=(5000,), dtype="uint8")[0]) == 255
    assert set(fed("--random", shape=(50,), dtype="int32")[0]) == {0, 1}


def test_json_is_strict_and_holds_real_values(saved):
    np.save("x.npy", np.array([1.5, np.nan, np.inf], np.float32))
    quantized = {"shape": (), "dtype": "uint8", "quantization": (0.5, 9), "name": "q"}
    model = saved(echo({"shape": (3,), "name": "x"}, quantized))
    report = command("run", model, "x.npy", "q=-2", "--json", "-o", "out.json").json
    assert report["outputs"] == [
        {"name": "x", "dtype": "float32", "shape": [3], "values": [1.5, None, None]},
        {"name": "q", "dtype": "uint8", "shape": [], "values": -2},
    ]
    assert json.loads(Path("out.json").read_text()) == report


def test_text_shows_few_values_and_sums_up_many(saved):
    np.save("many.npy", np.arange(101, dtype=np.int32))
    model = saved(echo({"shape": (101,), "dtype": "int32", "name": "many"}, {"shape": (2,)}))
    assert command("run", model, "many.npy", "0.25").out.splitlines() == [
        "many  int32[101]",
        "  min 0, mean 50, max 100 at [100]",
        "t1  float32[2]",
        "  0.25 0.25",
    ]


def test_a_signature_can_be_chosen(saved):
    model = saved(two_signatures())
    (output,) = command("run", model, "x=3", "--signature", "square", "--json").json["outputs"]
    assert (output["name"], output["values"]) == ("y", [9, 9, 9])
    assert "did you mean 'square'" in command("run", model, "--signature", "sqare").error


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(pair, monkeypatch, failure):
    def fail_midway(stream, array):
        stream.write(b"half")
        raise failure

    Path("out.npz").write_bytes(b"old")
    before = sorted(Path().iterdir())
    monkeypatch.setattr(np, "save", fail_midway)
    error = command("run", pair, "--random", "-o", "out.npz").error
    assert error.endswith(("cannot write out.npz: No space left on device", "interrupted"))
    assert Path("out.npz").read_bytes() == b"old"
    assert sorted(Path().iterdir()) == before


@pytest.mark.parametrize("name", ["out.npy", "out.npz", "out.json"])
def test_a_write_that_runs_out_of_room_names_the_cause(saved, name):
    resource = pytest.importorskip("resource")
    model = saved(echo({"shape": (10_000,)}))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        outcome = command("run", model, "--random", "-o", name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert outcome.error.endswith(f"cannot write {name}: File too large")
    assert list(Path().iterdir()) == []


def test_an_output_file_keeps_its_link_and_permissions(pair):
    Path("real.npz").touch(0o600)
    Path("link.npz").symlink_to("real.npz")
    assert command("run", pair, "--random", "-o", "link.npz").status == 0
    assert Path("link.npz").is_symlink()
    assert Path("real.npz").stat().st_mode & 0o777 == 0o600
    assert Path("real.npz").read_bytes().startswith(b"PK")


def test_an_input_may_be_a_pipe(pair, fed):
    reading, writing = os.pipe()
    os.write(writing, Path("a.npy").read_bytes())
    os.close(writing)
    np.testing.assert_array_equal(fed(f"/dev/fd/{reading}", shape=(1, 3))[0], A)
    os.close(reading)


def test_an_open_size_that_the_model_refuses_points_to_shape(saved):
    model = ModelWriter()
    x = model.input((1, None), name="x")
    path = saved(model.finish(model.op("RESHAPE", [x, [1]], Out(shape=(1,)))))
    np.save("long.npy", A)
    assert "size of 'x' is the cause, set it with --shape" in command("run", path, "long.npy").error


def test_a_named_size_is_set_in_every_input_that_has_it(saved):
    pytest.importorskip("opdock_cpu")
    from support.onnx_oracle import model

    text = "(float[n, depth] a, float[depth, 2] b) => (float[n, 2] y) { y = MatMul(a, b) }"
    Path("m.onnx").write_bytes(model(text).SerializeToString())
    sizes = "--backends", "cpu", "--shape", "depth=5", "--shape", "n=3"
    assert command("run", "m.onnx", "--random", *sizes, "-o", "y.npy").status == 0
    assert np.load("y.npy").shape == (3, 2)
    assert command("compile", "m.onnx", *sizes, "-o", "m.opdock").status == 0
    assert "takes one number" in command("run", "m.onnx", "--random", "--shape", "n=1,2").error
    assert "did you mean 'depth'?" in command("explain", "m.onnx", "--shape", "dept=5").error
    assert (
        "does not fit the input 'a'"
        in command("explain", "m.onnx", *sizes, "--shape", "a=3,4").error
    )


def test_a_named_size_is_no_input_of_an_example_to_compile(saved):
    """The last shape is that of `b`. As the start of another example, it would not fit `a`."""
    pytest.importorskip("opdock_cpu")
    from support.onnx_oracle import model

    text = "(float[n, m] a, float[5, k] b) => (float[n, k] y) { y = MatMul(a, b) }"
    Path("m.onnx").write_bytes(model(text).SerializeToString())
    sizes = "--backends", "cpu", "--shape", "n=3", "--shape", "3,5", "--shape", "5,2"
    assert command("compile", "m.onnx", *sizes, "-o", "m.opdock").status == 0
    assert command("run", "m.opdock", "--random", *sizes, "-o", "y.npy").status == 0
    assert np.load("y.npy").shape == (3, 2)
