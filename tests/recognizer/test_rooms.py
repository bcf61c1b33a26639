"""Other talkers, disfluencies and keywords, on scores made to spell known words."""

import numpy as np
import pytest

from harness.recordings import finals, heard
from lipwise.frontends.media import AudioChunk
from lipwise.models.decoding.alignment import align
from lipwise.models.grammar.expressions import GrammarError
from lipwise.models.scorers.rows import Rows
from lipwise.recognizer.engine import Engine, default_engine
from lipwise.recognizer.recognizer import Recognizer
from lipwise.training.evaluation.replay import score
from tests.recognizer.test_endpointing import DOORS, engine, spelled
from tests.recognizer.test_recognizer import sample

__all__ = ["engine"]

TALK = "we shall see which of them will marry him"
FAINT, SOFT, USUAL = -20, -15, 0


def said(engine, *parts, mouth=None):
    """Rows for pauses and for (words, dB). A `mouth` in view speaks those words and no others."""
    pieces = []
    for part in parts:
        words, level = part if isinstance(part, tuple) else (part, USUAL)
        audio, video = map(Rows, spelled(engine, words), engine.layouts, strict=True)
        audio["input"][:] = (level if isinstance(words, str) else -60) / 40
        if mouth:
            video.present[:] = video["visible"][:] = 1
            speaks = np.log([0.01, 0.99] if words == mouth else [0.99, 0.01])
            video["scores"][:] = speaks[1] - np.log(1 - np.exp(engine.log_priors[1][0]))
            video["scores"][:, 0] = speaks[0] - engine.log_priors[1][0]
        pieces.append((audio.values, video.values))
    return list(map(np.concatenate, zip(*pieces, strict=True)))


def judged(engine, rows, grammar=DOORS, **changes):
    """The events, and the best sentence of each utterance that needs no other speech explained."""
    found = []

    def note(utterance, _):
        fused = utterance.fused
        for one in utterance.hypotheses[: not utterance.talk_before.frames]:
            aligned = align(one.words, fused, utterance.grammar.hmm_of)
            if (fused.max(axis=1) - fused[np.arange(len(fused)), aligned.classes]).sum() < 30:
                found.append(" ".join(one.words))

    settings = engine.settings.changed(**changes)
    recognizer = Recognizer(grammar, engine=engine, settings=settings, on_verdict=note)
    return recognizer.push_scores(rows) + recognizer.flush(), found


def standing_alone(engine, *parts, grammar=DOORS, mouth=None):
    return judged(engine, said(engine, 0.5, *parts, 2.0, mouth=mouth), grammar)[1]


@pytest.mark.parametrize(
    "parts",
    [
        [(TALK, FAINT), "open the door", (TALK, FAINT)],
        ["open the door", 0.08, (TALK, FAINT)],
        [(TALK, FAINT), "open the", ("we shall", FAINT), "door"],
        [TALK, 1.0, "open the door"],
        ["um", 0.1, "open the door"],
        ["um", 0.3, "open the door"],
        ["awe", "ah", 0.1, "open the door"],
        ["open the door", "open the door"],
        ["open the", 0.2, "open the door"],
    ],
    ids=str,
)
def test_a_command_is_picked_out(engine, parts):
    assert standing_alone(engine, *parts) == ["open the door"]


@pytest.mark.parametrize(
    "parts",
    [
        ["don't", "stop"],
        [("don't", SOFT), "stop"],
        ["don't", 0.3, "stop"],
        ["all", 0.1, "stop"],
        [(TALK, FAINT), "never", "stop"],
        [TALK, "stop"],
        ["stop", TALK],
        ["un", "lock it"],
        ["close the", "open the door"],
        ["one two one two three"],
    ],
    ids=str,
)
def test_the_users_own_adjoining_words_stay_with_the_command(engine, parts):
    assert standing_alone(engine, *parts, grammar=[*DOORS, "lock it", "one two three"]) == []


def test_a_repeat_that_the_grammar_can_produce_is_kept(engine):
    assert standing_alone(engine, "up up", grammar=["up", "up up"]) == ["up up"]


