"""Rules that need no definition, and that give typed values: `<0..999>`, `<time>`, `<letter>`."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from string import ascii_lowercase
from typing import Any

from lipwise.models.grammar import numbers
from lipwise.models.grammar.expressions import (
    NOTHING,
    Expression,
    Valued,
    choice,
    optional,
    series,
)
from lipwise.models.grammar.meaning import written
from lipwise.models.grammar.times import duration, time_of_day

_NATO = (
    *("alpha", "bravo", "charlie", "delta", "echo", "foxtrot", "golf", "hotel", "india", "juliet"),
    *("kilo", "lima", "mike", "november", "oscar", "papa", "quebec", "romeo", "sierra", "tango"),
    *("uniform", "victor", "whiskey", "xray", "yankee", "zulu"),
)
_MOST_STEPPED, _MOST_PLACES, _LONGEST_STRING = 1000, 4, 32
_BOUND = r"(-?[0-9]{1,12})(?:\.([0-9]+))?(st|nd|rd|th|%)?"
_RANGE = re.compile(rf"{_BOUND}\.\.{_BOUND}(?:,([0-9]{{1,12}}))?")
_STRING = re.compile(r"(digits|letters|nato):([0-9]{1,6})(?:\.\.([0-9]{1,6}))?")
_MINUS = choice("minus", "negative")

type _Ways = Callable[[int, int], Expression]


@lru_cache(maxsize=256)
def builtin_rule(name: str) -> Expression | None:
    """None if there is none of that name. Raises ValueError for one that is out of bounds."""
    name = name.lower().replace(" ", "")
    if found := _RANGE.fullmatch(name):
        return _range(*found.groups(""))
    if found := _STRING.fullmatch(name):
        return _string(found[1], int(found[2]), int(found[3] or found[2]))
    named: dict[str, Callable[[], Expression | None]] = {
        "percent": lambda: builtin_rule("0..100%"),
        "duration": duration,
        "time": time_of_day,
        "digit": lambda: Valued(numbers.digit_strings(0, 9, 1), numbers.read_whole),
        "letter": lambda: _string("letters", 1, 1),
        "nato": lambda: _string("nato", 1, 1),
    }
    return named[name]() if name in named else None


def number_range(
    low: int, high: int, step: int, ways: _Ways, read: Callable[[Sequence[Any]], float]
) -> Expression:
    """`ways` says a range of numbers that are not negative, and `read` gives the value of one."""
    if low > high or step < 1:
        raise ValueError(
            "a range goes from its lowest number to its highest, in steps of 1 or more"
        )
    if max(-low, high) > numbers.LARGEST:
        raise ValueError(f"a range may reach only to the limit of {numbers.LARGEST:,}")
    if step > 1 and (high - low) // step > _MOST_STEPPED:
        raise ValueError(f"a range with a step may take only the limit of {_MOST_STEPPED:,} steps")
    runs = [(low, high)] if step == 1 else [(n, n) for n in range(low, high + 1, step)]
    above = choice(*(ways(max(first, 0), last) for first, last in runs if last >= 0))
    below = choice(*(ways(max(-last, 1), -first) for first, last in runs if first < 0))
    return choice(
        Valued(above, read, written),
        Valued(series(_MINUS, below), lambda words: -read(words[1:]), written),
    )


def _range(*parts: str) -> Expression:
    first, first_places, first_kind, last, last_places, last_kind, step = parts
    places, kinds = max(len(first_places), len(last_places)), {first_kind, last_kind} - {""}
    ordinal = bool(kinds - {"%"})
    if places > _MOST_PLACES or (places and step):
        raise ValueError(f"a range of decimals has at most {_MOST_PLACES} places, and no step")
    if ordinal and (places or "%" in kinds or int(first) < 1):
        raise ValueError("a range of ordinals has whole numbers from 1st")
    low = int(first + first_places.ljust(places, "0"))
    high = int(last + last_places.ljust(places, "0"))

    def ways(start: int, stop: int) -> Expression:
        if places:
            return numbers.decimals(start, stop, places)
        return (
            numbers.cardinals(start, stop, True) if ordinal else numbers.whole_numbers(start, stop)
        )

    read = numbers.read_decimal if places else numbers.read_whole
    number = number_range(low, high, int(step or 1), ways, read)
    return Valued(series(number, "percent"), lambda said: said[0]) if "%" in kinds else number


def _string(kind: str, fewest: int, most: int) -> Expression:
    if not 0 < fewest <= most <= _LONGEST_STRING:
        raise ValueError(f"its length must be from 1 to the limit of {_LONGEST_STRING}")
    if kind == "digits":
        one, read = numbers.digit_strings(0, 9, 1), numbers.read_digits
    else:
        one, read = choice(*_NATO, *(ascii_lowercase if kind == "letters" else "")), _initials
    more: Expression = NOTHING
    for _ in range(most - fewest):
        more = optional(one, more)
    return Valued(series(*[one] * fewest, more), read)


def _initials(words: Sequence[object]) -> str:
    return "".join(str(word)[0] for word in words).upper()
