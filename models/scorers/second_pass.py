"""The second pass's network, which hears an utterance whole and scores sentences against it."""

import gzip
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lipwise.models.scorers.network import open_session
from lipwise.models.scorers.word_pieces import END, PROMPT, Equivalents, WordPieces
from lipwise.models.stored import Floats, ModelError

ENCODER, DECODER, PIECES = ("encoder.onnx", "decoder.onnx", "pieces.tsv.gz")
LARGE_ENCODER = "large-encoder.onnx.gz"
MOST_PIECES = 160
_REMEMBERED_PIECES = 1
# Each encoder takes this share of a frame's score from the networks before it.
ENCODER_SHARE, LARGE_SHARE = 0.6, 0.55
# As Whisper expects: the loudest band near this, and none more than 80 dB below it.
_PEAK, _RANGE = 1.2, 2.0


def levelled(log_mel: Floats) -> Floats:
    level: Floats = np.maximum(log_mel - log_mel.max(), -_RANGE) + np.float32(_PEAK)
    return level


def mixed(scores: Floats, states: Floats, log_priors: Floats, share: float) -> Floats:
    """Frames' `scores`, with that `share` given to an encoder's log-posteriors."""
    return np.asarray(scores + share * (states - log_priors - scores), np.float32)


@dataclass(frozen=True)
class Encoded:
    """An utterance as the decoder attends to it, and its frames' state log-posteriors."""

    hidden: Floats
    states: Floats


@dataclass(frozen=True)
class PieceScores:
    """For each piece of a sentence and then for its end: its log-probability, the likeliest piece
    that sounds different, and that one's lead over it, which is mostly negative.
    """

    log_probabilities: Floats
    rivals: list[int]
    leads: Floats


class _PrefixTree:
    """Sentences share their beginnings. One that ends like the first also rejoins that, a few
    pieces after they last differ: the decoder has all but forgotten the difference by then.

    Each of the nodes `asked` predicts what is `wanted`: a sentence's pieces, then its end.
    """

    def __init__(self, sentences: Sequence[Sequence[Equivalents]]) -> None:
        self.pieces, self._parents = list(PROMPT), list(range(-1, len(PROMPT) - 1))
        self._branches: dict[tuple[int, int], int] = {}
        self._first: list[int] = []
        paths = [self._add([alike[0] for alike in sentence]) for sentence in sentences]
        self.asked = [node for path in paths for node in path]
        self.wanted = [alike for sentence in sentences for alike in (*sentence, (END,))]
        self._runs = list(pairwise(accumulate(map(len, paths), initial=0)))

    def _add(self, sentence: list[int]) -> list[int]:
        backwards = zip(sentence[::-1], self._first[:0:-1], strict=False)
        alike = takewhile(lambda pair: pair[0] == self.pieces[pair[1]], backwards)
        shared = max(len(list(alike)) - _REMEMBERED_PIECES, 0)
        path = [len(PROMPT) - 1]
        for piece in sentence[: len(sentence) - shared]:
            node = self._branches.setdefault((path[-1], piece), len(self.pieces))
            if node == len(self.pieces):
                self.pieces.append(piece)
                self._parents.append(path[-1])
            path.append(node)
        path += self._first[len(self._first) - shared :]
        self._first = self._first or path
        return path

    def by_sentence(self, own: Floats, rivals: list[int], leads: Floats) -> list[PieceScores]:
        return [PieceScores(own[a:b], rivals[a:b], leads[a:b]) for a, b in self._runs]

    def ancestors(self) -> np.ndarray:
        sees = np.eye(len(self.pieces), dtype=bool)
        for node, parent in enumerate(self._parents[1:], 1):
            sees[node] |= sees[parent]
        return sees


class _Parts(NamedTuple):
    encoder: Any
    decoder: Any
    pieces: WordPieces


