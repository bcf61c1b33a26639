"""Refitting the lips, and adapting to a voice."""

import numpy as np
import pytest

from harness.corpus import entries, needs_corpus
from harness.recordings import Take, listening, media
from harness.voice_adaptation import before_and_after
from lipwise.frontends.files import FileSource
from lipwise.models.adaptation.refitting import Refitter
from lipwise.models.adaptation.voice import VOICE_SHAPE, adapted, fit_voice
from lipwise.models.profile import VOICE, Profile
from lipwise.models.scorers.lip_layers import LipLayers
from lipwise.models.scorers.rows import posteriors
from lipwise.models.stored import ModelError
from lipwise.recognizer.learning import lip_adaptation
from lipwise.recognizer.learning.adaptation_data import AdaptationData
from lipwise.recognizer.learning.enrolment import enrol_phrase
from lipwise.recognizer.learning.lip_adaptation import LipNetwork, OnlineLips
from lipwise.recognizer.recognizer import Recognizer
from tests.recognizer.test_profiles import lips
from tests.recognizer.test_recognizer import SAMPLE

UNADAPTED, NO_OFFSETS = np.zeros(VOICE_SHAPE, np.float32), np.zeros(79, np.float32)


def test_refitting_learns_a_phrase_and_keeps_its_answers_to_other_speech():
    original = LipLayers(lips().layers, lips().convolutions)
    own = LipLayers({name: w.copy() for name, w in lips().layers.items()}, lips().convolutions)
    features = np.random.default_rng(0).exponential(0.3, (60, 768)).astype(np.float32)
    states, refitter = np.repeat(np.arange(1, 25), 5), Refitter(own, original)
    for _ in range(60):
        refitter.step(features, states, NO_OFFSETS)

    def answers(layers, shown):
        return posteriors(layers.forward(shown.copy(), layers.memory())[0])

    assert (answers(own, features).argmax(axis=1) == states).mean() > 0.7
    before, after = (answers(layers, features[::-1]) for layers in (original, own))
    assert np.minimum(before, after).sum(axis=1).mean() > 0.6


def test_refitting_slows_down_after_two_minutes_of_speech(monkeypatch):
    steps, online = [], OnlineLips(LipNetwork(lips(), {}))
    monkeypatch.setattr(Refitter, "step", lambda *_: steps.append(1))
    monkeypatch.setattr(lip_adaptation, "whole_ticks", lambda _: ([], None))
    phrase = AdaptationData(["go"], np.zeros((75, 768), np.float16), np.zeros(150, int), [(5, 70)])

    def steps_in_two_minutes():
        steps.clear()
        for _ in range(40):
            online.add(phrase, 8)
            online.allow(3)
            for _ in range(10):
                online.rescore(None)
        return len(steps)

    early, late = steps_in_two_minutes(), steps_in_two_minutes()
    assert 0 < late < early / 2


@pytest.mark.parametrize("seed", range(3))
def test_a_sound_that_is_always_misheard_is_put_right_and_the_others_stay(seed):
    rng = np.random.default_rng(seed)
    said, mistaken = rng.choice(np.arange(1, 20), 2, replace=False)

    def speech():
        states, logits = rng.integers(20, size=1000), rng.normal(0, 0.7, (1000, 79))
        logits[np.arange(1000), states] += 7
        logits[states == said, mistaken] += 9
        return np.log(posteriors(logits)).astype(np.float32), states

    voice = fit_voice(*speech(), NO_OFFSETS, UNADAPTED)
    scores, states = speech()
    assert (scores.argmax(axis=1) == states)[states == said].mean() < 0.2
    right = adapted(scores, NO_OFFSETS, voice).argmax(axis=1) == states
    assert right[states == said].mean() > 0.8
    assert right[states != said].mean() > 0.98
    assert adapted(scores, NO_OFFSETS, UNADAPTED) == pytest.approx(scores, abs=1e-4)


def test_a_profiles_voice_is_used_without_a_camera_and_must_have_its_shape():
    def dispersions(**arrays):
        recognizer = Recognizer(profile=Profile(lips().fingerprint, 3, arrays))
        events = recognizer.run(FileSource(SAMPLE, video=False))
        return [event.dispersion["audio"] for event in events if event.type == "weights"]

    assert np.mean(dispersions(voice=np.eye(79))) > 1.05 * np.mean(dispersions())
    with pytest.raises(ModelError, match="another model"):
        dispersions(voice=np.eye(3))


@needs_corpus
def test_a_voice_learned_from_some_commands_makes_fewer_errors_on_the_rest():
    before, after = before_and_after("valid")
    assert after.percent < 0.8 * before.percent


@needs_corpus
def test_enrolment_stores_the_voice_and_overhearing_only_carries_it_over(tmp_path):
    clips = [Take.of(entry) for entry in entries("grid", "faces", "s05")[:6]]
    enrolling = listening(reject=True)
    for take in clips[:3]:
        enrol_phrase(enrolling, take.text, media([take]))
    enrolling.profile().save(tmp_path / "me")
    enrolled = Profile.load(tmp_path / "me")
    assert np.abs(enrolled.arrays[VOICE]).max() > 0.01
    later, stranger = listening(profile=enrolled), listening()
    for recognizer in (later, stranger):
        list(recognizer.run(media(clips[3:])))
    assert later.profile().phrases > enrolled.phrases
    assert np.array_equal(later.profile().arrays[VOICE], enrolled.arrays[VOICE])
    assert VOICE not in stranger.profile().arrays
