"""All use of kafka-python's private parts.

Its public calls move one record at a time, at 26 µs each. Here it moves whole batches, and still
looks after groups, retries, sequence numbers and transactions.
"""

from livefit_worker.kafka.internals.asking import end_of_epoch, metadata_version
from livefit_worker.kafka.internals.consuming import (
    batch_consumer,
    committed_offsets,
    fetch,
    join_group,
    must_rejoin,
    note_poll,
    set_partition_fetch_bytes,
)
from livefit_worker.kafka.internals.producing import (
    Delivery,
    abort_transaction,
    commit_transaction,
    drop,
    new_producer,
    send_offsets,
)
from livefit_worker.kafka.internals.sockets import connection_failures, forget_roles

__all__ = [
    "Delivery",
    "abort_transaction",
    "batch_consumer",
    "commit_transaction",
    "committed_offsets",
    "connection_failures",
    "drop",
    "end_of_epoch",
    "fetch",
    "forget_roles",
    "join_group",
    "metadata_version",
    "must_rejoin",
    "new_producer",
    "note_poll",
    "send_offsets",
    "set_partition_fetch_bytes",
]
