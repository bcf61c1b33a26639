"""The first pass: search the grammar without end, and close an utterance at each endpoint."""

from dataclasses import replace
from functools import partial

import numpy as np

from lipwise.configs.settings import RecognizerSettings
from lipwise.frontends.media import BLOCK_FRAMES, BLOCK_SECONDS, FRAME_RATE, Seconds
from lipwise.models.decoding.search import NO_BEAM, Hypothesis, Search
from lipwise.recognizer.compiler import CompiledGrammar
from lipwise.recognizer.engine import Engine
from lipwise.recognizer.events import Reason
from lipwise.recognizer.stages.disfluencies import DIGITS_AND_LETTERS, Disfluencies
from lipwise.recognizer.stages.endpointer import Endpointer, Place, Talk, adjoining_talk
from lipwise.recognizer.stages.filler import filled, with_filler
from lipwise.recognizer.stages.foreground import Foreground
from lipwise.recognizer.stages.fusion import Step
from lipwise.recognizer.stages.keywords import Keywords
from lipwise.recognizer.stages.utterance import Utterance

# While nothing is said, the search starts again from the last second, which bounds its memory.
_IDLE_STEPS, _KEPT_STEPS = 3 * FRAME_RATE // BLOCK_FRAMES, FRAME_RATE // BLOCK_FRAMES
# The pause that must follow lost sound before speech counts as whole: if nobody was speaking when
# it was lost, and if somebody was.
_PAUSE_AFTER_GAP, _PAUSE_AFTER_CUT = 0.12, 0.3
# More speech than a stray word, in the seconds before an utterance.
_TALK_FRAMES = 40
# A pause that has lasted this long, and is so near to ending the utterance, gives a draft of it.
_PAUSE_BEFORE_DRAFT, _DRAFT_LEAD = 0.4, 0.16
_LONGEST_DISFLUENT_STEPS = 15 * FRAME_RATE // BLOCK_FRAMES


