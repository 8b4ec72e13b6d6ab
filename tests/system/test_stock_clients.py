import signal

import pytest

from tests.support.processes import ENDLESS, ROOT, rows, sets, until

EXAMPLE = "import runpy, sys; runpy.run_path(sys.argv.pop(1), run_name='__main__')"


@pytest.mark.parametrize(
    ("env", "n_step", "shape"), [("CartPole-v1", 3, "(32, 4, 4)"), ("Pendulum-v1", 1, "(32, 2, 3)")]
)
def test_stock_clients_feed_and_sample_a_chorus_run(cluster, start, env, n_step, shape):
    def example(name, *flags):
        return start(
            "python", EXAMPLE, ROOT / "examples" / f"stock_{name}.py", cluster.flag, *flags
        )

    stock = [*sets("replay.sequences_per_item=1", f"algorithm.n_step={n_step}"), *ENDLESS]
    stock.append("--allow_anyone")
    server, learner, folder = (
        cluster.server(*stock, env=env),
        cluster.learner(),
        cluster.learner_dir,
    )
    # The rate limiter makes the collector wait until the learner has trained.
    collector = example("collector", f"--root_dir={folder}", f"--env={env}", "--steps=1000")
    assert int(collector.ends_with(0).output.split("from update ")[1].split(".")[0]) > 0
    last = until(lambda: next((row for row in rows(folder)[-1:] if row["env_steps"] >= 990), None))
    assert last["env_steps"] < 1120  # Padding adds one sequence an episode.
    learner.kill()
    server.send(signal.SIGTERM)
    server.wait()
    cluster.server(*stock, "--samples_per_insert=0", env=env).says("Serving")
    example("sampler").ends_with(0, shape)
