"""Read written text the way it is spoken: "Bay 12, open!" is "bay twelve open"."""

import html
import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import lru_cache

from lipwise.models.grammar import numbers
from lipwise.models.grammar.abbreviations import (
    ABBREVIATIONS,
    DOTTED,
    SEPARATORS,
    SMALL_CHANGE,
    SYMBOLS,
    UNITS,
    UNITS_THAT_ARE_WORDS,
)
from lipwise.models.grammar.expressions import (
    NOTHING,
    Choice,
    Expression,
    Series,
    UnspeakableError,
    Valued,
    choice,
    optional,
    series,
)
from lipwise.models.grammar.lexicon import is_listed
from lipwise.models.grammar.meaning import Value
from lipwise.models.grammar.times import written_time

_LONGEST_WORD = 40
# Before decomposition, which would turn 1½ into 11/2, 10² into 102, and ™ into letters.
_KEPT = "²³"
_FOLDED = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-")
    | dict.fromkeys("\u2018\u2019\u02bc\u00b4", "'")
    | dict.fromkeys("™℠\u00ad\u200b\ufeff", "")
    | {sign: f" {sign}" for sign in "¼½¾⅓⅔⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞"}
    | {"≤": "<=", "≥": ">=", "≠": "!=", "≈": "~", "º": "°", "№": "#", "µ": "u", "\u03bc": "u"}
    | {"㎡": " m²", "㎥": " m³"}
    | {"ß": "ss", "ø": "o", "æ": "ae", "œ": "oe", "ł": "l", "Ø": "O", "Æ": "Ae", "Ł": "L"}
)
_LETTER = rf"[^\W\d_{_KEPT}]"
_WHOLE = r"(?:[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]+)"
_NUMBER = rf"(?:{_WHOLE}(?:\.[0-9]+)?|(?<![\w.])\.[0-9]+)"
_MINUS = r"(?<![\w%°-])-"
_PERIOD = rf"\s?[AaPp]\.?[Mm](?!{_LETTER})"
_MONTH = "January|February|March|April|May|June|July|August|September|October|November|December"
_UNIT = "|".join(map(re.escape, sorted(UNITS, key=len, reverse=True)))
# Tried in this order. Whatever none of them matches is punctuation.
_KINDS = {
    "time": rf"(?<![0-9]:)(?:(?:1[0-2]|0?[1-9])(?:[:.][0-5][0-9])?{_PERIOD}"
    r"|(?:2[0-3]|[01]?[0-9]):[0-5][0-9](?![0-9]|:[0-9]))",
    "fraction": r"(?<!/)(?:[1-9][0-9]{0,2}[ -]+)?[1-9]/(?:1[0-6]|[2-9])(?![0-9/])(?:\s(?=\w))?",
    "ordinal": r"[0-9]{1,9}(?i:st|nd|rd|th)\b",
    "decade": r"(?:[12][0-9])?[2-9]0'?s\b",
    "date": rf"\b(?:{_MONTH}) (?:3[01]|[12]?[0-9])(?![\w:.,/-]\w|\w)",
    "price": rf"[$€£¥₹]\s?-?{_NUMBER}",
    "number": rf"(?:{_MINUS}(?![0-9]+(?:/|st|nd|rd|th)))?{_NUMBER}",
    "unit": rf"(?:(?<=[0-9])|(?<=[0-9]\s)|(?=°|\bk?m[/²³]))(?i:{_UNIT})(?![\w'])",
    "separator": r"(?<=[0-9])[.,:/x-](?=[0-9])",
    "numbered": r"\b[Nn]o\.(?=\s?[0-9])",
    "sharp": r"\b[A-Ga-g]\#(?![0-9])",
    "word": rf"w/o\b|w/(?!\w)|(?i:{'|'.join(DOTTED)})\.|{_LETTER}+(?:'{_LETTER}+)*",
    "symbol": r"[<>!]=|[%&+@=°$€£¥₹¢±\u00d7÷²³]|(?<![<>-])[<>~\#](?=\s?[-$€£.]?[0-9])"
    rf"|{_MINUS}(?=[$€£¥₹.]?[0-9])|(?:(?<=[0-9])|(?<=[0-9]\s))[*^]|\*(?=[0-9])",
    "sign": r"[^\x00-\x7f\w\s](?=[0-9])|(?<=[0-9])[^\x00-\x7f\w\s]",
}
_TOKEN = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _KINDS.items()))
_PLAIN, _TWO_DIGITS = re.compile("[A-Za-z ]*"), re.compile("[1-9][0-9]")
_RANGE = re.compile(r"[0-9]\s?\.{2,}\s?-?[0-9]")
# What text brings along from a web page, a chat or a terminal.
_ENTITY, _BOLD = (
    re.compile(r"&(?:[A-Za-z]{2,8}|#[0-9]{1,6}|#[xX]\w{1,5});"),
    re.compile(r"\*\*(.+?)\*\*"),
)
_MARKUP = re.compile(r"</?[A-Za-z][^<>]{0,200}>|\x1b")


