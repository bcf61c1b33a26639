"""Rebuild everything that is shipped as data: `python -m lipwise.training.recipe CORPUS WORK`."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from lipwise.configs.text import ConfigError
from lipwise.training.recipe import assembly, streams
from lipwise.training.recipe.audio.steps import (
    far_field_audio,
    labelled_speech,
    plain_audio,
    taught,
    tuned_audio,
)
from lipwise.training.recipe.data_files import restore_data_files
from lipwise.training.recipe.fusion.ablations import ablations
from lipwise.training.recipe.fusion.steps import first_pass, fused
from lipwise.training.recipe.lips.folds import FACE_FOLDS, NEW_WORDS, SHIPPED_LIPS
from lipwise.training.recipe.lips.reader_steps import FOLDS, trained_reader
from lipwise.training.recipe.lips.steps import mouths, trained_lips
from lipwise.training.recipe.second_pass.steps import trained_large_encoder
from lipwise.training.recipe.work import Work

# A step first makes whatever it needs and does not find.
STEPS: dict[str, Callable[[Work], object]] = {
    "data-files": restore_data_files,
    "labels": labelled_speech,
    "teacher": taught,
    "audio": plain_audio,
    "audio-tuning": tuned_audio,
    "audio-far-field": far_field_audio,
    "tuning": streams.tuning,
    "mouths": mouths,
    "lips": lambda work: trained_lips(work, SHIPPED_LIPS),
    "held-out-lips": lambda work: [trained_lips(work, fold) for fold in (*FACE_FOLDS, NEW_WORDS)],
    "lip-reader": lambda work: trained_reader(work, tuned_audio(work)),
    "held-out-readers": lambda work: [
        trained_reader(work, tuned_audio(work), fold) for fold in range(FOLDS)
    ],
    "fusion": fused,
    "first-pass": first_pass,
    "large-encoder": lambda work: trained_large_encoder(work, first_pass(work)),
    "second-pass": assembly.second_pass_network,
    "rescoring": assembly.rescoring,
    "model": assembly.model,
    "folds": assembly.folds,
    "ablations": ablations,
    "install": assembly.install,
}


def rebuild(
    corpus: Annotated[
        Path, typer.Argument(exists=True, help="The folder of corpora, noises and rooms.")
    ],
    work: Annotated[Path, typer.Argument(help="For what each step makes; resumes from it.")],
    steps: Annotated[
        list[str] | None, typer.Argument(help=f"Of {', '.join(STEPS)}; all if none.")
    ] = None,
    effort: Annotated[
        float, typer.Option(min=0, max=1, help="Below 1, a trial run, which installs nothing.")
    ] = 1.0,
) -> None:
    """Rebuild the shipped model in place, or run only some of the steps."""
    if unknown := [step for step in steps or [] if step not in STEPS]:
        raise typer.BadParameter(f"no step is called {unknown[0]}; there are {', '.join(STEPS)}")
    try:
        begun = Work(corpus, work, effort)
        for step in steps or [step for step in STEPS if effort == 1 or step != "install"]:
            start = time.process_time()
            STEPS[step](begun)
            typer.echo(f"{step}: done, in {time.process_time() - start:.0f} s of CPU")
    except ConfigError as error:
        raise SystemExit(str(error)) from error


if __name__ == "__main__":
    typer.run(rebuild)
