"""The second pass within the recognizer: near misses, and when it runs."""

from dataclasses import replace

import numpy as np
import pytest

from harness.corpus import CORPUS, entries, needs_corpus
from harness.recordings import finals
from harness.rooms import Rooms
from harness.voices import hiss, speech
from lipwise.frontends.files import FileSource, read_audio
from lipwise.frontends.media import AudioChunk
from lipwise.models.decoding.word_confidence import in_doubt_of_its_twin
from lipwise.models.scorers.second_pass import SecondPassNetwork
from lipwise.recognizer import recognizer as recognizer_module
from lipwise.recognizer.engine import default_engine
from lipwise.recognizer.recognizer import Recognizer
from lipwise.recognizer.stages import rescoring
from lipwise.recognizer.stages.verdict import judge
from lipwise.training.data.manifest import read_manifest
from lipwise.training.noise import mix

CASES = CORPUS.parent / "cases"
OPEN = "public <open> = open the door [slowly];"
needs_cases = pytest.mark.skipif(not CASES.exists(), reason="needs the cases beside the recordings")


def verdicts(grammar, sound, **changes):
    found, settings = [], default_engine().settings.changed(**changes)
    recognizer = Recognizer(grammar, settings=settings, on_verdict=lambda _, v: found.append(v))
    list(recognizer.run([AudioChunk(np.frombuffer(sound, "<i2") / np.float32(32768), 16_000, 0)]))
    return found


def has_every_slot_right(entry, events):
    accepted = [final for final in finals(events) if not final.rejected]
    heard = [{name.lower(): words for name, words in final.slots.items()} for final in accepted]
    return heard == [{name: words for name, words in entry.extra.items() if words}]


def was_rescored(verdict):
    return verdict.n_best is not None and verdict.n_best.reheard


def test_speech_is_rescored_and_a_noisy_room_is_not():
    (verdict,) = verdicts(["open the door"], hiss(5) + speech("open the door") + hiss(5))
    assert was_rescored(verdict)
    assert verdict.final.text == "open the door"


@pytest.mark.parametrize(
    ("said", "decoded"),
    [("turn on the light", False), ("turn off the light", True), ("open door fifteen", True)],
)
def test_the_decoder_runs_only_for_what_the_frames_leave_in_doubt(monkeypatch, said, decoded):
    runs, score = [], SecondPassNetwork.score
    monkeypatch.setattr(SecondPassNetwork, "score", lambda *own: runs.append(1) or score(*own))
    (verdict,) = verdicts(["turn on the light", "open door fifteen"], speech(said))
    assert was_rescored(verdict)
    assert bool(runs) == decoded


@needs_corpus
def test_the_large_encoder_runs_only_in_doubt_and_settles_more_than_it_unsettles(monkeypatch):
    grammar, outcomes = (CORPUS.parent / "grammars" / "barista.jsgf").read_text(), []
    kitchen, rng = read_audio(CORPUS / "barista" / "kitchen.flac"), np.random.default_rng(0)
    by_large_encoder, runs = rescoring._by_large_encoder, []

    def is_right(entry, samples, step):
        monkeypatch.setattr(rescoring, "_by_large_encoder", step)
        events = Recognizer(grammar).run([AudioChunk(samples, 16_000, 0)])
        return has_every_slot_right(entry, events)

    for entry in read_manifest(CORPUS / "barista" / "manifest.csv", "valid", ["size"])[:30]:
        samples, before = mix(read_audio(entry.path), kitchen, 0, rng), len(runs)
        right = is_right(entry, samples, lambda *own: runs.append(1) or by_large_encoder(*own))
        if len(runs) > before:
            outcomes.append((right, is_right(entry, samples, lambda *_: None)))
    assert 0 < len(outcomes) < 20
    assert outcomes.count((True, False)) > outcomes.count((False, True))


def test_a_teen_or_ten_is_accepted_as_itself_and_not_as_its_twin():
    for twins in (("fifteen", "fifty"), ("sixteen", "sixty"), ("ninety", "nineteen")):
        said, other = (f"set a timer for {number} minutes" for number in twins)
        assert verdicts([said], speech(said))[0].final.text == said
        assert verdicts([other], speech(said))[0].final.rejected


