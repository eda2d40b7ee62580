"""Ceph's S3 gateway on loopback, from Debian's radosgw, ceph-mon and ceph-osd packages.

`S3_SERVER=ceph pytest tests/python/team` uses it in place of moto.
"""

import json
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from dev.local_servers import HOST, S3, free_port, key_settings

_CONFIG = """
[global]
fsid = {fsid}
mon host = v2:{host}:{monitor_port}
public addr = {host}
cluster addr = {host}
ms bind msgr1 = false
auth cluster required = none
auth service required = none
auth client required = none
ms mon client mode = crc
run dir = {folder}
admin socket =
crash dir = {folder}
log file = {folder}/$name.log
mon cluster log file = {folder}/cluster.log
mon data = {folder}/mon
mon data avail crit = 1
osd data = {folder}/osd
osd objectstore = memstore
memstore device bytes = 4G
osd crush chooseleaf type = 0
osd pool default size = 1
osd pool default pg num = 4
osd pool default pgp num = 4
rgw data = {folder}
rgw frontends = beast endpoint={host}:{port}
"""


class Ceph(S3):
    def __enter__(self) -> Self:
        if not shutil.which("radosgw"):
            raise SystemExit("Ceph is missing. Run: apt-get install radosgw ceph-mon ceph-osd")
        self._statements: dict[str, list[Any]] = defaultdict(list)
        with ExitStack() as self._stack:
            folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="ceph-")))
            self._start(folder)
            self.env |= self._new_user("admin")
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def new_key(self, policy: Mapping[str, Any]) -> dict[str, str]:
        """Here a user's rights are part of the bucket's policy."""
        user = uuid.uuid4().hex
        key = self._new_user(user)
        bucket = policy["Statement"][0]["Resource"][0].rpartition(":")[2]
        principal = {"Principal": {"AWS": [f"arn:aws:iam:::user/{user}"]}}
        self._statements[bucket] += [principal | each for each in policy["Statement"]]
        whole = json.dumps({**policy, "Statement": self._statements[bucket]})
        self.client().put_bucket_policy(Bucket=bucket, Policy=whole)
        return self.env | key

    def _start(self, folder: Path) -> None:
        fsid, monitor_port, osd = uuid.uuid4(), free_port(), str(uuid.uuid4())
        self._config = folder / "ceph.conf"
        self._config.write_text(
            _CONFIG.format(
                fsid=fsid, host=HOST, monitor_port=monitor_port, folder=folder, port=self.port
            )
        )
        (folder / "osd").mkdir()
        monitors, address = str(folder / "monmap"), f"[v2:{HOST}:{monitor_port}]"
        self._run("monmaptool", "--create", "--addv", "a", address, f"--fsid={fsid}", monitors)
        self._run("ceph-mon", "--mkfs", "-i", "a", "--monmap", monitors)
        self._serve("ceph-mon", "-i", "a")
        self._run("ceph", "osd", "new", osd)
        self._run("ceph-osd", "--mkfs", "-i", "0", "--osd-uuid", osd)
        self._serve("ceph-osd", "-i", "0")
        self._serve("radosgw", "-n", "client.rgw")
        for _ in range(1200):
            with socket.socket() as probe:
                if probe.connect_ex((HOST, self.port)) == 0:
                    return
            time.sleep(0.1)
        raise TimeoutError("Ceph's gateway did not start.")

    def _new_user(self, name: str) -> dict[str, str]:
        made = self._run("radosgw-admin", "user", "create", "--uid", name, "--display-name", name)
        [key] = json.loads(made)["keys"]
        return key_settings(key["access_key"], key["secret_key"])

    def _run(self, program: str, *args: str) -> str:
        command = [program, "-c", str(self._config), *args]
        return subprocess.check_output(command, text=True, timeout=120)

    def _serve(self, program: str, *args: str) -> None:
        process = subprocess.Popen([program, "-c", str(self._config), "-f", *args])
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
