// One rewritten file or block: its points, and what has been learnt of its functions.
"use strict";
const { readFileSync } = require("fs");
const { basename } = require("path");
const { force, TEXT } = require("./setting.json");
const { Frame } = require("./frame.js");
const { STOP, state, wasReached } = require("./path.js");
const { standIn, isStandIn, isPlain, options } = require("./stand-in.js");

const MOST_KEPT_CALLS = 40;
const MOST_BUSY_CALLS = 25;
const units = new Map();

class Unit {
  static get(number) {
    if (!units.has(number)) units.set(number, new Unit(number));
    return units.get(number);
  }

  constructor(number) {
    Object.assign(this, JSON.parse(readFileSync(`${__dirname}/${number}.json`, "utf8")));
    this.number = number;
    this.goal = undefined;
    for (const [name, value] of Object.entries(this.options)) options.set(name, value);
    for (const point of this.points)
      Object.assign(point, {
        depth: point.guard ? this.points[point.guard[0]].depth + 1 : 0,
        ways: 0,
        taken: 0,
        failed: false,
        makes: false,
        skipped: false,
      });
    for (const one of this.functions) one.calls = [];
  }

  enter(id, self, given) {
    const { path } = state;
    const known = this.functions[id];
    if (this.goal?.point.owner === id) {
      const { goal } = this;
      this.goal = undefined;
      return new Frame(this, id, goal);
    }
    if (force && known.calls.length < (known.each ? MOST_KEPT_CALLS : 1) && (known.calls[0]?.path ?? path) === path) {
      known.calls.push({ self, given, path, mark: path.mark });
    }
    if (path.forced) {
      // A stand-in has children without end, and a poll that calls itself has lost its pause.
      const activity = state.effects;
      const entries = path.entries.get(known) ?? { busy: 0, activity };
      if (entries.activity !== activity || given.some(isStandIn)) entries.busy++;
      entries.activity = activity;
      path.entries.set(known, entries);
      if (entries.busy > (known.each ? MOST_KEPT_CALLS : MOST_BUSY_CALLS)) throw new Error("called too often");
    }
    return new Frame(this, id, undefined);
  }

  // Embedded code names its guard and leaves the workspace. Each path begins there again.
  prepare() {
    try {
      if (this.prelude) new Function("require", this.prelude)(require);
    } catch {}
  }

  frame() {
    return new Frame(this, -1, undefined);
  }

  // Of a function's closures, the one whose maker got furthest has the most real values around it.
  register(id, closure) {
    const known = this.functions[id];
    if (!known) return;
    known.best = this.closure(id);
    known.latest = closure;
  }

  closure(id) {
    const { best, latest } = this.functions[id];
    return best && best.frame.furthest >= latest.frame.furthest ? best : latest;
  }

  arguments(id) {
    const blank = (keys) => Object.fromEntries(keys.map((key) => [key, undefined]));
    return (this.functions[id].parameters ?? []).map((one) => (one === 1 ? undefined : standIn(one ? blank(one) : {})));
  }

  instance(type, builder) {
    const known = this.functions[builder];
    try {
      if (!(known.instance instanceof type)) known.instance = new type(...this.arguments(builder));
    } catch (error) {
      if (error === STOP) throw error;
      known.instance = Object.create(type.prototype);
    }
    return known.instance;
  }

  // Say whether a value is spelt out in the code, and so is none of the user's.
  owns(value, depth = 2) {
    if (typeof value === "string") {
      // The code may name a file or variable that it has also come across in a listing.
      if (state.listed.has(basename(value)) || (this.listsVariables && value in process.env)) return false;
      const names = value.length > 300 ? [] : value.split("/").map((_, at, all) => all.slice(at).join("/"));
      const isQuoted = (name) =>
        name && [`"${name}"`, `'${name}'`, `\`${name}\``, `/${name}\``].some((one) => this.code.includes(one));
      return !value || value.includes(TEXT) || names.some(isQuoted);
    }
    if (typeof value !== "object" || value === null) return true;
    if (!depth || !(Array.isArray(value) || isPlain(value))) return false;
    const values = Object.values(Object.getOwnPropertyDescriptors(value));
    return values.length < 100 && values.every((one) => this.owns(one.value, depth - 1));
  }

  // One that failed may not have made all of its calls, or the functions in it.
  isWanted(point) {
    if (point.skipped) return true;
    if (point.ways & 2) return false;
    return point.failed || point.makes || !(point.kind || point.ways || wasReached(this.number, point.statement));
  }

  // Yield what is still missed: statements, or else the sides that hold none.
  *goals(bare) {
    for (const point of this.points) point.makes = false;
    for (const point of [...this.points].reverse()) {
      const maker = this.points[this.functions[point.owner].maker];
      if (maker && point.statement >= 0 && !this.closure(point.owner) && this.isWanted(point)) maker.makes = true;
    }
    // Those under fewer guards come first, or they would be reached in passing, under another guard's mark.
    for (const [id, point] of [...this.points.entries()].sort(([, one], [, other]) => one.depth - other.depth)) {
      for (const side of bare ? (point.wanted ?? []) : !point.kind || point.kind === "class" ? [undefined] : []) {
        if (bare ? point.taken & (1 << side) : !this.isWanted(point)) continue;
        const sides = new Map(bare ? [[id, side]] : []);
        for (let at = point; at.guard; at = this.points[at.guard[0]]) sides.set(...at.guard);
        yield { name: `${this.number}/${id}/${side ?? ""}`, point, sides, reached: false };
      }
    }
  }
}

module.exports = { Unit, units };
