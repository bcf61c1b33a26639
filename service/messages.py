"""The wire protocol's JSON messages. The server, the client and the schema share these types."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from lipwise.configs.settings import Channel, Framing, Keywords, Medium, Pause
from lipwise.recognizer.events import Enrolled, Final, Keyword, Partial, Weights

if TYPE_CHECKING:
    from lipwise.models.grammar.sources import Source

SampleRate = Annotated[int, Field(ge=4000, le=384_000)]
Sensitivity = Annotated[float, Field(ge=0, le=1)]
Name = Annotated[str, Field(min_length=1, max_length=100)]


class Incoming(BaseModel):
    """A misspelt field is an error in a program. On the wire, unknown fields are ignored."""

    model_config = ConfigDict(allow_inf_nan=False, defer_build=True, extra="forbid")


class AudioFormat(Incoming):
    sample_rate: SampleRate = 16_000
    channels: int = Field(default=1, ge=1, le=32)


class GrammarChoice(Incoming):
    """A grammar's text or a stock grammar's name, or phrases. With neither, the server's own."""

    grammar: str | None = None
    phrases: list[str] | None = None

    def source(self) -> Source | None:
        if self.grammar is not None and self.phrases is not None:
            raise ServiceError("bad_grammar", "give a grammar or phrases, not both")
        return self.phrases if self.grammar is None else self.grammar


class ListEntry(Incoming):
    """The ways to say an entry, and its value, which is the first of them if not given.

    `context` is Home Assistant's, such as `{"domain": "light"}`.
    """

    spoken: str | list[str]
    value: str | bool | int | float | None = None
    context: dict[str, str | bool | int | float] | None = None


class Options(GrammarChoice):
    """How to recognize. What is left out comes from the server's settings."""

    profile: str | None = None
    streams: list[Medium] | None = Field(default=None, min_length=1, max_length=2)
    sensitivity: Sensitivity | None = None
    reject: bool | None = None
    wake: str | None = Field(default=None, max_length=200)
    channel: Channel | None = None
    reference_channel: Channel | None = None
    framing: Framing | None = None
    keywords: Keywords | None = None


class GrammarOptions(Options):
    """The options that only JSON can carry. This is the body of POST /v1/check."""

    pronunciations: dict[str, str | list[str]] | None = Field(default=None, max_length=10_000)
    lists: dict[Name, list[str | ListEntry]] | None = None


class Start(GrammarOptions):
    """The first message of a stream. Answered by `ready`."""

    type: Literal["start"] = "start"
    audio: AudioFormat = Field(default_factory=AudioFormat)
    learn: bool | None = None
    # A name for the stream in its finals' ids, or the id of the last final of a stream to go on.
    after: str | None = Field(default=None, max_length=200)
    token: str | None = Field(default=None, repr=False)


class SetGrammar(GrammarChoice):
    """Change grammar in mid-stream. Answered by `grammar_set`."""

    type: Literal["grammar"] = "grammar"


class DefineGrammar(GrammarChoice):
    """Compile a grammar and keep it as `name`. Answered by `grammar_defined`."""

    type: Literal["define_grammar"] = "define_grammar"
    name: Name
    sensitivity: Sensitivity | None = None
    pause_complete: Pause | None = None
    pause_open: Pause | None = None
    pause_incomplete: Pause | None = None


class UseGrammar(Incoming):
    """Switch to a grammar that was defined. Answered by `grammar_set`."""

    type: Literal["use_grammar"] = "use_grammar"
    name: Name


class SetList(Incoming):
    """Replace a named list in all the stream's grammars. Answered by `list_set`."""

    type: Literal["list"] = "list"
    name: Name
    entries: list[str | ListEntry]


class Mute(Incoming):
    """While muted, only weights are reported."""

    type: Literal["mute"] = "mute"
    muted: bool = True


class Flush(Incoming):
    """End the utterance now. Answered by its events, then `flushed`."""

    type: Literal["flush"] = "flush"


class Stop(Incoming):
    """Flush, then close."""

    type: Literal["stop"] = "stop"


class Interrupt(Incoming):
    """The speech in progress was cut off, so it gets a rejected final."""

    type: Literal["interrupt"] = "interrupt"


class AskPrompts(Incoming):
    """Ask for sentences to enrol with. Answered by `prompts`."""

    type: Literal["prompts"] = "prompts"
    count: int = Field(default=10, ge=1, le=100)


class Enroll(Incoming):
    """Learn from the next utterance, which should be `text`. Null cancels."""

    type: Literal["enroll"] = "enroll"
    text: str | None = Field(default=None, max_length=1000)


class SaveProfile(Incoming):
    """Store what has been learned as `name`. Null only reports. Answered by `profile_saved`.

    A stored profile other than the stream's own is kept, unless `replace` is true.
    """

    type: Literal["save_profile"] = "save_profile"
    name: str | None = None
    replace: bool = False


