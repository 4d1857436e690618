"""How a command's processes start and end together: joining, preemption, and errors on one of them."""

import json
import logging
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

from gesture_jax.errors import Preempted, UserError, explain
from gesture_jax.runtime import hosts

_PREFIX = "GESTURE_JAX_"
_VERDICT = "gesture_jax/verdict"
_HEARTBEAT_TIMEOUT = 30  # seconds of silence after which a host counts as dead
_PATIENCE = 10  # seconds that a stopping process waits for the others
_FAREWELL_MS = 3000  # for the others to learn the verdict

_notice = threading.Event()  # this process has had SIGTERM
_joined = threading.Event()  # joining is over, whatever came of it
_together = threading.Event()  # this process is part of a job
_may_stop = threading.Lock()  # held while stopping at once would lose work


def preempted() -> bool:
    return _notice.is_set()


@contextmanager
def saving_first() -> Iterator[None]:
    """Inside, SIGTERM only sets `preempted`. If any host had it, all raise `Preempted` on leaving."""
    with _may_stop:
        hosts.wait()
        yield
        if any(hosts.gather(preempted())):
            raise Preempted


def join_options(environment: Mapping[str, str]) -> dict[str, Any] | None:
    """The arguments of `jax.distributed.initialize`, or None if no job is asked for."""
    names = [_PREFIX + name for name in ("COORDINATOR", "PROCESSES", "PROCESS_ID", "LOCAL_DEVICES")]
    address, processes, process, devices = (environment.get(name, "") for name in names)
    if address == "auto":
        return {}
    if not (address or processes or process):
        return None
    host, _, port = address.rpartition(":")
    ids = devices.split(",") if devices else []
    numbers = all(text.isdecimal() for text in (port, processes, process, *ids))
    if not (host and numbers and 0 < int(port) < 2**16 and int(process) < int(processes)):
        found = ", ".join(f"{name}={environment.get(name, '')!r}" for name in names)
        raise UserError(
            f"To join a job, set {names[0]} to HOST:PORT, {names[1]} to a count N, {names[2]} to a number "
            f"below N and, if need be, {names[3]} to numbers such as 0,1. Found {found}."
        )
    return {
        "coordinator_address": address,
        "coordinator_bind_address": environment.get("JAX_COORDINATOR_BIND_ADDRESS", address),
        "num_processes": int(processes),
        "process_id": int(process),
        "local_device_ids": [int(text) for text in ids] or None,
        "cluster_detection_method": "deactivate",
        "heartbeat_timeout_seconds": _HEARTBEAT_TIMEOUT,
    }


def join() -> None:
    """Joins the job that the environment describes, if any. It must come before any use of a device."""
    if (options := join_options(os.environ)) is not None:
        import jax

        # That service would take SIGTERM for itself, and act on it only in a training loop.
        jax.config.update("jax_enable_preemption_service", False)
        jax.distributed.initialize(**options)


@contextmanager
def running() -> Iterator[None]:
    """The body of a command that may be preempted and may have several processes. All get one exit code."""
    with _watching_for_sigterm():
        try:
            join()
            if hosts.coordinator():
                _together.set()
        finally:
            _joined.set()
        if _together.is_set():
            with _ending_together():
                yield
            return
        try:
            yield
        except Exception as error:
            if preempted():  # the same signal may have killed a worker
                raise Preempted from error
            raise


@contextmanager
def _watching_for_sigterm() -> Iterator[None]:
    """A thread watches, as Python runs no handler while the main one compiles or waits for a device."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)

    def handle(number: int, _: object) -> None:
        _notice.set()
        os.write(writer, bytes([number]))  # an event loop may have borrowed the wake-up descriptor

    def watch() -> None:
        with os.fdopen(reader, "rb", buffering=0) as signals:
            if bytes([signal.SIGTERM]) not in iter(lambda: signals.read(1), b""):
                return
            _notice.set()
            if os.environ.get(f"{_PREFIX}COORDINATOR"):
                _joined.wait(_PATIENCE)
            with _may_stop:
                _stop(Preempted())

    handler, wakeup = signal.signal(signal.SIGTERM, handle), signal.set_wakeup_fd(writer)
    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, handler)
        signal.set_wakeup_fd(wakeup)
        os.close(writer)
        if preempted():
            watcher.join()  # it ends the process


@contextmanager
def _ending_together() -> Iterator[None]:
    """The first verdict that a host posts ends them all, whatever their main threads are waiting for."""
    follower = threading.Thread(target=_follow_verdict, daemon=True)
    follower.start()
    try:
        _keep_stdout_for_results()
        if not hosts.is_first():
            logging.getLogger("gesture_jax").setLevel(logging.ERROR)
        yield
        hosts.wait()
    except BaseException as error:
        _stop(Preempted() if preempted() else error)
    _post(0, "")
    follower.join()


def _keep_stdout_for_results() -> None:
    """Gloo and NCCL log to standard output. From now on, only Python's own printing goes there."""
    sys.stdout.flush()
    sys.stdout = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding)
    os.dup2(2, 1)


def _verdict(error: BaseException) -> tuple[int, str]:
    if isinstance(error, Preempted):
        return error.EXIT_CODE, str(error)
    if isinstance(error, KeyboardInterrupt):
        return 130, "\nInterrupted."
    if "Gloo" in str(error):  # how a CPU learns that another host has died
        return 1, f"error: lost a host. Run the same command to resume. {error}"
    if (message := explain(error)) is not None:
        return 1, f"error: {message}"
    return 1, "".join(traceback.format_exception(error))


def _post(code: int, message: str) -> None:
    with suppress(RuntimeError):  # there is a verdict already, or the coordinator is gone
        hosts.coordinator().key_value_set(_VERDICT, json.dumps([code, message, hosts.index()]))


def _stop(error: BaseException) -> NoReturn:
    code, message = _verdict(error)
    if _together.is_set():
        _post(code, message)
        time.sleep(2 * _PATIENCE)  # `_follow_verdict` ends the process, unless the coordinator is gone
    _exit(code, message)


def _follow_verdict() -> None:
    store = hosts.coordinator()
    try:
        code, message, process = json.loads(store.blocking_key_value_get(_VERDICT, hosts.FOREVER))
    except RuntimeError as error:
        _exit(Preempted.EXIT_CODE if preempted() else 1, f"error: lost the job's coordinator: {error}")
    if code == 0:
        return
    with suppress(RuntimeError):  # a dead host never comes
        store.wait_at_barrier("gesture_jax/verdict_known", _FAREWELL_MS)
    if not hosts.is_first():
        _exit(code, "")
    time.sleep(0.5)  # the others would abort if their coordinator went first
    _exit(code, f"{message} (process {process})" if process and code == 1 else message)


def _exit(code: int, message: str) -> NoReturn:
    """Skips the interpreter's clean-up, which would wait for hosts and devices that never answer."""
    with suppress(OSError):
        sys.stdout.flush()
        os.write(2, f"\n{message}\n".encode() if message else b"")
    os._exit(code)
