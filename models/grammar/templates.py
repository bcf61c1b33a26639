"""Home Assistant's sentence templates as a grammar: intents, lists, ranges and skip words."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import hassil
from yaml import Node, ScalarNode, SequenceNode

from lipwise.models.grammar import numbers
from lipwise.models.grammar import yaml_nodes as nodes
from lipwise.models.grammar.builtin_rules import number_range
from lipwise.models.grammar.expressions import (
    IMPOSSIBLE,
    MAX_NESTING,
    NOTHING,
    Expression,
    Grammar,
    GrammarError,
    Repeat,
    Sense,
    Tagged,
    UnspeakableError,
    Valued,
    at_line,
    check_size,
    choice,
    optional,
    series,
)
from lipwise.models.grammar.meaning import Meaning, Value, written
from lipwise.models.grammar.phrases import Lists, list_entries, listed
from lipwise.models.grammar.template_sentences import Converter
from lipwise.models.grammar.text_normalisation import said
from lipwise.models.grammar.yaml_nodes import line_of

_FRACTIONS = {"halves": (5, 5), "tenths": (1, 9)}
_STEPS_PER_RANGE, _LONGEST_RANGE = 20, 100
# The context of each entry, and its expression.
type _Entries = list[tuple[Mapping[str, Any], Expression]]


def parse_templates(text: str, lists: Lists | None = None) -> Grammar:
    """Each of `lists` defines or replaces the list of its name."""
    check_size(len(text))
    try:
        return _Document(nodes.mapping(nodes.document(text), "intents"), lists or {}).grammar()
    except RecursionError as error:
        raise GrammarError(f"nested deeper than the limit of {MAX_NESTING}") from error


class _Document:
    def __init__(self, top: dict[str, Node], given: Lists) -> None:
        self.top, self.given = top, given
        self.rules = nodes.mapping(top.get("expansion_rules"))
        self.lists = nodes.mapping(top.get("lists"))
        self.convert = Converter()
        self.warnings: dict[object, str] = {}
        self.used_lists: dict[str, Expression] = {}
        self.entries: dict[object, _Entries] = {}
        self.slots: dict[object, Expression] = {}

    def grammar(self) -> Grammar:
        language = self.top.get("language")
        if language and nodes.text(language).lower().replace("_", "-").split("-")[0] != "en":
            raise GrammarError("only English can be heard; use language: en", line_of(language))
        sentences = [
            _Block(self, nodes.mapping(block, "sentences")).sentences(intent)
            for intent, body in nodes.mapping(self.top["intents"]).items()
            for block in nodes.items(nodes.mapping(body, "data")["data"])
        ]
        skipped = [said(nodes.text(n), line_of(n)) for n in nodes.items(self.top.get("skip_words"))]
        skip = optional(Repeat(choice(*skipped))) if skipped else NOTHING
        return Grammar(
            series(skip, choice(*sentences), skip),
            self.used_lists,
            list(self.warnings.values()),
            frozenset(self.used_lists),
            _best_matches,
        )

    def leave_out(self, name: str, reason: str, line: int) -> _Entries:
        warning = f"sentences with {{{name:.40}}}, as here, are left out: {reason}"
        self.warnings.setdefault(name, at_line(warning, line))
        return []


@dataclass
class _Block:
    """Sentences that share slots, context, and maybe lists and rules of their own."""

    document: _Document
    data: dict[str, Node]
    open_lists: list[str] = field(default_factory=list)

    def sentences(self, intent: str) -> Expression:
        fixed = self._values("slots")
        if "inferred_domain" in self.data:
            fixed.setdefault("domain", nodes.text(self.data["inferred_domain"]))
        # The response tells apart, say, "is any light on" and "are all lights on".
        gist = nodes.text(self.data["response"]) if "response" in self.data else ""
        options = []
        for node in nodes.items(self.data["sentences"]):
            template, line = nodes.text(node), line_of(node)
            try:
                words = self.document.convert(template, line, self)
            except UnspeakableError as error:
                self.document.warnings[node] = f"{error}; its sentence is left out"
            else:
                options.append(series(Sense(intent, None, gist, line), words))
        defaults = (Tagged(NOTHING, name, value, is_default=True) for name, value in fixed.items())
        return series(*defaults, choice(*options))

    def _values(self, key: str) -> dict[str, Any]:
        return {name: nodes.value(v) for name, v in nodes.mapping(self.data.get(key)).items()}

    @cached_property
    def _rules(self) -> Mapping[str, Node]:
        return ChainMap(nodes.mapping(self.data.get("expansion_rules")), self.document.rules)

    @cached_property
    def _lists(self) -> Mapping[str, Node]:
        return ChainMap(nodes.mapping(self.data.get("lists")), self.document.lists)

    @cached_property
    def _context(self) -> tuple[dict[str, Any], dict[str, Any]]:
        required = self._values("requires_context")
        if "name_domains" in self.data:
            required.setdefault("domain", nodes.value(self.data["name_domains"]))
        return required, self._values("excludes_context")

    def rule(self, name: str, line: int) -> tuple[str, int]:
        if name not in self._rules:
            raise GrammarError(f"<{name:.40}> is not among the expansion_rules", line)
        return nodes.text(self._rules[name]), line_of(self._rules[name])

    def slot(self, reference: hassil.ListReference, line: int) -> Expression:
        document, name = self.document, reference.list_name
        source = (name, self._lists.get(name))
        if source not in document.entries:
            if name in self.open_lists:
                raise GrammarError(f"{{{name}}} refers to itself", line)
            self.open_lists.append(name)
            document.entries[source] = self._entries(reference, line)
            self.open_lists.pop()
        entries = document.entries[source]
        if not reference.is_inline_range:
            document.used_lists[name] = NOTHING if entries else IMPOSSIBLE
        asked = (source, reference.slot_name, repr(self._context))
        if asked not in document.slots:
            document.convert.spend(len(entries) // 10, line)
            try:
                ways = tuple(ways for context, ways in entries if self._allows(context))
            except TypeError as error:
                raise GrammarError(
                    f"a context in {{{name:.40}}} holds no plain value", line
                ) from error
            slot = Tagged(choice(*ways), reference.slot_name) if ways else IMPOSSIBLE
            document.slots[asked] = document.slots.setdefault((reference.slot_name, ways), slot)
        return document.slots[asked]

    def _allows(self, context: Mapping[str, Any]) -> bool:
        """What an entry's context does not say is Home Assistant's to judge."""
        required, excluded = (
            {k: v for k, v in part.items() if k in context} for part in self._context
        )
        return hassil.check_required_context(
            required, dict(context)
        ) and hassil.check_excluded_context(excluded, dict(context))

    def _entries(self, reference: hassil.ListReference, line: int) -> _Entries:
        document, name = self.document, reference.list_name
        if name in document.given:
            entries = list_entries(name, document.given[name], digitwise=False)
            return [(entry.context or {}, ways) for entry, ways in entries]
        if len(name) < _LONGEST_RANGE and (bounds := reference.get_inline_range()):
            return [({}, _range(*bounds, None, 1, line, document.convert))]
        if name not in self._lists:
            return document.leave_out(name, "that list has not been given", line)
        if isinstance(self._lists[name], SequenceNode):
            raise GrammarError("expected 'values:' before the entries", line_of(self._lists[name]))
        body = nodes.mapping(self._lists[name])
        if "range" in body:
            return [({}, _listed_range(body["range"], document.convert))]
        if "wildcard" in body and nodes.value(body["wildcard"]):
            return document.leave_out(name, "a wildcard cannot be heard", line)
        if body and "values" not in body:
            raise GrammarError(
                "a list needs values, a range or wildcard", line_of(self._lists[name])
            )
        found = []
        for node in nodes.items(body.get("values")):
            try:
                found.append(self._entry(node))
            except UnspeakableError as error:
                document.warnings[node] = f"{error}; that entry is left out"
        return found

    def _entry(self, node: Node) -> tuple[Mapping[str, Any], Expression]:
        entry = {"in": node} if isinstance(node, ScalarNode) else nodes.mapping(node, "in")
        text, line = nodes.text(entry["in"]), line_of(node)
        out = nodes.value(entry["out"]) if "out" in entry else None
        context = {key: nodes.value(v) for key, v in nodes.mapping(entry.get("context")).items()}
        if not hassil.is_template(text):
            return context, listed(text, text if out is None else out, line, digitwise=False)
        ways = self.document.convert(text, line, self)
        return context, ways if out is None else Valued(ways, out)


def _listed_range(node: Node, convert: Converter) -> Expression:
    body = nodes.mapping(node, "from", "to")
    low, high, step, multiplier = (
        nodes.number(body[key]) if key in body else 1
        for key in ("from", "to", "step", "multiplier")
    )
    fractions = nodes.text(body["fractions"]) if "fractions" in body else None
    if any(bound % 1 for bound in (low, high, step)) or fractions not in (None, *_FRACTIONS):
        raise GrammarError(
            "a range has whole numbers, and fractions: halves or tenths", line_of(node)
        )
    return _range(int(low), int(high), int(step), fractions, multiplier, line_of(node), convert)


def _range(
    low: int,
    high: int,
    step: int,
    fractions: str | None,
    multiplier: float,
    line: int,
    convert: Converter,
) -> Expression:
    """Cardinals only: digit by digit, "brightness [to] {n}" could not tell "to five" from 25."""
    rest: Expression = NOTHING
    if fractions:
        rest = optional(
            choice(numbers.decimal_places(*_FRACTIONS[fractions], 1), numbers.AND_A_HALF)
        )

    def ways(first: int, last: int) -> Expression:
        convert.spend(_STEPS_PER_RANGE, line)
        return series(numbers.cardinals(first, last), rest)

    try:
        number = number_range(
            low, high, step, ways, lambda said: _plain(numbers.read_decimal(said))
        )
    except ValueError as error:
        raise GrammarError(str(error), line) from error
    return number if multiplier == 1 else Valued(number, lambda said: _plain(said[0] * multiplier))


def _plain(number: float) -> float:
    return round(number, 9) if number % 1 else int(number)


def _best_matches(meanings: list[Meaning]) -> list[Meaning]:
    """As Home Assistant chooses: the longest name of a device, then the most literal text.

    Then the fewest slots, so that "garage door" is one thing and not a door in the garage.
    """

    def rank(meaning: Meaning) -> tuple[int, ...]:
        slots = meaning.slots
        return len(slots.get("name", "")), sum(map(len, meaning.wording)), -len(slots)

    best, alike = max(map(rank, meanings)), dict[str, Meaning]()
    for meaning in sorted(meanings, key=lambda meaning: meaning.line or 0):
        if rank(meaning) == best:
            values: Value = dict(sorted(meaning.values.items()))
            alike.setdefault(f"{meaning.intent} {written(values)}", meaning)
    return list(alike.values())
