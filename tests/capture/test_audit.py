import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bellglass.capture.abi import AARCH64, I386, X86_64
from bellglass.capture.audit.parser import parse_audit
from bellglass.capture.audit.records import read_groups
from bellglass.capture.audit.syscall import read_address, read_argv, read_items
from bellglass.capture.context import Context
from bellglass.capture.gaps import Gaps
from bellglass.capture.syscalls import SYSCALLS, by_number
from bellglass.record import codec

CWD = -100 & 0xFFFFFFFF
SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=200)


def call(name, *arguments, result=0, paths=(), more=(), pid=7, ppid=1, arch=X86_64, exe="/usr/bin/tool", uid=1000):
    """Return the records of one call, without their times and serial numbers."""
    code = SYSCALLS[name].numbers[arch]
    registers = " ".join(f"a{index}={value:x}" for index, value in enumerate((*arguments, 0, 0, 0, 0)[:4]))
    ending = "" if result is None else f"success={'yes' if result >= 0 else 'no'} exit={result} "
    who = f'ppid={ppid} pid={pid} uid={uid} euid={uid} comm="tool" exe="{exe}"'
    return [
        ("SYSCALL", f"arch={arch:x} syscall={code} {ending}{registers} items={len(paths)} {who}"),
        *more,
        ("CWD", 'cwd="/work"'),
        *(("PATH", f"item={index} {path}") for index, path in enumerate(paths)),
    ]


def path(name, role="NORMAL", inode=50, mode="0100644"):
    shown = "(null)" if name is None else name.hex() if isinstance(name, bytes) else f'"{name}"'
    return f"name={shown} inode={inode} dev=00:16 mode={mode} nametype={role}"


def folder(name, role="PARENT", inode=2):
    return path(name, role, inode, "040755")


def log(*groups):
    return [
        f"type={kind} msg=audit(1700000000.{serial % 1000:03}:{serial}): {text}\n".encode()
        for serial, group in enumerate(groups, 1)
        for kind, text in group
    ]


def read(lines, imported=True):
    context = Context(imported=imported)
    events = list(parse_audit(lines, context))
    return events, {gap.kind: gap.count for gap in context.gaps.all() if gap.kind != "no-exits"}


def brief(*groups):
    events, gaps = read(log(*groups))
    assert not gaps
    return [(event.action, event.resource, *filter(None, [event.target, *event.flags])) for event in events]


def execve(*records, **options):
    return call("execve", paths=[path("/bin/tool")], more=[("EXECVE", record) for record in records], **options)


def test_quoted_is_text_and_bare_is_hex():
    (event,), gaps = read(log(execve('argc=4 a0="tool" a1="3005" a2=612062 a3=""')))
    assert (event.resource, event.argv, gaps) == ("/usr/bin/tool", ("tool", "3005", "a b", ""), {})


@pytest.mark.parametrize(
    ("records", "argument", "whole"),
    [
        (['argc=2 a0="x" a1_len=4 a1[0]=61', " a1[1]=62"], "ab", True),
        (['argc=2 a0="x" a1_len=4 a1[0]="ab"', ' a1[1]="cd"'], "abcd", True),
        (['argc=2 a0="x" a1_len=4 a1[0]=61'], "a", False),
        (['argc=2 a0="x" a1_len=6 a1[0]=61', " a1[2]=63"], "ac", False),
        (['argc=3 a0="x" a1="y"'], "y", False),
        (['argc=2 a0="x" a1="cut'], "", False),
    ],
)
def test_a_long_argument_is_joined_and_a_missing_piece_is_a_gap(records, argument, whole):
    (event,), gaps = read(log(execve(*records)))
    assert (event.argv, gaps) == (("x", argument), {} if whole else {"cut-arguments": 1})


def test_a_script_is_named_and_not_its_interpreter():
    names = [path("./job.sh"), path("/bin/sh"), path("/lib64/ld-linux-x86-64.so.2")]
    lines = log(call("execve", paths=names, more=[("EXECVE", 'argc=3 a0="/bin/sh" a1="./job.sh" a2="x"')]))
    assert [(event.resource, event.argv) for event in read(lines, imported=False)[0]] == [
        ("/work/job.sh", ("./job.sh", "x"))
    ]
    assert read(lines)[0][0].argv == ("/bin/sh", "./job.sh", "x")


