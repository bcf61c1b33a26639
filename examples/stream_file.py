"""Print the commands in a recording: python stream_file.py FILE [URL]"""

import sys

from lipwise.service.client import Client

client = Client(*sys.argv[2:])
for event in client.stream(sys.argv[1], phrases=["open the door", "turn on the light"]):
    if event.type == "final" and not event.rejected:
        print(event.text, event.confidence)
