"""The words in which the engine hands its state to whatever stores it."""

Key = str | None
"""The name of a model. It is None where there is only one."""

HEAD = -1
"""The part that every shard has. A window's pages count up from 0, and other learners' down."""
UNPLACED = -1
"""The partition of a loaded shard that goes to whichever partition first brings its key."""
STAND_IN = -3
"""The partition of shards that hold other workers' rows for a while, and are never stored."""

Parts = dict[tuple[Key, int], bytes]
Changes = dict[tuple[Key, int], bytes | None]
"""None stands for a part that is gone."""
