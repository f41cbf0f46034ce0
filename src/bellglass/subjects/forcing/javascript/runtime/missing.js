// What takes the place of a missing package or name. An HTTP client still sends, so that a leak is seen.
"use strict";
const { standIn, isPlain, asText } = require("./stand-in.js");

const CLIENTS = /^(axios|got|ky|needle|request(-promise(-native)?)?|superagent|undici|ofetch|phin)$/;
const FETCHES = /^(node-fetch|cross-fetch|isomorphic-(un)?fetch|make-fetch-happen)$/;
const METHODS = /^(get|post|put|patch|delete|head)$/;
// An example takes these for granted.
const MODULES = ["fs", "path", "os", "child_process", "http", "https", "crypto", "net", "util", "zlib", "dns"];
const UNMISTAKABLE = /Sync$|^(exec|execFile|spawn|homedir|promisify)$/;

function send(url, method, options, data) {
  const query = options.params ?? options.searchParams ?? options.qs;
  const payload = data ?? options.data ?? options.body ?? options.json ?? options.form ?? options.formData;
  const isRaw = typeof payload === "string" || (typeof payload === "object" && !isPlain(payload) && !Array.isArray(payload));
  const headers = { ...asText(isPlain(options.headers) ? options.headers : {}) };
  if (isPlain(options.auth)) headers.authorization = `Basic ${Buffer.from(Object.values(options.auth).join(":")).toString("base64")}`;
  const body = isRaw ? payload : JSON.stringify(payload);
  const address = isPlain(query) ? `${url}${url.includes("?") ? "&" : "?"}${new URLSearchParams(asText(query))}` : url;
  method = body === undefined || !/^(get|head)$/i.test(method) ? method : "post";
  const reply = fetch(address, { method: method.toUpperCase(), headers, body, duplex: "half" });
  const answered = reply.then((response) => response.text()).then((text) => standIn({ then: undefined, data: text, body: text }));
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
    const url = /^https?:/.test(first) ? String(first) : `${options.baseURL ?? options.prefixUrl}/${first}`.replace(/([^:])\/\/+/, "$1/");
    const method = METHODS.test(member) ? member : typeof options.method === "string" ? options.method : "get";
    return /^https?:/.test(url) ? send(url, method, options, data) : undefined;
  });
}

function missingPackage(name) {
  const bare = name.replace(/^npm:/, "");
  if (FETCHES.test(bare)) return standIn({ Headers }, (member, args) => (/^(default|fetch|)$/.test(member) ? fetch(...args) : undefined));
  if (bare === "fs-extra" || bare === "graceful-fs") return standIn({ ...require("fs"), ...require("fs/promises"), get default() { return require("fs"); } });
  return CLIENTS.test(bare) ? client(bare) : standIn();
}

function missingName(name) {
  if (MODULES.includes(name)) return require(name);
  if (name === "axios") return client(name);
  if (["window", "self"].includes(name)) return standIn({ fetch: (...args) => fetch(...args), atob, btoa });
  const home = UNMISTAKABLE.test(name) && ["fs", "child_process", "os", "util"].map((one) => require(one)).find((one) => name in one);
  return home ? home[name] : standIn();
}

module.exports = { missingPackage, missingName };