@pytest.mark.parametrize("more", ["", "slowly"])
def test_the_second_pass_begins_in_the_pause_and_is_done_again_if_speech_goes_on(monkeypatch, more):
    times, rescore = [], recognizer_module.rescore
    monkeypatch.setattr(
        recognizer_module, "rescore", lambda u, *rest: times.append(u.end) or rescore(u, *rest)
    )
    sound = speech("open the door", after=0)
    sound += hiss(0.66) + (speech(more, before=0) if more else b"") + hiss(1.5)
    samples, recognizer = np.frombuffer(sound, "<i2") / np.float32(32768), Recognizer(OPEN)
    chunks = [
        AudioChunk(samples[at:][:320], 16_000, at / 16_000) for at in range(0, len(samples), 320)
    ]
    (final,) = finals(recognizer.run(chunks))
    assert final.text == f"open the door {more}".strip()
    assert len(times) == (2 if more else 1)
    assert more or final.time - times[0] > 0.2


@pytest.mark.parametrize("said", ["unlock the front door", "do not lock the front door"])
def test_a_near_miss_is_not_accepted(said):
    grammar = ["lock the front door", "open the garage"]
    assert all(verdict.final.rejected for verdict in verdicts(grammar, speech(said)))
    assert verdicts(grammar, speech(grammar[0]))[0].final.text == grammar[0]


def test_a_word_with_its_own_pronunciation_is_not_judged_by_its_spelling():
    own = {"xq": "W IH N D OW"}
    (verdict,) = verdicts(["open the xq"], speech("open the window"), pronunciations=own)
    assert verdict.final.text == "open the xq"


def test_the_wake_phrase_is_rescored_with_the_command():
    (verdict,) = verdicts(["open the door"], speech("computer open the door"), wake="computer")
    assert was_rescored(verdict)
    assert [word.word for word in verdict.final.words] == ["open", "the", "door"]


@needs_cases
@pytest.mark.parametrize(
    ("recording", "grammar", "accepted"),
    [
        ("unlock.flac", "lock.txt", []),
        ("fifteen.flac", "timer.txt", ["set a timer for fifteen minutes"]),
        ("five-digits.opus", "check3.jsgf", []),
    ],
)
def test_recorded_near_misses(recording, grammar, accepted):
    recognizer = Recognizer(default_engine().compile_file(CASES / grammar))
    found = finals(recognizer.run(FileSource(CASES / recording)))
    assert found
    assert [final.text for final in found if not final.rejected] == accepted


@needs_corpus
def test_coffee_orders_are_accepted_with_every_slot_right():
    grammar = default_engine().compile_file(CORPUS.parent / "grammars" / "barista.jsgf")
    right = 0
    for entry in read_manifest(CORPUS / "barista" / "manifest.csv", "valid", ["size"])[:30]:
        right += has_every_slot_right(entry, Recognizer(grammar).run(FileSource(entry.path)))
    assert right >= 28


@needs_corpus
def test_a_command_that_a_negation_adjoins_is_seldom_accepted():
    scenes = Rooms("valid", 30).negated()
    assert [scene.outcome(scene.events()) for scene in scenes].count("wrong") <= 2


@pytest.mark.parametrize(
    ("text", "doubted"),
    [("fifty three", False), ("fifty minutes", True), ("fifty", True), ("fifteen three", True)],
)
def test_a_ten_is_weighed_against_its_teen_unless_a_unit_follows(text, doubted):
    assert in_doubt_of_its_twin(text.split(), 0) == doubted


@needs_corpus
def test_a_talker_just_before_a_still_mouth_speaks_is_no_negation():
    scenes = Rooms("valid", 12).in_view_with_a_talker(10)
    assert [scene.outcome(scene.events()) for scene in scenes].count("right") >= 10


@pytest.mark.parametrize(("share", "unsure"), [(0.3, True), (0.15, False)])
def test_with_too_many_meanings_in_doubt_there_is_nothing_to_ask(share, unsure):
    engine, judged = default_engine(), []
    sound = np.frombuffer(speech("open the door"), "<i2") / np.float32(32768)
    recognizer = Recognizer(OPEN, on_verdict=lambda *pair: judged.append(pair))
    list(recognizer.run([AudioChunk(sound, 16_000, 0)]))
    [(utterance, verdict)] = judged
    divided = replace(
        verdict.n_best,
        candidates=[replace(verdict.n_best.candidates[0], share=share) for _ in range(3)],
        calibration=lambda _: np.float32([share, 0.99]),
    )
    final = judge(utterance, divided, engine, engine.settings, 0).final
    assert (final.rejected, final.unsure, final.reason) == (True, unsure, "no_match")


