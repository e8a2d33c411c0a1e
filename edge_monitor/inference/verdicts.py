"""Weighs the network against the linear path, and says `unknown` where neither can be trusted."""

import math

from edge_monitor.base.arrays import Doubles
from edge_monitor.config.bundle import Manifest
from edge_monitor.config.machine import UNKNOWN
from edge_monitor.inference.calibration import Calibration
from edge_monitor.inference.evidence import find_evidence
from edge_monitor.inference.profile import Profile
from edge_monitor.inference.screening import Screened
from edge_monitor.protocol.messages import Verdict

# The least confidence at which a state is given.
SURE_ON_CLEAN_DATA = 0.5
SURE_ON_IMPERFECT_DATA = 0.95
FOREIGN = 3  # times the usual distance, beyond which no state is given at all


def weigh(
    manifest: Manifest, profile: Profile, limits: Calibration, window: Screened, paths: Doubles
) -> tuple[dict[str, Verdict], bool]:
    """From both paths' logits to the verdicts, and whether the data is unlike that of training."""
    (remoteness,) = profile.remoteness(window.described[None], window.left_out).tolist()
    uncommon = window.novelty * limits.usual > 2 * limits.common
    novel = bool(window.novelty > 1 or (uncommon and remoteness > limits.remote))
    least = SURE_ON_IMPERFECT_DATA if novel or window.problems else SURE_ON_CLEAN_DATA
    # Neither path loses confidence by itself away from its training data.
    doubt = max(1, window.novelty / 2, (remoteness / limits.remote) ** 0.5) if novel else 1

    verdicts = {}
    # As lists, since for a few states numpy's calls cost more than the sums.
    trust = limits.trust[int(bool(window.left_out))].T.tolist()
    network, linear = paths.tolist()
    components = manifest.machine.components.items()
    for (name, component), part, known, (on_network, on_linear) in zip(
        components, profile.parts, profile.known, trust, strict=True
    ):
        if on_linear:  # out there, a network errs sooner than a linear model
            on_network /= max(1, remoteness / limits.familiar) ** 2
        logits = {i: (on_network * network[i] + on_linear * linear[i]) / doubt for i in known}
        best, healthy = _favourite(known, logits), int(part[0])
        confidence = round(1 / sum(math.exp(logit - logits[best]) for logit in logits.values()), 4)
        disputed = novel and _favourite(known, network) != _favourite(known, linear)
        if confidence < least or disputed or window.novelty > FOREIGN:
            verdicts[name] = Verdict(UNKNOWN, None, 0.0)
            continue
        state = component.states[best - healthy]
        evidence = (
            None if best == healthy else find_evidence(manifest, profile, window, best, healthy)
        )
        verdicts[name] = Verdict(state.name, state.severity, confidence, evidence)
    return verdicts, novel


def _favourite(states: list[int], logits: list[float] | dict[int, float]) -> int:
    return max(states, key=logits.__getitem__)
