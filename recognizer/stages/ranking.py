"""Rank an utterance's N best by meaning, and measure the best one's confidence features."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from lipwise.models.decoding.alignment import Alignment, align
from lipwise.models.decoding.confidence import confidence_features
from lipwise.models.decoding.search import Hypothesis
from lipwise.models.grammar.meaning import Meaning
from lipwise.models.scorers.rows import posteriors
from lipwise.models.stored import Floats
from lipwise.recognizer.engine import Engine
from lipwise.recognizer.stages.filler import with_filler
from lipwise.recognizer.stages.utterance import Utterance

_LONE_MARGIN = 100.0


@dataclass
class Candidate:
    """The sentences of one meaning. `words`, with any wake phrase, is the likeliest of them, and
    `number` its place among the hypotheses. `share` is their pooled probability among the N best.
    Several `meanings` sound the same.
    """

    words: list[str]
    number: int
    meanings: list[Meaning]
    share: float


@dataclass(frozen=True)
class NBest:
    """`alignment` and `features` are the first candidate's, and `calibration` reads those.

    The `hypotheses` were found in the frames `fused`, and have these `log_odds`, in which those
    count by `scale`. Once `reheard` by a second pass, `word_chances` says how likely each of the
    first candidate's words is right, and its end. Confidence may not pass the `word_ceilings`.
    """

    hypotheses: list[Hypothesis]
    fused: Floats
    log_odds: Floats
    scale: float
    candidates: list[Candidate]
    alignment: Alignment
    features: Floats
    calibration: Callable[[Floats], Floats] | None
    reheard: bool = False
    word_features: Floats | None = None
    word_chances: Floats | None = None
    word_ceilings: Floats | None = None


def _by_meaning(
    utterance: Utterance, hypotheses: Sequence[Hypothesis], shares: Floats
) -> list[Candidate]:
    grammar, pooled = utterance.grammar, dict[frozenset[Hashable], Candidate]()
    for number in np.argsort(-shares, kind="stable").tolist():
        words = hypotheses[number].words
        meanings = utterance.meanings(tuple(words[len(grammar.wake) :]))
        keys = frozenset(meaning.key for meaning in meanings)
        pooled.setdefault(keys, Candidate(words, number, meanings, 0.0)).share += float(
            shares[number]
        )
    return sorted(pooled.values(), key=lambda candidate: -candidate.share)


def ranked(
    utterance: Utterance,
    engine: Engine,
    fused: Floats,
    hypotheses: list[Hypothesis],
    log_odds: Floats | None = None,
) -> NBest | None:
    """`hypotheses` were found in `fused`, and without `log_odds` their scores there decide. None
    if the best cannot be aligned with that.
    """
    grammar, scale = utterance.grammar, engine.bundle.tuning.verdict.acoustic_scale
    if log_odds is None:
        log_odds = np.array([scale * hypothesis.score for hypothesis in hypotheses], np.float32)
    best, *others = candidates = _by_meaning(utterance, hypotheses, posteriors(log_odds))
    scores = with_filler(fused, grammar, engine.bundle)
    aligned = align(best.words, scores, grammar.hmm_of, grammar.opening_class)
    if aligned is None:
        return None
    first = aligned.spans[0][0] if grammar.wake else 0
    behind = [hypotheses[best.number].score - hypotheses[other.number].score for other in others]
    video_weight = 0.0
    if engine.camera is not None:
        video_weight = float(utterance.weights[aligned.classes > 0, engine.camera].mean())
    if grammar.has_filler:
        # Other speech, where the grammar allows it, is no sign of a mistake.
        scores[:, -1] = fused.max(axis=1)
    features = confidence_features(
        scores[first:],
        aligned.within(slice(first, None)),
        min(behind, default=_LONE_MARGIN),
        (0.0, 0.0) if grammar.wake else utterance.talk_before,
        video_weight,
        utterance.snr or 0.0,
    )
    calibration = engine.bundle.calibration
    return NBest(hypotheses, fused, log_odds, scale, candidates, aligned, features, calibration)


def rank(utterance: Utterance, engine: Engine) -> NBest | None:
    """By the first pass alone."""
    if not utterance.hypotheses:
        return None
    return ranked(utterance, engine, utterance.fused, utterance.hypotheses)
