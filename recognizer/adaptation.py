"""Learn one user's lips: from prompted phrases, or by overhearing clean speech."""

from collections import deque
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

import numpy as np
from rapidfuzz.distance import Levenshtein

from lipwise.models.alignment import align
from lipwise.models.graph import build_graph
from lipwise.models.lip_layers import LipLayers, log_posteriors
from lipwise.models.network import NetworkScorer
from lipwise.models.profile import Profile
from lipwise.models.refitting import Refitter
from lipwise.models.rows import Rows, posteriors
from lipwise.models.search import NO_BEAM, Search
from lipwise.models.stored import Floats, ModelError
from lipwise.recognizer.engine import CompiledGrammar, Engine
from lipwise.recognizer.events import Enrolled
from lipwise.recognizer.listener import Utterance

RATE = 2.5e-3
EPOCHS = 8
_STEPS_PER_OVERHEARD = 5
# Learning stops here, which bounds its memory and its cost.
_MOST_PHRASES, _LONGEST_TICKS = 24, 150
_FULL_EXPERIENCE = 10
_LEAD_FRAMES, _TRAIL_FRAMES = 30, 10
# What a teacher must meet: SNR, the final's match, how near the sound comes to the filler model.
_QUIET_SNR, _SURE, _LARGEST_DEFICIT = 10.0, 0.5, 1.7
# How much better the lips must fit it in time than out of time: in this phrase, and on average over
# the last few. The speaker's give 1 to 5, the less for unknown words; another's seldom over 1.
_LEAST_AGREEMENT, _LEAST_USUAL_AGREEMENT, _RECENT_PHRASES = 1.2, 1.5, 4
_WRONG_SHIFTS = (-20, -14, -8, 8, 14, 20)
_PRECISION = 2**11


@dataclass(frozen=True)
class Benefit:
    """The share of the enrolled words that the lips alone misread, before and after enrolment.

    Each phrase is tested on a fit that has not seen it.
    """

    words: int
    errors_before: float
    errors_after: float


@dataclass(frozen=True)
class _Lesson:
    """Encoder features per tick, the state per frame, and how well the lips already fit them."""

    words: list[str]
    features: np.ndarray
    states: np.ndarray
    agreement: float

    def teach(self, refitter: Refitter, offsets: Floats) -> None:
        refitter.step(self.features.astype(np.float32), self.states, offsets)


def _offsets(lessons: list[_Lesson], log_priors: Floats) -> Floats:
    """How much rarer each state is in `lessons` than it was in training, as a logarithm.

    Refitting takes that as given, or it would unlearn the phones that the lessons lack.
    """
    counts = np.bincount(np.concatenate([x.states for x in lessons]), minlength=len(log_priors))
    offsets = np.log((counts + 1) / counts.sum()) - np.log(posteriors(log_priors))
    return np.asarray(np.minimum(offsets, 0), np.float32)


def _ticks(video: Rows) -> tuple[np.ndarray, Floats]:
    """The first row of each whole tick, and its features, which are split over its two rows."""
    starts = np.flatnonzero(video["tick_start"][:-1, 0])
    halves = video["features"]
    return starts, np.concatenate([halves[starts], halves[starts + 1]], axis=1)