class FirstPass:
    """The slow stages may begin on `draft`. If nothing more is said, it is the next utterance."""

    def __init__(
        self, engine: Engine, grammar: CompiledGrammar, settings: RecognizerSettings
    ) -> None:
        self._engine, self._bundle = engine, engine.bundle
        self._tuning = engine.bundle.tuning.search
        self._foreground, self._endpointer = Foreground(engine), Endpointer(settings)
        self._steps: list[Step] = []
        self._passed_over: list[Step] = []
        self._previous: Utterance | None = None
        self._has_answered = self._amid_talk = self._has_drafted = False
        self._shown: list[str] = []
        self.use(grammar, settings)

    def use(self, grammar: CompiledGrammar, settings: RecognizerSettings) -> None:
        """Change grammar. Speech in progress is searched again, so none of it is lost."""
        self._grammar, self._search = grammar, Search(grammar.graph, self._bundle.beam)
        self._disfluencies = Disfluencies(grammar, self._bundle)
        self._settings = self._endpointer.settings = settings
        # The search sleeps until the wake phrase is spotted, unless it must force a sentence.
        sleeps = grammar.wake and settings.reject
        self._wake = Keywords([" ".join(grammar.wake)], self._engine, grammar) if sleeps else None
        self._is_asleep = False
        self._search_again(self._steps)

    def _search_again(self, steps: list[Step]) -> None:
        self._steps = steps
        self.draft: Utterance | None = None
        self._search.restart()
        self._leader = 0
        if steps:
            fused = np.concatenate([step.fused for step in steps])
            self._search.advance(with_filler(fused, self._grammar, self._bundle))
        else:
            self._shown = []

    def _restart(self, kept_steps: int = 0) -> None:
        self._foreground.keep(kept_steps)
        self._search_again(self._foreground.steps())
        self._amid_talk = self._foreground.context_voice_activity().sum() > _TALK_FRAMES

    @property
    def is_idle(self) -> bool:
        """Whether no utterance is under way, so that frames without speech may be left out."""
        if self._is_asleep:
            return True
        return not (self._search.leader or self._endpointer.heard_speech or self._may_be_forced)

    @property
    def _may_be_forced(self) -> bool:
        """A forced sentence may lie anywhere in what has been heard, so all of that is kept."""
        return not self._settings.reject and not self._has_answered

    def leave_out(self, frames: int) -> None:
        """So many frames went by in which nobody spoke."""
        self._foreground.leave_out(frames)
        self._endpointer.leave_out(frames)
        self._restart()

    def forget_talk(self) -> None:
        """What was just said was a command, so it does not count against the next."""
        self._foreground.forget_user()
        self._previous, self._amid_talk = None, False

    def partial(self) -> list[str]:
        """The words so far, if they have changed."""
        if self._search.leader == self._leader:
            return []
        self._leader = self._search.leader
        words = self._search.words(self._leader)[len(self._grammar.wake) :]
        is_new, self._shown = words != self._shown, words
        return words if is_new else []

    def __call__(self, step: Step) -> Utterance | None:
        search, settings = self._search, self._settings
        sightings = self._wake(step) if self._wake else []
        if self._is_asleep and not sightings:
            return None
        for taken in sightings[0].steps if self._is_asleep else [step]:
            self._take(taken)
        self._is_asleep = False
        too_long = len(self._steps) - _IDLE_STEPS >= settings.longest_utterance / BLOCK_SECONDS
        if not search.leader and (search.paused_frames or too_long):
            return self._idle(too_long)
        if too_long or search.is_full:
            return self._cut("too_long", settings.pause_open) if settings.reject else self._close()
        clear = self._tuning.clear_snr
        noisiness = 0.0 if step.snr is None else min(max(1 - float(step.snr[-1, 1]) / clear, 0), 1)
        # Waiting to see whether talk goes on serves only to reject it.
        amid_talk = self._amid_talk and settings.reject and not self._grammar.wake
        paused = search.paused_frames / FRAME_RATE
        if not paused:
            self.draft, self._has_drafted = None, False
        rule = partial(
            self._endpointer.sentence_has_ended, self._place, paused, amid_talk, noisiness
        )
        if rule():
            return self._close()
        # One try in a pause, and none amid talk, where it would mostly be wasted.
        if (
            paused >= _PAUSE_BEFORE_DRAFT
            and not (self._has_drafted or amid_talk)
            and rule(_DRAFT_LEAD)
        ):
            heard, self._has_drafted = self._as_heard(self._talk_before()), True
            self.draft = None if heard.failure else heard
        return None

    def _take(self, step: Step) -> None:
        foreground, before = self._foreground, len(self._steps)
        if foreground.add(step):
            self._restart(foreground.length)
            self._endpointer.reconsider(foreground.voice_activity())
            if len(self._steps) <= before:
                # Whatever went on across a cut was not the user.
                self._endpointer.expect_tail(0.0)
        else:
            self._steps += foreground.steps(1)
            self._search.advance(with_filler(self._steps[-1].fused, self._grammar, self._bundle))
            self._endpointer.observe(voice := foreground.voice_activity(len(step.fused)))
            if self.draft and voice.any():
                self.draft = None

    @property
    def _place(self) -> Place:
        network, junction = self._grammar.graph.network, self._search.junction
        if network.final[junction]:
            # People pause between groups of digits, so the speaker may go on if the grammar cannot.
            last = self._search.words(self._search.leader)[-2:]
            in_a_string = len(last) == 2 and DIGITS_AND_LETTERS.issuperset(last)
            return Place.OPEN if network.exits[junction] or in_a_string else Place.COMPLETE
        return Place.AFTER_WAKE if junction == len(self._grammar.wake) else Place.MID_SENTENCE

    def _idle(self, too_long: bool) -> Utterance | None:
        if self._endpointer.speech_has_stopped:
            if self._endpointer.heard_speech and self._settings.reject:
                return self._close()
            if self._endpointer.heard_anything and self._settings.reject:
                # A click or a scrap of other talk must not become a part of the next command.
                self._restart(_KEPT_STEPS // 3)
            self._endpointer.restart()
        if too_long or (len(self._steps) >= _IDLE_STEPS and not self._may_be_forced):
            self._passed_over = []
            self._is_asleep = self._wake is not None
            self._restart(0 if self._is_asleep else _KEPT_STEPS)
        return None

    def end(self, force: bool = True) -> Utterance | None:
        """End the utterance now. With `force`, a stream that never rejects gives a sentence."""
        owed = force and not self._settings.reject and not self._has_answered
        spoken = self._search.leader or self._endpointer.heard_speech
        if owed and self._passed_over:
            self._search_again(self._passed_over + self._steps)
        self._break_off()
        utterance = self._close(owed) if self._steps and (owed or spoken) else None
        self._restart()
        self._endpointer.expect_tail(0.0)
        return utterance

    def interrupt(self) -> Utterance | None:
        """Sound was lost here, so neither the speech before it nor the speech after it is whole."""
        self._break_off()
        if self._steps and (self._search.leader or self._endpointer.heard_speech):
            return self._cut("incomplete", _PAUSE_AFTER_CUT)
        self._restart()
        self._endpointer.restart()
        self._endpointer.expect_tail(_PAUSE_AFTER_GAP)
        return None

    def _break_off(self) -> None:
        self._passed_over = []
        if self._wake:
            self._wake.end()

    def _cut(self, reason: Reason, pause: Seconds | None = None) -> Utterance | None:
        """Close with no hypotheses, so that no later stage can accept one."""
        utterance = Utterance(self._grammar, self._steps, [], reason, Talk(), cut=True)
        is_addressed = len(self._search.words(self._search.leader)) >= len(self._grammar.wake)
        self._restart()
        self._endpointer.restart()
        self._has_answered, self._previous = True, None
        if pause:
            self._endpointer.expect_tail(pause)
            self.forget_talk()
        return utterance if is_addressed else None

    def _close(self, owed: bool = False) -> Utterance | None:
        # A wake phrase marks its own beginning.
        if self._endpointer.heard_tail and not self._grammar.wake:
            return self._cut("incomplete")
        whole = self._previous_and_present()
        talk = self._without_disfluency(*whole) if self._settings.reject else None
        utterance = self._as_heard(self._talk_before() if talk is None else talk)
        previous = replace(utterance, steps=whole[0], talk_before=whole[1])
        begun = len(self._search.words(self._search.leader))
        if utterance.failure and not self._settings.reject:
            utterance.failure, utterance.hypotheses = None, self._forced(utterance, owed)
        elif self.draft and not utterance.failure:
            utterance = self.draft
        self._restart()
        self._endpointer.restart()
        self._previous = previous
        if begun < len(self._grammar.wake) or not (utterance.hypotheses or self._settings.reject):
            if not self._has_answered:
                # The sentence that a stream is owed at its end may yet lie in here.
                self._passed_over = (self._passed_over + utterance.steps)[-10 * _IDLE_STEPS :]
            return None
        self._has_answered = True
        return utterance

    def _as_heard(self, talk: Talk) -> Utterance:
        search, n_best = self._search, self._search.complete()
        failure: Reason | None = None
        if not n_best or n_best[0].score <= -self._tuning.nearly_best:
            failure = "incomplete" if search.words(search.leader) else "no_match"
        return Utterance(self._grammar, self._steps[:], n_best, failure, talk)

    def _talk_before(self) -> Talk:
        voice = self._foreground.voice_activity()
        lead = voice[: voice.argmax()] if len(voice) else voice
        return adjoining_talk(np.concatenate([self._foreground.context_voice_activity(), lead]))

    def _previous_and_present(self) -> tuple[list[Step], Talk]:
        """This utterance, led by a rejected one that it adjoins; and the talk before all that."""
        talk, previous = self._talk_before(), self._previous
        if not talk.frames or previous is None:
            return self._steps, talk
        first = self._steps[0]
        follows = abs(first.rows.end - len(first.fused) / FRAME_RATE - previous.end) < 0.01
        if follows and len(previous.steps) < _LONGEST_DISFLUENT_STEPS:
            return previous.steps + self._steps, previous.talk_before
        return self._steps, talk

    def _without_disfluency(self, steps: list[Step], talk: Talk) -> Talk | None:
        """If these steps are a disfluency and a command, keep the command and return `talk`."""
        fused = np.concatenate([step.fused for step in steps])
        search = self._search
        # A long sentence pays for its words however well they fit.
        paid = self._bundle.word_penalty * max(len(search.words(search.leader)) - 1, 0)
        unexplained = fused.max(axis=1).sum() - search.best_score - paid
        if talk.faded > 3 or (steps is self._steps and unexplained < self._tuning.nearly_best):
            return None
        if not (lead := self._disfluencies.lead_in(filled(fused, self._bundle))):
            return None
        self._search_again(_from_frame(steps, lead))
        return talk

    def _forced(self, utterance: Utterance, owed: bool) -> list[Hypothesis]:
        """The best whole sentences, unless silence explains the utterance better."""
        scores = with_filler(utterance.fused, self._grammar, self._bundle)
        search = Search(self._grammar.graph, NO_BEAM)
        search.advance(scores)
        best = search.complete()
        silence = scores[:, self._grammar.opening_class].sum() - search.best_score
        return best if best and (owed or best[0].score > silence) else []


def _from_frame(steps: list[Step], frame: int) -> list[Step]:
    """The steps that hold `frame` and those after it. What precedes it may be taken for a pause."""
    while len(steps[0].fused) <= frame:
        frame, steps = frame - len(steps[0].fused), steps[1:]
    costs = np.where(np.arange(len(steps[0].fused)) < frame, 0, np.inf).astype(np.float32)
    return [steps[0].with_pauses(costs), *steps[1:]]
