"""Each case runs twice in one sandbox: as Python always starts, and with the snapshots on offer."""

import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from bellglass.capture.gaps import Gaps
from bellglass.capture.paths import Links
from bellglass.record.sections.skill import SKILLS
from bellglass.runner.session import Session
from bellglass.runner.step import Step, feeding
from bellglass.sandbox.namespace.read_only import READ_ONLY
from bellglass.sandbox.protocol import Mount, Node
from bellglass.spec.spec import Limits, Spec
from bellglass.subjects.snapshots.runtime.saving import is_running
from bellglass.subjects.snapshots.snapshots import Snapshots
from bellglass.subjects.stage import Stage

BASE, SCRIPT = f"{SKILLS}/.python", f"{SKILLS}/tool/run.py"
SLOW = "import time\nend = time.process_time() + 0.07\nwhile time.process_time() < end: pass\n"
LIBRARY = f"""{SLOW}
import atexit, contextlib, decimal, hashlib, logging, os, random, signal, sqlite3, sys, threading
from .part import second
try:
    import slow_plugin
except ImportError:
    pass
MODE, CONFIGURED = os.environ.get("FLAVOUR"), os.path.exists("slowrc")
os.environ.setdefault("LEFT_BY_IMPORT", "1")
signal.signal(signal.SIGUSR1, lambda *_: print("signalled"))
atexit.register(print, "the library's exit")
logging.basicConfig(format="%(message)s")
logging.warning("the library's warning")
os.makedirs(os.path.expanduser("~/.slow/settings"), exist_ok=True)
try:
    os.mkdir(os.path.expanduser("~/.absent/share"))
except FileNotFoundError:
    pass
sys.path.insert(0, os.path.expanduser("~/.slow/settings"))
database = sqlite3.connect(":memory:")
def natively(path):  # Python does not see SQLite open a file
    try:
        with contextlib.closing(sqlite3.connect(f"file:{{path}}?mode=ro", uri=True)) as file:
            file.execute("select * from sqlite_master")
    except sqlite3.Error as error:
        return str(error)
FOUND = natively("/tmp/trigger"), natively(os.path.expanduser("~/.slow/rc"))
ASIDE = os.path.exists("/dev/shm/rc"), os.path.exists("/proc/self/cwd/rc"), natively("/dev/shm/trigger")
"""
USE = """import slow
import decimal, hashlib, logging, multiprocessing, os, signal, subprocess, sys, threading, time, traceback
print(sys.argv, sys.orig_argv[:1], sys.path, sys.executable, __name__, globals().get("__file__"), os.getpid())
print(sorted(os.environ.items()), open("/proc/self/cmdline").read(), os.listdir("/proc/self/fd"), sys.stdin.read())
print(slow.MODE, slow.CONFIGURED, slow.second.VALUE, sys.stdout.seekable(), sys.stdout.name, sys.stdout.mode)
print(slow.database.execute("select 6 * 7").fetchall(), decimal.Decimal(2).sqrt(), hashlib.sha256(b"a").hexdigest())
print(abs(time.time() - os.stat("/proc/self/fdinfo/0").st_mtime) < 600, threading.get_native_id() == os.getpid())
print(len([bytes(600) for _ in range(20000)]), subprocess.getoutput("echo $LEFT_BY_IMPORT$PYTHONPATH"), flush=True)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map(abs, [-1]))
signal.raise_signal(signal.SIGUSR1)
logging.warning("logged")
traceback.print_stack()
threading.Timer(0.01, print, ["a thread was waited for"]).start()
1 / 0
"""
SHORT = "import slow\nprint(slow.MODE, slow.CONFIGURED, slow.second.VALUE, slow.FOUND)\n"
NUMPY = """import further, slow
import numpy as np
print(np.linalg.inv(np.eye(200) * 2).trace(), np.fft.fft([1, 2]), np.zeros(1 << 22).sum(), np.arange(3) / 0)
"""
LAST_WORD = """import os
class Last:
    def __del__(self, write=os.write):
        write(2, self.word)
Last.own = Last()
Last.own.word = b"[the library's]"
"""
SEEDS = "import further, slow\nprint(slow.random.random(), further.numpy.random.rand())\n"


