"""Starts Dagster, MLflow and the review page on loopback, and stops them with all of their child processes."""

import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from quaysight.assets.resources.tracking import MlflowExperiment
from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.io.files import write_bytes
from quaysight.ml.common.storage.home import HOME_VARIABLE, Home
from quaysight.pipelines.definitions import check_settings
from quaysight.pipelines.deploy.instance import prepare_home

HOST = "127.0.0.1"
_DEFAULT_REVIEW_PORT = 8050
_SHUTDOWN_TIMEOUT_S, _SIGNAL_TIMEOUT_S, _POLL_INTERVAL_S = 25, 5, 0.3
_LOCATION = "quaysight.pipelines.definitions"
"""The module, and the code location's name. Dagster stores the state of sensors and schedules under that name."""


@dataclass(frozen=True)
class _Server:
    name: str
    arguments: list[str]
    """For `python -m`."""
    log: Path
    port: int | None = None
    has_ui: bool = False
    waits_for_port: int | None = None


def serve_home(
    home: Home, dagster_port: int, mlflow_port: int, review_port: int | None, log_message: Callable[[str], None]
) -> None:
    """Run the servers until SIGINT, SIGTERM or SIGHUP. Raises QuaysightError if the home or a port is in use."""
    with ExitStack() as stack:
        try:
            stack.enter_context(home.get_lock("up").acquire(timeout=0))
        except TimeoutError:
            raise QuaysightError(f"{home.root} is in use by another `quaysight up`; stop that one first") from None
        if review_port is None:
            is_taken = _is_listening(_DEFAULT_REVIEW_PORT) or _DEFAULT_REVIEW_PORT in (dagster_port, mlflow_port)
            review_port = _find_free_port() if is_taken else _DEFAULT_REVIEW_PORT
        _check_ports({"--dagster-port": dagster_port, "--mlflow-port": mlflow_port, "--review-port": review_port})
        check_settings(home)
        dagster_home, tracking = prepare_home(home), MlflowExperiment(home, "draft")
        environment = os.environ | {"DAGSTER_HOME": str(dagster_home), HOME_VARIABLE: str(home.root)}
        # Not on the command line, where every user of the machine could read a password.
        environment["MLFLOW_BACKEND_STORE_URI"] = tracking.uri
        mlflow = ["mlflow", "server", "--workers", "1", "--no-serve-artifacts"]
        mlflow += ["--default-artifact-root", tracking.artifact_uri]
        review = ["uvicorn", "--factory", "--no-access-log", "quaysight.pipelines.web.app:create_app"]
        servers = [
            *_configure_dagster_servers(home, dagster_port),
            _Server("MLflow", mlflow, home.mlflow / "up.log", mlflow_port, has_ui=True),
            _Server("Review", review, home.dagster / "review.log", review_port, has_ui=True),
        ]
        log_message(f"Starting. Put each ship visit in a directory under {home.get_inbox('draft')}. Ctrl-C stops.")
        _supervise_servers(servers, environment, log_message)


def _configure_dagster_servers(home: Home, ui_port: int) -> list[_Server]:
    """Write the workspace file, and return the code server, and the daemon and webserver that share it."""
    code_port, workspace = _find_free_port(), home.dagster / "workspace.yaml"
    location = f"{{host: {HOST}, port: {code_port}, location_name: {_LOCATION}}}"
    write_bytes(workspace, f"load_from: [grpc_server: {location}]\n".encode())
    code_server = ["dagster", "code-server", "start", "-m", _LOCATION, "--location-name", _LOCATION]
    daemon, webserver = ["dagster._daemon", "run", "-w", workspace.name], ["dagster_webserver", "-w", workspace.name]
    return [
        _Server("Dagster's code server", code_server, home.dagster / "code.log", code_port),
        _Server("Dagster's daemon", daemon, home.dagster / "up.log", waits_for_port=code_port),
        _Server("Dagster", webserver, home.dagster / "webserver.log", ui_port, has_ui=True, waits_for_port=code_port),
    ]


def _supervise_servers(servers: list[_Server], environment: dict[str, str], log_message: Callable[[str], None]) -> None:
    """Start each server and report its URL. Return on a signal, or raise QuaysightError if a server exits."""
    stop_requested = threading.Event()
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda *_: stop_requested.set())
    processes: dict[str, subprocess.Popen[bytes]] = {}
    unannounced = {server.name for server in servers if server.has_ui}
    try:
        while not stop_requested.wait(_POLL_INTERVAL_S):
            for server in servers:
                if server.name not in processes:
                    if server.waits_for_port is None or _is_listening(server.waits_for_port):
                        processes[server.name] = _start_server(server, environment)
                elif processes[server.name].poll() is not None:
                    raise QuaysightError(f"{server.name} exited unexpectedly; see {server.log}")
                elif server.name in unannounced and server.port and _is_listening(server.port):
                    unannounced.remove(server.name)
                    log_message(f"{server.name:8} http://{HOST}:{server.port}")
    finally:
        _stop_process_trees(list(processes.values()))


def _start_server(server: _Server, environment: dict[str, str]) -> subprocess.Popen[bytes]:
    address = ["--host", HOST, "--port", str(server.port)] if server.port else []
    with server.log.open("wb") as log:
        return subprocess.Popen(
            [sys.executable, "-m", *server.arguments, *address],
            cwd=server.log.parent,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )


def _check_ports(ports_by_option: dict[str, int]) -> None:
    if len(set(ports_by_option.values())) < len(ports_by_option):
        raise QuaysightError("Dagster, MLflow and the review page need different ports")
    for option, port in ports_by_option.items():
        if _is_listening(port):
            raise QuaysightError(f"port {port} is in use; stop what uses it, or choose another with {option}")


def _find_free_port() -> int:
    with socket.create_server((HOST, 0)) as server:
        return int(server.getsockname()[1])


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _stop_process_trees(roots: list[subprocess.Popen[bytes]]) -> None:
    """Terminate `roots`, then their descendants. Dagster's runs have their own sessions, so no group holds all."""
    processes: list[psutil.Process] = []
    for root in roots:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(root.pid)
            processes += [process, *process.children(recursive=True)]
        root.terminate()
    for root in roots:
        with suppress(subprocess.TimeoutExpired):
            root.wait(_SHUTDOWN_TIMEOUT_S)
    for send_signal in (psutil.Process.terminate, psutil.Process.kill):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                send_signal(process)
        processes = psutil.wait_procs(processes, _SIGNAL_TIMEOUT_S)[1]
