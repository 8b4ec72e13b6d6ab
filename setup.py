"""Package metadata and commands. BUILD.md gives the reason for each pin."""

from pathlib import Path

from setuptools import find_packages, setup

PACKAGES = ["actor", "chorus", "common", "launch", "learner", "replay_server"]

setup(
    name="chorus-rl",
    version="0.1.0",
    description="Distributed reinforcement learning on Reverb and TF-Agents",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires="==3.11.*",
    packages=find_packages(include=PACKAGES + [f"{name}.*" for name in PACKAGES]),
    package_data={"common": ["presets/*.toml"]},
    install_requires=[
        "absl-py>=2.0",
        "cloudpickle",
        "cryptography>=42",
        "dm-reverb==0.14.0",
        "fsspec>=2024.6",
        "google-crc32c>=1.5",
        "gym==0.23.0",
        "gymnasium>=1.1,<2",
        "matplotlib>=3.7",
        "msgspec>=0.18",
        "numpy>=1.26,<2",
        "packaging",
        "pillow",
        "prometheus-client>=0.20",
        "psutil>=5.9",
        "pyyaml>=6",
        "rich>=13",
        "scipy>=1.15",
        "setproctitle>=1.3",
        "setuptools<81",
        "tensorflow==2.15.1",
        "tf-agents==0.19.0",
        "threadpoolctl>=3.1",
        "tomli-w>=1.0",
    ],
    extras_require={
        "atari": ["ale-py>=0.11", "opencv-python-headless>=4.8"],
        "atari-py": ["atari-py==0.2.9", "opencv-python-headless>=4.8"],
        "bigtable": ["google-cloud-bigtable>=2.28"],
        "box2d": ["box2d>=2.3.10"],
        "bsuite": ["bsuite>=0.3.5"],
        "classic-control": ["pygame"],
        "dm-control": ["dm-control"],
        # Before 14.0.1, pyarrow would unpickle what a file holds.
        "minari": ["minari[arrow,hdf5,hf]>=0.5", "pyarrow>=14.0.1,<21"],
        "mujoco": ["gymnasium[mujoco]"],
        "onnx": ["tf2onnx>=1.17", "onnx<1.18", "onnxruntime>=1.18"],
        "pettingzoo": ["pettingzoo>=1.25"],
        "procgen": ["envpool>=1"],
        "search": ["optuna>=4"],
        "video": ["imageio-ffmpeg"],
        "gcs": ["gcsfs>=2024.6"],
        "s3": ["s3fs>=2024.6"],
        "dev": [
            "build",
            "import-linter",
            "ipykernel",
            "mypy",
            "pytest",
            "pytest-xdist",
            "ruff",
            "types-pyyaml",
            "uv",
        ],
    },
    entry_points={
        "console_scripts": [
            "chorus = chorus.programs:launch",
            "chorus-actor = chorus.programs:actor",
            "chorus-learner = chorus.programs:learner",
            "chorus-replay-server = chorus.programs:replay_server",
        ],
    },
    classifiers=[
        "Operating System :: POSIX :: Linux",
        "Programming Language :: Python :: 3.11",
        "Topic :: Scientific/Engineering :: Artificial Intelligence",
    ],
)
