"""The training speech with its words, aligned by the first pass so that it can be cut."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from tqdm import tqdm

from lipwise.frontends.files import read_audio
from lipwise.frontends.media import FRAME_SAMPLES
from lipwise.models.bundle import Bundle
from lipwise.models.decoding.alignment import align
from lipwise.training.data.manifest import Entry
from lipwise.training.recipe.audio.labels import (
    Labelled,
    frame_scores,
    load_labelled,
    save_labelled,
)
from lipwise.training.recipe.work import Work


@dataclass
class Transcribed:
    clip: Labelled
    words: list[str]


def _aligned(first_pass: Bundle, entries: list[Entry]) -> Iterator[Labelled]:
    """Each clip is named by its transcript."""
    scorer, hmm_of = (
        first_pass.streams[0].scorer,
        cache(partial(first_pass.units.hmm, overrides={})),
    )
    for entry in tqdm([entry for entry in entries if entry.text], "aligning", mininterval=10):
        samples = read_audio(entry.path).clip(-1, 1)
        scores = frame_scores(scorer, samples)
        if aligned := align(entry.text.split(), scores, hmm_of):
            pcm = (samples[: len(scores) * FRAME_SAMPLES] * 32767).astype(np.int16)
            yield Labelled(entry.text, entry.speaker, pcm, aligned.classes, np.array(aligned.spans))


def transcribed(work: Work, first_pass: Bundle, corpus: str, split: str) -> list[Transcribed]:
    stored = work.made(
        f"transcribed-{corpus}-{split}.npz",
        lambda draft: save_labelled(draft, _aligned(first_pass, work.entries(corpus, split))),
    )
    return [Transcribed(clip, clip.name.split()) for clip in load_labelled(stored)]
