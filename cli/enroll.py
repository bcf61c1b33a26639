"""`lipwise enroll` and `lipwise profiles`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lipwise.cli import devices, options

if TYPE_CHECKING:
    from lipwise.frontends.devices import Capture
    from lipwise.frontends.media import Media
    from lipwise.models.profile import Profile
    from lipwise.recognizer.events import Enrolled
    from lipwise.recognizer.recognizer import Recognizer

_SECONDS_PER_PROMPT, _MISSING_SHOWN = 15, 20
_FEWEST_PROMPTS, _MOST_PROMPTS = 10, 100
_ADVICE = {
    "no_match": "that did not sound like the phrase",
    "no_face": "the mouth was not in clear view",
    "too_noisy": "it is too noisy; enrol somewhere quiet",
    None: "nothing was heard",
}


def enroll(
    profile: Annotated[Path, typer.Option(metavar="PATH", help="Where to save the profile.")],
    manifest: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Learn from recordings instead of live.")
    ] = None,
    split: Annotated[str | None, typer.Option(metavar="NAME", help="Only this split.")] = None,
    grammar: options.Grammar = None,
    phrases: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=300,
            help="How many to prompt for. The default covers the grammar once, in 10 to 100.",
        ),
    ] = None,
    add: Annotated[bool, typer.Option("--continue", help="Add to the profile at PATH.")] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Start that profile afresh.")] = False,
    microphone: devices.Microphone = None,
    camera: devices.Camera = None,
    no_video: devices.NoVideo = False,
    framing: options.Framing = None,
    channel: options.Channel = None,
    model: options.Model = None,
    config: options.Config = None,
) -> None:
    """Teach Lipwise your lips and voice, by reading phrases from your grammar."""
    from lipwise.frontends.media import MediaError
    from lipwise.recognizer.recognizer import Recognizer

    start = _starting_profile(profile, add, replace)
    engine = options.make_engine(
        config,
        grammar=grammar,
        model=model,
        streams=["audio"] if no_video else ["audio", "video"],
        framing=framing,
        channel=channel,
        reject=True,
        learn=False,
    )
    options.warn(engine.compile().warnings)
    recognizer = Recognizer(engine=engine, profile=start)
    if manifest:
        _from_recordings(recognizer, manifest, split)
    else:
        with devices.capturing(microphone, camera, not no_video, engine.settings.channel) as live:
            _from_devices(recognizer, phrases, live)
    learned, before = recognizer.profile(), start.phrases if start else 0
    if learned is None or learned.phrases == before:
        raise MediaError("no phrase could be learned, so no profile was saved")
    learned.save(profile)
    name = options.printable(str(profile))
    typer.echo(f"Learned {learned.phrases - before} phrases and saved {name}.")
    if not learned.examples:
        typer.echo("There was no camera, so it holds your voice alone.")
        return
    if grammar or not manifest:
        _show_coverage(recognizer)
    if benefit := recognizer.benefit():
        typer.echo(
            f"From the lips alone, {benefit.errors_after:.0%} of your {benefit.words} words "
            f"are now misread, against {benefit.errors_before:.0%} before."
        )
    elif manifest and not grammar:
        typer.echo("Give --grammar with these phrases' grammar to see how much the camera helps.")


def _starting_profile(path: Path, add: bool, replace: bool) -> Profile | None:
    from lipwise.models.profile import Profile
    from lipwise.models.stored import ModelError

    if add and replace:
        raise ModelError("give either --continue or --replace")
    if not path.exists() and not add:
        return None
    stored = Profile.load(path)  # Only a profile may be replaced, never some other file.
    if not (add or replace):
        raise ModelError(f"{path} exists; --continue adds to it, and --replace starts afresh")
    return stored if add else None


def _show_coverage(recognizer: Recognizer) -> None:
    found = recognizer.coverage()
    typer.echo(
        f"{found.covered} of {found.total} have the {found.wanted} examples that are wanted."
    )
    if found.missing:
        named = [f"{item} ({found.examples[item]})" for item in found.missing[:_MISSING_SHOWN]]
        more = ", ..." * (len(found.missing) > _MISSING_SHOWN)
        typer.echo(options.printable(f"Still short: {', '.join(named)}{more}"))
        typer.echo("Enrol again with --continue, on any day, to add them.")


def _report(name: object, outcome: Enrolled | None) -> None:
    if not (outcome and outcome.accepted):
        options.note(f"{name}: passed over, because {_ADVICE[outcome.reason if outcome else None]}")


def _from_recordings(recognizer: Recognizer, manifest: Path, split: str | None) -> None:
    from tqdm import tqdm

    from lipwise.configs.text import ConfigError
    from lipwise.frontends.files import FileSource
    from lipwise.frontends.media import MediaError
    from lipwise.recognizer.learning.enrolment import enrol_phrase
    from lipwise.training.data.manifest import read_manifest

    entries = read_manifest(manifest, split)
    if len(speakers := {entry.speaker.lower() for entry in entries} - {""}) > 1:
        raise ConfigError(f"{manifest}: lists {len(speakers)} speakers; choose one's with --split")
    for entry in tqdm(entries, unit="phrase", disable=None, leave=False):
        try:
            if not entry.text:
                raise MediaError(f"{entry.path}: has no text in the manifest")
            _report(entry.path, enrol_phrase(recognizer, entry.text, FileSource(entry.path)))
        except MediaError as error:
            options.note(str(error))


def _one_round(recognizer: Recognizer) -> list[str]:
    """As many prompts as still bring new words."""
    prompts, seen, count = recognizer.prompts(_MOST_PROMPTS), set[str](), _FEWEST_PROMPTS
    for number, prompt in enumerate(prompts, 1):
        if not seen.issuperset(prompt.split()):
            seen.update(prompt.split())
            count = max(count, number)
    return prompts[:count]


def _from_devices(recognizer: Recognizer, count: int | None, capture: Capture) -> None:
    from lipwise.recognizer.learning.enrolment import enrol_phrase

    has_ended = False

    def for_a_while() -> Iterator[Media]:
        nonlocal has_ended
        deadline = None
        for media in capture:
            deadline = deadline or media.time + _SECONDS_PER_PROMPT
            if media.time > deadline:
                return
            yield media
        has_ended = True

    prompts = recognizer.prompts(count) if count else _one_round(recognizer)
    typer.echo("Read each phrase aloud, facing any camera. Ctrl-C stops, and keeps what was read.")
    for number, prompt in enumerate(prompts, 1):
        typer.echo(f"{number}/{len(prompts)}  {options.printable(prompt)}")
        capture.clear()
        outcome = enrol_phrase(recognizer, prompt, for_a_while())
        if has_ended:
            return
        _report(prompt, outcome)


def profiles(
    delete: Annotated[str | None, typer.Option(metavar="NAME", help="Delete this one.")] = None,
    config: options.Config = None,
) -> None:
    """List or delete the profiles that the server keeps."""
    from lipwise.configs.settings import load_settings
    from lipwise.models.stored import ModelError
    from lipwise.service.messages import ServiceError
    from lipwise.service.workers.profiles import ProfileStore

    store = ProfileStore(load_settings(config).server)
    kept = store.folder
    if delete is None:
        options.note(f"profiles in {kept.folder}:")
        for name in kept.names():
            typer.echo(options.printable(name))
    elif delete in kept.names():
        try:
            store.delete(delete)
        except ServiceError as error:
            raise ModelError(str(error)) from error
    else:
        raise ModelError(f"there is no profile called '{delete}'; `lipwise profiles` lists them")
