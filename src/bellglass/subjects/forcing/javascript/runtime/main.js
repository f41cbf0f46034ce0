// Node preloads this. It follows the ordinary path of each source, and then one forced path for each goal.
"use strict";
// A worker thread preloads it too, and runs as it was written.
if (!process.env.BELLGLASS_PASS) return;

const fs = require("fs");
const Module = require("module");
const { force, STATE } = require("./setting.json");
const { limit } = require("./limits.js");
const { load, defineMissingNames } = require("./loader.js");
const { Path, RANK, state, announce, now } = require("./path.js");
const { standIn } = require("./stand-in.js");
const { Unit, units } = require("./unit.js");
const { work, settle } = require("./waiting.js");

const ORDINARY_SECONDS = 3;
const FORCED_SECONDS = 2;
const MOST_YIELDS = 20;
const { writeSync } = fs;
const plan = JSON.parse(process.env.BELLGLASS_PASS);
const began = now();
const isLate = () => now() - began - state.talked > plan.seconds * 1000;
const folder = process.cwd();
const chdir = process.chdir.bind(process);
const quit = process.reallyExit.bind(process);
const argv = [...process.argv];

// Each path is noted as it begins, so that a later pass does not crash or hang in the same one.
const journal = fs.openSync(`${STATE}/javascript-paths`, "a+");
const noted = fs.readFileSync(journal, "latin1").split("\n");
const tried = new Set(noted);
const note = (name) => (tried.add(name), writeSync(journal, `${name}\n`));

async function follow(path, start) {
  const before = work();
  state.path = path;
  const fail = () => path.forced || path.end("error");
  try {
    Promise.resolve(start()).catch(fail);
  } catch {
    fail();
  }
  await settle(path, before, defineMissingNames);
  path.over = true;
  for (const undo of path.undo.reverse()) {
    try {
      undo();
    } catch {}
  }
  process.argv = [...argv];
  if (process.cwd() !== folder) chdir(folder);
}

async function drain(result) {
  if (!/Generator\]$/.test(Object.prototype.toString.call(result))) return result;
  for (let count = 0; count < MOST_YIELDS && !(await result.next(standIn())).done; count++);
}

// The mark with which a path begins, until a guard gives a better one.
function firstMark(unit, { point }) {
  const known = unit.functions[point.owner];
  const [call] = known.calls;
  if (call && call.mark !== "none") return [call.mark, RANK.call];
  if (!call && point.owner) return [`${unit.number}/${known.line}/call`, RANK.call];
  return [unit.ending ?? `${unit.number}/${known.line}/call`, RANK.guess];
}

function pursue(unit, goal) {
  const id = goal.point.owner;
  const known = unit.functions[id];
  const { callable, self } = unit.closure(id);
  const path = new Path(FORCED_SECONDS, true);
  path.goal = goal;
  const call = ({ self: used, given } = {}) => {
    const args = unit.arguments(id);
    const receiver = used ?? self?.() ?? standIn();
    unit.goal = Object.assign(goal, { given });
    return drain(known.constructs ? new callable(...args) : callable.apply(receiver, args)).catch(() => {});
  };
  return follow(path, () => {
    path.depart(...firstMark(unit, goal));
    unit.prepare();
    return Promise.all(known.calls.length ? known.calls.map(call) : [call()]);
  }).then(() => (unit.goal = undefined));
}

// A path can make closures that hold further goals, so this goes round until nothing is new.
async function explore(bare, waiting) {
  for (let again = true; again;) {
    again = false;
    for (const unit of waiting()) {
      // The module comes first, since its functions need its values.
      for (const top of [true, false]) {
        for (const goal of unit.goals(bare)) {
          if (isLate()) return;
          if (tried.has(goal.name) || (goal.point.owner === 0) !== top || !unit.closure(goal.point.owner)) continue;
          note(goal.name);
          await pursue(unit, goal);
          again = true;
        }
      }
    }
  }
}

function start(number) {
  Unit.get(number).prepare();
  return load(number, plan.place || `${folder}/[eval]`, true).pending;
}

async function run(number) {
  const unit = Unit.get(number);
  Object.assign(state, { unit, point: unit.functions[0] });
  const path = new Path(ORDINARY_SECONDS, false);
  // An ordinary path that never came back would not this time either.
  if (tried.has(`${number} began`) && !tried.has(`${number} ended`)) {
    path.depart(`${state.place()}/call`, RANK.guess);
    path.over = true;
  } else announce("none");
  note(`${number} began`);
  await follow(path, () => start(number));
  note(`${number} ended`);
  state.serving = 0;
  unit.ending = path.ending;
  defineMissingNames();
}

async function main() {
  const seen = new Set();
  const waiting = () => [...units.values()].filter((unit) => !seen.has(unit));
  for (const number of plan.sources) {
    if (isLate()) break;
    await run(number);
    await explore(false, waiting);
    await explore(true, waiting);
    await explore(false, waiting);
    for (const unit of units.values()) seen.add(unit);
  }
  if (!isLate()) plan.sources.forEach((number) => note(`${number} done`));
  quit(0);
}

// Without forcing, a file is left to end by itself. Blocks follow one another, as far as each gets alone.
function count() {
  if (plan.place) return start(plan.sources[0]);
  const left = plan.sources.filter((number) => !tried.has(`${number} began`));
  const next = () => {
    if (!left.length) return;
    state.path.over = true;
    state.path = new Path(Infinity, false);
    note(`${left[0]} began`);
    setImmediate(start, left.shift());
  };
  process.on("beforeExit", next).on("uncaughtException", () => (state.path.over = true));
  next();
}

delete process.env.BELLGLASS_PASS;
if (plan.options === null) delete process.env.NODE_OPTIONS;
else process.env.NODE_OPTIONS = plan.options;
Module.runMain = () => {};
Object.assign(state, { unit: Unit.get(plan.sources[0]), point: { line: 1 } });

if (!force) setImmediate(count);
else if (plan.resumes && tried.has(`${plan.sources.at(-1)} done`)) quit(0);
else {
  // Optimising the HTTP parser of `fetch` takes longer than all of a pass's requests.
  require("v8").setFlagsFromString("--liftoff-only");
  limit(plan.serves);
  process.setMaxListeners(0);
  for (const event of ["uncaughtException", "unhandledRejection"]) {
    process.on(event, () => state.path.forced || state.path.end("error"));
  }
  setImmediate(main);
}
