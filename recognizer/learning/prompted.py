"""The phrases of an enrolment, and the profile that is fitted to them."""

from dataclasses import replace

import numpy as np

from lipwise.configs.settings import RecognizerSettings
from lipwise.models.adaptation.examples import with_examples
from lipwise.models.adaptation.ownership import SAME_PERSON
from lipwise.models.profile import VOICE, Profile, rounded
from lipwise.models.scorers.network import NetworkScorer
from lipwise.models.stored import Floats
from lipwise.recognizer.learning.adaptation_data import AdaptationData, Speech, voice_of
from lipwise.recognizer.learning.lip_adaptation import LipNetwork, latest
from lipwise.recognizer.learning.speaker import Speaker

# The networks are fitted to the last eight minutes of speech, and the last hundred phrases.
_MOST_TICKS, _MOST_SPEECH = 12_000, 100
_WORDS_IN_A_BREATH, _READING_PAUSE, _SECONDS_PER_WORD = 8, 2.5, 2.5


def for_reading(settings: RecognizerSettings, prompt: list[str]) -> RecognizerSettings:
    """A long prompt, such as a list of words, is read with pauses."""
    if len(prompt) <= _WORDS_IN_A_BREATH:
        return settings
    longest = max(settings.longest_utterance, min(_SECONDS_PER_WORD * len(prompt), 120.0))
    pause = max(settings.pause_incomplete, _READING_PAUSE)
    return settings.model_copy(update={"pause_incomplete": pause, "longest_utterance": longest})


class Enrolment:
    """It goes on from `start`. `speaker` applies it to the stream, before any profile is fitted."""

    def __init__(self, scorer: NetworkScorer, start: Profile | None, voice_priors: Floats) -> None:
        self.speaker = Speaker(scorer, start)
        self.count = 0
        self.lip_phrases: list[AdaptationData] = []
        self._scorer, self._voice_priors = scorer, voice_priors
        self._speech: list[Speech] = []
        self._alone = Profile(scorer.fingerprint, 0, {})
        self._fits: dict[bool, Profile] = {}

    def add(self, speech: Speech, lips: list[AdaptationData], signature: np.ndarray | None) -> None:
        self.count, self._fits = self.count + 1, {}
        self._speech = [*self._speech, speech][-_MOST_SPEECH:]
        self.lip_phrases = latest([*self.lip_phrases, *lips], _MOST_TICKS)
        alone, earlier = self._alone, set(self.speaker.known.examples)
        if lips:
            self.speaker.learn(lips, signature)
            self.speaker.settle()
            # The user is waiting for it to help.
            self.speaker.lips.allow(np.inf)
        new = (example for example in self.speaker.known.examples if example not in earlier)
        self._alone = replace(
            alone,
            phrases=self.count,
            unseen_phrases=alone.unseen_phrases + (not lips),
            examples=with_examples(alone.examples, new),
            owner=alone.owner.seen_as(signature),
        )

    def profile(self, continued: bool) -> Profile:
        """Unless it is `continued`, another person's enrolment holds nothing of `start`."""
        start = self.speaker.start
        continued |= any(start.owner.likeness(x) >= SAME_PERSON for x in self._alone.owner.looks)
        if continued not in self._fits:
            self._fits[continued] = self._fit(start if continued else Profile(start.network, 0, {}))
        return self._fits[continued]

    def _fit(self, start: Profile) -> Profile:
        network, alone, owner = LipNetwork(self._scorer, start.arrays), self._alone, start.owner
        voice = start.arrays[VOICE].astype(np.float32) if VOICE in start.arrays else None
        changes = network.changes(network.fit(self.lip_phrases)) if self.lip_phrases else {}
        changes[VOICE] = voice_of(self._speech, self._voice_priors, voice)
        for look in alone.owner.looks:
            owner = owner.seen_as(look)
        return Profile(
            start.network,
            start.phrases + alone.phrases,
            start.arrays | rounded(changes),
            with_examples(start.examples, alone.examples),
            owner,
            start.unseen_phrases + alone.unseen_phrases,
        )
