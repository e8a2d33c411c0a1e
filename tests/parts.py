"""Real brokers, daemons and clients, on loopback ports picked for each test."""

import json
import os
import shutil
import subprocess
import sys
import time

import paho.mqtt.client as paho
import pytest

from edge_monitor.demo.broker import free_port, is_listening


def need(program):
    path = shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin")
    return path or pytest.skip(f"needs the program {program}")


def until(condition, seconds=40):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


class Process:
    def __init__(self, command, log, **options):
        self.command, self.log, self.options = [str(part) for part in command], log, options

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self.command, stderr=log, **self.options)

    def stop(self):
        self.process.terminate()
        return self.process.wait(20)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()


class Broker(Process):
    def start(self):
        super().start()
        until(lambda: is_listening(self.port))


class Mosquitto(Broker):
    """With no configuration file it listens on loopback, with its small default queues."""

    def __init__(self, folder):
        self.port = free_port()
        super().__init__([need("mosquitto"), "-p", self.port], folder / "mosquitto.log")


class Amqtt(Broker):
    """Speaks MQTT 3.1.1 only."""

    def __init__(self, folder):
        self.port = free_port()
        command = [sys.executable, "-m", "edge_monitor.demo.broker", self.port]
        super().__init__(command, folder / "amqtt.log")


class Daemon(Process):
    def __init__(self, folder, broker, assets, subscriber="auto", extra="", env=None):
        self.config = folder / "monitor.toml"
        self.config.write_text(
            f'name = "test"\nstate_dir = "state"\n'
            f'[broker]\nport = {broker.port}\nsubscriber = "{subscriber}"\n'
            + "".join(f'[assets.{a}]\nmodel = "{model}"\n{extra}\n' for a, model in assets.items())
        )
        command = [sys.executable, "-m", "edge_monitor", "run", "--config", self.config]
        super().__init__(command, folder / "daemon.log", env=os.environ | (env or {}))


class Client:
    """Hears all that the daemon publishes, and publishes as sensors do."""

    def __init__(self, broker):
        self.heard = []
        self.paho = paho.Client(paho.CallbackAPIVersion.VERSION2)
        self.paho.reconnect_delay_set(0.1, 0.1)
        self.paho.on_connect = lambda *_: self.paho.subscribe("edge-monitor/#", 1)
        self.paho.on_message = lambda _, __, message: self.heard.append(message)
        self.paho.connect("127.0.0.1", broker.port)
        self.paho.loop_start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.paho.disconnect()
        self.paho.loop_stop()

    def on(self, topic):
        topic = f"edge-monitor/{topic}"
        return [json.loads(message.payload) for message in self.heard if message.topic == topic]

    def expect(self, topic, count):
        until(lambda: len(self.on(topic)) >= count)
        return self.on(topic)

    def await_status(self, status):
        until(lambda: [m["status"] for m in self.on("_daemon/test")][-1:] == [status])

    def publish(self, topic, payload, retain=False):
        self.paho.publish(topic, payload, qos=1, retain=retain).wait_for_publish(10)

    def send(self, asset, messages):
        for _, sensor, payload in messages:
            self.publish(f"sensors/{asset}/{sensor}", payload)
