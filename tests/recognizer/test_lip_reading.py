"""The lip reader: when it runs, what it is shown, how much it counts, and what it is worth."""

import numpy as np
import pytest

from harness.corpus import entries, needs_corpus
from harness.recordings import heard
from harness.wild import Stranger
from lipwise.frontends.video.lips import MouthPixels
from lipwise.models.fusion.reader_weights import lined_up
from lipwise.models.scorers.lip_reader import LipReader, shifted
from lipwise.models.scorers.rows import Rows, posteriors
from lipwise.models.tuning import ReadingTuning
from lipwise.recognizer.engine import default_engine
from lipwise.training.evaluation.replay import replay, score
from lipwise.training.noise import mix
from tests.recognizer.test_endpointing import engine, spelled
from tests.recognizer.test_recognizer import sample

__all__ = ["engine"]

CHOICES = ["open the big door", "open the red door"]
EVEN = np.full(79, 1 / 79, np.float32)


def mouthed(engine, *script):
    """What a reader would give for these words."""
    scores = Rows(spelled(engine, *script)[0], engine.layouts[0])["scores"]
    return np.log(0.3 * posteriors(scores, engine.log_priors[0]) / EVEN + 0.7)


def muffled(engine, noise_db):
    """The sound leans a little to the second choice, and the lip network has no opinion."""
    scripts = [(0.4, choice, 0.4) for choice in CHOICES]
    (other, _), rows = (spelled(engine, *script) for script in scripts)
    audio, video = map(Rows, rows, engine.layouts, strict=True)
    both = 0.5 * np.exp(Rows(other, audio.columns)["scores"]) + np.exp(audio["scores"])
    audio["scores"][:], audio["levels"][:, 1] = np.log(both / 1.5), noise_db
    video.present[:] = video["visible"][:] = video["tick_start"][::2] = 1
    video["input"][:] = 128
    return rows


@pytest.fixture
def readings(engine, monkeypatch):
    """The reader sees the first choice. This lists the crops that it was shown."""
    shown, scores = [], mouthed(engine, 0.4, CHOICES[0], 0.4)

    def read(_, crops):
        shown.append(crops)
        return scores[: 2 * len(crops)]

    monkeypatch.setattr(LipReader, "__call__", read)
    return shown


def recognized(engine, rows, grammar=CHOICES, **changes):
    settings = engine.settings.changed(**{"reject": False, **changes})
    return heard(replay(engine, engine.compile(grammar), settings, rows))


@pytest.mark.parametrize("reject", [False, True])
def test_in_noise_the_lips_decide(engine, readings, reject):
    assert recognized(engine, muffled(engine, -25), reject=reject) == CHOICES[0]
    assert recognized(engine, muffled(engine, -25), streams=["audio"]) == CHOICES[1]


def test_it_reads_with_no_sound_at_all(engine, readings):
    assert recognized(engine, muffled(engine, -25), streams=["video"]) == CHOICES[0]


@pytest.mark.parametrize(("turned", "choice"), [(0.4, 0), (-0.6, 1)])
def test_it_reads_a_head_that_is_half_turned(engine, readings, turned, choice):
    rows = muffled(engine, -25)
    Rows(rows[1], engine.layouts[1])["turned"][:] = turned
    assert recognized(engine, rows) == CHOICES[choice]


def test_it_is_spared_where_it_is_not_needed(engine, readings):
    covered = muffled(engine, -25)
    Rows(covered[1], engine.layouts[1])["visible"][:] = 0
    assert recognized(engine, covered) == CHOICES[1]
    assert recognized(engine, muffled(engine, -70)) == CHOICES[1]
    recognized(engine, muffled(engine, -25), "grid", streams=["video"])
    recognized(engine, muffled(engine, -25), fusion="equal")
    assert not readings


def test_it_helps_the_lip_network_with_that_ones_own_words_on_a_strangers_face(engine, readings):
    recognized(engine, muffled(engine, -25), "grid")
    assert readings


def test_other_talk_stays_open_to_a_pause_and_no_more(engine, readings):
    rows, found = muffled(engine, -25), []
    Rows(rows[0], engine.layouts[0])["input"][-70:] = -1
    settings = engine.settings.changed(reject=False)
    replay(engine, engine.compile(CHOICES), settings, rows, on_verdict=lambda *v: found.append(v))
    faint = found[0][0].fused[-55:-25]
    assert readings
    assert np.allclose(faint[:, 0], faint[:, 1:].max(axis=1))


def test_lost_pictures_are_bridged(engine, readings):
    rows = muffled(engine, -25)
    rows[1][40:48] = 0
    assert recognized(engine, rows) == CHOICES[0]
    assert (readings[0] == 128).all()


def test_it_is_shown_whole_crops_in_order(engine, readings, monkeypatch):
    made, front_end = [], MouthPixels.__call__
    monkeypatch.setattr(MouthPixels, "__call__", lambda *a: made.extend(c := front_end(*a)) or c)
    rows = muffled(engine, -25)
    rows[1] = score(engine, sample()[1], ["video"])[1][10:][: len(rows[0])]
    recognized(engine, rows)
    places = [[np.array_equal(crop, one) for one in made].index(True) for crop in readings[0]]
    assert len(set(places)) > 10
    assert np.median(np.diff(places)) == 1


@pytest.mark.parametrize("offset", [-7, 0, 5])
def test_lips_that_are_out_of_step_are_lined_up(engine, offset):
    seen = mouthed(engine, 0.4, CHOICES[0], 0.4)
    moved, trust = lined_up(shifted(seen, offset), posteriors(3 * seen), EVEN, ReadingTuning())
    assert trust == 1
    assert (moved.argmax(axis=1) == seen.argmax(axis=1)).all()


def test_lips_that_say_something_else_are_not_trusted(engine):
    said, other = (mouthed(engine, 3 * words) for words in ("open the door ", "switch fans left "))
    assert lined_up(2 * other[: len(said)], posteriors(3 * said), EVEN, ReadingTuning())[1] == 0


@pytest.mark.parametrize("ticks", [4, 300])
def test_the_shipped_reader_takes_a_still_picture_for_a_pause(ticks):
    [crop] = np.random.default_rng(0).uniform(60, 200, (1, 24, 32)).astype(np.float32)
    scores = default_engine().bundle.lip_reader(np.tile(crop, (ticks, 1, 1)))
    assert scores.shape == (2 * ticks, 79)
    assert (scores.argmax(axis=1) == 0).all()


@needs_corpus
def test_the_camera_saves_a_third_of_the_errors_when_strangers_talk_over_each_other():
    shipped, rng = default_engine(), np.random.default_rng(0)
    clips = [Stranger.of(entry, shipped) for entry in entries("wild", "valid")[:5]]
    errors = np.zeros(2)
    for number, clip in enumerate(clips):
        rows = clip.hearing(mix(clip.samples, clips[number - 1].samples, 0, rng))
        errors += clip.errors(rows, ["audio"]), clip.errors(rows, ["audio", "video"])
    assert errors[1] < 2 / 3 * errors[0]
