"""What should come of a recording: its commands in order, or none if it should be rejected."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice, product

from lipwise.models.grammar.automaton import Automaton
from lipwise.models.grammar.expressions import Choice, Expression, Series
from lipwise.models.grammar.meaning import Meaning, written
from lipwise.models.grammar.text_normalisation import said, spoken_words
from lipwise.recognizer.engine import CompiledGrammar
from lipwise.training.data.manifest import Entry

INTENT = "intent"
_MOST_READINGS = 500


@dataclass(frozen=True)
class Sentence:
    """Any wording with the same meaning is right."""

    meaning: Meaning

    def is_meant_by(self, heard: Meaning) -> bool:
        return heard.key == self.meaning.key

    def __str__(self) -> str:
        return self.meaning.text


@dataclass(frozen=True)
class Slots:
    """By lower-case name, a slot's words or its value, or the intent. Empty means not said."""

    cells: dict[str, str]

    def is_meant_by(self, heard: Meaning) -> bool:
        return not self.differences(heard)

    def differences(self, heard: Meaning) -> list[tuple[str, str, str]]:
        """Each slot that is wrong, with what was said and what was heard."""
        words = {INTENT: heard.intent or ""} | {k.lower(): v for k, v in heard.slots.items()}
        values = words | {name.lower(): written(value) for name, value in heard.values.items()}
        return [
            (name, cell, values.get(name, ""))
            for name, cell in self.cells.items()
            if not any(_says(cell, form.get(name, "")) for form in (words, values))
        ]

    def __str__(self) -> str:
        return ", ".join(f"{name}={cell}" for name, cell in self.cells.items() if cell)


type Truth = Sequence[Sentence | Slots]


def _says(cell: str, heard: str) -> bool:
    if _plain(cell) == _plain(heard):
        return True
    return bool(re.fullmatch(r"-?\d+(\.\d+)?", heard)) and float(heard) in _numbers(cell)


def _numbers(cell: str) -> Iterator[float]:
    """As spreadsheets write them. "1,500" and "1.500" may each be either of two."""
    for decimal, thousands in (".,", ",."):
        plain = re.sub(rf"(?<=\d)[\s{thousands}](?=\d{{3}}\b)", "", cell)
        with suppress(ValueError):
            yield float(plain.replace(decimal, "."))


def _plain(text: str) -> str:
    try:
        return " ".join(spoken_words(text)) or text
    except ValueError:
        return text.casefold()


def label_columns(grammar: CompiledGrammar) -> set[str]:
    """The columns that say what a recording means."""
    return {INTENT, *map(str.lower, grammar.automaton.slot_names)}


def truth_of(entry: Entry, grammar: CompiledGrammar) -> Truth:
    """By its slots if any is filled, and else by its text, read in any way that the grammar has."""
    columns = label_columns(grammar)
    cells = {name: cell for name, cell in entry.extra.items() if name in columns}
    if any(cells.values()):
        return [Slots(cells)]
    lead = len(grammar.wake)
    for words in islice(_readings(said(entry.written)), _MOST_READINGS):
        command = words[lead:] if words[:lead] == grammar.wake else words
        if found := sentences(grammar.automaton, " ".join(command)):
            return found
    return []


def _readings(text: Expression) -> Iterator[list[str]]:
    if isinstance(text, str):
        yield [text]
    elif isinstance(text, Choice):
        yield from chain.from_iterable(map(_readings, text.options))
    elif isinstance(text, Series):
        parts = (islice(_readings(part), _MOST_READINGS) for part in text.parts)
        yield from (list(chain(*reading)) for reading in product(*parts))


def sentences(automaton: Automaton, text: str) -> list[Sentence]:
    """`text` as the fewest sentences of the grammar in a row; none if it is no such series."""
    words, network = text.split(), automaton.network()
    fewest: dict[int, list[list[str]]] = {0: []}
    for start in range(len(words)):
        junction = 0
        for stop, word in enumerate(words[start:] if start in fewest else [], start + 1):
            if word not in network.exits[junction]:
                break
            junction, series = network.exits[junction][word], [*fewest[start], words[start:stop]]
            if network.final[junction]:
                fewest[stop] = min(fewest.get(stop, series), series, key=len)
    return [Sentence(automaton.meaning(part)) for part in fewest.get(len(words), [])]
