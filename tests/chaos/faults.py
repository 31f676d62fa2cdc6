"""The faults. Each returns only once it has been seen to happen."""

import signal
import time
from functools import partial

from tests.support.crashing_worker import COMMIT_STEPS, HANDLING, RESTORING
from tests.support.streams import FAILOVER_S, wait_until


def kill_at(step, game):
    game.replace(game.doom("SIGKILL", step))


def kill_anywhere(game):
    time.sleep(game.chance.uniform(0, 0.3))
    game.replace(game.chance.choice(game.workers))


def kill_while_restoring(game):
    doomed = game.start(f"SIGKILL {RESTORING}")
    assert doomed.wait(120) == -signal.SIGKILL
    game.workers.remove(doomed)


def freeze(game, steps=(HANDLING, *COMMIT_STEPS)):
    frozen = game.doom("SIGSTOP", game.chance.choice(steps))
    time.sleep(FAILOVER_S + 0.6)  # the broker looks for stale transactions twice a second
    game.await_progress()
    frozen.send_signal(signal.SIGCONT)


def join_or_leave(game):
    if len(game.workers) > 3:
        game.stop([game.chance.choice(game.workers)])
    else:
        members = game.member_count()
        game.start()
        wait_until(lambda: game.member_count() > min(members, 3), 120)


def kill_a_leader(game):
    suffix = game.chance.choice(["", ".state", ".predictions"])
    game.restart([game.cluster.leader(game.stream.topic + suffix)], while_down=True)


def kill_the_coordinator(game):
    game.restart([game.cluster.leader("__transaction_state")], while_down=True)


def kill_the_group_coordinator(game):
    game.restart([game.cluster.leader("__consumer_offsets")], while_down=True)


def restart_the_cluster(game):
    game.restart(game.cluster.kafka.nodes)
    game.await_progress()


def cut_connections(game):
    game.await_progress()
    game.cluster.relays.cut()


def abort_upstream(game):
    game.feeder.must_abort.set()
    wait_until(lambda: not game.feeder.must_abort.is_set(), 120)


def restore_from_compacted_state(game):
    wait_until(game.state_is_compacted, 120)
    game.replace(game.chance.choice(game.workers))


def expire_the_offsets(game):
    """Deleting an empty group is what the broker does when its offsets expire."""
    game.await_progress()  # or there may be no group yet
    game.stop(list(game.workers))
    wait_until(game.delete_group, 120)
    for _ in range(3):
        game.start()
    game.await_progress()


FAULTS = {
    **{f"kill -9 {step}": (9, partial(kill_at, step)) for step in COMMIT_STEPS},
    "kill -9 at any moment": (6, kill_anywhere),
    "kill -9 while restoring": (6, kill_while_restoring),
    "frozen past its timeouts": (9, freeze),
    "a worker joins or leaves": (10, join_or_leave),
    "a partition's leader killed": (2, kill_a_leader),
    "the transaction coordinator killed": (2, kill_the_coordinator),
    "the group coordinator killed": (1, kill_the_group_coordinator),
    "the whole cluster killed": (1, restart_the_cluster),
    "all connections cut": (13, cut_connections),
    "an upstream transaction aborted": (9, abort_upstream),
    "a restore from compacted state": (3, restore_from_compacted_state),
    "group offsets expired": (2, expire_the_offsets),
}
"""By name: how many in a hundred, and the fault."""


def plan(chance, count):
    hundred = [name for name, (share, _) in FAULTS.items() for _ in range(share)]
    return [name for _ in range(0, count, 100) for name in chance.sample(hundred, len(hundred))][
        :count
    ]