class SecondPassNetwork:
    """Thread-safe. The files in `folder` are read on first use."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def _parts(self) -> _Parts:
        """All at once, so that the first doubtful command does not wait for the decoder's."""
        with self._unzipped(PIECES) as table:
            lines = table.decode().splitlines()
            pieces = WordPieces(*zip(*(line.split("\t") for line in lines), strict=True))
        encoder, decoder = (
            open_session(self.folder / name, occasional=True) for name in (ENCODER, DECODER)
        )
        return _Parts(encoder, decoder, pieces)

    @cached_property
    def _large_encoder(self) -> Any:
        with self._unzipped(LARGE_ENCODER) as graph:
            return open_session(graph, occasional=True)

    @contextmanager
    def _unzipped(self, name: str) -> Iterator[bytes]:
        """Contents that cannot be parsed are damage too."""
        try:
            yield gzip.decompress((self.folder / name).read_bytes())
        except (OSError, EOFError, ValueError, zlib.error) as error:
            raise ModelError(f"the model's second pass is damaged ({error})") from error

    @property
    def pieces(self) -> WordPieces:
        return self._parts.pieces

    def encode(self, log_mel: Floats) -> Encoded:
        hidden, states = self._parts.encoder.run(None, {"log_mel": levelled(log_mel)[None]})
        return Encoded(hidden, states[0])

    def large_states(self, log_mel: Floats) -> Floats:
        """The frames' state log-posteriors by the large encoder."""
        states: Floats = self._large_encoder.run(None, {"log_mel": levelled(log_mel)[None]})[0][0]
        return states

    def score(
        self, encoded: Encoded, sentences: Sequence[Sequence[Equivalents]]
    ) -> list[PieceScores]:
        """One run scores all `sentences`. The likeliest should come first."""
        tree = _PrefixTree(sentences)
        nodes = tree.asked
        own, likeliest, their_scores = self._decode(encoded.hidden, tree, nodes, tree.wanted)
        ranks = [
            next((rank for rank, piece in enumerate(listed) if piece not in alike), -1)
            for listed, alike in zip(likeliest[nodes].tolist(), tree.wanted, strict=True)
        ]
        return tree.by_sentence(
            own, likeliest[nodes, ranks].tolist(), their_scores[nodes, ranks] - own
        )

    def expected(
        self, encoded: Encoded, sentences: Sequence[Sequence[Equivalents]], heard: list[PieceScores]
    ) -> list[PieceScores]:
        """What the decoder's internal language model makes of the pieces and rivals that were
        `heard`: it is given only the sound's mean.
        """
        tree, blurred = _PrefixTree(sentences), encoded.hidden.mean(axis=1, keepdims=True)
        rivals = [rival for scores in heard for rival in scores.rivals]
        wanted = tree.wanted + [(rival,) for rival in rivals]
        own, theirs = self._decode(blurred, tree, 2 * tree.asked, wanted)[0].reshape(2, -1)
        return tree.by_sentence(own, rivals, theirs - own)

    def _decode(
        self, hidden: Floats, tree: _PrefixTree, nodes: list[int], wanted: list[Equivalents]
    ) -> tuple[Floats, np.ndarray, Floats]:
        """The log-probability of what is `wanted` after each of `nodes`; and for all the tree's
        nodes, the likeliest next pieces and theirs.
        """
        sees = tree.ancestors()
        inputs = {
            "pieces": np.array(tree.pieces, np.int64),
            "places": np.minimum(sees.sum(axis=1, dtype=np.int64), MOST_PIECES) - 1,
            "mask": np.where(sees, np.float32(0), np.float32(-1e4)),
            "encoded": hidden,
            "asked": np.array(
                [(node, p) for node, alike in zip(nodes, wanted, strict=True) for p in alike],
                np.int64,
            ),
        }
        each, likeliest, their_scores = self._parts.decoder.run(None, inputs)
        counts = np.array(list(map(len, wanted)))
        return np.logaddexp.reduceat(each, counts.cumsum() - counts), likeliest, their_scores
