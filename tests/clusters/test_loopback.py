"""The default cluster cannot be reached from another machine."""

import psutil

from tests.clusters.rig import MANY, Gate, running, until
from tests.support import COMMAND


def test_every_process_listens_on_loopback_only(tmp_path):
    gate = Gate(tmp_path / "gate", allowed=0)
    words = ["run", gate.measures, *MANY, "cluster.workers=2", "-o", tmp_path / "a.zarr"]
    with running(*COMMAND, *words) as run:
        until(lambda: len(set(gate.calls())) == 2)
        driver = psutil.Process(run.pid)
        listening = {
            (process.pid, connection.laddr.ip)
            for process in [driver, *driver.children(recursive=True)]
            for connection in process.net_connections("inet")
            if connection.status in (psutil.CONN_LISTEN, psutil.CONN_NONE)
        }
        assert listening == {(pid, "127.0.0.1") for pid in [run.pid, *gate.calls()]}
        gate.allow()
        assert run.wait() == 0