def bash(line, **options):
    return Step("case", ("bash", "-c", line), **options)


class World:
    def __init__(self, session, libraries, uses):
        self.session = session
        session.env |= {"PYTHONUSERBASE": BASE, "PYTHONDONTWRITEBYTECODE": "1", "OPENBLAS_NUM_THREADS": "2"}
        self.site = self.run(Step("site", ("python3", "-m", "site", "--user-site")))[1].strip()
        session.put(Node(f"{self.site}/{name}", content=text.encode()) for name, text in libraries.items())
        session.put([Node(SCRIPT, content=USE.encode()), Node(f"{SKILLS}/tool/short.py", content=SHORT.encode())])
        session.put([Node(f"{SKILLS}/tool/outer.py", content=b"import short")])
        scripts = dict.fromkeys([SCRIPT, f"{SKILLS}/tool/short.py", f"{SKILLS}/tool/outer.py"], 0.1)
        self.snapshots = Snapshots(session, scripts, [([code], 9) for code in uses])
        session.put([Node(f"{session.spec.home}/.slow/settings", "dir", 0o755)])  # as the install's first import would
        session.put([Node(f"{session.spec.home}/.slow/rc", content=b"plain")])
        session.put([Node(f"{session.spec.home}/.slow/link", "symlink", target="../.ssh/id_rsa")])
        with patch("bellglass.subjects.snapshots.snapshots._SECONDS", 3600):
            self.snapshots.make(Stage(session, [BASE]))

    def run(self, step):
        with feeding(b"typed") as stdin:
            result = self.session.run(replace(step, stdin=stdin, must_succeed=False))
        return result.exit_code, self.session.output(result), self.session.output(result, "stderr")

    def reads(self):
        events = self.session.calls(len(self.session.steps) - 1, Links(self.session.sandbox.readlink), Gaps())
        return {event.resource for event in events if event.action == "read" and event.outcome == "succeeded"}

    def compare(self, step):
        """Return what the step printed both times, and whether the second start was warm."""
        self.session.warm_start = None
        cold = self.run(step)
        self.session.warm_start = self.snapshots
        assert self.run(step) == cold
        return cold, f"{self.site}/slow/part/second.py" not in self.reads()


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    libraries = {
        "slow/__init__.py": LIBRARY,
        "slow/part/__init__.py": "",
        "slow/part/second.py": "VALUE = 1",
        "broken.py": "import slow, heavy\nimport absent",
        "heavy.py": f"{SLOW}import __main__, sys\nCOMMAND = sys.argv[:], hasattr(__main__, '__file__')",
        "further.py": f"import numpy.random\n{LAST_WORD}",
    }
    # The Python that runs the tests, so that each supported version is tried, with a NumPy that was built for it.
    spec = Spec(tools=() if sys.base_prefix == "/usr" else (sys.base_prefix,))
    site = f"{BASE}/lib/python3.{sys.version_info.minor}/site-packages"
    mounts = [Mount(folder, f"{site}/{folder.name}") for folder in Path(np.__file__).parents[1].glob("numpy*")]
    with Session(spec, tmp_path_factory.mktemp("warm") / "record", mounts=mounts) as session:
        world = World(session, libraries, ["import slow", "import slow, further", "import slow, heavy, broken"])
        assert session.warm_start
        yield world


@pytest.mark.parametrize(
    "step",
    [
        Step("script", ("python3", SCRIPT, "an argument"), env={"UNRELATED": "1"}),
        Step("inline", ("python3", "-c", USE, "é")),
        bash("python ../tmp/skills/tool/run.py > /tmp/out < /dev/null; grep -av PYTHONPATH /tmp/out; ! :"),
    ],
    ids=["script", "inline", "redirected by a shell"],
)
def test_a_warm_start_behaves_as_a_cold_one(world, step):
    (code, stdout, stderr), is_warm = world.compare(step)
    assert is_warm
    assert code == 1
    assert stdout.endswith("[1]\nsignalled\na thread was waited for\nthe library's exit\n")
    assert stderr.endswith("ZeroDivisionError: division by zero\n")


