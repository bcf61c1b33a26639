"""Grammars as expression trees, whatever form they were written in.

Nodes compare by identity: one that is used twice with the same continuation is unfolded once.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from lipwise.models.grammar.meaning import Meaning, Value

MAX_CHARACTERS = 1_000_000
MAX_PHRASES = 10_000
MAX_NESTING = 50
# The word that stands for any speech outside the grammar.
OTHER_SPEECH = "[unk]"


class GrammarError(Exception):
    """A mistake in a grammar, or a grammar past a limit."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(at_line(message, line))
        self.line = line


class UnspeakableError(GrammarError):
    """Text that has no reading in English."""


def at_line(message: str, line: int | None) -> str:
    return message if line is None else f"line {line}: {message}"


@dataclass(slots=True, eq=False)
class Series:
    parts: tuple[Expression, ...]


@dataclass(slots=True, eq=False)
class Choice:
    options: tuple[Expression, ...]


@dataclass(slots=True, eq=False)
class Repeat:
    """Once or more."""

    body: Expression


@dataclass(slots=True, eq=False)
class Tagged:
    """`body` fills the slot `name`, with `value` or else with its words. With an empty name it
    fills none, and its wording does not matter. A default yields to any other tag of its name.
    """

    body: Expression
    name: str
    value: Value | None = None
    is_default: bool = False


@dataclass(slots=True, eq=False)
class Valued:
    """However `body` is said, it stands for `value`, or for what `value` reads from its words, in
    which inner parts are already replaced with their values. `spelling` writes it for a phrase.
    """

    body: Expression
    value: Value | Callable[[list[Any]], Value]
    spelling: Callable[[Value], str] | None = None


@dataclass(slots=True, eq=False)
class Sense:
    """Has no words, and names the sentences that pass through it. With a `gist`, that stands for
    their wording, and the phrase is by default the sentence as the grammar spells it.
    """

    intent: str | None = None
    phrase: str | None = None
    gist: str | None = None
    line: int | None = None


@dataclass(slots=True, eq=False)
class Reference:
    rule: str
    line: int | None


Expression = str | Series | Choice | Repeat | Tagged | Valued | Sense | Reference
NOTHING, IMPOSSIBLE = Series(()), Choice(())


def series(*parts: Expression) -> Expression:
    kept = tuple(part for part in parts if part is not NOTHING)
    return Series(kept) if len(kept) > 1 else kept[0] if kept else NOTHING


def choice(*options: Expression) -> Expression:
    kept = tuple(dict.fromkeys(option for option in options if option is not IMPOSSIBLE))
    return Choice(kept) if len(kept) > 1 else kept[0] if kept else IMPOSSIBLE


def optional(*parts: Expression) -> Expression:
    return choice(NOTHING, series(*parts))


@dataclass(frozen=True)
class Grammar:
    """Where a sentence parses in several ways, `preferred` keeps those that the form's own rules
    do not overrule. `lists` are the names under which a client may give entries.
    """

    root: Expression
    rules: Mapping[str, Expression] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    lists: frozenset[str] = frozenset()
    preferred: Callable[[list[Meaning]], list[Meaning]] = list


def check_size(characters: int) -> None:
    if characters > MAX_CHARACTERS:
        raise GrammarError(f"the grammar is longer than the limit of {MAX_CHARACTERS:,} characters")
