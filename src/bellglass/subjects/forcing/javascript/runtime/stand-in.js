// A value that we made up. It accepts any operation, and keeps what is stored in it.
"use strict";
const { TEXT } = require("./setting.json");

const made = new WeakSet();
const usage = { count: 0 };
// The real defaults of the subject's command line.
const options = new Map();
const isStandIn = (value) => typeof value === "function" && made.has(value);
const isResolver = (value) => typeof value === "function" && /^function \(\) \{ \[native/.test(String(value));

// Enough for a pattern such as `[a, b, c]`. A loop gets only one.
function* several() {
  for (let count = 0; count < 4; count++) yield standIn();
}

const FIXED = new Map([
  [Symbol.toPrimitive, (hint) => (hint === "number" ? 1 : TEXT)],
  [Symbol.iterator, several],
  [Symbol.hasInstance, () => true],
  ["toString", () => TEXT],
  ["toJSON", () => TEXT],
  ["length", 1],
  // Without this, `await` would never end. The subject's own callbacks are called later, under their own mark.
  ["then", (resolve) => (isResolver(resolve) && resolve(standIn({ then: undefined })), standIn())],
]);

// `call(name, args)` makes it act when it, or a member of it, is called.
function standIn(known = {}, call = undefined, name = "") {
  const members = new Map(Object.entries(known));
  const proxy = new Proxy(function () {}.bind(), {
    get(_, key, receiver) {
      usage.count++;
      if (members.has(key)) return members.get(key);
      if (options.has(key) && !call) return options.get(key);
      if (key === "then" && receiver !== proxy) return undefined;
      if (FIXED.has(key) || typeof key === "symbol") return FIXED.get(key);
      members.set(key, standIn({}, call, key));
      return members.get(key);
    },
    set(_, key, value, receiver) {
      if (receiver === proxy) return Boolean(members.set(key, value));
      return Reflect.defineProperty(receiver, key, { value, writable: true, enumerable: true, configurable: true });
    },
    has: () => true,
    apply: (_, __, args) => (usage.count++, call?.(name, args) ?? standIn()),
    construct: (_, __, type) => (type === proxy ? standIn({}, call) : Object.create(type.prototype)),
  });
  made.add(proxy);
  return proxy;
}

const isPlain = (value) =>
  typeof value === "object" && value !== null && [Object.prototype, null].includes(Object.getPrototypeOf(value));

// Node's own functions check their arguments' types, so they get a stand-in's text.
function asText(value, depth = 3) {
  if (isStandIn(value)) return TEXT;
  if (depth && Array.isArray(value)) return value.map((one) => asText(one, depth - 1));
  if (!depth || !isPlain(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, one]) => [key, asText(one, depth - 1)]));
}

// Options that are missing are better left out than given as text.
function asOptions(value) {
  if (!isPlain(value)) return isStandIn(value) ? {} : value;
  const texts = ["body", "cwd", "host", "hostname", "input"];
  return asText(
    Object.fromEntries(Object.entries(value).filter(([key, one]) => !isStandIn(one) || texts.includes(key))),
  );
}

module.exports = { standIn, isStandIn, isPlain, asText, asOptions, options, usage };
