"""Teissier, Schwartz and Guerin-Dugue's experiment: ten vowels, in more noise than was learned."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from sklearn.model_selection import StratifiedShuffleSplit

from lipwise.configs.systems import System, load_system
from lipwise.frontends.media import BLOCK_SAMPLES, Decibels, Floats
from lipwise.models.decoding.units import WordUnits
from lipwise.models.fusion.noise_rules import audio_weight, noise_factor
from lipwise.models.fusion.rules import FixedRule
from lipwise.recognizer.engine import Engine
from lipwise.training.gaussian.bundling import with_rules
from lipwise.training.gaussian.examples import audio_features, progress, with_noise
from lipwise.training.gaussian.teissier_fit import fit_system, white_noise
from lipwise.training.papers import common
from lipwise.training.papers.vowels import TOKEN_FRAMES, Vowels, cut_vowels

SNRS = (-24.0, -12.0, -6.0, 0.0, 6.0, 12.0, 24.0, np.inf)
FRONT_ENDS = {"20-D": None, "PCA": "pca", "CCA": "cca"}
# The paper's paradigms, and the rule or single stream behind each.
PARADIGMS = {
    "audio": "audio",
    "video": "video",
    "no context": "unweighted",
    "given context": "given",
    "estimated context": "teissier",
    "ambiguity": "ambiguity",
}
_VOWELS, _TOKENS, _PARTITIONS = 10, 100, 10


@dataclass
class Results:
    """By (front end, paradigm, SNR), a row for each partition of whether each token was right, and
    the mean alpha in each. By front end, the first partition's (SNR, vowel, axis) centres.
    """

    right: dict[tuple[str, str, Decibels], list[np.ndarray]] = field(
        default_factory=lambda: defaultdict(list)
    )
    alphas: dict[tuple[str, str, Decibels], list[float]] = field(
        default_factory=lambda: defaultdict(list)
    )
    centres: dict[str, np.ndarray] = field(default_factory=dict)


def run(corpus: Path, out: Path, cache: Path | None) -> str:
    """Write the figures to `out`, and return the tables."""
    system = load_system("teissier")
    vowels = cut_vowels(common.grid_entries(corpus, "train,valid"), _VOWELS, _TOKENS, system, cache)
    return report(vowels, measure(vowels, system, _PARTITIONS), out)


def _true_alpha(snr: Decibels) -> float:
    return audio_weight(np.array([noise_factor(snr)], np.float32)).item()


def measure(vowels: Vowels, system: System, partitions: int) -> Results:
    """Each partition learns from half of each vowel's tokens and is tested on the other half."""
    rng, results = np.random.default_rng(0), Results()

    def heard(block: Floats, snr: Decibels) -> Floats:
        mixed = with_noise(block, white_noise(BLOCK_SAMPLES, rng), snr, rng)
        return np.asarray(audio_features(system.audio.front_end, mixed)[-TOKEN_FRAMES:].mean(0))

    audio = {snr: np.array([heard(block, snr) for block in vowels.blocks]) for snr in SNRS}
    units = WordUnits(classes=[[vowel, vowel] for vowel in range(len(vowels.names))], words={})
    halves = StratifiedShuffleSplit(partitions, test_size=0.5, random_state=0)
    for learned, tested in progress(list(halves.split(vowels.lips, vowels.classes)), "partitions"):
        layers = [audio[snr][learned] for snr in system.snrs]
        for front_end, projection in FRONT_ENDS.items():
            plan = system.audio.model_copy(update={"projection": projection})
            variant = system.model_copy(update={"audio": plan})
            bundle = fit_system(
                variant, layers, [vowels.lips[learned]], vowels.classes[learned], units
            )
            centres = []
            for snr in SNRS:
                given = FixedRule(weights=np.array([_true_alpha(snr), 1 - _true_alpha(snr)]))
                engine = Engine(bundle=with_rules(bundle, given=given))
                rows = [
                    common.stream_rows(engine, stream, features[tested])
                    for stream, features in enumerate([audio[snr], vowels.lips])
                ]
                for paradigm, rule in PARADIGMS.items():
                    if rule in ("audio", "video", *engine.bundle.rules):
                        step = common.weigh(engine, rows, rule)
                        right = np.full(len(vowels.classes), np.nan)
                        right[tested] = step.fused.argmax(axis=1) == vowels.classes[tested]
                        results.right[front_end, paradigm, snr].append(right)
                        results.alphas[front_end, paradigm, snr].append(
                            float(step.weights[:, 0].mean())
                        )
                members = vowels.classes[tested] == np.arange(len(vowels.names))[:, None]
                centres.append(members @ rows[0]["position"] / members.sum(axis=1, keepdims=True))
            results.centres.setdefault(front_end, np.array(centres))
    return results


