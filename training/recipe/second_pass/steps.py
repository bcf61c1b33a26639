"""From the corpus and a first pass to the second pass."""

import pickle
import shutil
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path

import numpy as np
from tqdm import tqdm

from lipwise.models.bundle import Bundle, RankingWeights, SecondPass
from lipwise.models.scorers.network import NetworkScorer
from lipwise.models.scorers.second_pass import LARGE_ENCODER
from lipwise.recognizer.engine import Engine
from lipwise.training.noise import read_noises
from lipwise.training.recipe.audio.acoustics import Acoustics
from lipwise.training.recipe.fusion.attempts import AudioAttempts
from lipwise.training.recipe.fusion.calibration import Attempt
from lipwise.training.recipe.fusion.tuning_noise import tuning_noises
from lipwise.training.recipe.lips.folds import FACE_FOLDS
from lipwise.training.recipe.lips.reader_steps import fold_of, trained_reader
from lipwise.training.recipe.lips.steps import trained_lips
from lipwise.training.recipe.second_pass import large_encoder
from lipwise.training.recipe.second_pass.calibration import (
    Steps,
    calibrated,
    evidence,
)
from lipwise.training.recipe.second_pass.camera_attempts import read_attempts, seen_attempts
from lipwise.training.recipe.second_pass.export import export
from lipwise.training.recipe.second_pass.fitting import STEPS, tune
from lipwise.training.recipe.second_pass.transcripts import transcribed
from lipwise.training.recipe.second_pass.utterances import Utterances
from lipwise.training.recipe.work import Work

_SHARES = {"librispeech": 52.0, "speechocean": 16, "commands": 14, "an4": 12, "grid": 6}
# These were chosen on `valid`, and on `train`'s numbers and strings.
_WEIGHTS = RankingWeights(
    frames=0.11, decoder=0.67, prose=-0.29, word=2.3, phone=0.5, length=-5.0, repeat=-2.5
)
_LARGE_WEIGHTS = RankingWeights(
    frames=0.15, decoder=0.48, prose=-0.2, word=2.3, phone=0.45, length=-5.0, repeat=-2.5
)
# For at most one wrong command in twenty near misses.
_WRONG_COMMAND_COST = 4.0


def _utterances(work: Work, first_pass: Bundle) -> Utterances:
    corpora = {name: transcribed(work, first_pass, name, "train") for name in _SHARES}
    noises, rooms = (
        list(read_noises([work.corpus / folder]).values()) for folder in ("noise/train", "rooms")
    )
    talk = [source.clip.pcm for source in corpora["librispeech"] + corpora["speechocean"]]
    # A resumed run must not repeat the utterances that it has already had.
    rng = np.random.default_rng()
    acoustics = Acoustics(talk[::3], noises, rooms, rng, least_direct=-14.0)
    return Utterances(corpora, _SHARES, acoustics, rng)


def trained_large_encoder(work: Work, first_pass: Bundle) -> Path:
    def train(draft: Path) -> None:
        steps, checkpoint = work.scaled(large_encoder.STEPS), work.folder / "large-encoder.pt"
        draft.write_bytes(large_encoder.trained(_utterances(work, first_pass), checkpoint, steps))

    return work.made(LARGE_ENCODER, train)


def trained(work: Work, first_pass: Bundle) -> Path:
    """The folder of the networks' files."""

    def train(draft: Path) -> None:
        steps, checkpoint = work.scaled(STEPS), work.folder / "second-pass.pt"
        export(tune(_utterances(work, first_pass), checkpoint, steps), draft)
        shutil.copy(trained_large_encoder(work, first_pass), draft)

    return work.made("second-pass", train)


def _evidence(
    work: Work, name: str, engine: Engine, attempts: Callable[[], Iterable[Attempt]]
) -> list[Steps]:
    def make(draft: Path) -> None:
        found = evidence(engine, tqdm(attempts(), name, mininterval=10))
        draft.write_bytes(pickle.dumps(list(found)))

    kept: list[Steps] = pickle.loads(work.made(f"evidence-{name}.pickle", make).read_bytes())
    return kept


def _of_strangers(work: Work, bundle: Bundle, number: int, effort: float) -> list[Steps]:
    """With a lip network and a lip reader that have not seen the speakers of that fold."""
    (audio, video), fold = bundle.streams, FACE_FOLDS[number]
    assert isinstance(audio.scorer, NetworkScorer)
    unseeing = {
        "streams": [audio, video.model_copy(update={"scorer": trained_lips(work, fold)})],
        "lip_reader": trained_reader(work, audio.scorer, number),
    }
    engine, noises = Engine(bundle=bundle.model_copy(update=unseeing)), tuning_noises(work.corpus)
    studio = [e for e in work.entries("grid", "faces") if e.speaker in fold.speakers]
    wild = [e for e in work.entries("wild", "train") if e.text and fold_of(e.speaker) == number]
    attempts = chain(
        seen_attempts(engine, work, studio, noises, effort),
        read_attempts(engine, work, wild, noises, effort),
    )
    return _evidence(work, f"seen-{fold.name}", engine, lambda: attempts)


def with_second_pass(work: Work, bundle: Bundle, network: Path, effort: float = 1.0) -> Bundle:
    """`bundle`, with the `trained` network fitted to it."""
    streams = [
        stream.model_copy(update={"keeps_input": stream.keeps_input or stream.medium == "audio"})
        for stream in bundle.streams
    ]
    second_pass = SecondPass(folder=network, weights=_WEIGHTS, large_weights=_LARGE_WEIGHTS)
    bundle = bundle.model_copy(update={"streams": streams, "second_pass": second_pass})
    engine, noises = Engine(bundle=bundle), tuning_noises(work.corpus)
    heard = _evidence(work, "heard", engine, lambda: AudioAttempts(engine, work, noises, effort))
    seen = (_of_strangers(work, bundle, number, effort) for number in range(len(FACE_FOLDS)))
    second_pass = calibrated(second_pass, [*heard, *chain.from_iterable(seen)])
    verdict = bundle.tuning.verdict.model_copy(update={"wrong_command_cost": _WRONG_COMMAND_COST})
    tuning = bundle.tuning.model_copy(update={"verdict": verdict})
    return bundle.model_copy(update={"second_pass": second_pass, "tuning": tuning})
