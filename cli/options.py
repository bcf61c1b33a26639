"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from lipwise.recognizer.engine import Engine

Grammar = Annotated[
    str | None,
    typer.Option(
        metavar="G",
        help="A JSGF file, a text file of phrases, or commands, digits, grid or machine.",
    ),
]
Config = Annotated[Path | None, typer.Option(metavar="FILE", help="A TOML file of settings.")]
Model = Annotated[Path | None, typer.Option(metavar="FOLDER", help="Another model bundle.")]
ProfilePath = Annotated[
    Path | None, typer.Option("--profile", metavar="PATH", help="A profile from `lipwise enroll`.")
]
Sensitivity = Annotated[
    float | None, typer.Option(min=0, max=1, help="Higher accepts more. The default is 0.5.")
]
Wake = Annotated[str | None, typer.Option(metavar="PHRASE", help="Must lead every command.")]


def make_engine(config: Path | None, **flags: Any) -> "Engine":
    """An engine from the settings, with the recognizer's `flags` on top."""
    from lipwise.configs.settings import load_settings
    from lipwise.recognizer.engine import Engine

    return Engine(load_settings(config, recognizer=flags).recognizer)


def note(message: str) -> None:
    typer.echo(f"lipwise: {message}", err=True)
