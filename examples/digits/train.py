"""Train the digit classifier, and write digits.tflite and sample.png beside this script."""

from pathlib import Path

import numpy as np
from network import Array, ConvRelu, Dense, Layer, MaxPool, learn, predict
from PIL import Image
from sklearn.datasets import load_digits

from export import to_tflite

FOLDER = Path(__file__).parent
HELD_OUT = 360
EPOCHS = 40
BATCH = 32
FIRST_RATE = 0.03
SAMPLE_DIGIT = 7


def load_pictures() -> tuple[Array, Array]:
    """The digits as 8-bit pictures of dark ink on white, and their labels."""
    digits = load_digits()
    ink = digits.images / 16
    return np.round(255 * (1 - ink)).astype(np.uint8), digits.target


def to_input(pictures: Array) -> Array:
    """Scale to [-1, 1], as `opdock run` does with an image."""
    return pictures[..., np.newaxis] / 127.5 - 1


def train(images: Array, labels: Array) -> list[Layer]:
    rng = np.random.default_rng(0)
    layers: list[Layer] = [
        ConvRelu(1, 16, rng),
        MaxPool(),
        ConvRelu(16, 32, rng),
        MaxPool(),
        Dense(2 * 2 * 32, 10, rng),
    ]
    for epoch in range(EPOCHS):
        rate = FIRST_RATE * (1 - epoch / EPOCHS)
        for batch in np.array_split(rng.permutation(len(images)), len(images) // BATCH):
            learn(layers, images[batch], labels[batch], rate)
    return layers


def main() -> None:
    pictures, labels = load_pictures()
    layers = train(to_input(pictures[:-HELD_OUT]), labels[:-HELD_OUT])

    pictures, labels = pictures[-HELD_OUT:], labels[-HELD_OUT:]
    right = predict(layers, to_input(pictures)).argmax(axis=1) == labels
    print(f"held-out accuracy: {right.sum()} of {HELD_OUT} ({right.mean():.1%})")

    (FOLDER / "digits.tflite").write_bytes(to_tflite(layers, to_input(pictures[:1])))
    Image.fromarray(pictures[labels == SAMPLE_DIGIT][0]).save(FOLDER / "sample.png")


if __name__ == "__main__":
    main()
