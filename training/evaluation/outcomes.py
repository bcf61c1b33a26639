"""What a user gets from a recording: its command right, unsure, rejected or wrong."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from lipwise.models.grammar.automaton import Automaton
from lipwise.models.grammar.meaning import Meaning
from lipwise.recognizer.events import Final
from lipwise.training.evaluation.statistics import Share
from lipwise.training.evaluation.truth import Truth

Outcome = Literal["right", "unsure", "rejected", "wrong"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)


@dataclass(frozen=True)
class Heard:
    """A final, and what each of its alternatives means. If `decisive`, the sensitivity decided."""

    final: Final
    meanings: list[Meaning]
    decisive: bool = False

    @classmethod
    def of(cls, events: Iterable[object], automaton: Automaton) -> list[Heard]:
        return [
            cls(event, [automaton.meaning(one.text.split()) for one in event.alternatives])
            for event in events
            if isinstance(event, Final)
        ]


@dataclass(frozen=True)
class Judged:
    """One trial of the recording `name`. `text` is what it says, if that is known."""

    name: str
    truth: Truth
    heard: list[Heard]
    text: str = ""

    @property
    def accepted(self) -> list[Meaning]:
        return [one.meanings[0] for one in self.heard if not one.final.rejected]

    @property
    def outcome(self) -> Outcome:
        """Wrong if anything was accepted that was not said, or more often than it was said."""
        accepted, remaining = self.accepted, iter(self.truth)
        if not all(any(said.is_meant_by(meaning) for said in remaining) for meaning in accepted):
            return "wrong"
        if accepted and len(accepted) == len(self.truth):
            return "right"
        return "unsure" if any(one.final.unsure for one in self.heard) else "rejected"

    @property
    def is_amiss(self) -> bool:
        return self.outcome != ("right" if self.truth else "rejected")

    def was_said(self, meaning: Meaning) -> bool:
        return any(said.is_meant_by(meaning) for said in self.truth)

    @property
    def said(self) -> str:
        return "; ".join(map(str, self.truth)) or f"{self.text} (no command)".strip()

    @property
    def result(self) -> str:
        described = [
            f"{one.meanings[0].text}, {one.final.confidence:.2f}"
            + f" ({'unsure' if one.final.unsure else one.final.reason})" * one.final.rejected
            for one in self.heard
            if one.meanings
        ]
        return "; ".join(described) or "nothing"


def shares(judged: Sequence[Judged]) -> dict[Outcome, Share]:
    counts = Counter(one.outcome for one in judged)
    repeats = len(judged) / len({one.name for one in judged}) if judged else 1
    return {outcome: Share.of(counts[outcome], len(judged), repeats) for outcome in OUTCOMES}
