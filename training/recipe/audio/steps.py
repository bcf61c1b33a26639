"""From the corpus to the shipped audio scorer."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from lipwise.frontends.files import read_audio
from lipwise.frontends.media import FRAME_SAMPLES, Floats
from lipwise.models.decoding.alignment import align
from lipwise.models.scorers.network import NetworkScorer
from lipwise.training.noise import read_noises
from lipwise.training.recipe.audio import far_field, network, voice_activity
from lipwise.training.recipe.audio.export import export
from lipwise.training.recipe.audio.fitting import (
    state_priors,
    train_audio,
    tune_audio,
    with_imitator,
)
from lipwise.training.recipe.audio.labels import Labelled, label, load_labelled, save_labelled
from lipwise.training.recipe.audio.scenes import Scenes
from lipwise.training.recipe.audio.synthesis import synthesize
from lipwise.training.recipe.audio.teacher import teacher_features
from lipwise.training.recipe.audio.voices import in_another_voice
from lipwise.training.recipe.grid_clips import CLIP_FRAMES, heard, whole_clip
from lipwise.training.recipe.lips.fitting import hmm_of
from lipwise.training.recipe.work import Work

_SHARES = {"librispeech": 47.0, "speechocean": 15, "commands": 15, "an4": 13, "synthetic": 10}
_TUNING_SHARES = {**_SHARES, "grid": 28}
_OTHER_VOICES = 3
_STEPS, _TUNING_STEPS, _PRIOR_SCENES, _SCALE_SCENES = 16_000, 6000, 2000, 48
_FAR_FIELD_SHARES = {"librispeech": 46.0, "speechocean": 14, "commands": 16, "an4": 12, "grid": 12}
_FAR_FIELD_STEPS = 2400
_VOICE_SCENES, _VOICE_STEPS = 9000, 4000
# Chosen on `valid`. Dividing by the full priors favours rare phones, and hears speech in babble.
_PRIOR_SCALE, _SILENCE_PRIOR_LEAD = 0.7, 1.2


def _exported(net: network.AudioNet, scenes: Scenes, work: Work) -> bytes:
    drawn = [scenes.draw().features for _ in range(work.scaled(_SCALE_SCENES))]
    graph: bytes = export(net, torch.from_numpy(np.stack(drawn)))
    return graph


def _recordings(work: Work, name: str) -> Iterator[tuple[str, str, Floats, str]]:
    if name == "synthetic":
        sentences = work.entries("librispeech", "train") + work.entries("speechocean", "train")
        counts = Counter(word for entry in sentences for word in entry.text.split())
        words = sorted(w for w, n in counts.items() if n > 1 and w[1:].isalpha())
        yield from synthesize(words, work.scaled)
        return
    for entry in work.entries(name, "train"):
        relative = entry.path.relative_to(work.corpus / name).as_posix()
        yield relative, entry.speaker, read_audio(entry.path), entry.text


def _label_grid(
    work: Work, recordings: Iterable[tuple[str, str, Floats, str]]
) -> Iterator[Labelled]:
    """By our own network: pocketsphinx takes the breath before "place" for its first sound."""
    audio, rng = plain_audio(work), np.random.default_rng(0)
    for name, speaker, samples, text in recordings:
        aligned = align(text.split(), heard(audio, samples), hmm_of)
        assert aligned is not None
        pcm = (whole_clip(samples)[: CLIP_FRAMES * FRAME_SAMPLES] * 32767).astype(np.int16)
        clip = Labelled(name, speaker, pcm, aligned.classes, np.array(aligned.spans))
        yield from (clip, *(in_another_voice(clip, rng) for _ in range(_OTHER_VOICES)))


def _labelled(work: Work, name: str) -> list[Labelled]:
    def make(draft: Path) -> None:
        labeller = partial(_label_grid, work) if name == "grid" else label
        save_labelled(draft, labeller(tqdm(_recordings(work, name), f"aligning {name}")))

    return load_labelled(work.made(f"{name}.npz", make))


def _scenes(work: Work, shares: dict[str, float], far: bool = False) -> Scenes:
    corpora = {name: _labelled(work, name) for name in shares}
    noises, rooms = (
        list(read_noises([work.corpus / folder]).values()) for folder in ("noise/train", "rooms")
    )
    # A resumed run must not repeat the scenes that it has already had.
    return Scenes(corpora, shares, noises, rooms, seed=None, far_field=far)


def labelled_speech(work: Work) -> list[Labelled]:
    return [clip for name in _SHARES for clip in _labelled(work, name)]


def taught(work: Work) -> np.ndarray:
    return work.array("teacher.npy", lambda: teacher_features(labelled_speech(work)))


def plain_audio(work: Work) -> NetworkScorer:
    """The network before it has heard GRID."""

    def train(draft: Path) -> None:
        steps, checkpoint = work.scaled(_STEPS), work.folder / "audio.pt"
        scenes = _scenes(work, _SHARES)
        net = train_audio(scenes, taught(work), steps, checkpoint)
        draft.write_bytes(_exported(net, scenes, work))

    graph = work.made("audio.onnx", train).read_bytes()
    priors = work.array(
        "priors.npy", lambda: state_priors(_scenes(work, _SHARES), work.scaled(_PRIOR_SCENES))
    )
    usual = priors[1:].mean()
    priors = np.r_[usual + _SILENCE_PRIOR_LEAD, usual + _PRIOR_SCALE * (priors[1:] - usual)]
    return NetworkScorer(graph=graph, delay=network.DELAY, log_priors=priors)


def tuned_audio(work: Work) -> NetworkScorer:
    """`plain_audio`, having also heard GRID's British English."""
    plain = plain_audio(work)

    def tune(draft: Path) -> None:
        checkpoints = work.folder / "audio.pt", work.folder / "audio-tuned.pt"
        steps, scenes = work.scaled(_TUNING_STEPS), _scenes(work, _TUNING_SHARES)
        net = tune_audio(scenes, taught(work), steps, *checkpoints)
        draft.write_bytes(_exported(net, scenes, work))

    return plain.model_copy(update={"graph": work.made("audio-tuned.onnx", tune).read_bytes()})


def far_field_audio(work: Work) -> NetworkScorer:
    """`tuned_audio`, having also heard distant voices and fainter talkers. This one is shipped."""
    tuned = tuned_audio(work)

    def posteriors() -> np.ndarray:
        clips = [clip for name in _FAR_FIELD_SHARES for clip in _labelled(work, name)]
        return far_field.clean_posteriors(tuned, clips)

    def tune(draft: Path) -> None:
        net, clean = network.AudioNet(), work.array("posteriors.npy", posteriors)
        with_imitator(net).load_state_dict(torch.load(work.folder / "audio-tuned.pt")["model"])
        scenes, steps = _scenes(work, _FAR_FIELD_SHARES, far=True), work.scaled(_FAR_FIELD_STEPS)
        far_field.tune(net, scenes, clean, steps, work.folder / "audio-far-field.pt")
        draft.write_bytes(_exported(net, scenes, work))

    return tuned.model_copy(update={"graph": work.made("audio-far-field.onnx", tune).read_bytes()})


def voice_activity_weights(work: Work) -> Path:
    def train(draft: Path) -> None:
        scenes = _scenes(work, {n: share for n, share in _SHARES.items() if n != "synthetic"})
        sizes = work.scaled(_VOICE_SCENES), work.scaled(_VOICE_STEPS)
        net = voice_activity.train(scenes, *sizes, work.folder / "voice-activity.pt")
        np.savez_compressed(draft, **net.layers())  # type: ignore[arg-type]

    return work.made("voice-activity.npz", train)
