import json
import os
import shutil
import zipapp
from pathlib import Path

import pytest

from bellglass.sandbox.programs import find_program
from bellglass.sandbox.vm import store
from bellglass.sandbox.vm.hypervisors import firecracker, qemu
from bellglass.sandbox.vm.image.build import build_image
from bellglass.sandbox.vm.image.kernel import cpio, load_order

DOUBLE = Path(__file__).with_name("double")


@pytest.fixture
def firecracker_double(monkeypatch, tmp_path):
    """Put the doubles of `firecracker` and `jailer` first on PATH. They are cached, so that tests share a snapshot."""
    image = build_image()
    sources = {path.name: path.read_bytes() for path in sorted(DOUBLE.glob("*.py"))}

    def make(folder):
        packed = tmp_path / "double"
        packed.mkdir()
        module = load_order(image.modules, ["vsock_loopback"])["vsock_loopback"]
        extra = {"modules/99-vsock_loopback.ko": module, "manager/sitecustomize.py": sources["relay.py"]}
        arguments = " ".join([*qemu.timer_arguments(), "mitigations=off"])
        settings = {"qemu": find_program(qemu.PROGRAM), "cpu": qemu.EMULATED_CPU, "arguments": arguments}
        (packed / "extra.cpio").write_bytes(cpio(extra))
        (packed / "settings.json").write_text(json.dumps(settings))
        (packed / "__main__.py").write_bytes(sources["firecracker.py"])
        (folder / "bin").mkdir()
        zipapp.create_archive(packed, folder / "bin/firecracker", "/usr/bin/python3 -I")
        shutil.copyfile(DOUBLE / "jailer.py", folder / "bin/jailer")
        for program in (folder / "bin").iterdir():
            program.chmod(0o755)

    folder = store.cached(store.folder_of("test-doubles") / store.digest(image.contents.id, sources), make)
    monkeypatch.setenv("PATH", f"{folder / 'bin'}:{os.environ['PATH']}")
    monkeypatch.setattr(firecracker, "KVM", os.devnull)
