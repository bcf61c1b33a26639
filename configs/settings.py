"""Settings: `default.toml`, then the user's file, then the environment, then flags."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
)
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    NoDecode,
    SettingsConfigDict,
    SettingsError,
)

from lipwise.configs.text import ConfigError, read_text

DEFAULTS = Path(__file__).parent / "default.toml"
_TOML_HINTS = {
    r"\\": "write a Windows path in 'single quotes'",
    r"[\u2018\u201c]": "use straight quotes",
    r"\xa0": "replace the no-break spaces with plain ones",
    r"(?m)^```": "remove the ``` lines",
}

Medium = Literal["audio", "video"]
Framing = Literal["face", "mouth"]
Channel = Annotated[int, Field(ge=1, le=32)]
Pause = Annotated[float, Field(ge=0.04, le=30)]


def _listed(value: object) -> object:
    return (
        re.findall(r"""[^\s,"']+""", value.strip().strip("[]")) if isinstance(value, str) else value
    )


def split_phrases(text: str) -> list[str]:
    """Phrases with commas between them, in brackets and quotes or not."""
    phrases = (phrase.strip(" \"'") for phrase in text.strip().strip("[]").split(","))
    return [phrase for phrase in phrases if phrase]


# In the environment or a flag: a JSON list, or names with commas between them.
Names = Annotated[list[str], NoDecode, BeforeValidator(_listed)]
Keywords = Annotated[
    list[Annotated[str, Field(min_length=1, max_length=200)]],
    Field(max_length=100),
    NoDecode,
    BeforeValidator(lambda value: split_phrases(value) if isinstance(value, str) else value),
]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class RecognizerSettings(Section):
    """`default.toml` explains each of these."""

    model: Path | None = None
    grammar: str | None = None
    fusion: str | None = None
    wake: str | None = Field(None, max_length=200)
    keywords: Keywords
    streams: list[Medium] = Field(min_length=1)
    channel: Channel | None = None
    reference_channel: Channel | None = None
    framing: Framing
    reject: bool
    sensitivity: float = Field(ge=0, le=1)
    learn: bool
    pause_complete: Pause
    pause_open: Pause
    pause_incomplete: Pause
    pause_after_wake: Pause
    longest_utterance: float = Field(ge=2, le=120)
    pronunciations: dict[str, str | list[str]]

    @property
    def channels(self) -> int:
        """The fewest channels that the sound must have."""
        return max(self.channel or 1, self.reference_channel or 1)

    def changed(self, **changes: Any) -> RecognizerSettings:
        """A checked copy. Changes that are None are passed over."""
        try:
            return self.model_validate(vars(self) | _given(changes))
        except ValidationError as error:
            raise _explained(error) from error


class ServerSettings(Section):
    """`default.toml` explains each of these."""

    host: str
    port: int = Field(ge=0, le=65535)
    token: SecretStr | None = None
    wyoming_port: int | None = Field(None, ge=0, le=65535)
    wyoming_host: str
    allowed_origins: Names
    allowed_hosts: Names
    profiles: Path | None = None
    workers: int = Field(ge=0, le=256)
    log_level: Literal["info", "warning", "error"]
    capture: bool
    microphone: str | None = Field(None, coerce_numbers_to_str=True)
    camera: str | None = Field(None, coerce_numbers_to_str=True)
    capture_profile: Path | None = None
    mqtt: SecretStr | None = None
    max_streams: PositiveInt
    max_uploads: PositiveInt
    max_profiles: PositiveInt
    max_message_bytes: int = Field(ge=1024)
    max_picture_pixels: PositiveInt
    max_upload_bytes: PositiveInt
    max_upload_seconds: PositiveFloat
    max_unread_bytes: PositiveInt
    idle_seconds: PositiveFloat
    overload_lag: PositiveFloat
    shutdown_seconds: PositiveFloat


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    recognizer: RecognizerSettings
    server: ServerSettings


class _Environment(Settings, BaseSettings):
    model_config = SettingsConfigDict(env_prefix="LIPWISE_", env_nested_delimiter="__")


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def _explained(error: ValidationError) -> ConfigError:
    first = error.errors()[0]
    return ConfigError(f"setting {'.'.join(map(str, first['loc']))}: {first['msg']}")


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        hints = [f"; {hint}" for signs, hint in _TOML_HINTS.items() if re.search(signs, text)]
        raise ConfigError(f"{path}: {error}{''.join(hints)}") from error


def load_settings(file: Path | None = None, **flags: dict[str, Any]) -> Settings:
    """`flags` is one table per section, as in `load_settings(recognizer={"reject": False})`."""
    try:
        layers = [read_toml(DEFAULTS), read_toml(file) if file else {}]
        layers += [EnvSettingsSource(_Environment)(), {k: _given(v) for k, v in flags.items()}]
    except SettingsError as error:
        raise ConfigError(f"environment: {error}; write lists and tables as JSON") from error
    merged: dict[str, Any] = {}
    for layer in layers:
        for name, section in layer.items():
            if not isinstance(section, dict):
                raise ConfigError(f"{file}: put '{name}' under a heading, such as [recognizer]")
            merged.setdefault(name.lower(), {}).update({k.lower(): v for k, v in section.items()})
    try:
        return Settings.model_validate(merged)
    except ValidationError as error:
        raise _explained(error) from error
