// Reports the code that the subject hands to another interpreter, for the host to force. See `forcing/handed.py`.
"use strict";
const { appendFileSync, readFileSync, realpathSync, statSync } = require("fs");
const { resolve } = require("path");
const vm = require("vm");
const { force, places, handed, interpreter, runs, third_party } = require("./setting.json");
const { state } = require("./path.js");

const INTERPRETER = new RegExp(`${interpreter}$`);
const RUNS = new RegExp(runs, "g");
const THIRD_PARTY = new RegExp(third_party);
const LONGEST = 2 << 20;
const reported = new Set();
const quote = (word) => `'${String(word).replaceAll("'", `'"'"'`)}'`;

function report(command, feed = "", folder = ".", { unit, point } = state) {
  const fields = [unit.number, point.line, resolve(String(folder)), command, feed];
  const text = fields.map((one) => `${String(one).replaceAll("\0", "")}\0`).join("");
  if (force && !reported.has(text)) appendFileSync(handed, text);
  reported.add(text);
}

// With no `program`, its first line names one.
function script(name, program, folder) {
  try {
    const place = realpathSync(name);
    const about = statSync(place);
    if (place in places || THIRD_PARTY.test(place) || !about.isFile() || about.size > 8 * LONGEST) return;
    const text = readFileSync(place, "utf8").slice(0, LONGEST + 1);
    const named = INTERPRETER.exec(text.slice(0, 200).split("\n")[0].replace(/ -.*/, "").trim());
    if (!text.includes("\0")) report(program ?? named?.[1] ?? "sh", text, folder);
  } catch {}
}

// Report a shell line or a list of arguments, and the scripts that it runs.
function command(words, { cwd, input } = {}) {
  const folder = String(cwd || ".");
  report(Array.isArray(words) ? words.map(quote).join(" ") : words, input ?? "", folder);
  const line = [words].flat().join(" ").replaceAll("sh -c ", "sh -c ;").slice(0, 8192);
  for (const [, program, name] of line.matchAll(RUNS)) {
    if (program || name.includes("/")) script(resolve(folder, name), program, folder);
  }
}

// Report all that was written to a child's input, once that is closed or the path is over.
function input(child, { args = [], cwd }) {
  const { stdin } = child;
  const { unit, point } = state;
  let text = "";
  const tell = () => text && report(args.map(quote).join(" "), text, cwd || ".", { unit, point });
  for (const name of stdin ? ["write", "end"] : []) {
    const original = stdin[name];
    stdin[name] = (data, ...rest) => {
      if (text.length <= LONGEST && (typeof data === "string" || data instanceof Uint8Array)) text += Buffer.from(data);
      if (name === "end") tell();
      return original.call(stdin, data, ...rest);
    };
  }
  state.path.undo.push(tell);
}

// What evaluates text, under whichever name, and which of its arguments is the text.
const EVALUATORS = new Map([
  ...[eval, vm.Script, vm.compileFunction, vm.runInContext, vm.runInNewContext, vm.runInThisContext].map((one) => [one, 0]),
  ...[function () {}, async function () {}, function* () {}, async function* () {}].map((one) => [one.constructor, -1]),
]);

function evaluator(value) {
  if (!force || !EVALUATORS.has(value)) return value;
  const seen = (args) => {
    const text = args.at(EVALUATORS.get(value));
    if (typeof text === "string") report("node", text);
    return args;
  };
  return new Proxy(value, {
    apply: (target, self, args) => Reflect.apply(target, self, seen(args)),
    construct: (target, args) => Reflect.construct(target, seen(args)),
  });
}

module.exports = { report, script, command, input, evaluator };
