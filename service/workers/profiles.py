"""The server's stored profiles, and the rule by which a stream may write one."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from lipwise.configs.settings import ServerSettings
from lipwise.frontends.media import Seconds
from lipwise.models.profile import Profile, ProfileFolder
from lipwise.service.messages import ServiceError

# A digest of a stored profile's file, or None where there is no such file.
type Revision = bytes | None

_LOCK_PATIENCE: Seconds = 20.0


def profile_folder(settings: ServerSettings) -> ProfileFolder:
    usual = Path(platformdirs.user_data_dir("lipwise", appauthor=False), "profiles")
    return ProfileFolder(settings.profiles.expanduser() if settings.profiles else usual)


class ProfileStore:
    """Workers and replicas share the folder, so every change is made under a lock in it."""

    def __init__(self, limits: ServerSettings) -> None:
        self.folder, self._most = profile_folder(limits), limits.max_profiles

    def read(self, name: str) -> tuple[Profile | None, Revision]:
        # Should the file change between these two, the stale revision only forbids writing.
        revision = self.revision(name)
        return None if revision is None else Profile.load(self.folder.path(name)), revision

    def revision(self, name: str) -> Revision:
        with _named_failures("read"), suppress(FileNotFoundError):
            return hashlib.sha256(self.folder.path(name).read_bytes()).digest()
        return None

    def write(self, name: str, profile: Profile, over: set[Revision] | None) -> Revision:
        """Store `profile` if what is there now is among `over`, or in any case if that is None."""
        path = self.folder.path(name)
        with self._locked("store"):
            found = self.revision(name)
            if over is not None and found not in over:
                raise ServiceError(
                    "profile_exists",
                    'another profile has that name; choose a new one, or send "replace": true',
                )
            if found is None and len(self.folder.names()) >= self._most:
                raise ServiceError(
                    "too_many_profiles", f"the limit is {self._most} profiles; delete one"
                )
            profile.save(path)
            return self.revision(name)

    def delete(self, name: str) -> None:
        if (path := self.folder.path(name)).exists():
            with self._locked("delete"), suppress(FileNotFoundError):
                return path.unlink()
        raise ServiceError("not_found", "there is no such profile")

    @contextmanager
    def _locked(self, action: str) -> Iterator[None]:
        # Most servers never write a profile, and start sooner without this.
        from filelock import FileLock

        with _named_failures(action):
            self.folder.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(self.folder.folder / ".lock", _LOCK_PATIENCE):
                yield


@contextmanager
def _named_failures(action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or "the folder stayed locked"
        raise ServiceError("bad_profile", f"cannot {action} the profile: {cause}") from error


class ProfileClaim:
    """What one stream may write. With no `name`, it stores nothing unasked."""

    def __init__(self, store: ProfileStore, name: str | None = None) -> None:
        self._store, self.name = store, name
        self.profile, self._revision = (None, None) if name is None else store.read(name)
        self._saved_elsewhere: dict[str, Revision] = {}

    @property
    def awaits_enrolment(self) -> bool:
        """The name is still new, and the client has given the enrolment no other home."""
        return self._revision is None and not self._saved_elsewhere

    def save(self, name: str, profile: Profile, replace: bool) -> None:
        """The stream's own profiles are the one that it read and those that it wrote."""
        own = self._revision if name == self.name else self._saved_elsewhere.get(name)
        revision = self._store.write(name, profile, None if replace else {None, own})
        if name == self.name:
            self._revision = revision
        else:
            self._saved_elsewhere[name] = revision

    def forget_enrolment(self) -> None:
        """A later enrolment does not hold this one, so it may not replace it unasked."""
        self._saved_elsewhere.clear()

    def add(self, profile: Profile) -> None:
        """Store unasked, if what is stored is still what the stream has built on."""
        assert self.name is not None
        try:
            self._store.write(self.name, profile, {self._revision})
        except ServiceError as error:
            # A profile that was changed or deleted meanwhile is meant to be so. But a new name
            # was to hold this stream's enrolment, and its client should hear that it does not.
            if error.code != "profile_exists" or self._revision is None:
                raise
