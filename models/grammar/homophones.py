"""Sentences that no listener could tell apart."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice

from lipwise.models.grammar.automaton import Automaton
from lipwise.models.grammar.expressions import at_line
from lipwise.models.grammar.lexicon import Pronunciation
from lipwise.models.grammar.meaning import Meaning, written
from lipwise.models.grammar.unfolding import LONGEST_EXAMPLE

type _Words = tuple[str, ...]
_MOST_SENTENCES, _MOST_STEPS, _MOST_SUSPECTS = 16, 2000, 200
# "Twenty to ten" and "twenty two ten" clash, but a grammar's author can do nothing about that.
_IN_EVERY_TIME_RULE = re.compile(r"\btwenty to (ten|eleven|twelve)\b")


class Homophones:
    """Knows words that sound alike, as "two" and "to", or "night light" and "nightlight"."""

    def __init__(
        self, automaton: Automaton, pronounce: Callable[[str], Sequence[Pronunciation]]
    ) -> None:
        self._automaton, self._network = automaton, automaton.network()
        sounds = {word: pronounce(word) for word in dict.fromkeys(chain(*self._network.exits))}
        spellings: dict[Pronunciation, list[str]] = {}
        for word, ways in sounds.items():
            for way in ways:
                spellings.setdefault(way, []).append(word)
        # By its first word: a run of words, and another that sounds the same.
        self._swaps: dict[str, dict[tuple[_Words, _Words], None]] = {}
        for word, ways in sounds.items():
            usual = ways[0]
            # "Are" and "our" only may be said alike, and each has a sound of its own.
            runs: list[_Words] = [
                (other,)
                for other in spellings[usual][:_MOST_SENTENCES]
                if other != word and set(ways) <= set(sounds[other])
            ]
            runs += [
                (first, second)
                for cut in range(1, len(usual))
                for first in spellings.get(usual[:cut], ())[:4]
                for second in spellings.get(usual[cut:], ())[:4]
                if sounds[first][0] + sounds[second][0] == usual
            ]
            for run in runs:
                self._swaps.setdefault(word, {})[(word,), run] = None
                self._swaps.setdefault(run[0], {})[run, (word,)] = None

    def meanings(self, words: Sequence[str]) -> list[Meaning]:
        """Each different meaning of what sounds like `words`; that of just these words is first."""
        different: dict[object, Meaning] = {}
        for sentence in (words, *self._respellings(tuple(words))):
            for meaning in self._automaton.meanings(sentence):
                different.setdefault(meaning.key, meaning)
        return list(different.values())

    def warnings(self) -> Iterator[str]:
        """One for each clash that was found. `meanings` knows of all."""
        told = set[object]()
        suspects = islice(filter(None, islice(self._suspects(), _MOST_STEPS)), _MOST_SUSPECTS)
        sentences = chain(self._automaton.ambiguous_sentences(), suspects)
        for sentence in dict.fromkeys(map(tuple, sentences)):
            if len(sentence) > LONGEST_EXAMPLE or len(meanings := self.meanings(sentence)) < 2:
                continue
            first, second = sorted(meanings[:2], key=lambda meaning: meaning.line or 0)
            if (clash := frozenset((first.key, second.key))) not in told:
                told.add(clash)
                yield at_line(_clash(first, second), second.line)

    def _respellings(self, words: _Words) -> list[_Words]:
        if not any(word in self._swaps for word in words):
            return []
        found: list[_Words] = []
        waiting: list[tuple[int, int, _Words]] = [(0, 0, ())]
        for _ in range(_MOST_STEPS):
            if not waiting or len(found) == _MOST_SENTENCES:
                break
            place, junction, spelt = waiting.pop()
            if place == len(words):
                found += [spelt] * (self._network.final[junction] and spelt != words)
                continue
            itself = words[place : place + 1]
            for run, other in ((itself, itself), *self._swaps.get(words[place], ())):
                after = self._network.follow(junction, other)
                if after is not None and words[place : place + len(run)] == run:
                    waiting.append((place + len(run), after, spelt + other))
        return found

    def _suspects(self) -> Iterator[list[str]]:
        """Sentences in which a run of words could be replaced with one that sounds the same, and
        an empty one for each fruitless search.
        """
        for junction, exits in enumerate(self._network.exits):
            for word in [word for word in exits if word in self._swaps] if len(exits) > 1 else ():
                for run, other in self._swaps[word]:
                    ours, theirs = (
                        self._network.follow(junction, run),
                        self._network.follow(junction, other),
                    )
                    if run > other or ours is None or theirs is None:
                        continue
                    if (ending := self.common_ending(ours, theirs)) is None:
                        yield []
                        continue
                    sentence = [*self._automaton.words_to(junction), *run, *ending]
                    yield [] if _IN_EVERY_TIME_RULE.search(" ".join(sentence)) else sentence

    def common_ending(self, ours: int, theirs: int) -> _Words | None:
        """Words that end a sentence from one junction, and sound like an ending from the other."""
        exits, final = self._network.exits, self._network.final
        endings: dict[tuple[int, int], _Words] = {(ours, theirs): ()}
        waiting, steps = list(endings), 0
        for ours, theirs in waiting:
            if final[ours] and final[theirs]:
                return endings[ours, theirs]
            for word, after in islice(exits[ours].items(), _MOST_STEPS - steps):
                steps += 1
                alike = [b[0] for a, b in self._swaps.get(word, ()) if len(a) == len(b)]
                for other in (word, *alike):
                    if other in exits[theirs] and (after, exits[theirs][other]) not in endings:
                        waiting.append((after, exits[theirs][other]))
                        endings[waiting[-1]] = (*endings[ours, theirs], word)
        return None


def _clash(first: Meaning, second: Meaning) -> str:
    place = f" (line {first.line})" if first.line not in (None, second.line) else ""
    if first.intent is not None and first.text == second.text:
        clash = f"'{first.text}' means both {_summary(first)}{place} and {_summary(second)}"
    else:
        ours, theirs = (meaning.phrase or meaning.text for meaning in (first, second))
        clash = f"'{theirs}' can sound the same as '{ours}'{place}"
    return f"{clash}, so it will be reported as unsure; reword one of them"


def _summary(meaning: Meaning) -> str:
    values = "".join(f" {{{name}={written(value)}}}" for name, value in meaning.values.items())
    return f"<{meaning.intent}>{values}"
