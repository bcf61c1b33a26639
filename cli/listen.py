"""`lipwise listen`."""

import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lipwise.cli import devices, options

if TYPE_CHECKING:
    from lipwise.frontends.media import Media
    from lipwise.recognizer.events import Event


def listen(
    grammar: options.Grammar = None,
    keywords: options.Keywords = None,
    profile: options.ProfilePath = None,
    sensitivity: options.Sensitivity = None,
    wake: options.Wake = None,
    microphone: devices.Microphone = None,
    channel: options.Channel = None,
    reference_channel: options.ReferenceChannel = None,
    camera: devices.Camera = None,
    framing: options.Framing = None,
    no_video: devices.NoVideo = False,
    file: Annotated[
        Path | None, typer.Option(help="Play a recording in real time in place of the devices.")
    ] = None,
    as_json: devices.JsonEvents = False,
    mqtt: options.Mqtt = None,
    keep: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Record each utterance here, with a manifest."),
    ] = None,
    model: options.Model = None,
    config: options.Config = None,
) -> None:
    """Show words and stream weights live, from the microphone and camera."""
    from lipwise.cli.display import show
    from lipwise.cli.keeping import Keeper
    from lipwise.frontends.devices import paced
    from lipwise.frontends.files import FileSource
    from lipwise.models.profile import Profile
    from lipwise.recognizer.recognizer import Recognizer
    from lipwise.service.workers.warmup import warm_up

    engine = options.make_engine(
        config,
        grammar=grammar,
        keywords=keywords,
        sensitivity=sensitivity,
        wake=wake,
        channel=channel,
        reference_channel=reference_channel,
        framing=framing,
        model=model,
        streams=["audio"] if no_video else None,
    )
    settings, compiled = engine.settings, engine.compile()
    options.warn(compiled.warnings)
    keeper = Keeper(keep, settings, options.note) if keep else None
    recognizer = Recognizer(
        compiled,
        engine=engine,
        profile=Profile.load(profile) if profile else None,
        after=secrets.token_hex(8),
        on_verdict=keeper.mark if keeper else None,
    )
    video = "video" in settings.streams
    if str(file) == "-":
        file, microphone = None, "-"
    # All is opened before the warm-up, so that a mistake is reported at once.
    with ExitStack() as opened:
        outlets: list[Callable[[Event], None]] = []
        if mqtt:
            from lipwise.service.mqtt import Publisher

            outlets.append(opened.enter_context(Publisher(mqtt, options.note)).publish)
        source: Iterable[Media]
        if file:
            source = paced(FileSource(file, video))
        else:
            capturing = devices.capturing(microphone, camera, video, settings.channels)
            source = opened.enter_context(capturing)
        if keeper:
            options.note(f"recording every utterance in {keep}")
            source = keeper.record(source)
            outlets.append(keeper.keep)
        warm_up(engine)
        if not file:
            hint = "".join(f'; say, for example, "{prompt}"' for prompt in recognizer.prompts(1))
            options.note(f"listening{hint}")
        show(_copied(recognizer.run(source), outlets), as_json)


def _copied(events: Iterable[Event], outlets: list[Callable[[Event], None]]) -> Iterator[Event]:
    for event in events:
        for outlet in outlets:
            outlet(event)
        yield event
