"""The default sandbox: rootless Linux namespaces.

Init holds the run's files in a tmpfs, and bubblewrap gives each command new user, pid, mount, ipc and uts namespaces
below it. So files last from one command to the next, and processes do not. The recorder is outside those namespaces.

Memory is polled. It counts processes' pages, swap and page tables, memfds, shared mappings, System V IPC, tmpfs, and
the buffers of sockets and pipes. It misses other kernel objects, a shared mapping that shrinks between two counts, and
a detached mount. `memfd_secret` fails with `ENOSYS`, as do memfds and System V IPC in a 32-bit program, and a signal
can make `memfd_create` fail with `EINTR`. Under another seccomp listener, a memfd counts only while a process holds it.

`fchown`, `fsetxattr`, `setxattrat` and the removal of extended attributes are not recorded.
"""
