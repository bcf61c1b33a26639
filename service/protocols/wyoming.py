"""Wyoming's speech-to-text flow: the sound from `audio-start` to `audio-stop` gets one transcript.

An event comes here as its JSON, followed by its payload, and leaves as its JSON.
"""

import json
from collections.abc import Iterator
from itertools import dropwhile

from wyoming.asr import Transcript
from wyoming.audio import AudioStop

from lipwise.frontends.media import Seconds
from lipwise.recognizer.events import Final
from lipwise.service.codec import encode, validated
from lipwise.service.messages import AudioFormat, ServerEvent, ServiceError, Start, Stop
from lipwise.service.protocols.adapter import Request
from lipwise.service.protocols.packets import BarePcm
from lipwise.service.wire import SAMPLE_BYTES
from lipwise.service.workers.work import Item, Outgoing

LANGUAGE = "en"


class WyomingAdapter:
    survives_errors = False

    def __init__(self) -> None:
        self._pcm = BarePcm(AudioFormat())
        self._started = self._stopped = False
        self._finals: list[Final] = []

    def read(self, message: Item) -> Iterator[Request]:
        if isinstance(message, bytes):
            yield self._pcm(message)
            return
        assert isinstance(message, str)
        event = json.loads(message)
        if AudioStop.is_type(event["type"]):
            yield Stop()
            self._stopped = True
            return
        data = event["data"]
        if data.get("width") != SAMPLE_BYTES:
            raise ServiceError("bad_audio", "send 16-bit PCM, whose width is 2")
        self._pcm.format = validated(
            AudioFormat, {"sample_rate": data.get("rate"), "channels": data.get("channels")}
        )
        if not self._started:
            self._started = True
            yield Start(streams=["audio"], keywords=[], audio=self._pcm.format)

    def write(self, events: list[ServerEvent]) -> list[Outgoing]:
        self._finals += [event for event in events if isinstance(event, Final)]
        if not self._stopped:
            return []
        # A wake word or a chime may come first. But a request is one command, so what is
        # rejected later, such as "tomorrow", was a part of it.
        finals = list(dropwhile(lambda final: final.rejected, self._finals))
        whole = not any(final.rejected for final in finals)
        # Home Assistant matches names as they are written, as in "Lamp 2".
        text = " ".join(final.phrase or final.text for final in finals) if whole else ""
        transcript = Transcript(text, language=LANGUAGE)
        return [(encode(transcript.event().to_dict()), False)]

    def may_hold(self, sound: Seconds) -> int:
        return 0
