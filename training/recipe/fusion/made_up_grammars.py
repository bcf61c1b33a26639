"""Grammars made up around a sentence that was really said: with it, and with a near miss of it."""

import random
from collections import Counter
from collections.abc import Iterable
from functools import cache

from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from lipwise.models.grammar.lexicon import is_listed, pronunciations

# A word said in fewer frames than this is too slurred for a command to rest on it.
_DISTINCT_FRAMES = 9
_COMMON, _OPTIONAL_SHARE = 40, 0.12


class MadeUpGrammars:
    def __init__(self, vocabulary: Iterable[str], rng: random.Random) -> None:
        self._counts = Counter(vocabulary)
        self._words = sorted(word for word in self._counts if is_listed(word) and word.isalpha())
        self._sounds = [pronunciations(word)[0] for word in self._words]
        self._rng, self.neighbours = rng, cache(self._find_neighbours)

    def _find_neighbours(self, word: str) -> list[str]:
        """Words that sound most like it, though never the same."""
        own = pronunciations(word)
        found = process.extract(own[0], self._sounds, scorer=Levenshtein.distance, limit=30)
        near = (self._words[number] for _, _, number in found)
        return [other for other in near if not set(pronunciations(other)) & set(own)]

    def _instead_of(self, word: str) -> str:
        rng, near = self._rng, self.neighbours(word)
        (pool,) = rng.choices([near[:5], near, rng.sample(self._words, 30)], [0.45, 0.3, 0.25])
        # The words that were said are common ones, and rarity must not give the others away.
        return rng.choices(pool, [min(self._counts[other], _COMMON) for other in pool])[0]

    def _choices(self, words: list[str], distinct: list[int]) -> list[list[str]]:
        rng, choices = self._rng, [[word] for word in words]
        for at in distinct:
            if rng.random() < 0.4 or len(distinct) == 1:
                choices[at] += [self._instead_of(words[at]) for _ in range(rng.randint(1, 5))]
        return choices

    def _written(self, choices: list[list[str]], others: list[str]) -> str:
        rng, parts = self._rng, [f"({' | '.join(options)})" for options in choices]
        # Noise may hide a word that the grammar could do without.
        parts[1:] = [f"[{part}]" if rng.random() < _OPTIONAL_SHARE else part for part in parts[1:]]
        for _ in range(rng.choice([0, 0, 1, 2])):
            parts.insert(rng.randint(0, len(parts)), f"[{rng.choice(self._words)}]")
        sentences = [
            " ".join(parts),
            *rng.sample(others, min(rng.choice([0, 0, 5, 30]), len(others))),
        ]
        return f"public <command> = {' | '.join(sentences)};"

    def around(self, words: list[str], frames: list[int], others: list[str]) -> dict[str, str]:
        """JSGF by kind. `frames` is how long each word took, and `others` are unrelated phrases."""
        rng = self._rng
        distinct = [at for at, count in enumerate(frames) if count >= _DISTINCT_FRAMES]
        if not distinct:
            return {}
        choices, at = self._choices(words, distinct), rng.choice(distinct)
        missed, how = choices.copy(), rng.random()
        if how < 0.7 or len(words) == 1:
            missed[at] = choices[at][1:] or [self._instead_of(words[at])]
        elif how < 0.9:
            del missed[rng.choice([at, distinct[0], distinct[-1]])]
        else:
            missed.insert(rng.choice([at, len(words)]), [rng.choice(self._words)])
        return {
            "phrase": self._written(choices, others),
            "near miss": self._written(missed, others),
        }
