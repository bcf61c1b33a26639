"""`lipwise devices`, and the options that choose among them."""

from typing import Annotated

import typer

Microphone = Annotated[
    str | None, typer.Option(metavar="M", help="A number or part of a name from `lipwise devices`.")
]
Camera = Annotated[
    str | None, typer.Option(metavar="C", help="A number from `lipwise devices`, or a video file.")
]
NoVideo = Annotated[bool, typer.Option("--no-video", help="Use the sound alone.")]


def devices() -> None:
    """List the microphones and cameras."""
    from lipwise.frontends.devices import cameras, microphones
    from lipwise.frontends.media import MediaError

    try:
        found = [f"{number}  {name}" for number, name in microphones().items()]
    except MediaError as error:
        found = [str(error)]
    typer.echo("\n  ".join(["Microphones (--microphone):", *(found or ["none; plug one in"])]))
    found = [f"{number}  {name}" for number, name in cameras().items()]
    typer.echo("\n  ".join(["Cameras (--camera):", *(found or ["none; sound alone works too"])]))
