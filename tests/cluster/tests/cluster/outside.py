"""Checks on a running test cluster, by clients that share no code with it.

Usage: outside.py ZOOKEEPER CREDENTIALS CHECK [ARGUMENT...]
"""

import json
import re
import socket
import ssl
import sys
import time
from pathlib import Path

from kazoo.client import KazooClient
from kazoo.exceptions import NoAuthError
from kazoo.security import OPEN_ACL_UNSAFE

TLS_ALERT = b"\x15"
ZOOKEEPER, CREDENTIALS, CHECK, *ARGUMENTS = sys.argv[1:]


def connect(login=None):
    auth = [("digest", f"{login['user']}:{login['password']}")] if login else None
    client = KazooClient(f"{ZOOKEEPER}/squall", auth_data=auth)
    client.start()
    return client


def connect_as(role):
    return connect(json.loads(Path(CREDENTIALS, f"{role}.json").read_text())["login"])


def read(client, path):
    document = json.loads(client.get(path)[0])
    assert document["version"] == 1, path
    return document


def is_recent(seconds):
    return abs(time.time() - seconds) < 300


def is_refused(action, *arguments):
    try:
        action(*arguments)
    except NoAuthError:
        return True
    return False


def five_paths(*pids):
    client = connect_as("nimbus")
    [topology] = client.get_children("storms")
    assert re.fullmatch(r"numbers-1-\d+", topology)

    storm = read(client, f"storms/{topology}")
    assert (storm["name"], storm["status"], storm["workers"]) == ("numbers", {"state": "ACTIVE"}, 2)
    assert {it["name"]: it["tasks"] for it in storm["parallelism"]} == {
        "source": 1,
        "the relay": 2,
        "sink": 2,
    }
    assert is_recent(storm["launched_at"])
    assert re.fullmatch("[0-9a-f]{64}", storm["job"]["artifact"])

    workers = read(client, f"assignments/{topology}")["workers"]
    assert [worker["tasks"] for worker in workers] == [[1, 3, 5], [2, 4]]
    assert sorted(client.get_children("supervisors")) == sorted(
        worker["node"] for worker in workers
    )
    for worker, pid in zip(workers, pids, strict=True):
        assert is_recent(worker["since"])
        supervisor = read(client, f"supervisors/{worker['node']}")
        assert client.exists(f"supervisors/{worker['node']}").ephemeralOwner
        assert (supervisor["host"], supervisor["used_ports"]) == (worker["host"], [worker["port"]])
        assert supervisor["ports"] == [6700, 6701, 6702, 6703]
        assert supervisor["cores"] <= 1 and is_recent(supervisor["started_at"])

        beat = read(client, f"workerbeats/{topology}/{worker['node']}-{worker['port']}")
        assert (
            beat["pid"] == int(pid) and is_recent(beat["started_at"]) and is_recent(beat["beat_at"])
        )
        assert (
            sorted(task["task"] for tasks in beat["stats"].values() for task in tasks)
            == worker["tasks"]
        )
        assert all(task["failed"] > 0 for task in beat["stats"].get("source", []))

    errors = client.get_children(f"errors/{topology}/the%20relay")
    assert 1 <= len(errors) <= 12 and all(re.fullmatch(r"e\d{10}", name) for name in errors)
    error = read(client, f"errors/{topology}/the%20relay/{max(errors)}")
    assert "refused" in error["error"] and is_recent(error["at"])
    assert (error["host"], error["port"]) in [
        (worker["host"], worker["port"]) for worker in workers
    ]


def only_the_last_ten_errors():
    client = connect_as("nimbus")
    [topology] = client.get_children("storms")
    deadline = time.monotonic() + 45
    while (
        len(names := client.get_children(f"errors/{topology}/the%20relay")) != 10
        or min(names) == "e0000000000"
    ):
        assert time.monotonic() < deadline, names
        time.sleep(0.05)
    # Two workers may each record 5 in 10 seconds, of the thousands that they have had.
    seconds = time.time() - read(client, f"storms/{topology}")["launched_at"]
    assert int(max(names)[1:]) < 10 + seconds


