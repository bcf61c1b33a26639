"""Spell words in the second pass's pieces, which are those of Whisper's that hold only letters."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

# The first pieces are no text. Every sentence follows the prompt, and stops at the end.
END, PROMPT = 0, (1, 2)

# A piece, then others that would show that the same sounds were heard.
type Equivalents = tuple[int, ...]


class WordPieces:
    """`pieces` are in the order of their byte-pair merges, and a space begins a word. A piece that
    is a word has its phones in `sounds`.
    """

    def __init__(self, pieces: Sequence[str], sounds: Sequence[str]) -> None:
        self.texts = [piece.lower() for piece in pieces]
        self._ranks = {piece: rank for rank, piece in enumerate(pieces)}
        # Names are only there with their capitals, and no two pieces differ in case alone.
        self._folded = {text: rank for rank, text in enumerate(self.texts)}
        self._homophones: dict[str, list[int]] = {}
        for rank, phones in enumerate(sounds):
            self._homophones.setdefault(phones, []).append(rank)

    def spell(self, word: str, pronunciations: Iterable[Sequence[str]]) -> list[Equivalents]:
        text = f" {word}"
        ranks = [self._folded[text]] if text in self._folded else self._merged(text)
        alike = [r for phones in pronunciations for r in self._homophones.get(" ".join(phones), [])]
        if len(ranks) > 1:
            # A long word may also be begun with a longer piece than the merges give.
            beginnings = (self._folded.get(text[:end]) for end in range(5, len(text)))
            alike += [rank for rank in beginnings if rank is not None]
        return [tuple(dict.fromkeys([ranks[0], *alike])), *((rank,) for rank in ranks[1:])]

    def _merged(self, text: str) -> list[int]:
        parts, ranks = list(text), self._ranks
        while pairs := [
            (ranks[a + b], at) for at, (a, b) in enumerate(pairwise(parts)) if a + b in ranks
        ]:
            _, at = min(pairs)
            parts[at : at + 2] = [parts[at] + parts[at + 1]]
        return [ranks[part] for part in parts if part in ranks]
