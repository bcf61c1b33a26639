from pathlib import Path

import pytest

from lipwise.configs.text import ConfigError
from lipwise.models.tuning import VerdictTuning
from lipwise.recognizer.engine import default_engine
from lipwise.recognizer.events import Alternative, Final
from lipwise.training.data.manifest import Entry, read_manifest
from lipwise.training.evaluation.confusions import Confusion, confusions
from lipwise.training.evaluation.outcomes import Heard, Judged, shares
from lipwise.training.evaluation.sensitivity import curve, recommended
from lipwise.training.evaluation.statistics import Share
from lipwise.training.evaluation.truth import truth_of

GRAMMAR = """#JSGF V1.0; grammar g;
public <pick> = (pick | take) {} <0..999> {Count} [(red | blue) {colour}] [please];
public <door> = (lock | unlock) [the] door;
public <check> = check <digits:3> {code};
"""


def judged(written, *finals, name="a", decisive=True, **cells):
    """Each final is (text, decision) or (text, decision, confidence)."""
    grammar, heard = default_engine().compile(GRAMMAR), []
    for text, decision, confidence in ((*final, 0.9)[:3] for final in finals):
        best, held = [Alternative(text, confidence)], decision != "accepted"
        final = Final(text, held, confidence, 0, [], best, match=1, unsure=decision == "unsure")
        heard.append(Heard(final, [grammar.automaton.meaning(text.split())], decisive))
    truth = truth_of(Entry(Path(name), "", "", "", cells, written), grammar)
    return Judged(name, truth, heard, written)


@pytest.mark.parametrize(
    ("written", "finals", "outcome"),
    [
        ("Lock the door!", [("lock door", "accepted")], "right"),
        ("pick 250 please", [("take two fifty", "accepted")], "right"),
        ("check 127", [("check one two seven", "accepted")], "right"),
        ("lock the door", [("pick one", "rejected"), ("lock the door", "accepted")], "right"),
        ("lock the door", [("unlock the door", "accepted")], "wrong"),
        ("lock the door", [("lock the door", "accepted")] * 2, "wrong"),
        ("pick 5 red", [("pick five", "accepted")], "wrong"),
        ("pick 15", [("pick fifty", "unsure")], "unsure"),
        ("pick 15", [], "rejected"),
        ("lock door, pick 2", [("lock door", "accepted"), ("pick two", "accepted")], "right"),
        ("lock door, pick 2", [("pick two", "accepted")], "rejected"),
        ("lock door, pick 2", [("pick two", "accepted"), ("lock door", "accepted")], "wrong"),
        ("block the door", [("lock the door", "accepted")], "wrong"),
        ("", [("lock the door", "rejected")], "rejected"),
    ],
)
def test_a_recording_is_judged_by_its_whole_meaning(written, finals, outcome):
    assert judged(written, *finals).outcome == outcome


@pytest.mark.parametrize(
    ("cells", "outcome"),
    [
        ({"count": "250", "colour": "Red", "notes": "loud"}, "right"),
        ({"count": "two fifty", "intent": "pick"}, "right"),
        ({"count": "250", "colour": ""}, "wrong"),
        ({"count": "250.0"}, "right"),
        ({"count": "2,5E+02"}, "right"),
        ({"count": "25.0"}, "wrong"),
        ({"count": "-250"}, "wrong"),
        ({"count": "250", "intent": "door"}, "wrong"),
        ({"count": "", "colour": ""}, "wrong"),
    ],
)
def test_slot_columns_take_words_or_values(cells, outcome):
    assert judged("", ("pick two fifty red", "accepted"), **cells).outcome == outcome


def test_a_repeated_recording_does_not_narrow_the_interval():
    assert str(Share.of(5, 50)) == "10.0 (3.3-21.8)"
    once = [judged("lock door", ("lock door", "accepted"), name=str(n)) for n in range(10)]
    assert shares(once * 5)["right"] == Share(50, 50, 100, shares(once)["right"].low, 100)


def test_confusions_name_the_slot_or_else_the_words():
    found = [
        judged("pick 15", ("take fifty", "accepted")),
        judged("", ("pick fifty", "unsure"), count="15"),
        judged("unlock the door", ("lock the door", "rejected")),
        judged("good morning", ("lock door", "accepted")),
        judged("good evening", ("lock door", "rejected")),
        judged("lock door", ("lock door", "rejected")),
    ]
    assert confusions(found) == [
        Confusion("count: 15", "50", 1, 1),
        Confusion("good morning", "lock door", 1, 0),
        Confusion("unlock", "lock", 0, 1),
    ]


def advised(*groups):
    trials = [
        judged(written, ("lock door", "unsure", confidence), name=f"{written} {n}", decisive=free)
        for count, written, confidence, free in groups
        for n in range(count)
    ]
    return recommended(curve(trials, 0.5, VerdictTuning()), 0.5)


def test_the_advice_follows_the_evidence():
    clear, timid = (30, "lock door", 0.999, True), (10, "lock door", 0.45, True)
    others = (20, "hello", 0.01, True)
    assert advised(clear, others).sensitivity == 0.5
    lower = advised(clear, (3, "unlock door", 0.9, True))
    assert (lower.sensitivity < 0.5, lower.right.count, lower.wrong.count) == (True, 30, 0)
    higher = advised(clear, timid, others)
    assert (higher.sensitivity > 0.5, higher.right.count, higher.wrong.count) == (True, 40, 0)
    assert advised(clear, timid).sensitivity == 0.5, "nothing shows what accepting more would cost"
    assert advised((3, "unlock door", 0.9, True), (3, "hello", 0.9, True)).sensitivity < 0.5
    assert advised((3, "hello", 0.9, True)).sensitivity == 0.5, "nor what accepting less would"
    vetoed = (10, "lock door", 0.45, False)
    assert advised(clear, vetoed, others).sensitivity == 0.5


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("path,transcript\na.wav,go\n", "no header"),
        ("path,text,Text\na.wav,go,stop\n", "two columns are called 'text'"),
        ('path,text\na.wav,"go\nb.wav,stop\n', "line 2: a quote is opened"),
        ("path,text\na.wav,<b>go</b>\n", "line 2: '<b>' is markup"),
        ("path,count,colour\na.wav,5\n", "line 2: has no cell for 'colour'"),
    ],
)
def test_a_manifest_that_could_be_misread_is_refused(tmp_path, text, complaint):
    (tmp_path / "m.csv").write_text(text)
    with pytest.raises(ConfigError, match=complaint):
        read_manifest(tmp_path / "m.csv", slots=["Count", "colour"])
