from pathlib import Path

import numpy as np
import pytest

from support.command_line import command
from support.small_models import echo

SCORES = [0.25, 0.5, 0.0, 1.0]
NAMES = ["tench", "[bold]café", "3 toed sloth", "hen, laying"]


@pytest.fixture
def classify(saved):
    def run(labels, *arguments, scores=(SCORES,), **keywords):
        np.save("scores.npy", np.array(scores, np.float32))
        Path("labels.txt").write_bytes(labels if isinstance(labels, bytes) else labels.encode())
        model = saved(echo(dict(shape=np.shape(scores), name="scores", **keywords)))
        return command("run", model, "scores.npy", "--labels", "labels.txt", *arguments)

    return run


def ranked(outcome, key="label"):
    return [entry[key] for entry in outcome.json["outputs"][0]["top"]]


def indexed(pattern, first=0):
    return [pattern.format(index, name) for index, name in enumerate(NAMES, first)]


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(NAMES),
        "\ufeff" + "\r\n".join(NAMES) + "\r\n\r\n \r\n",
        "\n" + " \n\n".join(NAMES),
        "\n".join(indexed("{} {}")),
        "\n".join(indexed("{:3}  {}")),
        "\n".join(indexed("{}:{}")),
        "\n".join(indexed("{},{}")),
        "\n".join(indexed("{}={}")),
        "\n".join(indexed("{} - {}")),
        "\ufeff" + "\r".join(indexed("{}\t{}")),
        "\n".join(indexed("{}. {}", first=1)),
        "\n".join(reversed(indexed("{}: {}"))),
    ],
)
def test_label_files_as_people_save_them(classify, text):
    assert ranked(classify(text, "--json")) == [NAMES[3], NAMES[1], NAMES[0], NAMES[2]]


@pytest.mark.parametrize("text", ["0 a\n1 b\n3 d", "a\nb\n\nd"])
def test_a_class_may_lack_a_name(classify, text):
    assert ranked(classify(text, "--json")) == ["d", "b", "a", ""]


@pytest.mark.parametrize(
    "names",
    [
        ["0", "1", "2", "3"],
        ["5 km", "10 km", "20 km", "50 km"],
        ["1 star", "2 stars", "3 stars", "4 or more"],
        ["3 Stars", "2 Stars", "1 Star", "0 Stars"],
        ["0 people", "1 person", "2 people", "3 people"],
        ["1 storey house", "2 storey house", "3 storey house", "4 storey house"],
        ["1:1", "2:1", "3:1", "4:1"],
    ],
)
def test_numbers_that_are_not_indices_stay_in_the_names(classify, names):
    assert ranked(classify("\n".join(names), "--json", "--top", 1)) == [names[3]]


def test_indices_stay_indices_where_some_names_repeat(classify):
    text = "0 unused\n1 Class 1\n2 unused\n3 Class 2"
    assert ranked(classify(text, "--json", "--top", 2)) == ["Class 2", "Class 1"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "a\nb\nc\n",
            "has 3 labels, but the output 'scores' has 4 classes; if the model's class 0",
        ),
        ("none\na\nb\nc\nd", "has 5 labels, but the output 'scores' has 4 classes; if the first"),
        ("0 a\n1 b", "has 2 labels"),
        ("", "has 0 labels"),
        ("a\nb\nc\nd".encode("utf-16"), "are not UTF-8 text"),
    ],
)
def test_labels_that_do_not_fit_are_named(classify, text, message):
    assert message in classify(text).error


def test_quantized_scores_show_as_real_values(classify):
    outcome = classify("\n".join(NAMES), "--top", 2, dtype="int8", quantization=(1 / 128, -128))
    assert outcome.out.splitlines() == [
        "scores  int8[1, 4]",
        "  1.0000  3  hen, laying",
        "  0.5000  1  [bold]café",
    ]


def test_each_row_of_a_batch_is_ranked(classify):
    outcome = classify("\n".join(NAMES), "--top", 1, "--json", scores=[SCORES, SCORES[::-1]])
    assert (ranked(outcome, "row"), ranked(outcome, "index")) == ([0, 1], [3, 0])


def test_only_the_output_that_the_labels_fit_is_ranked(saved):
    Path("labels.txt").write_text("a\nb\n")
    model = saved(echo({"shape": (1, 3)}, {"shape": (1, 1, 1, 2)}))
    outputs = command("run", model, "--random", "--labels", "labels.txt", "--json").json["outputs"]
    assert ["top" in output for output in outputs] == [False, True]


def test_a_spreadsheets_quotes_and_empty_cells_are_not_part_of_a_name(saved):
    Path("labels.csv").write_text('"0","hen, laying",\n,,\n1,cat,\n')
    model = saved(echo({"shape": (1, 2)}))
    assert ranked(command("run", model, 1, "--labels", "labels.csv", "--json")) == [
        "hen, laying",
        "cat",
    ]


def test_top_needs_scores(saved):
    outcome = command("run", saved(echo({"shape": (1, 3, 3)})), "--random", "--top", 1)
    assert "--top needs an output that is a list of scores" in outcome.error