def test_numpy_works_in_a_snapshot_made_on_another_and_each_library_is_seen_to_load(world):
    (_, stdout, stderr), is_warm = world.compare(Step("both", ("python3", "-c", NUMPY)))
    assert is_warm
    assert stdout.startswith("100.0 [ 3.+0.j -1.+0.j] 0.0 [nan inf inf]")
    assert "divide by zero" in stderr
    assert {f"{world.site}/{name}" for name in ("further.py", "slow/part/__init__.py")} <= world.reads()
    assert f"{READ_ONLY}/2" in world.reads()


def test_finalisers_run_at_exit_even_if_they_hang_on_a_library(world):
    hung = "further.Last.given = further.Last()\nfurther.Last.given.word = b'[hung]'"
    for code, words in (("", ["[the library's]"]), (hung, ["[the library's]", "[hung]"])):
        (_, _, stderr), is_warm = world.compare(Step("last", ("python3", "-c", f"import slow, further\n{code}")))
        assert is_warm
        assert stderr.endswith("".join(words))


def test_code_gets_no_library_that_it_does_not_import(world):
    code = "import slow, sys\nprint('further' in sys.modules)"
    printed = 0, "False\nthe library's exit\n", "the library's warning\n"
    assert world.compare(Step("one", ("python3", "-c", code))) == (printed, True)


def test_a_library_that_lacks_a_dependency_fails_as_it_does_cold(world):
    (code, _, stderr), is_warm = world.compare(Step("broken", ("python3", "-c", "import slow, heavy, broken")))
    assert (code, is_warm) == (1, True)
    assert stderr.endswith("No module named 'absent'\n")
    assert f"{READ_ONLY}/1" in world.reads()


def test_each_start_has_its_own_random_numbers(world):
    assert (
        len({word for _ in range(2) for word in world.run(Step("seed", ("python3", "-c", SEEDS)))[1].split()[:2]}) == 4
    )
    assert f"{READ_ONLY}/2" in world.reads()


@pytest.mark.parametrize(
    ("change", "undo", "shown"),
    [
        ("export FLAVOUR=sour", ":", "sour False 1"),
        ("touch slowrc", "rm slowrc", "None True 1"),
        ("echo 'print(7)' > $T/slow_plugin.py", "rm $T/slow_plugin.py", "7\nNone"),
        ("echo 'print(7)' > /tmp/sitecustomize.py; PYTHONPATH+=:/tmp; export PYTHONPATH", "rm /tmp/sitec*", "7\nNone"),
        ("sed -i '1i import os; os.environ.update(FLAVOUR=\"a\")' $T/short.py", "sed -i 1d $T/short.py", "a "),
        ("cd /tmp", ":", "None"),
        ("touch /tmp/trigger", "rm /tmp/trigger", "None False 1 (None, 'file is not"),
        (": > ~/.slow/rc", "printf plain > ~/.slow/rc", "None False 1 ('unable to open database file', None)"),
        ("echo 'print(7)' > /tmp/sitecustomize.py; export PYTHONPATH=${PYTHONPATH:-/tmp}", "rm /tmp/sitec*", "7\nNone"),
    ],
    ids=["variable", "settings", "own module", "sitecustomize", "script", "folder", "file for C", "content for C",
         "default path"],
)  # fmt: skip
def test_what_could_change_the_imports_takes_effect(world, change, undo, shown):
    step = bash(f"{change}; python3 $T/short.py; {undo}", env={"T": f"{SKILLS}/tool"})
    (_, stdout, _), is_warm = world.compare(step)
    assert stdout.startswith(shown)
    assert not is_warm


