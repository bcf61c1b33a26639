"""`lipwise train` and `lipwise experiment`."""

from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from lipwise.cli import options

Cache = Annotated[
    Path | None, typer.Option(metavar="FOLDER", help="Keep features here, to make reruns fast.")
]


class Paper(StrEnum):
    makkook = "makkook"
    teissier = "teissier"


def train(
    manifest: Annotated[Path, typer.Argument(help="A CSV file with the columns path and text.")],
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where to write the model bundle.")],
    system: Annotated[
        str, typer.Option(metavar="NAME", help="makkook, teissier, or a TOML file like theirs.")
    ] = "makkook",
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="Rows to train on. The default is train.")
    ] = None,
    valid_split: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Rows to fit fusion on. The default is valid."),
    ] = None,
    noise: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Recordings of noise to fit fusion in.")
    ] = None,
    cache: Cache = None,
) -> None:
    """Train Gaussian word models on your own recordings, for use with --model."""
    _require_hmmlearn()
    from lipwise.configs.systems import load_system
    from lipwise.training.gaussian.trainer import choose_entries, read_noises, train_bundle

    plan, entries = load_system(system), choose_entries(manifest, split, valid_split)
    noises = list(read_noises(noise).values()) if noise else []
    _prepare(out)
    train_bundle(*entries, plan, noises, cache, options.note).save(out)
    typer.echo(f"Wrote {out}. Try it with: lipwise recognize --model {out} FILE")


def experiment(
    paper: Annotated[Paper, typer.Argument(help="Whose experiment to run.")],
    corpus: Annotated[
        Path, typer.Option(metavar="FOLDER", help="Holds grid/, noise/train/ and noise/test/.")
    ],
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="For the tables and figures.")],
    cache: Cache = None,
) -> None:
    """Rerun a paper's experiment on GRID's first speaker."""
    _require_hmmlearn()
    from platformdirs import user_cache_path

    from lipwise.training.papers import makkook, teissier

    _prepare(out)
    run = makkook.run if paper is Paper.makkook else teissier.run
    report = run(corpus, out, cache or user_cache_path("lipwise") / "features")
    (out / f"{paper}.md").write_text(report, "utf-8")
    typer.echo(report)


def _require_hmmlearn() -> None:
    from lipwise.configs.text import ConfigError

    if find_spec("hmmlearn") is None:
        raise ConfigError('training needs hmmlearn; in the checkout, run pip install ".[hmm]"')


def _prepare(out: Path) -> None:
    """Find out before the long work that its result can be written."""
    from tempfile import TemporaryFile

    from lipwise.configs.text import ConfigError

    try:
        out.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=out).close()
    except OSError as error:
        raise ConfigError(f"{out}: {error.strerror}; choose another --out") from error
