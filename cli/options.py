"""Options that several commands share."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from lipwise.recognizer.engine import Engine

Grammar = Annotated[
    str | None,
    typer.Option(
        metavar="G",
        help="A file of JSGF, YAML templates or phrases; or commands, digits, grid or machine.",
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
Keywords = Annotated[
    str | None, typer.Option(metavar="A,B", help="Report these words wherever they are said.")
]
Channel = Annotated[
    int | None,
    typer.Option(min=1, max=32, metavar="N", help="Use only this channel of the sound, from 1."),
]
ReferenceChannel = Annotated[
    int | None,
    typer.Option(min=1, max=32, metavar="N", help="The channel with the loudspeaker's signal."),
]
Framing = Annotated[
    str | None,
    typer.Option(metavar="face|mouth", help="What the camera sees. The default is face."),
]
NoReject = Annotated[
    bool, typer.Option("--no-reject", help="Force the best sentence of the grammar.")
]
Mqtt = Annotated[
    str | None,
    typer.Option(
        metavar="URL",
        envvar="LIPWISE_MQTT",
        help="Publish finals and keywords to mqtt[s]://[NAME:PASSWORD@]HOST[:PORT][/TOPIC].",
    ),
]


def make_engine(config: Path | None, **flags: Any) -> Engine:
    """An engine from the settings, with the recognizer's `flags` on top."""
    from lipwise.configs.settings import load_settings
    from lipwise.recognizer.engine import Engine

    return Engine(load_settings(config, recognizer=flags).recognizer)


def printable(text: str) -> str:
    """File names, grammars and a server's messages must not be able to steer the terminal."""
    return "".join(
        letter if letter.isprintable() else " " if letter in "\t\xa0\u202f\u3000" else "\ufffd"
        for letter in text
    )


def note(message: str) -> None:
    typer.echo(f"lipwise: {printable(message)}", err=True)


def warn(warnings: Iterable[str]) -> None:
    """Show a grammar's warnings."""
    for warning in warnings:
        note(f"warning: {warning}")
