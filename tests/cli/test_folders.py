import io
import json
from pathlib import Path

import numpy as np
import pytest

from support.command_line import command
from support.small_models import accumulator, echo


@pytest.fixture
def folder():
    Path("in/deeper").mkdir(parents=True)
    np.save("in/a.npy", np.float32([1, 2]))
    Path("in/b [red].jpg").write_text("not a picture")
    np.save("in/deeper/c.npy", np.float32([4, 3]))
    Path("in/._a.npy").write_text("what macOS leaves")
    Path("in/notes.txt").write_text("passed over")
    return "in"


def records(text):
    return [json.loads(line) for line in text.splitlines()]


def test_a_bad_file_is_reported_and_the_rest_go_on(saved, folder):
    outcome = command("run", saved(echo({"shape": (1, 2)})), folder, "--top", 1)
    first, bad, last = records(outcome.out)
    assert (first["file"], first["outputs"][0]["top"][0]["index"]) == ("in/a.npy", 1)
    assert (last["file"], last["outputs"][0]["top"][0]["index"]) == ("in/deeper/c.npy", 0)
    assert bad["error"].startswith("in/b [red].jpg: it is no")
    assert outcome.status == 1
    assert bad["error"] in outcome.err
    assert "passing over 1 file(s) of other kinds, such as in/notes.txt" in outcome.err
    assert "2 of 3 file(s) ran" in outcome.err
    assert "\x1b" not in outcome.err


def test_lines_go_to_a_file_and_other_inputs_are_shared(saved, folder):
    Path("in/b [red].jpg").unlink()
    model = saved(echo({"shape": (), "name": "k"}, {"shape": (2,), "name": "x"}))
    outcome = command("run", model, f"x={folder}", "k=7", "-o", "out.jsonl")
    assert (outcome.status, outcome.out) == (0, "")
    lines = records(Path("out.jsonl").read_text())
    values = [[output["values"] for output in line["outputs"]] for line in lines]
    assert values == [[7, [1, 2]], [7, [4, 3]]]


def test_each_line_says_what_was_done_to_its_file(saved, folder):
    np.save("in/deeper/c.npy", np.float64([[4, 3]]))
    first, _, last = records(command("run", saved(echo({"shape": (1, 2)})), folder).out)
    assert first["inputs"] == [{"name": "t0", "from": "in/a.npy", "steps": ["batch axis added"]}]
    assert last["inputs"][0]["steps"] == ["converted from float64"]


def test_linked_folders_are_followed_once(saved, folder):
    Path("in/b [red].jpg").unlink()
    Path("outside").mkdir()
    np.save("outside/d.npy", np.float32([5, 6]))
    links = {"in/alias": "deeper", "in/more": "../outside", "in/twice": "../outside"}
    for link, target in {**links, "outside/circle": "../in", "in/unmounted": "../gone"}.items():
        Path(link).symlink_to(target)
    lines = records(command("run", saved(echo({"shape": (2,)})), folder).out)
    files = ["in/a.npy", "in/deeper/c.npy", "in/more/d.npy", "in/unmounted"]
    assert [line["file"] for line in lines] == files
    assert "No such file" in lines[-1]["error"]


def test_each_file_starts_from_fresh_state(saved, folder):
    lines = records(command("run", saved(accumulator()), folder).out)
    assert lines[-1]["outputs"][0]["values"] == [4, 3]


def test_a_terminal_gets_a_bar(saved, folder, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr("support.command_line.StringIO", Terminal)
    monkeypatch.setenv("TERM", "xterm")
    outcome = command("run", saved(echo({"shape": (2,)})), folder, "-o", "out.jsonl")
    assert "3/3" in outcome.err
    assert "b [red].jpg" in outcome.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["empty"], "the folder empty holds no pictures"),
        (["in", "-o", "out.npz"], "a folder's results are JSON Lines"),
        (["in", "empty"], "only one input can be a folder"),
        (["in"], "nothing was given for the input 't1'"),
        (["in", "--random", "-o", "in/a.npy"], "a folder's results are JSON Lines"),
        (["in", "--random", "-o", "in/b [red].jpg"], "a folder's results are JSON Lines"),
    ],
)
def test_mistakes_are_named_once(saved, folder, arguments, message):
    Path("empty").mkdir()
    model = saved(echo({"shape": (2,)}, {"shape": (2,)}))
    assert message in command("run", model, *arguments).error
