"""Everything that a user's program may depend on. `python -m tests.compatibility.surface` prints it."""

import inspect
import json
import re

import click
import msgspec

import bellglass
from bellglass.analysis.compare.comparison import Comparison
from bellglass.cli.main import bellglass as main
from bellglass.record.run import Run


def command_line(command=main, path="bellglass"):
    context = click.Context(command)
    yield path
    for parameter in command.params:
        for name in (*parameter.opts, *parameter.secondary_opts) if isinstance(parameter, click.Option) else ():
            yield f"{path} {name}"
            yield from (f"{path} {name} {choice}" for choice in getattr(parameter.type, "choices", ()))
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            yield from command_line(command.get_command(context, name), f"{path} {name}")


def keys(info, path):
    for field in getattr(info, "fields", ()):
        yield f"{path}.{field.encode_name}"
        yield from keys(field.type, f"{path}.{field.encode_name}")
    yield from (f"{path} = {value}" for value in getattr(info, "values", ()))
    inner = [getattr(info, name) for name in ("item_type", "value_type", "type") if hasattr(info, name)]
    for part in (*inner, *getattr(info, "types", ())):
        yield from keys(part, path)


def python_api():
    for name in bellglass.__all__:
        value = getattr(bellglass, name)
        yield f"bellglass.{name}"
        if inspect.isfunction(value):
            for place, parameter in enumerate(inspect.signature(value).parameters.values()):
                where = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else place
                yield f"bellglass.{name}({where}: {re.sub(':.*?( = |$)', r' ', str(parameter)).strip()})"
    yield from (
        f"bellglass.Record.{name}" for name in ("events", "verify", "payload") if hasattr(bellglass.Record, name)
    )


def surface():
    values = {"spec": bellglass.Spec, "event": bellglass.Event, "run.json": Run, "check": bellglass.Judgement}
    described = (
        keys(msgspec.inspect.type_info(kind), name) for name, kind in {**values, "compare": Comparison}.items()
    )
    return sorted({*command_line(), *python_api(), *(key for own in described for key in own)})


if __name__ == "__main__":
    print(json.dumps(surface(), indent=0))
