"""A real etcd, kube-apiserver and Job controller on loopback. The test stands in for the nodes."""

import json
import subprocess

from replay_server import port
from tests.support import tools
from tests.support.processes import until


class ControlPlane:
    def __init__(self, start, folder):
        names = ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "openssl")
        etcd, apiserver, controllers, kubectl, openssl = map(tools.need, names)
        client, peer = (f"http://127.0.0.1:{port.pick_free()}" for _ in range(2))
        number, key, config = port.pick_free(), folder / "key.pem", folder / "kubeconfig"
        subprocess.run([openssl, "genrsa", "-out", key, "2048"], check=True, capture_output=True)
        (folder / "tokens.csv").write_text("token,admin,admin,system:masters\n")
        cluster = {"server": f"https://127.0.0.1:{number}", "insecure-skip-tls-verify": True}
        settings = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": "token"}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        config.write_text(json.dumps(settings))
        self._kubectl = [kubectl, f"--kubeconfig={config}", f"--cache-dir={folder / 'cache'}"]
        start(
            etcd,
            f"--data-dir={folder / 'etcd'}",
            "--unsafe-no-fsync",
            f"--listen-client-urls={client}",
            f"--advertise-client-urls={client}",
            f"--listen-peer-urls={peer}",
        )
        server = start(
            apiserver,
            f"--etcd-servers={client}",
            "--bind-address=127.0.0.1",
            f"--secure-port={number}",
            "--advertise-address=192.0.2.1",  # Never used, but it may not be loopback.
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=198.51.100.0/24",
            f"--cert-dir={folder / 'certs'}",
            f"--token-auth-file={folder / 'tokens.csv'}",
            "--service-account-issuer=test",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
        )
        until(lambda: not self.run("get", "--raw=/readyz").returncode, lambda: server.output)
        self._controllers = [controllers, f"--kubeconfig={config}", "--secure-port=0"]
        self.start_controllers(start, "job,serviceaccount")

    def start_controllers(self, start, names):
        start(*self._controllers, f"--controllers={names}", "--leader-elect=false")

    def run(self, *words, text=None):
        command = [*self._kubectl, *map(str, words)]
        return subprocess.run(command, input=text, capture_output=True, text=True)

    def kubectl(self, *words, text=None):
        done = self.run("--warnings-as-errors", *words, text=text)
        assert not done.returncode, done.stderr
        return done.stdout

    def namespace(self, name):
        """One that refuses any pod outside the restricted profile, and warns of any template."""
        self.kubectl("create", "namespace", name)
        modes = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
        self.kubectl("label", "namespace", name, *modes)
        until(lambda: not self.run("-n", name, "get", "serviceaccount", "default").returncode)
        return Namespace(self, name)


class Namespace:
    def __init__(self, plane, name):
        self._plane, self._name = plane, name

    def kubectl(self, *words, text=None):
        return self._plane.kubectl("-n", self._name, *words, text=text)

    def apply(self, manifests):
        self.kubectl("apply", "--validate=strict", "-f", "-", text=manifests)

    def get(self, *words):
        return json.loads(self.kubectl("get", *words, "-o", "json"))

    def waiting(self, role):
        """The role's pods that have not ended, by task."""
        pods = self.get("pods", "-l", f"app.kubernetes.io/component={role}")["items"]
        index = "batch.kubernetes.io/job-completion-index"
        return {
            int(pod["metadata"].get("annotations", {}).get(index, 0)): pod
            for pod in pods
            if pod["status"]["phase"] == "Pending" and "deletionTimestamp" not in pod["metadata"]
        }

    def end(self, pod, exit_status, disrupted=False):
        """Reports what a kubelet would."""
        container = pod["spec"]["containers"][0]
        state = {"terminated": {"exitCode": exit_status}}
        about = {"name": container["name"], "image": container["image"], "state": state}
        status = {"phase": "Failed" if exit_status else "Succeeded", "containerStatuses": [about]}
        if disrupted:
            status["conditions"] = [{"type": "DisruptionTarget", "status": "True"}]
        change = json.dumps({"status": status})
        self.kubectl("patch", "pod", pod["metadata"]["name"], "--subresource=status", "-p", change)

    def outcome(self, job):
        conditions = self.get("job", job)["status"].get("conditions", [])
        return next((c["type"] for c in conditions if c["type"] in ("Complete", "Failed")), None)
