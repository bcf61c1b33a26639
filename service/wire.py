"""The header of a binary message: its kind, and its capture time in seconds."""

import struct

HEADER = struct.Struct("<Bd")
PCM, JPEG = 1, 2
SAMPLE_BYTES = 2
