"""What the second pass found must outlast rescoring by a person's lip examples."""

from copy import deepcopy
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from harness.recordings import TICK_SAMPLES, Take, media
from harness.voices import speech
from lipwise.models.decoding.alignment import align
from lipwise.models.decoding.search import Hypothesis
from lipwise.recognizer.engine import default_engine
from lipwise.recognizer.learning import example_scoring
from lipwise.recognizer.learning.adaptation_data import lip_data
from lipwise.recognizer.learning.example_scoring import ExampleScorer, carried_ceilings
from lipwise.recognizer.learning.lip_adaptation import LipNetwork
from lipwise.recognizer.recognizer import Recognizer
from lipwise.recognizer.stages.ranking import ranked
from lipwise.recognizer.stages.verdict import judge
from lipwise.service.workers.warmup import drawn_face


@cache
def said_on_camera():
    sound = np.frombuffer(speech("wait fifty minutes"), "<i2") / np.float32(32768)
    pictures = [drawn_face(n * 3 % 8) for n in range(len(sound) // TICK_SAMPLES)]
    judged, grammar = [], ["wait fifty minutes", "wait ten minutes"]
    recognizer = Recognizer(grammar, on_verdict=lambda *pair: judged.append(pair))
    list(recognizer.run(media([Take("", "", sound, pictures)])))
    [(utterance, verdict)] = judged
    utterance.video["visible"][:] = 1
    return utterance, verdict.n_best


@pytest.mark.parametrize(("ceiling", "accepted"), [(1.0, True), (0.1, False)])
def test_fifty_is_not_accepted_where_the_second_pass_heard_fifteen(ceiling, accepted):
    engine, (utterance, found) = default_engine(), said_on_camera()
    network = LipNetwork(engine.bundle.streams[engine.camera].scorer, {})
    [phrase] = lip_data(utterance.video, found.candidates[0].words, found.alignment)
    # The lips are asked only where the sound leaves some doubt.
    doubted = replace(
        found,
        candidates=[replace(found.candidates[0], share=0.9)],
        word_ceilings=np.float32([1, ceiling, 1, 1]),
    )
    rescored = ExampleScorer(network)(tuple(network.examples(phrase)), utterance, doubted, engine)
    assert rescored is not doubted
    assert judge(utterance, rescored, engine, engine.settings, 0).final.rejected != accepted


def test_examples_that_agree_with_the_sound_take_nothing_from_its_confidence():
    engine, (utterance, found) = default_engine(), said_on_camera()
    network = LipNetwork(engine.bundle.streams[engine.camera].scorer, {})
    [phrase] = lip_data(utterance.video, found.candidates[0].words, found.alignment)
    hypotheses = [found.hypotheses[0], Hypothesis(["wait", "ten", "minutes"], -1.0)]
    close = ranked(utterance, engine, found.fused, hypotheses, np.log(np.float32([0.6, 0.4])))
    close = replace(close, calibration=lambda _: np.float32([0.9, 0.99]))
    rescored = ExampleScorer(network)(tuple(network.examples(phrase)), utterance, close, engine)
    assert rescored is not close
    assert rescored.calibration(rescored.features)[0] >= 0.899


@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        ("sleep for fifty minutes", [1, 1, 0.1, 1, 1]),
        ("wait ten minutes", [1, 1, 1, 1]),
        ("wait sixty minutes", [1, 0.4, 1, 1]),
    ],
)
def test_a_ceiling_follows_its_word_and_the_lips_alone_settle_no_teen_or_ten(seen, expected):
    heard, ceilings = ["wait", "fifty", "minutes"], np.float32([1, 0.1, 1, 1])
    assert carried_ceilings(heard, ceilings, seen.split()) == pytest.approx(expected)


def test_templates_stand_in_for_the_network_only_on_words_that_it_was_not_trained_on(monkeypatch):
    """The network is made to favour "ten", which has no example, and the sound says "fifty"."""
    engine, (utterance, found) = default_engine(), said_on_camera()
    network = LipNetwork(engine.bundle.streams[engine.camera].scorer, {})
    [phrase] = lip_data(utterance.video, found.candidates[0].words, found.alignment)
    misled = deepcopy(replace(utterance, grammar=None))
    misled.grammar, misled.steps[-1].snr[:] = utterance.grammar, 0
    ten = align(["wait", "ten", "minutes"], found.fused, utterance.grammar.hmm_of).classes
    misled.video["visible"][:] = 1
    misled.read = 4 * np.eye(79, dtype=np.float32)[ten]
    misled.fused = utterance.audio["scores"] / 2 + misled.read
    first = replace(found, fused=misled.fused, reheard=False, word_ceilings=None)

    def best(trained):
        monkeypatch.setattr(example_scoring, "trained_words", lambda _: set(trained))
        examples = tuple(network.examples(phrase))
        return ExampleScorer(network)(examples, misled, first, engine).candidates[0].words[1]

    assert [best(trained) for trained in ([], phrase.words)] == ["fifty", "ten"]
