"""`lipwise recognize`."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from lipwise.cli import options


def recognize(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Sound or video files.")],
    as_json: Annotated[bool, typer.Option("--json", help="One JSON object per file.")] = False,
    grammar: options.Grammar = None,
    profile: options.ProfilePath = None,
    streams: Annotated[str | None, typer.Option(help="audio, video, or audio,video.")] = None,
    no_reject: Annotated[
        bool, typer.Option("--no-reject", help="Force the best sentence of the grammar.")
    ] = False,
    sensitivity: options.Sensitivity = None,
    wake: options.Wake = None,
    fusion: Annotated[str | None, typer.Option(help="Another of the model's fusion rules.")] = None,
    model: options.Model = None,
    config: options.Config = None,
) -> None:
    """Print the commands said in recordings. Each file is a fresh stream."""
    from tqdm import tqdm

    from lipwise.frontends.files import FileSource
    from lipwise.frontends.media import MediaError
    from lipwise.models.profile import Profile
    from lipwise.recognizer.recordings import joined_text, recognize_file

    engine = options.make_engine(
        config,
        grammar=grammar,
        streams=streams.lower().replace(",", " ").split() if streams else None,
        reject=False if no_reject else None,
        sensitivity=sensitivity,
        wake=wake,
        fusion=fusion,
        model=model,
    )
    compiled, adapted = engine.compile(), Profile.load(profile) if profile else None
    failed = False
    for file in tqdm(files, unit="file", disable=None, delay=2, leave=False):
        result: dict[str, object] = {"path": file, "text": "", "finals": []}
        try:
            source = FileSource(Path(file), video="video" in engine.settings.streams)
            finals = recognize_file(
                source, compiled, engine, engine.settings, adapted, options.note
            )
            result |= {"text": joined_text(finals), "finals": [asdict(final) for final in finals]}
        except MediaError as error:
            result["error"], failed = str(error), True
            options.note(str(error))
        if as_json:
            tqdm.write(json.dumps(result))
        elif "error" not in result:
            tqdm.write(f"{file}: {result['text']}" if len(files) > 1 else str(result["text"]))
        sys.stdout.flush()
    raise typer.Exit(int(failed))
