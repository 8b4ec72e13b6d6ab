"""Writes requirements-tpu.lock: requirements.lock's versions, around the TPU's TensorFlow.

pip cannot resolve that wheel, which asks for a libtpu that is not published. So this resolves
ordinary TensorFlow of the same version, and then changes its name.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

_TENSORFLOW = "tensorflow==2.16.2"
_ADDED = ["dm-reverb-nightly==0.15.0.dev20240214", "tf-keras==2.16.0"]
_REPLACED = r"(tensorflow|tensorboard|keras|dm-reverb)==.*\n"


def main() -> None:
    files = {
        "added": "\n".join(_ADDED),
        "overrides": f"{_TENSORFLOW}\ndm-reverb; python_version < '0'",
        "kept": re.sub(f"(?m)^{_REPLACED}", "", Path("requirements.lock").read_text()),
    }
    with tempfile.TemporaryDirectory() as folder:
        added, overrides, kept = paths = [Path(folder, f"{name}.txt") for name in files]
        for path, text in zip(paths, files.values(), strict=True):
            path.write_text(text)
        command = [sys.executable, "-m", "uv", "pip", "compile", "--quiet", "setup.py", added]
        command += [
            "--extra=gcs",
            "--extra=s3",
            f"--overrides={overrides}",
            f"--constraints={kept}",
        ]
        pins = subprocess.check_output([*command, "--no-header", "--no-annotate"], text=True)
    tpu = _TENSORFLOW.replace("==", "-tpu==")
    Path("requirements-tpu.lock").write_text(pins.replace(_TENSORFLOW, tpu))


if __name__ == "__main__":
    main()
