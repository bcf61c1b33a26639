"""Read the text files that people type."""

import re
from pathlib import Path

import charset_normalizer

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


class ConfigError(Exception):
    """A setting or a file of the user's cannot be used. The message says why."""


def read_text(path: Path) -> str:
    """UTF-8, UTF-16 or Windows-1252, with any line ends."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}; check the path") from error
    match = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=1.0).best()
    if match is None:
        raise ConfigError(f"{path}: is not text; save it as UTF-8")
    return re.sub(r"\r+\n|\r", "\n", str(match))
