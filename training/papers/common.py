"""What the two experiments share: their speaker, the engine's weighing, tables and figures."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats

from lipwise.configs.text import ConfigError
from lipwise.frontends.media import Decibels
from lipwise.models.scorers.gaussians import GaussianScorer
from lipwise.models.scorers.rows import Rows, StreamRows
from lipwise.models.stored import Floats
from lipwise.recognizer.engine import Engine
from lipwise.recognizer.stages.fusion import Fusion, Step
from lipwise.training.data.manifest import Entry, read_manifest
from lipwise.training.evaluation.statistics import Rate, error_rate
from lipwise.training.gaussian.bundling import scored

SPEAKER = "s01"
# Where clean speech is drawn on an axis of SNRs.
_CLEAN_AT: Decibels = 30


def grid_entries(corpus: Path, split: str) -> list[Entry]:
    manifest = corpus / "grid" / "manifest.csv"
    entries = [entry for entry in read_manifest(manifest, split) if entry.speaker == SPEAKER]
    if not entries:
        raise ConfigError(f"{manifest}: the experiment needs '{split}' rows of speaker {SPEAKER}")
    return entries


def stream_rows(engine: Engine, stream: int, features: Floats) -> Rows:
    scorer = engine.bundle.streams[stream].scorer
    assert isinstance(scorer, GaussianScorer)
    return scored(scorer, features)


def weigh(engine: Engine, rows: Sequence[Rows], rule: str) -> Step:
    """A fresh stream's fusion by one of the bundle's rules, or by the stream of that name."""
    names = [stream.name for stream in engine.bundle.streams]
    if rule not in names:
        return Fusion(engine, rule)(StreamRows(rows, engine.roles), 0.0)
    alone = [
        own if name == rule else replace(own, values=np.zeros_like(own.values))
        for name, own in zip(names, rows, strict=True)
    ]
    return Fusion(engine, None)(StreamRows(alone, engine.roles), 0.0)


def without_silence(classes: Floats) -> Floats:
    """For a word that fills its cut."""
    return np.column_stack([np.full(len(classes), -1e5, np.float32), classes[:, 1:]])


def paired_lead(right: np.ndarray, other: np.ndarray) -> str:
    """In points, with its 95% margin over tokens. Both are (repetition, token)."""
    leads = 100 * (right - other).mean(axis=0)
    return f"{leads.mean():+.1f} ± {stats.t.ppf(0.975, len(leads) - 1) * stats.sem(leads):.1f}"


def accuracy(right: np.ndarray) -> Rate:
    """`right` is (repetition, token): 1, 0, or NaN if untested. A token's tests are not
    independent, so the interval comes from resampling tokens.
    """
    tests = np.isfinite(right).sum(axis=0)
    wrong = error_rate((right == 0).sum(axis=0).tolist(), tests.tolist())
    return Rate(100 - wrong.percent, 100 - wrong.high, 100 - wrong.low, wrong.words)


def level_name(snr: Decibels) -> str:
    return "clean" if snr == np.inf else f"{snr:g} dB"


def table(corner: str, columns: Sequence[str], rows: Mapping[str, Sequence[object]]) -> str:
    """In Markdown."""
    lines = [[corner, *columns], ["---"] * (1 + len(columns))]
    lines += [[name, *map(str, cells)] for name, cells in rows.items()]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def plot_by_snr(
    axes: Axes, snrs: Sequence[Decibels], curves: Mapping[str, Sequence[float]], label: str
) -> None:
    places = np.minimum(snrs, _CLEAN_AT)
    for (name, values), marker in zip(curves.items(), "os^vD<>px" * 2, strict=False):
        axes.plot(places, values, marker=marker, markersize=4, label=name)
    axes.set_xticks(places, [level_name(snr).removesuffix(" dB") for snr in snrs])
    axes.set(xlabel="SNR (dB)", ylabel=label)
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small")


def new_figure(width: float, height: float) -> Figure:
    return Figure((width, height), dpi=80, layout="constrained")
