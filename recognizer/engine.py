"""What all streams share: the model, and the grammars compiled for it."""

from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from lipwise.configs.grammars import read_grammar, stock_grammars
from lipwise.configs.settings import RecognizerSettings, load_settings
from lipwise.frontends.catalogue import AUDIO_FRONT_ENDS, VIDEO_FRONT_ENDS
from lipwise.models.bundle import SHIPPED, Bundle, Stream
from lipwise.models.grammar.phrases import Lists
from lipwise.models.grammar.sources import Source
from lipwise.models.profile import Profile
from lipwise.models.scorers.rows import Roles, Rows, StreamRows, layout
from lipwise.models.stored import Floats, ModelError
from lipwise.recognizer.compiler import CompiledGrammar, Compiler

__all__ = ["CompiledGrammar", "Engine", "default_engine"]


class Engine:
    """Thread-safe. Make one per process, and a `Recognizer` per stream."""

    def __init__(
        self, settings: RecognizerSettings | None = None, bundle: Bundle | None = None
    ) -> None:
        self.settings = settings or load_settings().recognizer
        self.bundle = bundle or Bundle.load(self.settings.model or SHIPPED)
        self.layouts = list(map(_layout, self.bundle.streams))
        self.class_states = self.bundle.units.class_states(len(self.bundle.streams))
        media = [stream.medium for stream in self.bundle.streams]
        self.microphone = media.index("audio") if "audio" in media else 0
        self.camera = media.index("video") if "video" in media else None
        self.roles = Roles(self.microphone, self.camera)
        self.log_priors = [
            getattr(s.scorer, "log_priors", np.zeros(1, np.float32)) for s in self.bundle.streams
        ]
        self._compiler = Compiler(self.bundle)
        named = self.settings.grammar
        own = stock_grammars().get(self.bundle.grammar, self.bundle.grammar)
        self.default_source = read_grammar(named) if named else own

    def rows(self, values: Iterable[Floats], end: float = 0.0) -> StreamRows:
        """Each stream's `values`, with their columns named."""
        return StreamRows(map(Rows, values, self.layouts, strict=True), self.roles, end)

    def for_profile(self, profile: Profile | None) -> Engine:
        """This engine or, if `profile` was made with lips that it has retired, one with those."""
        retired = [getattr(old.scorer, "fingerprint", "") for old in self.bundle.retired]
        return self._retired[profile.network] if profile and profile.network in retired else self

    @cached_property
    def _retired(self) -> dict[str, Engine]:
        engines = {}
        for old in self.bundle.retired:
            streams = [
                old.model_copy(update={"name": now.name}) if now.medium == old.medium else now
                for now in self.bundle.streams
            ]
            bundle = self.bundle.model_copy(update={"streams": streams, "retired": []})
            # The grammar's file may have changed since it was read.
            engine = Engine(self.settings.model_copy(update={"grammar": None}), bundle)
            engine.settings, engine.default_source = self.settings, self.default_source
            engines[getattr(old.scorer, "fingerprint", "")] = engine
        return engines

    def compile(
        self,
        source: Source | None = None,
        settings: RecognizerSettings | None = None,
        lists: Lists | None = None,
    ) -> CompiledGrammar:
        """`source` is a grammar's text, a stock grammar's name, or a list of phrases; never a path.

        None means the settings' grammar. `settings` gives the wake phrase and pronunciations.
        Each of `lists` defines or replaces the rule or list of its name.
        """
        source = self.default_source if source is None else source
        return self._compiler.compile(source, settings or self.settings, lists)

    def compile_file(self, path: str | Path) -> CompiledGrammar:
        """A file of JSGF, of Home Assistant's templates, or with a phrase on each line."""
        return self.compile(read_grammar(path))


def _layout(stream: Stream) -> dict[str, slice]:
    known = AUDIO_FRONT_ENDS if stream.medium == "audio" else VIDEO_FRONT_ENDS
    if stream.front_end not in known:
        raise ModelError(f"the model needs the front end '{stream.front_end}'; upgrade")
    if not stream.keeps_input:
        return layout(stream.scorer.columns)
    if not (size := getattr(known[stream.front_end], "size", 0)):
        raise ModelError(f"the front end '{stream.front_end}' has no row per frame to keep")
    return layout(stream.scorer.columns | {"input": size})


@cache
def default_engine() -> Engine:
    return Engine()
