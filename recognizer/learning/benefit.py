"""Measure what enrolment has done for the lips."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
from rapidfuzz.distance import Levenshtein

from lipwise.models.adaptation.examples import REST, Templates, with_examples
from lipwise.models.bundle import Bundle
from lipwise.models.decoding.graph import build_graph
from lipwise.models.decoding.n_best import n_best
from lipwise.models.scorers.lip_layers import LipLayers
from lipwise.models.scorers.lip_templates import TemplateMatcher
from lipwise.recognizer.engine import CompiledGrammar
from lipwise.recognizer.learning.adaptation_data import AdaptationData
from lipwise.recognizer.learning.example_scoring import MOST_HYPOTHESES, with_matches
from lipwise.recognizer.learning.lip_adaptation import LipNetwork
from lipwise.recognizer.stages.filler import with_filler

_FOLDS, _BEAM = 3, 150.0


@dataclass(frozen=True)
class Benefit:
    """The share of the enrolled words that the lips alone misread, before and after enrolment.

    Each phrase is tested on a fit that has not seen it.
    """

    words: int
    errors_before: float
    errors_after: float


def cross_validate(
    phrases: Sequence[AdaptationData],
    network: LipNetwork,
    grammar: CompiledGrammar,
    bundle: Bundle,
) -> Benefit | None:
    in_grammar = set(grammar.graph.words).issuperset
    if len(phrases) < _FOLDS or not all(in_grammar(phrase.words) for phrase in phrases):
        return None
    graph = build_graph(grammar.automaton.network(), grammar.hmm_of, bundle.word_penalty)

    def errors(phrase: AdaptationData, layers: LipLayers, templates: Templates) -> int:
        features = phrase.features.astype(np.float32)
        scores = network.scores(layers, features, layers.memory())
        frames = with_filler(scores, grammar, bundle)
        if not (found := list(islice(n_best(graph, frames, _BEAM), MOST_HYPOTHESES))):
            return len(phrase.words)
        odds = np.array([x.score * bundle.tuning.verdict.acoustic_scale for x in found], np.float32)
        if REST in templates:
            seen, sentences = np.ones(len(features), np.float32), [x.words for x in found]
            matcher = TemplateMatcher(templates, network.embed(features), seen, sentences)
            odds = with_matches(found, odds, matcher, 1.0)
        return int(Levenshtein.distance(phrase.words, found[odds.argmax()].words))

    shipped = LipNetwork(network.scorer, {}).layers()
    before, after = sum(errors(phrase, shipped, Templates()) for phrase in phrases), 0
    # Prompts come round in turn, so every third could be all the examples of a word.
    folds = np.array_split(np.arange(len(phrases)), _FOLDS)
    for fold in (set(numbers.tolist()) for numbers in folds):
        taught, templates = [x for n, x in enumerate(phrases) if n not in fold], Templates()
        templates.follow(with_examples((), chain.from_iterable(map(network.examples, taught))))
        layers = network.fit(taught)
        after += sum(errors(phrases[n], layers, templates) for n in fold)
    words = sum(len(phrase.words) for phrase in phrases)
    return Benefit(words, round(before / words, 3), round(after / words, 3))
