"""Follow a sentence through the unfolded grammar, and read what each way through it means."""

from collections.abc import Collection, Iterator, Sequence
from string import ascii_lowercase
from typing import NamedTuple

from lipwise.models.grammar.expressions import OTHER_SPEECH, Sense, Tagged, Valued
from lipwise.models.grammar.meaning import Meaning, Value, written
from lipwise.models.grammar.unfolding import END, Arc, Opening

# Before each word and after the last: by state, the arcs that some parse of the sentence takes.
type LiveArcs = list[dict[int, list[Arc]]]

_FILLER_WORDS = frozenset({"a", "an", "the", "please", OTHER_SPEECH})
# "I" is as often the pronoun.
_LETTERS = frozenset(ascii_lowercase) - {"a", "i"}
# A grammar can be ambiguous without bound.
_MOST_PARSES_PER_STATE = 16
_NO_SENSE = Sense()


class _Span(NamedTuple):
    part: Tagged | Valued
    start: int
    stop: int


class _Parse(NamedTuple):
    opened: tuple[tuple[Opening, int], ...] = ()
    spans: tuple[_Span, ...] = ()
    sense: Sense = _NO_SENSE


def parses(
    words: Sequence[str], live: LiveArcs, start: int, choices: Sequence[Collection[str]]
) -> Iterator[Meaning]:
    """`choices` holds the words that the grammar allows in each word's place."""
    arriving = [(start, _Parse())]
    reached: dict[int, list[_Parse]] = {}
    for place, arcs in enumerate(live):
        waiting, arriving, reached = arriving, [], {}
        for state, parse in waiting:
            while parse.opened and parse.opened[-1][0].until == state:
                parse = _closed(parse, place)
            known = reached.setdefault(state, [])
            if parse in known or len(known) == _MOST_PARSES_PER_STATE:
                continue
            known.append(parse)
            for label, target in arcs[state]:
                if isinstance(label, str):
                    arriving.append((target, parse))
                elif isinstance(label, Sense):
                    waiting.append((target, _Parse(parse.opened, parse.spans, label)))
                elif label is None or (label, place) in parse.opened:
                    waiting.append((target, parse))
                else:
                    opened = (*parse.opened, (label, place))
                    waiting.append((target, _Parse(opened, parse.spans, parse.sense)))
    for parse in reached.get(END, ()):
        yield _meaning(list(words), parse, choices)


def _closed(parse: _Parse, place: int) -> _Parse:
    """A part that was left out fills nothing, but `<NULL> {name=value}` sets a default."""
    opening, start = parse.opened[-1]
    span, spans = _Span(opening.part, start, place), parse.spans
    if start < place or (opening.wordless and opening.part.value is not None and span not in spans):
        spans += (span,)
    return _Parse(parse.opened[:-1], spans, parse.sense)


def _meaning(words: list[str], parse: _Parse, choices: Sequence[Collection[str]]) -> Meaning:
    said: dict[str, list[str]] = {}
    values: dict[str, list[Value]] = {}
    # Each word as it counts so far. A part with a value has that in its first word's place.
    pieces: list[Value | None] = list(words)
    spelt, tagged, valued = list(words), set[int](), set[int]()
    named = set[int]()
    for part, start, stop in sorted(parse.spans, key=_is_default):
        covered = [piece for piece in pieces[start:stop] if piece is not None]
        if isinstance(part, Valued):
            value = part.value(covered) if callable(part.value) else part.value
            pieces[start:stop] = [value] + [None] * (stop - start - 1)
            if part.spelling:
                spelt[start:stop] = [part.spelling(value)] + [""] * (stop - start - 1)
            valued.update(range(start, stop))
            continue
        tagged.update(range(start, stop))
        named.update(range(start, stop) if part.name else ())
        if not part.name or (part.is_default and part.name in said):
            continue
        if part.value is None:
            text, value = " ".join(words[start:stop]), _joined(covered)
        else:
            text, value = written(part.value), part.value
        said.setdefault(part.name, []).append(text)
        values.setdefault(part.name, []).append(value)
    fillers = {place for place in range(len(words)) if _is_filler(words, place, choices)}
    unworded = tagged | (fillers - valued)
    wording = tuple(
        written(piece)
        for place, piece in enumerate(pieces)
        if piece is not None and place not in unworded
    )
    return Meaning(
        " ".join(words),
        {name: " ".join(texts).strip() for name, texts in said.items()},
        {name: each[0] if len(each) == 1 else each for name, each in values.items()},
        None if parse.sense.gist is None else parse.sense.phrase or " ".join(filter(None, spelt)),
        parse.sense.intent,
        wording,
        parse.sense.gist,
        parse.sense.line,
        frozenset(unworded - named),
    )


def _is_default(span: _Span) -> bool:
    return isinstance(span.part, Tagged) and span.part.is_default


def _joined(pieces: list[Value]) -> Value:
    return pieces[0] if len(pieces) == 1 else " ".join(map(written, pieces))


def _is_filler(words: list[str], place: int, choices: Sequence[Collection[str]]) -> bool:
    if words[place] != "a":
        return words[place] in _FILLER_WORDS
    return place + 1 < len(words) and is_article(choices[place], words[place + 1 : place + 2])


def is_article(rivals: Collection[str], following: Collection[str]) -> bool:
    """Whether an "a" that does not end its sentence is no letter: none could stand in its place,
    and none follows.
    """
    return "a" not in following and not any(c in rivals or c in following for c in _LETTERS)
