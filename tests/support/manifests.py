import yaml


def printed(start, *flags, **options):
    """What `chorus k8s` prints."""
    return start("chorus", "k8s", "--image=chorus", *flags, **options).ends_with(0).output


def parsed(text):
    return list(yaml.safe_load_all(text))


def by_name(objects):
    return {f"{each['kind']}/{each['metadata']['name']}": each for each in objects}


def container(job):
    return job["spec"]["template"]["spec"]["containers"][0]
