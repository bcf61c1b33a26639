"""Train the shipped scorers. Each step leaves a work file, and is skipped if that exists."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from lipwise.frontends.files import FileSource, read_audio
from lipwise.frontends.lips import CROP_HEIGHT, CROP_WIDTH, crop
from lipwise.frontends.media import (
    BLOCK_FRAMES,
    BLOCK_SAMPLES,
    BLOCK_TICKS,
    TICK_RATE,
    Floats,
    VideoFrame,
)
from lipwise.frontends.mouth import MouthTracker
from lipwise.frontends.spectrum import LogMel
from lipwise.frontends.ticks import VideoTicks
from lipwise.models.alignment import align
from lipwise.models.network import NetworkScorer
from lipwise.models.phones import STATE_COUNT
from lipwise.training.manifest import Entry, read_manifest
from lipwise.training.noise import read_noises
from lipwise.training.recipe import audio_net, lip_net
from lipwise.training.recipe.audio import state_priors, train_audio
from lipwise.training.recipe.export import export
from lipwise.training.recipe.labels import Labelled, label, load_labelled, save_labelled
from lipwise.training.recipe.lip_scenes import Filmed, LipScenes
from lipwise.training.recipe.lips import hmm_of, lip_priors, train_lips
from lipwise.training.recipe.scenes import SHARES, Scenes
from lipwise.training.recipe.synthesis import synthesize
from lipwise.training.recipe.teacher import teacher_features

AUDIO_STEPS = 16_000
_CLIP_TICKS, _CLIP_BLOCKS, _CLIP_FRAMES = 75, 39, 148
# Chosen on `valid`. Dividing by the full priors favours rare phones, and hears speech in babble.
_AUDIO_PRIOR_SCALE, _SILENCE_PRIOR_LEAD, _LIP_PRIOR_SCALE = 0.7, 1.2, 0.8


@dataclass(frozen=True)
class Fold:
    """A lip network that has not seen `speakers` or `words`, for fitting and measuring fusion."""

    name: str
    steps: int
    speakers: tuple[str, ...] = ()
    words: str = ""


_FIRST_LIPS = Fold("first", 800)
SHIPPED_LIPS = Fold("final", 12_000)
FACE_FOLDS = (
    Fold("a", 7000, ("s02", "s10", "s16", "s20", "s22", "s23", "s25")),
    Fold("b", 7000, ("s03", "s05", "s27", "s29", "s32", "s33", "s34")),
)
NEW_WORDS = Fold(
    "words",
    3000,
    ("s02", "s05", "s23", "s29", "s33"),
    "lay set green white by in b d f h j l n p r t v y one three five seven nine now soon",
)


def _scores(scorer: NetworkScorer, blocks: Iterable[Floats]) -> Floats:
    rows = np.concatenate(list(map(scorer.start(), blocks)))
    return rows[scorer.delay : scorer.delay + _CLIP_FRAMES, :STATE_COUNT]


class Networks:
    def __init__(self, corpus: Path, work: Path) -> None:
        self.corpus, self.work = corpus, work
        work.mkdir(parents=True, exist_ok=True)

    def entries(self, name: str, split: str) -> list[Entry]:
        return read_manifest(self.corpus / name / "manifest.csv", split)

    def _made(self, name: str, make: Callable[[Path], object]) -> Path:
        """The work file `name`. An interrupted step leaves only a draft."""
        target, draft = self.work / name, self.work / f"draft-{name}"
        if not target.exists():
            make(draft)
            draft.replace(target)
        return target

    def _array(self, name: str, make: Callable[[], np.ndarray]) -> np.ndarray:
        array: np.ndarray = np.load(self._made(name, lambda draft: np.save(draft, make())))
        return array

    def _recordings(self, name: str) -> Iterator[tuple[str, str, Floats, str]]:
        if name == "synthetic":
            sentences = self.entries("librispeech", "train") + self.entries("speechocean", "train")
            counts = Counter(word for entry in sentences for word in entry.text.split())
            yield from synthesize(sorted(w for w, n in counts.items() if n > 1 and w[1:].isalpha()))
            return
        for entry in self.entries(name, "train"):
            relative = entry.path.relative_to(self.corpus / name).as_posix()
            yield relative, entry.speaker, read_audio(entry.path), entry.text

    def _labelled(self, name: str) -> list[Labelled]:
        def align(draft: Path) -> None:
            save_labelled(draft, label(tqdm(self._recordings(name), f"aligning {name}")))

        return load_labelled(self._made(f"{name}.npz", align))

    def audio(self) -> NetworkScorer:
        def train(draft: Path) -> None:
            corpora = {name: self._labelled(name) for name in SHARES}
            clips = [clip for corpus in corpora.values() for clip in corpus]
            taught = self._array("teacher.npy", lambda: teacher_features(clips))
            noises, rooms = (
                list(read_noises([self.corpus / folder]).values())
                for folder in ("noise/train", "rooms")
            )
            # A resumed run must not repeat the scenes that it has already had.
            scenes = Scenes(corpora, noises, rooms, seed=None)
            self._array("priors.npy", lambda: state_priors(scenes))
            net = train_audio(scenes, taught, AUDIO_STEPS, self.work / "audio.pt")
            block = torch.zeros(BLOCK_FRAMES, LogMel.size)
            draft.write_bytes(export(net, block, ["scores", "levels"]))

        graph = self._made("audio.onnx", train).read_bytes()
        priors = np.load(self.work / "priors.npy")
        usual = priors[1:].mean()
        priors = np.r_[
            usual + _SILENCE_PRIOR_LEAD, usual + _AUDIO_PRIOR_SCALE * (priors[1:] - usual)
        ]
        return NetworkScorer(graph=graph, delay=audio_net.DELAY, log_priors=priors)

    def _mouths(self, draft: Path) -> None:
        """Patches of the clips that show a face throughout."""
        found = {}
        for entry in tqdm(self.entries("grid", "train,faces"), "tracking"):
            ticks = VideoTicks(MouthTracker(sparing=True))
            for media in FileSource(entry.path):
                if isinstance(media, VideoFrame):
                    ticks.push(media)
            mouths = [ticks.at(tick / TICK_RATE) for tick in range(_CLIP_TICKS)]
            if all(mouths):
                found[entry.speaker + "/" + entry.path.name] = [m.patch for m in mouths if m]
        np.savez(draft, **found)  # type: ignore[arg-type]

    def _filmed(self, lips: NetworkScorer | None) -> list[Filmed]:
        """The clips, aligned by the audio network and, if given, a first lip network."""
        audio, clips = self.audio(), []
        with np.load(self._made("mouths.npz", self._mouths)) as mouths:
            for entry in tqdm(self.entries("grid", "train,faces"), "aligning"):
                if (name := f"{entry.speaker}/{entry.path.name}") not in mouths:
                    continue
                patches, words, front_end = mouths[name], entry.text.split(), LogMel()
                samples = np.pad(read_audio(entry.path), (0, 4 * BLOCK_SAMPLES), "reflect")
                sounds = samples[: _CLIP_BLOCKS * BLOCK_SAMPLES].reshape(_CLIP_BLOCKS, -1)
                scores = _scores(audio, map(front_end, sounds))
                if lips is not None:
                    crops = np.array([crop(patch) for patch in patches], np.float32)
                    ticks = np.arange(_CLIP_BLOCKS * BLOCK_TICKS).clip(max=len(crops) - 1)
                    scores += _scores(lips, crops[ticks.reshape(_CLIP_BLOCKS, -1)]) / 2
                aligned = align(words, scores, hmm_of)
                assert aligned is not None
                spans = [(word, *span) for word, span in zip(words, aligned.spans, strict=True)]
                clips.append(Filmed(name, entry.speaker, patches, aligned.classes, spans))
        return clips

    def lips(self, fold: Fold) -> NetworkScorer:
        name = f"lip-{fold.name}"

        def train(draft: Path) -> None:
            filmed = self._filmed(None if fold is _FIRST_LIPS else self.lips(_FIRST_LIPS))
            clips = [clip for clip in filmed if clip.speaker not in fold.speakers]
            scenes = LipScenes(clips, frozenset(fold.words.split()), seed=None)
            priors = _LIP_PRIOR_SCALE * self._array(f"{name}.npy", lambda: lip_priors(scenes))
            net = train_lips(scenes, priors, fold.steps, self.work / f"{name}.pt")
            block = torch.zeros(BLOCK_TICKS, CROP_HEIGHT, CROP_WIDTH)
            draft.write_bytes(export(net, block, lip_net.OUTPUTS))

        graph = self._made(f"{name}.onnx", train).read_bytes()
        priors = _LIP_PRIOR_SCALE * np.load(self.work / f"{name}.npy")
        return NetworkScorer(
            graph=graph, delay=lip_net.DELAY, log_priors=priors, convolutions=lip_net.CONVOLUTIONS
        )