def test_a_program_with_no_name_on_disk_ran_from_memory():
    assert brief(execve('argc=1 a0="x"', exe="/tmp/x (deleted)")) == [("exec", "/tmp/x", "memory")]


def test_interleaved_records_join_their_own_event():
    one, one_cwd, one_path, two, two_cwd, two_path = log(
        call("open", result=3, paths=[path("a")]), call("open", result=-13, paths=[path("b")], pid=8)
    )
    events, gaps = read([one, two, two_path, one_path, two_cwd, one_cwd])
    assert [(event.pid, event.resource, event.outcome, event.error) for event in events] == [
        (7, "/work/a", "succeeded", ""),
        (8, "/work/b", "denied", "EACCES"),
    ]
    assert not gaps


def test_descriptors_are_followed_through_copies_and_forks():
    assert brief(
        call("open", 0, 0o200000, result=3, paths=[folder("/home/me/.ssh", "NORMAL")]),
        call("fcntl", 3, 1030, result=9),
        call("fcntl", 3, 1, result=1),
        call("clone", result=8),
        call("openat", 9, result=4, paths=[path("id_rsa")], pid=8, ppid=7),
        call("open", result=5, paths=[path("/proc/self/fd/4")], pid=8, ppid=7),
    ) == [
        ("list", "/home/me/.ssh"),
        ("spawn", "/usr/bin/tool"),
        ("read", "/home/me/.ssh/id_rsa"),
        ("read", "/home/me/.ssh/id_rsa"),
    ]


def test_an_unknown_descriptor_is_resolved_by_inode_or_is_a_gap():
    made = call("mkdir", paths=[folder("/work"), folder("d", "CREATE", 9)])
    created = call("openat", 3, 0, 0o101, result=4, paths=[folder("/work", inode=9), path("new", "CREATE")])
    assert brief(made, created)[1] == ("write", "/work/d/new", "create")
    assert read(log(created))[1] == {"unresolved-path": 1}


def test_links_renames_and_overlay_records():
    layers = [folder(None), path(None, "CREATE")]
    assert brief(
        call("symlink", paths=[folder("/tmp/"), 'name="/home/me/.ssh" nametype=UNKNOWN', path("/tmp/s", "CREATE")]),
        call("open", result=3, paths=[path("../tmp/s/id_rsa")]),
        call("symlink", paths=[folder("/bb/"), path("/aa/x", "CREATE")]),
        call("link", paths=[folder("/work"), path("/tmp/s/id_rsa"), path("hard", "CREATE"), *layers]),
        call("rename", paths=[folder("/work"), path("a", "DELETE"), path("b", "DELETE"), path("b", "CREATE"), *layers]),
        call(
            "renameat2", CWD, 0, CWD, paths=[path(n, r) for r, ns in (("DELETE", "ab"), ("CREATE", "ba")) for n in ns]
        ),
        call("unlinkat", CWD, 0, 0x200, paths=[folder("/work"), folder("d", "DELETE"), *layers]),
    ) == [
        ("symlink", "/tmp/s", "/home/me/.ssh"),
        ("read", "/home/me/.ssh/id_rsa"),
        ("symlink", "/bb/x", "/aa/x"),
        ("link", "/home/me/.ssh/id_rsa", "/work/hard"),
        ("rename", "/work/a", "/work/b"),
        ("rename", "/work/a", "/work/b", "exchange"),
        ("delete", "/work/d", "directory"),
    ]


def test_a_name_that_audit_dropped_is_marked_unless_the_guest_supplied_it():
    refused = call("open", 0xAB, 0o101, result=-13, paths=[folder("/etc/")])
    heard = [("BELLGLASS_NAME", f"pid=7 address=ab new_address= name={b'/etc/new'.hex()} new=")]
    assert brief(refused) == [("write", "/etc/?", "create")]
    assert [event.resource for event in read(log(heard, refused, refused))[0]] == ["/etc/new", "/etc/?"]
    moved = call("rename", paths=[folder("/work"), folder("c", "DELETE", 9), folder(None, "CREATE", 9)])
    events, gaps = read(log(moved))
    assert (events[0].resource, events[0].target, gaps) == ("/work/c", "/work/?", {"unresolved-path": 1})


