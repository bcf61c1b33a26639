"""vosk-server's protocol, spoken as its own example clients speak it."""

import io
import json
import wave

import numpy as np
import pytest
import soxr

from harness.servers import receive, rest
from harness.voices import DOOR, LIGHT, PHRASES, speech, wav
from lipwise.recognizer.events import Alternative, Final, Word
from lipwise.service.protocols.vosk import VoskAdapter

DIGITS = ["zero oh one two three four", "five six seven eight nine", "[unk]"]


def vosk(server, config, sound, chunk=4001, path="/v1/vosk"):
    with server.socket(path) as socket:
        socket.send(json.dumps({"config": config}))
        answers = []
        for at in range(0, len(sound), chunk):
            socket.send(sound[at : at + chunk])
            answers.append(receive(socket))
        socket.send('{"reset":1}')
        answers.append(receive(socket))
        socket.send('{ "eof" :  1 }')
        (last,) = rest(socket)
    assert socket.close_code == 1000
    return [*answers, last]


def heard(answers):
    return [answer["text"] for answer in answers if answer.get("text")]


def test_each_chunk_is_answered_once(server):
    config = {"sample_rate": 16000.0, "phrase_list": [*PHRASES, "[unk]"], "model": "/nowhere"}
    answers = vosk(server, config, speech(DOOR))
    assert answers[0] == {"partial": ""}
    assert answers[-1] == {"text": ""}
    (result,) = (answer for answer in answers if answer.get("text"))
    assert [word["word"] for word in result["result"]] == DOOR.split()
    assert set(result["result"][0]) == {"conf", "start", "end", "word"}


def test_the_default_is_8_khz_and_alternatives_are_given(server):
    sound = soxr.resample(np.frombuffer(speech(LIGHT), "<i2"), 16_000, 8000).tobytes()
    answers = vosk(server, {"phrase_list": PHRASES, "words": 0, "max_alternatives": 2}, sound)
    first = next(answer["alternatives"] for answer in answers if "alternatives" in answer)
    assert len(first) <= 2
    assert (first[0]["text"], set(first[0])) == (LIGHT, {"text", "confidence"})
    assert answers[-1] == {"alternatives": [{"text": "", "confidence": 1.0}]}


@pytest.mark.parametrize(("rate", "channels"), [(16_000, 1), (44_100, 2)])
def test_a_wav_header_gives_the_format(server, rate, channels):
    file, mono = io.BytesIO(), soxr.resample(np.frombuffer(speech(DOOR), "<i2"), 16_000, rate)
    with wave.open(file, "wb") as writer:
        writer.setparams((channels, 2, rate, 0, "NONE", ""))
        writer.writeframes(np.repeat(mono, channels).tobytes())
    answers = vosk(server, {"phrase_list": PHRASES}, file.getvalue(), 65_537)
    assert heard(answers) == [DOOR]


def test_on_the_root_path_phrases_are_a_bag_of_words(server):
    config, sound = {"phrase_list": DIGITS}, wav(speech("seven two nine"))
    assert heard(vosk(server, config, sound, path="/")) == ["seven two nine"]
    assert "seven two nine" not in heard(vosk(server, config, sound))


def test_unk_stands_for_other_speech_between_listed_words(server):
    sound = wav(speech("three five chocolate milk eight"))
    assert heard(vosk(server, {"phrase_list": DIGITS}, sound, path="/")) == [
        "three five [unk] eight"
    ]


def test_every_alternative_has_word_times():
    adapter = VoskAdapter(whole_phrases=False)
    list(adapter.read('{"config": {"max_alternatives": 4}}'))
    list(adapter.read('{"eof": 1}'))
    texts = ["take fifteen", "take fifty two", "take", "oh take fifteen"]
    words = [Word("take", 1.0, 1.4, 0.9), Word("fifteen", 1.4, 2.0, 0.6)]
    final = Final(texts[0], False, 0.6, 2.5, words, [Alternative(text, 0.1) for text in texts])
    ((answer, _),) = adapter.write([final])
    assert [
        [(word["word"], word["start"], word["end"]) for word in alternative["result"]]
        for alternative in json.loads(answer)["alternatives"]
    ] == [
        [("take", 1.0, 1.4), ("fifteen", 1.4, 2.0)],
        [("take", 1.0, 1.4), ("fifty", 1.4, 1.7), ("two", 1.7, 2.0)],
        [("take", 1.0, 1.4)],
        [("oh", 1.0, 1.0), ("take", 1.0, 1.4), ("fifteen", 1.4, 2.0)],
    ]


@pytest.mark.parametrize(
    ("message", "code"),
    [("{", "bad_json"), (wav(bytes(64))[:34] + b"\x18" + wav(bytes(64))[35:], "bad_audio")],
    ids=["json", "24 bits"],
)
def test_errors_go_in_the_close_frame(server, message, code):
    with server.socket("/v1/vosk") as socket:
        socket.send(message)
        assert rest(socket) == []
    assert (socket.close_code, socket.close_reason.split(":")[0]) == (1008, code)
