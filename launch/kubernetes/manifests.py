"""A run's objects: a Job for each role, and the config, volumes and network that they need."""

import base64
from typing import Any

import tomli_w

from launch.kubernetes import pods
from launch.kubernetes.plan import Plan

Manifest = dict[str, Any]

_RETRIES = 6
_USAGE_ERROR, _SIGTERM = 2, 143


def objects(plan: Plan) -> list[Manifest]:
    servers = ["server", "variables"] if plan.variable_server else ["server"]
    claims = ["server"] if plan.root_dir else ["server", "learner"]
    return [
        config_object(plan),
        _network_policy(plan),
        *(_service(plan, role) for role in servers),
        *(_claim(plan, role) for role in claims),
        *(_job(plan, role) for role in [*servers, "learner", *["actor"] * bool(plan.num_actors)]),
    ]


def config_object(plan: Plan) -> Manifest:
    files = {pods.CONFIG_FILE: config_text(plan)}
    files |= {pods.DEFAULTS_FILE: tomli_w.dumps(plan.defaults)} if plan.defaults else {}
    if not plan.config_is_secret:
        return _object("v1", "ConfigMap", plan, "config", data=files)
    encoded = {name: base64.b64encode(text.encode()).decode() for name, text in files.items()}
    return _object("v1", "Secret", plan, "config", data=encoded)


def config_text(plan: Plan) -> str:
    return plan.experiment.config.to_toml()


def reader(plan: Plan) -> Manifest:
    """A pod to copy the results from, since `kubectl cp` needs a running one."""
    return _object("v1", "Pod", plan, "reader", spec=pods.reader(plan))


def _object(version: str, kind: str, plan: Plan, role: str, **body: Any) -> Manifest:
    metadata = {"name": f"{plan.name}-{role}", "labels": pods.labels(plan, role)}
    if plan.title != plan.name:
        metadata["annotations"] = {"chorus/name": plan.title}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **body}


def _network_policy(plan: Plan) -> Manifest:
    own_pods = {"matchLabels": pods.labels(plan)}
    spec = {
        "podSelector": own_pods,
        "policyTypes": ["Ingress"],
        "ingress": [
            {"from": [{"podSelector": own_pods}], "ports": [{"port": pods.REVERB_PORT}]},
            {"ports": [{"port": pods.METRICS_PORT}]},
        ],
    }
    return _object("networking.k8s.io/v1", "NetworkPolicy", plan, "network", spec=spec)


def _service(plan: Plan, role: str) -> Manifest:
    ports = [{"name": "reverb", "port": pods.REVERB_PORT}]
    spec = {"selector": pods.labels(plan, role), "ports": ports}
    return _object("v1", "Service", plan, role, spec=spec)


def _claim(plan: Plan, role: str) -> Manifest:
    size = {"requests": {"storage": plan.resources[f"{role}.storage"]}}
    spec = {"accessModes": ["ReadWriteOnce"], "resources": size}
    return _object("v1", "PersistentVolumeClaim", plan, role, spec=spec)


def _job(plan: Plan, role: str) -> Manifest:
    def exits(*statuses: int) -> dict[str, Any]:
        return {"onExitCodes": {"operator": "In", "values": list(statuses)}}

    rules = [
        {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
        {"action": "Ignore", **exits(_SIGTERM)},  # A pod that was deleted has no such condition.
        {"action": "FailJob", **exits(_USAGE_ERROR, pods.GIVE_UP_STATUS)},
    ]
    spec: dict[str, Any] = {"backoffLimit": _RETRIES}
    if role == "actor":
        spec = {
            "completionMode": "Indexed",
            "completions": plan.num_actors,
            "parallelism": plan.num_actors,
            "backoffLimitPerIndex": _RETRIES,
            # An actor succeeds only when the run has ended, so one speaks for all, including
            # those that still wait for a node.
            "successPolicy": {"rules": [{"succeededCount": 1}]},
        }
    spec |= {"podFailurePolicy": {"rules": rules}, "template": pods.template(plan, role)}
    return _object("batch/v1", "Job", plan, role, spec=spec)
