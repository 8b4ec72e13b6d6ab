"""Which nodes a role's pod may run on."""

import re
from collections.abc import Sequence
from typing import Any

from common.base.errors import UsageError, suggest

_GKE = {"cloud.google.com/gke-spot": "true"}
_KARPENTER = {"karpenter.sh/capacity-type": "spot"}
# The labels of spot nodes. A managed cluster may refuse or ignore a pod that names any other.
SPOT_LABELS = {
    "gke": _GKE | {"cloud.google.com/gke-preemptible": "true"},
    "gke-autopilot": _GKE,
    "eks": {"eks.amazonaws.com/capacityType": "SPOT"} | _KARPENTER,
    "eks-auto": _KARPENTER,
    "aks": {"kubernetes.azure.com/scalesetpriority": "spot"},
}
ROLES = ("server", "variables", "learner", "actor")
_ARCHITECTURE = {"kubernetes.io/arch": "amd64"}  # Reverb has no other wheel.

_WORD = r"[A-Za-z0-9](?:[\w.-]{,61}[A-Za-z0-9])?"
_PART = r"[a-z0-9](?:[a-z0-9-]*[a-z0-9])?"
_SELECTOR = rf"(?:(\w+):)?((?:{_PART}(?:\.{_PART})*/)?{_WORD})=({_WORD}|)"


def selectors(asked: Sequence[str]) -> dict[str, dict[str, str]]:
    """Each role's labels, from texts like [ROLE:]KEY=VALUE. One with a role outranks the rest."""
    shared: dict[str, str] = {}
    by_role: dict[str, dict[str, str]] = {role: {} for role in ROLES}
    for text in asked:
        if not (match := re.fullmatch(_SELECTOR, text.strip(), re.ASCII)):
            raise UsageError(
                f"--node_selector must be a node's label, like pool=big or learner:pool=big, not "
                f"{text!r}. Repeat the flag for several."
            )
        role, key, value = match.groups()
        if role and role not in ROLES:
            raise UsageError(f"Unknown role in --node_selector={text}. {suggest(role, ROLES)}")
        if _ARCHITECTURE.get(key, value) != value:
            raise UsageError(f"Chorus runs only on x86-64. Leave out --node_selector={text}.")
        (by_role[role] if role else shared)[key] = value
    return {role: shared | by_role[role] for role in ROLES}


def of(role: str, cloud: str | None, labels: dict[str, str]) -> dict[str, Any]:
    """Actors seek spot nodes. The server shuns them: its checkpoint outlasts their notice."""
    spot = SPOT_LABELS[cloud] if cloud else {}

    def terms(operator: str) -> list[dict[str, Any]]:
        return [{"key": k, "operator": operator, "values": [v]} for k, v in spot.items()]

    fields: dict[str, Any] = {"nodeSelector": _ARCHITECTURE | labels}
    affinity: dict[str, Any] = {}
    if role == "actor":
        taints = spot or dict(pair for each in SPOT_LABELS.values() for pair in each.items())
        fields["tolerations"] = [{"key": key, "operator": "Exists"} for key in taints]
        wishes = [{"weight": 1, "preference": {"matchExpressions": [each]}} for each in terms("In")]
        affinity = {"preferredDuringSchedulingIgnoredDuringExecution": wishes}
    elif role in ("server", "variables"):
        if clash := next((key for key in spot if labels.get(key) == spot[key]), None):
            raise UsageError(
                f"With --cloud, the {role} pod keeps off spot nodes, so it could never run. Give "
                f"--node_selector=actor:{clash}={spot[clash]}, which is for the actors alone."
            )
        required = {"nodeSelectorTerms": [{"matchExpressions": terms("NotIn")}]}
        affinity = {"requiredDuringSchedulingIgnoredDuringExecution": required}
    return fields | ({"affinity": {"nodeAffinity": affinity}} if spot and affinity else {})
