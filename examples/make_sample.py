"""Make the synthetic sample that the page and `lipwise demo` play.

A Piper voice trained on the public-domain LJ Speech says three commands of the `machine` grammar,
and a drawn mouth opens with the loudness. A fan's noise sets in before the last command.
Needs the `train` extra: `python examples/make_sample.py service/page/sample.mp4`.
"""

import sys

import av
import cv2
import numpy as np
import soxr
from huggingface_hub import hf_hub_download
from scipy.signal import lfilter

import lipwise.models  # noqa: F401  (silences onnxruntime before Piper imports that)
from lipwise.frontends.media import SAMPLE_RATE, TICK_RATE, Floats, Pixels
from lipwise.training.noise import at_snr, speech_power, within_range

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
COMMANDS = ["Open bay three.", "Set spindle speed to forty percent.", "Close bay four."]
PAUSE_SECONDS, ROOM_SNR, FAN_SNR = 1.3, 40, 18
WIDTH, HEIGHT, OVERSAMPLING = 560, 420, 2

Colour, Arc = tuple[int, int, int], tuple[int, int]
WALL, SHIRT, HAIR, HAT = (44, 60, 84), (43, 125, 233), (62, 42, 34), (255, 196, 61)
SKIN, SHADE, LIPS, DARK = (226, 172, 138), (192, 134, 104), (190, 98, 92), (48, 24, 26)
WHITE = (244, 242, 238)


def speak() -> tuple[Floats, Floats]:
    """The voice, and the noise to add to it."""
    from piper_tts import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(
        *(hf_hub_download("rhasspy/piper-voices", VOICE + end) for end in ("", ".json"))
    )
    steady = SynthesisConfig(noise_scale=0, noise_w_scale=0, volume=0.5)
    pause = np.zeros(int(PAUSE_SECONDS * SAMPLE_RATE), np.float32)
    parts = [pause]
    for command in COMMANDS:
        (said,) = voice.synthesize(command, steady)
        parts += [soxr.resample(said.audio_float_array, said.sample_rate, SAMPLE_RATE), pause]
    speech = np.concatenate(parts)
    white, power = np.random.default_rng(0).standard_normal(len(speech)), speech_power(speech)
    fan = lfilter([1], [1, -0.9], white).astype(np.float32)
    noise, onset = at_snr(fan, power, ROOM_SNR), sum(map(len, parts[:-3])) + len(pause) // 2
    noise[onset:] = at_snr(fan, power, FAN_SNR)[onset:]
    return speech, noise


def draw(opening: float) -> Pixels:
    """A face in a hard hat, with its mouth open by 0 to 1."""
    picture = np.full((HEIGHT * OVERSAMPLING, WIDTH * OVERSAMPLING, 3), WALL, np.uint8)

    def oval(x: float, y: float, a: float, b: float, colour: Colour, arc: Arc = (0, 360)) -> None:
        for side in (-1, 1):
            centre = np.array([WIDTH / 2 + side * x, y]) * OVERSAMPLING
            axes = np.array([a, b]) * OVERSAMPLING
            cv2.ellipse(picture, centre.astype(int), axes.astype(int), 0, *arc, colour, -1)

    oval(0, 440, 175, 105, SHIRT)
    oval(0, 315, 42, 50, SHADE)
    oval(0, 165, 90, 90, HAIR)
    oval(86, 200, 12, 23, SHADE)
    oval(0, 200, 84, 112, SKIN)
    oval(0, 200, 84, 112 + 8 * opening, SKIN, (0, 180))
    oval(0, 128, 98, 82, HAT, (180, 360))
    oval(0, 128, 114, 10, (232, 166, 36))
    oval(36, 165, 21, 6, HAIR, (180, 360))
    oval(36, 183, 18, 10, SHADE)
    oval(36, 185, 16, 7.5, WHITE)
    oval(36, 185, 7, 7.5, DARK)
    oval(0, 228, 17, 9, SHADE)
    oval(0, 222, 10, 11, SKIN)
    oval(8, 232, 4, 2, HAIR)
    middle, width, gap = 264 + 4 * opening, 30 - 4 * opening, 1 + 10 * opening
    oval(0, middle + 1, width, gap + 7, LIPS)
    oval(0, middle, width - 3, gap, DARK)
    oval(0, middle - gap * 0.6, width * 0.5, gap * 0.35, WHITE if opening > 0.2 else DARK)
    return np.asarray(cv2.resize(picture, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA))


def main(path: str) -> None:
    speech, noise = speak()
    step = SAMPLE_RATE // TICK_RATE
    loudness = speech[: len(speech) // step * step].reshape(-1, step).std(axis=1)
    openings = np.convolve(np.sqrt(loudness / loudness.max()), [0.2, 0.6, 0.2], "same")
    with av.open(path, "w", options={"movflags": "faststart"}) as file:
        file.metadata["title"] = "Synthetic sample: a computer voice and a drawn face"
        video = file.add_stream("libx264", TICK_RATE, {"crf": "23"}, width=WIDTH, height=HEIGHT)
        audio = file.add_stream("aac", SAMPLE_RATE, layout="mono", bit_rate=40_000)
        for opening in openings:
            file.mux(video.encode(av.VideoFrame.from_ndarray(draw(opening), "rgb24")))
        sound = av.AudioFrame.from_ndarray(within_range(speech + noise)[None], "fltp", "mono")
        sound.sample_rate, sound.pts = SAMPLE_RATE, 0
        file.mux([*audio.encode(sound), *audio.encode(), *video.encode()])


if __name__ == "__main__":
    main(sys.argv[1])
