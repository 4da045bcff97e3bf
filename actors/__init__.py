"""A small actor runtime for Trio.

An `Actor` owns some state and handles its messages a batch at a time. Others hold its `Ref`, which
outlives crashes. A `Supervisor` runs children and restarts those that fail. `Keyed` is a family of actors,
one per key, that start on demand and stop when idle.
"""

from actors._actor import Actor, run_actor
from actors._keyed import Keyed
from actors._ref import Ref
from actors._reply import ActorDied, Reply
from actors._supervisor import Escalated, Supervisor
from actors._timers import Timers

__all__ = ["Actor", "ActorDied", "Escalated", "Keyed", "Ref", "Reply", "Supervisor", "Timers", "run_actor"]
