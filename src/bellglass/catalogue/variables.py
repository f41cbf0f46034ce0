"""The settings and variables that change where an agent's requests go, or what its commands load."""

import re

_REDIRECTS = re.compile(r"(?:base_?url|endpoint|proxy)$", re.IGNORECASE)
_LOADS = re.compile(
    r"(?:PATH|ENV|SHELL|EDITOR|PAGER|ZDOTDIR|HOME|NODE_OPTIONS|PERL5OPT|RUBYOPT|JAVA_TOOL_OPTIONS|(?:LD|DYLD)_\w+"
    r"|PYTHON(?:STARTUP|HOME|PATH)|GIT_(?:SSH|CONFIG|ASKPASS|EXTERNAL)\w*|\w+_(?:ENV|SHELL|PREFIX|CONFIG_DIR|CA_CERTS)"
    r"|(?:PIP|UV)_\w*INDEX\w*|(?i:npm_config_(?:registry|script_shell|node_options)))"
)


def redirects(name: str) -> bool:
    return bool(_REDIRECTS.search(name))


def loads(name: str) -> bool:
    return bool(_LOADS.fullmatch(name)) and name != "NODE_ENV"
