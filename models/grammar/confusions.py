"""Pairs of sentences that mean different things, and that sound or look nearly the same.

They are judged from pronunciations alone. Two sentences are compared where they part, over up to
two words each, and must go on alike from there.
"""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from lipwise.models.grammar.automaton import Automaton
from lipwise.models.grammar.homophones import Homophones
from lipwise.models.grammar.lexicon import Pronunciation
from lipwise.models.grammar.phones import PHONES, VISEMES, VOWELS

# Noise hides where in the mouth a consonant is made sooner than how, and blurs near vowels.
_SOUND_CLASSES = (
    *("P T K CH", "B D G JH", "F TH S SH HH", "V DH Z ZH", "M N NG", "L R W Y"),
    *("IY IH EY", "EH AE", "AA AO AH", "OW UH UW", "ER", "AY", "AW", "OY"),
)
_HIDDEN = ("T", "D", "N", "L", "K", "G", "NG", "HH")
_MOST_RUNS, _MOST_COMPARISONS, _MOST_TRIALS, _ROWS = 1500, 60_000_000, 5000, 500
type _Words = tuple[str, ...]


def _letters(classes: Sequence[Sequence[str]]) -> dict[str, str]:
    return {phone: chr(65 + n) for n, phones in enumerate(classes) for phone in phones}


# Four spellings of a sound. Edit distances add up over the first two for the ear, and the last two
# for the eye, so that a change within a class costs 1 and another 2. A full vowel weighs more.
_SPELLINGS = (
    _letters([[phone] for phone in PHONES]),
    {
        phone: letter * (1 + (phone in VOWELS and phone not in ("AH", "IH")))
        for phone, letter in _letters([each.split() for each in _SOUND_CLASSES]).items()
    },
    _letters(VISEMES),
    _letters(VISEMES) | dict.fromkeys(_HIDDEN, ""),
)


@dataclass(frozen=True)
class Confusion:
    """`words` are the parts in which the two `sentences` differ."""

    by: Literal["both", "ear", "eye"]
    words: tuple[str, str]
    sentences: tuple[str, str]


class Confusions:
    """`found` has the worst first. Unless `complete`, the grammar was too large to go through."""

    def __init__(
        self,
        automaton: Automaton,
        homophones: Homophones,
        pronounce: Callable[[str], Sequence[Pronunciation]],
    ) -> None:
        self._automaton, self._network = automaton, automaton.network()
        self._homophones, self._pronounce = homophones, pronounce
        self._comparisons = self._trials = 0
        ranked: dict[frozenset[_Words], tuple[int, int, Confusion]] = {}
        near: dict[tuple[_Words, ...], list[tuple[_Words, _Words, int, int]]] = {}
        for junction in range(len(self._network.exits)):
            if (runs := self._runs(junction)) not in near:
                near[runs] = list(self._near(runs))
            for ours, theirs, ear, eye in near[runs]:
                if self.complete and (pair := frozenset((ours, theirs))) not in ranked:
                    by: Literal["both", "ear", "eye"] = (
                        "both" if ear and eye else "ear" if ear else "eye"
                    )
                    if sentences := self._sentences(junction, ours, theirs):
                        words = " ".join(ours), " ".join(theirs)
                        rank = ("both", "ear", "eye").index(by)
                        ranked[pair] = rank, -ear - eye, Confusion(by, words, sentences)
        plain = (entry for pair, entry in ranked.items() if not _follows_from(pair, ranked))
        self.found = [entry[2] for entry in sorted(plain, key=lambda entry: entry[:2])]

    @property
    def complete(self) -> bool:
        return self._comparisons <= _MOST_COMPARISONS and self._trials <= _MOST_TRIALS

    def _runs(self, junction: int) -> tuple[_Words, ...]:
        exits = self._network.exits
        words = [word for word in exits[junction] if self._pronounce(word)[0]]
        if not self.complete or len(words) + self._network.final[junction] < 2:
            return ()
        runs: list[_Words] = [(), *((word,) for word in words)]
        if sum(len(exits[exits[junction][word]]) for word in words) <= _MOST_RUNS:
            runs += [(word, then) for word in words for then in exits[exits[junction][word]]]
        return tuple(runs)

    def _near(self, runs: Sequence[_Words]) -> Iterator[tuple[_Words, _Words, int, int]]:
        """Pairs, with how near they are by ear and by eye: 0 for not at all."""
        sounds = [
            (run, _flapped(sum(ways, ())))
            for run in runs
            for ways in product(*(self._pronounce(word)[: 3 - len(run)] for word in run))
        ]
        spelt = [
            ["".join(table[p] for p in phones) for _, phones in sounds] for table in _SPELLINGS
        ]
        lengths = np.array([len(phones) for _, phones in sounds])
        for first in range(0, len(sounds), _ROWS):
            self._comparisons += len(sounds[first : first + _ROWS]) * (len(sounds) - first)
            if not self.complete:
                return
            apart = [
                cdist(
                    texts[first : first + _ROWS],
                    texts[first:],
                    scorer=Levenshtein.distance,
                    score_cutoff=4,
                    dtype=np.int8,
                )
                for texts in spelt
            ]
            # A word keeps its likeness when it gains a weak syllable: "lock" and "unlock".
            above, beside = lengths[first : first + _ROWS, None], lengths[first:]
            weak = (abs(above - beside) == 2) & (above + beside > 6) & (apart[0] + apart[1] == 4)
            ear = np.maximum(3 - apart[0] - apart[1], weak)
            eye = np.maximum(2 - apart[2] - apart[3], 0)
            for row, column in zip(*np.nonzero(np.triu(ear + eye, 1)), strict=True):
                ours, theirs = sounds[first + row][0], sounds[first + column][0]
                if ours[:1] != theirs[:1] and ours[-1:] != theirs[-1:]:
                    yield ours, theirs, int(ear[row, column]), int(eye[row, column])

    def _sentences(self, junction: int, ours: _Words, theirs: _Words) -> tuple[str, str] | None:
        ends = [self._network.follow(junction, run) or junction for run in (ours, theirs)]
        if (ending := self._homophones.common_ending(*ends)) is None:
            return None
        self._trials += 1
        before = self._automaton.words_to(junction)
        one, other = (self._automaton.meaning([*before, *run, *ending]) for run in (ours, theirs))
        return (
            None if one.key == other.key else (one.phrase or one.text, other.phrase or other.text)
        )


def _flapped(phones: Pronunciation) -> Pronunciation:
    """Between vowels T and D are one sound, and the dictionary spells "thirty" with a D."""
    around = zip(("", *phones), phones, (*phones[1:], ""), strict=False)
    return tuple("T" if phone == "D" and {a, b} <= VOWELS else phone for a, phone, b in around)


def _follows_from(pair: frozenset[_Words], pairs: Container[frozenset[_Words]]) -> bool:
    """As "fifteen hours" and "fifty hour" do from "fifteen" and "fifty"."""
    words = (frozenset(((ours,), (theirs,))) for ours, theirs in product(*pair))
    return any(each != pair and each in pairs for each in words)
