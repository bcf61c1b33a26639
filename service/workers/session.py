"""One stream's `Recognizer`, with its grammars and its profile, whatever the protocol."""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path

from lipwise.frontends.media import AudioChunk, Media, Seconds, VideoFrame
from lipwise.models.profile import Profile
from lipwise.recognizer.engine import Engine
from lipwise.recognizer.events import Enrolled, Event, Fault, Final
from lipwise.recognizer.recognizer import Recognizer
from lipwise.service import messages
from lipwise.service.messages import Command, Error, ServerEvent, ServiceError, Start
from lipwise.service.protocols.adapter import Request
from lipwise.service.workers.batching import SharedBatch
from lipwise.service.workers.choices import (
    chosen_settings,
    new_stream_name,
)
from lipwise.service.workers.grammars import Change, Grammars
from lipwise.service.workers.lanes import Lane, Steps
from lipwise.service.workers.profiles import ProfileClaim, ProfileStore
from lipwise.service.workers.teaching import Teaching

# The events of a request as they arise, and before each long job the lane on which it belongs.
type Progress = Iterator[ServerEvent | Lane]

_LONGEST_PUSH: Seconds = 1.0


class Session:
    """`own_profile` is the operator's, for the server's own devices, and is never written.
    While the worker `is_crowded`, second passes are hurried.
    """

    def __init__(
        self,
        engine: Engine,
        store: ProfileStore,
        batch: SharedBatch,
        own_profile: Path | None = None,
        is_crowded: Callable[[], bool] = lambda: False,
    ) -> None:
        self._engine, self._store, self._own_profile = engine, store, own_profile
        self.batch, self._is_crowded = batch, is_crowded
        self._recognizer: Recognizer
        self.started, self.hears = False, True

    @property
    def time(self) -> Seconds:
        return self._recognizer.time if self.started else 0.0

    @property
    def needs(self) -> Seconds:
        return self._recognizer.needs if self.started else 0.0

    def take(self, request: Request) -> Progress:
        """A fatal `Error` cuts the stream off, so the speech in progress is rejected."""
        if isinstance(request, AudioChunk | VideoFrame):
            yield from self._push(request)
        elif isinstance(request, Error):
            if request.fatal and self.started:
                yield from self._report(self._recognizer.interrupt())
            yield request
        elif isinstance(request, Start):
            yield from self._start(request)
        elif self.started:
            yield from self._obey(request)

    def close(self) -> Steps[None]:
        """Store what may be stored unasked, if the stream named a profile."""
        if self.started and self._teaching.has_profile:
            yield Lane.PROFILE
            self._teaching.close()

    def _start(self, start: Start) -> Progress:
        if self.started:
            raise ServiceError("out_of_order", "the stream has already started")
        yield Lane.GRAMMAR
        settings = chosen_settings(start, self._engine, start.audio.channels)
        grammars = Grammars(self._engine, settings, start)
        claim = ProfileClaim(self._store, start.profile)
        self._recognizer = Recognizer(
            grammars.current.compiled,
            engine=self._engine,
            settings=settings,
            profile=Profile.load(self._own_profile) if self._own_profile else claim.profile,
            after=start.after or new_stream_name(),
            defer=True,
        )
        self._grammars = grammars
        self._teaching = Teaching(self._recognizer, self._store, claim)
        self.started, self.hears = True, "audio" in settings.streams
        yield messages.Ready(grammars.current.compiled.warnings)

    def _push(self, media: Media) -> Progress:
        if isinstance(media, AudioChunk):
            rate, samples = media.sample_rate, media.samples
            if len(samples) > (step := round(_LONGEST_PUSH * rate)):
                for at in range(0, len(samples), step):
                    yield Lane.BULK
                    piece = AudioChunk(samples[at : at + step], rate, media.time + at / rate)
                    yield from self._push(piece)
                return
        recognizer = self._recognizer
        events = recognizer.push(media, self.batch.here())
        while recognizer.batched:
            yield Lane.REAL_TIME
            events += recognizer.resume(self.batch.here())
        if events or recognizer.deferred:
            yield from self._report(events)

    def _obey(self, command: Command) -> Progress:
        recognizer = self._recognizer
        match command:
            case (
                messages.SetGrammar()
                | messages.DefineGrammar()
                | messages.UseGrammar()
                | messages.SetList()
            ):
                yield from self._change_grammar(command)
            case messages.Mute():
                yield from self._report(recognizer.mute(command.muted))
            case messages.Flush():
                yield from self._report(recognizer.flush())
                yield messages.Flushed()
            case messages.Stop():
                yield from self._report(recognizer.flush())
            case messages.Interrupt():
                yield from self._report(recognizer.interrupt())
            case messages.AskPrompts():
                yield Lane.GRAMMAR
                yield messages.Prompts(recognizer.prompts(command.count))
            case messages.Enroll():
                yield Lane.GRAMMAR
                recognizer.expect(command.text)
            case messages.SaveProfile():
                yield Lane.PROFILE
                yield self._teaching.save(command)
            case messages.DiscardEnrolment():
                yield self._teaching.discard()
            case messages.SetProfile():
                yield Lane.PROFILE
                yield from self._teaching.change_profile(command.name)
            case messages.Correct():
                yield Lane.PROFILE
                yield self._teaching.correct(command)
            case messages.AskCoverage():
                yield Lane.GRAMMAR
                yield messages.Coverage(**asdict(recognizer.coverage()))

    def _change_grammar(self, command: Change) -> Progress:
        grammars, before = self._grammars, self._grammars.current
        if not isinstance(command, messages.UseGrammar):
            yield Lane.GRAMMAR
        answer = grammars.change(command)
        if grammars.current is not before:
            self._recognizer.set_grammar(grammars.current.compiled, grammars.current.settings)
        yield answer

    def _report(self, events: list[Event]) -> Progress:
        while self._recognizer.deferred:
            yield Lane.SECOND_PASS
            events += self._recognizer.resume(hurried=self._is_crowded())
        for event in events:
            if isinstance(event, Final | Enrolled):
                self._teaching.last_id = event.id if isinstance(event, Final) else None
            yield Error(event.code, event.message) if isinstance(event, Fault) else event
