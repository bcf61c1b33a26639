"""Choosing among faces, photographs, repeated pictures, and cameras that see only the mouth."""

import subprocess
import sys
from functools import cache

import cv2
import numpy as np
import pytest

from harness.corpus import entries, needs_corpus
from harness.recordings import Take, finals, listening, media
from lipwise.frontends.media import VideoFrame
from lipwise.frontends.video.active_speaker import ActiveSpeakerTracker
from lipwise.frontends.video.close_up import CloseUpTracker
from lipwise.frontends.video.mouth import MESH_INTERVAL, MouthTracker
from lipwise.frontends.video.repeats import Repeats
from lipwise.service.workers.warmup import drawn_face


@cache
def take(speaker, number=0):
    return Take.of(entries("grid", "valid" if speaker == "s01" else "faces", speaker)[number])


def followed(tracker, pictures):
    return [tracker(VideoFrame(np.ascontiguousarray(p), n / 25)) for n, p in enumerate(pictures)]


def grainy(picture, count, spread=2):
    rng = np.random.default_rng(0)
    return [np.uint8(rng.normal(picture, spread).clip(0, 255)) for _ in range(count)]


def kept(pictures):
    repeats = Repeats()
    return [n for n, p in enumerate(pictures) if not repeats.is_padding(VideoFrame(p, n / 25))]


@pytest.mark.parametrize("form", ["exact", "coded", "jpeg"])
def test_pictures_that_only_pad_the_frame_rate_are_dropped(form):
    distinct = grainy(drawn_face(0), 6, spread=4)
    pictures = [distinct[n // 5].copy() for n in range(30)]
    for number, picture in enumerate(pictures):
        picture[number * 7, :50] ^= form == "coded"
    if form == "jpeg":
        pictures = [cv2.imencode(".jpg", picture)[1].tobytes() for picture in pictures]
    assert kept(pictures) == [0, 1, 2, 3, 4, 5, 10, 15, 20, 25]


@pytest.mark.parametrize("dimmed", [1, 8])
def test_a_live_camera_loses_no_picture_and_a_frozen_one_is_noticed(dimmed):
    live = [picture // dimmed for picture in grainy(drawn_face(0), 20)]
    assert kept(live + live[-1:] * 10) == list(range(30))
    repeats = Repeats()
    for number, picture in enumerate(live + live[-1:] * 10):
        repeats.is_padding(VideoFrame(picture, number / 25))
        assert repeats.is_frozen == (number > 25)


def test_a_photograph_is_no_evidence_until_it_turns_out_to_be_a_face():
    pictures = grainy(drawn_face(0), 30) + [drawn_face(n) for n in (2, 4, 6, 8, 6, 4)]
    mouths = followed(ActiveSpeakerTracker(MESH_INTERVAL, True), pictures)
    assert all(mouth.frozen for mouth in mouths[17:30])
    assert not mouths[-1].frozen


@needs_corpus
def test_the_camera_goes_to_whoever_speaks_and_comes_back():
    left, right = take("s01"), take("s20")
    scenes = [(left, right.still()), (left.still(), right), (left, right.still())]
    pictures = [np.hstack(x) for a, b in scenes for x in zip(a.pictures, b.pictures, strict=True)]
    mouths = followed(ActiveSpeakerTracker(MESH_INTERVAL, True), pictures)
    first, second, third = ([mouths[75 * n + at] for at in range(46, 56)] for n in range(3))
    assert all(mouth.box[0] < 0.5 for mouth in first + third)
    assert all(mouth.box[0] > 0.5 for mouth in second)
    assert first[0].person == third[0].person != second[0].person


@needs_corpus
def test_a_neighbour_who_never_stops_talking_does_not_hold_the_camera():
    user, talk = take("s01"), take("s05").pictures[20:45]
    own = user.still().pictures * 2 + user.pictures
    pictures = [np.hstack([p, (talk + talk[::-1])[n % 50]]) for n, p in enumerate(own)]
    mouths = followed(ActiveSpeakerTracker(MESH_INTERVAL, True), pictures)
    assert mouths[140].box[0] > 0.5 > mouths[200].box[0]


@needs_corpus
@pytest.mark.parametrize("scene", ["photograph first", "only a photograph", "repeated pictures"])
def test_a_command_is_not_refused_for_a_still_face_when_there_is_none(scene):
    own, photograph = take("s05"), grainy(take("s01").pictures[3], 8)
    blank = np.full_like(photograph[0], 128)
    beside = [np.hstack([photograph[n % 8], p]) for n, p in enumerate(own.pictures)]
    pictures = {
        "photograph first": [np.hstack([p, blank]) for p in photograph] + beside[8:],
        "only a photograph": photograph,
        "repeated pictures": [own.pictures[n // 5 * 5] for n in range(75)],
    }[scene]
    events = list(listening(reject=True).run(media([own.showing(pictures)])))
    [final] = finals(events)
    assert final.reason != "still_face"
    assert final.alternatives[0].text == own.text
    speaking = next(e for e in events if e.type == "weights" and e.time > 1.5)
    assert (speaking.weights["video"] > 0) == (scene != "only a photograph")


@needs_corpus
@pytest.mark.parametrize(("across", "down"), [(0.0, 0.0), (0.12, -0.08)])
def test_a_close_up_gives_the_mouth_that_the_whole_face_does(across, down):
    pictures = take("s05").pictures
    usual = followed(MouthTracker(), pictures)
    (height, width), (x, y, unit, _) = pictures[0].shape, usual[0].box
    centre = width * (x + across * unit), height * y + down * unit * width
    size = round(1.2 * unit * width), round(0.9 * unit * width)
    close = [cv2.resize(cv2.getRectSubPix(p, size, centre), (640, 480)) for p in pictures]
    patches = (
        mouths[50].patch[20:60, 20:76] for mouths in (usual, followed(CloseUpTracker(), close))
    )
    assert np.corrcoef([patch.ravel() for patch in patches])[0, 1] > 0.7


def test_a_close_up_catches_up_with_a_shift_before_the_next_word():
    mouth = np.full((120, 160), 190, np.uint8)
    cv2.ellipse(mouth, (72, 60), (40, 4), 0, 0, 360, (40,), cv2.FILLED)
    mouths = followed(CloseUpTracker(), [mouth] * 75 + [np.roll(mouth, 16, axis=1)] * 25)
    assert mouths[-1].box[0] - mouths[74].box[0] > 0.7 * 16 / 160


@pytest.mark.parametrize("shape", [(120, 160), (1, 1), (400, 3), (2, 900)])
def test_a_close_up_of_nothing_has_no_mouth(shape):
    assert followed(CloseUpTracker(), grainy(np.full(shape, 120), 8, 1)) == [None] * 8


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
@pytest.mark.parametrize("redirection", ["", "2>&-"])
def test_the_face_networks_start_without_a_word_or_without_standard_error(redirection):
    program = (
        "import numpy; from lipwise.frontends.video.face_mesh import Region, mesh;"
        "print(len(mesh(numpy.zeros((9, 9), numpy.uint8), Region(4 + 4j, 9))[1]))"
    )
    command = ["sh", "-c", f'"$0" -c "$1" {redirection}', sys.executable, program]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("468\n", "")
