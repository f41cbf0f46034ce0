"""YAML that a subject wrote. Whatever is wrong with it is a `yaml.YAMLError`."""

from typing import Any

import yaml

from bellglass.tomlfile import without_surrogates

_LONGEST_NUMBER = 1000


class _Strings(yaml.BaseLoader):
    def construct_scalar(self, node: Any) -> str:
        return without_surrogates(super().construct_scalar(node))


class _Typed(yaml.SafeLoader):
    def construct_scalar(self, node: Any) -> str:
        text = super().construct_scalar(node)
        if node.tag.endswith((":int", ":float")) and len(text) > _LONGEST_NUMBER:
            raise yaml.MarkedYAMLError(problem="a number is too long", problem_mark=node.start_mark)
        return without_surrogates(text)

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Leave merge keys to be refused: each can double the work."""


def parse_yaml(text: str, *, typed: bool) -> Any:
    """Unless it is `typed`, there are only strings, lists and tables, and tags mean nothing."""
    try:
        return yaml.load(text, _Typed if typed else _Strings)
    except RecursionError:
        raise yaml.YAMLError("it is nested too deeply") from None
    except (ValueError, LookupError, AttributeError, OverflowError) as error:  # as for `!!bool a` or "\UFFFFFFFF"
        raise yaml.YAMLError(f"a value cannot be read: {error}") from None
