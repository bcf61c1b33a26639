"""What L and R are worth on the shipped networks' scores, beside the default rule's weight.

GRID's letters are its hardest words. Those of s01 `valid` are cut out after the networks have heard
and seen the whole sentence, and each half is tested with rules that were fitted on the other.
"""

from collections.abc import Iterator
from string import ascii_lowercase

import numpy as np
from scipy.special import logit

from harness.corpus import CORPUS
from lipwise.frontends.media import FRAME_RATE
from lipwise.recognizer.engine import Engine, default_engine
from lipwise.recognizer.stages.fusion import Fusion
from lipwise.training.evaluation.replay import score_file
from lipwise.training.gaussian.examples import with_noise
from lipwise.training.noise import read_noises
from lipwise.training.papers.common import grid_entries
from lipwise.training.papers.reliability_study import Trial, study

_LETTERS, _LETTER_PLACE = [letter for letter in ascii_lowercase if letter != "w"], 3
_SNRS = (np.inf, 12, 0, -6, -6, -12, -12, -18, -18)


def _trials(engine: Engine) -> Iterator[Trial]:
    rng, noises = np.random.default_rng(0), list(read_noises([CORPUS / "noise/train"]).values())
    graph = engine.compile("grid").graph
    for number, entry in enumerate(grid_entries(CORPUS, "valid")):
        clip, times = score_file(engine, entry.path), entry.extra["word_times"].split()
        frames = slice(*(round(FRAME_RATE * float(t)) for t in times[_LETTER_PLACE].split("-")))
        for snr in _SNRS:
            noisy = with_noise(clip.samples, noises[rng.integers(len(noises))], snr, rng)
            rows = engine.rows(clip.hearing(engine, noisy))
            fusion = Fusion(engine, None)
            fusion.expect(graph)
            weight = fusion(rows, 0.0).weights[frames, engine.microphone].mean().clip(0.01, 0.99)
            scores = [rows[stream]["scores"][frames].copy() for stream in engine.roles]
            cues = {"The default rule": [logit(weight)]}
            yield Trial(number, entry.text.split()[_LETTER_PLACE], snr, scores, cues)


def main() -> None:
    trials = list(_trials(default_engine()))
    halves = [[trial for trial in trials if trial.token % 2 == half] for half in (0, 1)]
    print(f"{len(trials) // len(_SNRS)} letters of s01 `valid`, in {len(_SNRS)} conditions each\n")
    folds = [(halves[0], halves[1]), (halves[1], halves[0])]
    print(*study(default_engine(), _LETTERS, folds), sep="\n")


if __name__ == "__main__":
    main()
