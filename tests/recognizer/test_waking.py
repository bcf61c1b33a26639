"""The wake stage, and streams that share their network calls."""

import numpy as np
import pytest

from harness.voices import DOOR, LIGHT, PHRASES, speech
from lipwise.frontends.audio.spectrum import LogMel
from lipwise.frontends.media import BLOCK_SECONDS, SAMPLE_RATE, AudioChunk
from lipwise.models.scorers.network import Batch, RunningNetwork
from lipwise.recognizer.engine import default_engine
from lipwise.recognizer.recognizer import Recognizer
from lipwise.recognizer.stages.blocks import Blocks
from lipwise.recognizer.stages.waking import WakeStage
from lipwise.training.noise import at_snr, coloured, speech_power


def said(text):
    return np.frombuffer(speech(text), "<i2") / np.float32(32768)


def scene(*parts, gain=1.0, seed=0):
    """Texts, and pauses in seconds, over steady noise 15 dB down."""
    sounds = [said(p) if isinstance(p, str) else np.zeros(round(p * SAMPLE_RATE)) for p in parts]
    sound = np.concatenate(sounds).astype(np.float32)
    noise = coloured(len(sound), 0.7, np.random.default_rng(seed))
    return np.float32(gain) * (sound + at_snr(noise, speech_power(said(DOOR)), 15))


def chunks(sound, size=320):
    starts = range(0, len(sound), size)
    return [AudioChunk(sound[at : at + size], SAMPLE_RATE, at / SAMPLE_RATE) for at in starts]


def events_of(sound, size=320, **changes):
    settings = default_engine().settings.changed(**changes)
    return list(Recognizer(PHRASES, settings=settings).run(chunks(sound, size)))


def of_type(events, kind):
    return [event for event in events if event.type == kind]


@pytest.fixture
def scored(monkeypatch):
    blocks, score = [], RunningNetwork.__call__
    monkeypatch.setattr(RunningNetwork, "__call__", lambda *own: blocks.append(1) or score(*own))
    return blocks


@pytest.mark.parametrize("gain", [0.0, 0.01, 1.0])
def test_the_networks_rest_in_steady_noise_at_any_level_and_weights_keep_coming(scored, gain):
    times = [weights.time for weights in of_type(events_of(scene(20, gain=gain)), "weights")]
    assert len(scored) < 0.2 * 20 / BLOCK_SECONDS
    assert np.diff(times[:-1]) == pytest.approx(BLOCK_SECONDS)
    assert times[-1] == 20


def test_steady_noise_is_not_even_turned_into_spectra(monkeypatch):
    blocks, after = [], LogMel.after
    monkeypatch.setattr(LogMel, "after", lambda *own: blocks.append(1) or after(*own))
    events_of(scene(20))
    assert len(blocks) < 0.2 * 20 / BLOCK_SECONDS


def test_a_spectrum_is_the_same_whenever_it_is_asked_for():
    sound = scene(DOOR)
    blocks = Blocks(True, None).push(AudioChunk(sound, SAMPLE_RATE, 0.0))
    in_order = list(map(LogMel(), (block.samples for block in blocks)))
    for at in np.random.default_rng(0).permutation(len(blocks)):
        assert np.array_equal(blocks[at].log_mel, in_order[at])


@pytest.mark.parametrize("changes", [{}, {"keywords": ["the door"]}, {"wake": "turn on"}])
def test_commands_after_a_rest_are_heard_as_if_there_had_been_none(monkeypatch, scored, changes):
    def heard():
        events = list(Recognizer(phrases, settings=settings).run(chunks(sound)))
        finals = [final for final in of_type(events, "final") if not final.rejected]
        spans = [word for final in finals for word in final.words] + of_type(events, "keyword")
        return [final.text for final in finals], np.array([(s.start, s.end) for s in spans])

    sound, settings = scene(5, DOOR, 6, LIGHT, 1), default_engine().settings.changed(**changes)
    phrases = ["the light"] if "wake" in changes else PHRASES
    texts, times = heard()
    with_rests = len(scored)
    monkeypatch.setattr(WakeStage, "rests", lambda *_: False)
    awake_texts, awake_times = heard()
    assert texts == awake_texts == phrases
    assert times == pytest.approx(awake_times, abs=0.07)
    assert with_rests < 0.65 * (len(scored) - with_rests)


def test_resting_does_not_depend_on_how_the_sound_is_cut():
    sound = scene(4, DOOR, 3)
    whole, cut = (of_type(events_of(sound, size), "weights") for size in (len(sound), 211))
    assert whole == cut


def test_the_snr_follows_noise_that_changes_while_nobody_speaks():
    sound = np.concatenate([scene(5, gain=0.05), scene(6), scene(8, gain=0.05)])
    snr = {round(w.time): w.snr_db for w in of_type(events_of(sound), "weights")}
    assert snr[10] < min(snr[4], snr[18]) - 12


def test_a_streams_events_do_not_depend_on_who_shares_its_batch(monkeypatch):
    sounds = [scene(DOOR, 1), scene(0.3, LIGHT, gain=0.02), scene(LIGHT, DOOR, gain=4, seed=1)]
    streams = [(Recognizer(PHRASES), chunks(sound, 1500), []) for sound in sounds]
    batch, sizes, run = Batch(), [], Batch._run
    monkeypatch.setattr(Batch, "_run", staticmethod(lambda own: sizes.append(len(own)) or run(own)))
    for turn in range(max(len(media) for _, media, _ in streams)):
        for recognizer, media, events in streams:
            events += recognizer.push(media[turn], batch) if turn < len(media) else []
        while waiting := [stream for stream in streams if stream[0].batched]:
            # One stream sometimes goes on without waiting for the others.
            for number, (recognizer, _, events) in enumerate(waiting):
                if number == (turn % 5 == 0):
                    batch.run()
                events += recognizer.resume(batch)
    assert sizes.count(3) > 10
    for sound, (recognizer, _, events) in zip(sounds, streams, strict=True):
        assert events + recognizer.flush() == events_of(sound, 1500)
