"""The Dockerfile's own install step, with a local file for libtpu and no pip."""

import hashlib
import re
import subprocess

import pytest

from tests.support.processes import BIN, ROOT


@pytest.mark.parametrize(
    ("checksum", "complaint"),
    [
        ("", "Give --build-arg LIBTPU_SHA256"),
        (hashlib.sha256(b"another").hexdigest(), "FAILED"),
        (hashlib.sha256(b"libtpu").hexdigest(), None),
    ],
)
def test_the_tpu_image_takes_only_the_libtpu_whose_checksum_it_is_given(
    tmp_path, checksum, complaint
):
    step = re.search(r"(?s)RUN (cp requirements.lock.*?esac)", (ROOT / "Dockerfile").read_text())[1]
    for name in ("requirements.lock", "requirements-tpu.lock", "download"):
        (tmp_path / name).write_text("libtpu")
    script = "pip() { :; }; " + step.replace("/lib/libtpu.so", "libtpu.so")
    arguments = {"LIBTPU": (tmp_path / "download").as_uri(), "LIBTPU_SHA256": checksum}
    env = {"PATH": f"{BIN}:/usr/bin:/bin", "ACCELERATOR": "tpu", **arguments}
    done = subprocess.run(["sh", "-c", script], cwd=tmp_path, env=env, capture_output=True)
    assert bool(done.returncode) == bool(complaint)
    assert (complaint or "OK") in (done.stdout + done.stderr).decode()
