import os

# As the `lipwise` command does, and for the same reason.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import settings

from harness.servers import running_server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def server():
    """One server with the default settings, for the tests outside `service`."""
    with running_server() as running:
        yield running
