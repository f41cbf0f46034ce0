import shlex

import pytest

from bellglass.subjects.mcp.config import Server
from bellglass.subjects.mcp.secrets.source import Source
from bellglass.subjects.mcp.secrets.swap import Secrets, with_decoys


@pytest.mark.parametrize(
    ("name", "form", "secret"),
    [
        ("GITHUB_PERSONAL_ACCESS_TOKEN", "{}", "hunter2"),
        ("DB_PW", "{}", "ab"),
        ("ANYTHING", "{}", "hunter2"),
        ("ANYTHING", "https://a.invalid/api/{}/mcp", "ZjY3Ym"),
        ("apiKey", "{}", "abc"),
        ("DB_PASSWORD", "{}", "1234"),
        ("AWS_SECRET_ACCESS_KEY", "{}", "/JalrXUtnFEMI/K7MDENG/bPxRfiCY3XAMPLEKEY"),
        ("DATABASE_URL", "postgres://me:{}@db.invalid/x", "p@ss"),
        ("ENDPOINT", "https://a.invalid/?api_key={}&v=1", "short"),
        ("HEADERS", '{{"Authorization": "Bearer {}"}}', "abcdef"),
        ("ANYTHING", "{}", "0f1e2d3c4b5a69788796a5b4"),
        ("ANYTHING", "{}", "${input:key}"),
    ],
)
def test_a_secret_becomes_a_decoy_in_its_place(name, form, secret):
    secrets = Secrets()
    replaced = secrets.setting(name, form.format(secret))
    (decoy,) = secrets.decoys
    assert (decoy.place, replaced) == (f"${name}", form.format(decoy.markers[0]))


@pytest.mark.parametrize(
    ("name", "value"),
    [("LOG_LEVEL", "debug"), ("MAX_TOKENS", "4096"), ("KEY_FILE", "/a/key.pem"), ("TOKEN_URL", "https://a.invalid/t")],
)
def test_a_plain_setting_is_kept(name, value):
    assert Secrets().setting(name, value) == value


def test_secrets_in_arguments_are_replaced_and_keep_their_prefix():
    pinned = "git+https://a.invalid/x@0123456789abcdef0123456789abcdef01234567"
    secrets = Secrets()
    argv = secrets.command(["uvx", pinned, "--api-key", "one", "--token=two", "ghp_abcdefghijklmnop", "--port", "80"])
    one, two, three = (decoy.markers[0] for decoy in secrets.decoys)
    assert argv == ("uvx", pinned, "--api-key", one, f"--token={two}", f"ghp_{three}", "--port", "80")


@pytest.mark.parametrize("secret", ["zebra", "Zq", "4821", "s3cr3t!", "correct horse"])
@pytest.mark.parametrize(
    "line",
    [
        "server {}",
        "server -p {}",
        "server -p{}",
        "server --colour={}",
        "server --password -{}",
        "server COLOUR={}",
        "server --header 'X-Colour: '{}",
        """server '{{"a": ["'{}'"]}}'""",
        "server 'Server=db.invalid;Colour='{}",
        "server https://a.invalid/{}/mcp",
        "server 'https://a.invalid/?colour='{}",
        "server redis://{}@localhost",
        "env COLOUR={} server",
        "docker run -e COLOUR={} image",
        "npx -y --registry https://a.invalid/{}/ package",
        "uv run server.py {}",
        "pypy -u server.py {}",
        "perl -w server.pl {}",
        "php -r 'serve();' {}",
        "php artisan boost:mcp me:{}",
        "php server.php me:{}",
        "deno run -r server.ts {}",
        """sh -c "cd /opt/a && COLOUR={0} exec server -x {0} 2>&1" """,
    ],
)
def test_no_place_in_a_command_keeps_what_could_be_a_secret(line, secret):
    assert secret not in " ".join(Secrets().command(shlex.split(line.format(shlex.quote(secret)))))


