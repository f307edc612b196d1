"""A network's leader as any model's `Progress`, for the guide, the power prior and predictive checks."""

import numpy as np

from ..forgetting import Fixed
from ..svi.belief import Belief
from ..svi.progress import Last, Progress, Start
from ..svi.schedule import Schedule
from .likelihood import State
from .network import Network


def as_progress(network: Network) -> Progress:
    def start(state: State) -> Start:
        return Start({name: np.asarray(values[leader]) for name, values in state.items()})

    structure, leader = network.structure, network.record.leader
    normal = network.beliefs[[leader]].as_normal(structure.prior.precision)
    belief = Belief.at_prior(structure, "diagonal", Fixed())
    belief = belief._replace(members=belief.members._replace(state=normal))
    last = Last(network.fingerprint, start(network.before), None)
    return Progress(structure, belief, Schedule.at(normal, 0), None, start(network.state), last=last)
