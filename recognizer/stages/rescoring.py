"""The second pass, which goes only as far as the decision needs: its encoder, its decoder, and
then its large encoder.
"""

from dataclasses import replace
from functools import cache
from math import log

import numpy as np

from lipwise.configs.settings import RecognizerSettings
from lipwise.frontends.media import FRAME_RATE
from lipwise.models.bundle import RankingWeights, SecondPass
from lipwise.models.decoding.confidence import amount
from lipwise.models.decoding.word_confidence import (
    Confidence,
    Spelled,
    decoder_features,
    decoder_support,
    in_doubt_of_its_twin,
    spell,
    teens_and_tens,
)
from lipwise.models.grammar.expressions import OTHER_SPEECH
from lipwise.models.memory import release_freed_memory
from lipwise.models.stored import Floats
from lipwise.recognizer.compiler import CompiledGrammar
from lipwise.recognizer.engine import Engine
from lipwise.recognizer.stages.ranking import NBest
from lipwise.recognizer.stages.rehearing import Rehearing, rehear
from lipwise.recognizer.stages.speaker_check import speaker_doubt
from lipwise.recognizer.stages.utterance import Utterance
from lipwise.recognizer.stages.verdict import is_amid_talk, outcome

_MOST_CONTENDERS, _CONTENDING = 6, 9.0
# Speech with a lower `match` than this is not worth the next step.
HOPELESS = 0.03
# Nor is a meaning this sure, in a short window and in a long one, where each step costs more.
_SURE, _WINDOW_FRAMES = (0.95, 0.92), (60, 100)
# The large encoder costs most, and has its own bounds.
_LARGE_HOPELESS, _LARGE_SURE = (0.15, 0.4), (0.92, 0.8)
# Whisper has heard nothing longer.
_LONGEST_FRAMES = 30 * FRAME_RATE
# A word that is not spelled as it sounds costs no more than this, so that the frames decide.
_UNSPELLED_WORD = -4.0
# About what the decoder gives a piece of a command without the sound.
_USUAL_PIECE = -6.0
# Up to this many phones, words cost the decoder alike. A bonus by length would make "a" a "t".
_SHORT_WORD = 3


def needs_second_pass(utterance: Utterance, first: NBest, engine: Engine, reject: bool) -> bool:
    second_pass = engine.bundle.second_pass
    if second_pass is None or not utterance.audio.present.any() or (utterance.cut and reject):
        return False
    if reject and is_amid_talk(utterance, first, engine.bundle.tuning):
        return False
    if reject and speaker_doubt(utterance, first.alignment, engine):
        return False
    spans = first.alignment.spans
    if OTHER_SPEECH in first.candidates[0].words or spans[-1][1] - spans[0][0] > _LONGEST_FRAMES:
        return False
    return not reject or not second_pass.gate or second_pass.gate(first.features)[1] > HOPELESS


def rescore(
    utterance: Utterance, first: NBest, engine: Engine, settings: RecognizerSettings, hurried: bool
) -> NBest | None:
    """None if the second pass finds no whole sentence."""
    second_pass = engine.bundle.second_pass
    assert second_pass is not None
    if (rehearing := rehear(utterance, first, engine)) is None:
        return None
    if (early := by_frames(rehearing)) is None:
        return None
    frames = len(rehearing.sound)
    sure, large_hopeless, large_sure = (
        float(np.interp(frames, _WINDOW_FRAMES, ends))
        for ends in (_SURE, _LARGE_HOPELESS, _LARGE_SURE)
    )
    if second_pass.by_frames:
        early = _with_confidence(early, second_pass.by_frames, utterance.grammar)
        if hurried and second_pass.by_frames.sentence(early.features)[0] >= sure:
            # Only its share of the N best holds it back. In a hurry, one that is accepted will do.
            sure = 0.0
        if _is_decided(early, (HOPELESS if settings.reject else 0, sure), engine, settings):
            return early
    if (late := by_decoder(rehearing, early, second_pass.weights)) is None:
        return None
    late = _with_confidence(late, second_pass.by_decoder, utterance.grammar)
    if hurried or not late.calibration:
        return late
    if _is_decided(late, (large_hopeless, large_sure), engine, settings):
        return late
    last = _by_large_encoder(rehearing, second_pass)
    # Only the hardest utterances come so far, and they take tens of megabytes.
    release_freed_memory()
    return last or late


def _is_decided(
    found: NBest, bounds: tuple[float, float], engine: Engine, settings: RecognizerSettings
) -> bool:
    """Whether it is hopeless or sure, by those `bounds`."""
    assert found.calibration is not None
    (hopeless, sure), words = bounds, found.candidates[0].words
    right, match = found.calibration(found.features).tolist()
    if max(right, match) < hopeless:
        return True
    if found.word_ceilings is not None:
        right = min(right, float(found.word_ceilings.min()))
    elif any(in_doubt_of_its_twin(words, at) for at in range(len(words))):
        # The frames cannot tell "fifteen" from "fifty".
        return False
    decided = outcome(right, match, settings.sensitivity, engine.bundle.tuning.verdict)
    return right >= sure and decided == "accepted"


