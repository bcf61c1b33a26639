"""Run every stage once, so that no client waits for code to be compiled or networks to load."""

import cv2
import numpy as np

from lipwise.frontends.audio.spectrum import LogMel
from lipwise.frontends.media import SAMPLE_RATE, AudioChunk, Pixels, VideoFrame
from lipwise.frontends.video.lips import CROP_HEIGHT, CROP_WIDTH
from lipwise.models.adaptation.refitting import compile_kernels
from lipwise.recognizer.engine import Engine
from lipwise.recognizer.recognizer import Recognizer

_PICTURES, _PICTURE_RATE = 20, 25


def drawn_face(opening: int) -> Pixels:
    """Enough of a face for the tracker to follow, with its mouth open by `opening` pixels."""
    picture = np.full((240, 320), 90, np.uint8)
    shapes = [
        ((160, 105), (68, 85), 40),
        ((160, 125), (60, 80), 190),
        ((160, 140), (10, 5), 120),
        ((160, 168), (22, 5 + opening), 110),
        ((160, 168), (18, 1 + opening), 30),
    ]
    for x in (135, 185):
        shapes += [((x, 92), (15, 3), 60), ((x, 107), (12, 6), 235), ((x, 107), (5, 5), 30)]
    for centre, axes, shade in shapes:
        cv2.ellipse(picture, centre, axes, 0, 0, 360, (shade,), cv2.FILLED)
    return np.asarray(cv2.GaussianBlur(picture, (0, 0), 1.5), np.uint8)


def warm_up(engine: Engine) -> None:
    compile_kernels()
    # Only poor sound would call on these.
    if engine.bundle.lip_reader:
        engine.bundle.lip_reader(np.zeros((_PICTURES, CROP_HEIGHT, CROP_WIDTH), np.float32))
    if engine.bundle.second_pass:
        engine.bundle.second_pass.network.large_states(np.zeros((1, LogMel.size), np.float32))
    # One word fits in a short sound. A model of whole words knows only those of its grammar.
    word = " ".join([*engine.compile().prompts(1), "go"]).split()[:1]
    every_stage = {"keywords": word, "wake": "", "channel": 1, "reference_channel": 2}
    settings = engine.settings.changed(streams=["audio", "video"], reject=False, **every_stage)
    recognizer = Recognizer(word, engine=engine, settings=settings)
    samples = SAMPLE_RATE // _PICTURE_RATE
    noise = np.random.default_rng(0).normal(0, 0.05, (_PICTURES, samples, 2)).astype(np.float32)
    for index, sound in enumerate(noise):
        time = index / _PICTURE_RATE
        recognizer.push(VideoFrame(cv2.imencode(".jpg", drawn_face(index % 7))[1].tobytes(), time))
        recognizer.push(AudioChunk(sound * (index % 7), SAMPLE_RATE, time))
    # Long enough to hold any short sentence, so that the forced final is rescored and judged.
    recognizer.push(AudioChunk(np.vstack([*noise, *noise]), SAMPLE_RATE, recognizer.time))
    recognizer.flush()
