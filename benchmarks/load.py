"""Hold N real-time streams on a loopback server: python -m benchmarks.load --streams 150

Each sends 40 ms at a time, and gives one of GRID's three-second commands every 10 s over an engine
at 15 dB SNR. `benchmarks.senders` says what lag is. Cost is CPU seconds per second of one stream.
"""

import argparse
import json
import time

import numpy as np
import psutil

from benchmarks.senders import Script, Sender, Timing, play
from benchmarks.traffic import (
    COMMAND_EVERY,
    back_to_back,
    cpu_of,
    megabytes,
    processes,
    shifts,
)
from harness.servers import Server, running_server, wait_until
from lipwise.configs.settings import load_settings
from lipwise.service.workers.pool import REST_AFTER

# Each begins at a random time within the gap between their commands, so commands come at random.
_SCRIPTS = 10


def cpu_seconds(server: Server) -> np.ndarray:
    """Of the process that holds the sockets, of the workers, and of this generator."""
    own, *workers = processes(server)
    return np.array([cpu_of([own]), cpu_of(workers), time.process_time()])


def measure(server: Server, scripts: list[Script], streams: int) -> dict[str, object]:
    idle, fresh = megabytes(server), megabytes(server, "Pss")
    delays = np.random.default_rng(0).uniform(0, COMMAND_EVERY / len(scripts), streams)
    senders = [Sender(server, scripts[n % len(scripts)], delays[n]) for n in range(streams)]
    before, sizes, began = cpu_seconds(server), [], time.monotonic()
    psutil.cpu_percent()
    play(senders, lambda: sizes.append(megabytes(server)))
    spent, busy = cpu_seconds(server) - before, psutil.cpu_percent() / 100 * psutil.cpu_count()
    others = busy - spent.sum() / (time.monotonic() - began)
    wait_until(lambda: server.metric("lipwise_streams") == 0)
    time.sleep(REST_AFTER + 1)
    seconds = sum(sender.script.seconds for sender in senders)
    sockets, workers, generator = spent / seconds
    library = sum(sender.script.library_cpu for sender in senders) / seconds
    costs = {"sockets": sockets, "workers": workers, "generator": generator, "library": library}
    return Timing(senders).report() | {
        "cost": {name: round(cost, 4) for name, cost in costs.items()},
        "server_over_library": round((sockets + workers) / library, 2),
        "cores_used": round(streams * (sockets + workers + generator), 2),
        "cores_used_by_other_programs": round(max(others, 0), 2),
        "idle_pss_megabytes": {
            "before": round(fresh),
            "after": round(megabytes(server, "Pss")),
        },
        "megabytes_per_stream": round((sizes[0] - idle) / streams, 1),
        "dropped_frames": server.metric("lipwise_dropped_frames_total"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=150)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--video", action="store_true", help="add 640x480 JPEG at 25 fps")
    parser.add_argument("--workers", type=int, default=0, help="0 is the server's default")
    parser.add_argument("--split", choices=["valid", "test"], default="valid")
    options = parser.parse_args()
    # Loading networks and kernels belongs to start-up.
    Script(back_to_back(3, options.video))
    people = shifts(min(options.streams, _SCRIPTS), options.seconds, options.video, options.split)
    scripts, usual = list(map(Script, people)), load_settings().server
    with running_server(workers=options.workers, overload_lag=usual.overload_lag) as server:
        report = vars(options) | measure(server, scripts, options.streams)
    for name, value in report.items():
        print(f"{name}: {json.dumps(value)}")


if __name__ == "__main__":
    main()
