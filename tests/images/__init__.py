"""Tiny images, and a registry of our own to serve them."""

import hashlib
import http.server
import importlib
import io
import json
import platform
import re
import shutil
import subprocess
import tarfile
import threading
from contextlib import contextmanager
from pathlib import Path

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]


def busybox_root(folder):
    """Make a root file system of Debian's busybox-static."""
    (folder / "bin").mkdir(parents=True)
    shutil.copy("/bin/busybox", folder / "bin")
    for applet in set(subprocess.check_output(["/bin/busybox", "--list"], text=True).split()) - {"busybox"}:
        (folder / "bin" / applet).symlink_to("busybox")
    return folder


def python_root(folder):
    """Add the system's Python, our own pytest, and a library that imports two modules if they are there."""
    python = Path("/usr/bin/python3").resolve()
    library = Path("/usr/lib", python.name)
    unused = shutil.ignore_patterns("test", "config-*", "sitecustomize.py", "idlelib", "pydoc_data", "ensurepip")
    shutil.copytree(library, f"{busybox_root(folder)}{library}", ignore=unused)
    linked = subprocess.check_output(["ldd", python, *library.glob("lib-dynload/*.so")], text=True)
    for path in {str(python), *re.findall(r"(/\S+) \(0x", linked)}:
        Path(f"{folder}{path}").parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, f"{folder}{path}")
    (folder / "usr/bin/python3").symlink_to(python.name)
    site = folder / "usr/local/lib" / python.name / "dist-packages"
    for name in ("pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments"):
        shutil.copytree(Path(importlib.import_module(name).__file__).parent, site / name)
    shutil.copy(importlib.import_module("py").__file__, site)
    tries = (f"try:\n    import {name}_speedup\nexcept ImportError:\n    pass\n" for name in ("optional", "other"))
    (site / "uses_speedups.py").write_text("".join(tries))
    return folder


def tar_bytes(members, folder=None):
    """Pack `folder`, then `members`: names with their bytes, or with the attributes of a special member."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        if folder:
            archive.add(folder, ".")
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            attributes, content = (content, b"") if isinstance(content, dict) else ({"size": len(content)}, content)
            for key, value in attributes.items():
                setattr(info, key, value)
            archive.addfile(info, io.BytesIO(content))
    return data.getvalue()


def oci_layout(folder, layers, tag="latest", **config):
    """Write an image of these tars into an OCI layout, beside any that it already holds."""

    def blob(kind, data):
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        digest = hashlib.sha256(data).hexdigest()
        (folder / "blobs/sha256" / digest).write_bytes(data)
        return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": f"sha256:{digest}", "size": len(data)}

    (folder / "blobs/sha256").mkdir(parents=True, exist_ok=True)
    stored = [blob("layer.v1.tar", layer) for layer in layers]
    rootfs = {"type": "layers", "diff_ids": [layer["digest"] for layer in stored]}
    described = blob(
        "config.v1+json", {"architecture": ARCHITECTURE, "os": "linux", "config": config, "rootfs": rootfs}
    )
    manifest = blob("manifest.v1+json", {"schemaVersion": 2, "config": described, "layers": stored})
    others = [entry for name, entry in _tags(folder).items() if name != tag]
    manifests = [*others, {**manifest, "annotations": {"org.opencontainers.image.ref.name": tag}}]
    (folder / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": manifests}))
    (folder / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
    return folder


def _tags(layout):
    index = layout / "index.json"
    entries = json.loads(index.read_text())["manifests"] if index.exists() else []
    return {entry["annotations"]["org.opencontainers.image.ref.name"]: entry for entry in entries}


@contextmanager
def serve_registry(layout):
    """Serve a layout on loopback by the pull half of the distribution protocol. Yields its address and request log."""
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            name = self.path.rpartition("/")[2]
            digest = _tags(layout).get(name, {"digest": name})["digest"]
            blob = layout / "blobs/sha256" / digest.removeprefix("sha256:")
            body = blob.read_bytes() if blob.is_file() else b"{}"
            self.send_response(200 if blob.is_file() or self.path == "/v2/" else 404)
            self.send_header("Content-Type", "application/vnd.oci.image.manifest.v1+json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *args):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()
