"""From the corpus to the shipped lip reader, and those that cross-validate it."""

import zlib
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from lipwise.frontends.files import read_audio
from lipwise.frontends.media import TICK_FRAMES
from lipwise.frontends.video.lips import CROP_HEIGHT, CROP_WIDTH
from lipwise.models.decoding.alignment import align
from lipwise.models.grammar.phones import STATE_COUNT
from lipwise.models.scorers.lip_reader import LipReader, shifted
from lipwise.models.scorers.network import NetworkScorer
from lipwise.models.scorers.rows import posteriors
from lipwise.training.data.manifest import Entry
from lipwise.training.recipe.audio.labels import frame_scores
from lipwise.training.recipe.export import quantized
from lipwise.training.recipe.lips.augmentation import halved
from lipwise.training.recipe.lips.fitting import hmm_of, viseme_loss
from lipwise.training.recipe.lips.folds import FACE_FOLDS
from lipwise.training.recipe.lips.reader_network import Likelihoods, ReaderNet
from lipwise.training.recipe.lips.reader_scenes import Footage, ReaderScenes
from lipwise.training.recipe.lips.steps import tracked
from lipwise.training.recipe.loop import fit
from lipwise.training.recipe.work import Work

FOLDS = len(FACE_FOLDS)
_BATCH, _RATE, _STEPS, _FOLD_STEPS = 12, 3e-3, 2400, 1000
# Each round is too short to learn a clip's own offset by heart.
_SYNCHRONY_ROUNDS = (250, 350)
_OFFSETS = range(-12, 13)
# The one face with plenty of clips has little to teach about others.
_GRID_THINNING = 20
_ALIGNMENT_SHARE, _LEAST_FIT = 0.6, 0.4


def fold_of(speaker: str) -> int:
    """The fold whose reader has not seen `speaker`, nor has the lip network of that number."""
    unseen = (number for number, fold in enumerate(FACE_FOLDS) if speaker in fold.speakers)
    return next(unseen, zlib.crc32(speaker.encode()) % FOLDS)


def _entries(work: Work) -> list[Entry]:
    studio = work.entries("grid", "faces") + work.entries("grid", "train")[::_GRID_THINNING]
    return work.entries("wild", "train") + studio


def _targets(entry: Entry, audio: NetworkScorer) -> np.ndarray:
    """The audio network's posteriors, sharpened by a transcript's alignment if one fits them."""
    scores = frame_scores(audio, read_audio(entry.path))
    soft = posteriors(scores, audio.log_priors)
    if entry.text and (aligned := align(entry.text.split(), scores, hmm_of)):
        hard = np.eye(STATE_COUNT, dtype=np.float32)[aligned.classes]
        if (hard * soft).sum(axis=1).mean() > _LEAST_FIT:
            return soft + _ALIGNMENT_SHARE * (hard - soft)
    return soft


def _footage(work: Work, audio: NetworkScorer) -> list[Footage]:
    def prepare(draft: Path) -> None:
        arrays = {}
        for number, entry in enumerate(tqdm(_entries(work), "tracking", mininterval=5)):
            mouths, targets = tracked(entry.path), _targets(entry, audio)
            mouths = mouths[: len(targets) // TICK_FRAMES]
            if found := {tick: mouth.patch for tick, mouth in enumerate(mouths) if mouth}:
                nearest = [min(found, key=lambda at: abs(at - n)) for n in range(len(mouths))]
                arrays[f"patches{number}"] = halved(np.array([found[at] for at in nearest]))
                arrays[f"targets{number}"] = targets[: TICK_FRAMES * len(mouths)]
        np.savez(draft, **arrays)  # type: ignore[arg-type]

    with np.load(work.made("reader-footage.npz", prepare)) as kept:
        return [
            Footage(entry.speaker, kept[f"patches{number}"], kept[f"targets{number}"])
            for number, entry in enumerate(_entries(work))
            if f"patches{number}" in kept
        ]


def _trained(work: Work, name: str, clips: list[Footage], steps: int) -> LipReader:
    def train(draft: Path) -> None:
        torch.manual_seed(0)
        net, scenes = ReaderNet(), ReaderScenes(clips, seed=None)

        def losses() -> dict[str, Tensor]:
            crops, targets = scenes.draw(_BATCH)
            logits, targets = net(crops).flatten(0, 1), targets.flatten(0, 1)
            return {
                "states": functional.cross_entropy(logits, targets),
                "visemes": viseme_loss(logits.softmax(1), targets),
            }

        checkpoint = work.folder / f"{name}.pt"
        fit(net, losses, work.scaled(steps), _RATE, checkpoint, net.hidden_matrices())
        crops = {"crops": torch.zeros(50, CROP_HEIGHT, CROP_WIDTH)}
        exported = Likelihoods(net, scenes.priors)
        draft.write_bytes(quantized(exported, crops, ["scores"], {"crops": [0]}))

    return LipReader(graph=work.made(f"{name}.onnx", train).read_bytes())


def _offset(reader: LipReader, clip: Footage) -> int:
    top, left = np.subtract(clip.patches.shape[1:], (CROP_HEIGHT, CROP_WIDTH)) // 2
    scores = reader(clip.patches[:, top:-top, left:-left].astype(np.float32))
    return max(_OFFSETS, key=lambda offset: (shifted(scores, offset) * clip.targets).sum())


def _in_step(work: Work, clips: list[Footage]) -> list[Footage]:
    """Most clips' sound is a few frames out of step, which would halve what the reader learns."""
    studio, moved = {entry.speaker for entry in work.entries("grid", "train,faces")}, clips
    for number, steps in enumerate(_SYNCHRONY_ROUNDS):
        reader = _trained(work, f"reader-round{number}", moved, steps)
        offsets = np.array([_offset(reader, clip) for clip in clips])
        # GRID is in step, as the lip network and `Synchroniser` understand that.
        offsets -= int(np.median(offsets[[clip.speaker in studio for clip in clips]]))
        moved = list(map(Footage.in_step, clips, offsets, strict=True))
    return moved


def trained_reader(work: Work, audio: NetworkScorer, fold: int | None = None) -> LipReader:
    """The shipped reader, or one that has not seen the speakers whose `fold_of` is `fold`."""
    # The one face with plenty of clips is in every fold, as it is for the lip network.
    clips = _in_step(work, _footage(work, audio))
    clips = [clip for clip in clips if clip.speaker == "s01" or fold_of(clip.speaker) != fold]
    if fold is None:
        return _trained(work, "reader", clips, _STEPS)
    return _trained(work, f"reader-fold{fold}", clips, _FOLD_STEPS)
