"""The rule by which stored profiles change, with sessions on two replicas' stores."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache

import numpy as np
import pytest

from harness.corpus import ROOT, entries, needs_corpus
from harness.servers import receive, send
from lipwise.configs.settings import load_settings
from lipwise.frontends.files import FileSource
from lipwise.models.profile import Profile
from lipwise.recognizer.engine import default_engine
from lipwise.service import messages
from lipwise.service.messages import SaveProfile, ServiceError, Start
from lipwise.service.workers.batching import SharedBatch
from lipwise.service.workers.lanes import Lane
from lipwise.service.workers.profiles import ProfileClaim, ProfileStore
from lipwise.service.workers.session import Session

ADA, BOB = "s01", "s04"
SEED, ACTIONS = 0, {"overhear": 3, "enrol": 2, "cancel": 1, "save": 3, "delete": 1, "close": 3}
RELEASED = ROOT / "tests" / "data" / "format-2.profile"


def store_in(folder):
    return ProfileStore(load_settings(server={"profiles": folder}).server)


def files(folder):
    return {path.stem: path.read_bytes() for path in folder.glob("*.profile")}


@cache
def clip(person, number):
    entry = entries("grid", "train" if person == ADA else "test", person)[number]
    return entry.text, list(FileSource(entry.path))


class Stream:
    def __init__(self, folder, name=None):
        self.session, self.clips = Session(default_engine(), store_in(folder), SharedBatch()), 0
        self.send(Start(grammar="grid", profile=name))

    def send(self, *requests):
        steps = (step for request in requests for step in self.session.take(request))
        return [step for step in steps if not isinstance(step, Lane)]

    def hear(self, person, count=1, enrol=False):
        for _ in range(count):
            self.clips += 1
            text, media = clip(person, self.clips % 8)
            self.send(*[messages.Enroll(text=text)] * enrol, *media, messages.Flush())

    def close(self):
        list(self.session.close())


@pytest.fixture(scope="module")
def ada(tmp_path_factory):
    """The file of a profile that was enrolled under a new name, and so stored at the close."""
    stream = Stream(folder := tmp_path_factory.mktemp("ada"), "Ada")
    stream.hear(ADA, 3, enrol=True)
    stream.close()
    return files(folder)["Ada"]


@pytest.fixture
def folder(tmp_path, ada):
    (tmp_path / "Ada.profile").write_bytes(ada)
    return tmp_path


@needs_corpus
@pytest.mark.parametrize(
    "ending",
    [SaveProfile(name="Bob"), SaveProfile(name=None), messages.DiscardEnrolment()],
    ids=["saved as another", "reported", "discarded"],
)
def test_enrolling_another_person_leaves_the_streams_profile_alone(folder, ada, ending):
    stream = Stream(folder, "Ada")
    stream.hear(BOB, 2, enrol=True)
    stream.send(ending)
    stream.close()
    assert files(folder)["Ada"] == ada
    assert ("Bob" in files(folder)) == (getattr(ending, "name", None) == "Bob")


@needs_corpus
@pytest.mark.parametrize(("speaker", "added"), [(ADA, True), (BOB, False)])
def test_only_what_is_overheard_of_the_owner_is_added(folder, ada, speaker, added):
    stream = Stream(folder, "Ada")
    stream.hear(speaker, 4)
    stream.close()
    assert (files(folder)["Ada"] != ada) == added


@needs_corpus
def test_changing_profile_stores_the_old_one_as_closing_would(folder, ada):
    stream = Stream(folder, "Ada")
    stream.hear(ADA, 4)
    assert stream.send(messages.SetProfile(name="Bob")) == [messages.ProfileSet("Bob")]
    added = files(folder)["Ada"]
    stream.hear(BOB, 2, enrol=True)
    stream.close()
    assert ada != added == files(folder)["Ada"]
    assert Profile.load(folder / "Bob.profile").phrases == 2


class Watched(Stream):
    """With what the rule needs to know of a stream, kept apart from the server's own account."""

    def __init__(self, folder, name, speaker):
        super().__init__(folder, name)
        self.name, self.speaker, self.own = name, speaker, {name: files(folder).get(name)}
        self.enrolled = self.overheard = False

    def refusal(self, request):
        try:
            self.send(request)
        except ServiceError as error:
            return error.code


