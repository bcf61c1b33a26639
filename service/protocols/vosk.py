"""vosk-server's protocol: every chunk of sound gets exactly one answer, and nothing else does."""

import re
import struct
from collections.abc import Iterator
from difflib import SequenceMatcher

import numpy as np
from pydantic import Field

from lipwise.frontends.media import Seconds
from lipwise.models.grammar.expressions import OTHER_SPEECH
from lipwise.models.grammar.phrases import BagOfWords
from lipwise.recognizer.events import Final, Partial, Word
from lipwise.recognizer.recordings import joined_text
from lipwise.service.codec import encode, validated
from lipwise.service.messages import (
    AudioFormat,
    Flush,
    Incoming,
    SampleRate,
    ServerEvent,
    ServiceError,
    Start,
    Stop,
)
from lipwise.service.protocols.adapter import Request
from lipwise.service.protocols.packets import BarePcm
from lipwise.service.workers.work import Item, Outgoing

_WAV_HEADER = re.compile(rb"RIFF....WAVE.{0,4096}?fmt ....(.{16}).{0,4096}?data....", re.DOTALL)
_WAV_FORMAT = struct.Struct("<HHI6xH")
_WAV_PCM = (1, 0xFFFE)


class _Config(Incoming):
    """vosk's `model` key names a path on the server, so it has no field here."""

    sample_rate: SampleRate = 8000
    phrase_list: list[str] | None = None
    words: bool = True
    max_alternatives: int = Field(default=0, ge=0)


class _Message(Incoming):
    config: _Config | None = None
    eof: bool = False
    reset: bool = False


class _Start(Start):
    bag: BagOfWords | None = None

    def source(self) -> BagOfWords | None:
        return self.bag


def _bag(phrase_list: list[str], whole_phrases: bool) -> BagOfWords | None:
    spoken = [entry for entry in phrase_list if entry.replace(OTHER_SPEECH, "").strip()]
    return BagOfWords(tuple(phrase_list), whole_phrases and len(spoken) > 1) if spoken else None


class VoskAdapter:
    """To vosk, a `phrase_list` is a bag of words. With `whole_phrases`, only a single entry is."""

    # The protocol has no message for an error.
    survives_errors = False

    def __init__(self, whole_phrases: bool) -> None:
        self._whole_phrases, self._config = whole_phrases, _Config()
        self._pcm = BarePcm(AudioFormat(sample_rate=self._config.sample_rate))
        self._started = self._owes_answer = self._owes_result = False
        self._partial = ""
        self._finals: list[Final] = []

    def read(self, message: Item) -> Iterator[Request]:
        if isinstance(message, bytes):
            yield from self._sound(message)
            self._owes_answer = True
            return
        assert isinstance(message, str)
        said = validated(_Message, message)
        if said.config:
            changes = said.config.model_dump(exclude_unset=True)
            self._config = self._config.model_copy(update=changes)
            if "sample_rate" in changes:
                self._pcm.format = AudioFormat(sample_rate=self._config.sample_rate)
        elif said.eof or said.reset:
            yield Stop() if said.eof else Flush()
            self._owes_answer = self._owes_result = True
        else:
            raise ServiceError("bad_message", "a text message must hold config, eof or reset")

    def _sound(self, data: bytes) -> Iterator[Request]:
        # Many clients send a WAV file as it is.
        if header := _WAV_HEADER.match(data):
            encoding, channels, rate, bits = _WAV_FORMAT.unpack(header[1])
            if encoding not in _WAV_PCM or bits != 16:
                raise ServiceError("bad_audio", "a WAV file must hold 16-bit PCM")
            self._pcm.format = validated(AudioFormat, {"sample_rate": rate, "channels": channels})
            data = data[header.end() :]
        if not self._started:
            self._started = True
            bag = _bag(self._config.phrase_list or [], self._whole_phrases)
            yield _Start(bag=bag, streams=["audio"], keywords=[], audio=self._pcm.format)
        yield self._pcm(data)

    def write(self, events: list[ServerEvent]) -> list[Outgoing]:
        for event in events:
            if isinstance(event, Partial):
                self._partial = event.text
            elif isinstance(event, Final):
                self._finals.append(event)
                self._partial = ""
        if not self._owes_answer:
            return []
        answer = self._result() if self._finals or self._owes_result else {"partial": self._partial}
        self._owes_answer = self._owes_result = False
        return [(encode(answer), False)]

    def may_hold(self, sound: Seconds) -> int:
        return 0

    def _result(self) -> dict[str, object]:
        """A long chunk may end several utterances. They are joined, to make one answer."""
        finals, self._finals = [final for final in self._finals if not final.rejected], []
        words = [word for final in finals for word in final.words]
        best = self._sentence(joined_text(finals), words)
        if not self._config.max_alternatives:
            return best
        best["confidence"] = min((final.confidence for final in finals), default=1.0)
        others = [
            self._sentence(other.text, _timed_like(words, other.text.split(), other.confidence))
            | {"confidence": other.confidence}
            for other in (finals[0].alternatives[1:] if len(finals) == 1 else [])
        ]
        return {"alternatives": [best, *others][: self._config.max_alternatives]}

    def _sentence(self, text: str, words: list[Word]) -> dict[str, object]:
        result = [
            {"conf": word.confidence, "start": word.start, "end": word.end, "word": word.word}
            for word in words
        ]
        return {"text": text, "result": result} if self._config.words and words else {"text": text}


def _timed_like(best: list[Word], words: list[str], confidence: float) -> list[Word]:
    """Only the best sentence is aligned. Words that differ share the time of those they replace."""
    timed: list[Word] = []
    matcher = SequenceMatcher(None, [word.word for word in best], words, autojunk=False)
    for change, first, last, own_first, own_last in matcher.get_opcodes() if best else []:
        if change == "equal":
            timed += best[first:last]
            continue
        # Inserted words have no time to share, and get the moment between their neighbours.
        start = best[first].start if first < len(best) else best[-1].end
        end = best[last - 1].end if last > first else start
        edges = np.linspace(start, end, own_last - own_first + 1)
        timed += [
            Word(word, round(edges[index], 3), round(edges[index + 1], 3), confidence)
            for index, word in enumerate(words[own_first:own_last])
        ]
    return timed
