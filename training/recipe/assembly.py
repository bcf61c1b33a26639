"""Put the whole model together, and put it where it is shipped."""

from pathlib import Path

from lipwise.configs.text import ConfigError
from lipwise.models.bundle import SHIPPED, Bundle
from lipwise.recognizer.engine import Engine
from lipwise.training.recipe import keywords
from lipwise.training.recipe.fusion.steps import first_pass, fused
from lipwise.training.recipe.fusion.tuning_noise import tuning_noises
from lipwise.training.recipe.lips.folds import FACE_FOLDS, NEW_WORDS
from lipwise.training.recipe.second_pass.steps import trained, with_second_pass
from lipwise.training.recipe.work import Work


def second_pass_network(work: Work) -> Path:
    return trained(work, first_pass(work))


def rescoring(work: Work) -> Bundle:
    return work.bundle(
        "rescoring",
        lambda: with_second_pass(work, first_pass(work), second_pass_network(work), work.effort),
    )


def model(work: Work) -> Bundle:
    def make() -> Bundle:
        engine, noises = Engine(bundle=rescoring(work)), tuning_noises(work.corpus)
        spotting = keywords.fitted(list(keywords.examples(engine, work, noises)))
        tuning = engine.bundle.tuning.model_copy(update={"keywords": spotting})
        return engine.bundle.model_copy(update={"tuning": tuning})

    return work.bundle("model", make)


def folds(work: Work) -> Path:
    """The model again for each fold, with that fold's lips and fusion rules."""

    def make(draft: Path) -> None:
        whole = model(work)
        for fold in (*FACE_FOLDS, NEW_WORDS):
            own = fused(work, fold)
            parts = {"streams": [whole.streams[0], own.streams[1]], "rules": own.rules}
            whole.model_copy(update=parts).save(draft / fold.name)

    return work.made("folds", make)


def install(work: Work, target: Path = SHIPPED) -> None:
    if work.effort < 1:
        raise ConfigError(f"{work.folder} is a trial run, and may not replace the shipped model")
    # The lips that released profiles belong to cannot be rebuilt, so they are carried over.
    retired = Bundle.load(target).retired if (target / "bundle.json").exists() else []
    model(work).model_copy(update={"retired": retired}).save(target)
