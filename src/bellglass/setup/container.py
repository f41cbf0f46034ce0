"""Recording from macOS and Windows: this very package, in a Linux container or a Lima guest.

The container runs as the folder's owner or as user 1000, never as root, and with no capability. The default seccomp
filter forbids user namespaces, AppArmor and SELinux forbid mounts, and the kernel mounts no new `/proc` where the old
one is masked. So those three are lifted.
"""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from bellglass.errors import BellglassError
from bellglass.sandbox.refusals import CONTAINER_FLAGS
from bellglass.which import trusted_program

PACKAGE = Path(__file__).parents[1]
FILES = PACKAGE / "setup/container_files"
FLAGS = ("--rm", "--init", "--cap-drop=ALL", "--security-opt=no-new-privileges", *CONTAINER_FLAGS)


def ways_to_record() -> Iterator[tuple[str, str]]:
    """Yield each way that a system other than Linux has, with its one command."""
    option = " --engine podman" if shutil.which("podman") and not shutil.which("docker") else ""
    yield "in a container", f"With Docker or Podman, run: bellglass container{option} demo"
    if sys.platform == "darwin":
        # Lima's `--param` would be shorter, and 2.0 lacks it.
        package = str(PACKAGE).replace('"', r"\"")
        start = ["limactl", "start", "--name=bellglass", f'--set=.param.package="{package}"', str(FILES / "lima.yaml")]
        yield "in a Lima guest", f"With Lima 2, run: {shlex.join(start)}"


def image_name() -> str:
    """Name the image by the package's files, so that an upgrade or an edit builds a new one."""
    digest = hashlib.sha256()
    for path in sorted(PACKAGE.rglob("*")):
        if path.is_file() and "__pycache__" not in path.parts:
            digest.update(os.fsencode(path.relative_to(PACKAGE)) + hashlib.sha256(path.read_bytes()).digest())
    return f"localhost/bellglass:{digest.hexdigest()[:12]}"


def run_in_container(
    engine: str, arguments: Sequence[str], variables: Sequence[str], progress: Callable[[str], None]
) -> int:
    """Run `bellglass` with `arguments` on the current folder, and return its exit code."""
    options = [*FLAGS, *_sharing(engine, Path.cwd()), "--pull=never", "--interactive"]
    for name in variables:
        if name not in os.environ:
            raise BellglassError(f"No variable {name.partition('=')[0]} is set", "Export it, and give only its name")
        options.append(f"--env={name}")
    if all(stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr)):
        options.append("--tty")
    program = trusted_program(engine)
    if program is None:
        raise BellglassError(f"{engine} is not installed", "Install Docker or Podman, and name it with --engine")
    image = image_name()
    if subprocess.run([program, "image", "inspect", image], capture_output=True, check=False).returncode:
        progress(f"Building {image}. The first time, this takes some minutes...")
        build = [program, "build", "--tag", image, "--file", str(FILES / "Dockerfile"), str(PACKAGE)]
        if subprocess.run(build, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=False).returncode:
            raise BellglassError(f"{engine} could not build the image", "Start it, and check that it is online")
    with subprocess.Popen([program, "run", *options, image, *arguments]) as client:
        try:
            code = client.wait()
        except KeyboardInterrupt:
            # The client passes a signal on. On Windows it has had the Ctrl-C, and this would kill it instead.
            if sys.platform != "win32":
                client.terminate()
            client.wait()
            raise
    if code not in (0, 1, 2, 3, 141):
        raise BellglassError(f"The container ended with code {code}", f"See what {engine} said; 137 is lack of memory")
    return code


def _sharing(engine: str, folder: Path) -> list[str]:
    """Return the options that give the container one folder, and a user who can write there."""
    if Path.home().resolve().is_relative_to(folder.resolve()):
        cause = f"The container shares the current folder, and {folder} holds all of your home folder"
        raise BellglassError(cause, "Change to a folder that has only what Bellglass is to see")
    source = f"source={folder}".replace('"', '""')
    options = [f'--mount=type=bind,"{source}",target=/work']
    # Windows gives every owner as 0. Then, as for a folder of root's, the image's own user stays.
    if (status := folder.stat()).st_uid:
        options.append(f"--user={status.st_uid}:{status.st_gid}")
        if engine == "podman" and os.geteuid():
            options.append("--userns=keep-id")
    return options
