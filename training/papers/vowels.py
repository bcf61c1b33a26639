"""Cut vowels out of sentences by forced alignment."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from lipwise.configs.systems import System
from lipwise.configs.text import ConfigError
from lipwise.frontends.files import read_audio
from lipwise.frontends.media import BLOCK_FRAMES, BLOCK_SAMPLES, FRAME_SAMPLES, Floats
from lipwise.models.grammar.lexicon import pronunciations
from lipwise.models.grammar.phones import PHONE_STATES, VOWELS
from lipwise.models.stored import Indices
from lipwise.training.data.manifest import Entry
from lipwise.training.gaussian.examples import ExampleReader, progress
from lipwise.training.gaussian.feature_cache import cached, fingerprint

_PHONE_OF_STATE = {state: phone for phone, states in PHONE_STATES.items() for state in states}
# A token is the middle frames of a vowel. With one frame to lead in, they make up a block.
TOKEN_FRAMES = BLOCK_FRAMES - 1


@dataclass(frozen=True)
class Vowels:
    """For each token: its place in `names`, its block of samples, and its mean lip shape."""

    names: list[str]
    classes: Indices
    blocks: Floats
    lips: Floats


def cut_vowels(
    entries: Sequence[Entry], kinds: int, tokens: int, system: System, cache: Path | None
) -> Vowels:
    """Up to `tokens` of each of the `kinds` vowels that the transcripts hold most often."""
    counts = Counter(vowel for entry in entries for vowel in _listed_vowels(entry))
    names = [vowel for vowel, _ in counts.most_common(kinds)]
    key = ([fingerprint(entry.path) for entry in entries], names, tokens)
    (found,) = cached(cache, key, lambda: [_locate(entries, names, tokens)])
    if missing := [name for index, name in enumerate(names) if (found[:, 1] == index).sum() < 4]:
        raise ConfigError(f"the recordings hold too few tokens of {', '.join(missing)}; add more")
    read, classes, blocks, lips = ExampleReader(system, cache), [], [], []
    for index in progress(np.unique(found[:, 0]), "lip shapes"):
        example, samples = read(entries[index]), read_audio(entries[index].path)
        for _, vowel, first in found[found[:, 0] == index]:
            frames = slice(first, first + TOKEN_FRAMES)
            if example.present[frames, 1].sum() == TOKEN_FRAMES:
                classes.append(vowel)
                blocks.append(samples[(first - 1) * FRAME_SAMPLES :][:BLOCK_SAMPLES])
                lips.append(example.features[1][frames].mean(axis=0))
    return Vowels(names, np.array(classes, np.int32), np.array(blocks), np.array(lips))


def _listed_vowels(entry: Entry) -> list[str]:
    return [p for word in entry.text.split() for p in pronunciations(word)[0] if p in VOWELS]


def _locate(entries: Sequence[Entry], names: list[str], tokens: int) -> np.ndarray:
    """Rows of (entry, vowel, first frame). Only recordings that may add a token are aligned."""
    try:
        from lipwise.training.recipe.audio.labels import label
    except ImportError as error:
        problem = 'cutting vowels needs pocketsphinx; in the checkout, run pip install ".[align]"'
        raise ConfigError(problem) from error
    wanted, found = dict.fromkeys(names, tokens), []

    def useful() -> Iterator[tuple[str, str, Floats, str]]:
        """The rarest vowels first, as their recordings bring the common ones along."""
        waiting = np.random.default_rng(0).permutation(len(entries)).tolist()
        for vowel in progress(names[::-1], "aligning"):
            for index in [i for i in waiting if vowel in _listed_vowels(entries[i])]:
                if wanted[vowel]:
                    waiting.remove(index)
                    yield str(index), "", read_audio(entries[index].path), entries[index].text

    for clip in label(useful()):
        start = 0
        for phone, run in groupby(_PHONE_OF_STATE.get(state, "") for state in clip.states.tolist()):
            length = len(list(run))
            if wanted.get(phone) and length >= TOKEN_FRAMES and start > 0:
                wanted[phone] -= 1
                first = start + (length - TOKEN_FRAMES) // 2
                found.append((int(clip.name), names.index(phone), first))
            start += length
    return np.array(found, int).reshape(-1, 3)
