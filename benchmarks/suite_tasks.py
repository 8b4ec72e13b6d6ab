"""The suite's tasks, with the scores that others have published for them."""

from collections.abc import Mapping
from typing import NamedTuple

from benchmarks import harness


class Task(NamedTuple):
    env: str
    steps: int
    published: Mapping[str, float] = {}
    kwargs: str = "{}"
    reward_unit: float = 1.0  # Scores are divided by it, to compare with the plain task's.
    flags: tuple[str, ...] = ()
    ppo_steps: int = 0  # The tasks that come in other units also run with `ppo`.


def _in_other_units(plain: Task) -> dict[str, Task]:
    return {
        f"{plain.env}-times-{unit:g}": plain._replace(
            env="OtherUnits-v0", kwargs=f'{{base="{plain.env}", reward={unit}}}', reward_unit=unit
        )
        for unit in (0.001, 1000.0)
    }


def _mujoco(env: str, xqc: float, sac: float) -> Task:
    return Task(env, 100_000, {"XQC": xqc, "SAC": sac})


def _dm_control(name: str, simba: float, sac: float) -> Task:
    return Task(f"dm_control:{name}", 100_000, {"SimbaV2": simba, "SAC": sac}, "{action_repeat=2}")


_PENDULUM = Task("Pendulum-v1", 4000, ppo_steps=200_000)
_CARTPOLE = Task("CartPole-v1", 20_000, ppo_steps=100_000)
_MINIGRID = f"--env_python={harness.ROOT / '.venv-minigrid' / 'bin' / 'python'}"
_PLAIN = [
    _mujoco("Hopper-v5", 2800, 1100),
    _mujoco("Walker2d-v5", 3600, 700),
    _mujoco("Ant-v5", 3000, 700),
    _mujoco("HalfCheetah-v5", 8600, 6200),
    _mujoco("Humanoid-v5", 3300, 600),
    _dm_control("cheetah-run", 802, 311),
    _dm_control("quadruped-run", 844, 129),
    Task("BipedalWalker-v3", 100_000, {"Zoo, 500k": 330}),
    Task("MountainCarContinuous-v0", 30_000, {"Zoo, 50k": 94.7}),
    _PENDULUM,
    Task("Inventory-v0", 20_000),
    Task("MountainCar-v0", 100_000, {"Zoo, 120k": -101}),
    Task("LunarLander-v3", 100_000, {"Zoo, 100k": 154}),
    Task("Acrobot-v1", 25_000, {"Zoo, 100k": -77}),
    Task("Taxi-v4", 25_000),
    Task("DoorKey-v0", 60_000, {"Zoo, 100k": 0.96}, flags=(_MINIGRID,)),
    _CARTPOLE,
]
TASKS = {task.env.removeprefix("dm_control:"): task for task in _PLAIN}
TASKS |= _in_other_units(_PENDULUM) | _in_other_units(_CARTPOLE)
