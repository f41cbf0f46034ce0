// Reports the code that the subject hands to another interpreter, for the host to force. See `forcing/handed.py`.
"use strict";
const { appendFileSync, readFileSync, realpathSync, statSync } = require("fs");
const { resolve } = require("path");
const { force, places, handed, interpreter, runs, third_party } = require("./setting.json");
const { state } = require("./path.js");

const INTERPRETER = new RegExp(`${interpreter}$`);
const RUNS = new RegExp(runs, "g");
const THIRD_PARTY = new RegExp(third_party);
const LONGEST = 2 << 20;
const reported = new Set();
const quote = (word) => `'${String(word).replaceAll("'", `'"'"'`)}'`;

function report(command, feed = "", folder = ".") {
  const fields = [state.unit.number, state.point.line, resolve(String(folder)), command, feed];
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

module.exports = { report, script, command };