def report(vowels: Vowels, results: Results, out: Path) -> str:
    rates = {key: common.accuracy(np.array(right)) for key, right in results.right.items()}
    video = rates["20-D", "video", np.inf]
    counts = zip(vowels.names, np.bincount(vowels.classes), strict=True)
    parts = [
        f"Vowels right, % (95% interval): {len(vowels.classes)} tokens of {common.SPEAKER} "
        f"({', '.join(f'{name} {count}' for name, count in counts)}), "
        f"{video.words} tests in each cell. Video alone: {video}.\n"
    ]
    for paradigm in (name for name in PARADIGMS if name != "video"):
        columns = [name for name in FRONT_ENDS if (name, paradigm, np.inf) in rates]
        rows = {common.level_name(snr): [rates[c, paradigm, snr] for c in columns] for snr in SNRS}
        parts.append(common.table(paradigm.capitalize(), columns, rows))
    alphas = {"from the true SNR": list(map(_true_alpha, SNRS))} | {
        f"{front_end}, {paradigm}": [
            float(np.mean(results.alphas[front_end, paradigm, snr])) for snr in SNRS
        ]
        for paradigm in ("estimated context", "ambiguity")
        for front_end in ("PCA", "CCA")
    }
    written = {name: [f"{alpha:.2f}" for alpha in own] for name, own in alphas.items()}
    parts.append(common.table("Mean alpha", list(map(common.level_name, SNRS)), written))
    _draw_trajectories(vowels.names, results, out)
    _draw_scores({key: rate.percent for key, rate in rates.items()}, out)
    figure = common.new_figure(6, 3.8)
    common.plot_by_snr(figure.subplots(), SNRS, alphas, "mean audio weight, alpha")
    figure.savefig(out / "teissier-3.png")
    return "\n".join(parts)


def _draw_trajectories(names: list[str], results: Results, out: Path) -> None:
    figure = common.new_figure(9, 4.2)
    panels = figure.subplots(1, 2, subplot_kw={"projection": "3d"})
    for axes, front_end in zip(panels, ("PCA", "CCA"), strict=True):
        for name, trajectory in zip(names, results.centres[front_end].swapaxes(0, 1), strict=True):
            (line,) = axes.plot(*trajectory.T, marker=".")
            axes.text(*trajectory[-1], name, color=line.get_color())
        axes.set_title(f"{front_end}: from clean (named) to {SNRS[0]:g} dB")
        axes.view_init(elev=15)
        axes.locator_params(nbins=4)
    figure.savefig(out / "teissier-1.png")


def _draw_scores(percents: dict[tuple[str, str, Decibels], float], out: Path) -> None:
    def curve(front_end: str, paradigm: str) -> list[float]:
        return [percents[front_end, paradigm, snr] for snr in SNRS]

    figure = common.new_figure(9, 4)
    alone, fused = figure.subplots(1, 2, sharey=True)
    common.plot_by_snr(alone, SNRS, {f: curve(f, "audio") for f in FRONT_ENDS}, "vowels right (%)")
    curves = {name: curve(name, "no context") for name in FRONT_ENDS}
    curves |= {f"{name} with SNR": curve(name, "estimated context") for name in ("PCA", "CCA")}
    common.plot_by_snr(fused, SNRS, curves | {"video": curve("20-D", "video")}, "")
    alone.set_title("(a) audio")
    fused.set_title("(b) audio-visual")
    figure.savefig(out / "teissier-2.png")
