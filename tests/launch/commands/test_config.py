import re
import tomllib

from common.storage.run_folder import RunFolder
from tests.support.manifests import by_name, parsed, printed
from tests.support.processes import sets

EXPERIMENT = ["--env=CartPole-v1", *sets("stop.train_steps=1", "env.slow=false", "eval.episodes=0")]
EXPERIMENT += sets("algorithm.loss=huber", "algorithm.hidden_sizes=[8]", "learner.xla=false")


def test_it_prints_what_check_train_and_k8s_get(start, tmp_path):
    output = start("chorus", "config", *EXPERIMENT).ends_with(0).output
    assert "classic recipe, because normalized has no algorithm.loss" in output
    text = output[output.index("# Each comment") :]
    assert re.search(r'(?m)^loss = "huber" +# user\n', text)
    assert re.search(r'(?m)^recipe = "classic" +# task\n', text)
    config = tomllib.loads(text)

    used = f"dqn (classic), {config['actor']['num_envs']} environments"
    start("chorus", "check", *EXPERIMENT, "--seconds=0.1").ends_with(0, used)
    manifests = printed(start, *EXPERIMENT, "--name=a")
    manifests = re.sub(r"(?m)^.*The run has the classic recipe.*\n", "", manifests)
    shipped = by_name(parsed(manifests))["ConfigMap/a-config"]["data"]["config.toml"]
    start("chorus", "train", *EXPERIMENT, "--root_dir=run").ends_with(0)
    stored = RunFolder(tmp_path / "run").config.read_text()
    assert tomllib.loads(shipped) == tomllib.loads(stored) == config
