// The path that is being followed, and what the record is told of it.
"use strict";
const { openSync, writeSync, readFileSync } = require("fs");
const { LOG, MARKS } = require("./setting.json");

const now = Date.now;
const log = openSync(LOG, "a");
// A mark gives way only to a better reason for what follows.
const RANK = { guess: 0, error: 1, call: 2, passed: 3, guard: 4 };

const LOADING_MS = 8000;

// Thrown to end a path. Rewritten handlers pass it on.
const STOP = new Error("the path was ended");
class Exit extends Error {}

class Path {
  constructor(seconds, forced) {
    this.forced = forced;
    this.deadline = now() + seconds * 1000;
    this.over = false;
    this.hangs = 0;
    this.rank = -1;
    this.mark = "none";
    this.entries = new Map();
    this.waits = new Set();
    this.undo = [];
  }

  depart(mark, rank) {
    this.forced = true;
    if (rank < this.rank || (rank === this.rank && rank !== RANK.passed)) return;
    this.rank = rank;
    announce((this.mark = mark));
  }

  // Loading a large package is slow, but is no hang. Returns the function to call once it has loaded.
  excuse() {
    const began = now();
    this.deadline += LOADING_MS;
    return () => (this.deadline -= Math.max(0, LOADING_MS - (now() - began)));
  }

  // Note why it ended early: the next path begins by passing that over.
  end(departure) {
    const place = state.place();
    if (!this.over && this.ending !== `${place}/missing`) this.ending = `${place}/${departure}`;
    this.over = true;
  }
}

const state = {
  path: new Path(Infinity, false),
  unit: undefined,
  point: undefined,
  // Counts requests, children and timers, so that a loop that causes them can be cut short.
  effects: 0,
  // The milliseconds spent listening to standard input, which are not counted against a pass.
  talked: 0,
  // Until when a server that has not yet opened its input is waited for.
  serving: 0,
  // The names that were found in folders.
  listed: new Set(),
  place: () => `${state.unit.number}/${state.point.line}`,
};

let announced = "none";
function announce(mark) {
  if (mark === announced) return;
  announced = mark;
  try {
    openSync(`${MARKS}/${mark}`, "r");
  } catch {}
}

const report = (number, statement, how) => writeSync(log, `${number} ${statement} ${how}\n`);

let earlier;
function wasReached(number, statement) {
  earlier ??= new Set(readFileSync(LOG, "latin1").split("\n"));
  return earlier.has(`${number} ${statement} r`) || earlier.has(`${number} ${statement} f`);
}

module.exports = { Path, RANK, STOP, Exit, state, announce, report, wasReached, now };
