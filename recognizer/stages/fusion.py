"""Fusion: reliability, stream weights and the weighted scores, a few frames at a time."""

from dataclasses import dataclass, replace

import numpy as np

from lipwise.configs.text import ConfigError
from lipwise.models.decoding.graph import FIRST_WORD, Graph
from lipwise.models.fusion.reliability import ReliabilityTracker
from lipwise.models.fusion.rules import CONTEXT, Cues, GateRule, fuse, share_out
from lipwise.models.fusion.snr import SnrTracker
from lipwise.models.fusion.stream_agreement import AgreementTracker
from lipwise.models.scorers.rows import StreamRows
from lipwise.models.stored import Floats
from lipwise.recognizer.engine import Engine


@dataclass(slots=True)
class Step:
    """Some frames, weighed: class log-likelihoods, (frame, stream, class) weights, SNR in dB."""

    fused: Floats
    weights: Floats
    cues: Cues
    snr: Floats | None

    @property
    def rows(self) -> StreamRows:
        return self.cues.rows

    def with_pauses(self, costs: Floats) -> Step:
        """A copy in which a pause is at most `costs` behind the best class of each frame."""
        fused = self.fused.copy()
        np.maximum(fused[:, 0], fused.max(axis=1) - costs, out=fused[:, 0])
        return replace(self, fused=fused)


class Fusion:
    def __init__(self, engine: Engine, rule: str | None) -> None:
        bundle = engine.bundle
        if (rule or bundle.rule) not in bundle.rules:
            raise ConfigError(f"this model's fusion rules are {', '.join(bundle.rules)}")
        self._rule = bundle.rules[rule or bundle.rule]
        self._class_states = engine.class_states
        self._microphone, self._camera = engine.roles
        self._familiar, self._reading = 0.0, bundle.tuning.reading
        self._reliability = ReliabilityTracker(np.stack([s.dispersion for s in bundle.streams]))
        heard_priors, self._snr = engine.log_priors[self._microphone], None
        if "levels" in engine.layouts[self._microphone]:
            self._snr = SnrTracker(heard_priors, bundle.tuning.snr)
        self._agreement: AgreementTracker | None = None
        if isinstance(self._rule, GateRule) and self._camera is not None:
            self._agreement = AgreementTracker(heard_priors, engine.log_priors[self._camera])

    def expect(self, graph: Graph) -> None:
        """Note how many of a grammar's words the lips were trained on."""
        if isinstance(self._rule, GateRule):
            words = graph.words[FIRST_WORD:]
            share = len(set(words) & set(self._rule.vocabulary)) / max(len(words), 1)
            self._familiar = max(2 * share - 1, 0.0)

    def network_share(self, adapted: float, hears: bool) -> float:
        """How much of the lips' say the lip network keeps from the reader, by how well it knows the
        face or the words. Only the default rule asks.
        """
        if not isinstance(self._rule, GateRule):
            return 1.0
        return max(adapted, self._familiar * (self._reading.known_words if hears else 1))

    def __call__(self, rows: StreamRows, adapted: float) -> Step:
        present = np.array([stream.usable for stream in rows]).T
        scores = [stream["scores"] for stream in rows]
        counts = present.sum(axis=0).tolist()
        hears = counts[self._microphone] > 0
        snr = self._snr(rows.audio) if self._snr is not None and hears else None
        cues = Cues(rows, self._reliability(scores, present), None)
        if len(counts) - counts.count(0) < 2:
            weights = present[:, :, None]
        else:
            if snr is not None and self._agreement and self._camera is not None:
                cues.context = np.empty((len(snr), len(CONTEXT)), np.float32)
                cues.context[:, :2] = snr / 10
                cues.context[:, 2:4] = adapted, max(adapted, self._familiar)
                cues.context[:, 4:] = self._agreement(
                    scores[self._microphone], scores[self._camera]
                )
            weights = share_out(self._rule(cues), present, self._rule.normalise)
        fused = fuse(scores, weights, self._class_states)
        if counts[self._microphone] < len(present):
            # Where no stream has anything to say, nothing was said.
            fused[~present.any(axis=1), 1:] = -3
        return Step(fused, weights, cues, snr)
