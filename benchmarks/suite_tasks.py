"""The suite's tasks, with the scores that others have published for them."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from benchmarks import harness

_OTHER_PYTHON = f"--env_python={harness.ROOT / '.venv-tasks'}"
_GAMES = f"--imports={harness.ROOT / 'benchmarks' / 'suite_games.py'}"
_FEW_SCORES = ("eval.interval_env_steps=10000",)  # Slow, long episodes would take half the CPU.
_LSTM = ("algorithm.name=ppo", "algorithm.lstm_size=64")
_FORTY_JOBS = ("--episodes=200", "--set=env.kwargs={fewest=40, most=40}")
_LEVELS = ("algorithm.name=ppo", "env.info_keys=length", "eval.env_kwargs.length=16")


class Task(NamedTuple):
    env: str
    steps: int
    published: Mapping[str, float] = {}
    kwargs: str = "{}"
    reward_unit: float = 1.0  # Scores are divided by it, to compare with the plain task's.
    flags: tuple[str, ...] = ()
    ppo_steps: int = 0  # The tasks that come in other units also run with `ppo`.
    has_classic: bool = True
    settings: tuple[str, ...] = ()  # Those that a user has to give.
    scoring: tuple[str, ...] = ("--episodes=50",)  # The flags of `chorus eval`.
    score: Callable[[dict[str, Any]], float] = lambda played: played["mean_return"]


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


def _from_package(package: str, env: str, steps: int, **more: Any) -> Task:
    flags = (_OTHER_PYTHON, f"--imports={package}")
    return Task(env, steps, flags=flags, has_classic=False, scoring=("--episodes=200",), **more)


def _board_game(name: str, steps: int, opponent: str, result: int, games: int, *more: str) -> Task:
    """Its score is the share of games with that `result`, half of them from each side."""
    return Task(
        f"pettingzoo:classic/{name}",
        steps,
        flags=(_GAMES,),
        has_classic=False,
        settings=more,
        scoring=(f"--env={opponent}", f"--episodes={games}"),
        score=lambda played: played["returns"].count(result) / games,
    )


def _applied(env: str, steps: int, *settings: str) -> Task:
    flags = (f"--imports={harness.ROOT / 'benchmarks' / 'applied_envs.py'}",)
    return Task(env, steps, flags=flags, has_classic=False, settings=settings)


def _example(file: str, env: str, steps: int, *settings: str) -> Task:
    task = _applied(env, steps, *settings)
    return task._replace(flags=(f"{task.flags[0]},{harness.ROOT / 'examples' / file}",))


def _limited(task: Task, key: str, limit: float, optimum: float) -> Task:
    """Its score is the best policy's share of the known optimum."""
    settings = (*task.settings, f"env.cost_key={key}", f"env.cost_limit={limit}")
    scoring = ("--episodes=1000", "--policy=best")
    return task._replace(settings=settings, reward_unit=optimum, scoring=scoring)


def _successes(played: dict[str, Any]) -> float:
    return played["info"]["is_success"]


_PENDULUM = Task("Pendulum-v1", 4000, ppo_steps=200_000)
_CARTPOLE = Task("CartPole-v1", 20_000, ppo_steps=100_000)
_PLAIN = [
    _mujoco("Hopper-v5", 2800, 1100),
    _mujoco("Walker2d-v5", 3600, 700),
    _mujoco("Ant-v5", 3000, 700),
    _mujoco("HalfCheetah-v5", 8600, 6200),
    _mujoco("Humanoid-v5", 3300, 600),
    _dm_control("cheetah-run", 802, 311),
    _dm_control("quadruped-run", 844, 129),
    Task("NoisyHopper-v0", 100_000, has_classic=False),
    Task("BipedalWalker-v3", 100_000, {"Zoo, 500k": 330}),
    Task("MountainCarContinuous-v0", 30_000, {"Zoo, 50k": 94.7}),
    _PENDULUM,
    Task("Inventory-v0", 20_000),
    Task("MountainCar-v0", 100_000, {"Zoo, 120k": -101}),
    Task("LunarLander-v3", 100_000, {"Zoo, 100k": 154}),
    Task("Acrobot-v1", 25_000, {"Zoo, 100k": -77}),
    Task("Taxi-v4", 25_000),
    Task("DoorKey-v0", 60_000, {"Zoo, 100k": 0.96}, flags=(_OTHER_PYTHON,)),
    _CARTPOLE,
]
TASKS = {task.env.removeprefix("dm_control:"): task for task in _PLAIN}
_KINDS = {
    "FetchReach": _from_package("gymnasium_robotics", "FetchReach-v4", 10_000, score=_successes),
    "parking": _from_package(
        "highway_env", "parking-v0", 100_000, score=_successes, settings=_FEW_SCORES
    ),
    **{
        name: _from_package("popgym", f"popgym-{name}-v0", 600_000, settings=_LSTM)
        for name in ("RepeatPreviousEasy", "PositionOnlyCartPoleEasy")
    },
    "InventoryWithFee": Task(
        "InventoryWithFee-v0", 300_000, has_classic=False, scoring=("--episodes=200",)
    ),
    "SwingUps": _applied("SwingUps-v0", 5_000_000, "algorithm.name=ppo", "actor.num_envs=1024"),
    "KnockedPendulum": _applied("KnockedPendulum-v0", 10_000)._replace(
        scoring=("--episodes=50", "--set=eval.max_episode_steps=1000")
    ),
    "Lock": _example("curriculum_env.py", "Lock-v0", 600_000, *_LEVELS),
    "Jobs": _example("set_env.py", "Jobs-v0", 150_000)._replace(scoring=_FORTY_JOBS),
    "PaddedJobs": _example("set_env.py", "PaddedJobs-v0", 150_000, "algorithm.name=ppo")._replace(
        scoring=_FORTY_JOBS
    ),
    "GoToDoor": _from_package("minigrid", "MiniGrid-GoToDoor-5x5-v0", 80_000),
    "speaker_listener": _from_package("mpe2", "pettingzoo:mpe/simple_speaker_listener-v4", 300_000),
    "Sailing": _limited(_example("cost_env.py", "Sailing-v0", 20_000), "litres", 5, 10.408),
    "Offers": _limited(_applied("Offers-v0", 50_000), "capital", 10_000, 0.00875),
    "Boiler": _limited(_applied("Boiler-v0", 200_000, "algorithm.name=ppo"), "wear", 0.005, 54_529),
    "NoisySensors": _example("critic_env.py", "NoisySensors-v0", 15_000, "env.critic_keys=truth"),
    "NoisySensorsAlone": _example("critic_env.py", "SensorsAlone-v0", 15_000),
    "PendulumWithoutVelocity": _applied(
        "PendulumWithoutVelocity-v0", 10_000, "algorithm.lstm_size=64"
    )._replace(ppo_steps=100_000),
    "simple_spread": _from_package("mpe2", "pettingzoo:mpe/simple_spread-v4", 2_000_000),
    "tictactoe": _board_game("tictactoe-v3", 600_000, "PerfectTicTacToe-v0", -1, 2000),
    "connect_four": _board_game(
        "connect_four-v3", 4_000_000, "WatchfulConnectFour-v0", 1, 1000, "stop.seconds=1200"
    ),
}
TASKS |= _KINDS | _in_other_units(_PENDULUM) | _in_other_units(_CARTPOLE)
