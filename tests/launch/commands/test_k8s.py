import dataclasses
import re
import subprocess
import tomllib

import pytest

from common.assembly import memory
from common.wire import key
from launch.kubernetes import manifests, plan, ready
from tests.support import experiments, tools
from tests.support.manifests import by_name, container, files, parsed, printed
from tests.support.processes import BIN, ROOT, TOYS, sets

READY = ROOT / "launch" / "kubernetes"
CARTPOLE = ["--preset=cartpole_dqn", "--name=chorus", "--num_actors=2"]


def test_the_ready_manifests_are_up_to_date():
    stored = {str(p.relative_to(READY)): p.read_text() for p in READY.glob("[bo]*/**/*.*")}
    assert stored == ready.files(), "Run `make manifests`."


@pytest.mark.parametrize("accelerator", [None, "gpu", "tpu"])
def test_kustomize_builds_what_the_command_prints(start, accelerator):
    folder = READY / (f"overlays/{accelerator}" if accelerator else "base")
    built = subprocess.check_output([tools.need("kustomize"), "build", folder], text=True)
    flags = [f"--accelerator={accelerator}"] if accelerator else []
    flags += [f"--config={READY / 'base' / 'config.toml'}"]
    assert by_name(parsed(built)) == by_name(parsed(printed(start, *CARTPOLE, *flags)))


def test_only_the_learner_gets_an_accelerator(start):
    flags = ["--accelerator=gpu", "--resource=learner.gpus=4", "--learner_image=chorus:gpu"]
    objects = by_name(parsed(printed(start, *CARTPOLE, *flags)))
    learner = container(objects.pop("Job/chorus-learner"))
    assert "--use_gpu" in learner["args"] and learner["image"] == "chorus:gpu"
    assert learner["resources"]["limits"]["nvidia.com/gpu"] == "4"
    assert {"name": "CUDA_CACHE_PATH", "value": "/data/cache/cuda"} in learner["env"]
    assert "gpu" not in repr(objects)


def pods_of(start, *flags):
    jobs = [each for each in parsed(printed(start, *CARTPOLE, *flags)) if each["kind"] == "Job"]
    return {container(job)["name"]: job["spec"]["template"]["spec"] for job in jobs}


@pytest.mark.parametrize(
    ("cloud", "keys"),
    [
        ("gke", {"cloud.google.com/gke-spot", "cloud.google.com/gke-preemptible"}),
        ("gke-autopilot", {"cloud.google.com/gke-spot"}),
        ("eks", {"eks.amazonaws.com/capacityType", "karpenter.sh/capacity-type"}),
        ("eks-auto", {"karpenter.sh/capacity-type"}),
        ("aks", {"kubernetes.azure.com/scalesetpriority"}),
    ],
)
def test_pods_name_the_spot_labels_of_their_own_cloud_alone(start, cloud, keys):
    pods = pods_of(start, f"--cloud={cloud}")
    for role, operator in {"server": "NotIn", "actor": "In"}.items():
        named = re.findall(r"'key': '(.*?)', 'operator': '(.*?)'", repr(pods[role]["affinity"]))
        assert set(named) == {(label, operator) for label in keys}
    assert {each["key"] for each in pods["actor"]["tolerations"]} == keys


def test_without_a_cloud_no_pod_has_an_affinity_and_the_command_says_so(start):
    text = printed(start, *CARTPOLE)
    assert "ffinity" not in text and "the server may land on a spot node" in text
    assert (
        len(by_name(parsed(text))["Job/chorus-actor"]["spec"]["template"]["spec"]["tolerations"])
        == 5
    )


