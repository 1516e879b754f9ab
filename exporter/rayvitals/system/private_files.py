"""Files below a trusted folder, in which other users may plant links, pipes and devices.

Standard library only. Windows has no directory descriptors, so there the checks can be raced.
"""

import errno
import os
import stat
from contextlib import suppress
from pathlib import Path

FILE_MODE = 0o660
FOLDER_MODE = 0o2770

_HAS_DESCRIPTORS = os.open in os.supports_dir_fd
_DIRECTORY = os.O_RDONLY | getattr(os, "O_DIRECTORY", 0)
_NO_LINK = getattr(os, "O_NOFOLLOW", 0)
_CAREFULLY = _NO_LINK | sum(getattr(os, flag, 0) for flag in ("O_NONBLOCK", "O_NOCTTY", "O_BINARY"))


class Folder:
    """An open folder. Every refusal is an OSError."""

    def __init__(self, path: Path, descriptor: int | None) -> None:
        self.path = path
        self._descriptor = descriptor
        self._closed = False

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "Folder":
        """Opens a trusted root. Links in this path are followed; none below it is."""
        if _HAS_DESCRIPTORS:
            return cls(Path(path), os.open(path, _DIRECTORY))
        if not stat.S_ISDIR(os.stat(path).st_mode):
            raise NotADirectoryError(errno.ENOTDIR, "Not a directory", os.fspath(path))
        return cls(Path(path), None)

    def child(self, name: str, create: bool = False) -> "Folder":
        created = False
        if create:
            with suppress(FileExistsError):
                os.mkdir(self._locate(name), FOLDER_MODE, dir_fd=self._descriptor)
                created = True
        if not stat.S_ISDIR(self.stat(name).st_mode):
            raise NotADirectoryError(errno.ENOTDIR, "Not a real folder", str(self.path / name))
        if self._descriptor is None:
            return Folder(self.path / name, None)
        descriptor = os.open(name, _DIRECTORY | _NO_LINK, dir_fd=self._descriptor)
        if created:
            self._adopt(descriptor, FOLDER_MODE)
        return Folder(self.path / name, descriptor)

    def open_file(self, name: str, flags: int) -> int:
        """Like os.open, for regular files only. The caller closes the descriptor."""
        where = self._locate(name)
        if flags & os.O_CREAT:
            try:
                descriptor = os.open(
                    where, flags | os.O_EXCL | _CAREFULLY, FILE_MODE, dir_fd=self._descriptor
                )
            except FileExistsError:
                if flags & os.O_EXCL:
                    raise
            else:
                self._adopt(descriptor, FILE_MODE)
                return descriptor
        # Checked before, since opening a device has effects, and after, since the name can be swapped.
        self._check(name, self.stat(name), flags)
        descriptor = os.open(where, flags & ~(os.O_CREAT | os.O_TRUNC) | _CAREFULLY, dir_fd=self._descriptor)
        try:
            self._check(name, os.fstat(descriptor), flags)
            if flags & os.O_TRUNC:
                os.ftruncate(descriptor, 0)
        except OSError:
            os.close(descriptor)
            raise
        return descriptor

    def unlink(self, name: str) -> None:
        os.unlink(self._locate(name), dir_fd=self._descriptor)

    def rename(self, old: str, new: str) -> None:
        """Replaces `new` if it exists."""
        os.replace(
            self._locate(old), self._locate(new), src_dir_fd=self._descriptor, dst_dir_fd=self._descriptor
        )

    def names(self) -> list[str]:
        self._require_open()
        return os.listdir(self.path if self._descriptor is None else self._descriptor)

    def stat(self, name: str) -> os.stat_result:
        """Of the entry itself, even if it is a link."""
        return os.stat(self._locate(name), dir_fd=self._descriptor, follow_symlinks=False)

    def fileno(self) -> int:
        self._require_open()
        if self._descriptor is None:
            raise OSError(errno.ENOTSUP, "Folders have no descriptors here", str(self.path))
        return self._descriptor

    def close(self) -> None:
        was_closed, self._closed = self._closed, True
        if self._descriptor is not None and not was_closed:
            os.close(self._descriptor)

    def __enter__(self) -> "Folder":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _require_open(self) -> None:
        if self._closed:
            raise OSError(errno.EBADF, "Folder is closed", str(self.path))

    def _locate(self, name: str) -> str:
        self._require_open()
        if name in ("", ".", "..") or "\0" in name or os.path.basename(name) != name:
            raise OSError(errno.EINVAL, "Not a plain file name", name)
        return str(self.path / name) if self._descriptor is None else name

    def _check(self, name: str, found: os.stat_result, flags: int) -> None:
        if not stat.S_ISREG(found.st_mode):
            raise OSError(errno.EINVAL, "Not a regular file", str(self.path / name))
        if found.st_nlink > 1 and (flags & (os.O_WRONLY | os.O_RDWR | os.O_TRUNC) or self._is_foreign(found)):
            raise OSError(errno.EMLINK, "File has another hard link", str(self.path / name))

    def _is_foreign(self, found: os.stat_result) -> bool:
        return self._descriptor is not None and found.st_uid != os.fstat(self._descriptor).st_uid

    def _adopt(self, descriptor: int, mode: int) -> None:
        """Lets Ray's user and group use what we made, whoever we are. Some file systems refuse."""
        if self._descriptor is None:
            return
        with suppress(OSError):
            parent = os.fstat(self._descriptor)
            os.fchown(descriptor, parent.st_uid if os.geteuid() == 0 else -1, parent.st_gid)
        with suppress(OSError):
            os.fchmod(descriptor, mode)
