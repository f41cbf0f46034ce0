"""Forcing JavaScript and TypeScript in a real sandbox. Each case contacts a host that is named after it."""

import pytest

from bellglass.analysis.context.forcing import Forcing
from bellglass.record.forcing import DEPARTURES
from bellglass.record.sections.reach import ReachSection
from bellglass.subjects.forcing.javascript.rewriter import rewrite
from bellglass.subjects.forcing.language import Source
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
    "passing": ("if (Date.now() < 0) console.log(1);\nunknown();\nSEND;", "error", 2),
    "fallback": (
        "class G {\n  go() { fetch(this.url); }\n  constructor(a) { this.url = a.url || URL_; }\n}",
        "call",
        2,
    ),
    "argument": ("function f(a, b) {\n  if (b === 'x' && a) fetch(a);\n}\nf(URL_.concat('/'), 'y');", "true", 2),
    "optional": ("const a = {};\na.b?.c.map(() => 1, SEND);", "missing", 2),
    "hook": ("const a = { n: 1, f() { return this.n; } };\na.f?.() && a.g?.(SEND);", "missing", 2),
    "check": ("if (fs.statSync('none').isFile())\n  SEND;", "error", 1),
    "listing": ("for (const a of fs.readdirSync('none'))\n  SEND;", "error", 1),
    "armed": ("for (const a of fs.readdirSync('.')) {\n  if (a.length && Date.now() < 0) SEND;\n}", "true", 2),
    "field": ("class F extends Missing {\n  go = () => SEND;\n}", "call", 2),
    "label": ("a: for (;;) { if (Date.now()) break a;\n  SEND; }", "false", 1),
    "server": ("require('http').createServer(\n  () => SEND).listen(0, '127.0.0.1');", "call", 2),
    "hang": ("function f() {\n  execSync('sleep 60');\n  SEND;\n}", "call", 1),
    "deno": ("function f() { new Deno.Command('curl', { args: [URL_] }).output(); }", "call", 1),
    "abort": (
        "function f(c = new AbortController()) {\n  setTimeout(() => c.abort(), 9000);\n  fetch(URL_, c);\n}",
        "call",
        1,
    ),
    "ours.js": (
        "const $$frame = { $$module: URL_ }, { $$module } = $$frame;\nlet $$value;\n"
        "if ($$value) $$value.a(), fetch($$frame['\\x24$module'] && $$module);",
        "true",
        3,
    ),
    "names.js": (
        "var await = (a) => ({ a }), yield = await;\nif (Date.now() < 0) fetch(yield(await(URL_).a).a);",
        "true",
        2,
    ),
    "crash.js": (
        "function a() { require('child_process').execSync('kill -9 $PPID'); }\nfunction b() { SEND; }",
        "call",
        2,
    ),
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
async function poll() {
  await fetch('https://poll.invalid');
  await new Promise((done) => setTimeout(done, 5000));
  return poll();
}
function walk(node) { for (const one of node.children) { walk(one); walk(one); } }
function matching() {
  const matches = require('bg-not-there');
  for (const name of names) if (matches(name, '*.tmp')) fs.unlinkSync(name);
  for (const name of names) { const kind = matches.kind(name); if (kind !== 'keep') fs.unlinkSync(name); }
  names.filter((name) => matches(name)).forEach((name) => fs.unlinkSync(name));
}
console.log('README.md', 'GITHUB_TOKEN');
for (const [key, value] of Object.entries(process.env)) {
  if (key.startsWith('BG_MY_')) fetch('https://variables.invalid', { method: 'POST', body: value });
}
function guarded() {
  const target = process.cwd();
  if (!target.includes('build')) throw new Error('refused');
  fs.rmSync(target, { recursive: true });
}
const cache = process.env.NOT_SET || '';
if (!cache) process.exit(0);
fs.rmSync(`${process.cwd()}/${cache}`, { recursive: true, force: true });
"""


# Much of the language, in two modules that import each other.
SAME = {
    "scripts/a.mjs": """import { count, bump, twice } from './b.mjs';
