"""What comes of commands that are in the grammar, beside Rhino and pocketsphinx."""

import json
from collections.abc import Iterator

from benchmarks import peers
from benchmarks.material import (
    BARISTA_GRAMMAR,
    OVERDRIVE_DB,
    REVERBERATION_SECONDS,
    ROOM_METRES,
    Clip,
    clipped,
    narrowband,
    vocabulary,
)
from benchmarks.trials import (
    POCKETSPHINX,
    RHINO,
    Run,
    Source,
    accepting,
    calibration,
    header,
    row,
    run_parts,
    trial,
)
from harness.recordings import Take, heard, media
from harness.servers import Server, receive, running_server
from lipwise.models.grammar.meaning import Meaning
from lipwise.recognizer.engine import Engine, default_engine
from lipwise.recognizer.recognizer import Recognizer
from lipwise.training.evaluation.outcomes import Heard, Judged
from lipwise.training.evaluation.statistics import Rate, Share, error_rate, word_errors
from lipwise.training.evaluation.truth import sentences
from lipwise.training.recipe.lips.folds import FACE_FOLDS

type Rows = Iterator[tuple[str, list[Judged]]]
_NOISE_DRAWS = 2


def _sphinx_texts(run: Run, clips: list[Clip], grammar: Source) -> list[str]:
    return run.material.remembered(peers.by_pocketsphinx)(grammar, [c.wideband() for c in clips])


def _beside_peers(run: Run, name: str, clips: list[Clip], grammar: Source) -> Rows:
    yield name, [trial(clip, grammar) for clip in clips]
    if not run.peers:
        return
    if clips[0].slots:
        orders = run.material.remembered(peers.by_rhino)([clip.samples for clip in clips])
        meanings = [[Meaning(str(slots), slots) for slots in found] for found in orders]
        yield RHINO, list(map(accepting, clips, [grammar] * len(clips), meanings, strict=True))
    automaton = default_engine().compile(grammar).automaton
    # Part of a sentence, which it gives when it finds no whole one, counts as a rejection.
    meanings = [automaton.meanings(text.split())[:1] for text in _sphinx_texts(run, clips, grammar)]
    yield POCKETSPHINX, list(map(accepting, clips, [grammar] * len(clips), meanings, strict=True))


def _orders(run: Run, conditions: dict) -> None:
    grammar, clips = BARISTA_GRAMMAR.read_text(), run.material.clips("barista")
    rows = (
        one
        for name, change in conditions.items()
        for one in _beside_peers(run, name, list(map(change, clips)), grammar)
    )
    calibration(run.table("Barista's orders, with every slot", rows))


def barista(run: Run) -> None:
    _orders(run, {"Clean": lambda clip: clip, "Kitchen noise, 6 dB": run.material.in_kitchen})


def barista_distorted(run: Run) -> None:
    room = f"Room, RT60 {REVERBERATION_SECONDS} s, at {ROOM_METRES:g} m"
    _orders(run, {room: run.material.in_room, f"Clipped by {OVERDRIVE_DB} dB": clipped})


def commands(run: Run) -> None:
    material = run.material
    words, phrases = material.within("commands", "commands"), material.phrases()

    def rows() -> Rows:
        yield from _beside_peers(run, "Single commands", words, "commands")
        yield from _beside_peers(run, "At 5 dB babble", material.in_babble(words, 5), "commands")
        yield from _beside_peers(run, "Digit strings", material.within("an4", "digits"), "digits")
        yield from _beside_peers(run, "Phrases", phrases, [clip.text for clip in phrases])
        lacking = {
            word: sorted(vocabulary("commands") - {word}) for word in {c.text for c in words}
        }
        yield "Commands that the grammar lacks", [trial(c, lacking[c.text], []) for c in words]

    calibration(run.table("Short commands", rows()))


def _through_vosk(server: Server, clip: Clip) -> Judged:
    sound, size, answers = peers.pcm(clip.samples).tobytes(), 2 * clip.rate // 5, []
    with server.socket("/v1/vosk") as socket:
        socket.send(json.dumps({"config": {"sample_rate": clip.rate}}))
        for message in [*(sound[at : at + size] for at in range(0, len(sound), size)), '{"eof":1}']:
            socket.send(message)
            answers.append(receive(socket).get("text"))
    automaton = default_engine().compile("commands").automaton
    return accepting(clip, "commands", [automaton.meaning(a.split()) for a in answers if a])