def test_node_selectors_reach_their_roles_and_outrank_our_own(start):
    gpu, flags = "cloud.google.com/gke-accelerator", ["--cloud=gke-autopilot", "--accelerator=gpu"]
    x86 = {"kubernetes.io/arch": "amd64"}
    assert pods_of(start, *flags)["learner"]["nodeSelector"] == x86 | {gpu: "nvidia-l4"}
    asked = ["actor:pool=true", "pool=1e3", f"learner:{gpu}=nvidia-tesla-a100"]
    pods = pods_of(start, *flags, *(f"--node_selector={each}" for each in asked))
    assert {role: pod["nodeSelector"] for role, pod in pods.items()} == {
        "server": x86 | {"pool": "1e3"},
        "learner": x86 | {"pool": "1e3", gpu: "nvidia-tesla-a100"},
        "actor": x86 | {"pool": "true"},
    }


def test_the_server_is_sized_for_its_replay(start):
    flags = [TOYS, "--env=Spaced-v0", *sets("env.kwargs.kind=images", "replay.capacity=10000")]
    objects = by_name(parsed(printed(start, *flags, "--name=big")))
    server, claim = objects["Job/big-server"], objects["PersistentVolumeClaim/big-server"]
    table = 10_000 * 1000 * 1000 * 3
    assert (
        table < int(container(server)["resources"]["requests"]["memory"][:-2]) << 20 < 1.5 * table
    )
    assert int(claim["spec"]["resources"]["requests"]["storage"][:-2]) << 30 > 3 * table
    # Reverb checkpoints about 30 MB a second.
    assert server["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] > table / 30e6


def test_the_servers_own_memory_check_passes_within_its_limit():
    chosen = experiments.make("CartPole-v1", "dqn", "replay.capacity=1e8")
    assert int(plan.resources(chosen)["server.memory"][:-2]) << 20 > memory.estimate_bytes(chosen)


def test_a_bucket_takes_the_place_of_the_learners_volume(start):
    flags = ["--root_dir=gs://bucket/run/", "--service_account=writer", "--secret=keys"]
    objects = by_name(parsed(printed(start, *CARTPOLE, *flags)))
    assert [name for name in objects if "Claim" in name] == ["PersistentVolumeClaim/chorus-server"]
    learner = container(objects.pop("Job/chorus-learner"))
    assert "--root_dir=gs://bucket/run" in learner["args"]
    assert learner["resources"]["requests"]["ephemeral-storage"] == "10Gi"
    assert not {"bucket", "writer", "keys"} & set(repr(objects).replace("/", "'").split("'"))


def test_the_pods_that_use_an_archive_get_the_credentials(start):
    flags = [*CARTPOLE, "--secret=keys", *sets("archive.uri=bigtable://p/i/t")]
    objects = by_name(parsed(printed(start, *flags)))
    holders = {name for name, each in objects.items() if "'keys'" in repr(each)}
    assert holders == {"Job/chorus-learner", "Job/chorus-actor"}
    local = start("chorus", "k8s", "--image=i", *CARTPOLE, *sets("archive.uri=data"))
    local.refuses("Pods cannot see a local archive.uri")


@pytest.mark.parametrize(("flags", "name"), [([], "chorus-key"), (["--key_secret=team"], "team")])
def test_every_pod_mounts_the_key_from_a_secret_and_none_is_printed(start, flags, name):
    digits, text = key.load().hex(), printed(start, *CARTPOLE, "--variable_server", *flags)
    assert digits not in text and "kind: Secret" not in text
    assert f"kubectl create secret generic {name} " in text
    for job in (each for each in parsed(text) if each["kind"] == "Job"):
        template, role = job["spec"]["template"], container(job)["name"]
        secret = next(v["secret"] for v in template["spec"]["volumes"] if v["name"] == "key")
        assert (secret["secretName"], secret["defaultMode"]) == (name, 0o440)
        pinned = template["metadata"]["annotations"].get("karpenter.sh/do-not-disrupt")
        assert pinned == (None if role == "actor" else "true")


@pytest.mark.parametrize("setting", ["env.kwargs", "eval.env_kwargs"])
def test_a_config_with_arguments_travels_in_a_secret(start, setting):
    flags = [TOYS, "--env=Numbered-v0", "--name=run", *sets(f"{setting}.journal=hunter2")]
    text = printed(start, *flags)
    assert "hunter2" not in text and "onfigMap" not in text
    assert "hunter2" in files(by_name(parsed(text))["Secret/run-config"])["config.toml"]


@pytest.mark.parametrize(("secret", "source"), [(None, "chorus-key"), ("mine", "mine")])
def test_the_pods_that_make_the_environment_get_its_variables(secret, source):
    chosen = experiments.make("CartPole-v1", "dqn")
    kwargs = {"logins": [{"password": {"chorus.env": "CHORUS_ENV_PASSWORD"}}]}
    env = dataclasses.replace(chosen.config.env, kwargs=kwargs)
    chosen = dataclasses.replace(chosen, config=dataclasses.replace(chosen.config, env=env))
    run = plan.Plan(chosen, "run", "image", 1, plan.resources(chosen), secret=secret)
    reference = {"secretKeyRef": {"name": source, "key": "CHORUS_ENV_PASSWORD"}}
    entry = {"name": "CHORUS_ENV_PASSWORD", "valueFrom": reference}
    jobs = [container(each) for each in manifests.objects(run) if each["kind"] == "Job"]
    assert [job["name"] for job in jobs if entry in job["env"]] == ["server", "actor"]


def test_an_environment_that_prints_leaves_the_manifests_whole(tmp_path):
    (tmp_path / "envs").mkdir()
    (tmp_path / "envs" / "loud.py").write_text("import os\nprint('hello: [')\nos.system('echo {')")
    command = [BIN / "chorus", "k8s", "--image=i", *CARTPOLE, f"--imports={tmp_path}/envs/loud.py"]
    objects = by_name(parsed(subprocess.check_output(command, cwd=tmp_path, text=True)))
    assert "--imports=envs/loud.py" in container(objects["Job/chorus-actor"])["args"]
    config = tomllib.loads(objects["ConfigMap/chorus-config"]["data"]["config.toml"])
    assert config["stop"]["eval_return"] == 475


def test_different_names_stay_different():
    titles = ["my-run", "my run", "My-Run", "my_run", "", "7", "日本", "a" * 99, "a" * 100]
    names = set(map(plan.object_name, titles))
    assert len(names) == len(titles) and "my-run" in names and max(map(len, names)) <= 40


@pytest.mark.parametrize(
    ("flag", "advice"),
    [
        ("--image=two words", "--image must be like"),
        ("--num_actors=0", "num_actors"),
        ("--accelerator=gpus", "gpu|tpu"),
        ("--root_dir=runs/here", "Give gs:// or s3://"),
        ("--root_dir=http://host/run", "gs://BUCKET/PATH"),
        ("--resource=actors.memory=1Gi", "Did you mean actor.memory"),
        ("--resource=actor.memory=4", "like 4Gi"),
        ("--resource=actor.cpu=0", "like 2 or 500m"),
        ("--secret=My Keys", "lower-case"),
        ("--key_secret=", "lower-case"),
        ("--set=env.kwargs.text=\udcff", "UTF-8"),
        ("--name=\udcff", "UTF-8"),
        ("--cloud=aws", "eks|eks-auto"),
        ("--node_selector=a=b,c=d", "Repeat the flag"),
        ("--node_selector=actors:a=b", "Did you mean actor?"),
        ("--node_selector=kubernetes.io/arch=arm64", "only on x86-64"),
        ("--cloud=aks --accelerator=tpu", "Only GKE"),
        ("--cloud=gke --node_selector=cloud.google.com/gke-spot=true", "for the actors alone"),
    ],
)
def test_a_wrong_flag_is_refused_with_the_fix(refused, flag, advice):
    refused(["k8s", "--image=chorus", *CARTPOLE, *re.split(" (?=--)", flag)], advice)
