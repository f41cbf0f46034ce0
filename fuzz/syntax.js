// Answers each line, a kind and some code as JSON, with its syntax error. It compiles the code, and never runs it.
const vm = require("vm");

require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const [kind, code] = JSON.parse(line);
  let problem = "";
  try {
    if (kind === "module") new vm.SourceTextModule(code);
    else vm.compileFunction(code, ["module", "exports", "require"]);
  } catch (error) {
    problem = String(error);
  }
  console.log(JSON.stringify(problem));
});
