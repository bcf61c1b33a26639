"""Lip examples on real recordings of words that no network was trained on."""

from functools import cache

import numpy as np
import pytest

from harness.corpus import needs_corpus
from harness.names import accepted, enrolled, readings
from lipwise.models.decoding.search import Hypothesis
from lipwise.models.scorers.rows import posteriors
from lipwise.recognizer.learning.example_scoring import with_matches


class Matches(dict):
    def __call__(self, sentence):
        return sum(self.get(word, 0) for word in sentence)


@pytest.mark.parametrize("seed", range(5))
def test_a_word_with_no_example_is_neither_favoured_nor_penalised(seed):
    rng = np.random.default_rng(seed)
    hypotheses = [Hypothesis(text.split(), 0) for text in ("a", "b", "a b", "x", "a y", "b y")]
    log_odds, matches = rng.normal(0, 2, 6).astype("f"), Matches(a=3.0, b=-3.0)
    before, after = posteriors(log_odds), posteriors(with_matches(hypotheses, log_odds, matches, 1))
    assert after[3] == pytest.approx(before[3], rel=1e-4)
    assert after[4:].sum() == pytest.approx(before[4:].sum(), rel=1e-4)
    assert after[0] > after[1]
    assert after[4] > after[5]


@cache
def taught_and_tested():
    *taught, tested = (reading.reordered(range(6, 14)) for reading in readings("enrol", slice(4)))
    return enrolled(taught), tested


@needs_corpus
def test_names_read_thrice_to_a_close_up_camera_are_read_from_the_lips_alone():
    profile, tested = taught_and_tested()
    found = accepted(tested, profile, streams=["video"], reject=False)
    assert sum(words == [said] for words, said in zip(found, tested.words, strict=True)) >= 6


@needs_corpus
def test_those_names_are_accepted_in_loud_babble():
    profile, tested = taught_and_tested()
    pairs = list(zip(accepted(tested.in_babble(0), profile), tested.words, strict=True))
    assert sum(words == [said] for words, said in pairs) >= 5
    assert sum(words not in ([], [said]) for words, said in pairs) <= 1


@needs_corpus
def test_the_lips_alone_read_no_name_from_a_mouth_that_is_getting_ready():
    *taught, _, tested = readings("enrol")
    # The reading opens with a second of that, and then "adam".
    order = ["shaun", "tan", "adam", "darcey", "jack", "adam"]
    tested = tested.reordered(list(map(tested.words.index, order)))
    found = accepted(tested, enrolled(taught), streams=["video"], reject=False)
    assert found[2] == found[5] == ["adam"]
