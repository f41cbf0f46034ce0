"""The commands that build a Dockerfile in a tool sandbox."""

import posixpath
import shlex
from collections.abc import Mapping

from bellglass.images.dockerfile import Dockerfile
from bellglass.images.store import Image
from bellglass.images.tool_sandbox import JOB, PATH, POLICY, ToolSandbox
from bellglass.sandbox.protocol import Mount

CONTEXT = f"{JOB}/context"
RESULT = f"oci:{JOB}/built:image"
_BUILDAH = ("buildah", "--storage-driver", "vfs", "--root", f"{JOB}/store", "--runroot", f"{JOB}/run")
_SETTINGS = "/run/bellglass"
_TRUST = ("--signature-policy", POLICY)


def base_mount(number: int, base: Image) -> Mount:
    return Mount(base.root, f"/bases/{number}")


def load_base(tools: ToolSandbox, number: int, base: Image) -> tuple[str, ...]:
    """Return the command that makes an unpacked image known to buildah."""
    name, settings = f"base-{number}", base.settings
    config = [f"--env={key}={value}" for key, value in {"PATH": PATH, **settings.env}.items()]
    config += [f"--workingdir={settings.workdir or '/'}", f"--user={settings.user}"]
    commands = [
        ("from", *_TRUST, "--name", name, "scratch"),
        ("copy", "-q", name, base_mount(number, base).path, "/"),
        ("config", *config, name),
        ("commit", *_TRUST, "-q", "--rm", name, f"localhost/{name}"),
    ]
    return tools.command("/bin/sh", "-c", " && ".join(shlex.join((*_BUILDAH, *command)) for command in commands))


def build(
    tools: ToolSandbox, dockerfile: Dockerfile, env: Mapping[str, str], files: Mapping[str, bytes]
) -> tuple[str, ...]:
    """Return the command that builds `RESULT`. Each RUN gets `env` and `files`, and the image keeps neither."""
    # Moved out of the way: installing ca-certificates must be able to replace the image's own bundle.
    moved = {path: f"{_SETTINGS}/{posixpath.basename(path)}" for path in files}
    for path, data in files.items():
        tools.write(f"settings/{posixpath.basename(path)}", data)
    bases = {base: f"localhost/base-{number}" for number, base in enumerate(dockerfile.bases)}
    options = ["--file", tools.write("Dockerfile", dockerfile.render(bases, env).encode()), "--tag", RESULT]
    # chroot isolation shares the caller's namespaces, which are the sandbox's. The OCI format would drop SHELL.
    options += ["--isolation", "chroot", "--format", "docker", "--pull-never", "--layers=false"]
    options += [f"--volume={JOB}/settings:{_SETTINGS}"]
    options += [f"--build-arg={key}={moved.get(value, value)}" for key, value in env.items()]
    return tools.command(*_BUILDAH, "bud", *_TRUST, *options, CONTEXT)
