"""Fit what joins the second pass to the first: its gate and its confidence."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from rapidfuzz.distance import Levenshtein

from lipwise.frontends.media import Floats
from lipwise.models.bundle import SecondPass
from lipwise.models.decoding.word_confidence import Confidence, sentence_features
from lipwise.models.grammar.lexicon import pronunciations
from lipwise.recognizer.engine import Engine
from lipwise.recognizer.stages.ranking import NBest
from lipwise.recognizer.stages.rehearing import rehear
from lipwise.recognizer.stages.rescoring import (
    HOPELESS,
    by_decoder,
    by_frames,
    free_words,
    needs_second_pass,
)
from lipwise.training.recipe.fusion.calibration import (
    Attempt,
    Example,
    examples,
    fit_network,
)


def _right_words(example: Example) -> list[bool]:
    """For each word heard and then for the end: it was said, and nothing was lost before it."""
    heard = example.n_best.candidates[0].words
    right = [True] * (len(heard) + 1)
    if not example.labels[0]:
        sounds = (
            [pronunciations(w)[0] for w in words] for words in (heard, example.attempt.text.split())
        )
        for edit in Levenshtein.editops(*sounds):
            right[edit.src_pos] = False
    return right


@dataclass(frozen=True)
class Evidence:
    """What is kept of an example after one step of the passes."""

    kind: str
    weight: float
    labels: tuple[bool, bool]
    features: Floats
    share: float
    word_features: Floats | None
    free: list[int]
    right_words: list[bool] | None

    @classmethod
    def of(cls, example: Example, n_best: NBest) -> Evidence:
        example, attempt = replace(example, n_best=n_best), example.attempt
        # Where a text is empty or comes in parts, what was said in this one is not known.
        is_known = example.labels[0] or (example.is_main and attempt.text and not attempt.in_parts)
        return cls(
            attempt.kind,
            example.weight,
            example.labels,
            n_best.features,
            n_best.candidates[0].share,
            n_best.word_features,
            free_words(n_best, example.utterance.grammar),
            _right_words(example) if is_known else None,
        )


# After the first pass, the encoder and the decoder, as far as those find a sentence.
type Steps = tuple[Evidence, Evidence | None, Evidence | None]


def evidence(engine: Engine, attempts: Iterable[Attempt]) -> Iterator[Steps]:
    """`engine` has the second pass, with no gate."""
    assert engine.bundle.second_pass is not None
    weights = engine.bundle.second_pass.weights
    for example in examples(engine, attempts):
        heard, first, early, late = example.utterance, example.n_best, None, None
        match = first.calibration(first.features)[1] if first.calibration else 1
        is_worth_it = match > HOPELESS / 30 and needs_second_pass(heard, first, engine, True)
        if is_worth_it and (rehearing := rehear(heard, first, engine)):
            early = by_frames(rehearing)
            late = early and by_decoder(rehearing, early, weights)
        yield (
            Evidence.of(example, first),
            Evidence.of(example, early) if early else None,
            Evidence.of(example, late) if late else None,
        )


def _fit_confidence(found: Sequence[Evidence]) -> Confidence:
    counted = [
        (row, right, one.weight)
        for one in found
        if one.right_words is not None and one.word_features is not None
        for at, (row, right) in enumerate(zip(one.word_features, one.right_words, strict=True))
        if at not in one.free
    ]
    rows, labels, weights = zip(*counted, strict=True)
    words = fit_network(np.stack(rows), labels, weights, penalty=8.0)
    features = np.stack(
        [
            np.append(one.features, sentence_features(words(of_words)[:, 0], one.free, one.share))
            for one in found
            if (of_words := one.word_features) is not None
        ]
    )
    sentence = fit_network(features, *_targets(found), penalty=5.0)
    return Confidence(words=words, sentence=sentence)


def _targets(found: Sequence[Evidence]) -> tuple[list[tuple[bool, bool]], list[float]]:
    return [one.labels for one in found], [one.weight for one in found]


def calibrated(second_pass: SecondPass, found: Sequence[Steps]) -> SecondPass:
    firsts = [steps[0] for steps in found]
    gate = fit_network(np.stack([first.features for first in firsts]), *_targets(firsts))
    passed = [steps[1:] for steps in found if gate(steps[0].features)[1] > HOPELESS]
    early, late = (_fit_confidence([*filter(None, step)]) for step in zip(*passed, strict=True))
    return second_pass.model_copy(update={"gate": gate, "by_frames": early, "by_decoder": late})
