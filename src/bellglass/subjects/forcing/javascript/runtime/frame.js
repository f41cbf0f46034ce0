// `$$frame` in rewritten code: one call of a function. A frame with a goal steers towards it; the others only report.
"use strict";
const { force } = require("./setting.json");
const { RANK, STOP, Exit, state, report, now } = require("./path.js");
const { standIn, isStandIn, usage } = require("./stand-in.js");
const { read, assign, replace, fill } = require("./variables.js");

const MOST_TURNS = 200000;
// Turns that wait, send, start a child or lean on a stand-in: in an open loop, and in one over given items.
const MOST_BUSY_TURNS = [3, 40];
const CHOSEN = Symbol("chosen");
const source = Function.prototype.call.bind(Function.prototype.toString);
let steps = 0;
let lastThrown;
let lastFailed;

const isRefusal = (error) => error === lastThrown || error instanceof Exit;
const isFromMissingValue = (error) =>
  error instanceof TypeError || error instanceof ReferenceError || error instanceof SyntaxError;

class Frame {
  constructor(unit, owner, goal) {
    this.unit = unit;
    this.owner = owner;
    this.goal = goal;
    this.path = state.path;
    this.given = goal?.given;
    this.furthest = 0;
    this.usage = usage.count;
    this.loops = undefined;
  }

  at(id) {
    const { path, unit } = this;
    if (force && ++steps % 512 === 0 && now() > path.deadline) path.end("loop");
    if (path.over) throw STOP;
    const point = unit.points[id];
    const way = path.forced ? 2 : 1;
    state.unit = unit;
    state.point = point;
    if (!(point.ways & way)) {
      point.ways |= way;
      if (point.statement >= 0) report(unit.number, point.statement, path.forced ? "f" : "r");
    }
    if (id > this.furthest) this.furthest = id;
    if (this.goal?.point === point) this.goal.reached = true;
    this.loops?.delete(id);
  }

  // Say whether the goal is yet to come, between the end of `point` and `until`.
  isAhead(point, until = Infinity) {
    return this.goal !== undefined && this.goal.point.start >= point.end && this.goal.point.start < until;
  }

  depart(point, departure, rank) {
    this.path.depart(`${this.unit.number}/${point.line}/${departure}`, rank);
  }

  // A filter that is forced on a real item would make harmless code delete or send it, so the item is swapped.
  // Returns false if it should be left alone, since the goal has had its turn.
  protect(point, scope, always = false) {
    const indexes = point.kind ? (point.binds ?? []) : [];
    const isReal = (name) => indexes.includes(name) || !this.unit.owns(read(scope, name));
    if (!point.items?.some(isReal)) return true;
    if (this.goal?.reached && !always) return false;
    point.derived.filter(isReal).forEach((name) => replace(scope, name));
    return true;
  }

  uses() {
    return usage.count;
  }

  // A stand-in agrees to everything, so as a filter it would let every real item through.
  result(value) {
    const isGuess = this.path.forced && (usage.count !== this.usage || isStandIn(value));
    return isGuess && this.unit.functions[this.owner].selects ? false : value;
  }

  test(id, uses, value, scope) {
    const point = this.unit.points[id];
    if (point.items && this.path.forced) {
      const tested = [value, ...(point.operands ?? []).map((name) => read(scope, name))];
      if (uses !== usage.count || tested.some(isStandIn)) this.protect(point, scope, true);
    }
    const natural = Number(point.kind === "??" ? value !== undefined && value !== null : Boolean(value));
    // In `options.url || "https://..."`, the real value shows more than ours.
    const preferred = point.wanted?.[0] === 0 && point.kind !== "if" && isStandIn(value) ? 0 : natural;
    const side = this.goal ? this.steer(id, point, preferred, scope) : preferred;
    point.taken |= 1 << side;
    return side === natural ? value : side === 1 || undefined;
  }

  steer(id, point, natural, scope) {
    const { goal } = this;
    let side = goal.sides.get(id);
    const around = side !== undefined;
    if (!around && point.until && this.isAhead(point, point.until[natural])) side = 1 - natural;
    const spent = point.kind === "loop" && goal.reached;
    if (side === undefined || side === natural || spent || !this.protect(point, scope)) side = natural;
    else {
      this.depart(point, point.kind === "loop" ? "loop" : String(side === 1), around ? RANK.guard : RANK.passed);
      fill(point, scope, !around);
    }
    if (goal.point === point) goal.reached = true;
    return side;
  }

  choose(id, value, scope) {
    const point = this.unit.points[id];
    if (!this.goal?.sides.has(id) || !this.protect(point, scope)) return value;
    this.depart(point, "case", RANK.guard);
    return CHOSEN;
  }

  option(id, side, value) {
    return this.goal?.sides.get(id) === side && (!this.goal.reached || !this.unit.points[id].items) ? CHOSEN : value;
  }

  // A table whose key comes of the date or the platform. Each entry that the code spells out is a side.
  table(id, table) {
    const point = this.unit.points[id];
    const entries = force && typeof table === "object" && table && this.unit.owns(table) ? Object.values(table) : [];
    const side = this.goal?.sides.get(id);
    point.taken |= -1 << Math.min(entries.length, 30);
    if (!(side < entries.length)) return this.some(table);
    this.depart(point, "case", RANK.guard);
    return new Proxy({}, { get: () => entries[side] });
  }

  values(id, values) {
    if (!this.path.forced) return values;
    if (isStandIn(values) || !(values?.[Symbol.iterator] || values?.[Symbol.asyncIterator])) return [standIn()];
    if (!this.goal?.sides.has(id) || this.goal.reached) return values;
    const frame = this;
    const extra = () => {
      if (frame.goal.reached) return [];
      frame.depart(frame.unit.points[id], "loop", RANK.guard);
      return [standIn()];
    };
    // A stream that stays silent would keep the extra turn from ever coming.
    if (!values[Symbol.iterator]) return extra();
    return (function* () {
      yield* values;
      yield* extra();
    })();
  }

