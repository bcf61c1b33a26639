"""Keywords: weigh what the spotter finds, by the first pass and then by the second."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lipwise.frontends.audio.spectrum import LogMel
from lipwise.frontends.media import BLOCK_FRAMES, FRAME_RATE, Seconds
from lipwise.models.decoding.alignment import align
from lipwise.models.decoding.word_confidence import Spelled, rival_word, spell
from lipwise.models.grammar.expressions import GrammarError
from lipwise.models.grammar.text_normalisation import spoken_words
from lipwise.models.scorers.rows import StreamRows
from lipwise.models.scorers.second_pass import (
    ENCODER_SHARE,
    LARGE_SHARE,
    Encoded,
    PieceScores,
    mixed,
)
from lipwise.models.stored import Floats
from lipwise.recognizer.compiler import CompiledGrammar
from lipwise.recognizer.engine import Engine
from lipwise.recognizer.events import Keyword
from lipwise.recognizer.stages.filler import filler
from lipwise.recognizer.stages.fusion import Step
from lipwise.recognizer.stages.spotting import Spot, Spotter

# Two deficits are means over the frames and over the states; a near miss shows in the worst one. A
# decoder is a language model too, so beside its score for a phrase stands the one that it gives
# with nothing to hear.
FIRST_FEATURES = ("bias", "log_states", "pause_before", "clarity", "deficit", "states_deficit")
# The encoders hear this much before a phrase, and a pause is looked for in the last of it.
_CONTEXT_FRAMES, _BEFORE_FRAMES = 45, 15
_PRIOR_FRAMES = 40
_HOPELESS_LEAD, _HOPELESS_GAIN = -6.0, -30.0
# The decoder hears this much before the phrase, and more of a pause.
_MARGIN_FRAMES, _PAUSE_FRAMES = 3, 10
# One frame may be misheard altogether.
_WORST_DEFICIT, _WORST_FRAMES = 5.0, 3


@dataclass(frozen=True)
class Sighting:
    """`text` may have been said in `span` of the frames of `steps`, whose scores are `fused`."""

    text: str
    words: list[str]
    steps: list[Step]
    fused: Floats
    span: slice
    features: Floats

    def time(self, frame: int) -> Seconds:
        return round(self.steps[-1].rows.end - (len(self.fused) - frame) / FRAME_RATE, 3)


def _chance(features: Floats, weights: Sequence[float]) -> float:
    return float(0.5 + 0.5 * np.tanh(features @ np.array(weights) / 2))


def _decoded(scored: PieceScores) -> float:
    """Without the sentence's end, for talk may go on."""
    return float(scored.log_probabilities[:-1].sum())


def _pause_share(outwards: Floats) -> float:
    """Of the frames on one side of a phrase, beyond its margin."""
    beyond = outwards[_MARGIN_FRAMES:]
    return float((beyond.argmax(axis=1) == 0).mean()) if len(beyond) else 1.0


def _margin(outwards: Floats) -> int:
    is_speech = outwards[_MARGIN_FRAMES:_PAUSE_FRAMES].argmax(axis=1) > 0
    return min(_MARGIN_FRAMES + int(np.append(is_speech, True).argmax()), len(outwards))