class Learner:
    """What is overheard lasts while the same person is in view. A profile or enrolment stays."""

    def __init__(self, engine: Engine, profile: Profile | None) -> None:
        self._engine = engine
        scorer = None if engine.camera is None else engine.bundle.streams[engine.camera].scorer
        self._scorer = scorer if isinstance(scorer, NetworkScorer) and scorer.layers else None
        if profile and (self._scorer is None or not profile.fits(self._scorer)):
            raise ModelError("the profile was made for another model; run `lipwise enroll` again")
        self._profile = profile
        self._enrolled: list[_Lesson] = []
        self._person: float | None = None
        self._owner: Profile | None = None
        self._owner_left = False
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._lessons = list(self._enrolled)
        self._layers = self._starting_layers() if self._profile else None
        self._memory = self._layers.memory() if self._layers else []
        self._agreements: deque[float] = deque(maxlen=_RECENT_PHRASES)
        self._refitter: Refitter | None = None
        self._rng = np.random.default_rng(0)
        self._owed = _STEPS_PER_OVERHEARD * len(self._lessons)

    def _starting_layers(self) -> LipLayers:
        assert self._scorer is not None
        changes = self._profile.arrays if self._profile else {}
        shipped = self._scorer.layers
        own = {name: layer + changes.get(name, np.float32(0)) for name, layer in shipped.items()}
        return LipLayers(own, self._scorer.convolutions)

    @property
    def _phrases(self) -> int:
        return len(self._lessons) + (self._profile.phrases if self._profile else 0)

    @property
    def experience(self) -> float:
        """From 0 for a stranger to 1 for a face that has been learned."""
        return min(self._phrases / _FULL_EXPERIENCE, 1.0) if self._layers else 0.0

    def adapt(self, video: Rows) -> None:
        """Replace the scores of `video` with this face's."""
        if self._scorer is None or not video.present[-1]:
            return
        person = float(video["person"][-1, 0])
        is_new, self._person = self._person not in (None, person), person
        if is_new:
            if not self._owner_left:
                self._owner, self._owner_left = self._snapshot(self._layers), True
            self._start_afresh()
        # One step at a time, so that no event waits long. One phrase alone would only mislead.
        if self._owed and len(self._lessons) > 1:
            self._practise(self._scorer.log_priors)
        if self._layers is not None:
            starts, features = _ticks(video)
            if len(starts):
                logits, _ = self._layers.forward(features, self._memory)
                frames = (starts[:, None] + (0, 1)).ravel()
                video["scores"][frames] = log_posteriors(logits) - self._scorer.log_priors

    def _practise(self, log_priors: Floats) -> None:
        if self._layers is None:
            self._layers = self._starting_layers()
            self._memory = self._layers.memory()
        self._refitter = self._refitter or Refitter(self._layers, RATE)
        self._owed -= 1
        newest = self._owed % 2 == 0
        lesson = self._lessons[-1 if newest else self._rng.integers(len(self._lessons))]
        lesson.teach(self._refitter, _offsets(self._lessons, log_priors))

    def overhear(self, utterance: Utterance, match: float) -> None:
        if self._scorer is None or match < _SURE or self._phrases >= _MOST_PHRASES:
            return
        lesson = self._lesson(utterance, utterance.hypotheses[0].words)
        if not isinstance(lesson, _Lesson):
            return
        self._agreements.append(lesson.agreement)
        if lesson.agreement > _LEAST_AGREEMENT and fmean(self._agreements) > _LEAST_USUAL_AGREEMENT:
            self._lessons.append(lesson)
            self._owed += _STEPS_PER_OVERHEARD

    def enrol(self, utterance: Utterance, words: list[str]) -> Enrolled:
        said = utterance.hypotheses[0].words if utterance.hypotheses else words
        lesson = self._lesson(utterance, said)
        if not isinstance(lesson, _Lesson):
            return Enrolled(" ".join(words), False, lesson, len(self._enrolled))
        self._enrolled = [*self._enrolled, lesson][-4 * _MOST_PHRASES :]
        self._lessons = [*self._lessons, lesson][-4 * _MOST_PHRASES :]
        self._owed += _STEPS_PER_OVERHEARD
        return Enrolled(" ".join(words), True, None, len(self._enrolled))

    def _lesson(
        self, utterance: Utterance, words: list[str]
    ) -> _Lesson | Literal["no_match", "no_face", "too_noisy"]:
        """The sound alone does the aligning, so that the lips never teach themselves."""
        if self._scorer is None or self._engine.camera is None:
            return "no_face"
        heard, video = utterance.rows[0]["scores"], utterance.rows[self._engine.camera]
        if not video.usable.any():
            return "no_face"
        if (utterance.snr or 0) < _QUIET_SNR:
            return "too_noisy"
        aligned = align(words, heard, utterance.grammar.hmm_of)
        if aligned is None:
            return "no_match"
        frames, spoken = np.arange(len(heard)), aligned.classes > 0
        if (
            heard.max(axis=1) - heard[frames, aligned.classes]
        ).sum() > _LARGEST_DEFICIT * spoken.sum():
            return "no_match"
        if video.usable[spoken].mean() < 0.9:
            return "no_face"
        starts, features = _ticks(video)
        first, last = aligned.spans[0][0] - _LEAD_FRAMES, aligned.spans[-1][1] + _TRAIL_FRAMES
        kept = np.flatnonzero((first <= starts) & (starts < last))[:_LONGEST_TICKS]
        states = aligned.classes[starts[kept, None] + (0, 1)].ravel()
        fits = [
            video["scores"][(frames + shift) % len(frames), aligned.classes][spoken].mean()
            for shift in (0, *_WRONG_SHIFTS)
        ]
        agreement = float(fits[0] - np.mean(fits[1:]))
        return _Lesson(words, features[kept].astype(np.float16), states, agreement)

    def _fit(self, lessons: list[_Lesson]) -> LipLayers:
        layers, rng = self._starting_layers(), np.random.default_rng(0)
        assert self._scorer is not None
        refitter, offsets = Refitter(layers, RATE), _offsets(lessons, self._scorer.log_priors)
        for _ in range(EPOCHS):
            for index in rng.permutation(len(lessons)):
                lessons[index].teach(refitter, offsets)
        return layers

    def _snapshot(self, layers: LipLayers | None) -> Profile | None:
        if layers is None or self._scorer is None:
            return None
        # Rounding makes the file a third of the size.
        changes = {
            name: layers.weights[name] - self._scorer.layers[name] for name in layers.refitted
        }
        rounded = {
            n: (np.round(c * _PRECISION) / _PRECISION).astype(np.float16)
            for n, c in changes.items()
        }
        return Profile(self._scorer.fingerprint, self._phrases, rounded)

    def profile(self) -> Profile | None:
        """Of whoever enrolled, or else of the first person seen: a passer-by is never stored."""
        if self._enrolled:
            return self._snapshot(self._fit(self._enrolled))
        return self._owner if self._owner_left else self._snapshot(self._layers)

    def benefit(self, grammar: CompiledGrammar) -> Benefit | None:
        lessons, scorer = self._enrolled, self._scorer
        in_grammar = set(grammar.graph.words).issuperset
        if len(lessons) < 3 or scorer is None or not all(in_grammar(x.words) for x in lessons):
            return None
        network, penalty = grammar.automaton.network(), self._engine.bundle.word_penalty
        search = Search(build_graph(network, grammar.hmm_of, penalty), NO_BEAM)

        def errors(layers: LipLayers, lesson: _Lesson) -> int:
            logits, _ = layers.forward(lesson.features.astype(np.float32), layers.memory())
            search.restart()
            search.advance(log_posteriors(logits) - scorer.log_priors)
            read = search.complete()
            return int(Levenshtein.distance(lesson.words, read[0].words if read else []))

        shipped = LipLayers(scorer.layers, scorer.convolutions)
        before, after = sum(errors(shipped, lesson) for lesson in lessons), 0
        for fold in range(3):
            layers = self._fit([lesson for n, lesson in enumerate(lessons) if n % 3 != fold])
            after += sum(errors(layers, lesson) for lesson in lessons[fold::3])
        words = sum(len(lesson.words) for lesson in lessons)
        return Benefit(words, round(before / words, 3), round(after / words, 3))
