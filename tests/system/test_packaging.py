import shutil
import subprocess
import sys
import sysconfig

import pytest

from tests.support.processes import CHEAP, ROOT, sets, summary


def run(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_chorus_works_outside_the_checkout(start, tmp_path, source):
    if source == "git" and not shutil.which("git"):
        pytest.skip("git is not installed")
    copy, venv, work = tmp_path / "source", tmp_path / "venv", tmp_path / "work"
    shutil.copytree(
        ROOT, copy, ignore=shutil.ignore_patterns(".*", "runs", "build", "dist", "*.egg-info")
    )
    if source == "wheel":
        run(
            sys.executable,
            "-m",
            "build",
            "--wheel",
            "--no-isolation",
            "--skip-dependency-check",
            cwd=copy,
        )
        requirement = next((copy / "dist").glob("chorus_rl-*.whl"))
    else:
        git = [
            "git",
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.invalid",
            "-c",
            "commit.gpgsign=false",
        ]
        for words in (["init"], ["add", "."], ["commit", "-m", "Test"]):
            run(*git, *words, cwd=copy)
        requirement = f"git+file://{copy}"
    # The new environment borrows this one's dependencies, but not its editable Chorus.
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    (venv / "lib/python3.11/site-packages/dependencies.pth").write_text(
        sysconfig.get_path("purelib")
    )
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"]
    run(venv / "bin/python", "-m", "pip", "install", *options, requirement)
    shutil.rmtree(copy)
    work.mkdir()
    assert str(venv) in run(
        venv / "bin/python", "-c", "import common; print(common.__file__)", cwd=work
    )
    for name in ("common", "launch", "actor"):
        (work / f"{name}.py").write_text("raise SystemExit('shadowed')")
    assert "cartpole_dqn" in run(venv / "bin/chorus", "presets", cwd=work)
    if source == "git":
        return  # pip has built the same wheel from it.
    command = [venv / "bin/chorus", "train", "--preset=cartpole_dqn", "--root_dir=run"]
    start(*command, *CHEAP, *sets("stop.train_steps=50"), cwd=work).ends_with(0)
    assert summary(work / "run")["train_steps"] == 50


@pytest.mark.parametrize(
    ("lie", "advice"),
    [
        ("python_version = lambda: '3.12.1'", "needs Python 3.11"),
        ("machine = lambda: 'arm64'", "x86-64"),
    ],
)
def test_the_wrong_python_or_platform_is_told_what_to_install(lie, advice):
    check = ROOT / ".ci" / "check_platform.py"
    script = f"import platform; platform.{lie}; exec(open({str(check)!r}).read())"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 1 and advice in done.stderr and "Install" in done.stderr
