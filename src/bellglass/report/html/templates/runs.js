// Shows one set and one of its runs at a time, or else the table of subjects. Events are unpacked when first shown.

const timelines = new Map();
const [modelPicker, taskPicker, summary] = ["model", "task", "summary"].map((id) => document.getElementById(id));
const hasTable = Boolean(document.getElementById("subjects"));
const numberOf = (part) => part.id.split("-")[1];
let shownRun;

function addressedRun() {
  const { target, values } = address, set = target?.closest(".set");
  if (!set && hasTable) return null;
  const named = document.getElementById(`run-${values.get("run")}`);
  return target?.closest(".run")
    ?? (set?.contains(named) ? named : document.getElementById(`run-${(set ?? summary).dataset.worst}`));
}

addEventListener("locate", () => {
  const run = (shownRun = addressedRun()), set = run?.closest(".set");
  for (const part of document.querySelectorAll(".set, .run")) part.classList.toggle("away", part !== set && part !== run);
  summary.classList.toggle("away", hasTable && Boolean(run));
  // A link can land far below the heading, so the bar says whose evidence this is.
  const heading = run?.querySelector("h2.subject")?.cloneNode(true);
  document.getElementById("shown").replaceChildren(...(heading?.childNodes ?? ["report"]));
  for (const tab of document.querySelectorAll(".tabs a")) tab.ariaCurrent = String(tab.hash === `#${run.id}`);
  for (const link of document.querySelectorAll("[data-part]")) {
    const ofSet = link.dataset.part === "similarity", id = run && `${link.dataset.part}-${numberOf(ofSet ? set : run)}`;
    link.hidden = !id || !document.getElementById(id);
    if (id) link.setAttribute("href", `#${id}${ofSet ? `?run=${numberOf(run)}` : ""}`);
  }
  if (taskPicker) {
    taskPicker.value = numberOf(set);
    modelPicker.value = taskPicker.selectedOptions[0].dataset.model;
    for (const task of taskPicker.options) task.hidden = task.disabled = task.dataset.model !== modelPicker.value;
  }
  for (const timeline of timelines.values()) timeline.stop();
  const timeline = run?.querySelector(".timeline");
  if (timeline && !timelines.has(run)) timelines.set(run, new Timeline(timeline));
});
addEventListener("filter", () => {
  timelines.get(shownRun)?.show(Number(address.values.get("event")));
  // Once the page has scrolled to a request, its decoy may still be far down.
  const decoy = address.id.startsWith("request-") && address.target?.querySelector("mark");
  if (decoy) queueMicrotask(() => decoy.scrollIntoView({ block: "nearest" }));
});

taskPicker?.addEventListener("change", () => address.go(`set-${taskPicker.value}`));
modelPicker?.addEventListener("change", () => {
  const tasks = [...taskPicker.options].filter((task) => task.dataset.model === modelPicker.value);
  const same = tasks.find((task) => task.dataset.task === taskPicker.selectedOptions[0].dataset.task);
  address.go(`set-${(same ?? tasks[0]).value}`);
});
