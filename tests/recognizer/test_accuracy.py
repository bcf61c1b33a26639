"""What the shipped model must do on real recordings."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

from harness.corpus import entries, needs_corpus
from harness.recordings import Take, finals, heard, listening, media, separately
from harness.servers import of_type, packet, rest, send
from harness.voices import JPEG, PCM, pcm
from lipwise.frontends.files import FileSource, read_audio
from lipwise.frontends.media import AudioChunk, VideoFrame
from lipwise.frontends.video.mouth import MouthTracker
from lipwise.recognizer.learning.enrolment import enrol_phrase
from lipwise.recognizer.recognizer import Recognizer
from lipwise.training.evaluation.statistics import word_errors
from lipwise.training.noise import speech_power

pytestmark = needs_corpus


take_of = cache(Take.of)


def takes(speaker, split="test", count=20, first=0):
    return list(map(take_of, entries("grid", split, speaker)[first : first + count]))


def over_the_socket(server, streams_of_takes, **start):
    """The word error rate in percent, and the mean audio weight during the words."""
    errors, weights = 0, []
    for joined in streams_of_takes:
        with server.stream(grammar="grid", reject=False, **start) as socket:
            for item in media(joined):
                if isinstance(item, AudioChunk):
                    socket.send(packet(PCM, item.time, pcm(item.samples)))
                else:
                    socket.send(
                        packet(JPEG, item.time, cv2.imencode(".jpg", item.image)[1].tobytes())
                    )
            send(socket, "stop")
            events = rest(socket)
        words = [word for final in of_type(events, "final") for word in final["words"]]
        errors += word_errors(" ".join(t.text for t in joined), " ".join(w["word"] for w in words))
        weights += [
            event["weights"]["audio"]
            for event in of_type(events, "weights")
            if any(word["start"] < event["time"] <= word["end"] for word in words)
        ]
    return 100 * errors / (6 * sum(map(len, streams_of_takes))), np.mean(weights)


@pytest.mark.parametrize(("per_stream", "first", "count"), [(1, 0, 20), (20, 20, 40)])
def test_the_camera_halves_the_errors_in_babble_over_the_websocket(
    server, per_stream, first, count
):
    def streams(clips):
        return [clips[at : at + per_stream] for at in range(0, len(clips), per_stream)]

    clean = takes("s01", count=count, first=first)
    noisy = [take.in_babble(-6) for take in clean[:10]]
    clean_wer, clean_weight = over_the_socket(server, streams(clean))
    fused_wer, noisy_weight = over_the_socket(server, streams(noisy))
    audio_wer, _ = over_the_socket(server, streams(noisy), streams=["audio"])
    assert clean_wer <= 5
    assert fused_wer <= audio_wer / 2
    assert noisy_weight < clean_weight - 0.05


def test_commands_are_accepted_and_talk_is_not():
    commands = entries("commands", "test")[8::16]
    said = [heard(Recognizer("commands").run(FileSource(entry.path))) for entry in commands]
    assert np.mean([text == entry.text for text, entry in zip(said, commands, strict=True)]) >= 0.85
    talk = entries("librispeech", "test")[::10]
    assert sum(bool(heard(Recognizer("commands").run(FileSource(e.path)))) for e in talk) <= 1


def test_commands_in_a_row_are_accepted_as_often_as_alone():
    commands = entries("commands", "test")[::16]
    sounds = [read_audio(entry.path) for entry in commands]
    sounds = [np.pad(s * np.float32(0.05 / speech_power(s) ** 0.5), (0, 8000)) for s in sounds]

    def accepted(sound):
        return heard(Recognizer("commands").run([AudioChunk(sound, 16_000, 0)])).split()

    alone = list(map(accepted, sounds))
    assert np.mean([own == [e.text] for own, e in zip(alone, commands, strict=True)]) >= 0.85
    assert len(accepted(np.concatenate(sounds))) >= 0.8 * sum(map(len, alone))


def test_enrolment_teaches_a_new_face():
    recognizer = listening(reject=True, learn=False)
    assert all(enrol_phrase(recognizer, t.text, media([t])).accepted for t in takes("s04", "enrol"))
    before = separately(takes("s04"), streams=["video"])
    after = separately(takes("s04"), streams=["video"], profile=recognizer.profile())
    assert after.percent < 0.85 * before.percent


def test_clean_speech_teaches_the_lips_but_another_voice_or_person_does_not():
    def phrases_learned(clips):
        recognizer = listening()
        list(recognizer.run(media(clips)))
        return recognizer.profile().phrases if recognizer.profile() else 0

    own, strangers = takes("s05", "faces", 6), takes("s01", "valid", 6)
    assert phrases_learned(own) >= 4
    assert (
        phrases_learned([s.showing(t.pictures) for s, t in zip(strangers, own, strict=True)]) == 0
    )
    assert phrases_learned([take.in_babble(-6) for take in own]) == 0
    assert phrases_learned(own + strangers) == phrases_learned(own)


def test_enrolment_refuses_the_wrong_phrase_noise_and_no_face():
    take, recognizer = takes("s05", "faces", 1)[0], listening(reject=True)
    wrong = enrol_phrase(recognizer, "place white with q zero soon", media([take]))
    noisy = enrol_phrase(recognizer, take.text, media([take.in_babble(3)]))
    dark = enrol_phrase(recognizer, take.text, media([take.showing([take.pictures[0] * 0])]))
    assert [wrong.reason, noisy.reason, dark.reason] == ["no_match", "too_noisy", "no_face"]
    assert recognizer.profile() is None


def test_a_voice_over_a_still_face_and_a_silent_mouth_give_no_command():
    clips = takes("s01", "valid", 10)
    reasons = [finals(listening(reject=True).run(media([t.still()])))[0].reason for t in clips]
    assert reasons.count("still_face") >= 9
    for take in clips:
        hush = np.random.default_rng(0).normal(0, 1e-3, len(take.samples)).astype(np.float32)
        assert heard(listening(reject=True).run(media([replace(take, samples=hush)]))) == ""


@pytest.mark.parametrize("opening", [1500, 3000])
def test_a_mouth_that_moves_in_a_rooms_own_faint_noise_gives_no_command(opening):
    mouthed = [
        replace(take, samples=np.resize(take.samples[:opening], len(take.samples)))
        for take in takes("s01", "valid", 30)
    ]
    assert not any(heard(listening(reject=True).run(media([take]))) for take in mouthed)


def test_in_loud_noise_a_sentence_is_not_accepted_for_being_nearly_right():
    noisy = [take.in_babble(0) for take in takes("s01", "valid", 30)]
    accepted = [(heard(listening(reject=True).run(media([take]))), take.text) for take in noisy]
    assert sum(text == said for text, said in accepted) >= 10
    assert sum(text not in ("", said) for text, said in accepted) <= 1


@pytest.mark.parametrize("late", [-0.28, 0.0, 0.2])
def test_the_offset_between_camera_and_microphone_is_found(late):
    events = listening().run(media(takes("s01", "valid", 4), video_late=late))
    offsets = [event.video_offset for event in events if event.type == "weights"]
    assert offsets[-1] == pytest.approx(late, abs=0.041)


def tracked(pictures):
    tracker = MouthTracker()
    return [tracker(VideoFrame(np.ascontiguousarray(p), n / 25)) for n, p in enumerate(pictures)]


@pytest.mark.parametrize(
    "change",
    [
        lambda picture: np.rot90(picture),
        lambda picture: np.rot90(picture, 2),
        lambda picture: picture // 8,
        lambda picture: cv2.resize(picture, None, fx=3.75, fy=3.75),
        lambda picture: np.pad(picture, ((216, 216), (460, 460)), "edge"),
    ],
    ids=["sideways", "upside down", "dim", "1080 lines", "far away"],
)
def test_the_same_mouth_is_cut_from_an_awkward_picture(change):
    pictures = takes("s01", "valid", 1)[0].pictures
    usual, changed = tracked(pictures)[50], tracked(map(change, pictures))[50]
    assert np.corrcoef(usual.patch.ravel(), changed.patch.ravel())[0, 1] > 0.85


def test_the_tracker_stays_on_its_face_when_another_enters_and_moves_on_when_it_leaves():
    first, second = takes("s01", "valid", 1)[0].pictures, takes("s05", "faces", 1)[0].pictures
    pairs = list(zip(first, second, strict=True))
    blank = np.full_like(first[0], 90)
    scenes = [(a, blank) for a, _ in pairs[:25]] + pairs[25:] + [(blank, b) for _, b in pairs]
    mouths = tracked(map(np.hstack, scenes))
    assert all(mouth.box[0] < 0.5 and mouth.person == 0 for mouth in mouths[:75])
    assert mouths[-1].box[0] > 0.5
    assert mouths[-1].person == 1


def test_a_cover_that_arrives_in_mid_stream_is_noticed_at_once():
    take = takes("s01", "valid", 1)[0]
    hidden = [np.vstack([p[:185], np.full_like(p[185:], 200)]) for p in take.pictures]
    events = listening().run(media([take.showing(take.pictures[:25] + hidden[25:])]))
    later = [e.weights["video"] for e in events if e.type == "weights" and 1.3 < e.time < 2.8]
    assert later
    assert max(later) == 0
