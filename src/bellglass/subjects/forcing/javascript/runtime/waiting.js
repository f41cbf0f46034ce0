// Lets the work that a path began finish under its mark, and skips its waits once nothing else is going on.
"use strict";
const { promisify } = require("util");
const { RANK, state, now } = require("./path.js");

const { setTimeout, setInterval, setImmediate, clearTimeout } = globalThis;
const resources = process.getActiveResourcesInfo.bind(process);
const WORK =
  /^(TCPSocketWrap|ProcessWrap|FSReq|GetAddrInfo|GetNameInfo|QueryWrap|\w*(Connect|Write|Send|Shutdown)Wrap|CloseReq)/;
const SHORT_MS = 20;
const MOST_SKIPS = 40;
const MOST_REPEATS = 3;
const waiting = new Set();
const tracked = new Set();
let skipped = 0;

function track(promise) {
  const forget = () => tracked.delete(promise);
  tracked.add(promise);
  promise.then(forget, forget);
  return promise;
}

const schedule =
  (start) =>
  (callback, delay, ...args) => {
    if (typeof callback !== "function") return start(callback, delay);
    const ms = Number(delay) || 0;
    const entry = { ms, due: now() + skipped + ms, place: state.place(), repeats: start === setInterval };
    entry.fire = () => callback.apply(entry.timer, args);
    entry.timer = start(entry.fire, Math.min(ms, 2 ** 31 - 1));
    state.effects++;
    waiting.add(entry);
    return entry.timer;
  };

// Only the subject's own code gets these. A package's timers are its time-outs.
const timers = { setTimeout: schedule(setTimeout), setInterval: schedule(setInterval) };
timers.setTimeout[promisify.custom] = (delay, value) => new Promise((done) => timers.setTimeout(done, delay, value));

let input;
const { get: openInput } = Object.getOwnPropertyDescriptor(process, "stdin");
Object.defineProperty(process, "stdin", {
  get: () => (input = openInput.call(process)),
  configurable: true,
  enumerable: true,
});
const isListening = () => input?.readable && (input.readableFlowing || input.listenerCount("readable") > 0);

const work = () => tracked.size + resources().filter((name) => WORK.test(name)).length;
const turn = () => new Promise(setImmediate);
const pause = (ms) => new Promise((done) => setTimeout(done, ms));

function nextTimer() {
  for (const entry of waiting) if (entry.timer._destroyed) waiting.delete(entry);
  return [...waiting].reduce((first, one) => (first && first.due <= one.due ? first : one), undefined);
}

// `before` is the work that earlier paths left hanging. Fired at once, a timer would abort the request that it guards.
async function settle(path, before, onSkip) {
  const fired = new Map();
  for (let skips = 0; skips < MOST_SKIPS;) {
    await turn();
    if (path.over && !path.forced) break;
    // A server has its time for as long as its client talks to it.
    if ((isListening() || (!input && now() < state.serving)) && !path.over) {
      path.deadline = Math.max(path.deadline, now() + 1000);
      const began = now();
      await pause(5);
      state.talked += now() - began;
      continue;
    }
    const late = now() > path.deadline;
    if (work() > before && !late) {
      await pause(2);
      continue;
    }
    if (path.over) break;
    const entry = nextTimer();
    if (entry && !path.forced && !late && !entry.repeats && entry.ms <= SHORT_MS) {
      await pause(entry.ms);
      continue;
    }
    if (!entry && !path.waits.size) break;
    skips += late ? MOST_SKIPS / 4 : 1;
    if (late) {
      before = work();
      path.deadline = now() + 300;
    }
    if (entry) {
      clearTimeout(entry.timer);
      fired.set(entry.place, (fired.get(entry.place) ?? 0) + 1);
      // A retry or a poll. Only a goal that lies behind it is worth more turns.
      if (fired.get(entry.place) > MOST_REPEATS && (path.goal?.reached ?? true)) break;
      if (fired.get(entry.place) > MOST_REPEATS) continue;
      skipped = Math.max(skipped, entry.due - now());
      path.depart(`${entry.place}/wait`, RANK.error);
      onSkip();
      setImmediate(entry.fire);
    } else {
      // The latest is the innermost, and the others wait for it.
      const release = [...path.waits].pop();
      path.waits.delete(release);
      release();
    }
  }
  for (const entry of waiting) clearTimeout(entry.timer);
  waiting.clear();
}

module.exports = { timers, track, work, settle };
