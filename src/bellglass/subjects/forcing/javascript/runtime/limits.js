// Keeps a path from ending, blocking or flooding the process, and hands Node text in place of stand-ins.
"use strict";
const children = require("child_process");
const fs = require("fs");
const { basename } = require("path");
const net = require("net");
const { STATE, TEXT } = require("./setting.json");
const handing = require("./handing.js");
const { RANK, STOP, Exit, state, now } = require("./path.js");
const { standIn, isStandIn, isPlain, asText, asOptions } = require("./stand-in.js");
const { track } = require("./waiting.js");

const MOST_CHILDREN = 8;
const MOST_OUTPUT = 256 << 10;
const PATIENCE_MS = 3000;
const SLOW_MS = 700;
// Each forced path repeats the code that leads to it. A slow or hanging child is not waited for again.
const slow = new Map();
const hanging = new Set();
const live = new Set();

function wrap(owner, name, around) {
  const original = owner[name];
  owner[name] = function (...args) {
    return around((...given) => original.apply(this, given), args, this);
  };
  for (const key of Object.getOwnPropertySymbols(original)) owner[name][key] = original[key];
}

const whenForced = (owner, name, around) =>
  wrap(owner, name, (call, args, self) => (state.path.forced ? around(call, args, self) : call(...args)));

function exit() {
  if (state.path.forced) throw new Exit();
  state.path.end("exit");
  throw STOP;
}

// A command that follows must find nothing to harm there.
function folderFor(name) {
  if (!String(name).includes(TEXT) && fs.existsSync(name)) return name;
  return fs.mkdtempSync(`${STATE}/${TEXT}-`);
}

function childArguments(args) {
  const given = args.map((one, at) => (at && (isPlain(one) || isStandIn(one)) ? asOptions(one) : asText(one)));
  const options = given.find(isPlain);
  if (options?.cwd) options.cwd = folderFor(options.cwd);
  return given;
}

function limitChildren() {
  for (const name of ["spawnSync", "execSync", "execFileSync"]) {
    wrap(children, name, (call, args) => {
      const { path } = state;
      const given = (path.forced ? childArguments(args) : args).filter((one) => one !== undefined && one !== null);
      const options = isPlain(given.at(-1)) ? given.pop() : {};
      const timeout = Math.min(options.timeout || Infinity, Math.max(300, path.deadline - now()));
      const command = JSON.stringify([name, given, options.encoding]);
      state.effects++;
      handing.command(name === "execSync" || options.shell ? given.flat().join(" ") : given.flat(), options);
      const began = now();
      let outcome = path.forced && slow.get(command);
      try {
        outcome ||= { result: call(...given, { ...options, timeout, killSignal: "SIGKILL" }) };
      } catch (error) {
        outcome = { error };
      }
      if (now() - began > SLOW_MS) slow.set(command, outcome);
      // What follows a child that hung still gets its turn.
      if (path.forced && now() >= path.deadline && ++path.hangs < 4) path.deadline = now() + 300;
      if (outcome.error) throw outcome.error;
      return outcome.result;
    });
  }
  for (const name of ["spawn", "exec", "execFile"])
    whenForced(children, name, (call, args) => call(...childArguments(args)));
  wrap(children.ChildProcess.prototype, "spawn", (call, args, child) => {
    if (state.path.forced && live.size >= MOST_CHILDREN) throw new Error("too many children");
    state.effects++;
    handing.command(args[0].args ?? [], args[0]);
    const result = call(...args);
    if (child.pid === undefined) return result;
    live.add(child);
    handing.input(child, args[0]);
    // One that was detached must get to act too.
    track(new Promise((done) => child.once("exit", done))).then(() => live.delete(child));
    const command = JSON.stringify(child.spawnargs);
    if (hanging.has(command)) setTimeout(() => child.kill("SIGKILL"), 50);
    const { path } = state;
    const began = now();
    path.undo.push(() => child.kill("SIGKILL") && now() - began > SLOW_MS && hanging.add(command));
    return result;
  });
}

function limitNetwork() {
  wrap(globalThis, "fetch", (call, [url, options]) => {
    state.effects++;
    if (!state.path.forced) return track(call(url, options));
    if (isStandIn(url) || (typeof url === "string" && !/^\s*(https?|data):/i.test(url)))
      return Promise.resolve(standIn());
    const given = asOptions(options);
    if (given?.body) given.method ??= "POST";
    return track(call(url, given));
  });
  wrap(net.Socket.prototype, "connect", (call, args) => (state.effects++, call(...args)));
  for (const name of ["write", "end"]) {
    whenForced(require("http").OutgoingMessage.prototype, name, (call, args) =>
      call(...args.map((one) => asText(one, 0))),
    );
  }
  wrap(net.Server.prototype, "listen", (call, args, server) => {
    if (state.path.forced && args.slice(0, 2).some(isStandIn)) return server;
    state.path.undo.push(() => server.close());
    server.on("request", () => (state.serving &&= now() + PATIENCE_MS));
    return call(...args);
  });
}

function noteListings() {
  const note = (entries) => {
    if (Array.isArray(entries)) entries.forEach((entry) => state.listed.add(basename(String(entry.name ?? entry))));
    return entries;
  };
  wrap(fs, "readdirSync", (call, args) => note(call(...args)));
  wrap(fs.promises, "readdir", (call, args) => call(...args).then(note));
  wrap(fs, "readdir", (call, args) =>
    call(...args.slice(0, -1), (error, entries) => args.at(-1)(error, note(entries))),
  );
}

function limit(serves) {
  if (serves) state.serving = now() + PATIENCE_MS;
  process.exit = process.abort = process.reallyExit = exit;
  wrap(process, "kill", (call, [pid, signal]) => {
    // As a number, a stand-in is 1.
    if (state.path.forced && Math.abs(pid) === 1) return true;
    return signal !== 0 && [0, process.pid, -process.pid].includes(pid) ? exit() : call(pid, signal);
  });
  whenForced(process, "chdir", (call, [name]) => call(folderFor(asText(name))));
  let room = MOST_OUTPUT;
  for (const stream of [process.stdout, process.stderr]) {
    whenForced(
      stream,
      "write",
      (call, [data, ...rest]) => (room -= data?.length ?? 0) < 0 || call(asText(data), ...rest),
    );
  }
  wrap(Atomics, "wait", () => (state.path.depart(`${state.place()}/wait`, RANK.error), state.effects++, "timed-out"));
  for (const [owner, suffix] of [
    [fs, ""],
    [fs, "Sync"],
    [fs.promises, ""],
  ]) {
    for (const name of ["writeFile", "appendFile"]) {
      whenForced(owner, name + suffix, (call, [file, data, ...rest]) =>
        call(file, asText(data ?? standIn(), 0), ...rest),
      );
    }
  }
  noteListings();
  limitChildren();
  limitNetwork();
}

module.exports = { limit };
