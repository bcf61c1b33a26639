"""Rescore an N-best list by the lip examples of the person in view."""

from collections import defaultdict
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import islice

import numpy as np

from lipwise.models.adaptation.examples import REST, Examples, Templates
from lipwise.models.decoding.n_best import n_best
from lipwise.models.decoding.search import Hypothesis
from lipwise.models.decoding.word_confidence import TEENS_AND_TENS
from lipwise.models.fusion.rules import sigmoid
from lipwise.models.grammar.expressions import OTHER_SPEECH
from lipwise.models.scorers.lip_templates import TemplateMatcher
from lipwise.models.stored import Floats
from lipwise.recognizer.engine import Engine
from lipwise.recognizer.learning.adaptation_data import QUIET_SNR, whole_ticks
from lipwise.recognizer.learning.lip_adaptation import LipNetwork
from lipwise.recognizer.stages.first_pass import with_filler
from lipwise.recognizer.stages.ranking import NBest, ranked
from lipwise.recognizer.stages.utterance import Utterance

MOST_HYPOTHESES, _AROUND_SPEECH_FRAMES = 32, 30
# What a unit of the templates' score is worth in nats, and how far behind it rules a sentence out.
_MATCH_NATS, _HOPELESS = 2.5, 40.0
# The lips are in the first pass too, so this much of its score is taken back, by their weight.
_COUNTED_TWICE = 0.6
# In quiet, the lips are not asked about a meaning that has this share.
_DECIDED = 0.95
# From this SNR down the lips may vouch that the speech was in the grammar. In quiet they may not,
# for the sound tells a near miss better.
_LOUD_SNR = 4.0
# The log-odds of that, from the templates' lead over a sentence with a word that they do not know.
_LEAD_NATS, _EVEN_LEAD = 2.5, 0.7
# Only the second pass tells "fifteen" from "fifty", so one that the lips bring in stays in doubt.
_UNCHECKED_TEEN_OR_TEN = 0.4


def with_matches(
    hypotheses: list[Hypothesis], log_odds: Floats, matcher: TemplateMatcher, lips_share: float
) -> Floats:
    """`log_odds`, of which `lips_share` came from the lips already, with the templates' evidence.

    That moves probability only between sentences that have the same words with no example, so
    such a word neither gains nor loses.
    """
    matches = np.array([matcher(hypothesis.words) for hypothesis in hypotheses], np.float32)
    change = _MATCH_NATS * matches - _COUNTED_TWICE * lips_share * log_odds
    groups, nats, total = defaultdict(list), np.zeros_like(log_odds), np.logaddexp.reduce
    for index, hypothesis in enumerate(hypotheses):
        # A word could hide in an unknown neighbour's ticks, so the places must be the same too.
        pattern = tuple(None if word in matcher else word for word in hypothesis.words)
        groups[pattern if any(pattern) else ()].append(index)
    for group in groups.values():
        if np.isfinite(best := change[group].max()):
            own = np.maximum(change[group] - best, -_HOPELESS)
            nats[group] = own + total(log_odds[group]) - total(log_odds[group] + own)
    return log_odds + nats


def carried_ceilings(heard: list[str], ceilings: Floats, seen: list[str]) -> Floats:
    """The `ceilings` of the words that were `heard`, for those that the lips prefer."""
    unchecked = [any(word in pair for pair in TEENS_AND_TENS) for word in seen]
    carried = np.where([*unchecked, False], _UNCHECKED_TEEN_OR_TEN, 1).astype(np.float32)
    for old, new, size in SequenceMatcher(None, heard, seen).get_matching_blocks():
        carried[new : new + size] = ceilings[old : old + size]
    return carried


def _widened(utterance: Utterance, found: NBest, engine: Engine) -> tuple[list[Hypothesis], Floats]:
    """A second pass leaves a long list. The first pass's is too short to hold what the lips see."""
    if not found.reheard:
        grammar, bundle = utterance.grammar, engine.bundle
        frames, beam = with_filler(found.fused, grammar, bundle), 2 * bundle.beam
        if more := list(islice(n_best(grammar.graph, frames, beam), MOST_HYPOTHESES)):
            scores = np.array([hypothesis.score for hypothesis in more], np.float32)
            return more, scores * np.float32(bundle.tuning.verdict.acoustic_scale)
    return found.hypotheses, found.log_odds


class ExampleScorer:
    def __init__(self, network: LipNetwork) -> None:
        self._network, self._templates = network, Templates()

    def __call__(
        self, examples: Examples, utterance: Utterance, found: NBest, engine: Engine
    ) -> NBest:
        video, spans, first = utterance.video, found.alignment.spans, found.candidates[0]
        snr = _LOUD_SNR if utterance.snr is None else utterance.snr
        loudness = float(np.interp(snr, (_LOUD_SNR, QUIET_SNR), (1, 0)))
        known = {example.word for example in examples}
        if REST not in known or video is None or (first.share > _DECIDED and not loudness):
            return found
        if OTHER_SPEECH in first.words or video.usable[found.alignment.classes > 0].mean() < 0.8:
            return found
        hypotheses, log_odds = found.hypotheses, found.log_odds
        if loudness:
            hypotheses, log_odds = _widened(utterance, found, engine)
        if all(known.isdisjoint(hypothesis.words) for hypothesis in hypotheses):
            return found
        frames, features = whole_ticks(
            video, spans[0][0] - _AROUND_SPEECH_FRAMES, spans[-1][1] + _AROUND_SPEECH_FRAMES
        )
        self._templates.follow(examples)
        sentences = [hypothesis.words for hypothesis in hypotheses]
        matcher = TemplateMatcher(
            self._templates, self._network.embed(features), video.usable[frames[:, 0]], sentences
        )
        weight = float(utterance.weights[found.alignment.classes > 0, engine.camera].mean())
        log_odds = with_matches(hypotheses, log_odds, matcher, loudness * weight)
        if (rescored := ranked(utterance, engine, found.fused, hypotheses, log_odds)) is None:
            return found
        best, calibration = rescored.candidates[0], found.calibration
        right, match = calibration(found.features).tolist() if calibration else [first.share] * 2
        in_grammar = min(right / first.share, 1.0)
        if known.issuperset(best.words):
            seen = sigmoid(
                np.array([_LEAD_NATS * (matcher.lead(best.words) - _EVEN_LEAD)], np.float32)
            ).item()
            in_grammar += loudness * max(seen - in_grammar, 0)
            match += loudness * max(seen - match, 0)
        chances = np.array([in_grammar * best.share, match], np.float32)
        if (ceilings := found.word_ceilings) is not None:
            ceilings = carried_ceilings(first.words, ceilings, best.words)
        return replace(
            rescored,
            calibration=lambda _: chances,
            reheard=found.reheard,
            word_chances=found.word_chances if best.words == first.words else None,
            word_ceilings=ceilings,
        )