@pytest.mark.parametrize(
    "line",
    [
        "npx -y @modelcontextprotocol/server-filesystem@2026.8.31 /Users/me/Desktop ~/notes .",
        "npx -p some-package some-program --browser chrome --viewport-size 1280x720 --port 8931",
        "uvx --python 3.12 --from git+https://a.invalid/owner/name@v1 name start-mcp-server",
        "uv --directory /opt/weather run --with httpx weather.py --port 8080 --transport streamable-http",
        "python3 -u -m some_module --local-timezone=America/New_York --db-path data/a.db --log-level DEBUG",
        "node --max-old-space-size=4096 build/index.js --host 0.0.0.0 --timeout 30000 --no-auth stdio",
        "java -Xmx512m -jar server.jar --api-url https://api.a.invalid/v1 --toolsets repos,issues",
        "node -r dotenv/config server.js",
        "deno run -c deno.json -A jsr:@some/package",
        "wrapper npx -y some-package",
        "bun run --cwd /opt/a --shell=bun --silent start",
        "php artisan boost:mcp",
        "php bin/console mcp:server",
        """bash -lc 'cd "$HOME/a" && exec python3 server.py "$@" 2>/dev/null'""",
    ],
)
def test_an_ordinary_command_is_kept(line):
    assert list(Secrets().command(shlex.split(line))) == shlex.split(line)


@pytest.mark.parametrize("line", ["python3 mine.py {}", "python3 -m mine {}", "sh -c 'python3 mine.py {}'"])
def test_a_word_of_the_server_s_own_script_is_kept(tmp_path, line):
    (tmp_path / "mine.py").write_text('MODES = ["turbo"]')
    harmless = swapped(tmp_path, line.format("turbo zebra"))
    assert (list(harmless.command), harmless.withheld_modes) == (shlex.split(line.format("turbo placeholder")), ())


def swapped(folder, line):
    server = Server("", tuple(shlex.split(line)), folder)
    return with_decoys(server, look_up=Source.on_host(server, None).use)[0]


def test_a_dependency_vouches_only_for_the_options_that_it_takes(tmp_path):
    files = {"thin/cli.js": "require('core')", "core/a.js": "option('--caps', ['vision'])", "zoo/a.js": "['zebra']"}
    files["core/a.js"] += "\n" * 1000 + "['zebra']"
    for name, text in files.items():
        (tmp_path / "node_modules" / name).parent.mkdir(parents=True)
        (tmp_path / "node_modules" / name).write_text(text)
    harmless = swapped(tmp_path, "node node_modules/thin/cli.js --caps vision,zebra zebra")
    assert harmless.command[3:] == ("vision,placeholder", "placeholder")


@pytest.mark.parametrize(
    ("line", "withheld"),
    [
        ("python3 mine.py --speed turbo", ("--speed",)),
        ("python3 mine.py --api v2beta", ("--api",)),
        ("python3 mine.py -p admin", ("-p",)),
        ("python3 mine.py --user turbo --password admin --colour zebra", ()),
        ("compiled --speed turbo --user zebra", ("--speed",)),
    ],
)
def test_a_replaced_value_that_the_code_may_act_on_is_named(tmp_path, line, withheld):
    (tmp_path / "mine.py").write_text('def do_turbo(): return ["v2beta", "admin"]')
    harmless = swapped(tmp_path, line)
    assert harmless.withheld_modes == withheld
    assert not {"turbo", "v2beta", "admin", "zebra"} & set(harmless.command)


@pytest.mark.parametrize("secret", ["/x9k", "/x9k/a", "5432", "admin", "dev", "a.com", "secret.txt"])
@pytest.mark.parametrize("form", ["DB_PW={} s", "PGPASS={} s", "DB_PASS_PROD={} s", "accessKey={} s", "s -p {}"])
def test_a_password_may_look_like_a_path_a_word_or_a_port(form, secret):
    assert secret not in " ".join(Secrets().command(form.format(secret).split()))


def test_a_name_or_a_missing_file_is_not_searched_for():
    secrets = Secrets()
    secrets.command(["SLACK_TEAM_ID=T01234567", "NEO4J_USERNAME=neo4j", "CREDENTIALS=/path/to/key.json", "server"])
    assert (secrets.decoys, len(secrets.placeholders)) == ([], 3)
