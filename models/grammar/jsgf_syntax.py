"""A parser for one file of the JSpeech Grammar Format."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

from lipwise.models.grammar.expressions import (
    IMPOSSIBLE,
    MAX_NESTING,
    NOTHING,
    Choice,
    Expression,
    GrammarError,
    Reference,
    Repeat,
    Tagged,
    at_line,
    optional,
    series,
)
from lipwise.models.grammar.meaning import typed
from lipwise.models.grammar.text_normalisation import said

_WEIGHT = r"/\s*((?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)[fFdD]?\s*/"
_TOKEN = re.compile(
    rf"""(?P<blank>\s+|\ufeff|//[^\n]*|/\*.*?\*/|(?i:\#JSGF)[^;\n]*;?)
      | (?P<rule><[^<>\n]+>)
      | (?P<tag>\{{(?:\\.|[^\\}}])*\}})
      | (?P<weight>{_WEIGHT})
      | (?P<word>"(?:\\.|[^\\"\n])*"|(?:[^\s;=|*+<>()\[\]{{}}/"]|(?<=\w)/(?=\w))+)
      | (?P<sign>[;=|*+()\[\]])""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(?:u(?![dD][89a-fA-F])([0-9a-fA-F]{4})|(.))")
_MOST_IMPORTS = 100
_CLOSERS = {"(": ")", "[": "]"}
# What other grammar formats mean by these is not what the words would be.
_FOREIGN = {
    r"#(?![0-9]).*": "a comment begins with //",
    r"\$[^\W\d].*": "a list is a rule, such as <products>",
}
_FOREIGN_WORD = re.compile("|".join(f"({pattern})" for pattern in _FOREIGN))
_CHARACTER_CLASS = re.compile(r"[0-9]+[-\u2013][0-9]+|(?i:a-z)")


class Import(NamedTuple):
    """`rule` may be "*"."""

    grammar: str
    rule: str
    line: int


