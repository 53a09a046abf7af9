"use strict";
const byId = (id) => document.getElementById(id);
const body = byId("jobs").tBodies[0];
const headings = [...byId("jobs").tHead.rows[0].cells];
const NODE = 2, OUTCOME = 3, HOURS = 5, STEP = Number(byId("more").dataset.rows);
const jobs = [...body.rows].map((row) => {
  const cells = [...row.cells].map((cell) => cell.textContent);
  return { row, cells, text: cells.join(" ").toLowerCase() };
});
const order = new Intl.Collator("en", { numeric: true }).compare;
let most = STEP, node = null;

// Only the rows in view are in the page: laying out ten thousand at each key takes seconds.
function show() {
  const words = byId("filter").value.toLowerCase().split(/\s+/), onlyFailed = byId("failed").checked;
  const found = jobs.filter(({ cells, text }) =>
    words.every((word) => text.includes(word)) &&
    (!onlyFailed || cells[OUTCOME] === "failed") &&
    (node === null || cells[NODE].split(" ").includes(node)));
  const rows = found.slice(0, most).map(({ row }) => Object.assign(row, { hidden: false }));
  body.replaceChildren(...rows);
  byId("more").hidden = found.length <= most;
  byId("count").value = `${found.length} of ${jobs.length} jobs` + (node === null ? "" : `, on ${node}`);
}

headings.forEach((heading, column) => heading.addEventListener("click", () => {
  const was = heading.getAttribute("aria-sort");
  const falling = was ? was === "ascending" : column === HOURS;
  const compare = column === HOURS ? (one, other) => one - other : order;
  jobs.sort(({ cells: one }, { cells: other }) =>
    !one[column] - !other[column] || compare(one[column], other[column]) * (falling ? -1 : 1));
  headings.forEach((each) => each.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", falling ? "descending" : "ascending");
  show();
}));
const buttons = document.querySelectorAll("#nodes button");
buttons.forEach((button) => button.addEventListener("click", () => {
  node = node === button.dataset.node ? null : button.dataset.node;
  buttons.forEach((each) => each.setAttribute("aria-pressed", each.dataset.node === node));
  show();
  byId("count").scrollIntoView({ block: "center" });
}));
byId("filter").addEventListener("input", show);
byId("failed").addEventListener("input", show);
byId("more").addEventListener("click", () => { most += 4 * STEP; show(); });
show();
