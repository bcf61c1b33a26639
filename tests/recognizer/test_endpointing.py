"""Endpointing, wake phrases and forcing, on scores made to spell known words."""

import numpy as np
import pytest

from harness.recordings import finals, heard
from lipwise.configs.text import ConfigError
from lipwise.models.grammar.lexicon import pronunciations
from lipwise.models.grammar.phones import PHONE_STATES
from lipwise.models.scorers.rows import Rows
from lipwise.recognizer.engine import Engine, default_engine
from lipwise.recognizer.recognizer import Recognizer
from lipwise.recognizer.stages.first_pass import FirstPass

DOORS = ["open the door", "close the door", "stop", "stop now"]


@pytest.fixture(scope="module")
def engine():
    # The calibration is for real scores; these are far cleaner.
    bundle = default_engine().bundle
    verdict = bundle.tuning.verdict.model_copy(update={"wrong_command_cost": 1})
    tuning = bundle.tuning.model_copy(update={"verdict": verdict})
    changes = {"calibration": None, "second_pass": None, "tuning": tuning}
    return Engine(bundle=bundle.model_copy(update=changes))


def spelled(engine, *script):
    """Rows for words (60 ms a state) and pauses (seconds)."""
    states = []
    for part in script:
        if isinstance(part, str):
            phones = [phone for word in part.split() for phone in pronunciations(word)[0]]
            states += [state for phone in phones for state in PHONE_STATES[phone] for _ in range(3)]
        else:
            states += [0] * round(part * 50)
    rows = [
        np.zeros((len(states), max(c.stop for c in cs.values())), np.float32)
        for cs in engine.layouts
    ]
    audio = Rows(rows[0], engine.layouts[0])
    audio.present[:], audio["levels"][:] = 1, (-25, -60)
    audio["scores"][:] = np.where(np.eye(79)[states], 0, -9) - engine.log_priors[0]
    return rows


def events_of(engine, script, grammar=DOORS, finish=False, **changes):
    settings = engine.settings.changed(**changes)
    recognizer = Recognizer(grammar, engine=engine, settings=settings)
    rows, events = spelled(engine, *script), []
    for frame in range(len(rows[0])):
        events += recognizer.push_scores([stream[frame : frame + 1] for stream in rows])
    return events + (recognizer.flush() if finish else [])


def test_a_complete_command_ends_at_once_with_partials_and_word_times(engine):
    events = events_of(engine, [0.5, "open the door", 2])
    (final,) = finals(events)
    assert [event.text for event in events if event.type == "partial"][:2] == ["open", "open the"]
    assert [(word.word, word.start) for word in final.words] == [
        ("open", 0.5),
        ("the", 0.98),
        ("door", 1.22),
    ]
    assert 0.139 <= final.time - final.words[-1].end <= 0.26
    assert final.alternatives[0].text == final.phrase == "open the door"


def test_a_command_that_could_go_on_waits_longer(engine):
    assert heard(events_of(engine, [0.5, "stop", 0.4, "now", 1])) == "stop now"
    (final,) = finals(events_of(engine, [0.5, "stop", 2]))
    assert 0.8 <= final.time - final.words[-1].end <= 0.9


def test_a_pause_in_mid_command_is_allowed_but_not_for_ever(engine):
    assert heard(events_of(engine, [0.5, "close the", 0.8, "door", 1])) == "close the door"
    (final,) = finals(events_of(engine, [0.5, "close the", 3]))
    assert (final.rejected, final.reason, final.text, final.words) == (True, "incomplete", "", [])


def test_flush_ends_the_utterance_without_a_pause(engine):
    assert heard(events_of(engine, [0.2, "stop"])) == ""
    assert heard(events_of(engine, [0.2, "stop"], finish=True)) == "stop"


def test_silence_gives_nothing_and_times_hold_after_a_long_wait(engine):
    assert finals(events_of(engine, [5], finish=True)) == []
    (final,) = finals(events_of(engine, [100.02, "open the door", 1]))
    assert final.words[0].start == 100.02


def test_without_rejection_one_whole_sentence_is_forced(engine):
    assert (
        heard(events_of(engine, [0.2, "close the", 0.2], finish=True, reject=False))
        == "close the door"
    )
    assert heard(events_of(engine, [0.2, "oh", 1.1], finish=True, reject=False)) in DOORS
    assert heard(events_of(engine, [2], finish=True, reject=False)) in DOORS
    assert heard(events_of(engine, [0.2, "stop", 4], finish=True, reject=False)) == "stop"


