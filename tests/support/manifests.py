import base64
import re

import yaml


def printed(start, *flags, **options):
    """What `chorus k8s` prints."""
    output = start("chorus", "k8s", "--image=chorus", *flags, **options).ends_with(0).output
    return re.sub(r"(?m)^.* Waiting for .* so far\)\.\n", "", output)  # On a slow machine.


def parsed(text):
    return list(yaml.safe_load_all(text))


def by_name(objects):
    return {f"{each['kind']}/{each['metadata']['name']}": each for each in objects}


def files(secret):
    return {name: base64.b64decode(text).decode() for name, text in secret["data"].items()}


def container(job):
    return job["spec"]["template"]["spec"]["containers"][0]
