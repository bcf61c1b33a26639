"""One of Home Assistant's sentence templates as an expression.

A template is made of characters, not words: `light[s]`, `day[ ]light`. So each part is converted
knowing the unfinished word before it, and what follows is asked for with the one that it leaves.
"""

import re
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Protocol

import hassil
from hassil.parser import ParseError

from lipwise.models.grammar.expressions import (
    IMPOSSIBLE,
    NOTHING,
    Choice,
    Expression,
    GrammarError,
    Series,
)
from lipwise.models.grammar.text_normalisation import said

_MOST_STEPS, _LONGEST_TEMPLATE = 300_000, 5000
# Stands for a list's last word, which no ending can be joined to.
_AFTER_LIST = "\0"
_ENDING = re.compile(rf"{_AFTER_LIST}(['\u2019]?e?s|st|nd|rd|th)")
type _Rest = Callable[[str], Expression]


class Scope(Protocol):
    def rule(self, name: str, line: int) -> tuple[str, int]:
        """An expansion rule's template, and its line."""

    def slot(self, reference: hassil.ListReference, line: int) -> Expression: ...


@lru_cache(maxsize=4096)
def _parsed(template: str, line: int) -> hassil.Expression:
    if len(template) > _LONGEST_TEMPLATE:
        raise GrammarError(
            f"a template is longer than the limit of {_LONGEST_TEMPLATE:,} characters", line
        )
    complaint = f"'{template:.60}' has a bracket that is empty or never closed, or mixes | and ;"
    plain = re.sub(r"\\.", "", template)
    if any(plain.count(a) != plain.count(b) for a, b in ("()", "[]", "{}", "<>")):
        raise GrammarError(complaint, line)
    try:
        return hassil.parse_sentence(template).expression
    except (ParseError, AssertionError) as error:
        raise GrammarError(complaint, line) from error


class Converter:
    """Equal expressions are made one object, so that templates share their endings."""

    def __init__(self) -> None:
        self._made: dict[tuple[object, ...], Expression] = {}
        self._steps = 0

    def __call__(self, template: str, line: int, scope: Scope) -> Expression:
        rest = cache(lambda word: self._words(word, NOTHING, line))
        return self._convert(_parsed(template, line), "", rest, scope, line, ())

    def spend(self, steps: int, line: int) -> None:
        self._steps += steps
        if self._steps > _MOST_STEPS:
            raise GrammarError(
                f"the templates unfold past the limit of {_MOST_STEPS:,} parts", line
            )

    def _one(self, kind: type[Series | Choice], *parts: Expression) -> Expression:
        return self._made.setdefault((kind, *parts), kind(parts))

    def _then(self, first: Expression, rest: Expression) -> Expression:
        if first is IMPOSSIBLE or rest is IMPOSSIBLE:
            return IMPOSSIBLE
        return rest if first is NOTHING else self._one(Series, first, rest)

    def _either(self, options: Sequence[Expression]) -> Expression:
        kept = [option for option in dict.fromkeys(options) if option is not IMPOSSIBLE]
        if len(kept) < 2:
            return kept[0] if kept else IMPOSSIBLE
        # After an empty step, an option that several choices share is unfolded once.
        return self._one(Choice, *(self._one(Series, NOTHING, option) for option in kept))

    def _words(self, text: str, rest: Expression, line: int) -> Expression:
        if text and _ENDING.fullmatch(text.split(" ")[0]):
            return IMPOSSIBLE
        words = said(text.lstrip(_AFTER_LIST), line, valued=True, digitwise=False)
        for part in reversed(words.parts if isinstance(words, Series) else [words]):
            rest = self._then(part, rest)
        return rest

    def _convert(
        self,
        node: hassil.Expression,
        word: str,
        rest: _Rest,
        scope: Scope,
        line: int,
        open_rules: tuple[str, ...],
    ) -> Expression:
        self.spend(1, line)

        def before(item: hassil.Expression, following: _Rest) -> _Rest:
            return cache(lambda word: self._convert(item, word, following, scope, line, open_rules))

        if isinstance(node, hassil.TextChunk):
            finished, _, word = re.sub(r"\s", " ", word + node.original_text).rpartition(" ")
            return self._words(finished, rest(word), line)
        if isinstance(node, hassil.ListReference):
            slot = scope.slot(node, line)
            return self._words(word, self._then(slot, rest(_AFTER_LIST)), line)
        if isinstance(node, hassil.RuleReference):
            name = node.rule_name
            if name in open_rules:
                raise GrammarError(f"<{name}> refers to itself", line)
            template, at = scope.rule(name, line)
            return self._convert(_parsed(template, at), word, rest, scope, at, (*open_rules, name))
        assert isinstance(node, hassil.Group)
        if isinstance(node, hassil.Alternative):
            return self._either([before(item, rest)(word) for item in node.items])
        if isinstance(node, hassil.Permutation):
            items = node.items

            @cache
            def in_any_order(left: frozenset[int]) -> _Rest:
                if not left:
                    return rest
                return cache(
                    lambda word: self._either(
                        [before(items[i], in_any_order(left - {i}))(word) for i in sorted(left)]
                    )
                )

            return in_any_order(frozenset(range(len(items))))(word)
        for item in reversed(node.items):
            rest = before(item, rest)
        return rest(word)
