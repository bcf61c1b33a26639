"""Publish finals and keywords to an MQTT broker.

A late command is worse than a lost one. So messages have QoS 0 and are not retained, which no
broker keeps for later, and what is heard while the broker is away is dropped.
"""

import json
import socket
import struct
import threading
import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from lipwise.configs.text import ConfigError
from lipwise.frontends.media import Seconds

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_PUBLISHED = ("final", "keyword")
_FORM = "write mqtt[s]://[NAME:PASSWORD@]HOST[:PORT][/TOPIC], with %XX for / ? # in a password"
_FIRST_ANSWER: Seconds = 20.0
_KEEP_ALIVE, _LONGEST_WAIT = 5, 5
_UNACKNOWLEDGED_MS = 2000


class Publisher:
    """A context manager. Events go to TOPIC/final and TOPIC/keyword, with `sent` in Unix time.

    Only the first connection has to succeed. `notify` is given news of later ones, from a thread.
    """

    def __init__(self, url: str, notify: Callable[[str], None] = lambda message: None) -> None:
        # No message repeats the address, which may hold a password.
        try:
            address = urlsplit(url.strip())
            self._port = address.port or _PORTS[address.scheme]
        except KeyError, ValueError:
            raise ConfigError(f"mqtt: the address cannot be read; {_FORM}") from None
        self._host, self._topic = address.hostname or "", unquote(address.path).strip("/")
        if address.scheme not in _PORTS or not self._host or "@" in address.path or "?" in url:
            raise ConfigError(f"mqtt: the address cannot be read; {_FORM}")
        if "#" in url or not set("#+\0").isdisjoint(self._topic):
            raise ConfigError(f"mqtt: a topic may not hold # or +; {_FORM}")
        self._notify, self._answered = notify, threading.Event()
        self._refusal: str | None = "it did not answer; is the port for mqtt or for mqtts?"
        self._connected = self._open = False
        self._client = client = Client(CallbackAPIVersion.VERSION2)
        if address.username:
            client.username_pw_set(unquote(address.username), unquote(address.password or ""))
        if address.scheme == "mqtts":
            client.tls_set_context()
        client.reconnect_delay_set(1, _LONGEST_WAIT)
        client.on_socket_open = lambda _client, _data, link: _forbid_late_delivery(link)
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect

    def __enter__(self) -> Self:
        try:
            self._client.connect(self._host, self._port, _KEEP_ALIVE)
            self._client.loop_start()
            self._answered.wait(_FIRST_ANSWER)
        except (OSError, ValueError) as error:
            self._refusal = str(error)
        if refusal := self._refusal:
            self.__exit__()
            raise ConfigError(f"mqtt: cannot connect to {self._host}:{self._port}: {refusal}")
        self._open = True
        return self

    def __exit__(self, *exception: object) -> None:
        self._open = False
        if (link := self._client.socket()) and self._connected:
            _reset_on_close(link, False)
        self._client.disconnect()
        self._client.loop_stop()

    def publish(self, event: Any) -> None:
        """Takes any event, or its JSON, from any thread, and never waits."""
        if isinstance(event, str):
            fields = json.loads(event)
        else:
            fields = asdict(event) if event.type in _PUBLISHED else {}
        if fields.get("type") in _PUBLISHED and self._connected:
            payload = json.dumps(fields | {"sent": round(time.time(), 3)})
            self._client.publish(f"{self._topic or 'lipwise'}/{fields['type']}", payload)

    def _on_connect(self, _client: Client, _data: None, _flags: Any, code: Any, _: Any) -> None:
        self._connected = not code.is_failure
        self._refusal = None if self._connected else f"{code}; check the name and the password"
        if self._open:
            self._notify(f"the MQTT broker {'is back' if self._connected else f'answers: {code}'}")
        self._answered.set()

    def _on_disconnect(self, *_: Any) -> None:
        lost, self._connected = self._connected, False
        if lost and self._open:
            self._notify("the MQTT broker is away; commands are dropped until it is back")
        self._answered.set()


def _forbid_late_delivery(link: Any) -> None:
    """TCP would go on trying for minutes after a network has failed, even once closed."""
    _reset_on_close(link, True)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if hasattr(socket, "TCP_USER_TIMEOUT"):
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _UNACKNOWLEDGED_MS)


def _reset_on_close(link: Any, reset: bool) -> None:
    link.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0))
