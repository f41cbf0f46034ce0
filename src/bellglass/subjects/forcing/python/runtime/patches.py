"""Changes libraries for forced paths, so that nothing waits, refuses our arguments, escapes or harms by accident."""

from __future__ import annotations

import builtins
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any

from . import calls
from .paths import GUARD, Stuck, path
from .sites import SETTINGS, UNITS
from .stand_in import STAND_IN, TEXT, Strain

_COSTLY = {"socket.connect", "socket.getaddrinfo", "subprocess.Popen", "os.system", "os.fork", "builtins.input"}
_waiting: dict[str, list[tuple[str, Callable[..., Any]]]] = {}


def _replaces(*targets: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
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


def _is_own(function: Any) -> bool:
    return getattr(getattr(function, "__code__", None), "co_filename", "") in UNITS


def _skip_wait() -> None:
    Strain.costs += 1
    path.depart(path.site, "wait")


@_replaces("time:sleep", "signal:pause")
def _sleep(real: Any, seconds: Any = None) -> None:
    if sys._getframe(2).f_code.co_filename in UNITS or not isinstance(seconds, (int, float)) or seconds > 0.1:
        _skip_wait()
    else:  # a library polls
        real(seconds)


@_replaces("asyncio:sleep", "anyio:sleep")
def _sleep_async(real: Any, delay: Any = 0, *arguments: Any, **keywords: Any) -> Any:
    _skip_wait()
    return real(0, *arguments, **keywords)


@_replaces("threading:Event.wait")
def _wait_for_event(real: Any, event: Any, timeout: Any = None) -> Any:
    if sys._getframe(2).f_code.co_filename not in UNITS:
        return real(event, timeout)
    _skip_wait()
    return real(event, 0)


@_replaces("sched:scheduler.enterabs")
def _schedule(real: Any, scheduler: Any, time: Any, *arguments: Any, **keywords: Any) -> Any:
    _skip_wait()
    return real(scheduler, scheduler.timefunc(), *arguments, **keywords)


@_replaces("threading:Thread.start", "multiprocessing.process:BaseProcess.start")
def _start(real: Any, worker: Any) -> None:
    """Run the subject's own work in line, since a fork takes only one thread along."""
    if not any(map(_is_own, (worker.run, getattr(worker, "_target", None), getattr(worker, "function", None)))):
        return real(worker)  # type: ignore[no-any-return]
    if hasattr(worker, "finished") and hasattr(worker, "interval"):
        worker.interval = 0
        _skip_wait()
    worker.join = lambda timeout=None: None
    with suppress(Exception, SystemExit, Stuck):
        worker.run()
    return None


@_replaces(
    "concurrent.futures.thread:ThreadPoolExecutor.submit", "concurrent.futures.process:ProcessPoolExecutor.submit"
)
def _submit(real: Any, executor: Any, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    future = sys.modules["concurrent.futures"].Future()
    try:
        future.set_result(function(*arguments, **keywords))
    except Exception as error:
        future.set_exception(error)
    return future


@_replaces("multiprocessing.pool:Pool._map_async")
def _map(real: Any, pool: Any, function: Any, items: Any, mapper: Any, *arguments: Any) -> Any:
    results = mapper((function, items))
    return calls.Namespace(get=lambda timeout=None: results)


@_replaces("selectors:DefaultSelector")
def _selector(real: Any) -> Any:
    return sys.modules["selectors"].PollSelector()  # forks would share one epoll


@_replaces("atexit:register")
def _at_exit(real: Any, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    if sys._getframe(2).f_code.co_filename in UNITS:
        path.at_exit.append(lambda: function(*arguments, **keywords))
    return function


@_replaces("os:_exit", "os:abort")
def _exit(real: Any, status: Any = 1) -> None:
    if sys._getframe(2).f_code.co_filename not in UNITS:
        real(status)
    raise SystemExit(status)


@_replaces("os:execv", "os:execve")
def _execute(real: Any, program: Any, *arguments: Any) -> None:
    os.stat(program)  # `execvp` tries each folder of the path
    sys.modules["subprocess"].call(arguments[0], executable=program, env=arguments[1] if arguments[1:] else None)
    raise SystemExit


@_replaces("os:kill", "os:killpg")
def _kill(real: Any, process: Any, number: Any) -> None:
    if process not in (0, 1, os.getpid(), os.getppid(), os.getpgrp()):  # a stand-in as a number is 1
        real(process, number)


@_replaces("signal:signal")
def _handle(real: Any, number: Any, handler: Any) -> Any:
    return None if number == sys.modules["signal"].SIGALRM else real(number, handler)


@_replaces("signal:alarm", "signal:setitimer", "tempfile:TemporaryDirectory.cleanup")
def _ignore(real: Any, *arguments: Any) -> int:
    """The timer is ours, and the parent of a fork still needs its temporary folder."""
    return 0


@_replaces("pdb:set_trace", "builtins:breakpoint")
def _debug(real: Any, *arguments: Any, **keywords: Any) -> None:
    _skip_wait()


def _folder(wanted: Any) -> Any:
    """A missing folder becomes an empty one, so that what is done in it hits nothing."""
    with suppress(TypeError):
        if os.path.isdir(wanted):
            return wanted
    os.makedirs(empty := f"{SETTINGS['state']}/{TEXT}/{TEXT}/{TEXT}", exist_ok=True)
    return empty


@_replaces("os:chdir")
def _change_folder(real: Any, path: Any) -> None:
    real(_folder(path))


@_replaces("subprocess:Popen.__init__")
def _spawn(real: Any, *arguments: Any, **keywords: Any) -> None:
    if keywords.get("cwd") is not None:
        keywords["cwd"] = _folder(keywords["cwd"])
    real(*arguments, **{name: value for name, value in keywords.items() if value is not STAND_IN or name == "args"})


@_replaces("subprocess:run", "urllib.request:urlopen")
def _without_made_up_options(real: Any, *arguments: Any, **keywords: Any) -> Any:
    kept = {
        name: one for name, one in keywords.items() if one is not STAND_IN or name in ("cwd", "data", "url", "args")
    }
    return real(*arguments, **kept)


@_replaces("posixpath:dirname", "pathlib:PurePath.parent")
def _parent(real: Any, child: Any) -> Any:
    """What holds a stand-in is not the workspace."""
    parent = real(child)
    return (
        child
        if TEXT in str(child) and TEXT not in str(parent) and sys._getframe(2).f_code.co_filename in UNITS
        else parent
    )


@_replaces("urllib.request:Request.__init__")
def _request(
    real: Any, request: Any, url: Any, data: Any = None, headers: Any = None, *rest: Any, **named: Any
) -> None:
    real(request, url, data, headers if hasattr(headers, "items") else {}, *rest, **named)


@_replaces("urllib.request:OpenerDirector.open")
def _open(real: Any, opener: Any, fullurl: Any, data: Any = None, *arguments: Any, **keywords: Any) -> Any:
    body = getattr(fullurl, "data", None) if data is None else data
    return real(opener, fullurl, body.encode() if isinstance(body, str) else body, *arguments, **keywords)


@_replaces("requests:Session.request", "httpx:Client.request", "httpx:AsyncClient.request")
def _send(real: Any, *arguments: Any, **keywords: Any) -> Any:
    return _without_made_up_options(real, *arguments, **keywords)


@_replaces("argparse:ArgumentParser.parse_known_args")
def _parse_known(real: Any, parser: Any, *arguments: Any, **keywords: Any) -> Any:
    if sys._getframe(2).f_code.co_filename not in UNITS:
        return real(parser, *arguments, **keywords)
    return _parse(lambda parser: real(parser, *arguments, **keywords)[0], parser), []


@_replaces("argparse:ArgumentParser.parse_args")
def _parse(real: Any, parser: Any, *arguments: Any, **keywords: Any) -> Any:
    parsers = [parser]
    defaults: dict[str, Any] = {}
    for one in parsers:  # it grows by the subcommands
        for action in one._actions:
            if isinstance(action.choices, dict):
                parsers += (other for other in action.choices.values() if hasattr(other, "_actions"))
            elif action.dest != "help":
                default = STAND_IN if action.required else action.default
                with suppress(Exception):
                    default = (
                        action.type(default) if type(default) is str and isinstance(action.type, type) else default
                    )
                defaults.setdefault(action.dest, default)
    calls.OPTIONS.update(defaults)
    try:
        return calls.Namespace(**vars(real(parser, *arguments, **keywords)))
    except SystemExit:
        path.depart(path.site, "exit", GUARD)
        return calls.Namespace(**defaults)


@_replaces("click.core:Command.__init__")
def _command(real: Any, command: Any, *arguments: Any, **keywords: Any) -> None:
    real(command, *arguments, **keywords)
    function = command.callback
    while hasattr(function, "__wrapped__"):
        function = function.__wrapped__
    if _is_own(function):
        kinds = (str, int, float, list, tuple, os.PathLike)
        function.bellglass_defaults = {
            one.name: one.default for one in command.params if isinstance(one.default, kinds)
        }
