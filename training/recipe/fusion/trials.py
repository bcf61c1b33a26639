"""What fusion is fitted on: GRID's sentences in noise, as both streams score them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lipwise.frontends.media import Floats
from lipwise.models.decoding.alignment import Alignment, align
from lipwise.models.decoding.search import NO_BEAM, Search
from lipwise.models.fusion.rules import GateRule
from lipwise.models.profile import Profile
from lipwise.models.scorers.rows import Rows
from lipwise.recognizer.engine import Engine
from lipwise.recognizer.learning.learner import Learner
from lipwise.recognizer.stages.fusion import Fusion
from lipwise.training.evaluation.replay import Scored
from lipwise.training.noise import at_snr, excerpt, speech_power, switched, within_range
from lipwise.training.recipe.grid_clips import CLIP_FRAMES

_CLEAR_SNR = 12.0


@dataclass(frozen=True)
class Group:
    """Clips of one face, scored by one lip network. `familiar` is the gate's cue of that name."""

    speaker: str
    engine: Engine
    clips: list[tuple[str, Scored]]
    sentences: int
    familiar: bool = True
    profile: Profile | None = None
    stranger: bool = False


@dataclass(frozen=True)
class Trial:
    """One sentence in one condition. `states` and `spans` are aligned on its clean sound.

    `by_ear`: the face is a stranger's, and the sound is clear and enough to get the sentence right.
    """

    speaker: str
    text: str
    rows: list[Floats]
    inputs: Floats
    scores: Floats
    states: np.ndarray
    spans: list[tuple[str, int, int]]
    by_ear: bool


def _noisy_rows(
    group: Group, noises: list[Floats], rng: np.random.Generator
) -> Iterator[tuple[str, Scored, list[Floats], bool]]:
    """Each sentence's text, clip and rows, and whether it opens a new stream."""
    for number in range(group.sentences):
        fresh = not number or rng.random() < 0.5
        if fresh or rng.random() < 0.3:
            noise = noises[rng.integers(len(noises))]
            snr = 99.0 if rng.random() < 0.25 else rng.triangular(-16, -10, 24)
            on_and_off = rng.random() < 0.25 and snr < 0
        text, clip = group.clips[rng.integers(len(group.clips))]
        added = at_snr(excerpt(noise, len(clip.samples), rng), speech_power(clip.samples), snr)
        samples = within_range(clip.samples + (switched(added, rng) if on_and_off else added))
        # Sometimes the picture is of another sentence, as when somebody else is speaking.
        seen = (
            group.clips[rng.integers(len(group.clips))][1]
            if snr > 3 and rng.random() < 0.08
            else clip
        )
        rows = seen.hearing(group.engine, samples * np.float32(10 ** rng.uniform(-1.2, 0)))
        yield text, clip, [stream[:CLIP_FRAMES] for stream in rows], fresh


def trials(group: Group, noises: list[Floats], rng: np.random.Generator) -> Iterator[Trial]:
    engine, grammar = group.engine, group.engine.compile("grid")
    search, truth = Search(grammar.graph, NO_BEAM), dict[int, Alignment | None]()
    for text, clip, rows, fresh in _noisy_rows(group, noises, rng):
        if fresh:
            fusion, learner = Fusion(engine, None), Learner(engine, group.profile)
            if group.familiar:
                fusion.expect(grammar.graph)
        streams = engine.rows(map(np.copy, rows))
        video = streams.video
        if video is None or len(video) < CLIP_FRAMES or video.usable.mean() < 0.95:
            continue
        learner.adapt_voice(streams.audio)
        learner.adapt_lips(video)
        step = fusion(streams, learner.experience)
        inputs = GateRule.inputs(step.cues)
        scores = np.stack([stream["scores"] for stream in streams], axis=1)
        if id(clip) not in truth:
            heard = clip.hearing(engine, clip.samples)[engine.microphone]
            clean = Rows(heard[:CLIP_FRAMES], streams.audio.columns)
            truth[id(clip)] = align(text.split(), clean["scores"], grammar.hmm_of)
        aligned = truth[id(clip)]
        assert aligned is not None
        spans = [(word, *span) for word, span in zip(text.split(), aligned.spans, strict=True)]
        assert step.snr is not None
        clear = group.stranger and step.snr[-1, 1] > _CLEAR_SNR
        by_ear = clear and decoded(search, scores[:, engine.microphone]) == text
        yield Trial(group.speaker, text, rows, inputs, scores, aligned.classes, spans, by_ear)


def decoded(search: Search, scores: Floats) -> str:
    search.restart()
    search.advance(np.ascontiguousarray(scores))
    return " ".join(search.complete()[0].words)
