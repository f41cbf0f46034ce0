"""An audit log as a stream of events."""

import re
from collections.abc import Iterable, Iterator

from bellglass.capture.abi import AARCH64, I386, SOCKETCALLS, X32, X86_64, error_name
from bellglass.capture.activity import CUT_LOG, KILLED, Activity, Call, Task
from bellglass.capture.audit.calls import AuditInterpreter
from bellglass.capture.audit.places import Places
from bellglass.capture.audit.processes import Processes
from bellglass.capture.audit.records import NAME, PARTIAL, Fields, Group, fields, number, read_groups, text, word
from bellglass.capture.audit.syscall import Syscall, read_argv, read_items
from bellglass.capture.context import Context
from bellglass.capture.syscalls import by_number, recorded_by
from bellglass.record.event import Event

# What a guest's manager adds. The kernel writes the sender's pid, and only the manager is process 1.
_NOTE = re.compile(r"pid=1 uid=0 [^']*msg='op=bellglass-(\w+) ([^']*)'")
_CALL_PARTS = {"PATH", "CWD", "EXECVE", "SOCKADDR", "SOCKETCALL", "OPENAT2"}
_NAMES = {arch: by_number(recorded_by("audit"), arch) for arch in (X86_64, I386, AARCH64)}
_URING_OPENS = (18, 28)


def parse_audit(log: Iterable[bytes], context: Context) -> Iterator[Event]:
    """Read a raw or enriched audit log, or the output of `ausearch --raw`, from x86-64, i386 or aarch64."""
    parser = _Parser(context)
    events = parser.activity.events
    for group in read_groups(log, context.gaps):
        parser.read(group)
        yield from events
        events.clear()
    parser.finish()


class _Parser:
    def __init__(self, context: Context) -> None:
        self.activity = Activity(context)
        self._gaps = context.gaps
        self._places = Places(self.activity)
        self._processes = Processes(self.activity)
        self._interpreter = AuditInterpreter(self.activity, self._places, self._processes)
        self._ended = False

    def read(self, group: Group) -> None:
        records = group.records
        if "SYSCALL" in records:
            self._syscall(group, group.first("SYSCALL"))
        elif NAME in records:
            self._places.hear(group.first(NAME))
        elif "SECCOMP" in records:
            self._refused(group, group.first("SECCOMP"))
        elif "URINGOP" not in records and not _CALL_PARTS.isdisjoint(records):
            self._orphan(group)
        if "URINGOP" in records:
            self._uring(group, group.first("URINGOP"))
        if "USER_CMD" in records:
            self._sudo(group, fields(records["USER_CMD"][0].replace("msg='", "").rstrip("'")))
        if "TRUSTED_APP" in records and (note := _NOTE.match(records["TRUSTED_APP"][0])):
            self._note(group, note[1], fields(note[2]))

    def _syscall(self, group: Group, record: Fields) -> None:
        arch, code = number(record.get("arch"), 16), number(record.get("syscall"))
        if "pid" not in record:
            self._gaps.add(*PARTIAL)
            return
        if arch not in _NAMES or code & X32:
            self._gaps.add("unknown-architecture", "calls were made on an architecture whose numbers are not known")
            return
        name, arguments = _NAMES[arch].get(code), record
        if name == "socketcall":
            name, arguments = SOCKETCALLS.get(number(record.get("a0"), 16)), group.first("SOCKETCALL")
        if name is None:
            return
        values = tuple(number(arguments.get(key), 16) for key in ("a0", "a1", "a2", "a3"))
        syscall = Syscall(arch, values, number(record.get("exit")), read_items(group), group, record)
        if len(syscall.items) < number(record.get("items")):
            self._gaps.add(*PARTIAL)
        error = _error(record, syscall.value)
        task = self._processes.caller(group.time, syscall, name.startswith("execve") and not error)
        task.cwd = text(group.first("CWD").get("cwd")) or task.cwd
        self._interpreter.interpret(Call(task, group.time, name, error), syscall)
        self._processes.note_ids(task, syscall)

    def _stranger(self, record: Fields) -> Task:
        """Return the process of a record that says too little to follow it by."""
        pid = number(record.get("pid"))
        return self.activity.tasks.get(pid) or Task(pid, text(record.get("exe")) or "", "", {})

    def _refused(self, group: Group, record: Fields) -> None:
        """A call that seccomp refuses is never made, so it has no SYSCALL record."""
        name = _NAMES.get(number(record.get("arch"), 16), {}).get(number(record.get("syscall")))
        if name == "io_uring_setup":
            self.activity.used_privilege(Call(self._stranger(record), group.time, name, "EPERM"), "")

    def _uring(self, group: Group, record: Fields) -> None:
        """Audit keeps no flags or descriptor of an io_uring operation, and skips most kinds of them."""
        self._gaps.add("io-uring", "io_uring was used, whose operations audit records only in part")
        task = self._stranger(record)
        task.cwd = text(group.first("CWD").get("cwd")) or task.cwd
        call = Call(task, group.time, "io_uring", _error(record, number(record.get("exit"))))
        if number(record.get("uring_op")) in _URING_OPENS:
            for item in read_items(group):
                if item.name and item.role != "PARENT":
                    action = "write" if item.role == "CREATE" else "read"
                    self.activity.add(call, action, self.activity.path(call, item.name))

    def _orphan(self, group: Group) -> None:
        self._gaps.add(*PARTIAL)
        if argv := read_argv(group)[0]:
            # Only an exec that worked has this record, so it is worth keeping even with no process to give it to.
            task = Task(0, "", text(group.first("CWD").get("cwd")) or "", {})
            name = next((item.name for item in read_items(group) if item.name), argv[0])
            path = self.activity.links.resolve(task.cwd, name) if "/" in name else name
            self.activity.executed(Call(task, group.time, "execve"), path, argv)

    def _sudo(self, group: Group, record: Fields) -> None:
        call = Call(self._stranger(record), group.time, "", "" if word(record.get("res")) == "success" else "EPERM")
        self.activity.add(call, "privilege", f"sudo({text(record.get('cmd')) or record.get('cmd', '')})")

    def _note(self, group: Group, kind: str, note: Fields) -> None:
        if kind == "exit":
            self._processes.exited(group.time, number(note.get("process")), number(note.get("status")))
        elif kind == "file" and (path := text(note.get("name"))) and "dev" in note:
            self._places.watch((note["dev"], note.get("inode", "")), path)
        elif kind == "end":
            self._ended = True

    def finish(self) -> None:
        if not self.activity.context.imported and not self._ended:
            self._gaps.add(*CUT_LOG)
        if self.activity.context.imported and not self._processes.saw_exits:
            self._gaps.add(
                "no-exits", "the log does not say when processes ended, so how many ran at once is not known"
            )


def _error(record: Fields, value: int) -> str:
    success = word(record.get("success"))
    return "" if success == "yes" else error_name(value) if success == "no" else KILLED
