"""Tracks, joined recordings, playlists, and files that unpack to far more than their size."""

import io
from fractions import Fraction

import av
import numpy as np
import pytest

from lipwise.frontends.files import FileSource, PictureTooLarge, read_audio
from lipwise.frontends.media import MediaError, VideoFrame


def recording(format, tones, codec="mp2", rate=48_000, layout="mono", default=0, size=None, fps=25):
    """A second of a tone on each sound track, after a second of pictures if there is a `size`."""
    data = io.BytesIO()
    with av.open(data, "w", format) as file:
        tracks = [file.add_stream(codec, rate, layout=layout) for _ in tones]
        for number, track in enumerate(tracks):
            track.disposition = int(number == default)
        if size:
            options = {"preset": "ultrafast", "threads": "1"}
            eyes = file.add_stream("libx264", fps, options, width=size[0], height=size[1])
            black = np.zeros((size[1] * 3 // 2, size[0]), np.uint8)
            picture = av.VideoFrame.from_ndarray(black, "yuv420p")
            for number in range(fps):
                picture.pts, picture.time_base = number, Fraction(1, fps)
                file.mux(eyes.encode(picture))
            file.mux(eyes.encode())
        for track, tone in zip(tracks, tones, strict=True):
            wave = (0.3 * np.sin(2 * np.pi * tone * np.arange(rate) / rate)).astype(np.float32)
            frame = av.AudioFrame.from_ndarray(
                wave.repeat(track.codec_context.channels)[None], "flt", layout
            )
            frame.sample_rate, frame.pts = rate, 0
            file.mux([*track.encode(frame), *track.encode()])
    return data.getvalue()


def pitch(samples):
    return round(np.abs(np.fft.rfft(samples)).argmax() * 16_000 / len(samples), -1)


def test_the_default_sound_track_is_read():
    assert pitch(read_audio(io.BytesIO(recording("matroska", [300, 500], default=1)))) == 500


def test_eight_channels_are_read_apart():
    data = recording("wav", [300], "pcm_s16le", layout="7.1")
    assert pitch(read_audio(io.BytesIO(data), channel=8)) == 300


@pytest.mark.parametrize("second", [{"layout": "mono"}, {"layout": "stereo", "rate": 32_000}])
def test_joined_recordings_follow_each_other_whatever_their_channels_and_rate(second):
    data = recording("mpegts", [300], layout="stereo", size=(64, 48))
    data += recording("mpegts", [500], size=(64, 48), **second)
    sound = read_audio(io.BytesIO(data))
    assert [pitch(part[1000:-1000]) for part in np.array_split(sound, 2)] == [300, 500]
    media = list(FileSource(io.BytesIO(data)))
    times = [item.time for item in media]
    assert times == sorted(times)
    assert times[-1] - times[0] == pytest.approx(2, abs=0.1)
    assert sum(isinstance(item, VideoFrame) for item in media) == 50


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.ts\n#EXT-X-ENDLIST\n"),
        ("list.wav", "ffconcat version 1.0\nfile other.ts\n"),
    ],
)
def test_a_playlist_is_not_followed(tmp_path, name, text):
    (tmp_path / "other.ts").write_bytes(recording("mpegts", [300]))
    (tmp_path / name).write_text(text)
    with pytest.raises(MediaError, match="playlists are not followed"):
        list(FileSource(tmp_path / name))


def test_a_folder_and_an_empty_file_are_named(tmp_path):
    (tmp_path / "a.wav").touch()
    for path, complaint in [(tmp_path, "cannot be read"), (tmp_path / "a.wav", "is empty")]:
        with pytest.raises(MediaError, match=complaint):
            FileSource(path).tracks()


def test_large_fast_video_is_thinned_shrunk_and_kept_in_step():
    data = recording("matroska", [300], size=(2560, 1440), fps=120)
    seen = [
        (item.time, item.image.size if isinstance(item, VideoFrame) else 0)
        for item in FileSource(io.BytesIO(data))
    ]
    assert [time for time, _ in seen] == sorted(time for time, _ in seen)
    sizes = [size for _, size in seen if size]
    assert (len(sizes), max(sizes)) == (60, pytest.approx(1920 * 1080, rel=0.02))
    with pytest.raises(PictureTooLarge, match="2560x1440"):
        FileSource(io.BytesIO(data), max_pixels=1920 * 1080).tracks()
    for limit in ({"max_pixels": 640 * 480}, {"max_decoder_bytes": 10 * 2**20}):
        with pytest.raises(PictureTooLarge):
            list(FileSource(io.BytesIO(data), **limit))


def test_few_pictures_wait_for_a_sound_track_that_never_comes(monkeypatch):
    data, packets = recording("matroska", [300], size=(1920, 1080), fps=50), []
    monkeypatch.setattr("lipwise.frontends.files._Sound.__call__", lambda *_: [])
    media = iter(FileSource(io.BytesIO(data), on_packet=lambda time: packets.append(time)))
    assert isinstance(next(media), VideoFrame)
    assert packets[-1] < 0.25
