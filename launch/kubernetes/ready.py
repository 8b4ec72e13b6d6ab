"""Writes the kustomize base and overlays beside this file."""

from pathlib import Path

from common.assembly import layers, resolving
from common.process.clocks import DEFAULT_DEADLINE_SECONDS
from launch.kubernetes import accelerators, manifests, plan, pods, yaml_text

_HEADER = "# Written by `make manifests`. Change a copy, or add an overlay of your own.\n"
_KUSTOMIZATION = {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization"}


def files() -> dict[str, str]:
    chosen = resolving.resolve(layers.read("cartpole_dqn"), {}, DEFAULT_DEADLINE_SECONDS)
    run = plan.Plan(chosen, "chorus", "chorus", 2, plan.resources(chosen))
    config, *others = manifests.objects(run)
    by_role: dict[str, list] = {}
    for each in others:
        by_role.setdefault(each["metadata"]["name"].removeprefix("chorus-"), []).append(each)
    generator = {
        "name": config["metadata"]["name"],
        "files": [pods.CONFIG_FILE],
        "options": {"disableNameSuffixHash": True, "labels": config["metadata"]["labels"]},
    }
    base = {"resources": [f"{role}.yaml" for role in by_role], "configMapGenerator": [generator]}
    documents = {f"base/{role}.yaml": objects for role, objects in by_role.items()}
    documents["base/kustomization.yaml"] = [_KUSTOMIZATION | base]
    for name in accelerators.NAMES:
        patch = {"path": "learner.yaml", "target": {"kind": "Job", "name": "chorus-learner"}}
        overlay = {"resources": ["../../base"], "patches": [patch]}
        documents[f"overlays/{name}/kustomization.yaml"] = [_KUSTOMIZATION | overlay]
        documents[f"overlays/{name}/learner.yaml"] = [accelerators.patch(run, name)]
    texts = {path: _HEADER + yaml_text.dump(each) for path, each in documents.items()}
    return texts | {f"base/{pods.CONFIG_FILE}": manifests.config_text(run)}


if __name__ == "__main__":
    for relative, text in files().items():
        path = Path(__file__).parent / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
