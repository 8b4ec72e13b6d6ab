"""Each role's pod: its command, probes, volumes, privileges and place."""

import hashlib
from typing import Any

from common.process import listening
from common.wire import key
from launch.kubernetes import placement
from launch.kubernetes.plan import Plan

REVERB_PORT, METRICS_PORT = 8008, 9090
CONFIG_FILE, DEFAULTS_FILE = "config.toml", "defaults.toml"
KEY_FILE = "key"
GIVE_UP_STATUS = 3

_USER = 10001  # As in the Dockerfile.
_DEADLINE_SECONDS = 6 * 3600  # A GPU or TPU node can take hours to come.
_LINGER_SECONDS = 20
_READER_SECONDS = 3600
_GRACE_SECONDS = {"actor": 15, "variables": 15, "learner": 300}
_SCRATCH = "1Gi"  # For /tmp and the logs.


def labels(plan: Plan, role: str | None = None) -> dict[str, str]:
    run = {"app.kubernetes.io/name": "chorus", "app.kubernetes.io/instance": plan.name}
    return run | ({"app.kubernetes.io/component": role} if role else {})


def template(plan: Plan, role: str) -> dict[str, Any]:
    annotations = {"prometheus.io/scrape": "true", "prometheus.io/port": str(METRICS_PORT)}
    volumes: dict[str, dict] = {"tmp": {"emptyDir": {}}, "key": _secret(plan.key_secret)}
    volumes["key"]["secret"]["items"] = [{"key": KEY_FILE, "path": KEY_FILE}]
    if role != "actor":
        annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"] = "false"
        annotations["karpenter.sh/do-not-disrupt"] = "true"
        lasting = role == "server" or (role == "learner" and not plan.root_dir)
        volumes["data"] = _claim(plan, role) if lasting else {"emptyDir": {}}
    ports = [{"name": "metrics", "containerPort": METRICS_PORT}]
    if role in ("server", "variables"):
        name = f"{plan.name}-config"
        volumes["config"] = (
            _secret(name) if plan.config_is_secret else {"configMap": {"name": name}}
        )
        # A Job's pods cannot change, so another config under the same name is refused.
        annotations["chorus/config-digest"] = _digest(plan)
        ports.append({"name": "reverb", "containerPort": REVERB_PORT})
    program, *arguments = _command(plan, role)
    size = {kind: plan.resources[f"{role}.{kind}"] for kind in ("cpu", "memory")}
    limits = dict(size)
    if role == "learner":  # Without a volume, its copy of the run is on the node's own disk.
        size["ephemeral-storage"] = plan.resources["learner.storage"] if plan.root_dir else _SCRATCH
    container = {
        "name": role,
        "command": [program],
        "args": arguments,
        "env": _environment(plan, role),
        "ports": ports,
        "resources": {"requests": size, "limits": limits},
        "startupProbe": _probe("/healthz", period=2, failures=60),
        "livenessProbe": _probe("/healthz", period=20, failures=3),
        "readinessProbe": _probe("/readyz", period=2, failures=5),
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    spec = _pod(plan, container, volumes) | _placed(plan, role)
    spec["terminationGracePeriodSeconds"] = _GRACE_SECONDS.get(role, plan.server_grace_seconds)
    if role == "learner" and plan.learner_image:
        spec["containers"][0]["image"] = plan.learner_image
    if plan.needs_credentials(role) and plan.secret:
        spec["containers"][0]["envFrom"] = [{"secretRef": {"name": plan.secret}}]
    if plan.needs_credentials(role) and plan.service_account:
        spec["serviceAccountName"] = plan.service_account
    return {"metadata": {"labels": labels(plan, role), "annotations": annotations}, "spec": spec}


def reader(plan: Plan) -> dict[str, Any]:
    size = {"cpu": "100m", "memory": "128Mi"}
    container = {
        "name": "reader",
        "command": ["sleep", str(_READER_SECONDS)],
        "resources": {"requests": size, "limits": dict(size)},
    }
    pod = _pod(plan, container, {"data": _claim(plan, "learner")})
    pod["containers"][0]["volumeMounts"][0]["readOnly"] = True
    return pod | _placed(plan, "reader") | {"terminationGracePeriodSeconds": 1}


def _placed(plan: Plan, role: str) -> dict[str, Any]:
    return placement.of(role, plan.cloud, plan.node_labels.get(role, {}))


def _command(plan: Plan, role: str) -> list[str]:
    common = [
        f"--metrics_host={listening.EVERYWHERE}",
        f"--metrics_port={METRICS_PORT}",
        f"--deadline_seconds={_DEADLINE_SECONDS}",
        f"--give_up_status={GIVE_UP_STATUS}",
        *([f"--imports={_literal(','.join(plan.imports))}"] if plan.imports else []),
        *([f"--env_python={_literal(plan.env_python)}"] if plan.env_python else []),
        *(["--allow_changed_imports"] if plan.allow_changed_imports else []),
    ]
    if role in ("server", "variables"):
        flags = [f"--config=/config/{CONFIG_FILE}", "--root_dir=/data/run", f"--port={REVERB_PORT}"]
        flags += [f"--config_defaults=/config/{DEFAULTS_FILE}"] * bool(plan.defaults)
        flags += (
            ["--variables_only"]
            if role == "variables"
            else ["--await_farewell"] * bool(plan.num_actors)
        )
        return ["chorus-replay-server", *flags, f"--linger_seconds={_LINGER_SECONDS}", *common]
    servers = [f"--replay_buffer_server_address={plan.name}-server:{REVERB_PORT}"]
    if plan.variable_server:
        servers.append(f"--variable_container_server_address={plan.name}-variables:{REVERB_PORT}")
    if role == "actor":
        return ["chorus-actor", *servers, "--task=$(TASK)", "--standby_evaluator", *common]
    flags = [f"--root_dir={_literal(plan.root_dir or '/data/run')}", "--threads=$(OMP_NUM_THREADS)"]
    return ["chorus-learner", *servers, *flags, *common]


def _literal(text: str) -> str:
    """Kubernetes expands $(NAME) in an argument, and reads $$ as $."""
    return text.replace("$", "$$")


def _environment(plan: Plan, role: str) -> list[dict[str, Any]]:
    variables: list[dict[str, Any]] = [
        {"name": "HOME", "value": "/tmp"},
        {"name": key.VARIABLE, "value": f"/key/{KEY_FILE}"},
        {"name": "OMP_NUM_THREADS", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}},
    ]
    if role == "learner":
        variables.append({"name": "XDG_CACHE_HOME", "value": "/data/cache"})
    else:  # Only the other roles make the environment.
        for name in plan.variables:
            source = {"name": plan.secret or plan.key_secret, "key": name}
            variables.append({"name": name, "valueFrom": {"secretKeyRef": source}})
    if role == "actor":
        index = "metadata.annotations['batch.kubernetes.io/job-completion-index']"
        variables.append({"name": "TASK", "valueFrom": {"fieldRef": {"fieldPath": index}}})
    return variables


