"""Accepting, doubting and rejecting, on scores made to spell known words."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.recordings import finals
from lipwise.models.tuning import VerdictTuning
from lipwise.recognizer.engine import Engine
from lipwise.recognizer.stages.verdict import outcome
from tests.recognizer.test_endpointing import engine, events_of

__all__ = ["engine"]

WARY = VerdictTuning(wrong_command_cost=3)
chances = st.floats(0.001, 0.999)


def final_of(engine, text, grammar, **changes):
    (final,) = finals(events_of(engine, [0.5, text, 2], grammar, **changes))
    return final


@pytest.fixture(scope="module")
def wary(engine):
    """Sure of a command, but of its best meaning only as far as that leads the others."""
    tuning = engine.bundle.tuning.model_copy(update={"verdict": WARY})
    return Engine(bundle=engine.bundle.model_copy(update={"tuning": tuning}))


@pytest.mark.parametrize(
    ("confidence", "match", "expected"),
    [
        (0.76, 0.8, "accepted"),
        (0.74, 0.99, "unsure"),
        (0.1, 0.5, "unsure"),
        (0.4, 0.49, "rejected"),
    ],
)
def test_the_three_outcomes_at_the_default_sensitivity(confidence, match, expected):
    assert outcome(confidence, match, 0.5, WARY) == expected


@given(chances, chances, chances, chances)
def test_more_sensitivity_never_gives_a_worse_outcome(first, second, some, other):
    rank, measures = ["rejected", "unsure", "accepted"].index, sorted([first, second])
    low, high = (outcome(*measures, sensitivity, WARY) for sensitivity in sorted([some, other]))
    assert rank(low) <= rank(high)
    assert (outcome(*measures, 0, WARY), outcome(*measures, 1, WARY)) == ("rejected", "accepted")


def test_an_accepted_final_names_its_intent_and_values(engine):
    final = final_of(engine, "pick two hundred fifty", "public <pick> = pick <0..999> {count};")
    assert (final.intent, final.values, final.unsure) == ("pick", {"count": 250}, False)
    assert final.alternatives[0].values == {"count": 250}


def test_wordings_of_one_meaning_pool_their_probability(wary):
    final = final_of(wary, "cat tea", "public <order> = (cap | cab) {} (tea | juice) {drink};")
    assert (final.slots, final.rejected) == ({"drink": "tea"}, False)
    assert final.confidence > 0.95
    assert [other.slots for other in final.alternatives].count({"drink": "tea"}) == 1


def test_a_slot_in_doubt_is_unsure_and_named_with_its_choices(wary):
    grammar = "public <fetch> = (fetch | drop) {verb} (cap | cab) {thing};"
    final = final_of(wary, "fetch cat", grammar, sensitivity=0.6)
    assert (final.rejected, final.unsure, final.reason) == (True, True, "no_match")
    assert (final.text, final.slots, final.intent, final.doubtful) == ("", {}, None, ["thing"])
    assert {other.slots["thing"] for other in final.alternatives[:2]} == {"cap", "cab"}
    assert sum(other.confidence for other in final.alternatives) <= 1.001


def test_phrases_that_sound_the_same_are_unsure_at_any_sensitivity(engine):
    final = final_of(engine, "add flour", ["add flour", "add flower"], sensitivity=1)
    assert final.unsure
    assert {(other.phrase, other.confidence) for other in final.alternatives} == {
        ("add flour", 0.5),
        ("add flower", 0.5),
    }
