"""From the corpus to the shipped lip scorer, and those that cross-validate it."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from lipwise.frontends.files import FileSource, read_audio
from lipwise.frontends.media import BLOCK_TICKS, TICK_RATE, VideoFrame
from lipwise.frontends.video.lips import CROP_HEIGHT, CROP_WIDTH
from lipwise.frontends.video.mouth import Mouth, MouthTracker
from lipwise.frontends.video.ticks import NEAR, VideoTicks
from lipwise.models.decoding.alignment import align
from lipwise.models.scorers.network import NetworkScorer
from lipwise.training.recipe.audio.steps import plain_audio
from lipwise.training.recipe.export import export
from lipwise.training.recipe.grid_clips import CLIP_TICKS, heard, seen
from lipwise.training.recipe.lips import network
from lipwise.training.recipe.lips.fitting import hmm_of, lip_priors, train_lips
from lipwise.training.recipe.lips.folds import FIRST_LIPS, Fold
from lipwise.training.recipe.lips.scenes import Filmed, LipScenes
from lipwise.training.recipe.work import Work

# Chosen on `valid`. Dividing by the full priors favours rare phones.
_PRIOR_SCALE = 0.8
_PRIOR_BATCHES = 60


def tracked(path: Path) -> list[Mouth | None]:
    """The mouth at each tick of a video."""
    ticks, shown = VideoTicks(MouthTracker(sparing=True)), list[Mouth | None]()
    for media in FileSource(path):
        if isinstance(media, VideoFrame):
            ticks.push(media)
            while (time := len(shown) / TICK_RATE) <= media.time + NEAR:
                ticks.skip_to(time)
                shown.append(ticks.at(time))
    return shown


def _track_mouths(work: Work, draft: Path) -> None:
    """Patches of the clips that show a face throughout."""
    found = {}
    for entry in tqdm(work.entries("grid", "train,faces"), "tracking"):
        shown = tracked(entry.path)
        if len(shown) >= CLIP_TICKS and all(shown):
            found[f"{entry.speaker}/{entry.path.name}"] = [m.patch for m in shown if m][:CLIP_TICKS]
    np.savez(draft, **found)  # type: ignore[arg-type]


def mouths(work: Work) -> Path:
    return work.made("mouths.npz", partial(_track_mouths, work))


def _filmed(work: Work, lips: NetworkScorer | None) -> list[Filmed]:
    """The clips, aligned by the audio network and, if given, a first lip network."""
    audio, clips = plain_audio(work), []
    with np.load(mouths(work)) as patches_of:
        for entry in tqdm(work.entries("grid", "train,faces"), "aligning"):
            if (name := f"{entry.speaker}/{entry.path.name}") not in patches_of:
                continue
            patches, words = patches_of[name], entry.text.split()
            scores = heard(audio, read_audio(entry.path))
            if lips is not None:
                scores += seen(lips, patches) / 2
            aligned = align(words, scores, hmm_of)
            assert aligned is not None
            spans = [(word, *span) for word, span in zip(words, aligned.spans, strict=True)]
            clips.append(Filmed(name, entry.speaker, patches, aligned.classes, spans))
    return clips


def trained_lips(work: Work, fold: Fold) -> NetworkScorer:
    name = f"lip-{fold.name}"

    def train(draft: Path) -> None:
        filmed = _filmed(work, None if fold is FIRST_LIPS else trained_lips(work, FIRST_LIPS))
        clips = [clip for clip in filmed if clip.speaker not in fold.speakers]
        scenes = LipScenes(clips, frozenset(fold.words.split()), seed=None)
        batches = work.scaled(_PRIOR_BATCHES)
        priors = _PRIOR_SCALE * work.array(f"{name}.npy", lambda: lip_priors(scenes, batches))
        net = train_lips(scenes, priors, work.scaled(fold.steps), work.folder / f"{name}.pt")
        block = torch.zeros(BLOCK_TICKS, CROP_HEIGHT, CROP_WIDTH)
        draft.write_bytes(export(net, block, network.OUTPUTS))

    graph = work.made(f"{name}.onnx", train).read_bytes()
    priors = _PRIOR_SCALE * np.load(work.folder / f"{name}.npy")
    return NetworkScorer(
        graph=graph, delay=network.DELAY, log_priors=priors, convolutions=network.CONVOLUTIONS
    )