@needs_corpus
def test_interleaved_streams_change_no_profile_unless_the_rule_allows_it(folder, ada):
    rng, names, streams, seen = random.Random(SEED), ["Ada", "Bob"], [], set()
    owners = {ada: {ADA}, None: set()}
    for _ in range(70):
        before, name, may_change = files(folder), rng.choice(names), None
        action = rng.choices(list(ACTIONS), ACTIONS.values())[0] if len(streams) > 2 else "start"
        stream = rng.choice(streams) if streams else None
        if action == "start":
            streams.append(Watched(folder, name, rng.choice([ADA, BOB])))
        elif action == "overhear":
            stream.hear(stream.speaker)
            stream.overheard = True
        elif action == "enrol":
            stream.hear(stream.speaker, enrol=True)
            stream.enrolled = True
        elif action == "cancel":
            stream.send(messages.DiscardEnrolment())
            stream.own, stream.enrolled = {stream.name: stream.own[stream.name]}, False
        elif action == "delete" and name in before:
            store_in(folder).delete(may_change := name)
        elif action == "save":
            replace, start = rng.random() < 0.2, stream.own[stream.name]
            allowed = replace or before.get(name) in (None, stream.own.get(name))
            seen.add(code := stream.refusal(SaveProfile(name=name, replace=replace)))
            assert code in ("nothing_learned", None if allowed else "profile_exists")
            if code is None:
                stream.own[name], may_change = files(folder)[name], name
                taught = {stream.speaker} if stream.enrolled or not start else set()
                owners[stream.own[name]] = owners[start] | taught
        elif action == "close":
            streams.remove(stream)
            with suppress(ServiceError):
                stream.close()
            start = stream.own[stream.name]
            by_owner = stream.overheard and stream.speaker in owners[start]
            if before.get(stream.name) == start and (by_owner or not start):
                may_change = stream.name
                owners[files(folder).get(stream.name) or b""] = owners[start] | {stream.speaker}
            elif stream.enrolled or stream.overheard:
                seen.add("kept")
        changed = {name for name in names if before.get(name) != files(folder).get(name)}
        assert changed <= {may_change}, action
        seen |= {action} if changed else set()
    assert {"save", "delete", "close", "kept", "profile_exists"} <= seen


def test_a_stale_stream_neither_overwrites_a_profile_nor_brings_one_back(tmp_path):
    one, other = store_in(tmp_path), store_in(tmp_path)
    first, newer, overheard = (Profile("lips", phrases, {}) for phrases in (1, 2, 3))
    ProfileClaim(one).save("Ada", first, replace=False)
    stale = ProfileClaim(one, "Ada")
    with pytest.raises(ServiceError, match="replace"):
        ProfileClaim(other).save("Ada", newer, replace=False)
    ProfileClaim(other).save("Ada", newer, replace=True)
    stale.add(overheard)
    with pytest.raises(ServiceError, match="replace"):
        stale.save("Ada", overheard, replace=False)
    assert one.read("Ada")[0].phrases == 2
    using = ProfileClaim(one, "Ada")
    other.delete("Ada")
    using.add(overheard)
    assert files(tmp_path) == {}


@needs_corpus
def test_a_correction_teaches_and_the_coverage_shows_it(tmp_path):
    stream, (text, media) = Stream(tmp_path), clip(ADA, 0)
    (final,) = (event for event in stream.send(*media, messages.Flush()) if event.type == "final")
    with pytest.raises(ServiceError, match="last utterance"):
        stream.send(messages.Correct(text=text, id="earlier"))
    for said, examples in (text, 1), (None, 0):
        correction = messages.Correct(text=said, id=final.id)
        corrected, coverage = stream.send(correction, messages.AskCoverage())
        assert corrected == messages.Corrected(said, learned=True)
        assert {coverage.examples[word] for word in text.split()} == {examples}


def add_phrases(folder, tries):
    """How often this replica added one phrase to what it had read."""
    added = 0
    for _ in range(tries):
        claim = ProfileClaim(store_in(folder), "Ada")
        with suppress(ServiceError):
            claim.save("Ada", Profile("lips", claim.profile.phrases + 1, {}), replace=False)
            added += 1
    return added


def test_replicas_that_race_lose_no_write(tmp_path):
    Profile("lips", 0, {}).save(tmp_path / "Ada.profile")
    with ThreadPoolExecutor(2) as replicas:
        added = sum(replicas.map(add_phrases, [tmp_path] * 2, [30] * 2))
    assert Profile.load(tmp_path / "Ada.profile").phrases == added >= 30


def test_over_the_wire_a_taken_name_must_be_asked_for_and_damage_is_named(server):
    released = RELEASED.read_bytes()
    garbled = released[:5000] + np.random.default_rng(0).bytes(500) + released[5500:]
    server.profiles.mkdir(exist_ok=True)
    for name, content in {"old": released, "garbled": garbled}.items():
        (server.profiles / f"{name}.profile").write_bytes(content)
    with server.socket() as socket:
        send(socket, "start", profile="garbled")
        assert receive(socket)["code"] == "bad_profile"
    with server.stream() as socket:
        send(socket, "profile", name="old")
        send(socket, "profile", name="garbled")
        send(socket, "discard_enrolment")
        send(socket, "save_profile", name="garbled")
        send(socket, "save_profile", name="garbled", replace=True)
        answers = [receive(socket) for _ in range(5)]
    assert [answer.get("code", answer["type"]) for answer in answers] == [
        "profile_set",
        "bad_profile",
        "enrolment_discarded",
        "profile_exists",
        "profile_saved",
    ]
    assert answers[-1]["phrases"] == Profile.load(RELEASED).phrases
    for name in "old", "garbled":
        server.http("DELETE", f"/v1/profiles/{name}").raise_for_status()