def _probe(path: str, *, period: int, failures: int) -> dict[str, Any]:
    return {
        "httpGet": {"path": path, "port": "metrics"},
        "periodSeconds": period,
        "timeoutSeconds": 5,
        "failureThreshold": failures,
    }


def _digest(plan: Plan) -> str:
    """A hash that is made for passwords, since the config may hold one."""
    config = plan.experiment.config.to_toml().encode()
    return hashlib.scrypt(config, salt=plan.name.encode(), n=2**14, r=8, p=1, dklen=8).hex()


def _secret(name: str) -> dict[str, Any]:
    """Its files belong to root and to the pod's fsGroup."""
    return {"secret": {"secretName": name, "defaultMode": 0o440}}


def _claim(plan: Plan, role: str) -> dict[str, Any]:
    return {"persistentVolumeClaim": {"claimName": f"{plan.name}-{role}"}}


def _pod(plan: Plan, container: dict[str, Any], volumes: dict[str, dict]) -> dict[str, Any]:
    """Within the restricted profile. Each volume is mounted at /NAME."""
    confined = {
        "image": plan.image,
        "volumeMounts": [{"name": name, "mountPath": f"/{name}"} for name in volumes],
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }
    return {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": _USER,
            "runAsGroup": _USER,
            "fsGroup": _USER,
            "fsGroupChangePolicy": "OnRootMismatch",
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [container | confined],
        "volumes": [{"name": name, **source} for name, source in volumes.items()],
    }
