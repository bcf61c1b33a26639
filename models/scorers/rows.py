"""What scoring hands to the later stages: for each stream, a row of numbers per frame."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lipwise.models.stored import Floats

# Columns that every stream has, ahead of its scorer's. All but the first describe a camera's view.
STATUS_COLUMNS = {"present": 1, "person": 1, "box": 4, "brightness": 1, "turned": 1, "motion": 1}
STATUS_COLUMNS["signature"] = 32
STATUS_WIDTH = sum(STATUS_COLUMNS.values())
LEAST_VISIBLE, MOST_TURNED = 0.5, 0.3


def layout(scorer_columns: Mapping[str, int]) -> dict[str, slice]:
    widths = {**STATUS_COLUMNS, **scorer_columns}
    ends = np.cumsum(list(widths.values())).tolist()
    return {name: slice(end - widths[name], end) for name, end in zip(widths, ends, strict=True)}


STATUS_LAYOUT = layout({})


@dataclass(slots=True)
class Rows:
    """Some frames of one stream. `rows["scores"]` is the state log-likelihoods."""

    values: Floats
    columns: Mapping[str, slice]

    @classmethod
    def blank(cls, frames: int, columns: Mapping[str, slice] = STATUS_LAYOUT) -> Rows:
        width = max(part.stop for part in columns.values())
        return cls(np.zeros((frames, width), np.float32), columns)

    def __getitem__(self, name: str) -> Floats:
        return self.values[:, self.columns[name]]

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def __len__(self) -> int:
        return len(self.values)

    @property
    def present(self) -> Floats:
        return self["present"][:, 0]

    @property
    def usable(self) -> Floats:
        """1 where the stream is present and, if it shows a mouth, that is in clear view."""
        if "visible" not in self.columns:
            return self.present
        clear = (self["visible"] > LEAST_VISIBLE) & (np.abs(self["turned"]) < MOST_TURNED)
        usable: Floats = self.present * clear[:, 0]
        return usable


class Roles(NamedTuple):
    """Which of a bundle's streams are the user's voice and mouth. Any others are only fused."""

    microphone: int = 0
    camera: int | None = None


class StreamRows(list[Rows]):
    """The same frames of every stream, in the bundle's order. They `end` at that media time."""

    __slots__ = ("end", "roles")

    def __init__(self, rows: Iterable[Rows], roles: Roles, end: float = 0.0) -> None:
        super().__init__(rows)
        self.roles, self.end = roles, end

    @classmethod
    def joined(cls, parts: Sequence[StreamRows]) -> StreamRows:
        streams = (
            Rows(np.concatenate([rows.values for rows in stream]), stream[0].columns)
            for stream in zip(*parts, strict=True)
        )
        return cls(streams, parts[-1].roles, parts[-1].end)

    @property
    def audio(self) -> Rows:
        return self[self.roles.microphone]

    @property
    def video(self) -> Rows | None:
        return None if self.roles.camera is None else self[self.roles.camera]


def posteriors(scores: Floats, log_priors: Floats | float = 0.0) -> Floats:
    joint = scores + log_priors
    odds = np.exp(joint - joint.max(axis=-1, keepdims=True))
    normalised: np.ndarray = odds / odds.sum(axis=-1, keepdims=True)
    return normalised
