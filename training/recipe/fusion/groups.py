"""Whose faces fusion is fitted on: the known one, strangers, and strangers once enrolled."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np
from tqdm import tqdm

from lipwise.frontends.files import FileSource
from lipwise.models.bundle import Bundle
from lipwise.models.fusion.reliability import series_statistics
from lipwise.models.profile import Profile
from lipwise.recognizer.engine import Engine
from lipwise.recognizer.learning.enrolment import enrol_phrase
from lipwise.recognizer.recognizer import Recognizer
from lipwise.training.data.manifest import Entry
from lipwise.training.evaluation.replay import score_file
from lipwise.training.recipe.fusion.trials import Group, Trial, trials
from lipwise.training.recipe.fusion.tuning_noise import tuning_noises
from lipwise.training.recipe.lips.folds import FACE_FOLDS, NEW_WORDS, SHIPPED_LIPS, Fold
from lipwise.training.recipe.streams import unfused
from lipwise.training.recipe.work import Work

_ENOUGH_TO_ENROL = 5


def _group(work: Work, engine: Engine, entries: list[Entry], sentences: int) -> Group:
    count = work.scaled(sentences, 2)
    clips = [(e.text, score_file(engine, e.path, work.folder / "scores")) for e in entries[:count]]
    return Group(entries[0].speaker, engine, clips, count)


def _dispersions(work: Work) -> np.ndarray:
    known = _group(work, Engine(bundle=unfused(work)), work.entries("grid", "valid")[:30], 60)
    sample = trials(known, tuning_noises(work.corpus), np.random.default_rng(0))
    series = np.expm1(np.concatenate([trial.inputs[:, 2:4] for trial in sample]))
    return np.stack([series_statistics(stream) for stream in series.T])


def with_dispersions(work: Work, fold: Fold) -> Bundle:
    """The `unfused` bundle, with what each stream's reliability tracker starts from."""
    bundle, usual = unfused(work, fold), work.array("dispersions.npy", lambda: _dispersions(work))
    streams = [
        stream.model_copy(update={"dispersion": own})
        for stream, own in zip(bundle.streams, usual, strict=True)
    ]
    return bundle.model_copy(update={"streams": streams})


def profile_of(engine: Engine, entries: list[Entry]) -> Profile | None:
    """From enrolling with these clips of GRID."""
    recognizer = Recognizer("grid", engine=engine)
    for entry in entries:
        enrol_phrase(recognizer, entry.text, FileSource(entry.path))
    return recognizer.profile()


def _enrolled(work: Work, engine: Engine, entries: list[Entry]) -> Iterator[Group]:
    """Each third of a speaker's clips, after enrolling the rest."""
    for third in range(work.scaled(3, 1)):
        rest = [entry for number, entry in enumerate(entries) if number % 3 != third]
        profile = profile_of(engine, rest)
        yield replace(_group(work, engine, entries[third::3], 40), profile=profile)


def _groups(work: Work, fold: Fold) -> Iterator[Group]:
    engine, known = Engine(bundle=with_dispersions(work, fold)), work.entries("grid", "valid")
    if fold is SHIPPED_LIPS:
        yield _group(work, engine, known, 1500)
    if fold.words:
        yield _group(work, engine, known[:40], 80)
    faces = work.entries("grid", "faces")
    for speaker in fold.speakers:
        if own := [entry for entry in faces if entry.speaker == speaker]:
            yield replace(_group(work, engine, own, 40 + 25 * min(len(own), 5)), stranger=True)
        if len(own) >= _ENOUGH_TO_ENROL:
            yield from _enrolled(work, engine, own)


@cache
def all_trials(work: Work) -> list[tuple[Group, Trial]]:
    rng, noises = np.random.default_rng(0), tuning_noises(work.corpus)
    groups = [
        replace(group, familiar=not fold.words)
        for fold in (SHIPPED_LIPS, *FACE_FOLDS, NEW_WORDS)
        for group in _groups(work, fold)
    ]
    return [(g, trial) for g in tqdm(groups, "fusion trials") for trial in trials(g, noises, rng)]
