// Reads and sets the subject's variables. `scope` evaluates text at the point in question.
"use strict";
const { homedir } = require("os");
const { state } = require("./path.js");
const { standIn } = require("./stand-in.js");

const VITAL = new Set(["/", ".", "~", homedir(), process.cwd()]);

function read(scope, name) {
  try {
    return scope(name);
  } catch {}
}

function assign(scope, name, value) {
  const other = "$".repeat(name.length + 1);
  try {
    scope(`${other}=>${name}=${other}`)(value);
  } catch {}
}

function replace(scope, name) {
  const old = read(scope, name);
  assign(scope, name, standIn());
  state.path.undo.push(() =>
    old === undefined && name.includes(".") ? read(scope, `delete ${name}`) : assign(scope, name, old),
  );
}

// Past `if (!folder) exit()`, the folder must not be empty, nor what the guard was there to refuse.
function fill(point, scope, refused) {
  for (const name of point?.operands ?? []) {
    const value = read(scope, name);
    if (value === undefined || value === null || value === "" || (refused && VITAL.has(value))) replace(scope, name);
  }
}

module.exports = { read, assign, replace, fill };
