"""With this folder on PYTHONPATH, Python and its children lack what they would lack on Windows."""

import errno
import multiprocessing
import os
import re
import select
import signal
import socket
import subprocess  # noqa: F401 (Linux's own way of starting a child still needs the hidden names)
import sys
from contextlib import suppress
from functools import partial

# These choose their Unix halves here, which need the hidden names as they load.
import platformdirs  # noqa: F401
import psutil  # noqa: F401

UNIX_ONLY = {
    os: """fork getuid geteuid getgid getegid chown fchown fchmod getxattr setxattr
        removexattr sched_getaffinity sched_setaffinity pread pwrite mkfifo killpg setsid
        nice getloadavg fdatasync posix_fadvise posix_fallocate memfd_create
        O_DIRECTORY O_NONBLOCK""",
    signal: "SIGHUP SIGPIPE SIGURG SIGUSR1 SIGUSR2 SIGALRM SIGQUIT alarm setitimer pthread_sigmask",
    select: "poll epoll",
    socket: "AF_UNIX MSG_DONTWAIT",
}


def refuse_as_windows_does(event, arguments):
    if event not in ("open", "os.rename", "os.remove"):
        return
    named = arguments[: 2 if event == "os.rename" else 1]
    for path in (os.fsdecode(each) for each in named if not isinstance(each, int)):
        if re.search(r'[<>:"|?*]', path):
            raise OSError(errno.EINVAL, "Windows allows no such name", path)
        if event != "open" and os.path.realpath(path) in open_files():
            raise PermissionError(errno.EACCES, "Windows cannot move or delete an open file", path)


def open_files():
    for descriptor in os.listdir("/proc/self/fd"):  # noqa: PTH208
        with suppress(OSError):
            yield os.readlink(f"/proc/self/fd/{descriptor}")  # noqa: PTH115


multiprocessing.set_start_method("spawn")
socket.socketpair = partial(socket.socketpair, socket.AF_UNIX)  # Windows makes its pairs by TCP
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pwd", "termios"]))
for module, names in UNIX_ONLY.items():
    for name in names.split():
        delattr(module, name)
sys.addaudithook(refuse_as_windows_does)
