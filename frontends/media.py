"""What sources produce, and the one frame clock that every stream's features share."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Seconds = float
Decibels = float
type Floats = NDArray[np.float32]
type Pixels = NDArray[np.uint8]

SAMPLE_RATE = 16_000
FRAME_SAMPLES = 320
FRAME_RATE = SAMPLE_RATE // FRAME_SAMPLES
# Features are always computed a block at a time, so chunking cannot change a single bit of them.
BLOCK_FRAMES = 4
BLOCK_SAMPLES = BLOCK_FRAMES * FRAME_SAMPLES
BLOCK_SECONDS = BLOCK_FRAMES / FRAME_RATE
# Video is read at "ticks": 25 a second, one for every two frames.
TICK_FRAMES = 2
TICK_RATE = FRAME_RATE // TICK_FRAMES
BLOCK_TICKS = BLOCK_FRAMES // TICK_FRAMES
# Capture times that jump further ahead than this mean that sound was lost.
LONGEST_GAP: Seconds = 1.0


class MediaError(Exception):
    """A device, file or picture cannot be used. The message says why, and what to do."""


@dataclass(frozen=True, slots=True)
class AudioChunk:
    """Samples in -1..1, shaped (n,) or (n, channels), and the capture time of the first."""

    samples: Floats
    sample_rate: int
    time: Seconds


@dataclass(frozen=True, slots=True)
class VideoFrame:
    """A grey (h, w) or BGR (h, w, 3) picture, or the bytes of a JPEG, and its capture time."""

    image: Pixels | bytes
    time: Seconds


Media = AudioChunk | VideoFrame
