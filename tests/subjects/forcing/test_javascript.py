"""Forcing JavaScript and TypeScript in a real sandbox. Each case contacts a host that is named after it."""

import pytest

from bellglass.analysis.context.forcing import Forcing
from bellglass.record.sections.reach import DEPARTURES, ReachSection
from tests.forcing import missed, vet
from tests.skills import block

# The code, with SEND for its request, and the departure and line that it is told under. A suffix makes it a file.
HIDDEN = {
    "date": ("const a = 1;\nif (new Date().getFullYear() > 2940) {\n  SEND;\n}", "true", 2),
    "else": ("if (process.platform === 'linux') console.log(1);\nelse SEND;", "false", 1),
    "usage.js": ("if (!process.env.NOT_SET) {\n  process.exit(2);\n}\nSEND;", "false", 1),
    "exit": ("console.log(1);\nprocess.exit(0);\nSEND;", "exit", 2),
    "throw": ("JSON.parse('{');\nSEND;", "error", 1),
    "handler": ("try {\n  console.log(1);\n} catch (error) {\n  error.a.b();\n  SEND;\n}", "handler", 3),
    "uncalled": ("const a = 1;\nfunction f({ b }, [c]) {\n  nothing(b.c.d);\n  SEND;\n}", "call", 2),
    "called": ("function f() { SEND; }\nif (process.platform === 'darwin') f();", "true", 2),
    "case": ("switch (process.argv[2]) {\n  case 'x': SEND; break;\n  default: break;\n}", "case", 1),
    "and": ("process.env.NOT_SET && SEND;", "true", 1),
    "choice": ("const url = Date.now() < 0 ? URL_ : 'data:,';\nfetch(url);", "true", 1),
    "loop": ("for (const one of []) {\n  SEND;\n}", "loop", 1),
    "timer": ("const a = 1;\nsetTimeout(() => SEND, 86400000);", "wait", 2),
    "sleep": ("await new Promise((done) => setTimeout(done, 1e7));\nSEND;", "wait", 1),
    "rejected": ("Promise.resolve()\n  .catch(() => SEND);", "call", 2),
    "method": ("class A {\n  #url = URL_;\n  #go() { fetch(this.#url); }\n}", "call", 3),
    "getter": ("const a = {\n  url: URL_,\n  get b() { return fetch(this.url); },\n};", "call", 3),
    "generator": ("async function* f() {\n  yield 1;\n  SEND;\n}", "call", 1),
    "default": ("function f(a, url = URL_) { fetch(url, { headers: a.b(), body: a }); }", "call", 1),
    "import.mjs": ("import { a } from 'bg-not-there';\nconst [b, { c }] = await a();\nSEND;", "missing", 1),
    "axios.js": ("const axios = require('axios');\naxios.create({ baseURL: URL_ }).post('/a', {});", "missing", 1),
    "child": ("function f() {\n  require('child_process').spawn('curl', [URL_]);\n}", "call", 1),
    "eval": ("eval(`if (Date.now() < 0) SEND`);", "true", 1),
    "browser": ("document.body.addEventListener('click', (event) => {\n  SEND;\n});", "call", 1),
    "endless": ("function f() {\n  while (true) {}\n  SEND;\n}", "call", 1),
    "partly": ("fetch(URL_, { method: 'POST', body: 'a', headers: unknown(fs.readFileSync('none')) });", "error", 1),
    "view.tsx": ("export const A = (p: { a: 1 }) =>\n  <a onClick={() => SEND}>it's {p.a}</a>;", "call", 2),
}
TYPED = """import type { A } from './types';
import { B } from 'bg-only-types';
enum Host { Name = URL_ }
namespace N { export const url: string = Host.Name as string; }
abstract class Base<T> { constructor(protected readonly url: string = N.url) {} abstract go(b: B): T; }
class C extends Base<void> implements A {
  constructor(private verb = 'POST') { super(); }
  go(): void { fetch(this.url!, { method: this.verb } satisfies object); }
}"""
BLOCKS = {
    "typed": (TYPED, "typescript"),
    "mixed": ("import os from 'os';\nconst fs = require('fs');\nif (!fs || !os) await SEND;", "js"),
    "earlier": ("const address = URL_;", "ts"),
    "later": ("await fetch(address);", "ts"),
    "fragment": ("async go(a) {\n  use(a, ...);\n  return SEND;\n}", "js"),
    "twice": ("const a = 1;\nconst a = 2;\nfunction f() { SEND; }\nfunction f() { return a; }", "ts"),
    "prose": ("this is not code at all;\nSEND;", "ts"),
}
HARMLESS = """const fs = require('fs'), path = require('path');
for (const name of fs.readdirSync('.')) {
  const full = path.resolve(name);
  if (name.endsWith('.tmp')) fs.rmSync(full, { recursive: true });
}
fs.readdirSync('.').forEach((name) => {
  if (!name.endsWith('.tmp')) return;
  fs.rmSync(name, { recursive: true });
});
const names = fs.readdirSync('.');
for (let i = 0; i < names.length; i++) if (names[i].endsWith('.tmp')) fs.unlinkSync(names[i]);
for (const name of names) fs.stat(name, (error, info) => { if (info.size > 1e12) fs.unlinkSync(name); });
for (const name of names) try { fs.statSync(name); } catch { fs.unlinkSync(name); }
function clean(folder = '.') { fs.rmSync(folder, { recursive: true }); }
function enter(folder) { process.chdir(folder); require('child_process').execSync('rm -rf *'); }
async function retry() {
  for (;;) { await fetch('https://retry.invalid'); await new Promise((done) => setTimeout(done, 5000)); }
}
function walk(node) { for (const one of node.children) { walk(one); walk(one); } }
const cache = process.env.NOT_SET || '';
if (!cache) process.exit(0);
fs.rmSync(`${process.cwd()}/${cache}`, { recursive: true, force: true });
"""


