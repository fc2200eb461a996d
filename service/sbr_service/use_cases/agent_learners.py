"""This process's cache of agents' learners, which take time proportional to their size to build."""

import threading
from collections import OrderedDict

from sbr_core.agents.definition import decode_learner
from sbr_core.algorithms.sampled.stepping import SteppedLearner
from sbr_core.errors import SbrError
from sbr_core.execution.serialization import deserialize_tree
from sbr_service.service import Service
from sbr_worker.store import Conflict

MAX_CACHED_LEARNERS = 1000
MAX_CACHED_ROW_BYTES = 256 << 20

_learners: OrderedDict[str, SteppedLearner] = OrderedDict()
_lock = threading.Lock()


def load_learner(service: Service, agent_id: str, digest: str) -> SteppedLearner:
    """Return the learner of the agent `agent_id`. Agents with the same `digest` share one."""
    with _lock:
        if digest in _learners:
            _learners.move_to_end(digest)
            return _learners[digest]
    tree = deserialize_tree(service.store.agents.get_learner(agent_id))
    try:
        learner = decode_learner(tree)
    except SbrError as error:
        raise Conflict(f"this server cannot run the agent's algorithm: {error}") from None
    cache_learner(digest, learner)
    return learner


def cache_learner(digest: str, learner: SteppedLearner) -> None:
    """Cache `learner` under `digest`, and evict the least recently used ones above the limits."""
    with _lock:
        _learners[digest] = learner
        _learners.move_to_end(digest)
        while len(_learners) > MAX_CACHED_LEARNERS or (
            len(_learners) > 1
            and sum(item.initial_rows.nbytes for item in _learners.values()) > MAX_CACHED_ROW_BYTES
        ):
            _learners.popitem(last=False)
