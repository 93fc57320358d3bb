"""Atomic file writes: a failure leaves the existing file unchanged, and no temporary file."""

import os
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from beliefnet.errors import InputError

_TERMINATION_SIGNALS = [
    getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)
]

_temporary_paths: set[Path] = set()


def validate_writable(path: str | os.PathLike[str]) -> None:
    """Raise the error, if any, with which ``write_atomically`` would reject ``path``."""
    with _create_temporary_file(path):
        pass


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield an empty file in the directory of ``path``, and rename it to ``path`` on success.

    A symbolic link is followed, and an existing file keeps its permissions.
    """
    with _create_temporary_file(path) as (temporary_path, target_path):
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        if target_path.exists():
            shutil.copymode(target_path, temporary_path)
        temporary_path.replace(target_path)


@contextmanager
def _create_temporary_file(path: str | os.PathLike[str]) -> Iterator[tuple[Path, Path]]:
    """Yield a new file beside ``path``, and the resolved ``path``. OSError becomes InputError."""
    try:
        target_path = Path(os.path.realpath(path))
        exists = target_path.exists()
        if (exists and not target_path.is_file()) or not os.path.basename(path):
            raise InputError(f"Cannot write {path}: it is not a regular file")
        if exists and not os.access(target_path, os.W_OK):
            raise InputError(f"Cannot write {path}: it is read-only")
        temporary_path = target_path.with_name(f".{os.urandom(8).hex()}.tmp")
        with _remove_on_exit(temporary_path):
            temporary_path.touch(0o600 if exists else 0o666, exist_ok=False)
            yield temporary_path, target_path
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}") from None


@contextmanager
def _remove_on_exit(path: Path) -> Iterator[None]:
    """Remove ``path`` after the block, or when a signal without a handler ends the process."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for signal_number in _TERMINATION_SIGNALS:
                if signal.getsignal(signal_number) == signal.SIG_DFL:
                    stack.callback(signal.signal, signal_number, signal.SIG_DFL)
                    signal.signal(signal_number, _remove_files_and_terminate)
        _temporary_paths.add(path)
        stack.callback(_temporary_paths.discard, path)
        stack.callback(path.unlink, missing_ok=True)
        yield


def _remove_files_and_terminate(signal_number: int, _frame: object) -> None:
    try:
        for path in list(_temporary_paths):
            path.unlink(missing_ok=True)
    finally:
        signal.signal(signal_number, signal.SIG_DFL)
        signal.raise_signal(signal_number)
        # Process 1, as in a container, is not terminated by the default action.
        raise SystemExit(128 + signal_number)