def _by_large_encoder(rehearing: Rehearing, second_pass: SecondPass) -> NBest | None:
    closer = rehearing.with_large_encoder()
    if closer is None or (early := by_frames(closer)) is None:
        return None
    late = by_decoder(closer, early, second_pass.large_weights)
    return late and _with_confidence(late, second_pass.by_decoder, closer.utterance.grammar)


def by_frames(rehearing: Rehearing) -> NBest | None:
    found = rehearing.ranked()
    return found[0] if found else None


def _log_probability(spelled: Spelled, of_pieces: Floats) -> float:
    unspelled = np.bincount(spelled.word_of, of_pieces * ~spelled.known)
    return float(of_pieces[spelled.known].sum() + unspelled.clip(_UNSPELLED_WORD).sum())


def _bonuses(
    sentences: list[list[str]], grammar: CompiledGrammar, weights: RankingWeights
) -> list[float]:
    phones = cache(lambda word: max(len(grammar.pronounce(word)[0]), _SHORT_WORD))
    return [
        weights.word * len(words)
        + weights.phone * sum(map(phones, words))
        + weights.length * log(max(len(words) - len(grammar.wake), 1))
        + weights.repeat * grammar.graph.network.repeated_choices(words)
        for words in sentences
    ]


def by_decoder(rehearing: Rehearing, early: NBest, weights: RankingWeights) -> NBest | None:
    """`early` is what `by_frames` gave."""
    rehearing = rehearing.deepened(
        amount(early.features, "mean_deficit") * amount(early.features, "frames")
    )
    second_pass, trust = rehearing.engine.bundle.second_pass, rehearing.trust
    assert second_pass is not None
    network, encoded, hypotheses = second_pass.network, rehearing.encoded, rehearing.hypotheses
    grammar, tuning = rehearing.utterance.grammar, rehearing.engine.bundle.tuning
    sentences = [one.words for one in hypotheses]
    spelled = spell(sentences, network.pieces, grammar.pronunciations)
    heard = network.score(encoded, [sentence.pieces for sentence in spelled])
    decoded = [
        weights.decoder * _log_probability(one, scores.log_probabilities)
        for one, scores in zip(spelled, heard, strict=True)
    ]
    bonuses = _bonuses(sentences, grammar, weights)
    # The decoder knows most of what the frames do about the sound, and nothing about the lips.
    scale = trust * weights.frames + (1 - trust) * tuning.verdict.acoustic_scale
    log_odds: Floats = np.array(
        [
            scale * one.score + trust * (score + bonus)
            for one, score, bonus in zip(hypotheses, decoded, bonuses, strict=True)
        ],
        np.float32,
    )
    # The decoder expects prose. Taking that out needs a second run, so only the contenders get one.
    lengths = np.array([len(sentence.pieces) for sentence in spelled])
    guessed = log_odds + trust * weights.prose * _USUAL_PIECE * lengths
    order = np.argsort(-guessed)[:_MOST_CONTENDERS].tolist()
    close = [n for n in order if guessed[n] > guessed.max() - _CONTENDING]
    priors = network.expected(
        encoded, [spelled[n].pieces for n in close], [heard[n] for n in close]
    )
    expected = dict(zip(close, priors, strict=True))
    prose = {n: _log_probability(spelled[n], expected[n].log_probabilities) for n in close}
    log_odds += [
        trust * weights.prose * prose.get(n, max(prose.values())) for n in range(len(spelled))
    ]

    found = rehearing.ranked(log_odds)
    if found is None or (number := found[0].candidates[0].number) not in expected:
        return None
    (second, sentence), texts = found, network.pieces.texts
    assert second.word_features is not None
    of_words = decoder_features(spelled[number], heard[number], expected[number], sentence, texts)
    return replace(
        second,
        scale=float(scale),
        features=np.append(second.features, decoder_support(heard[number], expected[number])),
        word_features=np.column_stack([of_words, second.word_features]),
        word_ceilings=teens_and_tens(spelled[number], heard[number], sentence, trust),
    )


def free_words(n_best: NBest, grammar: CompiledGrammar) -> list[int]:
    """The places of the best sentence's words whose wording does not count."""
    meanings = n_best.candidates[0].meanings
    return [len(grammar.wake) + place for place in meanings[0].free] if meanings else []


def _with_confidence(n_best: NBest, fitted: Confidence | None, grammar: CompiledGrammar) -> NBest:
    if fitted is None or n_best.word_features is None:
        return replace(n_best, calibration=None)
    chances, added = fitted.of_words(
        n_best.word_features, free_words(n_best, grammar), n_best.candidates[0].share
    )
    features = np.append(n_best.features, added)
    # The fitted network looks for words that the grammar lacks, and would overlook the many close
    # rivals within a string of letters or digits. The lips' shares understate, so they bound less.
    most = np.array([n_best.candidates[0].share ** (1 - amount(features, "video_weight")), 1])
    return replace(
        n_best,
        features=features,
        calibration=lambda measured: np.minimum(fitted.sentence(measured), most, dtype=np.float32),
        word_chances=chances,
    )
