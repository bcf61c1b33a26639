from functools import partial

import numpy as np
import pytest

from lipwise.frontends.media import BLOCK_SECONDS, VideoFrame
from lipwise.frontends.video import face_mesh, mouth
from lipwise.recognizer.engine import default_engine
from lipwise.recognizer.stages.mouth_sampling import MouthSampler
from lipwise.service.workers.warmup import drawn_face


@pytest.fixture
def calls(monkeypatch):
    """How often a picture was decoded, and how often a face was meshed."""
    counts = {"grey": 0, "mesh": 0}

    def counted(name, original, *arguments):
        counts[name] += 1
        return original(*arguments)

    for module, name in ((mouth, "grey"), (face_mesh, "mesh")):
        monkeypatch.setattr(module, name, partial(counted, name, getattr(module, name)))
    return counts


def looks(watcher, pictures, asleep=False):
    rng = np.random.default_rng(0)
    for number, picture in enumerate(pictures):
        grain = rng.integers(2, size=picture.shape, dtype=np.uint8)
        watcher.ticks.push(VideoFrame(picture + grain, number / 25))
        if number % 2:
            yield watcher.look(number // 2 * BLOCK_SECONDS, asleep)


def watched(pictures, sparing=True):
    bundle = default_engine().bundle.model_copy(update={"sparing": sparing})
    return list(looks(MouthSampler(bundle), pictures))


@pytest.mark.parametrize("rest", [100, 102])
def test_a_resting_mouth_is_seldom_looked_at_and_no_picture_is_lost_when_it_moves(calls, rest):
    views = watched([drawn_face(0)] * rest + [drawn_face(n) for n in (2, 4, 6, 8, 6, 4)])
    assert calls["grey"] < 42
    seen = [mouth.patch for view in views[rest // 2 :] for mouth in (*view.missed, *view.mouths)]
    assert len({patch.tobytes() for patch in seen[-6:]}) == 6


def test_the_network_is_shown_a_resting_mouth_now_and_then():
    views = watched([drawn_face(0)] * 100)
    assert 5 <= sum(not view.unchanged for view in views[10:]) <= 8


@pytest.mark.parametrize("asleep", [False, True])
def test_speech_is_seen_at_once_whether_or_not_a_voice_is_heard(asleep):
    pictures = [drawn_face(n) for n in [0] * 40 + [2, 4, 6, 8, 6, 4, 2, 0, 3] * 2 + [0] * 30]
    watcher = MouthSampler(default_engine().bundle)
    moves = [watcher.mouth_moves for _ in looks(watcher, pictures, asleep)]
    assert not any(moves[:20] + moves[-3:])
    assert all(moves[22:29])


def test_with_no_voice_few_pictures_are_decoded_and_the_last_are_read_on_waking(calls):
    watcher = MouthSampler(default_engine().bundle)
    list(looks(watcher, [drawn_face(n) for n in [0] * 90 + [1, 2, 3, 4, 5, 6]], asleep=True))
    assert calls["grey"] <= 19
    again = [watcher.look(block * BLOCK_SECONDS) for block in (45, 46, 47)]
    darkness = [-mouth.patch.mean() for view in again for mouth in view.mouths]
    assert len(set(darkness)) == 6
    assert darkness == sorted(darkness)


def test_a_bundle_that_is_not_sparing_sees_and_scores_every_picture(calls):
    views = watched([drawn_face(0)] * 100, sparing=False)
    assert calls["grey"] == 100
    assert not any(view.unchanged for view in views)


def test_a_steady_head_is_meshed_seldom_and_a_moving_one_often(calls):
    watched([drawn_face(0)] * 250)
    steady, calls["mesh"] = calls["mesh"], 0
    swaying = [np.roll(drawn_face(0), round(30 * np.sin(n / 10)), axis=1) for n in range(250)]
    views = watched(swaying)
    assert steady <= 8
    assert calls["mesh"] > 2 * steady
    assert all(view.mouths or view.unchanged for view in views)
