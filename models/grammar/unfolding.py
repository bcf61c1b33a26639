"""Unfold a grammar's rules into a nondeterministic automaton over words."""

from typing import NamedTuple

from lipwise.models.grammar.expressions import (
    MAX_NESTING,
    Choice,
    Expression,
    Grammar,
    GrammarError,
    Reference,
    Repeat,
    Sense,
    Series,
    Tagged,
    Valued,
)

MAX_WORD_ARCS, LONGEST_EXAMPLE = 150_000, 200
_MAX_STEPS = 10 * MAX_WORD_ARCS
TOO_LARGE = f"the grammar unfolds to more than the limit of {MAX_WORD_ARCS:,} words"
END = 0
_WIDEST_SEARCH = 20_000


class Opening(NamedTuple):
    """Begins a marked part, which lasts until the state `until`. With no arc to close it, a rule
    can still loop back to itself from inside a tag. `wordless` parts can hold no word at all.
    """

    part: Tagged | Valued
    until: int
    wordless: bool


# A word, or one of the empty steps.
Label = str | Opening | Sense | None
type Arc = tuple[Label, int]


class Unfolded:
    """Built from the end, so that equal endings are shared and dead ends never come to be."""

    def __init__(self, grammar: Grammar) -> None:
        self.arcs: list[list[Arc]] = [[]]
        self._rules = grammar.rules
        self._entries: dict[tuple[Expression, int], int | None] = {}
        self._rule_entries: dict[tuple[str, int], int] = {}
        self._open_rules: set[str] = set()
        self.slot_names: set[str] = set()
        self._steps = 0
        self.start = self._state(self._leaving(grammar.root, END, 0))
        self._entries.clear()

    def spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > _MAX_STEPS or len(self.arcs) > 2 * MAX_WORD_ARCS:
            raise GrammarError(TOO_LARGE)

    def way_out(self, state: int) -> list[str] | None:
        """Some words that lead from a state to the end, unless that is far."""
        waiting: list[tuple[int, tuple[str, ...]]] = [(state, ())]
        seen = {state}
        while waiting and len(seen) < _WIDEST_SEARCH:
            state, words = waiting.pop()
            if state == END:
                return list(words)
            for label, target in self.arcs[state]:
                if target not in seen and len(words) < LONGEST_EXAMPLE:
                    seen.add(target)
                    waiting.append((target, (*words, label) if isinstance(label, str) else words))
        return None

    def _state(self, arcs: list[Arc]) -> int:
        self.arcs.append(arcs)
        return len(self.arcs) - 1

    def _entry(self, item: Expression, end: int, depth: int) -> int | None:
        """A state from which `item` leads to `end`, or None if it cannot be said."""
        if (item, end) not in self._entries:
            arcs = self._leaving(item, end, depth)
            self._entries[item, end] = self._state(arcs) if arcs else None
        return self._entries[item, end]

    def _leaving(self, item: Expression, end: int, depth: int) -> list[Arc]:
        """The arcs that begin `item`, on its way to `end`."""
        if isinstance(item, str | Sense):
            return [(item, end)]
        if depth > 4 * MAX_NESTING:
            raise GrammarError(f"rules are nested deeper than the limit of {MAX_NESTING}")
        if isinstance(item, Series):
            self.spend(1 + len(item.parts))
            for part in item.parts[:0:-1]:
                if (before := self._entry(part, end, depth + 1)) is None:
                    return []
                end = before
            return self._leaving(item.parts[0], end, depth + 1) if item.parts else [(None, end)]
        if isinstance(item, Choice):
            self.spend(1 + len(item.options))
            return [arc for each in item.options for arc in self._leaving(each, end, depth + 1)]
        self.spend(1)
        if isinstance(item, Reference):
            return self._rule(item, end, depth)
        last = self._state([]) if isinstance(item, Repeat) else end
        if (first := self._entry(item.body, last, depth + 1)) is None:
            return []
        if isinstance(item, Repeat):
            self.arcs[last] += [(None, first), (None, end)]
            return [(None, first)]
        if isinstance(item, Tagged) and item.name:
            self.slot_names.add(item.name)
        wordless = isinstance(item, Tagged) and self._is_wordless(first, end)
        return [(Opening(item, end, wordless), first)]

    def _is_wordless(self, first: int, end: int) -> bool:
        waiting, seen = [first], {first, end}
        for state in waiting:
            # A rule that is still being unfolded has no arcs yet.
            if not self.arcs[state]:
                return False
            for label, target in self.arcs[state]:
                self.spend(1)
                if isinstance(label, str):
                    return False
                if target not in seen:
                    seen.add(target)
                    waiting.append(target)
        return True

    def _rule(self, reference: Reference, end: int, depth: int) -> list[Arc]:
        name = reference.rule
        if (name, end) not in self._rule_entries:
            if name in self._open_rules:
                message = f"<{name}> may refer to itself only as its last item; use + or * instead"
                raise GrammarError(message, reference.line)
            first = self._rule_entries[name, end] = self._state([])
            self._open_rules.add(name)
            self.arcs[first] = self._leaving(self._rules[name], end, depth + 1)
            self._open_rules.remove(name)
        first = self._rule_entries[name, end]
        return [(None, first)] if self.arcs[first] or name in self._open_rules else []
