"""One round: a new pipeline, three workers under load, some faults, and the checker."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

from kafka.errors import KafkaError

from tests.chaos.checker import ViolationError, check, check_for_doubles
from tests.chaos.faults import FAULTS
from tests.chaos.loads import PARTITIONS, Feeder
from tests.support.streams import Stream, wait_until

EAGER_COMPACTION = {
    "cleanup.policy": "compact",
    "segment.ms": 1000,
    "min.compaction.lag.ms": 2000,
    "min.cleanable.dirty.ratio": 0.01,
    "delete.retention.ms": 120_000,
}


class Game:
    def __init__(self, cluster, stream, load, chance, folder, sabotage):
        self.cluster, self.stream, self.chance = cluster, stream, chance
        self.workers, self.feeder = [], Feeder(stream, load, chance.random())
        self._flags, self._folder, self._sabotage = load.flags(stream.topic), folder, sabotage
        self._fates, self._group = {}, f"livefit.{stream.topic}"

    def start(self, fate="", *flags):
        file = self._folder / uuid.uuid4().hex
        variables = {"FATE": fate, "FATE_FILE": str(file), "SABOTAGE": self._sabotage}
        with (self._folder / "log").open("a") as log:
            worker = self.stream.start(
                *self._flags,
                *flags,
                "--client=bootstrap_timeout_ms=60000",  # it may start while the cluster is down
                module="tests.support.crashing_worker",
                brokers=self.cluster.relayed,
                env=os.environ | variables,
                cwd=Path(__file__).parents[2],
                stderr=log,
            )
        self._fates[worker] = file
        self.workers.append(worker)
        return worker

    def doom(self, how, step):
        """Returns a worker once it has met this fate."""
        worker = self.chance.choice(self.workers)
        self._fates[worker].write_text(f"{how} {step}")
        wait_until(lambda: self.check_workers(worker) and not self._fates[worker].exists(), 120)
        return worker

    def replace(self, worker):
        worker.kill()
        worker.wait()
        self.workers.remove(worker)
        self.start()

    def stop(self, workers):
        for worker in workers:
            worker.terminate()
        for worker in workers:
            assert worker.wait(120) in (0, -15)  # the latter before it has set its handler
            self.workers.remove(worker)

    def check_workers(self, doomed=None):
        ended = [w.returncode for w in self.workers if w is not doomed and w.poll() is not None]
        assert not ended, f"workers ended by themselves: {ended}"
        return True

    def await_progress(self):
        before = wait_until(self._committed, 60)
        wait_until(lambda: self.check_workers() and self._committed() > before, 60)

    def restart(self, nodes, while_down=False):
        """With `while_down`, work must go on before they are back."""
        for node in nodes:
            node.kill()
        if while_down:
            self.await_progress()
        for node in nodes:
            node.start()
        self.cluster.kafka.wait_until_started()
        self.stream.reconnect()
        wait_until(self.cluster.is_in_sync, 60)

    def state_is_compacted(self):
        first = self.stream.first_offset(".state", PARTITIONS - 1)
        return first is not None and first > 0

    def delete_group(self):
        return self.cluster.client.delete_group(self._group) == "OK"

    def member_count(self):
        return self.cluster.client.member_count(self._group)

    def finish(self):
        self.feeder.must_stop.set()
        self.feeder.join()
        self.check_workers()
        self.stop(list(self.workers))
        assert self.start("", "--until-end").wait(120) == 0

    def _committed(self):
        with contextlib.suppress(KafkaError):
            return sum(self.cluster.client.group_offsets(self._group).values())
        return 0


def play_round(cluster, load, faults, chance, sabotage=""):
    """`faults` are names, or functions. Returns the checker's counts."""
    with contextlib.ExitStack() as stack:
        stream = Stream(cluster.brokers, f"chaos-{uuid.uuid4().hex[:8]}")
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.callback(stream.close)
        for suffix in load.suffixes:
            stream.create(PARTITIONS, suffix)
        stream.create(PARTITIONS, ".state", EAGER_COMPACTION)
        game = Game(cluster, stream, load, chance, folder, sabotage)
        stack.callback(game.feeder.must_stop.set)
        game.feeder.start()
        for _ in range(3):
            game.start()
        try:
            for fault in faults:
                (FAULTS[fault][1] if fault in FAULTS else fault)(game)
            game.await_progress()
            game.finish()
            show = [sys.executable, "-m", "livefit_worker", "show", "--json", *stream.flags]
            counts = check(
                stream,
                load,
                json.loads(subprocess.run(show, capture_output=True, check=True).stdout),
            )
        except ViolationError:
            raise
        except BaseException:
            if sabotage:  # its workers may have stopped, on finding their state damaged
                game.stream.close()
                check_for_doubles(stream)
            print(f"after {fault!r}, the workers' log ends:", file=sys.stderr)
            print(*(folder / "log").read_text().splitlines()[-40:], sep="\n", file=sys.stderr)
            raise
        for suffix in (*load.suffixes, ".state", ".predictions", ".rejects", ".coefficients"):
            stream.delete(suffix)
        return counts | {"re-learnt": (folder / "log").read_text().count("learning again")}
