"""How often a profile takes another person for its owner, and how often it knows its own."""

from itertools import takewhile

import numpy as np

from harness.corpus import entries
from lipwise.frontends.files import FileSource
from lipwise.frontends.media import BLOCK_SECONDS, VideoFrame
from lipwise.frontends.video.signature import last_signature
from lipwise.models.adaptation.ownership import SAME_PERSON, STILL_THE_SAME, Owner
from lipwise.models.scorers.rows import STATUS_LAYOUT
from lipwise.recognizer.engine import default_engine
from lipwise.recognizer.stages.mouth_sampling import MouthSampler
from lipwise.training.evaluation.statistics import error_rate

SECONDS, CLIPS_EACH = 2.4, 12


def signature(path):
    sampler, rows = MouthSampler(default_engine().bundle), []
    for item in takewhile(lambda item: item.time < SECONDS, FileSource(path)):
        if isinstance(item, VideoFrame):
            sampler.ticks.push(item)
            while (len(rows) + 1) * BLOCK_SECONDS <= item.time:
                rows.append(sampler.look(len(rows) * BLOCK_SECONDS).status)
    return last_signature(np.concatenate(rows)[:, STATUS_LAYOUT["signature"]])


def signatures(listed):
    found = {}
    for entry in listed:
        own = found.setdefault(entry.speaker, [])
        if len(own) < CLIPS_EACH and (look := signature(entry.path)) is not None:
            own.append(look)
    return {speaker: own for speaker, own in found.items() if own}


def report(name, by_speaker):
    """A profile has all of its owner's clips, but for the one that is tested."""
    others, owners = [], []
    for speaker, own in by_speaker.items():
        owner = Owner(tuple(own))
        for other, theirs in by_speaker.items():
            others += [owner.likeness(look) for look in theirs if other != speaker]
        if len(own) > 1:
            owners += [Owner((*own[:n], *own[n + 1 :])).likeness(x) for n, x in enumerate(own)]
    print(f"{name}: {len(by_speaker)} speakers; the likest stranger reaches {max(others):.3f}")
    for least in (SAME_PERSON, STILL_THE_SAME):
        for who, found in (("strangers", others), ("owners", owners)):
            rate = error_rate([int(likeness >= least) for likeness in found], [1] * len(found))
            print(f"  at {least}, {rate}% of {len(found)} clips of {who} are taken for the owner")


if __name__ == "__main__":
    report("GRID", signatures(entries("grid", "faces") + entries("grid", "valid")))
    report("wild", signatures(entries("wild", "train")))