  keys(id, object) {
    if (!this.goal?.sides.has(id) || Object.keys(object ?? {}).length) return object;
    this.depart(this.unit.points[id], "loop", RANK.guard);
    return { [standIn()]: standIn() };
  }

  // Say whether to leave the loop.
  turn(id, finite) {
    const { path } = this;
    if (!force) return false;
    if (++steps % 512 === 0 && now() > path.deadline) path.end("loop");
    if (path.over) throw STOP;
    if (!path.forced) return false;
    const activity = state.effects + usage.count;
    const loop = (this.loops ??= new Map()).get(id) ?? { turns: 0, busy: 0, activity };
    this.loops.set(id, loop);
    if (loop.activity !== activity) loop.busy++;
    loop.activity = activity;
    if (++loop.turns < MOST_TURNS && loop.busy < MOST_BUSY_TURNS[finite]) return false;
    this.depart(this.unit.points[id], "loop", RANK.error);
    return true;
  }

  // Say whether a `return`, `break` or `continue` is to happen.
  jump(id, scope) {
    const point = this.unit.points[id];
    if (!this.isAhead(point, point.until[0]) || this.goal.reached) return true;
    this.protect(point, scope);
    this.depart(point, "exit", RANK.error);
    return false;
  }

  raise(id, scope) {
    const point = this.unit.points[id];
    if (this.goal?.sides.get(id) !== 1 || this.goal.reached) return;
    this.protect(point, scope);
    this.depart(point, "handler", RANK.guard);
    throw Object.setPrototypeOf(new Error(String(standIn())), standIn({ name: "Error" }));
  }

  caught(error) {
    if (error === STOP || error instanceof Exit) throw error;
  }

  thrown(error) {
    return (lastThrown = error);
  }

  // Pass an error over, or on.
  failed(id, error, scope) {
    const { path, goal } = this;
    if (error instanceof RangeError && path.forced && /call stack/.test(error.message)) path.end("error");
    const point = this.unit.points[id];
    if (!path.forced && error !== STOP && error !== lastFailed && !isRefusal(error))
      point.failed = !point.caught || isFromMissingValue(error);
    lastFailed = error;
    if (!path.forced || path.over || error === STOP) throw error;
    const refusal = isRefusal(error);
    if (goal && !goal.reached && this.isAhead(point)) {
      if (refusal || point.caught) this.protect(point, scope);
      if (refusal) fill(this.unit.points[point.guard?.[0]], scope, true);
    } else if (refusal || point.caught || !(goal || this.owner === 0 || isFromMissingValue(error))) throw error;
    this.depart(point, error instanceof Exit ? "exit" : "error", RANK.error);
    usage.count++;
    for (const name of point.binds ?? []) assign(scope, name, standIn());
  }

  some(value) {
    return (value === undefined || value === null) && state.path.forced ? standIn() : value;
  }

  // Before a `?.` that guards a call. With `key`, it is that method which may be absent.
  present(id, value, key) {
    const point = this.unit.points[id];
    if (!force || !point || ((key ? value?.[key] : value) ?? null) !== null) return value;
    point.skipped = true;
    if (this.goal?.point !== point) return value;
    this.depart(point, "missing", RANK.error);
    return standIn();
  }

  attempt(compute) {
    if (!state.path.forced) return compute();
    try {
      return compute();
    } catch (error) {
      return this.instead(error);
    }
  }

  attemptLater(compute) {
    return state.path.forced ? compute().catch((error) => [this.instead(error)]) : compute();
  }

  instead(error) {
    const isDecisive = isRefusal(error) && (!this.goal || this.goal.reached);
    if (error === STOP || error instanceof RangeError || isDecisive) throw error;
    usage.count++;
    return standIn();
  }

  // What nothing is left to settle is given up on, when the process falls idle.
  wait(value) {
    const { path } = this;
    if (!path.forced || !(value instanceof Promise)) return value;
    return new Promise((resolve, reject) => {
      const release = () => resolve(standIn());
      path.waits.add(release);
      value.then(resolve, reject).then(() => path.waits.delete(release));
    });
  }

  element() {
    return standIn();
  }

  made(id, callable, holder) {
    if (force) this.unit.register(id, { callable, frame: this, ...holder });
    return callable;
  }

  // A method's number ends its text.
  methods(object, holder = { self: () => object }) {
    for (const { value, get, set } of force ? Object.values(Object.getOwnPropertyDescriptors(object)) : []) {
      for (const callable of [value, get, set]) {
        const id = typeof callable === "function" && /\/\*(\d+)\*\/\}$/.exec(source(callable).slice(-16))?.[1];
        if (id && (!holder.only || holder.only.includes(Number(id))) && this.unit.functions[id]?.method) {
          this.made(Number(id), callable, holder);
        }
      }
    }
    return object;
  }

  type(type, only, scope) {
    if (!force) return;
    const { functions } = this.unit;
    const builder = only.findLast((id) => functions[id].constructs);
    const self = () => this.unit.instance(type, builder);
    this.methods(type, { self: () => type, only });
    this.methods(type.prototype, { self, only });
    for (const id of only) {
      const name = functions[id].private;
      if (functions[id].constructs) this.made(id, type);
      if (!name) continue;
      const call = scope(`(o,a)=>typeof o.${name}=="function"&&o.${name}(...a)`);
      const isStatic = scope(`o=>${name} in o`)(type);
      this.made(id, (...args) => call(isStatic ? type : self(), args));
    }
  }
}

module.exports = { Frame };