def nothing_left():
    client = connect_as("nimbus")
    deadline = time.monotonic() + 60
    paths = set(client.get_children("/")) - {"nimbuses", "supervisors"}
    while left := [path for path in paths if client.get_children(path)]:
        assert time.monotonic() < deadline, left
        time.sleep(0.05)


def roles():
    nimbus, supervisor, stranger = connect_as("nimbus"), connect_as("supervisor"), connect()
    own, other = sorted(nimbus.get_children("storms"))
    worker = connect(read(nimbus, f"credentials/{own}")["login"])

    def below(path):
        return [
            path,
            *(found for name in nimbus.get_children(path) for found in below(f"{path}/{name}")),
        ]

    for path in [found for top in nimbus.get_children("/") for found in below(f"/{top}")]:
        assert is_refused(stranger.get, path), path
        assert is_refused(stranger.set, path, b""), path
        assert is_refused(stranger.delete, path), path
        assert is_refused(worker.get, path) == (
            (own not in path and not path.endswith("/numbers")) or path.startswith("/credentials")
        ), path
    for client in [stranger, worker, supervisor]:
        for directory in ["storms", "assignments", "credentials"]:
            assert is_refused(client.create, f"{directory}/new")
            assert is_refused(client.set, f"{directory}/{own}", b"")
            assert is_refused(client.delete, f"{directory}/{own}")
        for path in ["nimbuses/n", f"workerbeats/{other}/new", f"errors/{other}/new"]:
            assert is_refused(client.create, path)
    assert is_refused(worker.create, "supervisors/new")
    for directory in ["positions", "checkpoints"]:
        assert is_refused(worker.set, f"{directory}/other", b"")
        assert is_refused(supervisor.set, f"{directory}/numbers", b"")


def position_reaches(offset):
    client = connect_as("nimbus")
    deadline = time.monotonic() + 60
    while f'"offset":{offset},'.encode() not in client.get("positions/copier")[0]:
        assert time.monotonic() < deadline, client.get("positions/copier")
        time.sleep(0.05)
    assert read(client, "positions/copier")["positions"]["log"]["version"] == 1
    # Writes follow time and not tuples, and stop when the source does.
    node = client.exists("positions/copier")
    assert node.version <= time.time() - node.created + 2, node
    time.sleep(1.5)
    assert client.exists("positions/copier").version == node.version


def one_write_per_worker_and_second(workers):
    client = connect_as("nimbus")
    client.create("probe")

    def last_write():
        return client.set("probe", b"").mzxid

    # What the rebalance before this still has to write is no part of the steady state.
    time.sleep(2)
    began, before = time.monotonic(), last_write()
    time.sleep(4)
    writes, seconds = last_write() - before - 1, time.monotonic() - began
    assert 0 < writes <= int(workers) * (seconds + 2), writes


def garble_for_a_while():
    client = connect_as("nimbus")
    [topology] = client.get_children("storms")
    for path in [f"storms/{topology}", f"assignments/{topology}"]:
        sound = client.get(path)[0]
        for garbled in [b'{"version": 99}', b""]:
            client.set(path, garbled)
            time.sleep(1)
        client.set(path, sound)


def open_up():
    connect_as("nimbus").set_acls("assignments", OPEN_ACL_UNSAFE)


def tls(authority, *doors):
    """Every door speaks TLS with the cluster's authority. A worker's also wants a certificate."""
    context = ssl.create_default_context(cafile=authority)
    context.check_hostname = False
    for door in doors:
        host, port = door.split(":")
        with context.wrap_socket(
            socket.create_connection((host, int(port)), timeout=30)
        ) as connection:
            assert connection.getpeercert()
            if door == doors[-1]:
                try:
                    connection.recv(1)
                except ssl.SSLError as error:
                    assert "certificate required" in str(error).lower(), error
                else:
                    raise AssertionError("a worker let a stranger in")
        with socket.create_connection((host, int(port)), timeout=30) as plain:
            plain.sendall(b"GET /api/v1/topology/summary HTTP/1.1\r\n\r\n")
            assert plain.recv(1) in [b"", TLS_ALERT], door


globals()[CHECK](*ARGUMENTS)