class Keywords:
    """`grammar` only says how words are pronounced."""

    def __init__(self, texts: Sequence[str], engine: Engine, grammar: CompiledGrammar) -> None:
        self._engine, self._grammar, self._tuning = engine, grammar, engine.bundle.tuning.keywords
        spoken = {tuple(_spoken(text)): text for text in reversed(texts)}
        self._phrases = [(text, list(words)) for words, text in spoken.items()]
        self._spotter = Spotter(list(spoken), grammar.hmm_of, self._tuning.filler_cost)
        frames = self._spotter.longest_frames + _CONTEXT_FRAMES
        self._steps: deque[Step] = deque(maxlen=frames // BLOCK_FRAMES + 4)
        self._priors: dict[str, float] = {}
        self._reported: dict[str, Seconds] = {}

    def __call__(self, step: Step) -> list[Sighting]:
        """Those that ended just now, and are worth a second pass."""
        self._steps.append(step)
        return self._likely(self._spotter(step.fused))

    def end(self) -> list[Sighting]:
        """The sound stops here, and what comes next does not go on from it."""
        sightings = self._likely(self._spotter.end())
        self._steps.clear()
        return sightings

    def _likely(self, spots: list[Spot]) -> list[Sighting]:
        sightings = filter(None, map(self._sighting, spots))
        return [one for one in sightings if self.first_chance(one) >= self._tuning.hopeless]

    def _sighting(self, spot: Spot) -> Sighting | None:
        (text, words), steps = self._phrases[spot.number], list(self._steps)
        steps = steps[-((spot.began + _CONTEXT_FRAMES) // BLOCK_FRAMES + 2) :]
        fused = np.concatenate([step.fused for step in steps])
        span = slice(max(len(fused) - spot.began, 0), len(fused) - spot.ended)
        if (fit := self._fit(words, fused[span])) is None:
            return None
        states, *deficits, _ = fit
        pause = _pause_share(fused[: span.start][::-1][:_BEFORE_FRAMES])
        clarity = fused[span].max(axis=1).mean()
        features = np.array([1, np.log(states), pause, clarity, *deficits], np.float32)
        return Sighting(text, words, steps, fused, span, features)

    def _fit(self, words: list[str], scores: Floats) -> list[float] | None:
        """How many states the words pass through, and then their three deficits."""
        if (aligned := align(words, scores, self._grammar.hmm_of)) is None:
            return None
        deficits = np.minimum(aligned.deficits(scores), _WORST_DEFICIT)
        firsts = np.flatnonzero(np.diff(aligned.classes, prepend=-1))
        states = np.add.reduceat(deficits, firsts) / np.diff(firsts, append=len(deficits))
        worst = np.log1p(np.convolve(aligned.deficits(scores), np.ones(_WORST_FRAMES)).max())
        return [len(states), *map(float, (deficits.mean(), states.mean(), worst))]

    def first_chance(self, sighting: Sighting) -> float:
        return _chance(sighting.features, self._tuning.first_weights)

    def second_features(self, sighting: Sighting) -> Floats | None:
        """None if the bundle has no second pass, or there is no sound."""
        engine, span = self._engine, sighting.span
        audio = StreamRows.joined([step.rows for step in sighting.steps]).audio
        if engine.bundle.second_pass is None or not audio.present.any():
            return None
        network, fused = engine.bundle.second_pass.network, sighting.fused
        whole, large = network.encode(audio["input"]), network.large_states(audio["input"])
        # The decoder must begin at the phrase. Only what follows tells "remainder" from "remained".
        start = span.start - _margin(fused[: span.start][::-1])
        encoded = Encoded(whole.hidden[:, start:], whole.states[start:])
        log_priors = engine.log_priors[engine.microphone]
        scores = mixed(fused[start:], encoded.states, log_priors, ENCODER_SHARE)
        scores = mixed(scores, large[start:], log_priors, LARGE_SHARE)
        fit = self._fit(sighting.words, scores[span.start - start : span.stop - start])
        assert fit is not None
        (spelled,) = spell([sighting.words], network.pieces, self._grammar.pronunciations)
        (heard,) = network.score(encoded, [spelled.pieces])
        if (prior := self._priors.get(sighting.text)) is None:
            nothing = network.encode(np.zeros((_PRIOR_FRAMES, LogMel.size), np.float32))
            prior = self._priors[sighting.text] = _decoded(
                *network.score(nothing, [spelled.pieces])
            )
        lead = np.arcsinh(heard.leads[:-1].max() / 2)
        gain = np.arcsinh(self._rivals_gain(spelled, heard, scores, network.pieces.texts) / 4)
        added = _decoded(heard), prior, lead, gain, _pause_share(fused[span.stop :])
        return np.array([*sighting.features[:-2], *fit[1:], *added], np.float32)

    def _rivals_gain(
        self, spelled: Spelled, heard: PieceScores, scores: Floats, texts: list[str]
    ) -> float:
        """How much better the frames fit a word that the decoder might rather have heard."""
        words, amid_talk = spelled.words, scores.copy()
        amid_talk[:, 0] = filler(scores, self._engine.bundle)

        def fit(phrase: list[str]) -> float:
            aligned = align(phrase, amid_talk, self._grammar.hmm_of)
            return aligned.fit(amid_talk) if aligned else -np.inf

        places = np.flatnonzero(heard.leads[:-1] > _HOPELESS_LEAD).tolist()
        rivals = {rival_word(spelled, place, heard.rivals[place], texts) for place in places}
        fits = [fit([*words[:at], word, *words[at + 1 :]]) for at, word in rivals if word]
        return max(max(fits, default=-np.inf) - fit(words), _HOPELESS_GAIN)

    def verify(self, sighting: Sighting, sensitivity: float) -> Keyword | None:
        """This is the slow part."""
        start, end = sighting.time(sighting.span.start), sighting.time(sighting.span.stop)
        if (start + end) / 2 < self._reported.get(sighting.text, -np.inf):
            return None
        features = self.second_features(sighting)
        if features is None:
            chance = self.first_chance(sighting)
        else:
            chance = _chance(features, self._tuning.second_weights)
        if chance <= 1 - sensitivity:
            return None
        self._reported[sighting.text] = end
        return Keyword(sighting.text, round(chance, 4), start, end)


def _spoken(text: str) -> list[str]:
    try:
        words = spoken_words(text)
    except ValueError as error:
        raise GrammarError(f"keyword: {error}") from error
    if not words:
        raise GrammarError("a keyword has no word in it")
    return words
