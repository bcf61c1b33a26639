"""Adapt the lip network's last layers to one face: all at once, or step by step in mid-stream."""

from collections.abc import Mapping, Sequence

import numpy as np

from lipwise.frontends.media import Seconds
from lipwise.models.adaptation.examples import MARGIN, REST, Example
from lipwise.models.adaptation.refitting import Refitter
from lipwise.models.scorers.lip_layers import LipLayers, StreamingLayers, log_posteriors
from lipwise.models.scorers.network import NetworkScorer
from lipwise.models.scorers.rows import Rows
from lipwise.models.stored import Floats
from lipwise.recognizer.engine import Engine
from lipwise.recognizer.learning.adaptation_data import AdaptationData, rarity, whole_ticks

_EPOCHS, _MOST_STEPS = 12, 300
# A stream refits on the last two minutes of speech.
_REHEARSED_TICKS = 3000
# What bounds its cost: the ticks that it may refit on in a second of its time, and may save up.
# Once it has had those two minutes, little is left to learn.
_TICKS_PER_SECOND, _LATE_TICKS_PER_SECOND, _MOST_SAVED_TICKS = 45, 20, 3000


def trained_words(engine: Engine) -> set[str]:
    """Those that the lip network was trained on."""
    return set(getattr(engine.bundle.rules[engine.bundle.rule], "vocabulary", ()))


class LipNetwork:
    """The lip network that adaptation starts from: the bundle's, plus a profile's `changes`."""

    def __init__(self, scorer: NetworkScorer, changes: Mapping[str, np.ndarray]) -> None:
        self.scorer = scorer
        self._changes = {name: changes[name] for name in scorer.layers if name in changes}

    @property
    def is_adapted(self) -> bool:
        return bool(self._changes)

    def layers(self) -> LipLayers:
        """A copy, which may be refitted."""
        own = {
            name: layer + self._changes.get(name, np.float32(0))
            for name, layer in self.scorer.layers.items()
        }
        return LipLayers(own, self.scorer.convolutions)

    def changes(self, layers: LipLayers) -> dict[str, Floats]:
        return {name: layers.weights[name] - self.scorer.layers[name] for name in layers.refitted}

    def scores(self, layers: LipLayers, features: Floats, memory: list[Floats]) -> Floats:
        return log_posteriors(layers.forward(features, memory)[0]) - self.scorer.log_priors

    def embed(self, features: np.ndarray) -> Floats:
        """By the bundle's own layers, so that examples stay comparable as refitting goes on."""
        layers = LipLayers(self.scorer.layers, self.scorer.convolutions)
        return layers.embed(features.astype(np.float32, copy=False))

    def examples(self, phrase: AdaptationData) -> list[Example]:
        """One of each word, and one of the mouth at rest around them."""
        ticks = self.embed(phrase.features)

        def cut(word: str, places: Sequence[int]) -> Example:
            return Example.of(word, ticks.take(places, axis=0, mode="clip"))

        words = [
            cut(word, range(start - MARGIN, max(end, start + 1) + MARGIN))
            for word, (start, end) in zip(phrase.words, phrase.spans, strict=True)
        ]
        return [*words, cut(REST, [phrase.spans[0][0] - MARGIN, phrase.spans[-1][1] + MARGIN - 1])]

    def fit(self, phrases: Sequence[AdaptationData]) -> LipLayers:
        layers, rng = self.layers(), np.random.default_rng(0)
        refitter, offsets = Refitter(layers, self.layers()), rarity(phrases, self.scorer.log_priors)
        for _ in range(min(_EPOCHS, max(_MOST_STEPS // len(phrases), 1))):
            for index in rng.permutation(len(phrases)):
                _step(refitter, phrases[index], offsets)
        return layers


def _step(refitter: Refitter, phrase: AdaptationData, offsets: Floats) -> None:
    refitter.step(phrase.features.astype(np.float32), phrase.states, offsets)


def latest(phrases: Sequence[AdaptationData], most_ticks: int) -> list[AdaptationData]:
    ticks = np.cumsum([len(phrase.features) for phrase in reversed(phrases)])
    return list(phrases[int((ticks > most_ticks).sum()) :])


class OnlineLips:
    """Scores a stream's lips, and refits at most a step for each block, so no event waits long."""

    def __init__(self, network: LipNetwork) -> None:
        self.layers = network.layers() if network.is_adapted else None
        self._network = network
        self._phrases: list[AdaptationData] = []
        self._memory = self.layers.memory() if self.layers else []
        self._streaming: StreamingLayers | None = None
        self._refitter: Refitter | None = None
        self._rng = np.random.default_rng(0)
        self._owed = self._allowed_ticks = 0.0
        self._shown_ticks = 0

    def allow(self, seconds: Seconds) -> None:
        """So much of the stream's time has passed."""
        is_late = self._shown_ticks > _REHEARSED_TICKS
        pace = _LATE_TICKS_PER_SECOND if is_late else _TICKS_PER_SECOND
        self._allowed_ticks = min(self._allowed_ticks + seconds * pace, _MOST_SAVED_TICKS)

    def add(self, phrase: AdaptationData, steps: float) -> None:
        self._phrases = latest([*self._phrases, phrase], _REHEARSED_TICKS)
        self._shown_ticks += len(phrase.features)
        self._owed = min(self._owed + steps, _MOST_STEPS)

    @property
    def _may_refit(self) -> bool:
        # One phrase alone would only mislead.
        return self._owed >= 1 and self._allowed_ticks > 0 and len(self._phrases) > 1

    def rescore(self, video: Rows) -> None:
        if self._may_refit:
            self._refit()
            # Quantising takes time too, so a run of steps is taken up at its end.
            self._streaming = self._streaming if self._may_refit else None
        if self.layers is not None:
            ticks, features = whole_ticks(video)
            if len(ticks):
                if self._streaming is None:
                    convolutions = self._network.scorer.convolutions
                    self._streaming = StreamingLayers(self.layers.weights, convolutions)
                scores = self._network.scores(self._streaming, features, self._memory)
                video["scores"][ticks.ravel()] = scores

    def _refit(self) -> None:
        if self.layers is None:
            self.layers = self._network.layers()
            self._memory = self.layers.memory()
        self._refitter = self._refitter or Refitter(self.layers, self._network.layers())
        self._owed -= 1
        newest = int(self._owed) % 3 == 0
        phrase = self._phrases[-1 if newest else self._rng.integers(len(self._phrases))]
        self._allowed_ticks -= len(phrase.features)
        _step(self._refitter, phrase, rarity(self._phrases, self._network.scorer.log_priors))