def test_a_wake_phrase_must_lead_and_may_follow_other_talk(engine):
    assert heard(events_of(engine, [0.5, "open the door", 2], wake="Hey, kiosk")) == ""
    script = [0.5, "we shall see hey kiosk", 2, "open the door", 1]
    (final,) = finals(events_of(engine, script, wake="Hey, kiosk"))
    assert final.text == "open the door"
    assert [word.word for word in final.words] == ["open", "the", "door"]


def test_endless_speech_is_cut_off_and_listening_goes_on(engine):
    script = [0.2, "one two " * 9, 2, "nine", 1]
    found = finals(events_of(engine, script, "digits", longest_utterance=2))
    assert found[0].reason == "too_long"
    assert [final.text for final in found if not final.rejected] == ["nine"]


@pytest.mark.parametrize("reject", [True, False])
def test_interrupted_speech_and_the_rest_of_it_are_rejected(engine, reject):
    settings = engine.settings.changed(reject=reject)
    recognizer = Recognizer("digits", engine=engine, settings=settings)
    events = recognizer.push_scores(spelled(engine, 0.5, "one two", 0.2)) + recognizer.interrupt()
    assert [(final.rejected, final.reason) for final in finals(events)] == [(True, "incomplete")]
    events = recognizer.push_scores(spelled(engine, 0.1, "three four", 1, "five", 1))
    assert [final.text for final in finals(events)] == ["", "five"]
    assert finals(recognizer.interrupt()) == []
    assert heard(recognizer.push_scores(spelled(engine, 0.2, "six", 1))) == "six"


@pytest.mark.parametrize("reject", [True, False])
def test_a_grammar_whose_list_is_still_empty_accepts_nothing(engine, reject):
    grammar = "#JSGF V1.0; grammar g; public <call> = <name>; <name> = <VOID>;"
    events = events_of(engine, [0.5, "open the door", 2], grammar, finish=True, reject=reject)
    assert all(final.rejected for final in finals(events))


def test_a_replayed_command_keeps_its_id_and_no_other_gets_it(engine):
    def ids(after, *script):
        recognizer = Recognizer(DOORS, engine=engine, after=after)
        return [final.id for final in finals(recognizer.push_scores(spelled(engine, *script)))]

    first = ids("van", 0.5, "stop", 1, "close the", 2, "stop", 1, "stop", 1)
    assert len(set(first)) == 4
    assert ids(first[0], 0.3, "close the", 2, "stop", 1, "stop", 1) == first[1:]
    assert ids(first[0], 0.3, "stop", 1) == [first[2]]
    assert ids(first[0], 0.3, "open the door", 1)[0] not in first
    assert ids("bus", 0.5, "stop", 1)[0] not in first
    with pytest.raises(ConfigError, match="after"):
        ids("a.b")


def test_a_pause_between_groups_of_digits_does_not_end_a_string_of_fixed_length(engine):
    code = "public <code> = <digits:2> {code};"
    (whole,) = finals(events_of(engine, [0.5, "one two", 2], code))
    (longer,) = finals(events_of(engine, [0.5, "one two", 0.4, "seven six", 2], code))
    assert whole.text == "one two"
    assert longer.time > 2.5


def test_a_sentence_is_forced_though_the_stream_ends_just_as_speech_is_passed_over(engine):
    sentence, rows = "one two three four five six seven", spelled(engine, 0.3, "one", 3.0)
    for frames in range(75, 95):
        settings = engine.settings.changed(reject=False)
        recognizer = Recognizer([sentence], engine=engine, settings=settings)
        events = recognizer.push_scores([stream[:frames] for stream in rows])
        assert heard(events + recognizer.flush()) == sentence


def test_with_no_rejection_quick_commands_after_talk_stay_apart(engine, monkeypatch):
    # As in loud noise, where no sentence is likely enough to clear the talk before it.
    monkeypatch.setattr(FirstPass, "forget_talk", lambda _: None)
    said = ["open the door", "close the door"] * 2
    script = [0.5, *(part for command in said for part in (command, 0.35))]
    assert [final.text for final in finals(events_of(engine, script, reject=False))] == said
