"""What an accelerator adds to the learner's Job, as a JSON patch that kustomize can apply too."""

from typing import Any

from launch.kubernetes.manifests import Manifest
from launch.kubernetes.plan import Plan

NAMES = ("gpu", "tpu")

_POD = "/spec/template/spec"
_CONTAINER = f"{_POD}/containers/0"
# One GKE host of four v5e chips. A pod must take all of its node's.
_TPU_NODE = {
    "cloud.google.com/gke-tpu-accelerator": "tpu-v5-lite-podslice",
    "cloud.google.com/gke-tpu-topology": "2x2",
}
_TPU_CHIPS = "4"


def patch(plan: Plan, accelerator: str) -> list[dict[str, Any]]:
    if accelerator == "gpu":
        resource, count, flag = "nvidia.com/gpu", plan.resources["learner.gpus"], "--use_gpu"
        more: dict[str, Any] = {  # NCCL needs more than the 64 MB that a container gets.
            f"{_POD}/volumes/-": {"name": "shm", "emptyDir": {"medium": "Memory"}},
            f"{_CONTAINER}/volumeMounts/-": {"name": "shm", "mountPath": "/dev/shm"},
        }
    else:
        resource, count, flag = "google.com/tpu", _TPU_CHIPS, "--tpu=local"
        more = {f"{_POD}/nodeSelector": _TPU_NODE}
    additions = {
        f"{_CONTAINER}/args/-": flag,
        f"{_CONTAINER}/resources/limits/{resource.replace('/', '~1')}": count,
        f"{_POD}/tolerations": [{"key": resource, "operator": "Exists"}],
        **more,
    }
    return [{"op": "add", "path": path, "value": value} for path, value in additions.items()]


def apply(objects: list[Manifest], plan: Plan, accelerator: str) -> None:
    name = f"{plan.name}-learner"
    job = next(o for o in objects if (o["kind"], o["metadata"]["name"]) == ("Job", name))
    for addition in patch(plan, accelerator):
        *steps, last = (step.replace("~1", "/") for step in addition["path"].split("/")[1:])
        place: Any = job
        for step in steps:
            place = place[int(step) if step.isdigit() else step]
        if last == "-":
            place.append(addition["value"])
        else:
            place[last] = addition["value"]
