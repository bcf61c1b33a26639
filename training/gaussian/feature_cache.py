"""Features kept on disk, so that a rerun skips the video."""

import hashlib
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from lipwise.configs.text import ConfigError
from lipwise.frontends.media import MediaError

# Raise this when a front end's output changes, so that cached features are not used.
_CACHE_VERSION = 1


def cached(
    folder: Path | None, key: object, compute: Callable[[], list[np.ndarray]]
) -> list[np.ndarray]:
    """What `compute` gives, kept in `folder` under the `repr` of `key`."""
    if folder is None:
        return compute()
    file = folder / f"{hashlib.sha256(repr((_CACHE_VERSION, key)).encode()).hexdigest()[:24]}.npz"
    try:
        with np.load(file, allow_pickle=False) as stored:
            return list(stored.values())
    except OSError, ValueError, EOFError, zipfile.BadZipFile:
        arrays = compute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        np.savez(file, *arrays)
    except OSError as error:
        raise ConfigError(f"{folder}: {error.strerror}; choose another --cache") from error
    return arrays


def fingerprint(path: Path) -> tuple[str, int, int]:
    try:
        status = path.stat()
    except OSError as error:
        raise MediaError(f"{path}: {error.strerror}; check the manifest's paths") from error
    return str(path.resolve()), status.st_size, status.st_mtime_ns
