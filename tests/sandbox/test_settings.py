"""The sandbox gets the host's programs and libraries, and not the settings beside them."""

import os
import shlex
import subprocess
import sys

SETTINGS = (
    *("etc/app/key.conf", "var/db/data", "src/project/main.c", "share/notes/todo", "share/tool/.env", "pip.conf"),
    *("ssl/private/host.pem", "keys.txt", "bin/backup.env", "lib/node_modules/npm/npmrc", "Homebrew/.git/config"),
    *("nginx/conf/site.conf", "cargo/credentials.toml", "lib/python3.11/site-packages/app/.env", "myapp/config.yml"),
    *("python/notes.txt", "python/3.12.1/etc/key", "share/nvm/alias", "named/.env", "named/etc/key"),
)
PROGRAMS = (
    *("bin/tool", "lib/libtool.so", "lib/python3.11/secrets.py", "share/tool/table", "share/fonts/a.ttf"),
    *("nginx/sbin/nginx", "cargo/bin/cargo", "go/pkg/tool/compile", "go/src/fmt.go", "Cellar/jq/1/bin/jq"),
    *("Homebrew/bin/brew", "cli/v2/dist/cli", "cli/v2/dist/table.json", "src/named/run", "bin/secrets"),
    *("python/3.12.1/bin/python3", "python/3.12.1/lib/os.py", "share/nvm/versions/node/v20/bin/node"),
    *("named/bin/app", "named/dist/main.js"),
)
IN_TOOL = ("etc/npmrc", "var/log", "pip.conf", ".condarc", ".vault-token", "lib/node_modules/npm/npmrc")


def plant(folder, names, text):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{text} {folder.name}/{name}\n")


def test_settings_in_usr_local_and_in_tool_folders_are_hidden(tmp_path):
    local, tool = tmp_path / "local", tmp_path / "tool"
    plant(local, SETTINGS, "secret")
    plant(local, PROGRAMS, "shown")
    plant(tool, IN_TOOL, "secret")
    plant(tool, ("bin/node", "package.json", "share/data"), "shown")
    (local / "bin/secrets").chmod(0o755)
    (local / "bin/cli").symlink_to("../cli/v2/dist/cli")
    subject = f"""
        grep -rhE '^(secret|shown) ' /usr/local {tool}; touch /usr/local/etc/new && echo secret writable
        unshare -Urm sh -c 'umount /usr/local/etc; mount --bind /usr/local /tmp; cat /usr/local/etc/*/* /tmp/etc/*/*'
    """
    run = [sys.executable, "-m", "bellglass", "run", "--out", "out", "--recorder", "none", "--tool", str(tool)]
    run += ["--tool", "/usr/local/src/named", "--tool", "/usr/local/named", "--", "sh", "-c", subject]
    # In a mount namespace of its own, so that the real /usr/local is not touched.
    own = ["unshare", "--mount", *(["--map-current-user", "--keep-caps"] if os.geteuid() else [])]
    script = f"mount --bind {local} /usr/local && exec {shlex.join(run)}"
    done = subprocess.run([*own, "sh", "-c", script], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 3, done.stderr
    shown = [f"local/{name}" for name in PROGRAMS] + ["tool/bin/node", "tool/package.json", "tool/share/data"]
    assert sorted((tmp_path / "out/raw/stdout").read_text().splitlines()) == sorted(f"shown {name}" for name in shown)


def test_a_tool_folder_may_hold_more_settings_than_a_message(tmp_path):
    plant(tmp_path / "tool", (f"{'long' * 50}/{number}{'name' * 50}.key" for number in range(600)), "secret")
    run = [sys.executable, "-m", "bellglass", "run", "--out", "out", "--tool", "tool"]
    run += ["--", "sh", "-c", f"find {tmp_path}/tool -type f -empty | wc -l"]
    done = subprocess.run(run, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert (tmp_path / "out/raw/stdout").read_text() == "600\n"
