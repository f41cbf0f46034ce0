"""One run of a target: its limits in CPU time, and the faults that it finds."""

import atexit
import faulthandler
import json
import os
import signal
import sys
import traceback
from pathlib import Path

_NETWORK = {"socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"}


class Hang(BaseException):
    """No `except Exception` of a parser may catch it."""


def cpu_seconds():
    return sum(os.times()[:4])


def _refuse_network(event, _):
    assert event not in _NETWORK, event


def _hang(*_):
    raise Hang


class Campaign:
    def __init__(self, feed, folder, seconds, hang):
        self.folder, self.faults = folder, folder / "faults"
        self.faults.mkdir(parents=True, exist_ok=True)
        self._feed, self._seconds, self._hang = feed, seconds, hang
        self._began, self._executions, self._found = None, 0, {}
        # If the process dies, this file holds the input that killed it.
        self._running = (self.faults / f"running-{os.getpid()}").open("wb", buffering=0)
        atexit.register(os.unlink, self._running.name)
        sys.addaudithook(_refuse_network)
        signal.signal(signal.SIGPROF, _hang)
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_seconds", 0))
        faulthandler.register(signal.SIGVTALRM, chain=True)

    def start_clock(self):
        """Call it for each new input: to read the corpus again is no fuzzing."""
        if self._began is None:
            self._began, self._executions = cpu_seconds(), 0

    def run(self, data):
        self.attempt(data)
        spent = 0 if self._began is None else cpu_seconds() - self._began
        if spent >= self._seconds:
            totals = {"seconds": round(spent, 1), "executions": self._executions, "faults": sorted(self._found)}
            print(json.dumps(totals), flush=True)
            # libFuzzer would take `sys.exit` for a crash.
            atexit._run_exitfuncs()
            os._exit(int(bool(self._found)))

    def attempt(self, data):
        self._executions += 1
        os.pwrite(self._running.fileno(), data, 0)
        self._running.truncate(len(data))
        # A loop in C never gets to Python's handler, so the kernel ends that one. RLIMIT_CPU would count from the
        # process's start, by a clock that drifts from `os.times` on a busy machine.
        signal.setitimer(signal.ITIMER_VIRTUAL, 3 * self._hang)
        try:
            signal.setitimer(signal.ITIMER_PROF, self._hang)
            try:
                self._feed(data)
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
        except (Exception, Hang) as error:
            self._save(data, error)

    def _save(self, data, error):
        """Keep the shortest input for each kind of error and line of ours."""
        frames = [(frame.f_globals.get("__name__", ""), line) for frame, line in traceback.walk_tb(error.__traceback__)]
        frames = [one for one in frames if one[0] != __name__] or frames
        ours = [one for one in frames if one[0].startswith(("bellglass", "_bellglass", "fuzz"))]
        name = "{}-{}-{}".format(type(error).__name__, *(ours or frames)[-1])
        if len(data) < self._found.get(name, len(data) + 1):
            self._found[name] = len(data)
            (self.faults / name).write_bytes(data)
            Path(f"{self.faults / name}.txt").write_text("".join(traceback.format_exception(error)), errors="replace")
