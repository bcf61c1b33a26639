"""`lipwise demo`."""

from pathlib import Path

from lipwise.cli import devices, options
from lipwise.cli.listen import listen

SAMPLE = Path(__file__).parent.parent / "service" / "page" / "sample.mp4"


def demo(as_json: devices.JsonEvents = False) -> None:
    """Show words and stream weights for a synthetic sample. Needs no devices."""
    options.note("recognizing a synthetic sample: a computer voice and a drawn face")
    listen(grammar="machine", file=SAMPLE, as_json=as_json)
