"""Text-to-speech for what the recordings lack: unrelated words, letter names, a British voice."""

import random
import string
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import soxr
from huggingface_hub import hf_hub_download
from piper_tts import PiperVoice, SynthesisConfig

from lipwise.frontends.media import SAMPLE_RATE, Floats

# Each voice's place in rhasspy/piper-voices, and how many phrases it says.
VOICES = {
    "en/en_GB/cori/high/en_GB-cori-high": 600,
    "en/en_US/john/medium/en_US-john-medium": 700,
    "en/en_US/ljspeech/medium/en_US-ljspeech-medium": 400,
}
_DIGITS = ("zero", "oh", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def _phrase(rng: random.Random, vocabulary: Sequence[str]) -> list[str]:
    # "a" is left out of the letters: the synthesizer reads it as the article.
    pools = (vocabulary, string.ascii_uppercase[1:], _DIGITS)
    length = rng.choice([1, 2, 3, 4, 5, 6, 7])
    return [rng.choice(pool) for pool in rng.choices(pools, [0.62, 0.24, 0.14], k=length)]


def synthesize(
    vocabulary: Sequence[str], scaled: Callable[[int], int]
) -> Iterator[tuple[str, str, Floats, str]]:
    """Random phrases, as (name, speaker, samples, text)."""
    rng = random.Random(0)
    for place, count in VOICES.items():
        files = [
            hf_hub_download("rhasspy/piper-voices", place + e) for e in (".onnx", ".onnx.json")
        ]
        voice = PiperVoice.load(*files)
        for number in range(scaled(count)):
            text = " ".join(_phrase(rng, vocabulary))
            style = SynthesisConfig(length_scale=rng.uniform(0.8, 1.2), volume=0.4)
            sound = np.concatenate(
                [c.audio_float_array for c in voice.synthesize(text + ".", style)]
            )
            samples = soxr.resample(sound, voice.config.sample_rate, SAMPLE_RATE)
            # The aligner needs some silence around the words, and a noise floor.
            samples = np.pad(samples, SAMPLE_RATE // 8)
            samples += np.random.default_rng(number).normal(0, 2e-4, len(samples))
            yield f"{place}/{number}", place, samples, text.lower()
