"""The manifests against a real kube-apiserver, etcd and Job controller."""

import itertools
import json
import tomllib

import pytest

from tests.support import pods
from tests.support.control_plane import ControlPlane
from tests.support.manifests import container, files, printed
from tests.support.processes import ROOT, TOYS, until

CARTPOLE = ["--preset=cartpole_dqn", "--name=run"]
_numbers = itertools.count()


@pytest.fixture(scope="module")
def plane(start_for_module, tmp_path_factory):
    return ControlPlane(start_for_module, tmp_path_factory.mktemp("control-plane"))


@pytest.fixture
def namespace(plane):
    return plane.namespace(f"test-{next(_numbers)}")


def all_pods_are_admitted(namespace, roles=("server", "learner", "actor")):
    return until(lambda: all(map(namespace.waiting, roles)), lambda: namespace.kubectl("events"))


@pytest.mark.parametrize("folder", ["base", "overlays/gpu", "overlays/tpu"])
def test_the_ready_manifests_pass_strict_validation_and_the_restricted_profile(namespace, folder):
    namespace.kubectl("apply", "--validate=strict", "-k", ROOT / "launch" / "kubernetes" / folder)
    assert all_pods_are_admitted(namespace)


def test_these_checks_can_fail(namespace, start):
    text = printed(start, *CARTPOLE)
    with pytest.raises(AssertionError, match="unknown field"):
        namespace.apply(text.replace("restartPolicy", "restart"))
    with pytest.raises(AssertionError, match="restricted"):
        namespace.apply(text.replace("runAsNonRoot: true", "runAsNonRoot: false"))


@pytest.mark.parametrize(
    "text", ["y", "1e3", "0o14", 'Ü: "$(HOME)" $$ #\u2028\n---\nkind: Pod\t😀 ']
)
def test_the_users_text_stays_text(namespace, start, text):
    uri = "s3://bucket/" + "".join(c for c in text if c.isprintable() and c != "#")
    flags = [f"--name={text}", f"--root_dir={uri}", "--variable_server", "--secret=1e3"]
    flags += ["--cloud=gke-autopilot", "--accelerator=gpu", "--node_selector=a.b/y=1e3"]
    value = f"--set=env.kwargs.journal={json.dumps(text, ensure_ascii=False)}"
    namespace.apply(printed(start, TOYS, "--env=Numbered-v0", value, *flags))
    assert all_pods_are_admitted(namespace, ["server", "variables", "learner", "actor"])
    (config,) = namespace.get("secrets", "-l", "app.kubernetes.io/name=chorus")["items"]
    assert tomllib.loads(files(config)["config.toml"])["env"]["kwargs"]["journal"] == text
    (job,) = namespace.get("jobs", "-l", "app.kubernetes.io/component=learner")["items"]
    metadata, environment = job["metadata"], pods.environment_of(container(job), 0)
    assert metadata["annotations"].get("chorus/name", metadata["name"][:-8]) == text
    assert f"--root_dir={uri}" in [pods.expand(a, environment) for a in container(job)["args"]]


def test_pre_emptions_use_up_no_retries(namespace, start):
    text = printed(start, *CARTPOLE, "--num_actors=2")
    namespace.apply(text.replace("Limit: 6", "Limit: 0").replace("PerIndex: 6", "PerIndex: 0"))
    all_pods_are_admitted(namespace)
    until(lambda: len(namespace.waiting("actor")) == 2)
    namespace.end(namespace.waiting("server")[0], 137, disrupted=True)
    namespace.end(namespace.waiting("learner")[0], 143)
    namespace.end(namespace.waiting("actor")[0], 137, disrupted=True)
    namespace.end(namespace.waiting("actor")[1], 143)
    all_pods_are_admitted(namespace)
    until(lambda: namespace.waiting("actor").keys() == {0, 1})
    namespace.end(namespace.waiting("server")[0], 1)  # Unlike a crash.
    assert until(lambda: namespace.outcome("run-server")) == "Failed"


def test_pods_on_a_lost_node_are_replaced_by_either_remedy(plane, namespace, start):
    def create(kind, name, **body):
        manifest = {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **body}
        namespace.kubectl("create", "-f", "-", text=json.dumps(manifest))

    namespace.apply(text := printed(start, *CARTPOLE))
    all_pods_are_admitted(namespace)
    create("Node", "lost")
    for role in ("server", "learner"):
        name = namespace.waiting(role)[0]["metadata"]["name"]
        create("Binding", name, target={"name": "lost"})
        namespace.kubectl("delete", "pod", name, "--wait=false")  # No kubelet will confirm it.
        until(lambda role=role: namespace.get("job", f"run-{role}")["status"].get("terminating"))
        assert not namespace.waiting(role)
    namespace.kubectl("delete", "job", "run-learner")
    namespace.apply(text)
    assert until(lambda: namespace.waiting("learner")) and not namespace.waiting("server")
    taint = "node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"
    plane.kubectl("taint", "node", "lost", taint)
    plane.start_controllers(start, "podgc")
    assert until(lambda: namespace.waiting("server"))


@pytest.mark.parametrize(("status", "outcome"), [(0, "Complete"), (3, "Failed")])
def test_actors_scale_and_the_end_of_the_run_ends_every_pod(namespace, start, status, outcome):
    namespace.apply(printed(start, *CARTPOLE, "--num_actors=2"))
    all_pods_are_admitted(namespace)
    first = until(lambda: namespace.waiting("actor").get(0))
    for count in (5, 3):
        namespace.apply(printed(start, *CARTPOLE, f"--num_actors={count}"))
        until(lambda count=count: namespace.waiting("actor").keys() == set(range(count)))
    assert namespace.waiting("actor")[0]["metadata"]["uid"] == first["metadata"]["uid"]
    for role in ("learner", "actor", "server"):  # The other actors never got a node.
        namespace.end(namespace.waiting(role)[0], status)
        assert until(lambda role=role: namespace.outcome(f"run-{role}")) == outcome
        assert not namespace.waiting(role)

    namespace.apply(printed(start, *CARTPOLE, "--reader"))
    assert namespace.waiting("reader")
    namespace.kubectl("delete", "jobs", "-l", "app.kubernetes.io/instance=run")
    namespace.apply(printed(start, *CARTPOLE, "--set=stop.env_steps=2e6"))
    assert all_pods_are_admitted(namespace)
