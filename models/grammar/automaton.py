"""A grammar as a deterministic word network to search, and what its sentences mean."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from lipwise.models.grammar.expressions import Grammar, GrammarError
from lipwise.models.grammar.meaning import Meaning
from lipwise.models.grammar.parses import LiveArcs, parses
from lipwise.models.grammar.unfolding import (
    END,
    LONGEST_EXAMPLE,
    MAX_WORD_ARCS,
    TOO_LARGE,
    Label,
    Unfolded,
)

_CACHED_JUNCTIONS, _KEPT_MERGES = 4096, 200
# A junction with this many arcs is indexed ahead, or the first final would wait for it.
_CROWDED = 5000
# At one junction, by (word, or None for an empty step; target): the arcs' sources and labels.
type _Arrivals = dict[tuple[str | None, int], list[tuple[int, Label]]]


@dataclass(frozen=True)
class WordNetwork:
    """Junction 0 is the start. `exits[j]` maps each word that may follow to its junction."""

    exits: list[dict[str, int]]
    final: list[bool]

    @classmethod
    def sentence(cls, words: list[str]) -> WordNetwork:
        exits = [{word: place + 1} for place, word in enumerate(words)]
        return cls([*exits, {}], [False] * len(words) + [True])

    def after(self, prefix: list[str]) -> WordNetwork:
        """The same sentences, each led by `prefix`."""
        lead = self.sentence(prefix)
        moved = [{word: to + len(prefix) for word, to in exits.items()} for exits in self.exits]
        return WordNetwork(lead.exits[:-1] + moved, lead.final[:-1] + self.final)

    def follow(self, junction: int, words: Sequence[str]) -> int | None:
        for word in words:
            if word not in self.exits[junction]:
                return None
            junction = self.exits[junction][word]
        return junction

    def repeated_choices(self, words: Sequence[str]) -> int:
        """How many of a sentence's words are chosen from the same ones as an earlier word was."""
        path = accumulate(words[:-1], lambda junction, word: self.exits[junction][word], initial=0)
        choices = [self.exits[junction].keys() for junction in path]
        return sum(choice in choices[:at] for at, choice in enumerate(choices))

    def sample(self, count: int, seed: int = 0, avoid: str = "") -> list[str]:
        """Sentences that between them use as many different words as they can."""
        rng, uses, sentences = random.Random(seed), {avoid: 10**9}, list[str]()
        for _ in range(20 * count):
            junction, words = 0, list[str]()
            while self.exits[junction] and len(words) < LONGEST_EXAMPLE:
                if self.final[junction] and words and rng.random() < 0.25:
                    break
                word = min(self.exits[junction], key=lambda w: uses.get(w, 0) + 1.5 * rng.random())
                uses[word] = uses.get(word, 0) + 1
                words.append(word)
                junction = self.exits[junction][word]
            if self.final[junction] and words:
                sentences.append(" ".join(words))
            if len(sentences) == count:
                break
        return sentences


