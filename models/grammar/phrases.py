"""Grammars and rules that are lists: of phrases, of named entries, and vosk's bag of words."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from lipwise.models.grammar.expressions import (
    MAX_PHRASES,
    NOTHING,
    OTHER_SPEECH,
    Expression,
    Grammar,
    GrammarError,
    Repeat,
    Sense,
    Series,
    UnspeakableError,
    Valued,
    at_line,
    check_size,
    choice,
    series,
)
from lipwise.models.grammar.lexicon import rhotic_pronunciations
from lipwise.models.grammar.meaning import Value
from lipwise.models.grammar.text_normalisation import said

_COMMENT = re.compile(r"#(?![0-9])|//")
_TEMPLATE_SIGN = re.compile(r"(?<!\x1b)[|\[\]{}]|<[^\W\d][^<>]*>|\$[^\W\d]\w*")
_STRAY_HASH = re.compile(r"\s(#(?!\s?[0-9])|//)")
_WRITTEN_WORD = re.compile(r"(?:[^\s,.!?;:\"'\u2018-\u201d]|[,.:](?=[0-9])|(?<=[0-9])[\"'])+")


@dataclass(frozen=True)
class Entry:
    """An entry of a named list: the ways to say it, and its value, by default the first of them.

    `context` is Home Assistant's, such as `{"domain": "light"}`.
    """

    spoken: str | Sequence[str]
    value: Value | None = None
    context: Mapping[str, Any] | None = None


Lists = Mapping[str, Sequence[Entry | str]]


@dataclass(frozen=True)
class BagOfWords:
    """Any run of the entries' words or, if `whole`, of whole entries. "[unk]" is other speech."""

    entries: tuple[str, ...]
    whole: bool = False


def phrase_grammar(phrases: Iterable[str]) -> Grammar:
    """Any one of `phrases`. Empty ones and comments are passed over."""
    lines = ((line, text.strip().lstrip("\ufeff")) for line, text in enumerate(phrases, 1))
    numbered = [(line, text) for line, text in lines if text and not _COMMENT.match(text)]
    _check_count([text for _, text in numbered], "phrases")
    _check_unnumbered(numbered)
    options, warnings, firsts = [], [], dict[str, tuple[int, str]]()
    for line, text in numbered:
        if (words := _phrase(text, line)) is NOTHING:
            if text.strip(',;\t" '):
                warnings.append(at_line(f"'{text:.40}' has nothing to say, and is left out", line))
            continue
        gist = " ".join(_WRITTEN_WORD.findall(text.casefold()))
        first_line, first = firsts.setdefault(gist, (line, text))
        if first == text and first_line != line:
            continue
        if first != text:
            warnings.append(at_line(f"'{text}' is reported as '{first}' (line {first_line})", line))
        options.append(series(words, Sense(None, first, gist, first_line)))
    if not options:
        raise GrammarError("the list holds no phrase; give at least one")
    return Grammar(choice(*options), warnings=warnings)


def _check_count(texts: Sequence[str], what: str) -> None:
    if len(texts) > MAX_PHRASES:
        raise GrammarError(f"{len(texts):,} {what} are more than the limit of {MAX_PHRASES:,}")
    check_size(sum(map(len, texts)))


def _check_unnumbered(lines: list[tuple[int, str]]) -> None:
    leads = (re.match(rf"\(?{n}[.)]\s+\S", text) for n, (_, text) in enumerate(lines, 1))
    if len(lines) > 1 and all(leads):
        raise GrammarError(
            "the lines are numbered; remove the numbers or, if they are to be said, their signs",
            lines[0][0],
        )


def _phrase(text: str, line: int | None, digitwise: bool = True) -> Expression:
    if found := _TEMPLATE_SIGN.search(text):
        raise GrammarError(
            f"'{found[0]:.40}' belongs to a template, but a phrase is said as it is written; "
            "write out each sentence, or use JSGF or Home Assistant's YAML",
            line,
        )
    if found := _STRAY_HASH.search(text):
        message = f"'{found[1]}' has no reading here; put a comment on a line of its own"
        raise GrammarError(message, line)
    return said(text, line, digitwise=digitwise)


def list_entries(
    name: str, entries: Sequence[Entry | str], digitwise: bool = True
) -> list[tuple[Entry, Expression]]:
    """Each entry with its expression."""
    if isinstance(entries, str):
        raise GrammarError(f"list '{name:.40}' must be a list of entries, not one text")
    full = [Entry(entry) if isinstance(entry, str) else entry for entry in entries]
    forms = [[entry.spoken] if isinstance(entry.spoken, str) else entry.spoken for entry in full]
    _check_count([text for texts in forms for text in texts], f"spoken forms in '{name:.40}'")
    found = []
    for number, (entry, texts) in enumerate(zip(full, forms, strict=True), 1):
        try:
            ways = [
                listed(text, texts[0] if entry.value is None else entry.value, None, digitwise)
                for text in texts
            ]
            if not ways:
                raise GrammarError("it has no spoken form")
        except GrammarError as error:
            raise GrammarError(f"list '{name:.40}', entry {number}: {error}") from error
        found.append((entry, choice(*ways)))
    return found


def listed(text: str, value: Value, line: int | None, digitwise: bool) -> Expression:
    """One spoken form of a list's entry."""
    if (words := _phrase(text, line, digitwise)) is NOTHING:
        raise UnspeakableError(f"'{text:.40}' has nothing to say", line)
    return Valued(words, value, lambda _: text)


def bag_grammar(bag: BagOfWords) -> Grammar:
    """As in vosk, what cannot be said is passed over."""
    if bag.whole:
        texts = [part.strip() for entry in bag.entries for part in entry.split(OTHER_SPEECH)]
    else:
        texts = [word for entry in bag.entries for word in entry.replace(OTHER_SPEECH, " ").split()]
    texts = list(dict.fromkeys(texts))
    _check_count(texts, "words")
    options = []
    for text in texts:
        with suppress(GrammarError):
            options.append(_by_sound(said(text)))
    if not (options := [option for option in options if option is not NOTHING]):
        raise GrammarError("the list holds no word that can be said; give at least one")
    options += [OTHER_SPEECH] * any(OTHER_SPEECH in entry for entry in bag.entries)
    return Grammar(Repeat(choice(*options)))


def _by_sound(words: Expression) -> Expression:
    """vosk's clients cannot be told of a doubt, so "to" and "two" must not be rivals."""
    if isinstance(words, Series):
        return series(*map(_by_sound, words.parts))
    if isinstance(words, str):
        return Valued(words, " ".join(rhotic_pronunciations(words)[0]))
    return words
