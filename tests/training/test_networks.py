import io
import zipfile

import numpy as np
import pytest
import torch
from support.line import Line, simulate

from edge_monitor.builtin import FOLDER
from edge_monitor.config.bundle import read_bundle
from edge_monitor.inference.model import open_model
from edge_monitor.inference.torchscript import Network, choose_device, export, in_fixed_batches
from edge_monitor.training.networks import ARCHITECTURES
from edge_monitor.training.networks.attention import HybridAttention
from edge_monitor.training.networks.ma_ms1dcnn import MaMs1dcnn
from edge_monitor.training.networks.shape import Group, Shape
from edge_monitor.training.train import restore_network

CPU = torch.device("cpu")
FULL_RATE = Shape([Group(7, 6000, 100), Group(2, 600, 10), Group(8, 60, 1)], [3, 4, 3, 4])
TINY = Shape([Group(1, 30, 100), Group(1, 1, 1)], [2])
SHIPPED = sorted(path.stem for path in FOLDER.glob("*.bundle"))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def importance(x, p):
    """I_IAM of equation 21, for one example of (channel, time)."""
    hidden = np.maximum(p["importance.first.weight"] @ x.max(1) + p["importance.first.bias"], 0)
    return sigmoid(p["importance.second.weight"] @ hidden + p["importance.second.bias"])[:, None]


def correlation(x, p):
    """I_CAM of equations 13 to 19."""
    p = {name.removeprefix("correlation."): value for name, value in p.items()}
    s_m = x.max(1)
    v1 = np.correlate(s_m, p["narrow.weight"].ravel(), "same") + p["narrow.bias"]
    v2 = np.correlate(s_m, p["wide.weight"].ravel(), "same") + p["wide.bias"]
    s_a = (v1 + v2).mean()
    mapped = p["select.0.weight"].ravel() * s_a + p["select.0.bias"]
    normal = (mapped - p["select.1.running_mean"]) / np.sqrt(p["select.1.running_var"] + 1e-5)
    s_prime = np.maximum(normal * p["select.1.weight"] + p["select.1.bias"], 0)
    w1, w2 = np.exp(s_prime) / np.exp(s_prime).sum()
    return sigmoid(w1 * v1 + w2 * v2)[:, None]


@pytest.mark.parametrize("seed", range(5))
def test_attention_follows_equations_13_to_24(seed):
    torch.manual_seed(seed)
    ham = HybridAttention(16).eval().requires_grad_(False)
    for name, tensor in ham.correlation.select[1].state_dict().items():
        if name != "num_batches_tracked":
            tensor.uniform_(0.2, 2)
    p = {name: value.numpy() for name, value in ham.state_dict().items()}
    assert (p["correlation.narrow.weight"].size, p["correlation.wide.weight"].size) == (3, 5)
    batch = torch.randn(3, 16, 11)
    for i, x in enumerate(batch.numpy()):
        y_iam = importance(x, p) * x + x
        np.testing.assert_allclose(ham.importance(batch)[i], importance(x, p) * x, atol=1e-5)
        np.testing.assert_allclose(ham.correlation(batch)[i], correlation(x, p) * x, atol=1e-5)
        np.testing.assert_allclose(ham(batch)[i], correlation(y_iam, p) * y_iam + y_iam, atol=1e-5)


def test_full_rate_data_gets_table_2():
    network = MaMs1dcnn(FULL_RATE)
    found = [
        [(c.out_channels, *c.kernel_size, *c.stride) for c in extractor.blocks[::4]]
        for extractor in network.extractors
    ]
    assert found == [
        [(16, 100, 8), (32, 15, 3)],
        [(8, 30, 1), (16, 7, 1)],
        [(16, 5, 1), (32, 3, 1)],
    ]
    assert [(head.in_features, head.out_features) for head in network.heads] == [
        (32, states) for states in (3, 4, 3, 4)
    ]


@pytest.mark.parametrize("shape", [FULL_RATE, TINY])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_an_export_equals_its_network_at_any_batch_size(architecture, shape):
    network = ARCHITECTURES[architecture](shape).eval().requires_grad_(False)
    exported = Network(export(network), CPU)
    for size in (1, 3):
        batch = torch.randn(size, sum(group.sensors * group.points for group in shape.groups))
        logits = exported.logits(batch.numpy())
        assert logits.shape == (size, sum(shape.states))
        np.testing.assert_allclose(logits, network(batch), atol=1e-4)


def random_batch(manifest):
    width = sum(each.points for each in manifest.inputs)
    return np.random.default_rng(0).normal(size=(4, width)).astype(np.float32)


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_bundle_is_small_and_its_plain_weights_are_the_same_network(name):
    manifest, script, *_ = bundle = read_bundle(name)
    assert (FOLDER / f"{name}.bundle").stat().st_size < 5_000_000
    network = restore_network(bundle)
    batch = random_batch(manifest)
    np.testing.assert_allclose(
        Network(export(network), CPU).logits(batch), Network(script, CPU).logits(batch), atol=1e-4
    )


@pytest.mark.parametrize("name", SHIPPED)
def test_an_export_names_no_device_and_no_source_path(name):
    with zipfile.ZipFile(io.BytesIO(read_bundle(name).script)) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    code = b"".join(text for name, text in files.items() if name.endswith(".py"))
    assert b"def forward" in code
    assert b"cpu" not in code and b"cuda" not in code
    assert not any(b"site-packages" in text for text in files.values())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", SHIPPED)
def test_a_bundle_built_on_a_cpu_runs_on_cuda(name):
    manifest, script, *_ = read_bundle(name)
    assert choose_device("auto").type == "cuda"
    batch = random_batch(manifest)
    on_gpu = Network(script, choose_device("cuda")).logits(batch)
    np.testing.assert_allclose(on_gpu, Network(script, CPU).logits(batch), atol=1e-2, rtol=1e-3)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_gives_the_cpus_states_and_confidences(tmp_path):
    recording, heard = simulate(3, "valve=small_lag@1"), []
    for device in ("cpu", "cuda"):
        model = open_model(read_bundle("sim-rig"), device)
        diagnoses = Line(tmp_path / device, model).play(recording).diagnoses
        assert model.device == device
        heard.append([verdict for d in diagnoses for verdict in d.components.values()])
    for on_cpu, on_gpu in zip(*heard, strict=True):
        assert on_gpu.state == on_cpu.state
        assert on_gpu.confidence == pytest.approx(on_cpu.confidence, abs=1e-3)


@pytest.mark.parametrize(("windows", "sizes"), [(1, [1]), (5, [16]), (64, [64]), (67, [64, 4])])
def test_a_gpu_is_given_only_the_sizes_that_it_was_warmed_for(windows, sizes):
    batch, given = np.random.default_rng(0).random((windows, 3), np.float32), []

    def forward(padded):
        given.append(len(padded))
        return padded.numpy() * 2

    np.testing.assert_array_equal(in_fixed_batches(batch, torch.zeros(64, 3), forward), batch * 2)
    assert given == sizes