def said(
    text: str, line: int | None = None, valued: bool = False, digitwise: bool = True
) -> Expression:
    """Every way of saying written `text`. If `valued`, each number in it stands for its value.

    Unless `digitwise`, 12 is not also "one two", which sounds like "1 to".
    """
    try:
        tokens = _tokens(text)
        if not digitwise:
            tokens = [("count" if _TWO_DIGITS.fullmatch(t) else kind, t) for kind, t in tokens]
        return series(*(_valued(*token) if valued else _read(*token) for token in tokens))
    except ValueError as error:
        raise UnspeakableError(str(error), line) from error


def spoken_words(text: str) -> list[str]:
    """The usual reading of `text`. Raises ValueError for what English spelling cannot read."""
    return [word for token in _tokens(text) for word in usual_words(_read(*token))]


def usual_words(item: Expression) -> Iterator[str]:
    if isinstance(item, str):
        yield item
    elif isinstance(item, Series):
        for part in item.parts:
            yield from usual_words(part)
    elif isinstance(item, Choice):
        yield from usual_words(item.options[0])


def _tokens(text: str) -> list[tuple[str, str]]:
    """The kind and the text of each."""
    if _PLAIN.fullmatch(text):
        return [("word", word) for word in text.split()]
    if found := _MARKUP.search(text):
        raise ValueError(f"{found[0][:40]!r} is markup or a terminal's code; give the plain text")
    text = _BOLD.sub(r"\1", _ENTITY.sub(lambda found: html.unescape(found[0]), text))
    if not text.isascii():
        text = "".join(map(_unaccented, text.translate(_FOLDED))).replace("\u2044", "/")
    if _RANGE.search(text):
        raise ValueError(f"'{text:.40}' holds a range; only JSGF has one, written <0..999>")
    return [(str(found.lastgroup), found[0]) for found in _TOKEN.finditer(text)]


def _unaccented(character: str) -> str:
    if character in _KEPT or unicodedata.decomposition(character).startswith("<super> 003"):
        return character
    parts = unicodedata.normalize("NFKD", character)
    plain = "".join(part for part in parts if not unicodedata.combining(part))
    return character if plain.isalpha() and not plain.isascii() else plain


@lru_cache(maxsize=4096)
def _valued(kind: str, token: str) -> Expression:
    ways = _read(kind, token)
    if isinstance(ways, str) and kind not in ("number", "count", "ordinal"):
        return ways
    token = token.strip()
    value: Value = token.lower() if kind in ("unit", "word") and not token.isupper() else token
    if kind in ("number", "count") and not re.match("-?0[0-9]", token):
        value = (float if "." in token else int)(token.replace(",", ""))
    return Valued(ways, value, None if kind == "symbol" else lambda _: token)


@lru_cache(maxsize=2**14)
def _read(kind: str, token: str) -> Expression:
    if len(token) > _LONGEST_WORD:
        raise ValueError(f"'{token[:20]}...' is longer than {_LONGEST_WORD} characters")
    return _READERS[kind](token)


@lru_cache(maxsize=256)
def _ways(readings: str) -> Expression:
    """From the notation of `abbreviations`."""
    plurals = readings.replace("(s)", "s").split("|") + readings.replace("(s)", "").split("|")
    return choice(*(series(*way.split()) for way in dict.fromkeys(plurals)))


def _word(token: str) -> Expression:
    if not token.isascii():
        raise ValueError(
            f"'{token}' is not in the Latin alphabet; write it as it sounds in English"
        )
    word = token.lower()
    if word.endswith("."):
        return choice(word[:-1], _ways(DOTTED[word[:-1]]))
    if word in ABBREVIATIONS:
        return choice(_ways(ABBREVIATIONS[word]), *[word] * word.isalpha())
    ways: list[Expression] = [word]
    if token.isupper() and token.isalpha() and 1 < len(token) <= 5 and not _is_surely_a_word(word):
        ways.append(series(*word))
    # Its number may come from a rule, as in `<1..9> kg`.
    if word in UNITS and len(word) > 1 and word not in UNITS_THAT_ARE_WORDS:
        ways.append(_ways(UNITS[word]))
    return choice(*ways)