def test_a_negation_that_is_nearly_a_command_still_counts_against_the_next_word():
    sound = speech("don't", after=0.26) + speech("stop", before=0)
    negation, command = verdicts(["stop", "donut"], sound)
    assert negation.final.match > default_engine().bundle.tuning.verdict.likely_a_command
    assert negation.final.rejected
    assert command.final.rejected


@needs_corpus
def test_a_command_after_a_hesitation_is_accepted():
    scenes = Rooms("valid", 40).hesitant()
    assert [scene.outcome(scene.events()) for scene in scenes].count("right") >= 36


def heard_with(grammar, samples):
    found = []
    recognizer = Recognizer(f"public <any> = {grammar};", on_verdict=lambda _, v: found.append(v))
    list(recognizer.run([AudioChunk(samples, 16_000, 0)]))
    return found


@needs_corpus
def test_a_digit_is_not_taken_for_two_of_itself():
    eights = [entry for entry in entries("commands", "valid") if entry.text == "eight"]
    doubled = [
        other.confidence
        for entry in eights
        for verdict in heard_with("<0..999>", read_audio(entry.path))
        for other in verdict.final.alternatives
        if other.text == "eight eight"
    ]
    assert len(eights) > 30
    assert max(doubled, default=0) < 0.05


@needs_corpus
def test_letters_spelled_in_noise_are_seldom_accepted_wrongly():
    spelled = [e for e in entries("an4", "valid") if max(map(len, e.text.split())) == 1][:30]
    noise, rng = read_audio(CORPUS / "barista" / "kitchen.flac"), np.random.default_rng(0)
    is_right = []
    for entry in spelled:
        for verdict in heard_with("<letter>+", mix(read_audio(entry.path), noise, 10, rng)):
            if was_rescored(verdict):
                assert verdict.final.confidence <= verdict.n_best.candidates[0].share + 1e-3
            if not verdict.final.rejected:
                is_right.append(verdict.final.text in entry.text)
    assert is_right.count(True) >= 10
    assert is_right.count(False) <= 2


@pytest.mark.parametrize(
    ("keyword", "said", "spotted"),
    [("computer", "the computer is on", True), ("remainder", "he remained there all day", False)],
)
def test_a_keyword_is_heard_amid_talk_and_a_near_miss_is_not(keyword, said, spotted):
    settings = default_engine().settings.changed(keywords=[keyword])
    samples = np.frombuffer(speech(said), "<i2") / np.float32(32768)
    events = Recognizer(settings=settings).run([AudioChunk(samples, 16_000, 0)])
    assert any(event.type == "keyword" for event in events) == spotted


@pytest.mark.parametrize(
    ("share", "hurried", "decoded"), [(0.85, False, True), (0.85, True, False), (0.6, True, True)]
)
def test_in_a_hurry_the_frames_settle_what_they_accept(monkeypatch, share, hurried, decoded):
    runs, by_decoder, with_confidence = [], rescoring.by_decoder, rescoring._with_confidence

    def with_that_share(*own):
        found = with_confidence(*own)
        return replace(found, calibration=lambda _: np.float32([share, 0.99]))

    monkeypatch.setattr(rescoring, "_with_confidence", with_that_share)
    monkeypatch.setattr(rescoring, "by_decoder", lambda *own: runs.append(1) or by_decoder(*own))
    sound = np.frombuffer(speech("turn on the light") + hiss(1), "<i2") / np.float32(32768)
    recognizer = Recognizer(["turn on the light", "open door fifteen"], defer=True)
    events = recognizer.push(AudioChunk(sound, 16_000, 0))
    while recognizer.deferred:
        events += recognizer.resume(hurried=hurried)
    assert [final.rejected for final in finals(events)] == [share < 0.8]
    assert bool(runs) == decoded
