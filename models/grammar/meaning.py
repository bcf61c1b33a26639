"""What a sentence means, apart from how it was worded."""

import json
import re
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

Value = str | int | float | bool | list[Any] | dict[str, Any]


@dataclass(frozen=True)
class Meaning:
    """`slots` holds words as they were said, and `values` the same slots with types.

    `wording` is the words outside any tag that count. A `gist`, which phrases and templates have,
    stands in for it. `line` is where the phrase, rule or template was written. `free` is the
    places of the words whose wording does not count.
    """

    text: str = ""
    slots: dict[str, str] = field(default_factory=dict)
    values: dict[str, Value] = field(default_factory=dict)
    phrase: str | None = None
    intent: str | None = None
    wording: tuple[str, ...] = ()
    gist: str | None = None
    line: int | None = None
    free: frozenset[int] = field(default=frozenset(), compare=False)

    @cached_property
    def key(self) -> Hashable:
        """Equal exactly when two sentences mean the same."""
        values = tuple(sorted((name, repr(value)) for name, value in self.values.items()))
        return self.intent, values, self.wording if self.gist is None else self.gist


def typed(text: str) -> Value:
    """A number or a truth value if `written` gives the same text back, so "007" stays text."""
    if re.fullmatch(r"true|false|-?(0|[1-9][0-9]{0,14})(\.[0-9]{1,9})?", text):
        value: Value = json.loads(text)
        return value if written(value) == text else text
    return text


def written(value: Value) -> str:
    return value if isinstance(value, str) else json.dumps(value)
