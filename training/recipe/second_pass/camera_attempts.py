"""What confidence is fitted on with the camera: GRID's words, and any words on any face."""

import random
from collections.abc import Iterator

import numpy as np

from lipwise.frontends.files import read_audio
from lipwise.frontends.media import FRAME_SAMPLES, TICK_FRAMES, Floats
from lipwise.models.decoding.alignment import align
from lipwise.recognizer.engine import Engine
from lipwise.training.data.manifest import Entry
from lipwise.training.evaluation.replay import Scored, score_file
from lipwise.training.noise import mix
from lipwise.training.recipe.fusion.attempts import grid_near_miss
from lipwise.training.recipe.fusion.calibration import Attempt
from lipwise.training.recipe.fusion.groups import profile_of
from lipwise.training.recipe.fusion.made_up_grammars import MadeUpGrammars
from lipwise.training.recipe.work import Work

# For each fold.
_SEEN_SENTENCES, _READ_PHRASES = 800, 300
_ENOUGH_TO_ENROL, _ENROLLED_SHARE = 3, 0.4
_PAUSE_FRAMES = 20


def seen_attempts(
    engine: Engine, work: Work, entries: list[Entry], noises: list[Floats], effort: float
) -> Iterator[Attempt]:
    """GRID's `entries`, whose speakers the lips of `engine` must not have seen. Some of them have
    enrolled with their other clips.
    """
    rng, chooser = np.random.default_rng(3), random.Random(3)
    clips, odds = [], []
    for entry in entries:
        others = [other for other in entries if other.speaker == entry.speaker and other != entry]
        profile = profile_of(engine, others) if len(others) + 1 >= _ENOUGH_TO_ENROL else None
        clips.append((entry.text, score_file(engine, entry.path, work.folder / "scores"), profile))
        odds.append((len(others) + 1) ** -0.5)
    count = max(round(_SEEN_SENTENCES * effort), 2)
    for text, clip, own in chooser.choices(clips, odds, k=count):
        snr = rng.uniform(-9, 12) if rng.random() < 0.85 else 40
        rows = clip.hearing(engine, mix(clip.samples, chooser.choice(noises), snr, rng))
        profile = own if rng.random() < _ENROLLED_SHARE else None
        yield Attempt("sentence", "grid", rows, text, profile=profile)
        if rng.random() < 0.15:
            yield Attempt("near miss", grid_near_miss(text, chooser), rows, text, profile=profile)


def _cut(clip: Scored, start: int, stop: int) -> Scored:
    """Whole ticks of `clip`, between pauses in which its first and last pictures stay."""
    start, stop = (frame - frame % TICK_FRAMES for frame in (start, stop))
    frames = np.arange(start - _PAUSE_FRAMES, stop + _PAUSE_FRAMES)
    within = frames % TICK_FRAMES
    shown = (frames - within).clip(start, stop - TICK_FRAMES) + within
    said = clip.samples[start * FRAME_SAMPLES : stop * FRAME_SAMPLES]
    samples = np.pad(said, _PAUSE_FRAMES * FRAME_SAMPLES)
    return Scored(samples, [rows[shown] for rows in clip.rows], None)


def read_attempts(
    engine: Engine, work: Work, entries: list[Entry], noises: list[Floats], effort: float
) -> Iterator[Attempt]:
    """Phrases of `entries`, whose speakers the lip reader of `engine` must not have seen."""
    rng, chooser, hmm_of = np.random.default_rng(4), random.Random(4), engine.compile().hmm_of
    talk, by_speaker = work.entries("librispeech", "valid"), dict[str, list]()
    prose = (word for entry in work.entries("librispeech", "train") for word in entry.text.split())
    grammars = MadeUpGrammars(prose, chooser)
    for entry in entries[: max(round(len(entries) * effort), 2)]:
        clip, words = score_file(engine, entry.path, work.folder / "scores"), entry.text.split()
        heard = engine.rows(clip.hearing(engine, clip.samples)).audio
        if aligned := align(words, heard["scores"][: len(clip.rows[0])], hmm_of):
            by_speaker.setdefault(entry.speaker, []).append((clip, words, aligned.spans))
    speakers = list(by_speaker.values())
    others = [" ".join(entry.text.split()[: chooser.randint(1, 6)]) for entry in talk]
    count = max(round(_READ_PHRASES * effort), 2)
    for own in chooser.choices(speakers, [len(own) ** 0.5 for own in speakers], k=count):
        clip, words, spans = chooser.choice(own)
        first = chooser.randrange(len(words))
        chosen = slice(first, first + chooser.choice([1, 2, 3, 5, 8, 12]))
        words, spans = words[chosen], spans[chosen]
        if not (around := grammars.around(words, [b - a for a, b in spans], others)):
            continue
        noise = (
            chooser.choice(noises) if rng.random() < 0.85 else read_audio(chooser.choice(talk).path)
        )
        clip = _cut(clip, spans[0][0], spans[-1][1])
        rows = clip.hearing(engine, mix(clip.samples, noise, rng.uniform(-9, 10), rng))
        text = " ".join(words)
        yield Attempt("phrase", around["phrase"], rows, text)
        if rng.random() < 0.6:
            yield Attempt("near miss", around["near miss"], rows, text)
        if rng.random() < 0.3:
            yield Attempt("other phrase", others, rows, text)
