"""The ways that people say numbers.

Each function takes a range, and its expression stays small however wide that is. A written number
is a range of one. The first option of every choice is the usual one.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from lipwise.models.grammar.expressions import (
    IMPOSSIBLE,
    NOTHING,
    Expression,
    choice,
    optional,
    series,
)

LARGEST = 999_999_999
_UNITS = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"),
    *("eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen"),
    "nineteen",
)
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_SCALES = {"million": 1_000_000, "thousand": 1000, "hundred": 100}
_VALUES = {"oh": 0, "a": 1} | dict(
    zip(_UNITS + _TENS, (*range(20), *range(20, 100, 10)), strict=True)
)
_ORDINALS = {
    **{word: f"{word}th" for word in (*_UNITS, *_SCALES)},
    **{word: f"{word[:-1]}ieth" for word in _TENS},
    "one": "first",
    "two": "second",
    "three": "third",
    "five": "fifth",
    "eight": "eighth",
    "nine": "ninth",
    "twelve": "twelfth",
}
_CARDINALS = {ordinal: word for word, ordinal in _ORDINALS.items()}

ZERO = choice("zero", "oh")
AND = optional("and")
AND_A_HALF = series("and", "a", "half")
type _Range = tuple[int, int]
_shared = lru_cache(maxsize=4096)


def boxes(low: int, high: int, unit: int) -> Iterator[tuple[_Range, _Range]]:
    """Split a range into at most three, each a range of quotients by a range of remainders."""
    if low > high:
        return
    (first, start), (last, stop) = divmod(low, unit), divmod(high, unit)
    if first == last:
        yield (first, last), (start, stop)
        return
    if start > 0:
        yield (first, first), (start, unit - 1)
    whole = first + (start > 0), last - (stop < unit - 1)
    if whole[0] <= whole[1]:
        yield whole, (0, unit - 1)
    if stop < unit - 1:
        yield (last, last), (0, stop)


@_shared
def cardinals(low: int, high: int, ordinal: bool = False, leading: bool = True) -> Expression:
    """As in "two hundred and fifty", or with `ordinal`, "two hundred and fiftieth"."""
    last = _ORDINALS.__getitem__ if ordinal else str
    options: list[Expression] = [last(word) for word in _UNITS[low : high + 1]]
    for (first, stop), ones in boxes(max(low, 20), min(high, 99), 10):
        tens = _TENS[first - 2 : stop - 1]
        options += [last(word) for word in tens if ones[0] == 0]
        if ones[1]:
            options.append(series(choice(*tens), cardinals(max(ones[0], 1), ones[1], ordinal)))
    for word, scale in _SCALES.items():
        top = 999 if scale == 100 else 1000 * scale - 1
        for counts, rest in boxes(max(low, scale), min(high, top), scale):
            count = cardinals(*counts, False, leading)
            if leading and counts[0] == 1:
                count = choice(count, "a")
            options.append(series(count, _from_scale(word, rest, ordinal)))
    return choice(*options)


@_shared
def _from_scale(word: str, rest: _Range, ordinal: bool) -> Expression:
    low, high = rest
    options: list[Expression] = [_ORDINALS[word] if ordinal else word] * (low == 0)
    if max(low, 1) <= min(high, 99):
        options.append(series(word, AND, cardinals(max(low, 1), min(high, 99), ordinal)))
    if high > 99:
        options.append(series(word, cardinals(max(low, 100), high, ordinal, False)))
    return choice(*options)


@_shared
def digit_strings(low: int, high: int, width: int) -> Expression:
    """Digit by digit, with zeros in front to make up `width`."""
    if width == 1:
        return choice(*(_UNITS[digit] if digit else ZERO for digit in range(low, high + 1)))
    return choice(
        *(
            series(digit_strings(*first, 1), digit_strings(*rest, width - 1))
            for first, rest in boxes(low, high, 10 ** (width - 1))
        )
    )


@_shared
def pairs(low: int, high: int) -> Expression:
    """The last two digits of a year, a room or a time: "oh five", "fifteen"."""
    small = cardinals(max(low, 1), min(high, 9)) if low < 10 and high else None
    return choice(
        series(choice("oh", "zero"), small) if small else IMPOSSIBLE, cardinals(max(low, 10), high)
    )


def whole_numbers(low: int, high: int) -> Expression:
    """As a cardinal, digit by digit, or as in "two fifty", "twelve oh five", "twelve hundred"."""
    options = [cardinals(low, high)]
    for width in range(max(2, len(str(low))), len(str(high)) + 1):
        options.append(digit_strings(max(low, 10 ** (width - 1)), min(high, 10**width - 1), width))
    for head, (start, stop) in boxes(max(low, 100), min(high, 999), 100):
        if stop >= 10:
            options.append(series(cardinals(*head), cardinals(max(start, 10), stop)))
    for head, rest in boxes(max(low, 1000), min(high, 9999), 100):
        ending = choice(pairs(*rest), _from_scale("hundred", rest, False))
        options.append(series(cardinals(*head), ending))
    return choice(*options)


def decimal_places(low: int, high: int, places: int) -> Expression:
    """What follows the whole part, for a fraction of `low` to `high` in units of its last place."""
    ways = []
    for width in range(places, 0, -1):
        unit = 10 ** (places - width)
        if (first := -(-low // unit)) <= (last := high // unit):
            ways.append(digit_strings(first, last, width))
            ways += [cardinals(max(first, 10), last)] * (width == 2)
    return series("point", choice(*ways))


def decimals(low: int, high: int, places: int, exact: bool = False) -> Expression:
    """A range in units of the last place. Unless `exact`, 2.0 may also be said as "two"."""
    options = []
    for (first, last), (start, stop) in boxes(low, high, 10**places):
        whole, fraction = whole_numbers(first, last), decimal_places(start, stop, places)
        options.append(series(choice(whole, "oh", NOTHING) if first == 0 else whole, fraction))
        if start == 0 and not exact:
            options.append(whole)
        if start <= 10**places // 2 <= stop and last:
            options.append(series(cardinals(max(first, 1), last), AND_A_HALF))
    return choice(*options)


def fraction(numerator: int, denominator: int) -> Expression:
    """As in "three quarters". The denominator is from 2 to 19."""
    names = {2: ["half"], 4: ["quarter", "fourth"]}.get(denominator)
    names = names or [_ORDINALS[_UNITS[denominator]]]
    if numerator > 1:
        return series(cardinals(numerator, numerator), choice(*(f"{name}s" for name in names)))
    article = "an" if names[0][0] == "e" else "a"
    return series(choice("one", article, *[NOTHING] * (denominator in (2, 4))), choice(*names))


def read_digits(words: Sequence[object]) -> str:
    """The digits of words with no "hundred" or the like in them."""
    digits, after_tens = "", False
    for word in words:
        value = _VALUES[str(word)]
        digits = (digits[:-1] if after_tens and 0 < value < 10 else digits) + str(value)
        after_tens = value >= 20
    return digits


def read_whole(said: Sequence[object]) -> int:
    """The value of what `whole_numbers` or `cardinals` allows."""
    words = [_CARDINALS.get(str(word), str(word)) for word in said if word != "and"]
    if not any(word in _SCALES for word in words):
        return int(read_digits(words) or 0)
    total = group = 0
    for word in words:
        if word == "hundred":
            group *= 100
        elif word in _SCALES:
            total, group = total + group * _SCALES[word], 0
        else:
            group += _VALUES[word]
    return total + group


def read_decimal(words: Sequence[object]) -> float:
    """The value of what `decimals` allows."""
    if words[-1] == "half":
        return read_whole(words[:-3]) + 0.5
    point = words.index("point") if "point" in words else len(words)
    return float(f"{read_whole(words[:point])}.{read_digits(words[point + 1 :])}")
