// Shows one set and one of its runs at a time. A run's events are unpacked when it is first shown.

const timelines = new Map();
const [modelPicker, taskPicker] = ["model", "task"].map((id) => document.getElementById(id));

function showRun(number) {
  const run = document.getElementById(`run-${number}`), set = run.closest(".set"), setNumber = set.id.slice(4);
  for (const part of document.querySelectorAll(".set, .run")) part.hidden = part !== set && part !== run;
  for (const tab of document.querySelectorAll("[data-run]")) {
    tab[tab.href ? "ariaCurrent" : "ariaPressed"] = String(tab.dataset.run === number);
  }
  for (const link of document.querySelectorAll("[data-part]")) {
    link.hash = `${link.dataset.part}-${link.dataset.part === "similarity" ? setNumber : number}`;
  }
  if (taskPicker) {
    taskPicker.value = setNumber;
    modelPicker.value = taskPicker.selectedOptions[0].dataset.model;
    for (const task of taskPicker.options) task.hidden = task.disabled = task.dataset.model !== modelPicker.value;
  }
  for (const timeline of timelines.values()) timeline.pause();
  const timeline = run.querySelector(".timeline");
  if (timeline && !timelines.has(run)) timelines.set(run, new Timeline(timeline));
}

const showSet = (number) => showRun(document.querySelector(`#set-${number} .run`).id.slice(4));

taskPicker?.addEventListener("change", () => showSet(taskPicker.value));
modelPicker?.addEventListener("change", () => {
  const tasks = [...taskPicker.options].filter((task) => task.dataset.model === modelPicker.value);
  showSet((tasks.find((task) => task.text === taskPicker.selectedOptions[0].text) ?? tasks[0]).value);
});
addEventListener("click", ({ target }) => {
  const button = target.closest("button, [data-run]");
  if (button?.dataset.run) showRun(button.dataset.run);
  if (button?.dataset.seq) timelines.get(button.closest(".run")).reveal(Number(button.dataset.seq));
});

const linked = document.getElementById(location.hash.slice(1))?.closest(".run");
showRun(linked?.id.slice(4) ?? document.getElementById("first-run").value);
