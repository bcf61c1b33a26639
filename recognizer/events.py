"""What a `Recognizer` reports. `dataclasses.asdict` of an event is its form on the wire.

Times are seconds from the stream's first sample.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

Reason = Literal["no_match", "incomplete", "too_long", "still_face", "no_voice"]
Hint = Literal["no_face", "too_dark", "turned", "covered"]


@dataclass(frozen=True, slots=True)
class Partial:
    """The words so far. They may still change."""

    text: str
    type: Literal["partial"] = "partial"


@dataclass(frozen=True, slots=True)
class Word:
    word: str
    start: float
    end: float
    confidence: float


@dataclass(frozen=True, slots=True)
class Alternative:
    text: str
    confidence: float
    slots: dict[str, str] = field(default_factory=dict)
    phrase: str | None = None
    intent: str | None = None
    values: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Final:
    """The end of an utterance.

    `confidence` is the probability that the best meaning is right, and `match` that the speech
    was a sentence of the grammar at all. `alternatives` lists the best meanings, that
    one first. When `rejected`, `text`, `words` and `slots` are empty and `reason` says why.
    `phrase` is the entry of a phrase list, as it was written. `time` is how much media had come
    when this was decided. `id` is the same when a client replays the same speech, and differs for
    any other utterance.

    `unsure` marks a rejection of what was a command with a part in doubt; `doubtful` names those
    slots. `intent` is the public rule or template that matched, and `values` the slots' values.
    """

    text: str
    rejected: bool
    confidence: float
    time: float
    words: list[Word] = field(default_factory=list)
    alternatives: list[Alternative] = field(default_factory=list)
    slots: dict[str, str] = field(default_factory=dict)
    phrase: str | None = None
    reason: Reason | None = None
    match: float = 0.0
    type: Literal["final"] = "final"
    id: str = ""
    unsure: bool = False
    doubtful: list[str] = field(default_factory=list)
    intent: str | None = None
    values: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Keyword:
    """One of the keywords was said, whatever was said around it."""

    text: str
    confidence: float
    start: float
    end: float
    type: Literal["keyword"] = "keyword"


@dataclass(frozen=True, slots=True)
class Box:
    """A rectangle by its centre and size, as fractions of the picture."""

    x: float
    y: float
    width: float
    height: float


@dataclass(frozen=True, slots=True)
class Weights:
    """How far each stream is trusted, 12.5 times a second, with its L (`dispersion`) and R
    (`temporal`). `hint` says what is wrong with the picture; `video_offset` is by how many seconds
    the pictures have been found to trail the sound.
    """

    time: float
    weights: dict[str, float]
    dispersion: dict[str, float]
    temporal: dict[str, float]
    snr_db: float | None
    face: bool
    mouth: Box | None
    hint: Hint | None
    video_offset: float
    type: Literal["weights"] = "weights"


@dataclass(frozen=True, slots=True)
class Enrolled:
    """The outcome of one prompted phrase. `phrases` counts those learned so far."""

    text: str
    accepted: bool
    reason: Literal["no_match", "no_face", "too_noisy"] | None
    phrases: int
    type: Literal["enrolled"] = "enrolled"


@dataclass(frozen=True, slots=True)
class Fault:
    """Some input could not be used. The stream goes on."""

    code: str
    message: str
    type: Literal["error"] = "error"


Event = Partial | Final | Keyword | Weights | Enrolled | Fault
