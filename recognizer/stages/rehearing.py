"""The second pass's first half: hear the utterance whole, and find its N best again."""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from lipwise.models.decoding.graph import Graph
from lipwise.models.decoding.n_best import n_best
from lipwise.models.decoding.search import Hypothesis
from lipwise.models.decoding.word_confidence import AlignedSentence, frame_features
from lipwise.models.grammar.expressions import OTHER_SPEECH
from lipwise.models.scorers.second_pass import ENCODER_SHARE, LARGE_SHARE, Encoded, mixed
from lipwise.models.stored import Floats
from lipwise.recognizer.engine import Engine
from lipwise.recognizer.stages.ranking import NBest, ranked
from lipwise.recognizer.stages.utterance import Utterance

# How many sentences are listed, and how far behind. A person's lip examples reach further down.
_LIST, _LIST_FOR_LIPS = (16, 24.0), (24, 36.0)
# So does the decoder, where the best sentence has this deficit or more.
_LONGEST_LIST, _WORST_DEFICIT = (40, 44.0), 80.0
# The window takes in the speech that adjoins the sentence, and a margin around that.
_ADJOINING_FRAMES, _MARGIN_FRAMES, _MARGIN_BEFORE_WAKE = 35, 10, 3


class _Sentences:
    """The N best, found only as far down as they are asked for."""

    def __init__(self, graph: Graph, frames: Floats, beam: float) -> None:
        # Within the window, the filler that may lead to a wake phrase is only a pause.
        self._unlisted = n_best(graph, np.column_stack([frames, frames[:, 0]]), beam)
        self._listed = list(islice(self._unlisted, 1))

    def best(self, most: int, furthest_behind: float) -> list[Hypothesis]:
        listed = self._listed
        least = listed[0].score - furthest_behind if listed else 0.0
        while 0 < len(listed) < most and listed[-1].score > least:
            if (found := next(self._unlisted, None)) is None:
                break
            listed.append(found)
        return [one for one in listed[:most] if one.score > least and OTHER_SPEECH not in one.words]


def _usual_list(utterance: Utterance) -> tuple[int, float]:
    sees = utterance.video is not None and utterance.video.present.any()
    return _LIST_FOR_LIPS if sees else _LIST


@dataclass(frozen=True)
class Rehearing:
    """The frames in `window` were `encoded`, and `sound` is their scores by all networks so far.
    `fused` is all the utterance's, with those mixed in, and `trust` is the sound's stream weight.
    """

    utterance: Utterance
    engine: Engine
    window: slice
    encoded: Encoded
    sound: Floats
    fused: Floats
    hypotheses: list[Hypothesis]
    trust: float
    _sentences: _Sentences

    def deepened(self, deficit: float) -> Rehearing:
        """With more hypotheses, the worse the best one fits: the frames may have missed words."""
        share = min(deficit / _WORST_DEFICIT, 1.0)
        most, behind = (
            usual + share * (longest - usual)
            for usual, longest in zip(_usual_list(self.utterance), _LONGEST_LIST, strict=True)
        )
        return replace(self, hypotheses=self._sentences.best(round(most), behind))

    def with_large_encoder(self) -> Rehearing | None:
        """None if no whole sentence is found."""
        utterance, engine, window = self.utterance, self.engine, self.window
        assert engine.bundle.second_pass is not None
        states = engine.bundle.second_pass.network.large_states(utterance.audio["input"][window])
        sound = mixed(self.sound, states, engine.log_priors[engine.microphone], LARGE_SHARE)
        return _searched(utterance, engine, window, self.encoded, sound, self.trust)

    def ranked(self, log_odds: Floats | None = None) -> tuple[NBest, AlignedSentence] | None:
        """With the best sentence's frame features; and that sentence with the frames around it."""
        grammar, window = self.utterance.grammar, self.window
        found = ranked(self.utterance, self.engine, self.fused, self.hypotheses, log_odds)
        if found is None:
            return None
        spans = found.alignment.spans
        # Before a wake phrase anything may be said.
        start = spans[0][0] if grammar.wake else min(window.start, spans[0][0])
        part = slice(start, max(window.stop, spans[-1][1]))
        sentence = AlignedSentence(
            found.candidates[0].words,
            self.fused[part],
            found.alignment.within(part),
            grammar.hmm_of,
            self.engine.bundle.word_penalty,
        )
        of_words = frame_features(sentence, self.trust)
        return replace(found, reheard=True, word_features=of_words), sentence


def _window(utterance: Utterance, first: NBest) -> slice:
    start, stop = first.alignment.spans[0][0], first.alignment.spans[-1][1]
    sustained = np.convolve(utterance.fused.argmax(axis=1) > 0, np.ones(5))[2:-2] > 3
    speech = np.flatnonzero(sustained).tolist()
    for frame in speech:
        stop = frame + 1 if stop <= frame < stop + _ADJOINING_FRAMES else stop
    if utterance.grammar.wake:
        return slice(max(start - _MARGIN_BEFORE_WAKE, 0), stop + _MARGIN_FRAMES)
    for frame in reversed(speech):
        start = frame if start - _ADJOINING_FRAMES < frame < start else start
    return slice(max(start - _MARGIN_FRAMES, 0), stop + _MARGIN_FRAMES)


def _searched(
    utterance: Utterance,
    engine: Engine,
    window: slice,
    encoded: Encoded,
    sound: Floats,
    trust: float,
) -> Rehearing | None:
    fused, weight = utterance.fused.copy(), utterance.weights[window, engine.microphone, None]
    fused[window] += weight * (sound - utterance.audio["scores"][window])
    sentences = _Sentences(utterance.grammar.graph, fused[window], engine.bundle.beam)
    if not (hypotheses := sentences.best(*_usual_list(utterance))):
        return None
    return Rehearing(utterance, engine, window, encoded, sound, fused, hypotheses, trust, sentences)


def rehear(utterance: Utterance, first: NBest, engine: Engine) -> Rehearing | None:
    """None if no whole sentence is found."""
    assert engine.bundle.second_pass is not None
    window = _window(utterance, first)
    encoded = engine.bundle.second_pass.network.encode(utterance.audio["input"][window])
    log_priors = engine.log_priors[engine.microphone]
    sound = mixed(utterance.audio["scores"][window], encoded.states, log_priors, ENCODER_SHARE)
    trust = float(utterance.weights[first.alignment.classes > 0, engine.microphone].mean())
    return _searched(utterance, engine, window, encoded, sound, trust)