class DiscardEnrolment(Incoming):
    """Forget the phrases that have been enrolled. Answered by `enrolment_discarded`."""

    type: Literal["discard_enrolment"] = "discard_enrolment"


class SetProfile(Incoming):
    """Leave the stream's profile as closing would, and go on with another or with none.

    Answered by `profile_set`.
    """

    type: Literal["profile"] = "profile"
    name: str | None = None


class Correct(Incoming):
    """Say what the last utterance really was: null if it was no command. Answered by `corrected`.

    With its final's `id`, a correction that comes after the next utterance is refused.
    """

    type: Literal["correct"] = "correct"
    text: str | None = Field(max_length=1000)
    id: str | None = None


class AskCoverage(Incoming):
    """Ask how many lip examples the grammar's phrases or words have. Answered by `coverage`."""

    type: Literal["coverage"] = "coverage"


Command = (
    Start
    | SetGrammar
    | DefineGrammar
    | UseGrammar
    | SetList
    | Mute
    | Flush
    | Stop
    | Interrupt
    | AskPrompts
    | Enroll
    | SaveProfile
    | DiscardEnrolment
    | SetProfile
    | Correct
    | AskCoverage
)


@dataclass(frozen=True, slots=True)
class Ready:
    """`warnings` are about the grammar."""

    warnings: list[str] = field(default_factory=list)
    type: Literal["ready"] = "ready"


@dataclass(frozen=True, slots=True)
class GrammarSet:
    warnings: list[str] = field(default_factory=list)
    type: Literal["grammar_set"] = "grammar_set"


@dataclass(frozen=True, slots=True)
class GrammarDefined:
    name: str
    warnings: list[str]
    type: Literal["grammar_defined"] = "grammar_defined"


@dataclass(frozen=True, slots=True)
class ListSet:
    name: str
    warnings: list[str]
    type: Literal["list_set"] = "list_set"


@dataclass(frozen=True, slots=True)
class Flushed:
    type: Literal["flushed"] = "flushed"


@dataclass(frozen=True, slots=True)
class Prompts:
    prompts: list[str]
    type: Literal["prompts"] = "prompts"


@dataclass(frozen=True, slots=True)
class LipErrors:
    """The share of the enrolled words that the lips alone misread, before and after enrolment."""

    words: int
    errors_before: float
    errors_after: float


@dataclass(frozen=True, slots=True)
class ProfileSaved:
    name: str | None
    phrases: int
    benefit: LipErrors | None
    type: Literal["profile_saved"] = "profile_saved"


@dataclass(frozen=True, slots=True)
class EnrolmentDiscarded:
    type: Literal["enrolment_discarded"] = "enrolment_discarded"


@dataclass(frozen=True, slots=True)
class ProfileSet:
    name: str | None
    type: Literal["profile_set"] = "profile_set"


@dataclass(frozen=True, slots=True)
class Corrected:
    """`learned` is whether an example was added or taken back."""

    text: str | None
    learned: bool
    type: Literal["corrected"] = "corrected"


@dataclass(frozen=True, slots=True)
class Coverage:
    """`covered` of `total` phrases or words have the `wanted` number of lip examples.

    `examples` counts those of each, fewest first, and `missing` lists the ones that want more.
    """

    covered: int
    total: int
    missing: list[str]
    wanted: int
    examples: dict[str, int]
    type: Literal["coverage"] = "coverage"


@dataclass(frozen=True, slots=True)
class Devices:
    """On /v1/live: each is "working" or "lost", and the camera may be "none"."""

    microphone: str
    camera: str
    type: Literal["devices"] = "devices"


@dataclass(frozen=True, slots=True)
class Error:
    """If `fatal`, the server closes next. `line` is where a grammar is wrong, and `command` is the
    type of the command that was refused.
    """

    code: str
    message: str
    fatal: bool = False
    line: int | None = None
    command: str | None = None
    type: Literal["error"] = "error"


Notice = (
    Ready
    | GrammarSet
    | GrammarDefined
    | ListSet
    | Flushed
    | Prompts
    | ProfileSaved
    | EnrolmentDiscarded
    | ProfileSet
    | Corrected
    | Coverage
    | Devices
    | Error
)
ServerEvent = Partial | Final | Keyword | Weights | Enrolled | Notice


@dataclass(frozen=True, slots=True)
class Transcript:
    """What an uploaded file holds. `text` is the accepted finals, joined."""

    text: str
    finals: list[Final]
    keywords: list[Keyword]
    warnings: list[str]


class ServiceError(Exception):
    """Something that the service turns down, with the code that the client is given."""

    def __init__(
        self, code: str, message: str, line: int | None = None, command: str | None = None
    ) -> None:
        super().__init__(code, message, line, command)
        self.code, self.message, self.line, self.command = code, message, line, command

    def __str__(self) -> str:
        return self.message

    def event(self, fatal: bool = False) -> Error:
        return Error(self.code, self.message, fatal, self.line, self.command)
