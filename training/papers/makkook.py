"""Makkook, Basir and Karray's experiment: isolated words in five noises, five ways."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lipwise.configs.systems import System, load_system
from lipwise.frontends.files import read_audio
from lipwise.frontends.media import Decibels, Floats
from lipwise.models.decoding.search import NO_BEAM, Search
from lipwise.models.scorers.rows import Rows
from lipwise.recognizer.engine import Engine
from lipwise.training.evaluation.statistics import REFERENCE_SNR, Rate, effective_gain
from lipwise.training.gaussian.examples import Example, with_noise
from lipwise.training.gaussian.makkook_fit import fit_models, fit_rules, noisy_versions
from lipwise.training.gaussian.trainer import read_noises
from lipwise.training.papers import common, isolated_words
from lipwise.training.papers.isolated_words import Material
from lipwise.training.papers.reliability_study import Trial, study

# The paper's curves, and the rule or single stream behind each.
CURVES = {
    "A": "audio",
    "V": "video",
    "AV-Unweighted": "unweighted",
    "AV-Dispersion": "instantaneous",
    "AV-Proposed": "makkook",
}
_SHOWN_FRAMES, _PAUSE_EVERY = 70, 10
# The study of L and R fits on this many of the training noises.
_STUDY_NOISES = 3

# By curve and SNR: a list for each test token, with a value for each noise.
type Results = dict[tuple[str, Decibels], list[list[float]]]
# A token's trial in one condition, and the rows that its scores are from.
type _Scored = tuple[Trial, list[Rows]]


def run(corpus: Path, out: Path, cache: Path | None) -> str:
    """Write the figures to `out`, and return the tables."""
    system, names = load_system("makkook"), corpus / "names" / "manifest.csv"
    sections = [_section(isolated_words.grid_digits(corpus, system, cache), system, corpus, out)]
    if names.exists():
        sections.append(_section(isolated_words.names(names, system, cache), system, corpus, None))
    return "\n".join(sections)


def _section(material: Material, system: System, corpus: Path, figures: Path | None) -> str:
    fitting_noises = list(read_noises(corpus / "noise" / "train").values())
    noises = read_noises(corpus / "noise" / "test")
    engine = _trained(material, system, fitting_noises)
    tested = _scored(engine, system, material, material.test, list(noises.values()))
    right, weights = _test(engine, material.words, tested)
    snrs = sorted(system.snrs)
    rates = {c: [common.accuracy(np.array(right[c, snr]).T) for snr in snrs] for c in CURVES}
    if figures:
        _draw_dispersions(engine, system, material, next(iter(noises.values())), figures)
        figure = common.new_figure(6.5, 4.2)
        percents = {curve: [rate.percent for rate in own] for curve, own in rates.items()}
        common.plot_by_snr(figure.subplots(), snrs, percents, f"{material.kind} right (%)")
        figure.savefig(figures / "makkook-3.png")
    some = fitting_noises[:: -(-len(fitting_noises) // _STUDY_NOISES)]
    fitting = _scored(engine, system, material, material.valid, some)
    fold = [trial for trial, _ in fitting], [trial for trial, _ in tested]
    train, valid, test = (
        len(material.tokens(*part)) for part in (material.train, material.valid, material.test)
    )
    heading = (
        f"{material.kind.title()} right, % (95% interval): {test} `test` {material.kind}, each in "
        f"{', '.join(noises)}. Trained on {train}; fusion fitted on {valid}.\n"
    )
    tables = [*_tables(snrs, rates, right, weights), *study(engine, material.words, [fold])]
    return "\n".join([heading, *tables])


def _trained(material: Material, system: System, noises: Sequence[Floats]) -> Engine:
    # The engine always has a silence class, so it is given something to learn from.
    pauses = [
        isolated_words.cut(example, slice(example.spans[0][0]), [])
        for example in material.train[::_PAUSE_EVERY]
        if example.spans
    ]
    models, bundle = fit_models([*material.tokens(*material.train), *pauses], system)
    noisy = (
        (token, [audio[frames] for audio in versions])
        for example, versions in noisy_versions(material.valid, system, noises)
        for token, (_, frames) in zip(
            material.tokens(example), material.places(example), strict=True
        )
    )
    return Engine(bundle=fit_rules(models, bundle, noisy))


def _scored(
    engine: Engine,
    system: System,
    material: Material,
    examples: Sequence[Example],
    noises: Sequence[Floats],
) -> list[_Scored]:
    found = []
    for number, token, versions in material.in_noise(system, examples, noises):
        video = common.stream_rows(engine, 1, token.features[1])
        video.present[:] = token.present[:, 1]
        for snr, heard in versions:
            rows = [common.stream_rows(engine, 0, heard), video]
            found.append((Trial(number, token.words[0], snr, [r["scores"] for r in rows]), rows))
    return found


def _test(engine: Engine, words: Sequence[str], tested: list[_Scored]) -> tuple[Results, Results]:
    """Whether each token was recognized, and its mean audio weight."""
    search, tokens = Search(engine.compile(words).graph, NO_BEAM), range(tested[-1][0].token + 1)
    right: Results = defaultdict(lambda: [[] for _ in tokens])
    weights: Results = defaultdict(lambda: [[] for _ in tokens])
    for trial, rows in tested:
        for curve, rule in CURVES.items():
            step = common.weigh(engine, rows, rule)
            search.restart()
            search.advance(common.without_silence(step.fused))
            best = [hypothesis.words for hypothesis in search.complete()[:1]]
            right[curve, trial.snr][trial.token].append(best == [[trial.word]])
            weights[curve, trial.snr][trial.token].append(float(step.weights[:, 0].mean()))
    return right, weights


def _tables(
    snrs: list[Decibels], rates: dict[str, list[Rate]], right: Results, weights: Results
) -> list[str]:
    levels, fused = list(map(common.level_name, snrs)), list(CURVES)[2:]
    by_level = dict(zip(levels, zip(*rates.values(), strict=True), strict=True))
    errors = {
        curve: {snr: 100 - r.percent for snr, r in zip(snrs, own, strict=True) if snr < np.inf}
        for curve, own in rates.items()
    }
    # The second gain is where the curves cross, whatever video alone achieves.
    gains = {
        curve: [effective_gain(errors["A"], errors[curve], v) for v in (errors["V"][snrs[0]], 100)]
        for curve in fused
    }
    pooled = {c: np.hstack([right[c, snr] for snr in snrs], dtype=float).T for c in CURVES}
    summary = {c: [common.accuracy(pooled[c]), *gains.get(c, ["", ""])] for c in CURVES}
    lead = common.paired_lead(pooled["AV-Proposed"], pooled["AV-Dispersion"])
    shares = {c: [f"{np.mean(weights[c, snr]):.2f}" for snr in snrs] for c in fused[1:]}
    return [
        common.table("SNR", list(CURVES), by_level),
        common.table("Curve", ["All conditions", "Effective SNR gain", "By crossing"], summary),
        f"AV-Proposed leads AV-Dispersion by {lead} points, paired.\n",
        common.table("Mean audio weight", levels, shares),
    ]


def _draw_dispersions(
    engine: Engine, system: System, material: Material, noise: Floats, out: Path
) -> None:
    """The paper's Figure 2, over the first test digits one after another."""
    rng, shown = np.random.default_rng(0), material.test[:10]
    noisy = [with_noise(read_audio(e.path), noise, REFERENCE_SNR, rng) for e in shown]
    audio = [material.heard(system, *pair)[0] for pair in zip(shown, noisy, strict=True)]
    rows = [
        common.stream_rows(engine, stream, np.concatenate(parts)[:_SHOWN_FRAMES])
        for stream, parts in enumerate([audio, [t.features[1] for t in material.tokens(*shown)]])
    ]
    temporal, instantaneous = np.hsplit(common.weigh(engine, rows, "makkook").cues.reliability, 2)
    figure = common.new_figure(6.5, 4.2)
    top, bottom = figure.subplots(2, sharex=True, sharey=True)
    top.plot(instantaneous, label=["audio", "video"])
    bottom.plot(temporal)
    top.set(ylabel="instantaneous, L", title=f"Dispersion at {REFERENCE_SNR:g} dB")
    bottom.set(ylabel="temporal, R", xlabel="frame")
    top.legend()
    figure.savefig(out / "makkook-2.png")
