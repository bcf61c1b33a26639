"""What the first pass hands to the stages after it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from lipwise.frontends.media import FRAME_RATE, Seconds
from lipwise.models.decoding.search import Hypothesis
from lipwise.models.grammar.meaning import Meaning
from lipwise.models.scorers.rows import Rows, StreamRows
from lipwise.models.stored import Floats
from lipwise.recognizer.compiler import CompiledGrammar
from lipwise.recognizer.events import Reason
from lipwise.recognizer.stages.endpointer import Talk
from lipwise.recognizer.stages.fusion import Step


@dataclass
class Utterance:
    """`hypotheses` is the N-best list of whole sentences; if none can be taken, `failure` says why.

    `talk_before` is the other speech that leads up to it.
    An utterance that was `cut` lacks its beginning or its end, and may never be accepted.
    `read` is the lips' part of the fused frames, once the lip reader has changed that.
    """

    grammar: CompiledGrammar
    steps: list[Step]
    hypotheses: list[Hypothesis]
    failure: Reason | None
    talk_before: Talk
    cut: bool = False
    read: Floats | None = None

    @cached_property
    def meanings(self) -> Callable[[tuple[str, ...]], list[Meaning]]:
        """As the grammar's, but each pass ranks much the same sentences, so they are kept."""
        return cache(self.grammar.meanings)

    @cached_property
    def fused(self) -> Floats:
        return np.concatenate([step.fused for step in self.steps])

    @cached_property
    def rows(self) -> StreamRows:
        return StreamRows.joined([step.rows for step in self.steps])

    @property
    def audio(self) -> Rows:
        return self.rows.audio

    @property
    def video(self) -> Rows | None:
        return self.rows.video

    @cached_property
    def weights(self) -> Floats:
        """The stream weights, as (frame, stream)."""
        return np.concatenate([step.weights.mean(axis=2) for step in self.steps])

    @property
    def seen(self) -> Floats:
        """The lips' part of `fused`. It needs a camera."""
        if self.read is not None:
            return self.read
        camera = self.rows.roles.camera
        assert camera is not None
        return self.weights[:, camera, None] * self.rows[camera]["scores"]

    @property
    def snr(self) -> float | None:
        last = self.steps[-1].snr
        return None if last is None else float(last[-1, 1])

    @property
    def end(self) -> Seconds:
        return self.steps[-1].rows.end

    @property
    def start(self) -> Seconds:
        """The media time of the first frame."""
        return self.end - len(self.fused) / FRAME_RATE
