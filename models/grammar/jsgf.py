"""JSGF grammars: which rule each name stands for, among files, lists and the built-in rules."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial

from lipwise.models.grammar.builtin_rules import builtin_rule
from lipwise.models.grammar.expressions import (
    IMPOSSIBLE,
    NOTHING,
    Expression,
    Grammar,
    GrammarError,
    Reference,
    Sense,
    check_size,
    choice,
    series,
)
from lipwise.models.grammar.jsgf_syntax import parse_file
from lipwise.models.grammar.meaning import Meaning
from lipwise.models.grammar.phrases import Lists, list_entries

# Whoever reads a grammar's file appends those that it imports, each after such a line. So a
# client's text can never make the server open a file.
_APPENDED = re.compile(r"(?m)^// imported grammar (\S+) from (.+)\n")
_MOST_RANGES, _STEPPED_COST = 1000, 25
_SPECIAL: dict[str, Expression] = {"null": NOTHING, "void": IMPOSSIBLE}


def looks_like_jsgf(text: str) -> bool:
    return bool(re.search(r"(?im)^\W?[ \t]*(#JSGF|(public[ \t]*)?<[^<>\n]+>\s*=)", text))


def parse_jsgf(text: str, lists: Lists | None = None) -> Grammar:
    """Each of `lists` defines or replaces the rule of its name."""
    check_size(len(text))
    return _Linker(re.sub(r"\r\n?", "\n", text), lists or {}).grammar()


class _Linker:
    """A rule's key is its name, led by "<grammar>" if it is imported, or "<>" if it is built in."""

    def __init__(self, text: str, lists: Lists) -> None:
        own, *appended = _APPENDED.split(text)
        self._texts = dict(zip(appended[::3], appended[2::3], strict=True))
        self._paths = dict(zip(appended[::3], appended[1::3], strict=True))
        self._main, self._lists = parse_file(own), lists
        # By grammar's name, "" being the main one: its file, and the main line that led there.
        self._files = {"": (self._main, 0)}
        self._waiting = [""]
        self._folded: dict[str, dict[str, list[str]]] = {}
        self._rules: dict[str, Expression] = {}
        self._uses: dict[str, set[str]] = {}
        self._range_cost = 0

    def grammar(self) -> Grammar:
        for name in self._waiting:
            self._link(name)
        if not self._main.public:
            raise GrammarError("no rule is public; write 'public' before the main one", 1)
        settable = frozenset(key for key in self._rules if not key.startswith("<"))
        for name in settable & self._lists.keys():
            self._rules[name] = choice(*(ways for _, ways in list_entries(name, self._lists[name])))
        public = self._main.public.items()
        root = choice(
            *(series(Sense(name, line=line), Reference(name, line)) for name, line in public)
        )
        outermost = partial(_outermost, lru_cache(256)(partial(_parts_of, self._uses)))
        return Grammar(root, self._rules, self._main.warnings, settable, outermost)

    @contextmanager
    def _within(self, name: str, line: int) -> Iterator[None]:
        try:
            yield
        except GrammarError as error:
            if not name:
                raise
            raise GrammarError(f"in {self._paths[name]}, {error}", line) from error

    def _link(self, name: str) -> None:
        file, line = self._files[name]
        with self._within(name, line):
            for grammar, rule, at in file.imports:
                other = self._load(grammar, line or at, at)
                if rule != "*" and not self._matches(other, rule, public=True):
                    raise GrammarError(f"{grammar} has no public rule <{rule}>", at)
            for rule, references in file.references.items():
                for reference in references:
                    reference.rule = self._resolve(name, reference.rule, reference.line or 0)
                    reference.line = line or reference.line
                self._rules[_key(name, rule)] = file.rules[rule]
                self._uses[_key(name, rule)] = {reference.rule for reference in references}

    def _load(self, grammar: str, main_line: int, line: int) -> str:
        if grammar == self._main.name:
            return ""
        if grammar not in self._texts:
            raise GrammarError(
                f"the grammar {grammar} was not found; it can be imported only by a grammar's "
                f"file, from {grammar.rpartition('.')[2]}.jsgf or .gram beside it",
                line,
            )
        if grammar not in self._files:
            with self._within(grammar, line):
                self._files[grammar] = parse_file(self._texts[grammar]), main_line
            self._waiting.append(grammar)
        return grammar

    def _matches(self, name: str, rule: str, public: bool = False) -> list[str]:
        """The keys of a file's rule of just that name, or else of those in another case."""
        file = self._files[name][0]
        if name not in self._folded:
            self._folded[name] = {}
            for defined in file.rules:
                self._folded[name].setdefault(defined.lower(), []).append(defined)
        found = [rule] if rule in file.rules else self._folded[name].get(rule.lower(), [])
        return [_key(name, each) for each in found if each in file.public or not public]

    def _resolve(self, name: str, written: str, line: int) -> str:
        if not name and written in self._lists and written not in self._main.rules:
            self._rules[written] = IMPOSSIBLE
            return written
        found = self._matches(name, written) or self._imported(name, written, line)
        if len(found) > 1:
            names = " or ".join(f"<{key.lstrip('<').replace('>', '.')}>" for key in found[:4])
            raise GrammarError(f"<{written}> could be {names}; write the one that is meant", line)
        if found:
            return found[0]
        if f"<>{written}" in self._rules:
            return f"<>{written}"
        self._range_cost += _STEPPED_COST if "," in written else 1
        if self._range_cost > _MOST_RANGES:
            stepped = _MOST_RANGES // _STEPPED_COST
            message = f"more ranges than the limit of {_MOST_RANGES:,}, or {stepped} with a step"
            raise GrammarError(message, line)
        try:
            rule = _SPECIAL.get(written.lower()) or builtin_rule(written)
        except ValueError as error:
            raise GrammarError(f"<{written:.40}>: {error}", line) from error
        if rule is None:
            raise GrammarError(
                f"<{written:.40}> is not defined; if it is a list to be set later, "
                f"add <{written:.40}> = <VOID>;",
                line,
            )
        self._rules[f"<>{written}"] = rule
        return f"<>{written}"

    def _imported(self, name: str, written: str, line: int) -> list[str]:
        (file, main_line), (qualifier, _, rule) = self._files[name], written.rpartition(".")
        if qualifier and _names(qualifier, file.name):
            return self._matches(name, rule)
        grammars = [
            grammar
            for grammar, imported, _ in file.imports
            if imported.lower() in ("*", rule.lower())
            and (not qualifier or _names(qualifier, grammar))
        ]
        # A name with its whole package needs no import.
        grammars = grammars or [qualifier] * (qualifier in self._texts)
        others = dict.fromkeys(self._load(grammar, main_line or line, line) for grammar in grammars)
        return [key for other in others for key in self._matches(other, rule, public=True)]


def _outermost(parts_of: Callable[[str], set[str]], meanings: list[Meaning]) -> list[Meaning]:
    """A public rule that is a part of another does not compete with it."""
    inside = {intent: parts_of(str(intent)) for intent in {m.intent for m in meanings}}
    return [
        meaning
        for meaning in meanings
        if not any(
            meaning.intent in parts and outer not in inside[meaning.intent]
            for outer, parts in inside.items()
        )
    ]


def _parts_of(uses: dict[str, set[str]], rule: str) -> set[str]:
    found, waiting = set[str](), [rule]
    while waiting:
        waiting += (new := uses.get(waiting.pop(), set()) - found)
        found |= new
    return found


def _key(grammar: str, rule: str) -> str:
    return f"<{grammar}>{rule}" if grammar else rule


def _names(qualifier: str, grammar: str) -> bool:
    return qualifier.lower() in (grammar.lower(), grammar.lower().rpartition(".")[2])
