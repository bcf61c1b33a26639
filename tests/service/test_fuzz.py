"""Generated bad input beside a good stream."""

import json
import math
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import get_args

import psutil

from harness.servers import packet, rest, running_server, send, until
from harness.voices import (
    DOOR,
    JPEG,
    LIGHT,
    PCM,
    PHRASES,
    codes,
    face,
    packets,
    speech,
)
from lipwise.configs.grammars import stock_grammars
from lipwise.service.messages import Command, Stop

ROUNDS, PER_ROUND = 100, 100
MEMORY_CAP = 4 * 2**30
GRAMMARS = list(stock_grammars().values())
PIECES = [
    *"()[]{}<>|*+;=/\"\\\n\0\u202e", "/*", "<a>", "public <a> =",
    "<NULL>", "<VOID>", "/1e999/",
    "import <x.*>;", "9" * 400, "x" * 3000, "(" * 80, "日本語", "1/0",
    "{a=}", "<a> = <a> <a>;", "go",
]  # fmt: skip
VALUES = [
    None,
    True,
    -1,
    0,
    1e308,
    10**30,
    math.nan,
    "",
    "\0",
    "\ud800",
    "../x",
    "a" * 300,
    [],
    [[]],
    [""],
    ["go", 1],
    {},
    {"go": "X"},
    {"sample_rate": 1},
]
TYPES = [kind.model_fields["type"].default for kind in get_args(Command) if kind is not Stop]
TYPES += ["", None, 5]
FIELDS = sorted({name for kind in get_args(Command) for name in kind.model_fields} - {"type"})
TIMES = [math.nan, math.inf, -math.inf, 1e300, -1e10, 1e10, 0, 5e-324]


def damaged(rng, data, pieces):
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(data) + 1)
        data = data[:at] + rng.choice(pieces) + data[at + rng.choice([0, 1, 1, 20]) :]
    return data


def bad_command(rng, kind):
    fields = {field: rng.choice(VALUES) for field in rng.sample(FIELDS, rng.randint(1, 3))}
    return json.dumps({"type": kind} | fields)


def bad_message(rng, clock):
    time = rng.choice([clock, clock, rng.choice(TIMES)])
    match rng.randrange(8):
        case 0:
            return rng.randbytes(rng.randrange(40))
        case 1:
            return packet(PCM, time, rng.randbytes(rng.randrange(700)))
        case 2:
            picture = damaged(rng, face()[:700], [b"", b"\xff", b"\0\0", b"\xff\xc2", b"\x7f"])
            return packet(JPEG, time, picture + face()[700:])
        case 3:
            return damaged(rng, '{"type": "mute", "muted": false}', [*PIECES, "[" * 5000])
        case 4:
            return bad_command(rng, rng.choice(TYPES))
        case 5:
            grammar = damaged(rng, rng.choice(GRAMMARS), PIECES)
        case 6:
            grammar = "public <a> = " + " ".join(rng.choices(PIECES, k=rng.randrange(9))) + ";"
        case _:
            return json.dumps({"type": "grammar", "phrases": [damaged(rng, DOOR, PIECES)]})
    return json.dumps({"type": "grammar", "grammar": grammar})


def abuse(server, seed):
    rng = random.Random(seed)
    with server.socket(rng.choice(["/v1/stream", "/v1/vosk"])) as socket:
        socket.send(
            rng.choice([bad_command(rng, "start"), json.dumps({"config": rng.choice(VALUES)})])
        )
    with server.stream() as socket:
        for number in range(PER_ROUND):
            socket.send(bad_message(rng, number / 100))
        send(socket, "stop")
        events = rest(socket)
    assert socket.close_code == 1000, (seed, events[-1])
    return codes(events)


def good_stream(server):
    with server.stream(phrases=PHRASES, after="good") as socket:
        for message in packets(speech(DOOR) + speech(LIGHT), video=True):
            socket.send(message)
        send(socket, "flush")
        return until(socket, "flushed")


def test_ten_thousand_bad_messages_leave_a_good_stream_untouched():
    with running_server() as server, ThreadPoolExecutor(2) as pool:
        (worker,) = server.workers
        if sys.platform == "linux":
            worker.rlimit(psutil.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
        alone = good_stream(server)
        assert sum(event["type"] == "final" for event in alone) == 2
        rounds = [pool.submit(abuse, server, seed) for seed in range(ROUNDS)]
        for finished in rounds[::20]:
            finished.result()
            assert good_stream(server) == alone
        errors = [code for finished in rounds for code in finished.result()]
        assert len(errors) > ROUNDS * PER_ROUND / 2
        assert {"bad_grammar", "bad_json", "bad_frame", "bad_time", "bad_audio"} <= set(errors)
        assert worker.is_running()
        assert {json.loads(line)["level"] for line in server.log.splitlines()} == {"info"}
