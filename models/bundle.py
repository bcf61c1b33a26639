"""The model bundle: a folder with `bundle.json`, and the weights of each network.

It says which front ends, scorers, units and fusion rule make up a system.
"""

import json
import shutil
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Protocol

from pydantic import Field, ValidationError

from lipwise.models.decoding.confidence import Calibration
from lipwise.models.decoding.units import PhoneUnits, WordUnits
from lipwise.models.decoding.word_confidence import Confidence
from lipwise.models.fusion.noise_rules import AmbiguityRule, NoiseFactorRule
from lipwise.models.fusion.reliability import UNINFORMED
from lipwise.models.fusion.rules import FixedRule, GateRule, SigmoidRule
from lipwise.models.scorers.gaussians import GaussianScorer
from lipwise.models.scorers.lip_reader import LipReader
from lipwise.models.scorers.network import NetworkScorer
from lipwise.models.scorers.second_pass import SecondPassNetwork
from lipwise.models.stored import Array, Floats, ModelError, Stored
from lipwise.models.tuning import Tuning

FORMAT_VERSION, _OLDEST_FORMAT = 3, 2
SHIPPED = Path(__file__).parent / "data" / "default"
_SECOND_PASS, _LIP_READER = "second_pass", "lip-reader.onnx"


class Scorer(Protocol):
    """Anything that maps features to state log-likelihoods."""

    @property
    def delay(self) -> int:
        """Output row i describes frame i - delay."""

    @property
    def columns(self) -> dict[str, int]:
        """The names and widths of its outputs. The first is "scores"."""

    def start(self) -> Callable[[Floats], Floats]:
        """A function for one stream, from a block's features to a row for each of its frames."""


AnyScorer = Annotated[NetworkScorer | GaussianScorer, Field(discriminator="kind")]
AnyRule = Annotated[
    FixedRule | SigmoidRule | GateRule | NoiseFactorRule | AmbiguityRule,
    Field(discriminator="kind"),
]
AnyUnits = Annotated[PhoneUnits | WordUnits, Field(discriminator="kind")]


class Stream(Stored):
    """`dispersion` is what the reliability tracker starts from; see `series_statistics`.

    With `keeps_input`, the stream's rows also carry its front end's features, as "input".
    """

    name: str = Field(pattern=r"^[a-z0-9_]+$")
    medium: Literal["audio", "video"]
    front_end: str
    scorer: AnyScorer
    dispersion: Array = Field(default_factory=UNINFORMED.copy)
    keeps_input: bool = False


class RankingWeights(Stored):
    """What adds to a sentence's log-odds in the second pass."""

    frames: float
    decoder: float
    # The decoder's score without the sound. Commands are not prose, so this is negative.
    prose: float
    # The decoder charges for every word and phone, and in noise the frames hide some.
    word: float
    phone: float
    # That bonus must not make "eight" "eight eight". These are for the logarithm of the words'
    # count, and for each word of a repeat in the grammar, as in a string of digits.
    length: float
    repeat: float


class SecondPass(Stored):
    """A network that rescores the N best; the audio stream must keep its log-mel input.

    `large_weights` take the place of `weights` once the large encoder has scored the frames too.
    `gate` judges by the first pass's features whether the network need run. Confidence is fitted
    `by_frames`, for after its encoder, and `by_decoder`, which also serves after the large one.
    """

    folder: Path = Field(exclude=True)
    weights: RankingWeights
    large_weights: RankingWeights
    gate: Calibration | None = None
    by_frames: Confidence | None = None
    by_decoder: Confidence | None = None

    @cached_property
    def network(self) -> SecondPassNetwork:
        return SecondPassNetwork(self.folder)


class Bundle(Stored):
    """`rules` are selectable by name, and `rule` is the usual one. Without `calibration`,
    confidence is only the best sentence's share of the N best. `grammar` is a stock name or
    JSGF. `mesh_interval` is the seconds between face meshes; None leaves it to the tracker.
    With `sparing`, a steady head is meshed less often, and a mouth at rest is looked at less often.
    `retired` holds earlier video streams, for the profiles that were made with them.
    A `lip_reader` needs a video stream that keeps its mouth pixels.
    """

    format_version: int = FORMAT_VERSION
    name: str
    streams: list[Stream] = Field(min_length=1)
    units: AnyUnits
    rules: dict[str, AnyRule]
    rule: str
    beam: float
    word_penalty: float = 0.0
    calibration: Calibration | None = None
    second_pass: SecondPass | None = None
    lip_reader: LipReader | None = None
    tuning: Tuning = Tuning()
    grammar: str = "commands"
    mesh_interval: float | None = None
    sparing: bool = False
    retired: list[Stream] = Field(default_factory=list)

    @classmethod
    def load(cls, folder: Path = SHIPPED) -> Bundle:
        try:
            stored = json.loads((folder / "bundle.json").read_bytes())
            if stored["format_version"] > FORMAT_VERSION:
                raise ModelError(f"{folder} was made by a newer Lipwise; upgrade to open it")
            if stored["format_version"] < _OLDEST_FORMAT:
                raise ModelError(f"{folder} is of a format that is too old; train it again")
            for stream in stored["streams"] + stored.get("retired", []):
                if (scorer := stream["scorer"])["kind"] == "network":
                    graph = folder / Path(f"{stream['name']}.onnx").name
                    scorer["graph"] = graph.read_bytes()
                    if scorer.pop("tuned", False):
                        scorer["tuned"] = graph.with_suffix(".npz").read_bytes()
            if second_pass := stored.get("second_pass"):
                second_pass["folder"] = folder / _SECOND_PASS
            if (reader := stored.get("lip_reader")) is not None:
                reader["graph"] = (folder / _LIP_READER).read_bytes()
            return cls.model_validate(stored | {"format_version": FORMAT_VERSION})
        except OSError as error:
            problem = f"{error.strerror}: {error.filename}"
        except ValidationError as error:
            problem = "{loc}: {msg}".format_map(error.errors()[0])
        except (ValueError, KeyError, TypeError) as error:
            problem = f"bundle.json is damaged: {error}"
        raise ModelError(f"{folder} is not a model bundle ({problem}); `lipwise train` makes one")

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for stream in self.streams + self.retired:
            if isinstance(stream.scorer, NetworkScorer):
                (folder / f"{stream.name}.onnx").write_bytes(stream.scorer.graph)
                if stream.scorer.tuned:
                    (folder / f"{stream.name}.npz").write_bytes(stream.scorer.tuned)
        if (
            self.second_pass
            and self.second_pass.folder.resolve() != (folder / _SECOND_PASS).resolve()
        ):
            shutil.copytree(self.second_pass.folder, folder / _SECOND_PASS, dirs_exist_ok=True)
        if self.lip_reader:
            (folder / _LIP_READER).write_bytes(self.lip_reader.graph)
        (folder / "bundle.json").write_text(self.model_dump_json() + "\n")