def telephone(run: Run) -> None:
    """The protocol cannot say "unsure", so that counts as rejected."""
    clips, digits = run.material.within("commands", "commands"), vocabulary("digits")
    with running_server("--grammar", "commands") as server:
        judged = [_through_vosk(server, narrowband(clip)) for clip in clips]
    of_digits = [one for one, clip in zip(judged, clips, strict=True) if clip.text in digits]
    rows = [("Single commands", judged), ("The digits among them", of_digits)]
    run.table("At 8 kHz through /v1/vosk", rows)


def _faces(run: Run) -> list[tuple[Engine, Take]]:
    """s04 is in no training. The others are unseen only by the bundles of `--folds`."""
    shipped, material = default_engine(), run.material
    found = []
    if material.split == "test":
        listed = material.entries("grid", "enrol,test")
        found = [(shipped, entry) for entry in listed if entry.speaker == "s04"]
    if run.folds:
        for fold in FACE_FOLDS:
            engine = Engine(shipped.settings.changed(model=run.folds / fold.name))
            listed = material.entries("grid", "faces")
            found += [(engine, entry) for entry in listed if entry.speaker in fold.speakers]
    elif not found:
        print("\nWithout --folds, the lip network has been trained on these faces.")
        found = [(shipped, entry) for entry in material.entries("grid", "faces")]
    return [(engine, Take.of(entry)) for engine, entry in found]


def faces(run: Run) -> None:
    takes = _faces(run)

    def watched(engine: Engine, take: Take, snr: float | None, draw: int) -> Judged:
        clip = Clip(f"{take.name} {draw}", take.text, take.samples)
        samples = take.samples if snr is None else run.material.in_babble([clip], snr)[0].samples
        grammar, stream = engine.compile("grid"), [Take(take.name, "", samples, take.pictures)]
        found = Heard.of(Recognizer(grammar, engine=engine).run(media(stream)), grammar.automaton)
        return Judged(take.name, sentences(grammar.automaton, take.text), found)

    def rows() -> Rows:
        yield "Clean", [watched(*pair, None, 0) for pair in takes]
        for snr in (5, 0, -6):
            judged = [watched(*pair, snr, draw) for pair in takes for draw in range(_NOISE_DRAWS)]
            yield f"{snr} dB babble, {_NOISE_DRAWS} draws", judged

    judged = run.table("GRID's unseen faces, with the camera", rows())
    offered = [
        any(one.was_said(meaning) for found in one.heard for meaning in found.meanings[:3])
        for one in judged
        if one.outcome == "unsure"
    ]
    share = Share.of(sum(offered), len(offered))
    print(
        f"\nOf {share.total} unsure, the truth is among the first three in {share.count}: {share}"
    )
    calibration(judged)


def _wer(clips: list[Clip], texts: list[str]) -> Rate:
    errors = [word_errors(clip.text, text) for clip, text in zip(clips, texts, strict=True)]
    return error_rate(errors, [len(clip.text.split()) for clip in clips])


def word_error_rates(run: Run) -> None:
    """With no rejection and sound alone, for diagnosis."""
    material, forced = run.material, default_engine().settings.changed(reject=False)
    words, grid = material.within("commands", "commands"), material.clips("grid")
    phrases = material.phrases()
    tasks: list[tuple[str, Source, list[Clip]]] = [
        ("Commands", "commands", words),
        ("Commands, 0 dB babble", "commands", material.in_babble(words, 0)),
        ("Commands, 8 kHz", "commands", list(map(narrowband, words))),
        ("AN4 digit strings", "digits", material.within("an4", "digits")),
        ("GRID", "grid", grid),
        ("GRID, 0 dB babble", "grid", material.in_babble(grid, 0)),
        ("LibriSpeech phrases", [clip.text for clip in phrases], phrases),
    ]
    header(f"WER with no rejection, `{material.split}`", "", "Words", "Lipwise", "pocketsphinx")
    for name, grammar, clips in tasks:
        ours = [heard(Recognizer(grammar, settings=forced).run(clip.chunks())) for clip in clips]
        theirs = _wer(clips, _sphinx_texts(run, clips, grammar)) if run.peers else ""
        row(name, (rate := _wer(clips, ours)).words, rate, theirs)


if __name__ == "__main__":
    run_parts(barista, barista_distorted, commands, telephone, faces, word_error_rates)
