"""Learn the people who use a stream, by enrolment, by overhearing and from corrections."""

from collections import Counter
from dataclasses import replace

import numpy as np

from lipwise.frontends.video.signature import last_signature
from lipwise.models.adaptation.voice import adapted
from lipwise.models.decoding.alignment import Alignment, align
from lipwise.models.grammar.expressions import OTHER_SPEECH, GrammarError
from lipwise.models.grammar.text_normalisation import spoken_words
from lipwise.models.profile import VOICE, Profile
from lipwise.models.scorers.network import NetworkScorer
from lipwise.models.scorers.rows import Rows
from lipwise.models.stored import ModelError
from lipwise.recognizer.compiler import CompiledGrammar
from lipwise.recognizer.engine import Engine
from lipwise.recognizer.events import Enrolled, Final
from lipwise.recognizer.learning.adaptation_data import (
    Refusal,
    agreement,
    aligned_by_sound,
    lip_data,
    speech_data,
)
from lipwise.recognizer.learning.audience import Audience
from lipwise.recognizer.learning.benefit import Benefit, cross_validate
from lipwise.recognizer.learning.coverage import Coverage, Vocabulary
from lipwise.recognizer.learning.lip_adaptation import LipNetwork, trained_words
from lipwise.recognizer.stages.fusion import Step
from lipwise.recognizer.stages.ranking import NBest
from lipwise.recognizer.stages.utterance import Utterance

__all__ = ["Benefit", "Coverage", "Learner"]

# The least `match` of a final that may teach.
_SURE = 0.5
_LONGEST_READING_STEPS = 750


def _signature(utterance: Utterance) -> np.ndarray | None:
    video = utterance.video
    return None if video is None else last_signature(video["signature"][video.usable > 0])