@dataclass
class JsgfFile:
    """`public` gives lines. `references` holds, by rule, those in it, still named as written."""

    name: str = ""
    imports: list[Import] = field(default_factory=list)
    rules: dict[str, Expression] = field(default_factory=dict)
    public: dict[str, int] = field(default_factory=dict)
    references: dict[str, list[Reference]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


class _Token(NamedTuple):
    kind: str
    text: str
    line: int


def parse_file(text: str) -> JsgfFile:
    return _Parser(_tokens(text)).file()


def _tokens(text: str) -> list[_Token]:
    tokens: list[_Token] = []
    line, at = 1, 0
    while at < len(text):
        found = _TOKEN.match(text, at)
        if found is None:
            raise GrammarError(f"'{text[at]}' is out of place, or is never closed", line)
        if found.lastgroup != "blank":
            kind = found[0] if found.lastgroup == "sign" else str(found.lastgroup)
            tokens.append(_Token(kind, found[0], line))
        line, at = line + found[0].count("\n"), found.end()
    return [*tokens, _Token("end", "the end of the grammar", tokens[-1].line if tokens else 1)]


class _Parser:
    def __init__(self, tokens: list[_Token]) -> None:
        self._tokens = tokens[::-1]
        self._last_line = 1
        self._file = JsgfFile()
        self._references: list[Reference] = []

    def file(self) -> JsgfFile:
        if self._keyword("grammar"):
            self._file.name = self._expect("word", "the grammar's name").text
            self._expect(";", "';' after the grammar's name")
        while self._next.kind != "end":
            if self._keyword("import"):
                self._import()
            else:
                self._definition()
        return self._file

    def _import(self) -> None:
        wanted = "what to import, such as <grammar.rule> or <grammar.*>"
        if "." not in self._next.text:
            self._fail(wanted, self._next.line)
        grammar, _, rule = _rule_name(self._expect("rule", wanted)).rpartition(".")
        self._file.imports.append(Import(grammar, rule, self._last_line))
        self._expect(";", "';' after the import")
        if len(self._file.imports) > _MOST_IMPORTS:
            raise GrammarError(f"more imports than the limit of {_MOST_IMPORTS}", self._last_line)

    def _definition(self) -> None:
        file, is_public = self._file, self._keyword("public")
        name = _rule_name(self._expect("rule", "a rule's name, such as <command>"))
        name = name.removeprefix(f"{file.name}.")
        if name in file.rules or name in ("NULL", "VOID"):
            raise GrammarError(f"<{name}> is defined twice", self._last_line)
        if is_public:
            file.public[name] = self._last_line
        self._expect("=", f"'=' after <{name}>")
        self._references = file.references[name] = []
        file.rules[name] = self._choice(0)
        self._expect(";", f"';' at the end of <{name}>")

    @property
    def _next(self) -> _Token:
        return self._tokens[-1]

    def _take(self) -> _Token:
        self._last_line = self._next.line
        return self._tokens.pop()

    def _keyword(self, word: str) -> bool:
        return self._next.text.lower() == word and bool(self._take())

    def _expect(self, kind: str, wanted: str) -> _Token:
        if self._next.kind != kind:
            self._fail(wanted, self._last_line if kind in ";)]" else self._next.line)
        return self._take()

    def _fail(self, wanted: str, line: int) -> NoReturn:
        found = self._next.text if self._next.kind == "end" else f"'{self._next.text:.40}'"
        raise GrammarError(f"expected {wanted}, but found {found}", line)

    def _choice(self, depth: int) -> Expression:
        if depth > MAX_NESTING:
            raise GrammarError(f"nested deeper than the limit of {MAX_NESTING}", self._last_line)
        options = []
        while True:
            weight = (
                re.fullmatch(_WEIGHT, self._take().text) if self._next.kind == "weight" else None
            )
            option = self._series(depth)
            if not weight or float(weight[1]):
                options.append(option)
            if self._next.kind != "|":
                return options[0] if len(options) == 1 else Choice(tuple(options))
            self._take()

    def _starts_rule(self) -> bool:
        """Whether a definition begins here, which means that a ';' was forgotten."""
        ahead = [token.kind for token in self._tokens[:-4:-1]]
        return ahead[self._next.text.lower() == "public" :][:2] == ["rule", "="]

    def _series(self, depth: int) -> Expression:
        parts = []
        while self._next.kind in ("word", "rule", "(", "[") and not self._starts_rule():
            parts.append(self._with_operators(self._item(depth)))
        if not parts:
            self._fail("a word, a <rule>, '(' or '['", self._next.line)
        return series(*parts)

    def _item(self, depth: int) -> Expression:
        token = self._take()
        if token.kind == "word":
            if found := _FOREIGN_WORD.fullmatch(token.text):
                hint = list(_FOREIGN.values())[(found.lastindex or 1) - 1]
                raise GrammarError(f"'{token.text:.40}' is not JSGF; {hint}", token.line)
            return said(_unescaped(token.text), token.line, valued=True)
        if token.kind == "rule":
            if (name := _rule_name(token)) in ("NULL", "VOID"):
                return NOTHING if name == "NULL" else IMPOSSIBLE
            self._references.append(Reference(name, token.line))
            return self._references[-1]
        if _CHARACTER_CLASS.fullmatch(self._next.text) and self._tokens[-2].kind in ")]":
            self._fail("words, <letter> or a range such as <0..9>", token.line)
        inner, closer = self._choice(depth + 1), _CLOSERS[token.kind]
        self._expect(closer, f"'{closer}' to close the '{token.kind}' of line {token.line}")
        return inner if token.kind == "(" else optional(inner)

    def _with_operators(self, item: Expression) -> Expression:
        while self._next.kind in ("*", "+", "tag"):
            token = self._take()
            if token.kind == "tag":
                if re.search(r"(?<!\\)\{", token.text[1:]):
                    doubt = f"the tag '{token.text:.40}' holds a '{{'; is a '}}' missing before it?"
                    self._file.warnings.append(at_line(doubt, token.line))
                name, sign, value = _unescaped(token.text[1:-1]).partition("=")
                item = Tagged(item, name.strip(), typed(value.strip()) if sign else None)
            else:
                item = Repeat(item) if token.kind == "+" else optional(Repeat(item))
        return item


def _rule_name(token: _Token) -> str:
    return token.text[1:-1].strip()


def _unescaped(text: str) -> str:
    """As in Java, a character may be written by its code."""
    return _ESCAPE.sub(lambda found: found[2] or chr(int(found[1], 16)), text)