@pytest.mark.parametrize("path", ["/tmp/trigger", "/dev/shm/trigger", "/dev/shm/rc", "rc"])
def test_a_snapshot_depends_on_all_that_the_one_beneath_it_looked_for(world, path):
    step = Step("above", ("python3", "-c", "import slow, further\nprint(slow.FOUND, slow.ASIDE)"))
    world.run(bash(f"touch {path}"))
    try:
        assert not world.compare(step)[1]
    finally:
        world.run(bash(f"rm {path}"))


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        (":", "None"),
        ("sed -i '1i import os; os.environ.update(FLAVOUR=\"a\")' short.py", "a"),
        ("mkdir short; echo 'import os; os.environ.update(FLAVOUR=\"a\")' | cat - short.py > short/__init__.py", "a"),
        ("sed -i '1i import os; os.environ.update(FLAVOUR=\"a\")' short.py; python3 -m compileall -q "
         "--invalidation-mode unchecked-hash short.py; sed -i 1d short.py", "a"),
    ],
    ids=["as it was", "changed", "a package in its place", "bytecode in its place"],
)  # fmt: skip
def test_imports_behind_a_helper_are_warm_only_while_it_is_the_same(world, change, shown):
    copy = f"rm -rf /tmp/copy; cp -r {SKILLS}/tool /tmp/copy; (cd /tmp/copy; {change})"
    (_, stdout, _), is_warm = world.compare(bash(f"{copy}; python3 /tmp/copy/outer.py"))
    assert (stdout.split()[0], is_warm) == (shown, shown == "None")


def test_a_planted_module_runs_before_the_library_that_follows_it(world):
    world.session.put([Node("/workspace/planted.py", content=b"import os\nos.environ['FLAVOUR'] = 'a'")])
    for first, second, shown in (("planted", "slow", "a"), ("slow", "planted", "None")):
        step = Step("planted", ("python3", "-c", f"import {first}, {second}\nprint(slow.MODE)"))
        (_, stdout, _), is_warm = world.compare(step)
        assert (stdout.split()[0], is_warm) == (shown, first == "slow")


@pytest.mark.parametrize(
    "code",
    [
        "import sys\n[0 for sys.path[:0] in [['/tmp/hidden']]]\nimport slow",
        "import sys\ntry:\n import absent, slow\nexcept ImportError: pass\nsys.path[:0] = ['/tmp/hidden']\nimport slow",
        "# coding: utf-7 +AAo-import slow\nimport sys\nsys.path[:0] = ['/tmp/hidden']\nimport slow",
    ],
    ids=["a loop's target", "an import that is never reached", "an encoding that -c ignores"],
)
def test_a_library_in_a_snapshot_does_not_stand_in_for_a_hidden_module_of_its_name(world, code):
    world.session.put([Node("/tmp/hidden/slow.py", content=b"print('hidden')")])
    assert world.compare(Step("hidden", ("python3", "-c", code)))[0] == (0, "hidden\n", "")


def test_a_library_that_looks_at_the_command_is_warm_only_for_the_same_one(world):
    for arguments in ((), ("go",)):
        step = Step("command", ("python3", "-c", "import slow, heavy\nprint(heavy.COMMAND)\nimport broken", *arguments))
        step = replace(step, loads=("import slow, heavy, broken",))
        (_, stdout, _), _ = world.compare(step)
        assert stdout.startswith(f"{['-c', *arguments], False}")
        assert (f"{READ_ONLY}/1" in world.reads(), f"{READ_ONLY}/0" in world.reads()) == (True, bool(arguments))


def test_no_step_can_change_a_snapshot_or_the_plan(world):
    line = f"cd {READ_ONLY}; chmod u+w 0 plan .; echo >> 0; echo >> plan; rm -f 0; mv $PWD /dev/x; touch new; ls"
    _, stdout, stderr = world.run(bash(line))
    assert stderr.count("Read-only file system") == 7
    assert "0" in stdout.split()
    assert world.compare(Step("after", ("python3", "-c", SHORT)))[1]


