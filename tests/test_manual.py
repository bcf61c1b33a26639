"""The manual's examples run, and its links lead somewhere."""

import re
import subprocess
import sys
from typing import get_args

import pytest

from harness.corpus import ROOT
from lipwise.recognizer.events import Hint, Reason
from lipwise.recognizer.learning.adaptation_data import Refusal


@pytest.mark.parametrize(
    ("page", "printed"),
    [("README.md", "open bay 3 0."), ("docs/library.md", "open bay three {'action': 'open'")],
)
def test_the_example_runs(server, page, printed):
    example = re.search(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S)[1]
    program = example.replace("http://127.0.0.1:8000", server.url)
    run = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert run.stdout.startswith(printed), run.stderr


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_every_reason_and_hint_has_a_remedy():
    rows = re.findall(r"(?m)^\| `(\w+)`", (ROOT / "docs/troubleshooting.md").read_text())
    values = {value for kind in (Reason, Hint, Refusal) for value in get_args(kind)}
    assert set(rows) - {"reason", "hint"} == values
