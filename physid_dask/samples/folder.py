"""Which files exist: the samples in a folder, and those of a manifest that are missing."""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Sequence

from physid_dask import files
from physid_dask.errors import InputError, some_of
from physid_dask.samples.formats import PHOTO_SUFFIXES

SYSTEM_FOLDERS = ("__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir")
"""Those of macOS, Windows and Synology. They can hold deleted photos and thumbnails."""


def samples_in(folder: str, suffixes: Collection[str]) -> list[str]:
    """The sorted relative paths of the samples in a folder with one subfolder for each subject."""
    paths = sorted(path for path in _files_under(folder) if _is_sample(path, suffixes))
    if loose := [path for path in paths if "/" not in path]:
        raise InputError(
            f"{folder}: samples lie directly in this folder, so they have no subject: {some_of(loose)}. "
            "Put each into its subject's subfolder, or pass a CSV manifest in place of the folder"
        )
    if not paths:
        wanted = " ".join(sorted(suffixes))
        advice = "Expected one subfolder for each subject"
        if any(_is_sample(path, PHOTO_SUFFIXES) for path in _files_under(folder)):
            advice = (
                "It holds photos: name a method for those, or give a face recogniser --set registration=none"
            )
        raise InputError(f"{folder}: no samples ({wanted}). {advice}")
    for path in paths:
        if path.encode(errors="replace").decode() != path:
            raise InputError(f"{folder}: the name {path!a} is not UTF-8. Rename it")
    return paths


def missing_files(paths: Sequence[str]) -> list[int]:
    """The positions of the absolute paths that are not files, with one listing for each S3 bucket."""
    missing = set()
    by_bucket = defaultdict(set)
    for path in paths:
        if files.is_remote(path):
            by_bucket[path.split("/")[2]].add(path)
        elif not files.is_file(path):
            missing.add(path)
    for urls in by_bucket.values():
        root = files.S3 + posixpath.commonpath(
            list({posixpath.dirname(url.removeprefix(files.S3)) for url in urls})
        )
        missing |= urls.difference(f"{root}/{name}" for name in files.sizes_under(root))
    return [index for index, path in enumerate(paths) if path in missing]


def _files_under(folder: str) -> list[str]:
    if files.is_remote(folder):
        return list(files.sizes_under(folder))
    # Hidden folders, such as a drive's .Trashes, may be huge or unreadable.
    paths = []
    for name in filter(_is_visible, files.names_in(folder)):
        inside = files.sizes_under(f"{folder}/{name}", follow_links=True)
        paths += [f"{name}/{path}" for path in inside] or [name]
    return paths


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in SYSTEM_FOLDERS


def _is_sample(path: str, suffixes: Collection[str]) -> bool:
    return path.lower().endswith(tuple(suffixes)) and all(map(_is_visible, path.split("/")))
