"""Quix Streams and river, exactly once: BROKERS INPUT OUTPUT RECORDS.

The models stay in a dictionary. That is its fastest form, though a crash would lose them.
"""

import sys
import tempfile
from collections import defaultdict

from quixstreams import Application

from benchmarks.peers.river_loops import predict_learn, river_model

brokers, topic, output, records = sys.argv[1:]
with tempfile.TemporaryDirectory() as folder:
    app = Application(
        brokers,
        consumer_group=output,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=1,
        consumer_extra_config={"fetch.queue.backoff.ms": 10},
        producer_extra_config={"linger.ms": 50},
        state_dir=folder,
        loglevel="ERROR",
    )
    models = defaultdict(river_model)
    rows = app.dataframe(app.topic(topic))
    rows.apply(lambda row: predict_learn(models, row)).to_topic(app.topic(output))
    app.run(count=int(records), collect=False)
