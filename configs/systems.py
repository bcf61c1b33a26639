"""The systems that `lipwise train` can make. The stock files explain each setting."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationError, model_validator

from lipwise.configs.settings import Section, read_toml
from lipwise.configs.text import ConfigError

STOCK_SYSTEMS = ("makkook", "teissier")


class StreamPlan(Section):
    front_end: str
    projection: Literal["ica", "pca", "cca"] | None = None
    dimensions: int = Field(3, ge=2)


class System(Section):
    method: Literal["makkook", "teissier"]
    states: int = Field(ge=1, le=12)
    gaussians: int = Field(ge=1, le=64)
    silence_gaussians: int = Field(ge=1, le=64)
    beam: float = Field(gt=0)
    word_penalty: float
    mesh_interval: float | None = Field(None, ge=0, le=0.9)
    snrs: list[Annotated[float, Field(ge=-60, allow_inf_nan=True)]] = Field(min_length=2)
    audio: StreamPlan
    video: StreamPlan | None = None

    @model_validator(mode="after")
    def _check_unfolding(self) -> Self:
        unfolded = [medium for medium, plan in self.streams.items() if plan.projection == "cca"]
        if unfolded and (self.method, unfolded) != ("teissier", ["audio"]):
            raise ValueError("cca unfolds layers of noise, so it is for teissier's audio alone")
        return self

    @property
    def streams(self) -> dict[Literal["audio", "video"], StreamPlan]:
        return {"audio": self.audio, "video": self.video} if self.video else {"audio": self.audio}


def load_system(name: str | Path) -> System:
    """A stock system by its name, or a TOML file like theirs."""
    path = Path(__file__).parent / f"{name}.toml" if name in STOCK_SYSTEMS else Path(name)
    if not path.is_file():
        raise ConfigError(f"{name}: no such system; give {', '.join(STOCK_SYSTEMS)} or a TOML file")
    try:
        return System.model_validate(read_toml(path))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise ConfigError(f"{path}: {where}{': ' * bool(where)}{first['msg']}") from error