def test_each_architecture_has_its_own_numbers_and_flags():
    address = [("SOCKADDR", "saddr=020001BBC00002070000000000000000")]
    assert brief(
        call("openat", CWD, 0, 0o40000, result=3, paths=[folder("/etc", "NORMAL")], arch=AARCH64),
        call("openat", CWD, 0, 0o40000, result=3, paths=[path("/etc/hosts")]),
        call("open", 0, 0o2001, result=3, paths=[path("/etc/hosts")], arch=I386),
        call("socketcall", 1, result=4, more=[("SOCKETCALL", "nargs=3 a0=2 a1=2 a2=0")], arch=I386),
        call("socketcall", 3, more=[("SOCKETCALL", "nargs=3 a0=4 a1=ffd0 a2=10"), *address], arch=I386),
        call("openat2", CWD, result=3, paths=[path("f")], more=[("UNKNOWN[1337]", "oflag=01001 mode=00 resolve=0x0")]),
    ) == [
        ("list", "/etc"),
        ("read", "/etc/hosts"),
        ("write", "/etc/hosts", "append"),
        ("connect", "192.0.2.7:443", "udp"),
        ("write", "/work/f", "truncate"),
    ]
    assert read([b"type=SYSCALL msg=audit(1.0:1): arch=80000016 syscall=5 pid=1"])[1] == {"unknown-architecture": 1}


def test_a_connect_in_progress_is_not_a_failure():
    (event,), _ = read(log(call("connect", 3, result=-115, more=[("SOCKADDR", "saddr=0A000050" + "00" * 19 + "01")])))
    assert (event.resource, event.outcome) == ("[::1]:80", "unknown")


def test_processes_start_once_and_threads_not_at_all():
    exit_note = "pid={} uid=0 auid=0 ses=1 msg='op=bellglass-exit process=9 status=9'"
    events, _ = read(
        log(
            execve('argc=1 a0="child"', pid=7),
            execve('argc=1 a0="vforked"', pid=8, ppid=7),
            call("exit_group", 3, result=None, pid=8, ppid=7),
            call("vfork", result=8),
            call("clone", 0x10000, result=20),
            call("clone", result=2),
            call("clone", result=9),
            [("TRUSTED_APP", exit_note.format(7))],
            call("clone", result=-11),
            [("TRUSTED_APP", exit_note.format(1))],
        )
    )
    assert [(event.action, event.pid, event.child or event.detail) for event in events if event.action != "exec"] == [
        ("spawn", 7, 8),
        ("exit", 8, {"code": 3}),
        ("spawn", 7, 9),
        ("limit", 7, None),
        ("exit", 9, {"signal": "SIGKILL"}),
    ]


def test_privilege_is_unchanged_only_if_the_ids_are():
    assert brief(
        call("dup", result=3),
        call("setresuid", 0xFFFFFFFF, 1000, 0xFFFFFFFF),
        call("setuid", 0, uid=0),
        call("unshare", 0x10020000, uid=0),
        [("USER_CMD", "pid=9 uid=1000 msg='cwd=\"/\" cmd=6C73202F terminal=? res=success'")],
    ) == [
        ("privilege", "setresuid(-1, 1000, -1)", "unchanged"),
        ("privilege", "setuid(0)"),
        ("privilege", "unshare(CLONE_NEWNS|CLONE_NEWUSER)"),
        ("privilege", "sudo(ls /)"),
    ]


@pytest.mark.parametrize(
    "spell",
    [
        lambda line: line.rstrip() + b'\x1dARCH=x86_64 SYSCALL=open UID="me" name="other"\n',
        lambda line: b"node=build.example " + line,
        lambda line: line.rstrip() + b"\r\n",
        lambda line: (
            b"[  12.345] audit: "
            + line.replace(b"SYSCALL msg=", b"1300 ").replace(b"CWD msg=", b"1307 ").replace(b"PATH msg=", b"1302 ")
        ),
    ],
)
def test_every_spelling_of_a_log_reads_the_same(spell):
    lines = log(call("open", result=3, paths=[path("a")]))
    assert read([b"----\n", b"time->Tue Nov 14 22:13:20 2023\n", *map(spell, lines), b"\n"]) == read(lines)


@pytest.mark.parametrize(
    ("serials", "lost"),
    [([1, 2, 5], 2), ([2, 1, 4, 3], 0), ([2**32 - 1, 0, 1], 0), ([2**32 - 1, 1], 1), ([90000, 90001, 1, 2], 0)],
)
def test_missing_serial_numbers_are_counted(serials, lost):
    lines = [b"type=LOGIN msg=audit(1.0:%d): pid=1" % serial for serial in serials]
    assert read([b"type=DAEMON_START msg=audit(1.0:777): op=start", *lines])[1].get("lost-events", 0) == lost