def test_the_mouth_finds_a_command_in_talk_too_loud_to_tell_by_level(engine):
    parts = (TALK, -8), 0.12, "open the door", 0.12, (TALK, -8)
    assert standing_alone(engine, *parts, mouth="open the door") == ["open the door"]
    assert standing_alone(engine, *parts) == []


def test_a_moving_mouth_that_the_lip_network_misses_keeps_its_words(engine):
    rows = said(engine, 0.5, "one two three", "four five six", 2.0, mouth="one two three")
    Rows(rows[1], engine.layouts[1])["motion"][:] = 0.3
    assert judged(engine, rows, "digits")[1] == ["one two three four five six"]


def test_a_command_soon_after_talk_waits_for_a_longer_pause():
    # It takes the calibration to tell that the talk was no command.
    engine = Engine(bundle=default_engine().bundle.model_copy(update={"second_pass": None}))
    assert standing_alone(engine, TALK, 8.0, "open the door", 0.3, TALK) == ["open the door"]
    assert standing_alone(engine, TALK, 1.2, "open the door", 0.3, TALK) == []


def test_an_open_sentence_outlasts_half_a_second_added_to_a_natural_pause(engine):
    assert standing_alone(engine, "stop", 0.7, "now") == ["stop now"]


def test_keywords_are_heard_amid_talk_soon_after_they_end(engine):
    rows = said(engine, 0.5, "we shall see", "computer", "which of them", "smart mirror", 1.0)
    settings = engine.settings.changed(keywords=["Computer", "smart mirror", "grasshopper"])
    recognizer, spotted = Recognizer(DOORS, engine=engine, settings=settings), []
    for frame in range(len(rows[0])):
        events = recognizer.push_scores([stream[frame : frame + 1] for stream in rows])
        spotted += [(event, recognizer.time) for event in events if event.type == "keyword"]
    assert [keyword.text for keyword, _ in spotted] == ["Computer", "smart mirror"]
    assert (spotted[0][0].start, spotted[0][0].end) == (1.34, 2.3)
    assert all(now - keyword.end <= 0.27 and keyword.confidence > 0.9 for keyword, now in spotted)


def test_a_keyword_at_a_flush_is_reported_beside_the_command(engine):
    events, _ = judged(engine, said(engine, 0.5, "open the door"), keywords=["the door"])
    assert [event.text for event in events if event.type == "keyword"] == ["the door"]
    assert heard(events) == "open the door"


def test_a_keyword_that_cannot_be_said_is_refused():
    with pytest.raises(GrammarError, match="keyword"):
        Recognizer(settings=default_engine().settings.changed(keywords=["?!"]))


def test_a_wake_phrase_is_spotted_after_long_talk_and_nothing_else_is_judged(engine):
    rows = said(engine, 0.5, TALK, TALK, 2.0, "open the door", 2.0, TALK, "hey kiosk stop", 2.0)
    assert [final.text for final in finals(judged(engine, rows, wake="hey kiosk")[0])] == ["stop"]


def test_what_the_loudspeaker_plays_is_no_command():
    sound = sample()[0]
    echo = np.pad(sound, (700, 0))[: len(sound)] * np.float32(0.8)
    chunk = AudioChunk(np.column_stack([echo, sound]), 16_000, 0.0)

    def accepted(**changes):
        settings = default_engine().settings.changed(**changes)
        return heard(Recognizer("machine", settings=settings).run([chunk]))

    assert accepted(channel=1)
    assert not accepted(reference_channel=2)


def test_the_first_word_of_the_first_prompt_is_not_listened_to():
    played = np.pad(np.random.default_rng(0).normal(0, 0.05, 2 * 16_000), (16_000, 0))
    chunk = AudioChunk(np.float32(np.column_stack([played / 2, played])), 16_000, 0.0)
    engine = default_engine()
    heard = Rows(score(engine, [chunk], ["audio"], 2)[0], engine.layouts[0]).present
    deaf = np.flatnonzero(heard == 0) / 50
    assert (deaf[0], deaf[-1]) == pytest.approx((1.0, 1.55), abs=0.1)
