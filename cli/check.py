"""`lipwise check`."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from lipwise.cli import options

if TYPE_CHECKING:
    from lipwise.recognizer.checking import Findings

_SENSES = {
    "both": "Easily confused by ear and by eye; reword these if you can",
    "ear": "Easily confused by ear; a camera helps",
    "eye": "Easily confused by eye; that matters only when the sound is lost",
}


def check(
    grammar: Annotated[str, typer.Argument(help="A grammar's file, or a stock grammar's name.")],
    keywords: options.Keywords = None,
    wake: options.Wake = None,
    config: options.Config = None,
    model: options.Model = None,
    as_json: Annotated[bool, typer.Option("--json", help="Write the findings as JSON.")] = False,
) -> None:
    """Find a grammar's mistakes, guessed pronunciations and commands that are easily confused."""
    from lipwise.recognizer import checking

    engine = options.make_engine(config, grammar=grammar, keywords=keywords, wake=wake, model=model)
    findings = checking.check(engine.compile(), engine.settings)
    if as_json:
        print(json.dumps(asdict(findings)))
        return
    sections = [(title, lines) for title, lines in _sections(findings) if lines]
    print(
        "\n\n".join(
            "\n  ".join([f"{title}:", *map(options.printable, lines)]) for title, lines in sections
        )
    )


def _sections(findings: Findings) -> Iterator[tuple[str, list[str]]]:
    yield "Warnings", findings.warnings
    examples = []
    for example in findings.examples:
        values = json.dumps(example.values, ensure_ascii=False) if example.values else ""
        examples.append(f"{example.text}  ->  {example.intent or example.phrase} {values}".strip())
    yield "Examples", examples
    yield (
        "Guessed pronunciations; correct them under [recognizer.pronunciations]",
        [f'{word} = "{phones}"' for word, phones in findings.guessed.items()],
    )
    for sense, title in _SENSES.items():
        yield (
            title,
            [" / ".join(pair.sentences) for pair in findings.confusions if pair.by == sense],
        )
