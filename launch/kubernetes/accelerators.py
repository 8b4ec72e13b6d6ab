"""What an accelerator adds to the learner's Job, as a JSON patch that kustomize can apply too."""

from typing import Any

from launch.kubernetes.manifests import Manifest
from launch.kubernetes.plan import Plan

NAMES = ("gpu", "tpu")

_POD = "/spec/template/spec"
_CONTAINER = f"{_POD}/containers/0"
_TPU_NODE = {  # One GKE host of four v5e chips.
    "cloud.google.com/gke-tpu-accelerator": "tpu-v5-lite-podslice",
    "cloud.google.com/gke-tpu-topology": "2x2",
}
# Autopilot makes a node for the pod, and must be told which. An L4 needs no PTX compiled.
_AUTOPILOT_GPU_NODE = {"cloud.google.com/gke-accelerator": "nvidia-l4"}


def patch(plan: Plan, accelerator: str) -> list[dict[str, Any]]:
    more: dict[str, Any] = {}
    if accelerator == "gpu":
        resource, flag = "nvidia.com/gpu", "--use_gpu"
        node = _AUTOPILOT_GPU_NODE if plan.cloud == "gke-autopilot" else {}
        more = {
            # NCCL needs more than the 64 MB that a container gets.
            f"{_POD}/volumes/-": {"name": "shm", "emptyDir": {"medium": "Memory"}},
            f"{_CONTAINER}/volumeMounts/-": {"name": "shm", "mountPath": "/dev/shm"},
            f"{_CONTAINER}/env/-": {"name": "CUDA_CACHE_PATH", "value": "/data/cache/cuda"},
        }
    else:
        resource, flag, node = "google.com/tpu", "--tpu=local", _TPU_NODE
    user_labels = plan.node_labels.get("learner", {})
    count = plan.resources[f"learner.{accelerator}s"]
    additions = {
        f"{_CONTAINER}/args/-": flag,
        f"{_CONTAINER}/resources/limits/{_step(resource)}": count,
        f"{_POD}/tolerations": [{"key": resource, "operator": "Exists"}],
        **{
            f"{_POD}/nodeSelector/{_step(key)}": node[key] for key in node if key not in user_labels
        },
        **more,
    }
    return [{"op": "add", "path": path, "value": value} for path, value in additions.items()]


def _step(key: str) -> str:
    return key.replace("/", "~1")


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