class Automaton:
    """Safe to share between threads."""

    def __init__(self, grammar: Grammar) -> None:
        self._preferred = grammar.preferred
        self._unfolded = Unfolded(grammar)
        self.slot_names = frozenset(self._unfolded.slot_names)
        # Per junction: the unfolded states that it stands for, and the arc that first led to it.
        self._groups: list[tuple[int, ...]] = [(self._unfolded.start,)]
        self._reached_by: list[tuple[int, str]] = [(0, "")]
        # Where two parses of the same words meet: (junction, the word after it if any, state).
        self._merges: dict[tuple[int, str | None, int], None] = {}
        self._arrivals: dict[int, _Arrivals] = {}
        self._network = self._determinise()

    def network(self) -> WordNetwork:
        """Each sentence has one path in it, and common beginnings are shared."""
        return self._network

    def _determinise(self) -> WordNetwork:
        arcs, groups, merges = self._unfolded.arcs, self._groups, self._merges
        numbers, word_arcs = {groups[0]: 0}, 0
        exits, final = [], []
        for junction, group in enumerate(groups):
            states, seen, steps = list(group), set(group), 0
            following: dict[str, set[int]] = {}
            for state in states:
                steps += len(arcs[state])
                for label, target in arcs[state]:
                    word = label if isinstance(label, str) else None
                    reached = seen if word is None else following.setdefault(word, set())
                    if target not in reached:
                        reached.add(target)
                        if word is None:
                            states.append(target)
                    elif len(merges) < _KEPT_MERGES:
                        merges[junction, word, target] = None
            self._unfolded.spend(steps)
            if steps > _CROWDED:
                self._arrivals_at(junction)
            if (word_arcs := word_arcs + len(following)) > MAX_WORD_ARCS:
                raise GrammarError(TOO_LARGE)
            leads = {}
            for word, reached in following.items():
                leads[word] = numbers.setdefault(key := tuple(sorted(reached)), len(groups))
                if leads[word] == len(groups):
                    groups.append(key)
                    self._reached_by.append((junction, word))
            exits.append(leads)
            final.append(END in seen and junction > 0)
        return WordNetwork(exits, final)

    def words_to(self, junction: int) -> list[str]:
        """The fewest words that lead to a junction."""
        backwards = []
        while junction:
            junction, word = self._reached_by[junction]
            backwards.append(word)
        return backwards[::-1]

    def ambiguous_sentences(self) -> Iterator[list[str]]:
        """Some of the sentences that parse in more than one way, if there are any."""
        for junction, word, state in self._merges:
            if (rest := self._unfolded.way_out(state)) is not None:
                yield [*self.words_to(junction), *([word] if word else []), *rest]

    def meaning(self, words: Sequence[str]) -> Meaning:
        """The first of `meanings`. Words that are no sentence of the grammar mean themselves."""
        return (self.meanings(words) or [Meaning(" ".join(words), wording=tuple(words))])[0]

    def meanings(self, words: Sequence[str]) -> list[Meaning]:
        """Each different meaning of just these words, in the order of the grammar's text."""
        path, exits = [0], self._network.exits
        for word in words:
            if word not in exits[path[-1]]:
                return []
            path.append(exits[path[-1]][word])
        if not self._network.final[path[-1]]:
            return []
        choices = [exits[junction] for junction in path]
        found = list(parses(words, self._live_arcs(words, path), self._unfolded.start, choices))
        different: dict[object, Meaning] = {}
        for meaning in self._preferred(found) if len(found) > 1 else found:
            different.setdefault(meaning.key, meaning)
        return sorted(different.values(), key=lambda meaning: meaning.line or 0)

    def _live_arcs(self, words: Sequence[str], path: list[int]) -> LiveArcs:
        """Found from the end, because a sentence's beginning may be that of thousands of others."""
        live: LiveArcs = [{} for _ in path]
        live[-1][END] = []
        for place in range(len(words), -1, -1):
            arrivals, here = self._arrivals_at(path[place]), live[place]
            for target in live[place + 1] if place < len(words) else ():
                for source, label in arrivals.get((words[place], target), ()):
                    here.setdefault(source, []).append((label, target))
            waiting = list(here)
            for target in waiting:
                for source, label in arrivals.get((None, target), ()):
                    if source not in here:
                        waiting.append(source)
                    here.setdefault(source, []).append((label, target))
        return live

    def _arrivals_at(self, junction: int) -> _Arrivals:
        if (arrivals := self._arrivals.get(junction)) is not None:
            return arrivals
        arrivals, states = {}, list(self._groups[junction])
        seen = set(states)
        for state in states:
            for label, target in self._unfolded.arcs[state]:
                word = label if isinstance(label, str) else None
                arrivals.setdefault((word, target), []).append((state, label))
                if word is None and target not in seen:
                    seen.add(target)
                    states.append(target)
        if len(self._arrivals) >= _CACHED_JUNCTIONS:
            self._arrivals.clear()
        self._arrivals[junction] = arrivals
        return arrivals
