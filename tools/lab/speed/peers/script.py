"""The peer that a competent user would write: paho-mqtt, json, numpy and four TorchScript networks.

Usage: script.py PORT FOLDER, where the folder has the networks and inputs.json.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import paho.mqtt.client as mqtt
import torch
from paho.mqtt.enums import CallbackAPIVersion

folder = Path(sys.argv[2])
inputs = json.loads((folder / "inputs.json").read_text())
total = sum(each["points"] for each in inputs)
torch.set_num_threads(1)
networks = {file.stem: torch.jit.freeze(torch.jit.load(file)) for file in folder.glob("*.pt")}
buffers: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
counts: dict[str, int] = defaultdict(int)


def diagnose(cycle: dict[str, list[float]]) -> dict[str, int]:
    scaled = [
        (np.array(cycle[each["sensor"]], np.float32) - each["mean"]) / each["std"]
        for each in inputs
    ]
    batch = torch.from_numpy(np.concatenate(scaled)[None])
    with torch.inference_mode():
        return {name: int(network(batch).argmax()) for name, network in networks.items()}


def on_message(client: mqtt.Client, data: Any, message: mqtt.MQTTMessage) -> None:
    _, asset, sensor = message.topic.split("/")
    if sensor == "cycle":
        buffers[asset].clear()
        counts[asset] = 0
        return
    value = json.loads(message.payload)["v"]
    block = value if isinstance(value, list) else [value]
    buffers[asset][sensor] += block
    counts[asset] += len(block)
    if counts[asset] == total:
        client.publish(f"edge-monitor/{asset}/diagnosis", json.dumps(diagnose(buffers[asset])), 1)


for _ in range(5):  # TorchScript optimises a network during its first runs.
    diagnose({each["sensor"]: [0.0] * each["points"] for each in inputs})
client = mqtt.Client(CallbackAPIVersion.VERSION2)
client.on_connect = lambda client, *_: client.subscribe("sensors/#", 1)
# The benchmark waits for the status that the daemon would publish.
client.on_subscribe = lambda client, *_: client.publish(
    "edge-monitor/_daemon/test", '{"status": "online"}'
)
client.on_message = on_message
client.connect("127.0.0.1", int(sys.argv[1]))
client.loop_forever()