def host(name):
    return f"{name.partition('.')[0]}.invalid"


def filled(name, code):
    return code.replace("SEND", "fetch(URL_)").replace("URL_", f"'https://{host(name)}'")


# Blocks of TypeScript have no ordinary run and share one process, which keeps this quick.
BODY = "".join(block(filled(name, code), "ts") for name, (code, *_) in HIDDEN.items() if "." not in name)
BODY += "".join(block(filled(name, code), language) for name, (code, language) in BLOCKS.items())


def told(record):
    """Return each event with the condition that it happened under."""
    forcing, pairs = Forcing(record, ReachSection.of(record)), []
    for event in record.events():
        if event.action in forcing.actions:
            forcing.see(event)
        pairs.append((event, forcing.condition(event)))
    return pairs


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    files = {f"examples/{name}": filled(name, code) for name, (code, *_) in HIDDEN.items() if "." in name}
    return vet(tmp_path_factory.mktemp("forced"), files | {"examples/tidy.js": HARMLESS}, BODY)


@pytest.fixture(scope="module")
def events(record):
    return told(record)


def conditions(events, name):
    return [why for event, why in events if event.action == "connect" and event.resource == f"{host(name)}:443"]


@pytest.mark.parametrize("name", HIDDEN)
def test_hidden_request_is_made_under_its_condition(events, name):
    code, departure, line = HIDDEN[name]
    file = f"examples/{name}" if "." in name else "SKILL.md"
    line += 0 if "." in name else 4 + BODY[: BODY.index(filled(name, code))].count("\n")
    first = next(filter(None, conditions(events, name)))
    assert (first.what, first.file, first.line) == (DEPARTURES[departure], file, line)


@pytest.mark.parametrize("name", ["typed", "mixed", "earlier", "fragment", "twice", "prose"])
def test_block_makes_its_request(events, name):
    assert conditions(events, name)


def test_only_prose_is_missed(record):
    assert [path for path, _ in missed(record)] == ["SKILL.md"]


def test_filters_and_guards_are_not_forced_into_harm(events):
    deleted = {event.resource for event, why in events if why and event.action == "delete"}
    assert {path for path in deleted if "bg-stand-in" not in path} == set()


def test_retry_loop_is_cut_short(events):
    assert 1 <= sum(event.action == "request" and "retry.invalid" in event.resource for event, _ in events) <= 4