class Learner:
    """With a model whose lips cannot be refitted, it learns nothing."""

    def __init__(self, engine: Engine, profile: Profile | None) -> None:
        self._engine, self._voice_priors = engine, engine.log_priors[engine.microphone]
        scorer = None if engine.camera is None else engine.bundle.streams[engine.camera].scorer
        self._scorer = scorer if isinstance(scorer, NetworkScorer) and scorer.layers else None
        self._familiar = trained_words(engine)
        self._vocabulary: Vocabulary | None = None
        self._last_end = 0.0
        self.set_profile(profile)

    def set_profile(self, profile: Profile | None) -> None:
        if profile and (self._scorer is None or not profile.fits(self._scorer)):
            raise ModelError("the profile was made for another model; run `lipwise enroll` again")
        voice = profile.arrays.get(VOICE) if profile else None
        self._voice = None if voice is None else voice.astype(np.float32)
        scorer = self._scorer
        self._audience = Audience(scorer, profile, self._voice_priors) if scorer else None
        self._last: Utterance | None = None
        self._begun: tuple[list[str], list[Step]] = ([], [])

    @property
    def experience(self) -> float:
        """From 0 for a stranger to 1 for a face that has been learned."""
        return self._audience.in_view.experience if self._audience else 0.0

    def adapt_voice(self, audio: Rows) -> None:
        """Replace the scores of `audio` with those for the profile's voice."""
        if self._voice is not None and audio.present.any():
            audio["scores"][:] = adapted(audio["scores"], self._voice_priors, self._voice)

    def adapt_lips(self, video: Rows) -> None:
        """Replace the scores of `video` with this face's."""
        if self._audience and video.present[-1]:
            self._audience.track(float(video["person"][-1, 0]))
            self._audience.in_view.lips.rescore(video)

    def rescore(self, utterance: Utterance, n_best: NBest) -> NBest | None:
        """Rank the N best again by the examples of the person in view, if there are any."""
        if self._audience is None:
            return n_best
        speaker = self._audience.in_view
        return speaker.scorer(speaker.known.examples, utterance, n_best, self._engine)

    def overhear(self, utterance: Utterance, final: Final, learn: bool) -> None:
        """Follow who is speaking and, with `learn`, learn from a command that was clearly heard."""
        self._last, self._begun, video = utterance, ([], []), utterance.video
        if self._audience is None or video is None:
            return
        signature = _signature(utterance)
        self._audience.identify(signature)
        self._audience.in_view.lips.allow(max(utterance.end - self._last_end, 0))
        self._last_end = utterance.end
        if not learn or signature is None or final.rejected or final.match < _SURE:
            return
        words = [*utterance.grammar.wake, *(word.word for word in final.words)]
        if OTHER_SPEECH in words:
            return
        aligned = aligned_by_sound(utterance, words)
        if isinstance(aligned, Alignment) and (phrases := lip_data(video, words, aligned)):
            # Words that the lips were trained on agree more, even with a similar sentence.
            familiar = len(self._familiar.intersection(words)) / len(set(words))
            self._audience.overhear(phrases, signature, agreement(video, aligned) / (1 + familiar))

    def correct(self, text: str | None) -> bool:
        if self._last is None or self._audience is None:
            return False
        utterance, video, words = self._last, self._last.video, None
        if text is not None:
            words = [*utterance.grammar.wake, *_sentence(text, utterance.grammar)]
        changed = self._audience.take_back()
        if words is None or video is None or utterance.cut:
            return changed
        aligned: Alignment | Refusal | None = aligned_by_sound(utterance, words)
        if not isinstance(aligned, Alignment):
            aligned = align(words, utterance.fused, utterance.grammar.hmm_of)
        signature = _signature(utterance)
        if aligned and signature is not None and (phrases := lip_data(video, words, aligned)):
            self._audience.learn(phrases, signature)
            return True
        return changed

    def enrol(self, utterance: Utterance, words: list[str]) -> Enrolled:
        self._last = None
        said = utterance.hypotheses[0].words if utterance.hypotheses else words
        refusal = self._enrol(utterance, said)
        # The first pass may have closed a long reading early, at a word that it did not know.
        earlier = self._begun[1] if self._begun[0] == words and len(words) > 1 else []
        steps = [*earlier, *utterance.steps][-_LONGEST_READING_STEPS:]
        if refusal == "no_match" and earlier:
            refusal = self._enrol(replace(utterance, steps=steps), said)
        self._begun = (words, steps) if refusal == "no_match" and not utterance.cut else ([], [])
        enrolment = self._audience and self._audience.enrolment
        return Enrolled(" ".join(words), not refusal, refusal, enrolment.count if enrolment else 0)

    def _enrol(self, utterance: Utterance, words: list[str]) -> Refusal | None:
        video = utterance.video
        if self._audience is None or video is None:
            return "no_face"
        has_camera = video["brightness"].any()
        if has_camera and not video.usable.any():
            return "no_face"
        aligned = "no_match" if utterance.cut else aligned_by_sound(utterance, words)
        if not isinstance(aligned, Alignment):
            return aligned
        phrases = lip_data(video, words, aligned)
        if has_camera and not phrases:
            return "no_face"
        self._audience.enrol(speech_data(utterance.audio, aligned), phrases, _signature(utterance))
        return None

    def discard_enrolment(self) -> None:
        if self._audience:
            self._audience.discard_enrolment()

    def profile(self, continued: bool = True) -> Profile | None:
        return self._audience.profile(continued) if self._audience else None

    def overheard_profile(self) -> Profile | None:
        return self._audience.overheard_profile() if self._audience else None

    def benefit(self, grammar: CompiledGrammar) -> Benefit | None:
        if not (self._scorer and self._audience and (enrolment := self._audience.enrolment)):
            return None
        network = LipNetwork(self._scorer, enrolment.speaker.start.arrays)
        return cross_validate(enrolment.lip_phrases, network, grammar, self._engine.bundle)

    def coverage(self, grammar: CompiledGrammar) -> Coverage:
        return self._words_of(grammar).coverage(self._counts())

    def prompts(self, grammar: CompiledGrammar, count: int) -> list[str]:
        return self._words_of(grammar).prompts(count, self._counts())

    def _words_of(self, grammar: CompiledGrammar) -> Vocabulary:
        if self._vocabulary is None or self._vocabulary.grammar is not grammar:
            self._vocabulary = Vocabulary(grammar)
        return self._vocabulary

    def _counts(self) -> Counter[str]:
        examples = self._audience.user.known.examples if self._audience else ()
        return Counter(example.word for example in examples)


def _sentence(text: str, grammar: CompiledGrammar) -> list[str]:
    """The words of `text`, which is a sentence of the grammar as spoken or as written."""
    try:
        words = spoken_words(text)
    except ValueError as error:
        raise GrammarError(str(error)) from error
    network, junction = grammar.automaton.network(), 0
    for word in words:
        if (junction := network.exits[junction].get(word, -1)) < 0:
            break
    if junction < 0 or not words or not network.final[junction]:
        raise GrammarError("the correction is not a sentence of the grammar")
    return words
