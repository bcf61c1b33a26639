"""Profiles: what was learned of one user's lips and voice. They hold no sound or pictures."""

import io
import os
import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lipwise.models.adaptation.examples import MARGIN, REST, Example, Examples
from lipwise.models.adaptation.ownership import Owner
from lipwise.models.adaptation.voice import VOICE_SHAPE
from lipwise.models.stored import Floats, ModelError

if TYPE_CHECKING:
    from lipwise.models.scorers.network import NetworkScorer

FORMAT_VERSION, _OLDEST_FORMAT = 3, 2
SUFFIX = ".profile"
VOICE = "voice"
_NAME = re.compile(r"[^\W_][\w .@-]{0,63}")
_PRECISION = 2**11


def rounded(changes: Mapping[str, Floats]) -> dict[str, np.ndarray]:
    """As a profile holds them. Rounding makes the file a third of the size."""
    return {
        name: (np.round(change * _PRECISION) / _PRECISION).astype(np.float16)
        for name, change in changes.items()
    }


@dataclass(frozen=True)
class Profile:
    """`arrays` adjust the lip network with the fingerprint `network`, after `phrases` phrases.

    Enrolment adds one named `VOICE`, which adjusts the scores of any audio network.
    `unseen_phrases` of the phrases were enrolled with no camera.
    """

    network: str
    phrases: int
    arrays: dict[str, np.ndarray]
    examples: Examples = ()
    owner: Owner = Owner()  # noqa: RUF009 (it is immutable)
    unseen_phrases: int = 0

    def fits(self, scorer: NetworkScorer) -> bool:
        shapes = {name: layer.shape for name, layer in scorer.layers.items()} | {VOICE: VOICE_SHAPE}
        return (
            self.network == scorer.fingerprint
            and all(change.shape == shapes.get(name) for name, change in self.arrays.items())
            and all(x.ticks.shape[1] == shapes["project"][1] for x in self.examples)
        )

    def save(self, path: Path) -> None:
        """Atomic, and readable by the owner alone."""
        buffer = io.BytesIO()
        header: dict[str, object] = {
            "format_version": FORMAT_VERSION,
            "network": self.network,
            "phrases": self.phrases,
            "unseen_phrases": self.unseen_phrases,
        }
        if self.examples:
            header |= {
                "example_words": [example.word for example in self.examples],
                "example_lengths": [len(example.ticks) for example in self.examples],
                "example_ticks": np.concatenate([example.ticks for example in self.examples]),
            }
        if self.owner:
            header["owner"] = np.array(self.owner.looks)
        np.savez_compressed(buffer, **header, **self.arrays)  # type: ignore[arg-type]
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent, prefix=".saving-") as folder:
                draft = Path(folder, "draft")
                with open(os.open(draft, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                    file.write(buffer.getvalue())
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(path)
        except OSError as error:
            raise ModelError(f"cannot save the profile {path.name}: {error.strerror}") from error

    @classmethod
    def load(cls, path: Path) -> Profile:
        try:
            data = path.read_bytes()
        except OSError as error:
            problem = f"cannot be opened ({error.strerror}); `lipwise enroll` makes one"
            raise ModelError(f"the profile {path.name} {problem}") from error
        try:
            with np.load(io.BytesIO(data), allow_pickle=False) as stored:
                arrays = dict(stored)
            version = arrays.pop("format_version")
            if version < _OLDEST_FORMAT:
                raise ModelError(f"{path.name} is for a retired model; run `lipwise enroll` again")
            if version > FORMAT_VERSION:
                raise ModelError(f"{path.name} was made by a newer Lipwise; upgrade to open it")
            return cls._from_arrays(arrays)
        except ModelError:
            raise
        except Exception as error:  # zipfile, zlib and numpy's header parser share no narrower base
            problem = "is damaged, or is not a profile; `lipwise enroll` makes one"
            raise ModelError(f"the profile {path.name} {problem}") from error

    @classmethod
    def _from_arrays(cls, arrays: dict[str, np.ndarray]) -> Profile:
        network, phrases = str(arrays.pop("network")), int(arrays.pop("phrases"))
        unseen, owner = int(arrays.pop("unseen_phrases", 0)), Owner()
        examples: Examples = ()
        if (looks := arrays.pop("owner", None)) is not None:
            if looks.ndim != 2:
                raise ValueError("the signatures are not rows")
            owner = Owner(tuple(looks.astype(np.uint8, casting="no")))
        if "example_words" in arrays:
            examples = _examples(
                *(arrays.pop(f"example_{x}") for x in ("words", "lengths", "ticks"))
            )
        if not 0 <= unseen <= phrases or not all(np.isfinite(x).all() for x in arrays.values()):
            raise ValueError("impossible numbers")
        return cls(network, phrases, arrays, examples, owner, unseen)


def _examples(words: np.ndarray, lengths: np.ndarray, ticks: np.ndarray) -> Examples:
    shortest = np.where(words == REST, 1, 2 * MARGIN + 1)
    if ticks.ndim != 2 or lengths.sum() != len(ticks) or (lengths < shortest).any():
        raise ValueError("the examples do not add up")
    parts = np.split(ticks.astype(np.int8, casting="no"), np.cumsum(lengths)[:-1])
    return tuple(Example(str(word), part) for word, part in zip(words, parts, strict=True))


@dataclass(frozen=True)
class ProfileFolder:
    """Profiles by name. No name can lead out of the folder."""

    folder: Path

    def path(self, name: str) -> Path:
        if not _NAME.fullmatch(name):
            raise ModelError(
                "a profile's name has up to 64 letters, digits, spaces and . @ _ -, "
                "and starts with a letter or digit"
            )
        return self.folder / (name + SUFFIX)

    def names(self) -> list[str]:
        return sorted(path.stem for path in self.folder.glob("*" + SUFFIX))
