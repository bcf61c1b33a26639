"""Rescore an N-best list by the lip examples of the person in view."""

from collections import defaultdict
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import islice

import numpy as np

from lipwise.models.adaptation.examples import REST, Examples, Templates
from lipwise.models.decoding.graph import build_graph
from lipwise.models.decoding.n_best import n_best
from lipwise.models.decoding.search import NO_BEAM, Hypothesis
from lipwise.models.decoding.word_confidence import in_doubt_of_its_twin
from lipwise.models.fusion.rules import sigmoid
from lipwise.models.grammar.automaton import WordNetwork
from lipwise.models.grammar.expressions import OTHER_SPEECH
from lipwise.models.scorers.lip_templates import TemplateMatcher
from lipwise.models.stored import Floats
from lipwise.recognizer.engine import Engine
from lipwise.recognizer.learning.adaptation_data import QUIET_SNR, whole_ticks
from lipwise.recognizer.learning.lip_adaptation import LipNetwork, trained_words
from lipwise.recognizer.stages.filler import with_filler
from lipwise.recognizer.stages.ranking import NBest, ranked
from lipwise.recognizer.stages.utterance import Utterance

MOST_HYPOTHESES, _AROUND_SPEECH_FRAMES = 32, 30
# So many nats behind, by the templates, rule a sentence out.
_HOPELESS = 40.0
# Only the second pass tells "fifteen" from "fifty", so one that the lips bring in stays in doubt.
_UNCHECKED_TEEN_OR_TEN = 0.4


def with_matches(
    hypotheses: list[Hypothesis], log_odds: Floats, matcher: TemplateMatcher, match_nats: float
) -> Floats:
    """`log_odds` with the templates' evidence.

    That moves probability only between sentences that have the same words with no example, so
    such a word neither gains nor loses.
    """
    change = match_nats * np.array([matcher(one.words) for one in hypotheses], np.float32)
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
    unchecked = [in_doubt_of_its_twin(seen, at) for at in range(len(seen))]
    carried = np.where([*unchecked, False], _UNCHECKED_TEEN_OR_TEN, 1).astype(np.float32)
    for old, new, size in SequenceMatcher(None, heard, seen).get_matching_blocks():
        carried[new : new + size] = ceilings[old : old + size]
    return carried


def _with_odds_raised(share: float, before: float, after: float) -> float:
    """Calibration found that a share of `before` understates a chance of `after`."""
    raised = share * after * (1 - before)
    return raised / (raised + (1 - share) * before * (1 - after) + 1e-12)


def _widened(utterance: Utterance, found: NBest, engine: Engine) -> tuple[list[Hypothesis], Floats]:
    """A second pass leaves a long list. The first pass's is too short to hold what the lips see."""
    if not found.reheard:
        grammar, bundle = utterance.grammar, engine.bundle
        frames, beam = with_filler(found.fused, grammar, bundle), 2 * bundle.beam
        if more := list(islice(n_best(grammar.graph, frames, beam), MOST_HYPOTHESES)):
            scores = np.array([hypothesis.score for hypothesis in more], np.float32)
            return more, scores * np.float32(bundle.tuning.verdict.acoustic_scale)
    return found.hypotheses, found.log_odds


def _prefix_tree(sentences: list[list[str]]) -> WordNetwork:
    tree = WordNetwork([{}], [False])
    for sentence in sentences:
        junction = 0
        for word in sentence:
            junction = tree.exits[junction].setdefault(word, len(tree.exits))
            if junction == len(tree.exits):
                tree.exits.append({})
                tree.final.append(False)
        tree.final[junction] = True
    return tree


