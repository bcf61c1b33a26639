"""The `Recognizer`: media go through the stages in order, and events come out."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence

from lipwise.configs.settings import RecognizerSettings
from lipwise.frontends.media import BLOCK_FRAMES, FRAME_RATE, Floats, Media, Seconds
from lipwise.models.grammar.phrases import Entry
from lipwise.models.grammar.sources import Source
from lipwise.models.grammar.text_normalisation import spoken_words
from lipwise.models.profile import Profile
from lipwise.models.scorers.network import Batch
from lipwise.models.scorers.rows import StreamRows
from lipwise.recognizer.engine import CompiledGrammar, Engine, default_engine
from lipwise.recognizer.events import Event, Fault, Partial
from lipwise.recognizer.learning.learner import Benefit, Coverage, Learner
from lipwise.recognizer.learning.prompted import for_reading
from lipwise.recognizer.stages.blocks import Block
from lipwise.recognizer.stages.first_pass import FirstPass
from lipwise.recognizer.stages.fusion import Fusion
from lipwise.recognizer.stages.keywords import Keywords, Sighting
from lipwise.recognizer.stages.lip_reading import read_lips, reading_share
from lipwise.recognizer.stages.numbering import Numbering
from lipwise.recognizer.stages.ranking import NBest, rank
from lipwise.recognizer.stages.rescoring import needs_second_pass, rescore
from lipwise.recognizer.stages.scoring import Scoring
from lipwise.recognizer.stages.synchrony import Synchroniser
from lipwise.recognizer.stages.utterance import Utterance
from lipwise.recognizer.stages.verdict import Verdict, judge
from lipwise.recognizer.stages.waking import WakeStage
from lipwise.recognizer.stages.weights_report import WeightsReport

GrammarSource = CompiledGrammar | Source | None
# Events; None before slow work, which may be deferred; and each block before it is scored.
type _Work = Iterator[Event | Block | None]
# An utterance, with the lip reader in its frames if that was needed, and its N best.
type _Ranked = tuple[Utterance, NBest | None]


class Recognizer:
    """One stream. It is synchronous, does no I/O, reads no clock and holds bounded state.

    `grammar` is what `Engine.compile` takes or gives. `settings` defaults to the engine's; vary
    them with `engine.settings.changed(...)`. Use a recognizer from one thread at a time.

    `after` names the stream in the ids of its finals. To go on with an earlier stream, give the id
    of the last final that came from it. With `defer`, a call stops before the slow work at the
    end of an utterance; while `deferred`, call `resume`. `on_verdict` sees how each was judged.
    """

    def __init__(
        self,
        grammar: GrammarSource = None,
        *,
        engine: Engine | None = None,
        settings: RecognizerSettings | None = None,
        profile: Profile | None = None,
        after: str = "stream",
        defer: bool = False,
        on_verdict: Callable[[Utterance, Verdict], None] | None = None,
    ) -> None:
        self._engine = engine = (engine or default_engine()).for_profile(profile)
        self._settings = settings = settings or engine.settings
        self._grammar = self._compiled(grammar, settings)
        self._defer, self._on_verdict = defer, on_verdict
        self._pending: _Work | None = None
        self._is_batched = self._is_hurried = False
        self._last_ranked: tuple[Utterance, _Ranked] | None = None
        self._prompt: list[str] | None = None
        self._muted, self._hears = False, "audio" in settings.streams
        self._replayed_frames = 0

        self._scoring = Scoring(
            engine, settings.streams, settings.channel, settings.framing, settings.reference_channel
        )
        self._blocks, self._wake_stage = self._scoring.blocks, WakeStage()
        self._synchroniser = Synchroniser(engine, settings.streams)
        self._learner = Learner(engine, profile)
        self._fusion = Fusion(engine, settings.fusion)
        self._fusion.expect(self._grammar.graph)
        self._report = WeightsReport(engine)
        self._first_pass = FirstPass(engine, self._grammar, settings)
        self._keywords = self._keywords_of(settings)
        self._numbering = Numbering(after)

    def _pushed(self, blocks: list[Block]) -> _Work:
        """The stages that every block goes through."""
        sampler, report = self._scoring.sampler, self._report
        for block in blocks:
            may_rest = self._muted or self._first_pass.is_idle
            may_rest &= self._hears and report.is_current
            if self._wake_stage.rests(block, may_rest, report.last.snr_db, sampler.mouth_moves):
                yield report.at_rest(sampler.look(block.captured, asleep=True).status)
            else:
                yield from self._scored([block])
        yield from self._faults()

    def _scored(self, blocks: list[Block]) -> _Work:
        left_out, history = self._wake_stage.wake()
        if history:
            self._scoring.sampler.wake()
        if left_out:
            for stage in (self._scoring, self._synchroniser, self._first_pass):
                stage.leave_out(left_out * BLOCK_FRAMES)
        for block in history + blocks:
            yield block
            yield from self._take_in(self._scoring.score([block]))

    def _take_in(self, scores: list[Floats], last: bool = False) -> _Work:
        """The stages that every frame goes through, after scoring."""
        for rows in self._synchroniser(scores, last):
            self._adapt(rows)
            step = self._fusion(rows, self._learner.experience)
            if weights := self._report(step, self._synchroniser.offset / FRAME_RATE):
                yield weights
            if self._muted:
                continue
            if self._keywords:
                yield from self._verified(self._keywords(step))
            if utterance := self._first_pass(step):
                yield from self._conclude(utterance)
                continue
            if words := self._first_pass.partial():
                yield Partial(" ".join(words))
            if draft := self._first_pass.draft:
                yield from self._ranked(draft)

    def _ranked(self, heard: Utterance) -> Generator[None, None, _Ranked]:
        """The slow stages. For a draft, they are done before its pause has run out."""
        if self._last_ranked and self._last_ranked[0] is heard:
            return self._last_ranked[1]
        engine, reject = self._engine, self._settings.reject
        familiarity = 1.0 if self._prompt else self._familiarity()
        share = reading_share(heard, engine, familiarity)
        if share or heard.hypotheses:
            yield None
        utterance = read_lips(heard, engine, share, familiarity, reject) if share else heard
        n_best = rank(utterance, engine)
        if n_best and not self._prompt and needs_second_pass(utterance, n_best, engine, reject):
            # A stream that never rejects keeps the first pass's sentence, for want of another.
            rescored = rescore(utterance, n_best, engine, self._settings, self._is_hurried)
            n_best = rescored or (None if reject else n_best)
        self._last_ranked = heard, (utterance, n_best)
        return utterance, n_best

    def _familiarity(self) -> float:
        """A face that has been learned counts half for the words that it has never shown."""
        if learned := self._learner.experience:
            counts = self.coverage().examples.values()
            learned *= (1 + sum(map(bool, counts)) / max(len(counts), 1)) / 2
        return self._fusion.network_share(learned, self._hears)

    def _conclude(self, heard: Utterance) -> _Work:
        """The stages that every utterance goes through, after the first pass."""
        engine, settings = self._engine, self._settings
        was_drafted = self._last_ranked is not None and self._last_ranked[0] is heard
        (utterance, n_best), self._last_ranked = (yield from self._ranked(heard)), None
        if n_best and was_drafted:
            # The lips' examples, and learning, are slow too.
            yield None
        if n_best and not self._prompt:
            n_best = self._learner.rescore(utterance, n_best)
        verdict = judge(utterance, n_best, engine, settings, round(self.time, 3))
        if self._on_verdict:
            self._on_verdict(utterance, verdict)
        if verdict.likely_a_command:
            self._first_pass.forget_talk()
        self._synchroniser.observe(utterance)
        yield self._learn(utterance, verdict)

    def _verified(self, sightings: list[Sighting]) -> _Work:
        for sighting in sightings if self._prompt is None else ():
            yield None
            assert self._keywords is not None
            if keyword := self._keywords.verify(sighting, self._settings.sensitivity):
                yield keyword

    def _adapt(self, rows: StreamRows) -> None:
        # Enrolment fits the voice to the scores as they come.
        if self._prompt is None:
            self._learner.adapt_voice(rows.audio)
        if rows.video is not None:
            self._learner.adapt_lips(rows.video)

    def _learn(self, utterance: Utterance, verdict: Verdict) -> Event:
        if self._prompt is not None:
            enrolled = self._learner.enrol(utterance, self._prompt)
            self._listen_for(self._grammar)
            return enrolled
        self._learner.overhear(utterance, verdict.final, self._settings.learn)
        return self._numbering(verdict.final)

    def _after_a_gap(self, media: Media) -> _Work:
        yield from self._ended(self._first_pass.interrupt)
        yield from self._pushed(self._blocks.push(media))

    def _flushed(self, force: bool) -> _Work:
        return self._ended(lambda: self._first_pass.end(force and not self._muted))

    def _ended(self, close: Callable[[], Utterance | None]) -> _Work:
        yield from self._scored(self._scoring.last_blocks())
        self._scoring.restart()
        yield from self._faults()
        yield from self._take_in([], last=True)
        if self._keywords:
            yield from self._verified(self._keywords.end())
        if utterance := close():
            yield from self._conclude(utterance)
        self._synchroniser.restart(self.time)

    def _faults(self) -> list[Fault]:
        ticks = self._scoring.sampler.ticks
        found, ticks.faults = ticks.faults, []
        return [Fault("bad_frame", message) for message in found]

    def _do(self, work: _Work, batch: Batch | None = None) -> list[Event]:
        self._refuse_if_deferred()
        events: list[Event] = []
        for event in work:
            if isinstance(event, Block):
                self._is_batched = batch is not None and self._scoring.join(batch, event)
            elif event is not None:
                events.append(event)
            if self._is_batched or (event is None and self._defer):
                self._pending = work
                break
        return events

    def _refuse_if_deferred(self) -> None:
        if self._pending is not None:
            raise RuntimeError("work is deferred; call resume() first")

    def _compiled(self, grammar: GrammarSource, settings: RecognizerSettings) -> CompiledGrammar:
        if isinstance(grammar, CompiledGrammar):
            return grammar
        return self._engine.compile(grammar, settings)

    def _keywords_of(self, settings: RecognizerSettings) -> Keywords | None:
        texts = settings.keywords
        return Keywords(texts, self._engine, self._grammar) if texts else None

    def _listen_for(self, grammar: CompiledGrammar, prompt: list[str] | None = None) -> None:
        self._refuse_if_deferred()
        self._prompt = prompt
        self._fusion.expect(grammar.graph)
        settings = self._settings if prompt is None else for_reading(self._settings, prompt)
        self._first_pass.use(grammar, settings)

    @property
    def grammar(self) -> CompiledGrammar:
        """The grammar in force. Show its `warnings` to its author."""
        return self._grammar

    @property
    def time(self) -> Seconds:
        """How much media has been pushed."""
        return self._blocks.clock.time + self._replayed_frames / FRAME_RATE

    @property
    def needs(self) -> Seconds:
        """No event can come before this much more sound, so a caller may hold media back."""
        return self._blocks.needs

    @property
    def deferred(self) -> bool:
        return self._pending is not None and not self._is_batched

    @property
    def batched(self) -> bool:
        return self._is_batched

    def push(self, media: Media, batch: Batch | None = None) -> list[Event]:
        """With a `batch`, which many streams may share, the call stops before the audio network.
        While `batched`, run the batch and call `resume`. The events are the same, for less work.
        """
        self._refuse_if_deferred()
        if self._blocks.is_gap(media):
            return self._do(self._after_a_gap(media), batch)
        blocks = self._blocks.push(media)
        return self._do(self._pushed(blocks), batch) if blocks else []

    def push_scores(self, scores: list[Floats]) -> list[Event]:
        """In place of media, each stream's rows as `Scoring` gave them. Evaluation caches those."""
        self._refuse_if_deferred()
        self._replayed_frames += len(scores[self._engine.microphone])
        return self._do(self._take_in(scores))

    def flush(self, force: bool = True) -> list[Event]:
        """End the utterance now. The stream may go on afterwards."""
        return self._do(self._flushed(force))

    def interrupt(self) -> list[Event]:
        """The sound was cut off here, and not on purpose. Speech in progress is rejected."""
        return self._do(self._ended(self._first_pass.interrupt))

    def resume(self, batch: Batch | None = None, hurried: bool = False) -> list[Event]:
        """Go on with deferred or batched work, on any thread. It may stop again. If `hurried`, a
        command in doubt is judged without the large encoder, and a nearly sure one by its frames.
        """
        self._is_hurried = hurried
        work, self._pending, self._is_batched = self._pending, None, False
        return self._do(work, batch) if work else []

    def run(self, source: Iterable[Media]) -> Iterator[Event]:
        """Push all of `source`, then flush. Nothing is deferred."""
        for media in source:
            yield from self._to_the_end(self.push(media))
        yield from self._to_the_end(self.flush())

    def _to_the_end(self, events: list[Event]) -> list[Event]:
        while self.deferred:
            events += self.resume()
        return events

    def set_grammar(
        self, grammar: GrammarSource, settings: RecognizerSettings | None = None
    ) -> None:
        """Takes effect at once, also on speech that is in progress.

        `settings` may bring another sensitivity, wake phrase, keywords or pauses with it. The
        streams and the fusion rule stay as they were.
        """
        self._refuse_if_deferred()
        settings = settings or self._settings
        compiled = self._compiled(grammar, settings)
        if settings.keywords != self._settings.keywords:
            self._keywords = self._keywords_of(settings)
        self._grammar, self._settings = compiled, settings
        self._listen_for(self._grammar)

    def set_list(self, name: str, entries: Sequence[Entry | str]) -> None:
        """Replace a rule or list of the grammar in force, as `set_grammar` would."""
        self.set_grammar(self._grammar.with_list(name, entries))

    def mute(self, muted: bool = True) -> list[Event]:
        """While muted, only weights are reported. Muting ends the utterance in progress."""

        def work() -> _Work:
            if muted != self._muted:
                yield from self._flushed(force=False)
            self._muted = muted

        return self._do(work())

    def prompts(self, count: int = 10) -> list[str]:
        """Sentences of the grammar to enrol with, for the words that have fewest examples."""
        return self._learner.prompts(self._grammar, count)

    def coverage(self) -> Coverage:
        """Which of the grammar's phrases or words have lip examples, and which want more."""
        return self._learner.coverage(self._grammar)

    def expect(self, text: str | None) -> None:
        """Learn from the next utterance, which should be `text`. It ends in `Enrolled` instead of
        `Final`, and then the grammar applies again. None cancels.
        """
        if text is None:
            self._listen_for(self._grammar)
        else:
            grammar = self._engine.compile([text], self._settings.changed(wake=""))
            self._listen_for(grammar, spoken_words(text))

    def discard_enrolment(self) -> None:
        """Forget the enrolled phrases, and cancel `expect`."""
        self.expect(None)
        self._learner.discard_enrolment()

    def correct(self, text: str | None) -> bool:
        """Say what the last utterance really was; None if it was no command. That takes back what
        it taught, and teaches `text`. Returns whether anything changed.
        """
        self._refuse_if_deferred()
        return self._learner.correct(text)

    def set_profile(self, profile: Profile | None) -> None:
        """Go on with another profile. What was enrolled or overheard until now is forgotten."""
        self._refuse_if_deferred()
        self._learner.set_profile(profile)

    def profile(self, continued: bool = True) -> Profile | None:
        """What has been learned about the user, or None if nothing has.

        An enrolment adds to the stream's profile if it is `continued`, or is by its owner.
        """
        return self._learner.profile(continued)

    def overheard_profile(self) -> Profile | None:
        """What may be stored unasked: the stream's profile with what was overheard of its owner,
        and no enrolment. None if there is nothing to add, or the profile does not know its owner.
        """
        return self._learner.overheard_profile()

    def benefit(self) -> Benefit | None:
        """How well the lips alone read the enrolled phrases; None before there are three, or if
        the grammar lacks their words.
        """
        return self._learner.benefit(self._grammar)
