"""The clusters that a run starts for itself: their settings, their key and their end."""

import logging
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import dask
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from distributed import Client, Scheduler, Security, SpecCluster, Worker
from distributed.utils import silence_logging_cmgr

from rmtsweep.clusters.executor import FROZEN_SECONDS
from rmtsweep.clusters.interrupts import shielded

CLOSE_SECONDS = 2.0
# A heartbeat takes the driver a millisecond, and serves only to show that a worker is not frozen.
HEARTBEAT_SECONDS = FROZEN_SECONDS / 12
# Dask always opens an HTTP port, which asks for no key, and on every interface unless it is told otherwise.
HTTP_ADDRESS = "127.0.0.1:0"

DASK_SETTINGS: dict[str, Any] = {
    # The driver finds the trial that kills a worker, and the worker that is frozen, and keeps within memory by itself.
    "distributed.scheduler.allowed-failures": 0,
    "distributed.scheduler.worker-ttl": None,
    # A daemonic process may start no other, as a pool in a user's function does.
    "distributed.worker.daemon": False,
    "distributed.worker.profile.enabled": False,
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.worker.memory.terminate": False,
    # Timers that serve a dashboard or shared results, and take a few percent of each core.
    "distributed.admin.tick.interval": "60s",
    "distributed.admin.tick.cycle": "60s",
    "distributed.admin.system-monitor.interval": "60s",
    "distributed.worker.memory.monitor-interval": "60s",
    "distributed.client.scheduler-info-interval": "60s",
    "distributed.scheduler.active-memory-manager.start": False,
    # The HTTP port serves nothing in the moment before it is closed.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.scheduler.preload": [__name__],
    "distributed.worker.preload": [__name__],
    # Before macOS 15, nothing else keeps Apple's BLAS to one thread.
    "distributed.nanny.pre-spawn-environ.VECLIB_MAXIMUM_THREADS": 1,
    # Dask's value has each of NumPy's temporaries mapped and zeroed afresh.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}


def dask_setup(server: Scheduler | Worker) -> None:
    """Close a server's HTTP port, stop the timers of limits that are not set, and ask for fewer heartbeats.

    Dask calls this as each server starts, since this module is among its preloads.
    """
    server.http_server.stop()
    for name in ("idle-timeout", "no-workers-timeout"):
        server.periodic_callbacks.pop(name, None)
    if isinstance(server, Scheduler):

        def heartbeat(**message: Any) -> dict[str, Any]:
            answer = server.heartbeat_worker(**message)
            return answer | {"heartbeat-interval": max(answer.get("heartbeat-interval", 0), HEARTBEAT_SECONDS)}

        server.handlers["heartbeat_worker"] = heartbeat


def connect(cluster: SpecCluster, *, direct_to_workers: bool = False) -> Client:
    """Return a client that reaches the scheduler in this process through a queue, and so encodes no message."""
    cluster.sync(cluster.scheduler.listen, "inproc://")
    address, loop = cluster.scheduler.listeners[-1].contact_address, cluster.loop
    return Client(address, loop, security=cluster.security, set_as_default=False, direct_to_workers=direct_to_workers)


def silenced() -> AbstractContextManager[None]:
    """Silence Dask, which logs pages for what the run reports in a line, and for connections that end with the run."""
    return silence_logging_cmgr(logging.CRITICAL)


@contextmanager
def configured(settings: dict[str, Any]) -> Iterator[None]:
    """Silence Dask and apply these settings for a while, and then take back what Dask has put in the environment."""
    with silenced(), dask.config.set(settings):
        spawning = dask.config.get("distributed.nanny.pre-spawn-environ")
        names = [*spawning, "PYTHONHASHSEED", "DASK_SCHEDULER_ADDRESS", "__DASK_PARENT_PID"]
        before = {name: os.environ.get(name) for name in names}
        try:
            yield
        finally:
            for name, value in before.items():
                if value is None:
                    os.environ.pop(name, None)
                elif name in os.environ:
                    # If it is gone, it was that of another thread's run, which has ended.
                    os.environ[name] = value


def close_soon(part: Client | SpecCluster) -> None:
    """Close a client or a cluster, without waiting long for a peer that does not answer."""
    with shielded(), suppress(Exception):
        part.close(timeout=CLOSE_SECONDS)


def new_key() -> Security:
    """Make a key that every process of the run holds, and that trusts no other.

    Dask's `Security.temporary` spends up to 0.25 s on an RSA key, which a node with a late clock refuses.
    """
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "rmtsweep")])
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(days=1),
        not_valid_after=now + timedelta(days=365),
    ).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    public = certificate.public_bytes(pem).decode()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()).decode()
    parts = {"cert": public, "key": private}
    roles = {f"tls_{role}_{part}": parts[part] for role in ("client", "scheduler", "worker") for part in parts}
    return Security(require_encryption=True, tls_ca_file=public, **roles)
