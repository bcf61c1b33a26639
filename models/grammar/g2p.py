"""Letter-to-sound, for words that the dictionary lacks."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

import numpy as np

WEIGHTS = Path(__file__).parents[1] / "data" / "spelling.npz"
LETTERS = " 'abcdefghijklmnopqrstuvwxyz"
REACH = 5
HISTORY = 3
_BATCH = 256
_CODES = bytes.maketrans(LETTERS.encode(), bytes(range(len(LETTERS))))


def _codes(text: str) -> np.ndarray:
    return np.frombuffer(text.encode().translate(_CODES), np.uint8).astype(np.intp)


def letter_windows(word: str) -> np.ndarray:
    """For each letter, the codes of the letters within `REACH` of it."""
    codes = _codes(" " * REACH + word + " " * REACH)
    return np.lib.stride_tricks.sliding_window_view(codes, 2 * REACH + 1)


@cache
def _weights() -> dict[str, np.ndarray]:
    with np.load(WEIGHTS) as stored:
        return {k: v.astype(np.float32) if v.dtype.kind == "f" else v for k, v in stored.items()}


def sound_out(word: str) -> tuple[str, ...]:
    """The likeliest phones of a word made of `LETTERS`."""
    return sound_out_all([word])[word]


def sound_out_all(words: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """Ten times as fast as one word at a time."""
    longest_first, found = sorted(words, key=len, reverse=True), dict[str, tuple[str, ...]]()
    for at in range(0, len(longest_first), _BATCH):
        batch, sounds = longest_first[at : at + _BATCH], _weights()["sounds"].tolist()
        for word, chosen in zip(batch, _sounds_of_letters(batch).tolist(), strict=True):
            found[word] = tuple(" ".join([sounds[each] for each in chosen]).split())
    return found


def _sounds_of_letters(longest_first: list[str]) -> np.ndarray:
    """A row for each word, flush right, with sound 0 where it has no letter.

    A small network reads a word backwards, since English endings decide the vowels before them,
    and gives each letter zero, one or two phones.
    """
    net, width = _weights(), len(longest_first[0])
    padded = "".join(word.rjust(REACH + width) + " " * REACH for word in longest_first)
    letters = net["letters"][_codes(padded).reshape(len(longest_first), -1)]
    lengths = np.array([len(word) for word in longest_first])
    chosen = np.zeros((len(lengths), width + HISTORY), np.intp)
    for at in range(width - 1, -1, -1):
        count = np.count_nonzero(lengths >= width - at)
        history = net["history"][chosen[:count, at + 1 : at + 1 + HISTORY]]
        seen = np.hstack([letters[:count, at : at + 2 * REACH + 1], history]).reshape(count, -1)
        for layer in "01":
            seen = seen @ net[f"weight{layer}"].T
            seen += net[f"bias{layer}"]
            np.maximum(seen, 0, out=seen)
        chosen[:count, at] = (seen @ net["weight2"].T + net["bias2"]).argmax(axis=1)
    return chosen[:, :width]
