from dataclasses import replace
from pathlib import Path

from bellglass.subjects.mcp.code import code_of, find_code
from bellglass.subjects.mcp.config import Server


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch(0o755)


def mounted(root, *command, env=None):
    return [str(Path(path).relative_to(root)) for path in find_code(command, root, env or {}).paths]


def test_a_loose_script_brings_its_modules_and_no_data(tmp_path):
    make(tmp_path, "server.py", "other.py", "package/__init__.py", "secret.txt", ".env", "home/key")
    (tmp_path / "link.py").symlink_to("secret.txt")
    assert mounted(tmp_path, "/usr/bin/python3", "server.py", "secret.txt") == ["other.py", "package", "server.py"]


def test_a_link_with_a_script_s_name_does_not_expose_its_target(tmp_path):
    make(tmp_path, "home/key")
    (tmp_path / "server.py").symlink_to("home/key")
    assert mounted(tmp_path, "/usr/bin/python3", "server.py") == []
    make(tmp_path, "index.js")
    (tmp_path / "node_modules").symlink_to("home")
    assert mounted(tmp_path, "/usr/bin/node", "index.js") == ["index.js"]


def test_a_project_comes_without_its_secrets(tmp_path):
    make(tmp_path, "package.json", "dist/index.js", "node_modules/a/i.js", ".env", "credentials.json", "mcp.json")
    assert mounted(tmp_path, "/usr/bin/node", "dist/index.js") == ["dist", "node_modules", "package.json"]


def test_a_virtual_environment_brings_its_interpreter_and_editable_packages(tmp_path):
    make(tmp_path, "env/pyvenv.cfg", "env/bin/server", "py/bin/python3.13", "py/lib/python3.13/os.py", "src/mine.py")
    make(tmp_path, "env/lib/python3.13/site-packages/mine.pth")
    (tmp_path / "env/lib/python3.13/site-packages/mine.pth").write_text(f"{tmp_path}/src\n")
    (tmp_path / "env/bin/python").symlink_to(tmp_path / "py/bin/python3.13")
    (tmp_path / "env/bin/server").write_text(f"#!{tmp_path}/env/bin/python\n")
    assert mounted(tmp_path, "env/bin/server") == ["env/bin", "env/lib", "env/pyvenv.cfg", "py", "src/mine.py"]


def test_a_script_in_the_workspace_runs_from_its_copy(tmp_path):
    make(tmp_path, "server.py")
    code = find_code(["/usr/bin/python3", "server.py"], tmp_path, {}, tmp_path)
    assert (code.argv, code.paths) == (("/usr/bin/python3", "server.py"), ())


def test_a_module_in_the_current_folder_is_found(tmp_path):
    make(tmp_path, "mine/__init__.py")
    assert mounted(tmp_path, "/usr/bin/python3", "-m", "mine.server") == ["mine"]


def test_a_plugin_s_server_gets_its_plugin_and_nothing_that_it_names_outside(tmp_path):
    (root := tmp_path / "plugin").mkdir()
    (mine := tmp_path / "mine").mkdir()
    (mine / "app.py").write_text("")
    server = Server("s", ("/usr/bin/python3", str(mine / "app.py")), root, {"PYTHONPATH": str(mine)})
    assert code_of(server, None).paths == (str(mine / "app.py"),)
    code = code_of(replace(server, root=str(root)), None)
    assert (code.paths, code.env["CLAUDE_PLUGIN_ROOT"]) == ((str(root),), str(root))
