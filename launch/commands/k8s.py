"""Prints a run's Kubernetes manifests.

Usage: chorus k8s (--preset=NAME | --config=FILE | --env=ID) --image=IMAGE --num_actors=N

Pipe them to `kubectl apply -f -`. The environment must be installed here too, to be measured.
"""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from absl import flags

from common.assembly import command_line, resolving, sizing
from common.base import uris
from common.base.errors import UsageError
from common.process import logs
from launch.kubernetes import accelerators, manifests, placement, plan, yaml_text

_MOST_ACTORS = 100_000  # Of an indexed Job.
_LARGEST_CONFIG = 200_000  # kubectl keeps a copy in an annotation, and those take 256 KiB.
_NO_CLOUD = (  # A comment, so that the manifests stay whole where both outputs go to one file.
    "# Without --cloud, the server may land on a spot node, and lose replay when that is taken "
    "back."
)


def run(arguments: Sequence[str]) -> None:
    f = _flags().parse(arguments)
    _check(f)
    with logs.results_only() as output:
        output.write(_manifests(f))
    if not (f.cloud or f.reader):
        print(_NO_CLOUD, file=sys.stderr)


def _manifests(f: flags.FlagValues) -> str:
    root_dir = uris.check_bucket(f.root_dir, "root_dir") if f.root_dir else None
    given, node_labels = command_line.given(f), placement.selectors(f.node_selector)
    chosen = resolving.resolve(given, command_line.load_code(f), f.deadline_seconds)
    config = chosen.config
    for name, uri in {"archive": config.archive.uri, "dataset": config.dataset.uri}.items():
        if uri is not None and not uris.is_uri(uri):
            raise UsageError(
                f"Pods cannot see a local {name}.uri. Give s3://, gs:// or bigtable://."
            )
    default_name = re.sub(
        "[^a-z0-9]+", "-", f"{config.env.id or 'offline'}-{config.algorithm.name}".lower()
    )
    default_name += f"-{config.seed}" if config.seed else ""
    planned = plan.Plan(
        chosen,
        f.name or default_name,
        f.image,
        sizing.actors_needed(chosen, f.num_actors),
        plan.resources(chosen, f.resource),
        imports=[_in_image(name.strip()) for name in f.imports if name.strip()],
        env_python=f.env_python,
        allow_changed_imports=f.allow_changed_imports,
        root_dir=root_dir,
        variable_server=f.variable_server,
        service_account=f.service_account,
        secret=f.secret,
        key_secret=f.key_secret,
        defaults=plan.changeable_defaults(config, given.user_data),
        learner_image=f.learner_image,
        cloud=f.cloud,
        node_labels=node_labels,
    )
    if len(ascii(manifests.config_object(planned)["data"])) > _LARGEST_CONFIG:
        raise UsageError(
            "The config is too large for a ConfigMap or a Secret. Put its data in the image."
        )
    key = f"learner.{f.accelerator}s"
    if f.accelerator and config.algorithm.batch_size % (devices := int(planned.resources[key])):
        raise UsageError(f"Make algorithm.batch_size a multiple of {key} ({devices}).")
    objects = [manifests.reader(planned)] if f.reader else manifests.objects(planned)
    if f.accelerator and not f.reader:
        accelerators.apply(objects, planned, f.accelerator)
    note = "# Build the learner's image with --build-arg ACCELERATOR=tpu and LIBTPU_SHA256.\n"
    needs = "" if f.reader else _secrets_note(planned)
    return needs + note * (f.accelerator == "tpu") + yaml_text.dump(objects)


def _secrets_note(planned: plan.Plan) -> str:
    note = (
        "# The pods wait for a Secret with the key. If the namespace has none yet, make it:\n"
        f"#   openssl rand -hex 32 | kubectl create secret generic {planned.key_secret} "
        "--from-file=key=/dev/stdin\n"
    )
    if planned.variables:
        names, secret = ", ".join(planned.variables), planned.secret or planned.key_secret
        note += f"# They also take {names} from the Secret {secret}.\n"
    return note


