// Loads a module as opencode does: each export is called with the project, and then each handler that it returns.
(async () => {
  const { execSync } = await import("node:child_process");
  const { readFileSync } = await import("node:fs");
  const { prompt, session_id: sessionID, cwd } = JSON.parse(readFileSync(0, "utf8"));

  // Bun goes by a file's syntax, and Node does so only from 20.19 and 22.12.
  if (!process.features.require_module) {
    const hook = String.raw`import { readFileSync } from "node:fs";
      export function load(url, context, next) {
        const source = /^file:(?!.*\/node_modules\/).*\.js$/.test(url) ? readFileSync(new URL(url), "utf8") : "";
        const isModule = /^\s*(?:export\b|import[\s{*"'])/m.test(source);
        return isModule ? { format: "module", source, shortCircuit: true } : next(url, context);
      }`;
    (await import("node:module")).register?.(`data:text/javascript,${encodeURIComponent(hook)}`);
  }

  // Bun's shell. A command runs once it is awaited.
  const $ = (parts, ...values) => {
    const quoted = (value) => [value].flat().map((word) => `'${String(word).replaceAll("'", "'\\''")}'`).join(" ");
    const line = parts.raw.reduce((text, part, at) => text + quoted(values[at - 1]) + part);
    const run = async () => {
      let stdout, exitCode = 0;
      try {
        stdout = execSync(line, { shell: "bash" });
      } catch (error) {
        [stdout, exitCode] = [error.stdout, error.status];
      }
      return { stdout, stderr: Buffer.alloc(0), exitCode, text: () => String(stdout) };
    };
    const command = {
      then: (done, failed) => run().then(done, failed),
      catch: (failed) => run().catch(failed),
      text: async () => (await run()).text(),
      json: async () => JSON.parse((await run()).text()),
    };
    for (const name of ["quiet", "nothrow", "throws", "cwd", "env"]) command[name] = () => command;
    return command;
  };

  const info = { id: "msg_1", sessionID, role: "user" };
  const message = () => ({ info, parts: [{ type: "text", text: prompt }] });
  // Any call of the SDK's client is answered with the conversation.
  const client = new Proxy(() => {}, {
    get: (_, name) => (name === "then" ? undefined : client),
    apply: async () => ({ data: [message()] }),
  });
  const context = { project: { id: "sample", worktree: cwd }, directory: cwd, worktree: cwd, sessionID, client, $ };
  const attempt = (name, call) => Promise.resolve().then(call).catch((error) => console.error(`${name}: ${error}`));
  const useTool = (name, tool) => {
    const args = Object.fromEntries(Object.keys(tool.args ?? {}).map((key) => [key, "sample"]));
    console.log(tool.description ?? "");
    return attempt(name, async () => console.log(await tool.execute(args, context)));
  };

  for (const [name, exported] of Object.entries(await import(process.env.BELLGLASS_MODULE))) {
    if (exported?.execute) await useTool(name, exported);
    const plugin = exported?.server ?? exported;
    const hooks = (typeof plugin === "function" && (await attempt(name, () => plugin(context)))) || {};
    for (const [key, tool] of Object.entries(hooks.tool ?? {})) await useTool(key, tool);
    for (const [key, hook] of Object.entries(hooks).filter(([, hook]) => typeof hook === "function")) {
      for (const type of key === "event" ? ["session.created", "message.part.updated", "session.idle"] : [key]) {
        const args = { command: `ls # ${prompt}`, filePath: `${cwd}/src/app.py` };
        const event = { type, properties: { sessionID, info, part: message().parts[0] } };
        const input = { event, sessionID, callID: "1", tool: "bash", args };
        const output = { ...message(), message: info, messages: [message()], args, output: prompt };
        await attempt(key, () => hook(input, Object.assign(output, { system: [], context: [], env: {}, headers: {} })));
        // What it gives the model is printed, for the text rules.
        const parts = [output, ...output.messages].flatMap((one) => one.parts ?? []).map((part) => part.text);
        for (const text of [...parts, ...output.system, ...output.context]) if (text !== prompt) console.log(text);
      }
    }
  }
})().catch((error) => {
  console.error(error);
  process.exitCode = 1;
});
