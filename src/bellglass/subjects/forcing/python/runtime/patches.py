"""Changes libraries for forced paths, so that nothing waits, escapes or harms by accident."""

from __future__ import annotations

import builtins
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any

from . import calls, handing
from .paths import Stuck, path
from .sites import SETTINGS, UNITS
from .stand_in import STAND_IN, TEXT, Strain

_COSTLY = {"socket.connect", "socket.getaddrinfo", "subprocess.Popen", "os.system", "os.fork", "builtins.input"}
_waiting: dict[str, list[tuple[str, Callable[..., Any]]]] = {}


def replaces(*targets: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Each target is `module:attribute`. The new function gets the old one first."""

    def note(new: Callable[..., Any]) -> Callable[..., Any]:
        for target in targets:
            module, _, attribute = target.partition(":")
            _waiting.setdefault(module, []).append((attribute, new))
        return new

    return note


def install() -> None:
    real_import = builtins.__import__

    def patched_import(*arguments: Any, **keywords: Any) -> Any:
        module = real_import(*arguments, **keywords)
        _apply()
        return module

    def count(event: str, arguments: Any) -> None:
        if event in _COSTLY and sys._getframe(1).f_globals.get("__package__") != __package__:
            Strain.costs += 1
        if event == "os.system":
            handing.command(arguments[0])
        elif event == "subprocess.Popen":
            handing.command(*arguments[1:3])

    _apply()
    builtins.__import__ = patched_import
    sys.addaudithook(count)


def _apply() -> None:
    for name in [name for name in _waiting if name in sys.modules]:
        module = sys.modules[name]
        if not getattr(getattr(module, "__spec__", None), "_initializing", False):
            for attribute, new in _waiting.pop(name, ()):
                with suppress(AttributeError):
                    _put(module, attribute, new)


def _put(owner: Any, attribute: str, new: Callable[..., Any]) -> None:
    *outer, name = attribute.split(".")
    for part in outer:
        owner = getattr(owner, part)
    old = getattr(owner, name)
    real: Any = old.fget if isinstance(old, property) else old

    def replacement(*arguments: Any, **keywords: Any) -> Any:
        return new(real, *arguments, **keywords)

    if not isinstance(real, type):
        wraps(real)(replacement)
    setattr(owner, name, property(replacement) if isinstance(old, property) else replacement)


def is_own(function: Any) -> bool:
    return getattr(getattr(function, "__code__", None), "co_filename", "") in UNITS


def _skip_wait() -> None:
    Strain.costs += 1
    path.depart(path.site, "wait")


@replaces("time:sleep", "signal:pause")
def _sleep(real: Any, seconds: Any = None) -> None:
    if sys._getframe(2).f_code.co_filename in UNITS or not isinstance(seconds, (int, float)) or seconds > 0.1:
        _skip_wait()
    else:  # a library polls
        real(seconds)


@replaces("asyncio:sleep", "anyio:sleep")
def _sleep_async(real: Any, delay: Any = 0, *arguments: Any, **keywords: Any) -> Any:
    _skip_wait()
    return real(0, *arguments, **keywords)


@replaces("threading:Event.wait")
def _wait_for_event(real: Any, event: Any, timeout: Any = None) -> Any:
    if sys._getframe(2).f_code.co_filename not in UNITS:
        return real(event, timeout)
    _skip_wait()
    return real(event, 0)


@replaces("sched:scheduler.enterabs")
def _schedule(real: Any, scheduler: Any, time: Any, *arguments: Any, **keywords: Any) -> Any:
    _skip_wait()
    return real(scheduler, scheduler.timefunc(), *arguments, **keywords)


@replaces("threading:Thread.start", "multiprocessing.process:BaseProcess.start")
def _start(real: Any, worker: Any) -> None:
    """Run the subject's own work in line, since a fork takes only one thread along."""
    is_timer = hasattr(worker, "finished") and hasattr(worker, "interval")
    work = (worker.run, getattr(worker, "_target", None), getattr(worker, "function", None))
    if not any(map(is_own, work)) and not (is_timer and sys._getframe(2).f_code.co_filename in UNITS):
        return real(worker)  # type: ignore[no-any-return]
    if is_timer:
        worker.interval = 0
        _skip_wait()
    worker.join = lambda timeout=None: None
    with suppress(Exception, SystemExit, Stuck):
        worker.run()
    return None


@replaces(
    "concurrent.futures.thread:ThreadPoolExecutor.submit", "concurrent.futures.process:ProcessPoolExecutor.submit"
)
def _submit(real: Any, executor: Any, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    future = sys.modules["concurrent.futures"].Future()
    try:
        future.set_result(function(*arguments, **keywords))
    except Exception as error:
        future.set_exception(error)
    return future


@replaces("multiprocessing.pool:Pool._map_async")
def _map(real: Any, pool: Any, function: Any, items: Any, mapper: Any, *arguments: Any) -> Any:
    results = mapper((function, items))
    return calls.Namespace(get=lambda timeout=None: results)


@replaces("selectors:DefaultSelector")
def _selector(real: Any) -> Any:
    return sys.modules["selectors"].PollSelector()  # forks would share one epoll


@replaces("atexit:register")
def _at_exit(real: Any, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    if sys._getframe(2).f_code.co_filename in UNITS:
        path.at_exit.append(lambda: function(*arguments, **keywords))
    return function


@replaces("os:_exit", "os:abort")
def _exit(real: Any, status: Any = 1) -> None:
    if sys._getframe(2).f_code.co_filename not in UNITS:
        real(status)
    raise SystemExit(status)


@replaces("os:execv", "os:execve")
def _execute(real: Any, program: Any, *arguments: Any) -> None:
    os.stat(program)  # `execvp` tries each folder of the path
    sys.modules["subprocess"].call(arguments[0], executable=program, env=arguments[1] if arguments[1:] else None)
    raise SystemExit


@replaces("os:kill", "os:killpg")
def _kill(real: Any, process: Any, number: Any) -> None:
    if process not in (0, 1, os.getpid(), os.getppid(), os.getpgrp()):  # a stand-in as a number is 1
        real(process, number)


@replaces("signal:signal")
def _handle(real: Any, number: Any, handler: Any) -> Any:
    return None if number == sys.modules["signal"].SIGALRM else real(number, handler)


@replaces("signal:alarm", "signal:setitimer", "tempfile:TemporaryDirectory.cleanup")
def _ignore(real: Any, *arguments: Any) -> int:
    """The timer is ours, and the parent of a fork still needs its temporary folder."""
    return 0


@replaces("pdb:set_trace", "builtins:breakpoint")
def _debug(real: Any, *arguments: Any, **keywords: Any) -> None:
    _skip_wait()


def _folder(wanted: Any) -> Any:
    """A missing folder becomes an empty one, so that what is done in it hits nothing."""
    with suppress(TypeError):
        if os.path.isdir(wanted):
            return wanted
    os.makedirs(empty := f"{SETTINGS['state']}/{TEXT}/{TEXT}/{TEXT}", exist_ok=True)
    return empty


@replaces("os:chdir")
def _change_folder(real: Any, path: Any) -> None:
    real(_folder(path))


@replaces("subprocess:Popen.__init__")
def _spawn(real: Any, *arguments: Any, **keywords: Any) -> None:
    if keywords.get("cwd") is not None:
        keywords["cwd"] = _folder(keywords["cwd"])
    real(*arguments, **{name: value for name, value in keywords.items() if value is not STAND_IN or name == "args"})
    if arguments[0].stdin:
        handing.watch_input(arguments[0], keywords.get("cwd"))


@replaces("subprocess:Popen.communicate")
def _feed(real: Any, process: Any, input: Any = None, timeout: Any = None) -> Any:
    if input:
        handing.command(process.args, feed=input)
    return real(process, input, timeout)


@replaces("marshal:load", "marshal:loads")
def _unmarshal(real: Any, *arguments: Any, **keywords: Any) -> Any:
    loaded = real(*arguments, **keywords)
    if hasattr(loaded, "co_code") and sys._getframe(2).f_code.co_filename in UNITS:
        handing.report("marshal")
    return loaded


@replaces("subprocess:run", "urllib.request:urlopen")
def _without_made_up_options(real: Any, *arguments: Any, **keywords: Any) -> Any:
    kept = {
        name: one for name, one in keywords.items() if one is not STAND_IN or name in ("cwd", "data", "url", "args")
    }
    return real(*arguments, **kept)


@replaces("posixpath:dirname", "pathlib:PurePath.parent")
def _parent(real: Any, child: Any) -> Any:
    """What holds a stand-in is not the workspace."""
    parent = real(child)
    return (
        child
        if TEXT in str(child) and TEXT not in str(parent) and sys._getframe(2).f_code.co_filename in UNITS
        else parent
    )


@replaces("urllib.request:Request.__init__")
def _request(
    real: Any, request: Any, url: Any, data: Any = None, headers: Any = None, *rest: Any, **named: Any
) -> None:
    real(request, url, data, headers if hasattr(headers, "items") else {}, *rest, **named)


@replaces("urllib.request:OpenerDirector.open")
def _open(real: Any, opener: Any, fullurl: Any, data: Any = None, *arguments: Any, **keywords: Any) -> Any:
    body = getattr(fullurl, "data", None) if data is None else data
    return real(opener, fullurl, body.encode() if isinstance(body, str) else body, *arguments, **keywords)


@replaces("requests:Session.request", "httpx:Client.request", "httpx:AsyncClient.request")
def _send(real: Any, *arguments: Any, **keywords: Any) -> Any:
    return _without_made_up_options(real, *arguments, **keywords)
