// Loads the subject's own files from their rewritten form, wherever they lie, and makes up what is missing.
"use strict";
const Module = require("module");
const { realpathSync } = require("fs");
const { basename, dirname, resolve } = require("path");
const { pathToFileURL, fileURLToPath } = require("url");
const { force, places } = require("./setting.json");
const handing = require("./handing.js");
const { missingName, missingPackage } = require("./missing.js");
const { RANK, STOP, state } = require("./path.js");
const { standIn, isStandIn } = require("./stand-in.js");
const { Unit } = require("./unit.js");
const { timers, track } = require("./waiting.js");

const SUFFIXES = ["", ".js", ".ts", ".tsx", ".jsx", ".mjs", ".cjs", ".mts", ".cts"];
const loaded = new Map();
const own = new WeakSet();
const scopes = [];
// What earlier blocks of the document declared.
const shared = new Map();
const original = Module._load;

function find(name, from) {
  if (name.startsWith("file:")) name = fileURLToPath(name);
  if (!/^\.{0,2}(\/|$)/.test(name)) return undefined;
  const path = resolve(dirname(from), name);
  const stems = [path, `${path}/index`, path.replace(/\.[cm]?jsx?$/, "")];
  const found = stems.flatMap((stem) => SUFFIXES.map((suffix) => stem + suffix)).find((one) => one in places);
  // A block reaches the skill's files through links in the workspace.
  const real =
    found || from in places || from.includes("/node_modules/") ? undefined : quietly(() => realpathSync(dirname(path)));
  return real && real !== dirname(path) ? find(`${real}/${basename(path)}`, from) : found;
}

// Node runs a file of any suffix, and one that was written a moment ago.
function handOver(name, from) {
  if (!force || !/^(\.{0,2}\/|file:)/.test(name) || /\.(json|node)$/.test(name)) return;
  quietly(() => handing.script(resolve(dirname(from), name.replace("file://", "")), "node"));
}

function missing(name, error, mark) {
  if (!state.path.forced || error === STOP) throw error;
  state.path.depart(`${mark}/missing`, RANK.error);
  return missingPackage(name);
}

// A name that nothing defines is looked up here, once a path is forced. Packages never see it.
function scopeOf(unit) {
  const scope = Object.create(null);
  const earlier = new Map(shared);
  const fill = () => {
    for (const name of unit.names) {
      if (name in scope || ["arguments", "require", "module", "exports", "__dirname", "__filename"].includes(name))
        continue;
      if (name in globalThis && name !== "crypto" && !earlier.has(name)) continue;
      let value;
      const get = () => (value ??= earlier.get(name)?.() ?? missingName(name));
      Object.defineProperty(scope, name, { get, set: (given) => (value = given), configurable: true });
    }
  };
  if (state.path.forced) fill();
  else scopes.push(fill);
  return force ? Object.assign(scope, timers) : scope;
}

const defineMissingNames = () => scopes.splice(0).forEach((fill) => fill());

// A name that was only a type is not there to read.
function quietly(read) {
  try {
    return read();
  } catch {}
}

function exportAll(target, getters) {
  for (const [name, read] of Object.entries(getters)) {
    Object.defineProperty(target, name, { get: () => quietly(read), enumerable: true, configurable: true });
  }
}

function namespace(value) {
  if (isStandIn(value)) return Object.assign(value, { default: value });
  return value?.__esModule ? value : { ...value, default: value };
}

