"""Weighs the network against the linear path, and says `unknown` where neither can be trusted."""

import numpy as np

from edge_monitor.arrays import Doubles
from edge_monitor.bundle import Manifest
from edge_monitor.inference.calibration import Calibration
from edge_monitor.inference.evidence import find_evidence
from edge_monitor.inference.profile import Profile
from edge_monitor.inference.screening import Screened
from edge_monitor.machine import UNKNOWN
from edge_monitor.messages import Verdict

# The least confidence at which a state is given.
SURE_ON_CLEAN_DATA = 0.5
SURE_ON_IMPERFECT_DATA = 0.95
FOREIGN = 3  # times the usual distance, beyond which no state is given at all


def weigh(
    manifest: Manifest, profile: Profile, limits: Calibration, window: Screened, paths: Doubles
) -> tuple[dict[str, Verdict], bool]:
    """From both paths' logits to the verdicts, and whether the data is unlike that of training."""
    (remoteness,) = profile.remoteness(window.described[None], window.left_out)
    uncommon = window.novelty * limits.usual > 2 * limits.common
    novel = bool(window.novelty > 1 or (uncommon and remoteness > limits.remote))
    least = SURE_ON_IMPERFECT_DATA if novel or window.problems else SURE_ON_CLEAN_DATA
    # Neither path loses confidence by itself away from its training data.
    doubt = max(1, window.novelty / 2, (remoteness / limits.remote) ** 0.5) if novel else 1

    verdicts = {}
    trust = limits.trust[int(bool(window.left_out))].T
    components = manifest.machine.components.items()
    for (name, component), part, (on_network, on_linear) in zip(
        components, profile.parts, trust, strict=True
    ):
        if on_linear:  # out there, a network errs sooner than a linear model
            on_network /= max(1, remoteness / limits.familiar) ** 2
        known = part[profile.seen[part]]
        network, linear = paths[:, known]
        logits = (on_network * network + on_linear * linear) / doubt
        best = known[logits.argmax()]
        confidence = round(float(1 / np.exp(logits - logits.max()).sum()), 4)
        disputed = novel and network.argmax() != linear.argmax()
        if confidence < least or disputed or window.novelty > FOREIGN:
            verdicts[name] = Verdict(UNKNOWN, None, 0.0)
            continue
        state = component.states[best - part[0]]
        evidence = (
            None if best == part[0] else find_evidence(manifest, profile, window, best, part[0])
        )
        verdicts[name] = Verdict(state.name, state.severity, confidence, evidence)
    return verdicts, novel
