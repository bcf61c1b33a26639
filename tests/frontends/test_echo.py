import numpy as np
import pytest
from scipy.signal import fftconvolve

from lipwise.frontends.audio.echo import EchoCanceller

SECOND, DELAY = 16_000, 640


def cancelled(microphone, reference):
    canceller = EchoCanceller()
    blocks = (np.float32(sound).reshape(-1, 1280) for sound in (microphone, reference))
    return np.concatenate(list(map(canceller, *blocks, strict=True)))[DELAY:]


def echo_of(sound, rng, delay):
    room = rng.normal(size=1600) * np.exp(-np.arange(1600) / 300)
    return fftconvolve(sound, np.pad(room / np.linalg.norm(room), (delay, 0)))[: len(sound)]


def decibels(sound):
    return 10 * np.log10(np.mean(np.square(sound)))


def test_with_nothing_playing_the_sound_is_only_delayed():
    sound = np.random.default_rng(0).normal(0, 0.1, 12_800)
    assert np.allclose(cancelled(sound, 0 * sound), sound[:-DELAY], atol=1e-6)


@pytest.mark.parametrize("delay", [0, 2500])
def test_an_echo_is_gone_within_a_second_and_the_user_stays(delay):
    rng = np.random.default_rng(delay)
    played, user = rng.normal(0, 0.05, (2, 2 * SECOND))
    user[: -SECOND // 2] = 0
    left = cancelled(echo_of(played, rng, delay) + user, played)
    assert decibels(left[SECOND : SECOND + 4000]) < decibels(played) - 20
    assert decibels((left - user[:-DELAY])[-6000:]) < decibels(played) - 10


def test_the_filter_follows_a_loudspeaker_that_is_moved():
    rng = np.random.default_rng(1)
    played = rng.normal(0, 0.05, 6 * SECOND)
    echo = np.r_[echo_of(played, rng, 0)[: 2 * SECOND], echo_of(played, rng, 90)[2 * SECOND :]]
    assert decibels(cancelled(echo, played)[-4000:]) < decibels(played) - 15
