"""Examples of how one person's lips say each word, and the templates that are made from them.

An example holds the lip network's last hidden layer for each tick, not pictures.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit

from lipwise.models.stored import Floats

# The lips move before a word is heard and after it, so an example has so many ticks on each side.
MARGIN = 4
# The "word" of examples of the mouth between commands.
REST = ""
_KEPT_PER_WORD, _KEPT_AT_REST, _MOST_TICKS = 5, 24, 16_000
_STEPS_PER_UNIT = 16
_WARP_COST = 0.1
# How the lips move changes less with the light and the seat than how they look.
_DELTA_WEIGHT = 2.0
# Whitening is fitted again when this share of the examples is new, on at most so many words.
_STALE, _WHITENED_WORDS = 0.2, 100


@dataclass(frozen=True, eq=False)
class Example:
    word: str
    ticks: np.ndarray

    @classmethod
    def of(cls, word: str, embeddings: Floats) -> Example:
        return cls(word, np.rint(embeddings * _STEPS_PER_UNIT).clip(-127, 127).astype(np.int8))


# Oldest first.
type Examples = tuple[Example, ...]


def with_examples(examples: Examples, new: Iterable[Example]) -> Examples:
    """The oldest make room, so that a change of light is followed and a wrong one does not last."""
    kept, counts, ticks = [], Counter[str](), 0
    for example in reversed((*examples, *new)):
        counts[example.word] += 1
        if counts[example.word] <= (_KEPT_AT_REST if example.word == REST else _KEPT_PER_WORD):
            ticks += len(example.ticks)
            if ticks > _MOST_TICKS:
                break
            kept.append(example)
    return tuple(reversed(kept))


def _unit(vectors: np.ndarray) -> Floats:
    lengths = np.sqrt(np.square(vectors).sum(axis=-1, keepdims=True))
    return np.asarray(vectors / (lengths + np.float32(1e-9)), np.float32)


@njit(cache=True, nogil=True)
def _warp(similarity: Floats, path: np.ndarray) -> None:
    """Dynamic time warping: fills `path` with the column that goes with each row."""
    rows, columns = similarity.shape
    totals, steps = np.full((rows, columns), -np.inf), np.zeros((rows, columns), np.int32)
    for row in range(rows):
        for column in range(columns):
            if row == 0:
                totals[0, column] = similarity[0, column] - column * _WARP_COST
                continue
            for step in range(min(column, 3) + 1):
                total = totals[row - 1, column - step] - _WARP_COST * abs(step - 1)
                if total + similarity[row, column] > totals[row, column]:
                    totals[row, column], steps[row, column] = total + similarity[row, column], step
    end, best = 0, -np.inf
    for column in range(columns):
        total = totals[rows - 1, column] - (columns - 1 - column) * _WARP_COST
        if total > best:
            end, best = column, total
    for row in range(rows - 1, -1, -1):
        path[row] = end
        end -= steps[row, end]


class Templates:
    """Each word's examples, averaged in step, as unit vectors in a whitened space.

    Whitening shrinks the ways in which examples of one word differ from each other. All the work
    is put off until a template is asked for.
    """

    def __init__(self) -> None:
        self._examples: Examples = ()
        self._by_word: dict[str, list[Example]] = {}
        self._templates: dict[str, Floats] = {}
        self._whitened: set[Example] = set()
        self._mean = self._whitening = np.zeros(0, np.float32)

    def follow(self, examples: Examples) -> None:
        if examples is self._examples:
            return
        earlier, self._examples, self._by_word = self._by_word, examples, {}
        for example in examples:
            self._by_word.setdefault(example.word, []).append(example)
        self._templates = {
            word: template
            for word, template in self._templates.items()
            if earlier[word] == self._by_word.get(word)
        }
        if len(set(examples) - self._whitened) > _STALE * len(examples):
            self._whiten()

    def __contains__(self, word: str) -> bool:
        return word in self._by_word

    def __getitem__(self, word: str) -> Floats:
        """A row for each tick of the word; for `REST`, every way that the mouth has rested."""
        if word not in self._templates:
            examples = self._by_word[word]
            if word == REST:
                poses = np.concatenate([x.ticks for x in examples]) - self._mean
                ticks = _unit(np.hstack([poses, np.zeros_like(poses)]))[None]
            else:
                ticks = self._in_step(examples)
            self._templates[word] = _unit(_unit(ticks @ self._whitening).mean(axis=0))
        return self._templates[word]

    def project(self, embeddings: Floats) -> Floats:
        return _unit(self._centred(embeddings * _STEPS_PER_UNIT) @ self._whitening)

    def _centred(self, ticks: np.ndarray) -> Floats:
        """Consecutive ticks, each with its deltas."""
        padded = np.concatenate([ticks[:1], ticks, ticks[-1:]], dtype=np.float32)
        deltas = (padded[2:] - padded[:-2]) * np.float32(_DELTA_WEIGHT / 2)
        return _unit(np.hstack([ticks - self._mean, deltas]))

    def _in_step(self, examples: Sequence[Example]) -> Floats:
        """(example, tick, unit), all warped to the one of median length."""
        ticks = sorted((self._centred(example.ticks) for example in examples), key=len)
        reference = ticks[len(ticks) // 2]
        warped, path = [], np.empty(len(reference), np.int32)
        for own in ticks:
            _warp(reference @ own.T, path)
            warped.append(own[path])
        return np.array(warped)

    def _whiten(self) -> None:
        self._whitened, self._templates = set(self._examples), {}
        self._mean = np.concatenate([x.ticks for x in self._examples]).mean(0, dtype=np.float32)
        size = 2 * len(self._mean)
        scatter = np.zeros((size, size), np.float32)
        repeated = [own for word, own in self._by_word.items() if len(own) > 1 and word != REST]
        for examples in repeated[-_WHITENED_WORDS:]:
            ticks = self._in_step(examples)
            deviations = (ticks - ticks.mean(axis=0)).reshape(-1, size)
            scatter += deviations.T @ deviations
        # Shrunk halfway to no whitening, and further while there is little to go by.
        covariance = scatter * size / (np.trace(scatter) + 20) + np.eye(size, dtype=np.float32)
        self._whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T.astype(np.float32)
