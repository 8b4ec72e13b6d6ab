"""Runs the pods in a run's manifests as a kubelet would, short of a container engine.

Each has its own network, process ids and file system, which holds only its own volumes and, for an
image, this installation read-only. It runs as the manifest's user, with no capabilities.
"""

import re
import shutil
import sys
from pathlib import Path

import psutil

from common.wire import key
from tests.support import manifests, network, tools
from tests.support.processes import BIN, ROOT, until

_IMAGE = ["/usr", "/lib", "/lib64", "/bin", "/etc/ld.so.cache", "/sys"]


def expand(text, environment):
    """Kubernetes's $(NAME) and $$."""
    return re.sub(r"\$\$|\$\((\w+)\)", lambda m: environment.get(m[1], m[0]) if m[1] else "$", text)


def environment_of(container, task, secrets=None):
    def value(entry):
        if "value" in entry:
            return entry["value"]
        if "resourceFieldRef" in entry["valueFrom"]:
            kind, resource = entry["valueFrom"]["resourceFieldRef"]["resource"].split(".")
            return container["resources"][kind][resource]
        if reference := entry["valueFrom"].get("secretKeyRef"):
            return secrets[reference["name"]][reference["key"]]
        assert "job-completion-index" in entry["valueFrom"]["fieldRef"]["fieldPath"]
        return str(task)

    return {entry["name"]: value(entry) for entry in container["env"]}


class Pod:
    def __init__(self, nodes, template, host, task):
        self._nodes, self._spec, self.host, self._task = nodes, template["spec"], host, task
        (self._container,) = self._spec["containers"]
        self.volumes = {}

    def start(self):
        nodes, container, security = self._nodes, self._container, self._spec["securityContext"]
        for volume in self._spec["volumes"]:
            self.volumes[volume["name"]] = nodes.volume(volume, security["fsGroup"])
        files = [
            "--proc",
            "/proc",
            "--dev",
            "/dev",
            "--dir",
            "/etc",
            "--ro-bind",
            nodes.hosts_file,
            "/etc/hosts",
        ]
        for mount in container["volumeMounts"]:
            files += ["--bind", self.volumes[mount["name"]], mount["mountPath"]]
        for path in [*_IMAGE, sys.base_prefix, ROOT, sys.prefix]:
            for parent in reversed(Path(path).parents):  # Or only root could pass through it.
                files += ["--dir", parent]
            files += ["--ro-bind-try", path, path]
        files += ["--ro-bind", ROOT / "examples", "/app", "--chdir", "/app", "--remount-ro", "/"]
        environment = environment_of(container, self._task, nodes.secrets)
        self.command = nodes.start(
            *self.host.prefix,
            tools.need("bwrap"),
            *["--unshare-pid", "--as-pid-1", "--unshare-ipc", *files],
            *["setpriv", f"--reuid={security['runAsUser']}", f"--regid={security['runAsGroup']}"],
            *["--clear-groups", "--no-new-privs", "--bounding-set=-all"],
            *["env", "-i", f"PATH={BIN}:/usr/bin", *map("=".join, environment.items())],
            *[expand(word, environment) for word in container["command"] + container["args"]],
        )
        return self

    def signal(self, number):
        until(psutil.Process(self.command.pid).children)[0].send_signal(number)

    def passes(self, probe):
        assert self.command.status is None, self.command.output
        return self.get(self._container[f"{probe}Probe"]["httpGet"]["path"])[0] == 200

    def get(self, path):
        name = self._container["livenessProbe"]["httpGet"]["port"]
        port = next(p["containerPort"] for p in self._container["ports"] if p["name"] == name)
        return network.inside(self.host, lambda: network.get(port, path, self.host.address))


class Nodes:
    def __init__(self, objects, hosts, start, folder):
        self.start, self._folder = start, folder
        self._objects = {(each["kind"], each["metadata"]["name"]): each for each in objects}
        self.secrets = {"chorus-key": {"key": key.new().hex()}}  # What the user has made.
        self.secrets |= {
            o["metadata"]["name"]: manifests.files(o) for o in objects if o["kind"] == "Secret"
        }
        self.hosts_file, self._scratches = folder / "hosts", 0
        self.pods, free, names = {}, list(hosts), "127.0.0.1 localhost\n"
        for job in (each for each in objects if each["kind"] == "Job"):
            template = job["spec"]["template"]
            labels = template["metadata"]["labels"]
            role = labels["app.kubernetes.io/component"]
            for task in range(job["spec"].get("parallelism", 1)):
                pod = Pod(self, template, free.pop(0), task)
                self.pods[f"actor-{task}" if role == "actor" else role] = pod
            for (kind, name), service in self._objects.items():
                if kind == "Service" and service["spec"]["selector"].items() <= labels.items():
                    names += f"{pod.host.address} {name}\n"
        self.hosts_file.write_text(names)

    def volume(self, volume, group):
        """A claim's folder lasts; any other is new for each start."""
        self._scratches += 1
        path = self._folder / f"scratch-{self._scratches}"
        if claim := volume.get("persistentVolumeClaim"):
            assert ("PersistentVolumeClaim", claim["claimName"]) in self._objects
            path = self._folder / claim["claimName"]
        path.mkdir(exist_ok=True)
        if "configMap" in volume:
            for name, text in self._objects["ConfigMap", volume["configMap"]["name"]][
                "data"
            ].items():
                (path / name).write_text(text)
        elif secret := volume.get("secret"):
            for name, text in self.secrets[secret["secretName"]].items():
                (path / name).write_text(text)
                shutil.chown(path / name, group=group)
                (path / name).chmod(secret["defaultMode"])
        else:
            shutil.chown(path, group=group)
            path.chmod(0o2775)
        return path
