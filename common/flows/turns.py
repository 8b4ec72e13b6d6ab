"""Several agents: their turns are sorted into an episode for each agent."""

from __future__ import annotations

import dataclasses

from common.config.experiment import Experiment
from common.flows.flow import ActorSide, Flow, Writer


def apply(flow: Flow, experiment: Experiment) -> Flow:
    inner = flow.writer
    assert inner is not None

    def writer(actor: ActorSide) -> Writer:
        from common.flows.parts.turn_writer import TurnWriter

        return TurnWriter(inner(actor), experiment)

    scored = "An episode's return is the mean of theirs (env.competitive=false)."
    if experiment.config.env.competitive:
        scored = "They compete, so it is scored against a fixed opponent (env.competitive=true)."
    agents = experiment.spaces.agents
    assert agents is not None
    policies = (
        f"are {agents.group_count} groups, each with a policy"
        if agents.groups
        else "share one policy"
    )
    remark = f"The {len(agents.names)} agents {policies}. {scored}"
    return dataclasses.replace(flow, writer=writer, remark=remark)
