"""The Recognizer's mechanics, on the synthetic sample."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from functools import cache

import cv2
import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.corpus import ROOT
from harness.recordings import finals, heard
from lipwise.frontends.audio.spectrum import LogMel
from lipwise.frontends.files import FileSource, read_audio
from lipwise.frontends.media import AudioChunk, VideoFrame
from lipwise.models.bundle import Bundle
from lipwise.models.fusion.rules import SigmoidRule
from lipwise.recognizer.engine import Engine, default_engine
from lipwise.recognizer.recognizer import Recognizer

SAMPLE = ROOT / "service" / "page" / "sample.mp4"
SECONDS = 3


@cache
def sample():
    """The first command, with the noise that a real microphone and camera would add."""
    rng, sound = np.random.default_rng(0), read_audio(SAMPLE)[: SECONDS * 16_000]
    pictures = [
        replace(frame, image=cv2.add(frame.image, rng.integers(0, 4, frame.image.shape, np.uint8)))
        for frame in FileSource(SAMPLE)
        if isinstance(frame, VideoFrame) and frame.time < SECONDS
    ]
    return sound + rng.normal(0, 0.004, len(sound)).astype(np.float32), pictures


def stream(cuts=range(320, SECONDS * 16_000, 320), pictures=None, lag=0.0, clock=0.0):
    sound, own = sample()
    chunks = [
        AudioChunk(sound[start:end], 16_000, clock + start / 16_000)
        for start, end in zip([0, *cuts], [*cuts, len(sound)], strict=True)
    ]
    frames = [
        replace(frame, time=clock + frame.time) for frame in (own if pictures is None else pictures)
    ]
    return sorted(chunks + frames, key=lambda m: m.time + lag * isinstance(m, VideoFrame))


def forced(grammar="machine", engine=None, **changes):
    engine = engine or default_engine()
    return Recognizer(
        grammar, engine=engine, settings=engine.settings.changed(reject=False, **changes)
    )


def results(media):
    """Everything but when each final was decided, which is the one thing that chunks can move."""
    return [asdict(replace(e, time=0) if e.type == "final" else e) for e in forced().run(media)]


@cache
def reference():
    return results(stream())


def weights(events):
    return [event for event in events if event.type == "weights"]


@settings(max_examples=12)
@given(
    st.integers(0, 2**32 - 1),
    st.sampled_from([200, 1500, 7000]),
    st.floats(-1, 0.1),
    st.sampled_from([0, 1.7e9]),
)
def test_results_do_not_depend_on_chunking_interleaving_or_the_clock(seed, longest, lag, clock):
    cuts = np.cumsum(np.random.default_rng(seed).integers(1, longest, 2000))
    assert any(event["type"] == "final" for event in reference())
    assert results(stream(cuts[cuts < SECONDS * 16_000].tolist(), None, lag, clock)) == reference()


def test_weights_come_ten_times_a_second_and_sum_to_one():
    found = weights(forced().run(stream()))
    assert len(found) >= 10 * SECONDS
    assert found[-1].time == SECONDS
    assert all(sum(event.weights.values()) == pytest.approx(1, abs=2e-3) for event in found)
    # The last frame lies past the last picture.
    assert all(event.face and 0 < event.mouth.x < 1 for event in found[:-1])
    assert np.mean([event.weights["video"] > 0 for event in found]) > 0.5


@pytest.mark.parametrize("trouble", ["none", "stops", "late", "no face"])
def test_missing_video_has_no_weight_and_holds_audio_only_briefly(trouble):
    own, rng = sample()[1], np.random.default_rng(0)
    media = {
        "none": lambda: stream(pictures=[]),
        "stops": lambda: stream(pictures=[frame for frame in own if frame.time < 0.5]),
        "late": lambda: stream(lag=0.5),
        "no face": lambda: stream(
            pictures=[replace(f, image=rng.integers(99, 120, (90, 120), np.uint8)) for f in own]
        ),
    }[trouble]()
    recognizer, found = forced(), []
    for item in media:
        found += weights(recognizer.push(item))
        assert recognizer.time - (found[-1].time if found else 0) < (
            0.48 if recognizer.time < 1.5 or trouble == "late" else 0.19
        )
    assert all(event.weights == {"audio": 1, "video": 0} for event in found if event.time > 1)
    assert heard(forced().run(media)) == heard(forced(streams=["audio"]).run(media))


@pytest.mark.parametrize("rule", ["default", "makkook"])
def test_digital_silence_and_a_frozen_frame_give_finite_weights_and_no_command(rule):
    picture, silence = sample()[1][0].image, np.zeros(640, np.float32)
    media = [
        m
        for n in range(150)
        for m in (VideoFrame(picture, n / 25), AudioChunk(silence, 16_000, n / 25))
    ]
    events = list(Recognizer(settings=default_engine().settings.changed(fusion=rule)).run(media))
    numbers = [
        [*e.weights.values(), *e.dispersion.values(), *e.temporal.values(), e.snr_db]
        for e in weights(events)
    ]
    assert np.isfinite(numbers).all()
    assert weights(events)[-1].weights["video"] == 0
    assert finals(events) == []


def test_three_streams_run_in_any_order():
    shipped = default_engine().bundle
    audio, video = shipped.streams
    streams = [video, audio, audio.model_copy(update={"name": "second_ear"})]
    rules = {"default": SigmoidRule(slopes=np.eye(3, 6) / 4)}
    engine = Engine(bundle=Bundle(**vars(shipped) | {"streams": streams, "rules": rules}))
    events, usual = list(forced(engine=engine).run(stream())), list(forced().run(stream()))
    assert heard(events) == heard(usual)
    # After a final, each may have found another offset for the camera, which moves its steps.
    assert [e.snr_db for e in weights(events)[:15]] == [e.snr_db for e in weights(usual)[:15]]
    for event in weights(events):
        assert list(event.weights) == ["video", "audio", "second_ear"]
        assert sum(event.weights.values()) == pytest.approx(1, abs=3e-3)


def test_a_kept_input_is_the_features_of_the_same_frames():
    shipped, sound, found = default_engine().bundle, sample()[0], []
    streams = [s.model_copy(update={"keeps_input": s.medium == "audio"}) for s in shipped.streams]
    engine = Engine(bundle=shipped.model_copy(update={"streams": streams}))
    recognizer = Recognizer("machine", engine=engine, on_verdict=lambda u, _: found.append(u))
    assert heard(recognizer.run(stream())) == heard(Recognizer("machine").run(stream()))
    front_end, (utterance,) = LogMel(), found
    features = np.concatenate([front_end(block) for block in sound[:-640].reshape(-1, 1280)])
    # After a rest, the first few frames are from before it.
    first, kept = round(utterance.start * 50) + 8, utterance.audio["input"][8:]
    assert np.array_equal(kept, features[first:][: len(kept)])


def test_deferred_work_gives_the_same_events_from_another_thread():
    recognizer, events, stops = Recognizer("machine", defer=True), [], 0
    with ThreadPoolExecutor(1) as other:
        for media in [*stream(), None]:
            events += recognizer.push(media) if media else recognizer.flush()
            while recognizer.deferred:
                assert not finals(events)
                with pytest.raises(RuntimeError, match="resume"):
                    recognizer.flush()
                events, stops = events + other.submit(recognizer.resume).result(), stops + 1
    assert stops == 1
    assert events == list(Recognizer("machine").run(stream()))


@pytest.mark.parametrize(
    ("rate", "channels", "step"), [(8000, 1, 3), (44_100, 2, 2), (96_000, 6, 1)]
)
def test_other_rates_channels_and_frame_rates_give_the_same_words(rate, channels, step):
    sound, pictures = sample()
    samples = np.zeros((SECONDS * rate, channels), np.float32)
    samples[:, -1] = soxr.resample(sound, 16_000, rate)
    chunks = [
        AudioChunk(samples[at : at + 999], rate, at / rate) for at in range(0, len(samples), 999)
    ]
    events = list(forced().run(sorted(chunks + pictures[::step], key=lambda m: m.time)))
    assert heard(events) == heard(forced().run(stream()))
    assert np.mean([event.face for event in weights(events)]) > 0.9


def test_a_broken_picture_is_reported_and_the_stream_goes_on():
    jpegs = [replace(f, image=cv2.imencode(".jpg", f.image)[1].tobytes()) for f in sample()[1]]
    jpegs[21] = replace(jpegs[21], image=b"\xff\xd8 not a picture")
    events = list(forced().run(stream(pictures=jpegs)))
    assert [event.code for event in events if event.type == "error"] == ["bad_frame"]
    assert heard(events) == heard(forced().run(stream()))


@pytest.mark.parametrize(("jump", "whole"), [(3.0, False), (0.9, True), (-5.0, True)])
def test_only_a_forward_jump_of_over_a_second_cuts_speech(jump, whole):
    sound = stream(pictures=[])
    (expected,) = finals(Recognizer("machine").run(sound))
    at = expected.words[1].start + 0.05
    media = [replace(chunk, time=chunk.time + jump * (chunk.time > at)) for chunk in sound]
    found = [(final.text, final.reason) for final in finals(Recognizer("machine").run(media))]
    assert found == ([(expected.text, None)] if whole else [("", "incomplete")] * 2)


def test_muting_hides_speech_and_time_runs_on():
    recognizer = forced()
    assert recognizer.mute() == []
    muted = [event for item in stream() for event in recognizer.push(item)] + recognizer.mute(False)
    assert {event.type for event in muted} == {"weights"}
    later, alone = (
        finals(recognizer.run(stream(clock=SECONDS)))[0],
        finals(forced().run(stream()))[0],
    )
    assert later.text == alone.text
    assert later.words[0].start == pytest.approx(alone.words[0].start + SECONDS, abs=0.05)


def test_a_grammar_changed_in_mid_sentence_hears_all_of_it():
    expected = finals(forced().run(stream()))[0]
    recognizer, media = forced(["something else entirely different"]), stream()
    change = next(n for n, item in enumerate(media) if item.time > expected.words[0].end)
    early = [event for item in media[:change] for event in recognizer.push(item)]
    recognizer.set_grammar("machine")
    assert finals(early + list(recognizer.run(media[change:])))[0].text == expected.text


def test_speech_after_a_long_silence_is_heard_whole():
    hush = np.random.default_rng(0).normal(0, 1e-4, 20 * 16_000).astype(np.float32)
    sound = read_audio(SAMPLE)[: SECONDS * 16_000]
    alone = finals(forced().run([AudioChunk(sound, 16_000, 0)]))[0]
    later = finals(forced().run([AudioChunk(np.concatenate([hush, sound]), 16_000, 0)]))[0]
    assert later.text == alone.text
    assert later.words[0].start == pytest.approx(alone.words[0].start + 20, abs=0.07)


def test_pictures_alone_drive_the_clock_when_only_video_is_asked_for():
    found = weights(forced(streams=["video"]).run(sample()[1]))
    assert found[-1].time == pytest.approx(SECONDS, abs=0.1)
    assert all(event.weights["audio"] == 0 for event in found)
    # Until the mouth moves, the face may be taken for a photograph.
    assert all(event.weights["video"] == 1 for event in found[:-1] if event.time > 1.5)
