"""`lipwise devices`, and the options that choose among them."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from lipwise.cli import options

if TYPE_CHECKING:
    from lipwise.frontends.devices import Capture

Microphone = Annotated[
    str | None,
    typer.Option(
        metavar="M",
        help="A number or part of a name from `lipwise devices`; or stdin[:RATE[:CHANNELS]] for "
        "16-bit PCM on standard input.",
    ),
]
Camera = Annotated[
    str | None,
    typer.Option(
        metavar="C",
        help="A number from `lipwise devices`, an rtsp:// or http:// address, or a video file.",
    ),
]
NoVideo = Annotated[bool, typer.Option("--no-video", help="Use the sound alone.")]
JsonEvents = Annotated[bool, typer.Option("--json", help="Every event, as a line of JSON.")]


@contextmanager
def capturing(
    microphone: str | None, camera: str | None, video: bool, channels: int | None
) -> Iterator[Capture]:
    """Ctrl-C ends the media, so that the last words still come. SIGTERM may come in the middle of
    a sentence, so it cuts them off. A second signal aborts.
    """
    from lipwise.frontends.devices import Capture

    def finish(received: int = 0, *_: object) -> None:
        capture.close(cut=received == signal.SIGTERM)
        for number, handler in earlier.items():
            signal.signal(number, handler)

    earlier = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    with Capture(microphone, camera, video, options.note, channels) as capture:
        for number in earlier:
            signal.signal(number, finish)
        try:
            yield capture
        finally:
            finish()


def devices() -> None:
    """List the microphones and cameras."""
    from lipwise.frontends.cameras import cameras
    from lipwise.frontends.media import MediaError
    from lipwise.frontends.microphones import microphones

    try:
        found = [f"{number}  {options.printable(name)}" for number, name in microphones().items()]
    except MediaError as error:
        found = [str(error)]
    typer.echo("\n  ".join(["Microphones (--microphone):", *(found or ["none; plug one in"])]))
    found = [f"{number}  {name}" for number, name in cameras().items()]
    typer.echo("\n  ".join(["Cameras (--camera):", *(found or ["none; sound alone works too"])]))