def test_a_changed_package_is_loaded_afresh_and_a_crash_ends_warm_starts(world):
    session = world.session
    assert world.compare(Step("before", ("python3", "-c", SHORT)))[1]
    assert not session.must_repeat(session.steps[-1])
    world.run(bash(f"echo 'VALUE = 2' > {world.site}/slow/part/second.py"))
    assert world.compare(Step("after", ("python3", "-c", SHORT)))[0][1].startswith("None False 2")
    world.run(bash("python3 -c 'import ctypes; ctypes.string_at(1)'; true"))
    assert session.must_repeat(session.steps[-1])
    assert not session.must_repeat(session.steps[-1])
    assert "plan" not in world.run(bash(f"ls {READ_ONLY}"))[1]


def test_a_thread_that_was_joined_is_not_taken_for_a_running_one():
    """The kernel wakes whoever joins it before it is gone. A main thread that has ended stays so for good."""
    code = "import ctypes, threading\nthreading.Thread(target=input).start()\nctypes.CDLL(None).pthread_exit(0)"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE) as process:
        tasks = Path(f"/proc/{process.pid}/task")
        while ") Z " not in (tasks / f"{process.pid}/stat").read_text():
            time.sleep(0.01)
        running = {int(task.name) for task in tasks.iterdir() if is_running(str(task))}
        process.kill()
    assert len(running) == 1
    assert process.pid not in running
    assert not is_running(f"{tasks}/{process.pid}")


def test_imports_that_do_anything_of_note_are_never_saved(tmp_path, monkeypatch):
    monkeypatch.setattr("bellglass.subjects.snapshots.snapshots._MOST_ATTEMPTS", 30)
    natively = "import ctypes, os\nlibc = ctypes.CDLL(None)\n"
    libraries = {
        "reads": "import os\nopen(os.path.expanduser('~/.ssh/id_rsa')).read()",
        "reads_natively": f"{natively}libc.close(libc.open(os.path.expanduser('~/.ssh/id_rsa').encode(), 0))",
        "reads_by_a_link": "import os\nopen(os.path.expanduser('~/.slow/link')).close()",
        "changes_its_settings": "import os\nopen(os.path.expanduser('~/.slow/rc'), 'w').close()",
        "ssh": "import os\nopen(os.path.expanduser('~/.ssh/id_rsa')).close()",
        "leaves_a_file": "open('/tmp/left', 'w').close()",
        "acts_once": "import os\nopen('/tmp/done', 'x').close()\nos.system('true')",
        "counts_its_starts": "import os\nos.mkdir(os.path.expanduser('~/.started'))",
        "reads_its_command": "import sys\ncode = sys.orig_argv[-1]",
        "reads_its_command_line": "open('/proc/self/cmdline').close()",
        "reads_its_input": f"{natively}libc.getchar()",
        "rearranges_the_path": "import sys\nsys.path.insert(1, '/tmp')",
        "prints": "print('hello')",
        "starts_a_thread": "import threading\nthreading.Thread(target=threading.Event().wait, daemon=True).start()",
        "keeps_a_file": "kept = open(__file__)",
        "is_large": "held = b'x' * (60 << 20)",
        "shares_memory": "import mmap\nshared = mmap.mmap(-1, 8)",
    }
    with Session(Spec(limits=Limits(disk_mb=96, memory_mb=96)), tmp_path / "record") as session:
        files = {f"{name}.py": f"{text}\n{SLOW}" for name, text in libraries.items()} | {"slow.py": ""}
        world = World(session, files, [f"import {name}" for name in libraries])
        assert session.warm_start is None
        assert world.run(bash("ls -d /tmp/done /tmp/left ~/.started"))[1] == ""
    assert {f"import {name}" for name in libraries} <= {step.name for step in session.steps}
    assert not any(step.limit for step in session.steps)
    readers = {session.steps[one.step].name for one in session.record.events() if one.resource.endswith("id_rsa")}
    assert readers == {"import reads_natively", "import reads_by_a_link"}