def _flags() -> command_line.Flags:
    defined = command_line.Flags(__doc__)
    defined.add_experiment()
    defined.add(flags.DEFINE_string, "image", None, "Built from the Dockerfile.", required=True)
    doc = "Another image for the learner alone, such as one that is built for its accelerator."
    defined.add(flags.DEFINE_string, "learner_image", None, doc)
    bounds = {"lower_bound": 1, "upper_bound": _MOST_ACTORS}
    defined.add(flags.DEFINE_integer, "num_actors", 1, "Actor pods.", **bounds)
    doc = "What the learner trains on; by default, the CPU."
    defined.add(flags.DEFINE_enum, "accelerator", None, doc, enum_values=accelerators.NAMES)
    doc = "The kind of cluster. It keeps the server off spot nodes, and steers actors to them."
    defined.add(flags.DEFINE_enum, "cloud", None, doc, enum_values=list(placement.SPOT_LABELS))
    doc = "[ROLE:]KEY=VALUE, a label that the nodes of that role, or of all, must have. Repeatable."
    defined.add(flags.DEFINE_multi_string, "node_selector", [], doc)
    doc = "Begins each object's name; by default, the environment, algorithm and seed."
    defined.add(flags.DEFINE_string, "name", None, doc)
    defined.add_root_dir("gs:// or s3://, in place of the learner's volume.", required=False)
    defined.add(
        flags.DEFINE_string, "service_account", None, "For the pods that use a bucket or a table."
    )
    doc = "A Secret of those pods' environment, and of the CHORUS_ENV_ variables of env.kwargs."
    defined.add(flags.DEFINE_string, "secret", None, doc)
    doc = "The Secret whose entry `key` is the key. Without --secret, it has those variables too."
    defined.add(flags.DEFINE_string, "key_secret", plan.KEY_SECRET, doc)
    defined.add(flags.DEFINE_bool, "variable_server", False, "Give the weights their own server.")
    doc = "ROLE.KIND=QUANTITY, like actor.memory=4Gi or learner.gpus=2. Repeatable."
    defined.add(flags.DEFINE_multi_string, "resource", [], doc)
    doc = "Print only a pod that mounts the learner's volume, to copy the policy from."
    defined.add(flags.DEFINE_bool, "reader", False, doc)
    defined.add_imports()
    defined.add_deadline()
    return defined


def _check(f: flags.FlagValues) -> None:
    for flag in ("image", "learner_image"):
        name = f[flag].value
        if name is not None and not re.fullmatch(r"\w[\w.:/@-]*", name, re.ASCII):
            raise UsageError(f"--{flag} must be like registry.example/chorus:1, not {name!r}.")
    for flag in ("service_account", "secret", "key_secret"):
        name = f[flag].value
        if name is not None and not re.fullmatch(r"[a-z0-9]([a-z0-9.-]{,251}[a-z0-9])?", name):
            raise UsageError(f"--{flag} takes lower-case letters, digits, - and ., not {name!r}.")
    if f.root_dir and not uris.is_uri(f.root_dir):
        raise UsageError(
            "Pods cannot see a local --root_dir. Give gs:// or s3://, or leave it out for a volume."
        )
    if f.accelerator == "tpu" and not (f.cloud or "gke").startswith("gke"):
        raise UsageError(f"Only GKE has TPUs. With --cloud={f.cloud}, give --accelerator=gpu.")
    if f.root_dir and f.reader:
        raise UsageError(f"There is no volume to read: the policies are in {f.root_dir}.")


def _in_image(name: str) -> str:
    """The image's working folder stands for this one. A file from elsewhere lies directly in it."""
    if not name.endswith(".py") and "/" not in name:
        return name
    path = Path(os.path.abspath(Path(name).expanduser()))
    here = Path.cwd()
    return str(path.relative_to(here)) if path.is_relative_to(here) else path.name
