"""The MQTT publisher, against Mosquitto."""

import time

import pytest

from harness.brokers import Broker, broker, needs_mosquitto
from harness.servers import wait_until
from lipwise.configs.text import ConfigError
from lipwise.recognizer.events import Final, Keyword, Partial
from lipwise.service.codec import encode
from lipwise.service.mqtt import Publisher

__all__ = ["broker"]


def final(text):
    return Final(text, False, 0.9, 1.0)


@needs_mosquitto
def test_finals_and_keywords_go_out_over_tls_with_a_password(broker, monkeypatch):
    address = f"127.0.0.1:{broker.secure_port}"
    with pytest.raises(ConfigError, match="certificate verify failed"):
        Publisher(f"mqtts://ada:p%40ss%2F1@{address}").__enter__()
    monkeypatch.setenv("SSL_CERT_FILE", str(broker.certificate))
    with pytest.raises(ConfigError, match="check the name and the password"):
        Publisher(f"mqtts://ada:wrong@{address}").__enter__()
    with broker.subscription() as receive:
        with Publisher(f"mqtts://ada:p%40ss%2F1@{address}/bay/3/") as publisher:
            for event in (Partial("go"), final("go"), encode(Keyword("stop", 0.8, 1, 2))):
                publisher.publish(event)
        (first_topic, first), (second_topic, second) = receive(), receive()
    assert (first_topic, first["text"], first["rejected"]) == ("bay/3/final", "go", False)
    assert (second_topic, second["text"]) == ("bay/3/keyword", "stop")
    assert first["sent"] == pytest.approx(time.time(), abs=60)


@needs_mosquitto
def test_what_is_said_while_the_broker_is_away_never_arrives(tmp_path):
    broker, news = Broker(tmp_path), []
    with broker.running():
        publisher = Publisher(broker.url, news.append).__enter__()
    try:
        publisher.publish(final("as it went"))
        wait_until(lambda: news)
        publisher.publish(final("stale"))
        with broker.running(), broker.subscription() as receive:
            wait_until(lambda: len(news) == 2)
            publisher.publish(final("fresh"))
            assert receive()[1]["text"] == "fresh"
            with broker.subscription() as latecomer:
                publisher.publish(final("not retained"))
                assert latecomer() == receive()
    finally:
        publisher.__exit__()
    assert ["away" in news[0], "back" in news[1]] == [True, True]


@pytest.mark.parametrize(
    "url",
    [
        "broker:1883",
        "http://ada:secret@broker:80",
        "mqtt://ada:secret/1@broker",
        "mqtt://ada:12/secret@broker",
        "mqtt://ada:secret@broker/home/+",
        "mqtt://ada:secret@broker/home/#",
        "mqtt://",
    ],
)
def test_a_bad_address_gets_the_form_and_keeps_its_password(url):
    with pytest.raises(ConfigError, match="HOST") as raised:
        Publisher(url)
    assert "secret" not in str(raised.value)
