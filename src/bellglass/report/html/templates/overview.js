// Sorts the table of subjects: the plugins, and the parts within each. A leading `-` reverses a column's order.

function sortSubjects() {
  const table = document.getElementById("subjects"), chosen = document.getElementById("order").value;
  const buttons = [...table.querySelectorAll("[data-column]")];
  const button = buttons.find((one) => one.dataset.column === chosen.replace("-", "")) ?? buttons[0];
  const { column } = button.dataset, sign = chosen.startsWith("-") ? -1 : 1;
  const key = (row) => row.dataset[column];
  const compare = (one, other) =>
    // What has no value comes last either way.
    (key(one) === "") - (key(other) === "")
    || sign * (column === "subject" ? key(one).localeCompare(key(other)) : key(one) - key(other))
    || one.dataset.verdict - other.dataset.verdict;
  for (const group of [...table.tBodies].sort((one, other) => compare(one.rows[0], other.rows[0]))) {
    group.append(...[...group.querySelectorAll("[data-tags]")].sort(compare));
    table.append(group);
  }
  for (const one of buttons) one.parentElement.ariaSort = one !== button ? null : sign > 0 ? "ascending" : "descending";
}

for (const button of document.querySelectorAll("[data-column]")) {
  button.addEventListener("click", () => {
    const { column, first } = button.dataset, now = button.parentElement.ariaSort ?? null;
    const descending = now ? now === "ascending" : first === "most";
    document.getElementById("order").value = (descending ? "-" : "") + column;
    sortSubjects();
    address.note("subjects-filters");
  });
}
addEventListener("filter", sortSubjects);

// A plugin's clean parts are folded away until it is chosen, or the reader filters.
function foldParts() {
  const table = document.getElementById("subjects");
  const isFiltered = [...document.querySelectorAll("#subjects-filters [name]")].some(valueOf);
  table.classList.toggle("folded", table.tBodies.length > 1 && !isFiltered);
}
addEventListener("filter", foldParts);
document.getElementById("subjects-filters").addEventListener("input", foldParts);
