"""Real servers on loopback, each with its data in a folder of its own. Each yields its port."""

import contextlib
import glob
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

# PostgreSQL and PgBouncer refuse to run as root.
USER = "nobody" if os.geteuid() == 0 else None


class NotInstalled(Exception):
    pass


def program(name):
    folders = [os.environ["PATH"], "/usr/sbin", *sorted(glob.glob("/usr/lib/postgresql/*/bin"))]
    if found := shutil.which(name, path=os.pathsep.join(folders)):
        return found
    raise NotInstalled(f"{name} is not installed")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def _folder():
    with tempfile.TemporaryDirectory() as folder:
        if USER:
            shutil.chown(folder, USER)
        yield folder


def _prepare(folder, *command):
    subprocess.run(command, cwd=folder, user=USER, check=True, capture_output=True)


@contextlib.contextmanager
def _serving(folder, ready, *command, stop=signal.SIGTERM, user=USER):
    log = Path(folder, "log")
    with (
        log.open("w") as output,
        subprocess.Popen(command, cwd=folder, user=user, stdout=output, stderr=output) as server,
    ):
        try:
            give_up_at = time.monotonic() + 120
            while ready not in log.read_text():
                assert server.poll() is None and time.monotonic() < give_up_at, log.read_text()
                time.sleep(0.02)
            yield
        finally:
            server.send_signal(stop)


@contextlib.contextmanager
def postgres():
    with _folder() as folder:
        _prepare(
            folder, program("initdb"), "data", "-Utest", "-Atrust", "-N", "--no-locale", "-EUTF8"
        )
        port = free_port()
        options = "-Ddata", "-F", "-h127.0.0.1", f"-p{port}", f"-k{folder}"
        with _serving(
            folder, "ready to accept", program("postgres"), *options, stop=signal.SIGQUIT
        ):
            yield port


@contextlib.contextmanager
def pgbouncer(postgres_port):
    """In transaction mode, with one server connection for all its clients."""
    with _folder() as folder:
        port = free_port()
        Path(folder, "settings").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={postgres_port} user=test\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
            "pool_mode = transaction\ndefault_pool_size = 1\n"
        )
        with _serving(folder, "process up", program("pgbouncer"), "settings", stop=signal.SIGKILL):
            yield port


@contextlib.contextmanager
def redis(*more):
    with _folder() as folder:
        port = free_port()
        options = "--bind", "127.0.0.1", "--port", str(port), "--save", "", *more
        with _serving(folder, "Ready to accept", program("redis-server"), *options):
            yield port


@contextlib.contextmanager
def mysql():
    """Whichever of MariaDB and MySQL is first on PATH."""
    with _folder() as folder:
        port, server, data = free_port(), program("mysqld"), f"--datadir={folder}/data"
        start = server, "--no-defaults", data
        if b"MariaDB" in subprocess.check_output([server, "--version"]):
            os.mkdir(f"{folder}/data", 0o777)
            shutil.chown(f"{folder}/data", USER or os.getuid())
            start += "--skip-grant-tables", "--innodb-log-file-size=4M"
        else:
            start += ("--mysqlx=0",)
            _prepare(folder, *start, "--initialize-insecure")
        options = "--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/socket"
        with _serving(folder, "ready for connections", *start, *options, stop=signal.SIGKILL):
            yield port


@contextlib.contextmanager
def mongodb():
    with _folder() as folder:
        port = free_port()
        options = "--dbpath=.", "--bind_ip=127.0.0.1", f"--port={port}", "--nounixsocket"
        command = program("mongod"), *options
        # CI installs it inside the checkout, which another user may not be able to enter.
        with _serving(folder, "Waiting for connections", *command, stop=signal.SIGKILL, user=None):
            yield port