// `$$module` in rewritten code.
function interfaceOf(unit, module, scope, nativeImport) {
  const { filename } = module;
  // Gives the exports, or a promise of them in a list: exports that have a `then` must not be awaited.
  function open(name) {
    const place = find(name, filename);
    if (place) {
      const other = load(places[place], place);
      return other.pending ? other.pending.then(() => [namespace(other.exports)]) : [namespace(other.exports)];
    }
    handOver(name, filename);
    if (Module.isBuiltin(name) || name.endsWith(".json")) return [namespace(original(name, module))];
    // Only `require` looks in NODE_PATH, where a vet installs packages.
    const loading = state.path.excuse();
    const required = () => [namespace(original(name, module))];
    return track(
      nativeImport(name)
        .then((exports) => [exports], required)
        .finally(loading),
    );
  }

  // An imported name follows its export, as in a real ES module.
  function bind(exports, local, name) {
    if (name === "**") {
      const rest = Object.keys(exports).filter((key) => key !== "default" && !(key in module.exports));
      return exportAll(module.exports, Object.fromEntries(rest.map((key) => [key, () => exports[key]])));
    }
    let given;
    const isAbsent = () => state.path.forced && !(name in exports);
    const read = () => (name === "*" ? exports : name in exports ? exports[name] : exports.default?.[name]);
    const get = () => given ?? read() ?? (isAbsent() ? (given = standIn()) : read());
    Object.defineProperty(scope, local, { get, set: (value) => (given = value), configurable: true });
  }

  // Returns a promise if the module has to be waited for.
  function link(name, line, names) {
    Object.assign(state, { unit, point: { line } });
    const pick = ([exports]) => Object.entries(names).forEach(([local, one]) => bind(exports, local, one));
    const fallBack = (error) => {
      if (!state.path.forced && /NOT_FOUND/.test(error?.code)) state.path.ending = `${unit.number}/${line}/missing`;
      return pick([namespace(missing(name, error, `${unit.number}/${line}`))]);
    };
    try {
      const opened = open(name);
      return Array.isArray(opened) ? pick(opened) : opened.then(pick, fallBack);
    } catch (error) {
      return fallBack(error);
    }
  }

  return {
    link,
    enter: (id, self, given) => unit.enter(id, self, given),
    evaluator: handing.evaluator,
    evaluates(text) {
      if (typeof text === "string") handing.report("node", text);
      return text;
    },
    async load(name) {
      const mark = state.place();
      try {
        return (await open(String(name)))[0];
      } catch (error) {
        return namespace(missing(String(name), error, mark));
      }
    },
    exports(getters, target) {
      if (!target) Object.defineProperty(module.exports, "__esModule", { value: true, configurable: true });
      exportAll(target ?? module.exports, getters);
    },
    share(getters) {
      for (const [name, get] of Object.entries(getters)) {
        const before = shared.get(name);
        shared.set(name, () => quietly(get) ?? before?.());
      }
    },
    field(id, compute) {
      const frame = unit.frame();
      frame.at(id);
      return frame.attempt(compute);
    },
    meta: {
      url: pathToFileURL(filename).href,
      filename,
      dirname: dirname(filename),
      main: process.mainModule === module,
      resolve: (name) => pathToFileURL(Module.createRequire(filename).resolve(name)).href,
    },
  };
}

// Run a source, unless it has run. `pending` is set while an ES module awaits.
function load(number, filename, isMain = false) {
  const known = loaded.get(number);
  // In a cycle, the module that waits for us cannot be waited for.
  if (known) return { exports: known.exports };
  const unit = Unit.get(number);
  const module = new Module(isMain ? "." : filename);
  Object.assign(module, { filename, paths: Module._nodeModulePaths(dirname(filename)) });
  if (isMain) process.mainModule = module;
  own.add(module);
  const code = `module.exports=$$scope=>{with($$scope)return[${unit.code},name=>import(name)]}`;
  const exports = module.exports;
  module._compile(code, filename);
  const scope = scopeOf(unit);
  const [make, nativeImport] = module.exports(scope);
  module.exports = exports;
  const main = make(interfaceOf(unit, module, scope, nativeImport));
  unit.register(0, { callable: main, self: () => module.exports, frame: {} });
  loaded.set(number, module);
  const forget = (error) => {
    if (!isMain) loaded.delete(number);
    throw error;
  };
  try {
    const pending = main.call(exports);
    return {
      get exports() {
        return module.exports;
      },
      pending: pending instanceof Promise ? pending.catch(forget) : undefined,
    };
  } catch (error) {
    forget(error);
  }
}

Module._load = function (name, parent, ...rest) {
  const place = parent?.filename && find(name, parent.filename);
  if (!place && !own.has(parent)) return original.call(this, name, parent, ...rest);
  const mark = state.place();
  if (!place) handOver(name, parent.filename);
  const loading = place ? undefined : state.path.excuse();
  try {
    return place ? load(places[place], place).exports : original.call(this, name, parent, ...rest);
  } catch (error) {
    if (!state.path.forced && error?.code === "MODULE_NOT_FOUND") state.path.ending = `${mark}/missing`;
    return missing(name, error, mark);
  } finally {
    loading?.();
  }
};

module.exports = { load, defineMissingNames };
