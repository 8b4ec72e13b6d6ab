"""Categorical DQN (Bellemare et al., 2017): Q-learning on the distribution of returns.

The loss is written here because TF-Agents' ignores sample weights and gives no priorities.
"""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

from common import algorithms
from common.algorithms import _q_learning as q_learning
from common.base.errors import UsageError
from common.settings import setting
from common.spaces import Discrete, Spaces

if TYPE_CHECKING:
    import tensorflow as tf

    from common.models.policies import Policies


@dataclasses.dataclass(frozen=True)
class Settings(q_learning.QSettings):
    atoms: int = setting(
        51, "How many points the distribution of returns has.", at_least=2, at_most=1024, fixed=True
    )
    min_return: float = setting(
        -100.0,
        "The lowest discounted return that the distribution covers, after `reward_scale`.",
        fixed=True,
    )
    max_return: float = setting(100.0, "The highest discounted return that it covers.", fixed=True)

    def __post_init__(self) -> None:
        if self.min_return >= self.max_return:
            raise UsageError(
                f"algorithm.min_return ({self.min_return}) must be below algorithm.max_return "
                f"({self.max_return})."
            )

    def support(self) -> tf.Tensor:
        from common.models import categorical

        return categorical.support(self.min_return, self.max_return, self.atoms)


def make_network(
    settings: Settings, spaces: Spaces, seed: int, name: str, normalizer: Any = None
) -> Any:
    return q_learning.make_network(settings, spaces, seed, name, normalizer, (settings.atoms,))


def make_policies(settings: Settings, spaces: Spaces, seed: int) -> Policies:
    return q_learning.categorical_policies(settings, spaces, seed, settings.atoms, settings.support)


def make_agent(
    settings: Settings, spaces: Spaces, policies: Policies, training: algorithms.Training
) -> algorithms.Agent:
    import tensorflow as tf
    from tf_agents.trajectories import Transition

    from common.models import categorical

    online = policies.network
    target = make_network(settings, spaces, training.seed, "target_q", policies.normalizer)

    def loss(transition: Transition) -> tuple[tf.Tensor, tf.Tensor]:
        before, taken, after = transition
        z, logits_t = settings.support(), target(after.observation)[0]
        chooser = online(after.observation)[0] if settings.double else logits_t
        a_t = q_learning.best_action(spaces, categorical.mean(chooser, z), after.observation)
        r_t, discount_t = settings.reward_scale * after.reward, settings.gamma * after.discount
        wanted = categorical.project(
            r_t[:, None] + discount_t[:, None] * z,
            tf.nn.softmax(categorical.of_action(logits_t, a_t)),
            z,
        )
        logits_tm1 = categorical.of_action(
            online(before.observation, training=True)[0], taken.action
        )
        return categorical.loss(wanted, logits_tm1)

    return q_learning.descend(loss, "kl", settings, online, target, training)


ALGORITHM = algorithms.Algorithm(
    name="c51",
    settings=Settings,
    action_spaces=(Discrete,),
    make_policies=make_policies,
    make_agent=make_agent,
    defaults=q_learning.DEFAULTS,
    slow_defaults=q_learning.SLOW_DEFAULTS,
    image_defaults={"algorithm": {"min_return": -10.0, "max_return": 10.0}},
    gives_errors=True,
)