def _is_surely_a_word(capitals: str) -> bool:
    return is_listed(capitals) and capitals not in ("led", "it", "ups", "sos", "eta", "cad")


def _unit(token: str) -> Expression:
    """One that could be a plain word or letter is that first: "seat 12 W", "put 5 in"."""
    full = _ways(UNITS[token.lower()])
    if not token.isalpha():
        return full
    if len(token) == 1 or token.lower() == "in":
        return choice(token.lower(), full)
    return choice(full, _word(token))


def _number(token: str) -> Expression:
    if token[0] == "-":
        return series(_ways(SYMBOLS["-"]), _number(token[1:]))
    whole, _, places = token.replace(",", "").partition(".")
    if len(whole) > 9 or re.match("0[0-9]", whole) or len(places) > 9:
        digits = [
            series(*(numbers.digit_strings(int(d), int(d), 1) for d in part))
            for part in (whole, places)
        ]
        return series(digits[0], "point", digits[1]) if places else digits[0]
    value = int(whole + places)
    if not places:
        return numbers.whole_numbers(value, value)
    if not whole:
        return series(optional(numbers.ZERO), numbers.decimal_places(value, value, len(places)))
    return numbers.decimals(value, value, len(places), exact=True)


def _time(token: str) -> Expression:
    hour, minute, *_ = (*map(int, re.findall("[0-9]+", token)), 0)
    period = re.search("[ap]", token.lower())
    return written_time(hour, minute, period[0] if period else None)


def _fraction(token: str) -> Expression:
    """It ends in a space where a word follows, as in "half an hour"."""
    *whole, above, below = re.findall("[0-9]+", token)
    ways = [series(_number(above), _ways("over|slash|out of"), _number(below))]
    if int(above) >= int(below):
        return series(*map(_number, whole), _number(above), _ways(SEPARATORS["/"]), _number(below))
    article = _ways("|a|an|of a|of an") if token[-1].isspace() and not whole else NOTHING
    ways.insert(0, series(numbers.fraction(int(above), int(below)), article))
    return series(*(series(_number(n), "and") for n in whole), choice(*ways))


def _ordinal(token: str) -> Expression:
    return numbers.cardinals(int(token[:-2]), int(token[:-2]), True)


def _decade(token: str) -> Expression:
    """Or as many seconds."""
    digits = token.rstrip("'s")
    (tens,) = spoken_words(digits[-2:])
    decade = series(*map(_number, filter(None, [digits[:-2]])), f"{tens[:-1]}ies")
    return choice(decade, series(_number(digits), _unit("s")))


def _date(token: str) -> Expression:
    month, day = token.split()
    return series(
        month.lower(), choice(_number(day), series(optional("the"), _ordinal(f"{day}th")))
    )


def _price(token: str) -> Expression:
    amount, name = token[1:].strip(), _ways(SYMBOLS[token[0]])
    sign, amount = _ways(SYMBOLS["-"]) if amount[0] == "-" else NOTHING, amount.lstrip("-")
    ways = [series(_number(amount), name)]
    whole, _, change = amount.partition(".")
    if len(change) == 2 and token[0] in SMALL_CHANGE:
        small, coins = numbers.cardinals(int(change), int(change)), _ways(SMALL_CHANGE[token[0]])
        if not int(change):
            ways.insert(0, series(_number(whole or "0"), name))
        elif not whole.strip("0"):
            ways.insert(0, series(small, coins))
        else:
            ways.insert(0, series(_number(whole), name, numbers.AND, small, optional(coins)))
            ways.append(series(_number(whole), numbers.pairs(int(change), int(change))))
    return series(sign, choice(*ways))


def _sign(token: str) -> Expression:
    """Beside a number, a sign of mathematics or money is part of what is meant."""
    if unicodedata.category(token) in ("Sc", "Sm") or token == "‰":
        raise ValueError(f"there is no reading for '{token}'; write it as it is said")
    return NOTHING


_READERS: dict[str, Callable[[str], Expression]] = {
    "time": _time,
    "fraction": _fraction,
    "ordinal": _ordinal,
    "decade": _decade,
    "date": _date,
    "price": _price,
    "number": _number,
    "count": lambda token: numbers.cardinals(int(token), int(token)),
    "unit": _unit,
    "separator": lambda token: _ways(SEPARATORS[token]),
    "numbered": lambda _: _ways("number|no"),
    "sharp": lambda token: series(token[0].lower(), "sharp"),
    "word": _word,
    "symbol": lambda token: _ways(SYMBOLS[token]),
    "sign": _sign,
}