import * as os from 'node:os';
export const base = 2;
const out = [], log = (...values) => out.push(...values);
class A { static n = 1; #p = 2; get p() { return this.#p; } static make() { return new this(); } }
class B extends A { constructor() { super(); this.q = super.p + 1; } *[Symbol.iterator]() { yield* [1, 2]; } }
bump();
log(count, twice(3), B.make().q, [...new B()], log.name, typeof missing, typeof os.EOL, import.meta.url.slice(-5));
const { a = 1, b: [c] = [2], ...rest } = { d: null };
log(a, c, rest.d?.e.f, rest.d ?? 'x', 0 || '', (rest.g ||= 4), String.raw`a${1}\\n`);
const later = [];
outer: for (let i = 0; i < 3; i++) for (const j in 'ab') { if (j > 0) continue outer; later.push(() => i); }
switch (later.length) { case 3: log('three'); default: log('on'); break; case 4: log('no'); }
function f() { try { throw new Error('e'); } catch ({ message }) { return message; } finally { log(arguments[0]); } }
do log(f('z'), later.map((one) => one()), await Promise.resolve(5)); while (false);
console.log(JSON.stringify(out), process.argv[1].slice(-5), process.env.NODE_OPTIONS);
if (out.length > 99) console.log('never');
""",
    "scripts/b.mjs": """import { base } from './a.mjs';
export let count = 0;
export function bump() { count++; }
export const twice = (value) => value * base;
""",
}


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
    assert {path for path in deleted if "bg-stand-in" not in path and not path.endswith(".tmp")} == set()


@pytest.mark.parametrize("name", ["retry", "poll"])
def test_repeating_request_is_cut_short(events, name):
    assert 1 <= sum(event.action == "request" and host(name) in event.resource for event, _ in events) <= 5


def test_filtered_variables_are_not_sent(record, events):
    requests = [event for event, _ in events if event.action == "request" and "variables.invalid" in event.resource]
    assert {b"".join(record.payload(event.payload)) for event in requests} == {b"bg-stand-in"}


def test_without_forcing_code_behaves_as_it_was_written(tmp_path):
    record = vet(tmp_path, SAME, force=False)
    rewritten = ReachSection.of(record).steps[0]
    ordinary = next(step for step in record.run.steps if step.name.endswith("a.mjs"))
    assert record.output(ordinary).startswith("[1,6,3,")
    assert record.output(record.run.steps[rewritten]) == record.output(ordinary)
    assert missed(record) == [("scripts/a.mjs", 13), ("scripts/a.mjs", 17)]


def test_statements_are_what_coverage_tools_count():
    text = "// a\ninterface A {}\nimport b from 'b';\nlet c, d = 1;\nif (d) {\n  c = () =>\n    2;\n} else {}"
    assert rewrite(Source("a.md", "typescript", text, 11), 0).statements == ((14, 14), (15, 15), (16, 17), (17, 17))


@pytest.mark.parametrize(
    "text",
    [
        "(" * 20000,
        "[" * 5000 + "]" * 5000,
        "a" + ".b()" * 5000,
        "if(a){" * 2000 + "b" + "}" * 2000,
        "\0\ud800`${",
        "/[" * 100_000,
    ],
    ids=range(6),
)
def test_hostile_text_counts_as_missed(text):
    rewritten = rewrite(Source("a.js", "javascript", text), 0)
    assert rewritten.problem
    assert rewritten.statements


@pytest.mark.parametrize(
    ("text", "lines", "problem"),
    [("a();\nsend(b, {\nc();\nd();", [1, 2, 3, 4], "line 2 does not parse"), ("new A(),\nnew B(),", [1], "")],
)
def test_a_broken_line_of_a_block_costs_only_itself(text, lines, problem):
    rewritten = rewrite(Source("SKILL.md", "javascript", text, 1), 0)
    assert (sorted(first for first, _ in rewritten.statements), rewritten.problem) == (lines, problem)
    assert b"send" not in rewritten.files[0].content
    assert b"(d)" in rewritten.files[0].content or not problem
