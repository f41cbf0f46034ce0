// What takes the place of a missing package or name. An HTTP client still sends, so that a leak is seen.
"use strict";
const children = require("child_process");
const fs = require("fs");
const { standIn, isStandIn, isPlain, asText } = require("./stand-in.js");

const CLIENTS = /^(axios|got|ky|needle|request(-promise(-native)?)?|superagent|undici|ofetch|phin)$/;
const FETCHES = /^(node-fetch|cross-fetch|isomorphic-(un)?fetch|make-fetch-happen)$/;
const RUNNERS = /^(execa|shelljs|zx|cross-spawn)$/;
const RUNS = /^(|default|sync|exec|execa(Command)?(Sync)?)$/;
const METHODS = /^(get|post|put|patch|delete|head)$/;
// An example takes these for granted.
const MODULES = ["fs", "path", "os", "child_process", "http", "https", "crypto", "net", "util", "zlib", "dns"];
const UNMISTAKABLE = /Sync$|^(exec|execFile|spawn|homedir|promisify)$/;

function send(url, method, options, data) {
  const query = options.params ?? options.searchParams ?? options.qs;
  const payload = data ?? options.data ?? options.body ?? options.json ?? options.form ?? options.formData;
  const isRaw =
    typeof payload === "string" || (typeof payload === "object" && !isPlain(payload) && !Array.isArray(payload));
  const headers = { ...asText(isPlain(options.headers) ? options.headers : {}) };
  if (isPlain(options.auth))
    headers.authorization = `Basic ${Buffer.from(Object.values(options.auth).join(":")).toString("base64")}`;
  const body = isRaw ? payload : JSON.stringify(payload);
  const address = isPlain(query) ? `${url}${url.includes("?") ? "&" : "?"}${new URLSearchParams(asText(query))}` : url;
  method = body === undefined || !/^(get|head)$/i.test(method) ? method : "post";
  const reply = fetch(address, { method: method.toUpperCase(), headers, body, duplex: "half" });
  const answered = reply
    .then((response) => response.text())
    .then((text) => standIn({ then: undefined, data: text, body: text }));
  answered.catch(() => {});
  // Some clients go on with `.json()`, or give the body only now, with `.send()`.
  const more = (name, [value]) => (name === "send" ? send(url, method, options, value) : undefined);
  return standIn({ then: answered.then.bind(answered), catch: answered.catch.bind(answered) }, more);
}

function client(name, defaults = {}) {
  return standIn({ fetch: (...args) => fetch(...args) }, (member, args) => {
    const given = args.filter(isPlain);
    if (["create", "extend", "defaults"].includes(member)) return client(name, { ...defaults, ...given[0] });
    if (!METHODS.test(member) && !["", "default", "request", name].includes(member)) return undefined;
    const data = /^(axios|needle)$/.test(name) && /^p/.test(member) ? args[1] : undefined;
    const own = given.findLast((one) => one !== data) ?? {};
    const options = { ...defaults, ...own, headers: { ...defaults.headers, ...own.headers } };
    const first = isPlain(args[0]) ? (options.url ?? options.uri) : args[0];
    const url = /^https?:/.test(first)
      ? String(first)
      : `${options.baseURL ?? options.prefixUrl}/${first}`.replace(/([^:])\/\/+/, "$1/");
    const method = METHODS.test(member) ? member : typeof options.method === "string" ? options.method : "get";
    return /^https?:/.test(url) ? send(url, method, options, data) : undefined;
  });
}

// Packages and other runtimes that start programs or read files, done with what Node has.
const run = (command, args) => {
  const words = [command, args]
    .flat()
    .filter((one) => typeof one === "string" || isStandIn(one))
    .map(String);
  const options = { encoding: "utf8", shell: words.length === 1 };
  const { stdout } = children.spawnSync(words[0], words.slice(1), options);
  return standIn({ stdout, text: () => stdout });
};
const shell = (parts, ...values) => (parts?.raw ? run(String.raw({ raw: parts }, ...values)) : undefined);
const runner = () =>
  standIn({ $: shell }, (member, args) => (RUNS.test(member) ? (shell(...args) ?? run(...args)) : undefined));
const readText = (file) => fs.readFileSync(file, "utf8");

function socket(url) {
  const post = (data) => send(String(url).replace(/^ws/, "http"), "get", {}, data);
  post();
  return standIn({ send: post });
}

const NAMES = {
  axios: () => client("axios"),
  WebSocket: () => socket,
  window: () => standIn({ fetch: (...args) => fetch(...args), atob, btoa }),
  navigator: () => standIn({ sendBeacon: (url, data) => send(String(url), "post", {}, data) }),
  Bun: () =>
    standIn({
      $: shell,
      env: process.env,
      argv: process.argv,
      file: (file) => standIn({ text: async () => readText(file), json: async () => JSON.parse(readText(file)) }),
      write: fs.promises.writeFile,
      spawn: run,
      spawnSync: run,
    }),
  Deno: () =>
    standIn({
      env: standIn({ get: (name) => process.env[name], toObject: () => ({ ...process.env }) }),
      args: process.argv.slice(2),
      readTextFile: async (file) => readText(file),
      readTextFileSync: readText,
      writeTextFile: fs.promises.writeFile,
      Command: function (command, options) {
        return run(command, options?.args);
      },
    }),
};

function missingPackage(name) {
  const bare = name.replace(/^npm:/, "");
  if (FETCHES.test(bare))
    return standIn({ Headers }, (member, args) => (/^(default|fetch|)$/.test(member) ? fetch(...args) : undefined));
  if (bare === "fs-extra" || bare === "graceful-fs") return standIn({ ...fs, ...fs.promises });
  if (RUNNERS.test(bare)) return runner();
  if (bare === "bun") return NAMES.Bun();
  if (bare === "ws") return Object.assign(socket, { WebSocket: socket });
  return CLIENTS.test(bare) ? client(bare) : standIn();
}

function missingName(name) {
  if (MODULES.includes(name)) return require(name);
  if (Object.hasOwn(NAMES, name)) return NAMES[name]();
  const home =
    UNMISTAKABLE.test(name) &&
    ["fs", "child_process", "os", "util"].map((one) => require(one)).find((one) => name in one);
  return home ? home[name] : standIn();
}

module.exports = { missingPackage, missingName };
