"""Pronunciations: the user's own, else CMUdict's, else letter-to-sound's."""

import bisect
import gzip
import itertools
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from lipwise.models.grammar.g2p import sound_out_all
from lipwise.models.grammar.phones import VOWELS

type Pronunciation = tuple[str, ...]

DICTIONARY = Path(__file__).parents[1] / "data" / "cmudict.txt.gz"
# What CMUdict lacks: the British name of a letter, small words as they sound unstressed, and tens
# with the soft T that tells them from teens in America.
_ADDITIONS = {
    "z": "Z EH D",
    "as": "AH Z",
    "at": "AH T",
    "have": "HH AH V",
    "you": "Y AH",
    "forty": "F AO R D IY",
    "seventy": "S EH V AH N D IY",
    "eighty": "EY D IY",
    "ninety": "N AY N D IY",
}
_VOWEL_LETTERS = frozenset("aeiouy")
_REMEMBERED = 2**15
_recent: dict[str, list[Pronunciation]] = {}


@cache
def _lines() -> list[bytes]:
    return gzip.decompress(DICTIONARY.read_bytes()).splitlines()


def _listed(word: str) -> Iterator[Pronunciation]:
    lines, prefix = _lines(), word.encode() + b" "
    at = bisect.bisect_left(lines, prefix)
    while at < len(lines) and lines[at].startswith(prefix):
        yield tuple(lines[at].decode().split()[1:])
        at += 1


def is_listed(word: str) -> bool:
    return any(_listed(word))


def _without_r(phones: Pronunciation) -> Pronunciation:
    """As most of England, Australia and many learners say it: no R unless a vowel follows."""
    context = zip(("", *phones), phones, (*phones[1:], ""), strict=False)
    return tuple(
        phone
        for before, phone, after in context
        if not (phone == "R" and before in VOWELS and after not in VOWELS)
    )


def look_up(words: Iterable[str]) -> dict[str, list[Pronunciation]]:
    """Remembers them, since letter-to-sound is far cheaper for many words at once."""
    found = {word: _recent.get(word, []) for word in words}
    found |= _new([word for word, ways in found.items() if not ways])
    if len(_recent) > _REMEMBERED + len(found):
        _recent.clear()
    _recent.update(found)
    return found


def _new(words: list[str]) -> dict[str, list[Pronunciation]]:
    found = {word: list(_listed(word)) for word in words}
    for word in found.keys() & _ADDITIONS:
        found[word].append(tuple(_ADDITIONS[word].split()))
    unlisted = [word for word, ways in found.items() if not ways]
    # Without a vowel it can only be an abbreviation.
    sounded = sound_out_all(word for word in unlisted if not _VOWEL_LETTERS.isdisjoint(word))
    return found | {word: [sounded.get(word) or spelled_out(word)] for word in unlisted}


def rhotic_pronunciations(word: str) -> list[Pronunciation]:
    return _recent.get(word) or look_up([word])[word]


def pronunciations(word: str) -> list[Pronunciation]:
    found = rhotic_pronunciations(word)
    return list(dict.fromkeys(found + [_without_r(way) for way in found if "R" in way]))


def spelled_out(word: str) -> Pronunciation:
    names = [
        ("EY",) if letter == "a" else next(_listed(letter)) for letter in word if letter != "'"
    ]
    return tuple(itertools.chain.from_iterable(names))
