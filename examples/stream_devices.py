"""Print the commands said to the microphone and camera: python stream_devices.py [URL]"""

import asyncio
import sys

from lipwise.frontends.devices import Capture
from lipwise.service.client import AsyncClient


async def main() -> None:
    client = AsyncClient(*sys.argv[1:])
    with Capture() as devices:
        async for event in client.stream(devices, phrases=["open the door", "turn on the light"]):
            if event.type == "final" and not event.rejected:
                print(event.text, flush=True)


asyncio.run(main())
