"""Fit the chance that a spotted keyword was said, on speech that no network trained on."""

import random
from collections.abc import Iterator

import numpy as np
from sklearn.linear_model import LogisticRegression

from lipwise.frontends.files import read_audio
from lipwise.frontends.media import BLOCK_FRAMES, FRAME_SAMPLES, SAMPLE_RATE, AudioChunk, Floats
from lipwise.models.decoding.alignment import align
from lipwise.models.grammar.lexicon import pronunciations
from lipwise.models.tuning import KeywordTuning
from lipwise.recognizer.engine import Engine
from lipwise.recognizer.stages.fusion import Fusion
from lipwise.recognizer.stages.keywords import FIRST_FEATURES, Keywords
from lipwise.recognizer.stages.synchrony import Synchroniser
from lipwise.training.evaluation.replay import score
from lipwise.training.noise import mix
from lipwise.training.recipe.fusion.made_up_grammars import MadeUpGrammars
from lipwise.training.recipe.work import Work

_PHRASES_PER_SENTENCE, _DECOYS, _NEAR_MISSES = 3, 16, 2
_PHONES, _LONG_WORD = range(3, 13), 6
# Talk goes on for hours between keywords, so each false sighting stands for this many.
_FALSE_WEIGHT = 4.0


def _scores(engine: Engine, samples: Floats) -> list[Floats]:
    return score(engine, [AudioChunk(samples, SAMPLE_RATE, 0.0)], ["audio"])


def _sightings(
    engine: Engine, samples: Floats, texts: list[str]
) -> Iterator[tuple[str, float, Floats]]:
    """Each one's text, its middle in frames, and the features of the first pass and of both."""
    keywords, fusion = Keywords(texts, engine, engine.compile()), Fusion(engine, None)
    steps = Synchroniser(engine, ["audio"])(_scores(engine, samples), last=True)
    found = [one for rows in steps for one in keywords(fusion(rows, 0.0))] + keywords.end()
    for one in found:
        middle = one.time((one.span.start + one.span.stop) // 2) * SAMPLE_RATE / FRAME_SAMPLES
        features = keywords.second_features(one)
        yield one.text, middle, np.append(one.features, [] if features is None else features)


def _near_misses(said: str, grammars: MadeUpGrammars, rng: np.random.Generator) -> list[str]:
    """Words that sound like long ones of `said`, as "remained" does like "remainder"."""
    long = [word for word in said.split() if len(pronunciations(word)[0]) >= _LONG_WORD]
    chosen = rng.permutation(long)[:_NEAR_MISSES].tolist()
    return [str(rng.choice(grammars.neighbours(word)[:4])) for word in chosen]


def examples(engine: Engine, work: Work, noises: list[Floats]) -> Iterator[tuple[Floats, bool]]:
    """Phrases where they stand in their sentences and cut out of them; and, as decoys, others'
    phrases and near misses.
    """
    rng, hmm_of, sentences = np.random.default_rng(0), engine.compile().hmm_of, []
    read = work.entries("librispeech", "train")
    grammars = MadeUpGrammars((w for entry in read for w in entry.text.split()), random.Random(0))
    spoken = [entry for entry in work.entries("wild", "train") if entry.text]
    for entry in work.entries("librispeech", "valid") + spoken:
        samples, words = read_audio(entry.path), entry.text.split()
        heard = engine.rows(_scores(engine, samples)).audio
        if (aligned := align(words, heard["scores"], hmm_of)) is None:
            continue
        phrases = [
            (
                " ".join(words[at : at + count]),
                aligned.spans[at][0],
                aligned.spans[at + count - 1][1],
            )
            for count in (1, 2)
            for at in range(len(words) - count)
            if min(map(len, words[at : at + count])) > 3
            and sum(len(pronunciations(word)[0]) for word in words[at : at + count]) in _PHONES
        ]
        chosen = [phrases[at] for at in rng.permutation(len(phrases))[:_PHRASES_PER_SENTENCE]]
        sentences.append((entry.text, samples, chosen))
    everything = [text for _, _, phrases in sentences for text, _, _ in phrases]

    def noisy(samples: Floats) -> Floats:
        return mix(samples, noises[rng.integers(len(noises))], rng.uniform(3, 15), rng)

    for number, (said, samples, phrases) in enumerate(sentences):
        drawn = rng.choice(everything, _DECOYS).tolist() + _near_misses(said, grammars, rng)
        decoys = [text for text in drawn if text not in said]
        texts = decoys + [text for text, _, _ in phrases]
        sound = noisy(samples) if number % 2 else samples
        for text, middle, features in _sightings(engine, sound, texts):
            if text in decoys or any(t == text and a < middle < b for t, a, b in phrases):
                yield features, text not in decoys
        for text, start, end in phrases:
            alone = samples[start * FRAME_SAMPLES : end * FRAME_SAMPLES]
            sound = noisy(np.pad(alone, 6 * BLOCK_FRAMES * FRAME_SAMPLES))
            for spotted, _, features in _sightings(engine, sound, [text, *decoys]):
                yield features, spotted == text


def fitted(found: list[tuple[Floats, bool]]) -> KeywordTuning:
    features, said = np.stack([f for f, _ in found]), [is_said for _, is_said in found]

    def weights(columns: Floats) -> tuple[float, ...]:
        model = LogisticRegression(alpha=1 / 3, class_weight={False: _FALSE_WEIGHT}, max_iter=2000)
        model.fit(columns[:, 1:], said)
        return tuple(round(float(weight), 2) for weight in (*model.intercept_, *model.coef_[0]))

    first, second = np.hsplit(features, [len(FIRST_FEATURES)])
    changes = {"second_weights": weights(second)} if second.size else {}
    return KeywordTuning(first_weights=weights(first)).model_copy(update=changes)
