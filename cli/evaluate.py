"""`lipwise evaluate`."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lipwise.cli import options

if TYPE_CHECKING:
    from lipwise.recognizer.engine import CompiledGrammar
    from lipwise.training.data.manifest import Entry
    from lipwise.training.evaluation.summary import Summary

_SHOWN_CONFUSIONS = 10


def _decibels(text: str) -> list[float]:
    with suppress(ValueError):
        levels = [float(level) for level in text.replace(",", " ").split()]
        if all(abs(level) <= 100 for level in levels):
            return levels
    raise typer.BadParameter(f"'{text}' is not a list of levels, such as -6,0,10")


def _entries(
    manifest: Path, split: str | None, speaker: str | None, grammar: CompiledGrammar
) -> list[Entry]:
    from lipwise.configs.text import ConfigError
    from lipwise.training.data.manifest import read_manifest
    from lipwise.training.evaluation.truth import INTENT, label_columns, truth_of

    columns = label_columns(grammar)
    entries = read_manifest(manifest, split, columns)
    entries = [e for e in entries if speaker is None or speaker.lower() == e.speaker.lower()]
    if not entries:
        raise ConfigError(f"{manifest}: lists no recordings of the speaker '{speaker}'")
    if missing := next((entry.path for entry in entries if not entry.path.is_file()), None):
        raise ConfigError(
            f"{manifest}: {missing} does not exist; paths are relative to the manifest"
        )
    given = set(entries[0].extra)
    if columns & given and (unchecked := sorted(columns - given - {INTENT})):
        options.note(
            f"{manifest}: these slots have no column, and go unchecked: {', '.join(unchecked)}"
        )
    if strays := [e.written for e in entries if e.text and not truth_of(e, grammar)]:
        options.note(
            f"{len(strays)} of {len(entries)} texts are not in the grammar, so their recordings "
            f"should be rejected; the first is '{strays[0][:80]}'"
        )
    return entries


def _show(summary: Summary) -> None:
    from rich.console import Console
    from rich.table import Table

    from lipwise.training.evaluation import tables
    from lipwise.training.evaluation.conditions import ALL_NOISES

    pooled = [r for r in summary.error_rates.results if r.condition.noise == ALL_NOISES]
    console = Console(markup=False, emoji=False, highlight=False, width=160)
    for table in (
        *tables.outcome_tables(summary),
        tables.confusion_table(summary.confusions[:_SHOWN_CONFUSIONS]),
        tables.error_rate_table(pooled),
    ):
        shown = Table(*table.header, box=None, pad_edge=False)
        for row in table.rows:
            shown.add_row(*(options.printable(str(cell)) for cell in row))
        if table.rows:
            console.print(shown, "")
    for system, gain in summary.error_rates.gains.items():
        typer.echo(f"effective SNR gain of {system}: {gain}")
    typer.echo(tables.advice(summary))


def evaluate(
    manifest: Annotated[Path, typer.Option(metavar="CSV", help="Recordings and what they say.")],
    split: Annotated[str | None, typer.Option(metavar="NAME", help="Only this split.")] = None,
    speaker: Annotated[str | None, typer.Option(metavar="NAME", help="Only this speaker.")] = None,
    grammar: options.Grammar = None,
    noise: Annotated[
        list[Path] | None, typer.Option(help="A noise file, or a folder of them. May be repeated.")
    ] = None,
    levels: Annotated[str, typer.Option(help="SNRs in dB; clean is added.")] = "-12,-6,0,5,10,20",
    switching: Annotated[str, typer.Option(help="SNRs of noise that starts and stops.")] = "-12",
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="For the reports.")] = Path("results"),
    cache: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Keep lip scores and mouth pictures here.")
    ] = None,
    sensitivity: options.Sensitivity = None,
    profile: options.ProfilePath = None,
    model: options.Model = None,
    config: options.Config = None,
) -> None:
    """Measure how many of your recordings come out right, unsure, rejected and wrong."""
    from tqdm import tqdm

    from lipwise.configs.text import ConfigError
    from lipwise.models.profile import Profile
    from lipwise.training.evaluation.conditions import conditions
    from lipwise.training.evaluation.evaluator import Evaluator
    from lipwise.training.evaluation.report import write_report
    from lipwise.training.evaluation.summary import Summary
    from lipwise.training.noise import read_noises

    engine = options.make_engine(config, grammar=grammar, model=model, sensitivity=sensitivity)
    options.warn(engine.compile().warnings)
    entries = _entries(manifest, split, speaker, engine.compile())
    noises = read_noises(noise or [])
    wanted = conditions(noises, _decibels(levels), _decibels(switching))
    evaluator = Evaluator(engine, noises, Profile.load(profile) if profile else None, cache)
    # A folder that cannot be made should fail now, and not after the work.
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(f"{out}: cannot be made a folder ({error.strerror})") from error
    progress = tqdm(entries, unit="file", disable=None, leave=False)
    summary = Summary.of((evaluator.measure(entry, wanted) for entry in progress), engine)
    _show(summary)
    place = manifest.resolve().parent.name
    title = " ".join(filter(None, [engine.bundle.name, "on", place, speaker, split]))
    write_report(summary, title, out)
    options.note(f"wrote {out / 'report.html'} and {out / 'report.json'}")