def _reweighed(
    hypotheses: list[Hypothesis], utterance: Utterance, found: NBest, engine: Engine, share: float
) -> Floats:
    """How the log-odds change when the templates stand in for the lip network, by that `share`.

    It is fitted to the same examples, so it would count them twice, and against words with none.
    """
    grammar, bundle, seen = utterance.grammar, engine.bundle, utterance.seen
    tuning = bundle.tuning.examples
    change = tuning.sound_added * (found.fused - seen) - tuning.network_replaced * seen
    frames = with_filler(np.asarray(found.fused + share * change, np.float32), grammar, bundle)
    tree = _prefix_tree([one.words for one in hypotheses])
    graph = build_graph(tree, grammar.hmm_of, bundle.word_penalty, grammar.opening_class)
    scores = {tuple(one.words): one.score for one in n_best(graph, frames, NO_BEAM)}
    least = min(scores.values(), default=0.0)
    gains = [scores.get(tuple(one.words), least) - one.score for one in hypotheses]
    return found.scale * np.array(gains, np.float32)


class ExampleScorer:
    def __init__(self, network: LipNetwork) -> None:
        self._network, self._templates = network, Templates()

    def __call__(
        self, examples: Examples, utterance: Utterance, found: NBest, engine: Engine
    ) -> NBest | None:
        """None if there is no sound, and the mouth only did as it does between commands."""
        video, spans, first = utterance.video, found.alignment.spans, found.candidates[0]
        tuning = engine.bundle.tuning.examples
        snr = tuning.loud_snr if utterance.snr is None else utterance.snr
        loudness = float(np.interp(snr, (tuning.loud_snr, QUIET_SNR), (1, 0)))
        known = {example.word for example in examples}
        if REST not in known or video is None or (first.share > tuning.decided and not loudness):
            return found
        if OTHER_SPEECH in first.words or video.usable[found.alignment.classes > 0].mean() < 0.8:
            return found
        hypotheses, log_odds = found.hypotheses, found.log_odds
        if loudness:
            hypotheses, log_odds = _widened(utterance, found, engine)
        words = {word for hypothesis in hypotheses for word in hypothesis.words}
        taught = words & known
        new = taught - trained_words(engine)
        # In quiet, the network's reading of its own words is enough.
        if not (taught if loudness else new):
            return found
        frames, features = whole_ticks(
            video, spans[0][0] - _AROUND_SPEECH_FRAMES, spans[-1][1] + _AROUND_SPEECH_FRAMES
        )
        self._templates.follow(examples)
        sentences = [hypothesis.words for hypothesis in hypotheses]
        matcher = TemplateMatcher(
            self._templates, self._network.embed(features), video.usable[frames[:, 0]], sentences
        )
        if replaced := loudness * len(new) / len(words):
            log_odds = log_odds + _reweighed(hypotheses, utterance, found, engine, replaced)
        worth = (tuning.familiar_match_nats, tuning.match_nats)
        nats = float(np.interp(len(new) / len(taught), (0, 1), worth))
        log_odds = with_matches(hypotheses, log_odds, matcher, nats)
        if (rescored := ranked(utterance, engine, found.fused, hypotheses, log_odds)) is None:
            return found
        best, calibration = rescored.candidates[0], found.calibration
        right, match = calibration(found.features).tolist() if calibration else [first.share] * 2
        in_grammar = min(right / first.share, 1.0)
        if known.issuperset(best.words):
            if utterance.snr is None and matcher(best.words) - matcher([]) < tuning.over_rest:
                return None
            lead = matcher.lead(best.words) - tuning.even_lead
            seen = sigmoid(np.array([tuning.lead_nats * lead], np.float32)).item()
            in_grammar += loudness * max(seen - in_grammar, 0)
            match += loudness * max(seen - match, 0)
        share = best.share
        if best.words == first.words and right > first.share:
            share = _with_odds_raised(share, first.share, right)
        chances = np.array([in_grammar * share, match], np.float32)
        if (ceilings := found.word_ceilings) is not None:
            ceilings = carried_ceilings(first.words, ceilings, best.words)
        return replace(
            rescored,
            calibration=lambda _: chances,
            reheard=found.reheard,
            word_chances=found.word_chances if best.words == first.words else None,
            word_ceilings=ceilings,
        )