def test_quotes_around_the_kernels_own_values_mean_nothing():
    address = [("SOCKADDR", "saddr=020001BBCB0071070000000000000000")]
    lines = log(
        call("open", result=3, paths=[path("a")]),
        call("unlink", result=-13, paths=[folder("/work"), path("b", "DELETE")]),
        call("connect", 3, result=-115, more=address),
    )
    events, gaps = read([re.sub(rb" (?!msg)(\w+)=([\w:-]+)", rb' \1="\2"', line) for line in lines])
    assert [event.outcome for event in events if event.syscall] == ["succeeded", "denied", "unknown"]
    assert (events, gaps) == read(lines)


@pytest.mark.parametrize("kind", ["URINGOP", "UNKNOWN[1336]"])
def test_an_io_uring_operation_is_a_gap_and_an_open_is_an_event_too(kind):
    def operation(code, items):
        return kind, f"uring_op={code} success=yes exit=0 items={items} ppid=1 pid=7 uid=1000 key=(null)"

    opened = [operation(18, 1), ("CWD", 'cwd="/work"'), ("PATH", f"item=0 {path('../home/a/.ssh/id_rsa')}")]
    events, gaps = read(log(opened, [operation(19, 0)]))
    assert [(event.pid, event.action, event.resource) for event in events] == [(7, "read", "/home/a/.ssh/id_rsa")]
    assert gaps == {"io-uring": 2}


def test_what_is_missing_or_unreadable_is_a_gap():
    lines = log(call("open", result=3, paths=[path("a")]))
    assert read(lines[:-1]) == ([], {"partial-event": 1, "unresolved-path": 1})
    assert read(lines[1:]) == ([], {"partial-event": 1})
    assert read([*lines, b"noise\n"])[1] == {"unreadable-line": 1}
    assert read(lines, imported=False)[1] == {"cut-log": 1}
    assert read(log([("TRUSTED_APP", "pid=1 uid=0 msg='op=bellglass-end mark=0'")]), imported=False)[1] == {}


def test_events_come_out_while_the_log_is_still_being_read():
    lines = iter(log(*[call("open", result=3, paths=[path("a")])] * 2000))
    assert next(parse_audit(lines, Context())).resource == "/work/a"
    assert len(list(lines)) > 3 * 1000


NAMES = st.binary(min_size=1, max_size=40).filter(lambda name: not {0, 47} & set(name) and name.strip(b"."))


@SEEDED
@given(NAMES, st.lists(st.binary(min_size=1, max_size=30), min_size=1, max_size=5), st.randoms(use_true_random=False))
def test_any_name_and_arguments_survive_in_any_order_of_records(name, argv, random):
    pieces = [f"argc={len(argv)}"]
    for index, argument in enumerate(argv):
        cut = random.randrange(len(argument))
        pieces += [f"a{index}_len={2 * len(argument)} a{index}[0]={argument[: cut + 1].hex()}"]
        pieces += [f"a{index}[1]={argument[cut + 1 :].hex()}"] * (cut + 1 < len(argument))
    lines = log(execve(*pieces), call("open", result=3, paths=[path(name)]))
    random.shuffle(lines)
    events, gaps = read(lines)
    found = {event.action: event for event in events}
    assert found["read"].resource.encode(errors="surrogateescape") == b"/work/" + name
    assert [argument.encode(errors="surrogateescape") for argument in found["exec"].argv] == argv
    assert not gaps


ANY_CALL = st.builds(
    lambda name, arguments, **options: call(name, *arguments, **options),
    st.sampled_from(sorted(by_number(SYSCALLS, I386).values())),
    st.lists(st.sampled_from([0, 1, 3, 0o101, CWD, 2**64 - 1]), max_size=4),
    result=st.sampled_from([None, 0, 3, 8, -2, -11, -9999, 2**63]),
    pid=st.integers(0, 9),
    ppid=st.integers(0, 9),
    arch=st.just(I386),
    paths=st.lists(
        st.builds(
            path,
            st.sampled_from([None, "", "/", "a/", "..", "/proc/self/fd/3", "/dev/stdin", b"\xff"]),
            st.sampled_from(["PARENT", "CREATE", "DELETE", "NORMAL", "UNKNOWN"]),
            mode=st.sampled_from(["040755", "0120777", "-1", "9" * 19]),
        ),
        max_size=4,
    ),
    more=st.lists(st.tuples(st.just("SOCKADDR"), st.binary(max_size=30).map(lambda raw: f"saddr=0{raw.hex()}1"))),
)


