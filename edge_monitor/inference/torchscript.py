"""Exports and runs TorchScript. torch has deprecated it, so no other module touches it."""

import io
import warnings
import zipfile
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn

from edge_monitor.base.arrays import Floats
from edge_monitor.base.errors import UserError
from edge_monitor.base.problem import DaemonProblem

GPU_BATCHES = (1, 4, 16, 64)

warnings.filterwarnings("ignore", message=r".*torch\.jit\.\w+.* is deprecated")


def choose_device(wanted: str) -> torch.device:
    if wanted == "cuda" and not torch.cuda.is_available():
        cause = "torch finds no GPU" if torch.version.cuda else "this torch is a CPU build"
        raise UserError(f"the device is set to 'cuda', but {cause}; set it to 'auto' or 'cpu'")
    if wanted == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    # TF32 would make a GPU's confidences differ from a CPU's.
    torch.backends.cudnn.allow_tf32 = False
    return torch.device("cuda")


def use_one_thread() -> None:
    """The networks are small: more threads would spin, and take the core that intake needs."""
    torch.set_num_threads(1)


def export(network: nn.Module) -> bytes:
    """Scripted, not traced: a trace would fix the device and the batch size."""
    saved = io.BytesIO()
    stripped = io.BytesIO()
    torch.jit.save(torch.jit.script(network.cpu().eval()), saved)
    # The debug records hold the paths of the source files on the machine that trained.
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(stripped, "w") as target:
        for name in source.namelist():
            if not name.endswith(".debug_pkl"):
                target.writestr(zipfile.ZipInfo(name), source.read(name))
    return stripped.getvalue()


class Network:
    """An export, loaded on a device. If that is a GPU and fails, the CPU takes over for good."""

    def __init__(self, script: bytes, device: torch.device) -> None:
        self.device = device
        self.gpu_problem = DaemonProblem("the GPU failed, so the CPU has taken over")
        self._script = script
        self._module: Any = None

    def logits(self, batch: Floats) -> Floats:
        try:
            return self._run(batch)
        except RuntimeError as error:
            if self.device.type == "cpu":
                raise
            self.gpu_problem.begin(str(error).strip().splitlines()[-1][:200])
            self.device = torch.device("cpu")
            self._module = None
            return self._run(batch)

    def _run(self, batch: Floats) -> Floats:
        if self._module is None:
            self._load(width=batch.shape[1])
        if self.device.type == "cpu":
            return self._forward(torch.from_numpy(batch))
        return in_fixed_batches(batch, self._staging, self._forward)

    def _load(self, width: int) -> None:
        self._module = torch.jit.freeze(
            torch.jit.load(io.BytesIO(self._script), self.device).eval()
        )
        if self.device.type == "cpu":
            self._script = b""  # There is no other device to fall back on.
            return
        pinned = self.device.type == "cuda"
        self._staging = torch.zeros(GPU_BATCHES[-1], width, pin_memory=pinned)
        for size in GPU_BATCHES:  # For each size, the GPU chooses its algorithms anew.
            self._forward(self._staging[:size])

    def _forward(self, batch: torch.Tensor) -> Floats:
        # The optimizing executor would stall to recompile whenever the batch size changes.
        with torch.inference_mode(), torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
            logits: Floats = self._module(batch.to(self.device, non_blocking=True)).cpu().numpy()
        return logits


def in_fixed_batches(
    batch: Floats, staging: torch.Tensor, forward: Callable[[torch.Tensor], Floats]
) -> Floats:
    """Each is padded with whatever `staging` holds, and so takes one copy to the device."""
    results = []
    for part in torch.from_numpy(batch).split(len(staging)):
        staging[: len(part)] = part
        size = next(size for size in GPU_BATCHES if size >= len(part))
        results.append(forward(staging[:size])[: len(part)])
    return np.concatenate(results)
