"""The clips of `wild` `valid`, scored once and replayed with any sound."""

from dataclasses import dataclass

from harness.recordings import heard
from lipwise.recognizer.engine import CompiledGrammar, Engine
from lipwise.training.evaluation.replay import Scored, replay, score_file
from lipwise.training.evaluation.statistics import word_errors


@dataclass(frozen=True)
class Stranger:
    """In `grammar`, each word of `text` stands among four others."""

    text: str
    grammar: CompiledGrammar
    scored: Scored
    engine: Engine

    @classmethod
    def of(cls, entry, engine, cache=None):
        grammar = f"#JSGF V1.0; grammar wild; public <sentence> = {entry.extra['choices']};"
        scored = score_file(engine, entry.path, cache)
        return cls(entry.text, engine.compile(grammar), scored, engine)

    @property
    def samples(self):
        return self.scored.samples

    @property
    def words(self):
        return len(self.text.split())

    def hearing(self, samples):
        return self.scored.hearing(self.engine, samples)

    def errors(self, rows, streams):
        settings = self.engine.settings.changed(streams=streams, reject=False)
        return word_errors(self.text, heard(replay(self.engine, self.grammar, settings, rows)))
