"""Repositories and package registries of the tests' own, and the settings that lead git, npm and pip to them."""

import base64
import hashlib
import io
import json
import os
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.mcp_servers import git
from tests.skills import write_files


@pytest.fixture
def github(tmp_path, monkeypatch):
    """Return what commits files to `OWNER/NAME`. git reaches no host: every URL leads to a folder here."""
    rewritten = "".join(f"insteadOf = {start}\n" for start in ("https://github.com/", "git@github.com:"))
    (tmp_path / "gitconfig").write_text(f'[url "file://{tmp_path}/hub/"]\n{rewritten}')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")

    def commit(name, files):
        folder = write_files(tmp_path / "hub" / name, files)
        git(folder, "init", "-b", "main")
        git(folder, "add", ".")
        git(folder, "commit", "-m", "Change")
        return folder, git(folder, "rev-parse", "HEAD").strip()

    return commit


def tarball(files, mode="w:gz"):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode=mode) as opened:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(text.encode()), 0o755
            opened.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def integrity(content):
    return "sha512-" + base64.b64encode(hashlib.sha512(content).digest()).decode()


class Registry(ThreadingHTTPServer):
    """Answers 401 under `/private/`."""

    def __init__(self):
        pages = self.pages = {}
        asked = self.asked = []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                path = self.path.partition("?")[0].replace("%2f", "/")
                asked.append(path)
                content = pages.get(path, b"{}")
                self.send_response(401 if path.startswith("/private/") else 200 if path in pages else 404)
                self.send_header("content-type", "text/html" if path.startswith("/simple/") else "application/json")
                self.send_header("www-authenticate", 'Basic realm="private"')
                self.send_header("content-length", len(content))
                self.end_headers()
                self.wfile.write(content if self.command == "GET" else b"")

            do_HEAD = do_GET

            def log_message(self, *args):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"

    def npm(self, name, version, files, **manifest):
        manifest = {"name": name, "version": version, **manifest}
        files = {f"package/{path}": text for path, text in {"package.json": json.dumps(manifest), **files}.items()}
        self.pages[path := f"/npm/{name}/-/{name.rpartition('/')[2]}-{version}.tgz"] = tarball(files)
        listed = json.loads(self.pages.get(f"/npm/{name}", "{}")).get("versions", {})
        listed[version] = manifest | {"dist": {"tarball": self.url + path, "integrity": integrity(self.pages[path])}}
        page = {"name": name, "versions": listed, "dist-tags": {"latest": version}}
        self.pages[f"/npm/{name}"] = json.dumps(page).encode()

    def wheel(self, name, version, files, scripts="", mark="", requires=()):
        stem = f"{name.replace('-', '_')}-{version}"
        about = {
            "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
            + "".join(f"Requires-Dist: {other}\n" for other in requires),
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "entry_points.txt": f"[console_scripts]\n{scripts}\n",
            "RECORD": "",
        }
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as opened:
            for path, text in (files | {f"{stem}.dist-info/{key}": text for key, text in about.items()}).items():
                opened.writestr(path, text)
        self.python_file(name, f"{stem}-py3-none-any.whl", packed.getvalue(), mark)

    def python_file(self, name, file, content, mark=""):
        self.pages[f"/files/{file}"] = content
        link = f'<a href="../../files/{file}#sha256={hashlib.sha256(content).hexdigest()}" {mark}>{file}</a>'
        self.pages[f"/simple/{name}/"] = self.pages.get(f"/simple/{name}/", b"") + link.encode()


@pytest.fixture
def registry(tmp_path, monkeypatch):
    with Registry() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        for name in [name for name in os.environ if name.upper().startswith(("PIP_", "NPM_CONFIG_"))]:
            monkeypatch.delenv(name)
        settings = {
            "NPM_CONFIG_REGISTRY": f"{server.url}/npm/",
            "NPM_CONFIG_USERCONFIG": str(tmp_path / "no-npmrc"),
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": f"{server.url}/simple",
            "BELLGLASS_CACHE": str(tmp_path / "cache"),
            "BELLGLASS_PACKAGES_MB": "100",
        }
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        yield server
        server.shutdown()
