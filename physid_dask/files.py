"""Files on a local disk or on S3, addressed by plain strings that any worker can be handed."""

import contextlib
import hashlib
import os
import re
import shutil
import stat
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any

from physid_dask import s3
from physid_dask.digest import DIGEST_LENGTH, digest
from physid_dask.errors import InputError

S3 = "s3://"
PARTIAL = ".partial"


def is_remote(path: str) -> bool:
    return path.startswith(S3)


def resolve(path: str | os.PathLike[str], folder: str = "") -> str:
    """The absolute form of a path that may be relative to `folder`."""
    path = os.fspath(path)
    if is_remote(path):
        return path.rstrip("/")
    if "://" in path:
        raise InputError(f"{path}: only local paths and s3:// URLs are supported")
    if re.match(r"[A-Za-z]:[\\/]", path) and not os.path.isabs(path):
        raise InputError(f"{path} is on a Windows drive, which this machine lacks. Write a relative path")
    if is_remote(folder) and not os.path.isabs(path):
        return S3 + os.path.normpath(f"{folder.removeprefix(S3)}/{path}").replace(os.sep, "/")
    return os.path.abspath(os.path.join(folder, os.path.expanduser(path)))


def exists(path: str) -> bool:
    return bool(s3.call("exists", path)) if is_remote(path) else os.path.exists(path)


def is_file(path: str) -> bool:
    if not is_remote(path):
        return os.path.isfile(path)
    try:  # Not s3fs's `isfile`, which takes any failure for a no.
        return bool(s3.call("info", path)["type"] == "file")
    except FileNotFoundError:
        return False


def existing_file(path: str | os.PathLike[str]) -> str:
    """The absolute form of a path at which the user promised a file."""
    if not is_file(resolved := resolve(path)):
        raise InputError(f"{path} is not a file")
    return resolved


def open_binary(path: str) -> IO[bytes]:
    return s3.call("open", path, "rb") if is_remote(path) else open(path, "rb")


def read(path: str) -> bytes:
    if is_remote(path):
        return bytes(s3.call("cat_file", path))
    with open(path, "rb") as file:
        return file.read()


def content_digest(path: str) -> str:
    """A fingerprint of a file's bytes. S3 keeps one for each object, which saves the download."""
    if is_remote(path):
        return digest(s3.call("info", path)["ETag"])
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_LENGTH]


def names_in(folder: str) -> list[str]:
    """The files and folders directly inside `folder`; none if it does not exist."""
    try:
        if is_remote(folder):
            return list(filter(None, (_below(folder, key) for key in s3.call("ls", folder))))
        return os.listdir(folder)
    except FileNotFoundError:
        return []


def sizes_under(folder: str, *, follow_links: bool = False) -> dict[str, int]:
    """The size of every file below `folder`, by its path relative to it. A broken link has size 0.

    Links to folders are followed only if asked, since what is listed in a store may get removed.
    """
    if is_remote(folder):
        found = s3.call("find", folder, detail=True).items()
        # Some tools mark a folder by an empty object whose key ends in a slash.
        return {name: info["size"] for key, info in found if (name := _below(folder, key)) and key[-1] != "/"}
    return dict(_walk(folder, "", (os.path.realpath(folder),) if follow_links else None))


def _below(folder: str, key: str) -> str:
    return key[len(folder.removeprefix(S3)) :].strip("/")


def _walk(folder: str, prefix: str, entered: tuple[str, ...] | None) -> Iterator[tuple[str, int]]:
    """`entered` holds the real folders on the way here, to stop at a link that leads back."""
    try:
        entries = list(os.scandir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return
    for entry in entries:
        name = prefix + entry.name
        if entry.is_symlink() and not os.path.exists(entry):
            yield name, 0
        elif not entry.is_dir():
            with contextlib.suppress(FileNotFoundError):
                yield name, entry.stat().st_size
        elif entered is None:
            yield from () if entry.is_symlink() else _walk(entry.path, f"{name}/", None)
        elif (real := os.path.realpath(entry)) not in entered:
            yield from _walk(entry.path, f"{name}/", (*entered, real))


def mode_of(folder: str) -> int:
    return 0o700 if is_remote(folder) else stat.S_IMODE(os.stat(folder).st_mode)


def make_folder(folder: str, mode: int | None = None) -> None:
    """Make a folder and its parents. Without `mode`, each takes the permissions of the one it is in."""
    if is_remote(folder) or (mode is None and os.path.isdir(folder)):
        return
    if mode is None:
        make_folder(os.path.dirname(folder))
        mode = mode_of(os.path.dirname(folder))
    os.makedirs(folder, 0o700, exist_ok=True)
    os.chmod(folder, mode | mode_of(folder) & stat.S_ISGID)


def write(path: str, data: bytes, *, exclusive: bool = False, like: str | None = None) -> None:
    """Write a whole file, durably, or leave the path as it was.

    The file takes its permissions from its folder, which must exist, or from the folder `like`.
    With `exclusive`, an existing file is kept and `FileExistsError` raised.
    """
    if not is_remote(path):
        with writing(path, exclusive=exclusive, like=like) as file:
            file.write(data)
    elif exclusive:
        s3.create(path, data)
    else:
        s3.call("pipe_file", path, data)


@contextlib.contextmanager
def writing(path: str, *, exclusive: bool = False, like: str | None = None) -> Iterator[IO[bytes]]:
    """As `write`, for a local file that is written in pieces."""
    folder = os.path.dirname(path)
    partial = f"{folder}/.{uuid.uuid4().hex}{PARTIAL}"
    mode = mode_of(like or folder) & 0o666
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            os.chmod(partial, mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        (os.link if exclusive else os.replace)(partial, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(partial)


def sync_folder(folder: str) -> None:
    """Make the names in a folder durable."""
    if not is_remote(folder) and os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def remove_empty_folders(folder: str) -> None:
    for parent, _, _ in os.walk(folder, topdown=False):
        with contextlib.suppress(OSError):
            os.rmdir(parent)


def free_bytes(path: str) -> int | None:
    """The room on the disk that holds, or would hold, `path`. S3 has no limit."""
    if is_remote(path):
        return None
    return shutil.disk_usage(path).free if os.path.exists(path) else free_bytes(os.path.dirname(path))


def move(source: str, target: str) -> None:
    if is_remote(source):
        s3.call("cp_file", source, target)
        s3.call("rm_file", source)
    else:
        os.replace(source, target)


def remove(path: str) -> None:
    """Remove a file, or a folder with all that it holds, if it exists."""
    with contextlib.suppress(FileNotFoundError):
        if is_remote(path):
            # Not s3fs's `rm`, which reads * and [ in a name as a pattern.
            in_parallel(lambda key: s3.call("rm_file", S3 + key), s3.call("find", path))
        elif os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path)
        else:
            os.remove(path)


def in_parallel(step: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """`step` for each item, with enough threads to hide a disk's or a network's latency."""
    threads = ThreadPoolExecutor(s3.CONNECTIONS)
    try:
        return list(threads.map(step, items))
    finally:
        threads.shutdown(cancel_futures=True)
