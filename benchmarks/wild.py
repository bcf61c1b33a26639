"""What the camera is worth on strangers who say any words: `wild` `valid`, each word among five.

Each mixture is heard with the camera and without, with no enrolment and no rejection.
"""

from pathlib import Path

import numpy as np
import typer

from benchmarks.trials import header, row
from harness.corpus import entries
from harness.recordings import babble
from harness.wild import Stranger
from lipwise.frontends.files import read_audio
from lipwise.recognizer.engine import default_engine
from lipwise.training.evaluation.statistics import error_rate
from lipwise.training.noise import mix

BOTH = ["audio", "video"]


def main(draws: int = 10, cache: Path | None = None, only: str = "") -> None:
    """`--cache` keeps the video's rows, which hold pictures of the mouths.

    `--only` takes a part of the conditions' names.
    """
    engine = default_engine()
    clips = [Stranger.of(entry, engine, cache) for entry in entries("wild", "valid")]
    words, talkers = np.array([clip.words for clip in clips]), entries("librispeech", "test")
    conditions = {
        "Clean": (None, None),
        "Babble, 0 dB": (babble, 0),
        "Babble, -6 dB": (babble, -6),
        "One talker, 0 dB": (lambda: read_audio(talkers[rng.integers(len(talkers))].path), 0),
    }
    title = f"Word errors in %, of {words.sum()} words in {len(clips)} clips"
    header(title, "Sound", "Draws", "Sound alone", "With the camera", "Errors saved, %")
    for name, (noise, snr) in conditions.items():
        if only not in name:
            continue
        rng = np.random.default_rng(0)
        repeats, errors = draws if noise else 1, np.zeros((len(clips), 2), int)
        for number, clip in list(enumerate(clips)) * repeats:
            rows = clip.hearing(mix(clip.samples, noise(), snr, rng) if noise else clip.samples)
            errors[number] += clip.errors(rows, ["audio"]), clip.errors(rows, BOTH)
        alone, fused = errors.T
        rates = (error_rate(wrong, repeats * words) for wrong in (alone, fused))
        row(name, repeats, *rates, error_rate(alone - fused, alone))
    if only:
        return
    unheard = [clip.errors(clip.hearing(clip.samples), ["video"]) for clip in clips]
    row("None: the lips alone", 1, "", error_rate(unheard, words), "")


if __name__ == "__main__":
    typer.run(main)
