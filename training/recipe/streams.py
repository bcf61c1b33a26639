"""The trained networks as a bundle, before anything that joins them is fitted."""

import numpy as np

from lipwise.models.bundle import Bundle, Stream
from lipwise.models.decoding.units import PhoneUnits
from lipwise.models.fusion.rules import CONTEXT, GateRule
from lipwise.models.tuning import Tuning
from lipwise.recognizer.engine import Engine
from lipwise.training.recipe.audio.steps import far_field_audio
from lipwise.training.recipe.lips.folds import SHIPPED_LIPS, Fold
from lipwise.training.recipe.lips.reader_steps import trained_reader
from lipwise.training.recipe.lips.steps import trained_lips
from lipwise.training.recipe.tuning import fit_tuning
from lipwise.training.recipe.work import Work

GATE_INPUTS = ["R", "R", "L", "L", *CONTEXT]
_BEAM, _WORD_PENALTY = 60.0, 6.0


def _blank_gate(work: Work) -> GateRule:
    """It weighs the streams equally, but has all the cues measured."""
    words = {word for entry in work.entries("grid", "valid") for word in entry.text.split()}
    return GateRule(
        vocabulary=sorted(words),
        hidden=np.zeros((len(GATE_INPUTS), 1), np.float32),
        hidden_bias=np.zeros(1, np.float32),
        slopes=np.zeros((1, 2), np.float32),
        bias=np.zeros(2, np.float32),
    )


def _untuned(work: Work, fold: Fold | None) -> Bundle:
    audio = far_field_audio(work)
    streams = [
        Stream(name="audio", medium="audio", front_end="log_mel", scorer=audio, keeps_input=True)
    ]
    if fold:
        lips = trained_lips(work, fold)
        streams.append(
            Stream(
                name="video",
                medium="video",
                front_end="mouth_pixels",
                scorer=lips,
                keeps_input=True,
            )
        )
    return Bundle(
        name="default",
        streams=streams,
        units=PhoneUnits(),
        rules={"default": _blank_gate(work)},
        rule="default",
        beam=_BEAM,
        word_penalty=_WORD_PENALTY,
        lip_reader=trained_reader(work, audio) if fold else None,
        sparing=True,
    )


def tuning(work: Work) -> Tuning:
    def fitted() -> str:
        return fit_tuning(work, Engine(bundle=_untuned(work, None))).model_dump_json(indent=1)

    stored = work.made("tuning.json", lambda draft: draft.write_text(fitted()))
    return Tuning.model_validate_json(stored.read_bytes())


def unfused(work: Work, fold: Fold = SHIPPED_LIPS) -> Bundle:
    return _untuned(work, fold).model_copy(update={"tuning": tuning(work)})