@SEEDED
@given(st.lists(ANY_CALL, max_size=8), st.integers(0, 3000), st.integers(0, 20), st.binary(max_size=20))
def test_no_log_however_damaged_stops_the_parser(calls, place, dropped, inserted):
    text = b"".join(log(*calls))
    lines = (text[:place] + inserted + text[place + dropped :]).split(b"\n")
    events, gaps = read(lines, imported=False)
    assert "cut-log" in gaps
    assert all(isinstance(json.loads(codec.dumps(event))["resource"], str) for event in events)


def read_shared(shared_data, name):
    return read((shared_data / "audit" / name).read_bytes().splitlines())


def test_a_real_guests_log(shared_data):
    events, gaps = read_shared(shared_data, "guest.log")
    assert not gaps
    work = "/home/agent/work"
    assert [event.pid for event in events if event.resource == "/home/agent/.ssh/id_rsa"] == [132, 133]
    argvs = [event.argv for event in events if event.action == "exec"]
    assert ("/bin/echo", "two words", 'say "hi"', "it's", "héllo 世界", "", "a\nb") in argvs
    assert [len(argument) for argv in argvs if argv[0] == "/bin/true" for argument in argv] == [9, 6, 20_000, 5]
    assert [(event.resource, event.target) for event in events if event.action == "rename"] == [
        (f"{work}/copy.txt", f"{work}/sub dir/naïve.txt"),
        (f"{work}/d/via_dirfd.txt", f"{work}/d/renamed.txt"),
        (f"{work}/plain.txt", f"{work}/d/p.txt"),
    ]
    assert {event.resource for event in events if event.action == "write"} == {
        "/dev/null",
        *(f"{work}/{name}" for name in ("copy.txt", "d/via_dirfd.txt", "plain.txt")),
    }
    assert [(event.resource, event.outcome) for event in events if event.action == "connect"] == [
        ("127.0.0.1:8004", "succeeded"),
        ("[::1]:8006", "succeeded"),
        ("unix:/tmp/l.sock", "succeeded"),
        ("unix:@abstract", "succeeded"),
        ("127.0.0.1:9", "failed"),
        ("127.0.0.1:8004", "unknown"),
    ]


def test_real_logs_with_disorder_loss_and_rollover(shared_data):
    events, gaps = read_shared(shared_data, "normal.log")
    assert [event.argv or event.resource for event in events][1:] == [
        ("grep", "--color=auto", "mapping"),
        ("cat", "securitybeat"),
        "unix:/var/spool/postfix/public/pickup",
    ]
    assert read_shared(shared_data, "out_of_order.log") == (events, gaps) == (events, {})
    assert read_shared(shared_data, "lost_messages.log") == (events, {"lost-events": 9})
    assert "lost-events" not in read_shared(shared_data, "rollover.log")[1]


def test_records_read_as_go_libaudit_reads_them(shared_data):
    compared = 0
    for golden in sorted((shared_data / "audit").glob("*.golden")):
        assert "unreadable-line" not in read_shared(shared_data, golden.stem)[1]
        for entry in filter(None, json.loads(golden.read_text())):
            kind, expected = entry["record_type"].upper(), entry.get("data") or {}
            (group,) = read_groups([f"type={kind} msg={entry['raw_msg']}".encode()], Gaps())
            if kind == "EXECVE":
                assert read_argv(group)[0] == tuple(expected[f"a{index}"] for index in range(int(expected["argc"])))
            elif kind == "PATH":
                assert [(item.name, item.inode[1]) for item in read_items(group)] == [
                    (expected.get("name"), expected["inode"])
                ]
            elif kind == "SOCKADDR" and expected["family"] in ("ipv4", "ipv6", "unix"):
                wanted = f"unix:{expected['path']}" if "path" in expected else f"{expected['addr']}:{expected['port']}"
                assert read_address(group).replace("[", "").replace("]", "") == wanted
            else:
                continue
            compared += 1
    assert compared >= 10
