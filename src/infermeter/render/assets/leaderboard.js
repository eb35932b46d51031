const filter = document.getElementById("filter"), workload = document.getElementById("workload");
const DAY_MS = 86400000;
const matches = (name) => name.toLowerCase().includes(filter.value.trim().toLowerCase());

chosen = () => data.filter((shown) => !document.getElementById(shown.element).closest(".board").hidden)
  .map((shown) => ({ ...shown, series: shown.series.filter((own) => own.style === "steps" || matches(own.name)) }));

function applyFilters() {
  for (const board of document.querySelectorAll(".board")) {
    board.hidden = !["", board.dataset.board].includes(workload.value);
    for (const row of board.querySelectorAll("tbody tr")) row.hidden = !matches(row.cells[0].textContent);
  }
  drawCharts(true);
}

// The first click puts the best on top. A missing figure is always last.
function sortBy(head) {
  const before = head.getAttribute("aria-sort"), table = head.closest("table");
  const down = before ? before === "ascending" : "high" in head.dataset;
  table.querySelectorAll("thead th").forEach((other) => other.removeAttribute("aria-sort"));
  head.setAttribute("aria-sort", down ? "descending" : "ascending");
  const rows = [...table.tBodies[0].rows].sort((one, other) => {
    const [a, b] = [one, other].map((row) => row.cells[head.cellIndex]);
    const missing = !("value" in a.dataset) - !("value" in b.dataset);
    const order = head.cellIndex ? a.dataset.value - b.dataset.value || 0 : a.textContent.localeCompare(b.textContent);
    return missing || (down ? -order : order);
  });
  table.tBodies[0].append(...rows);
}

// The age is worked out here, since a static page is read long after it was built.
for (const time of document.querySelectorAll("time")) {
  const then = Date.parse(time.dateTime);
  if (Number.isNaN(then)) continue;
  const days = Math.max(0, Math.floor((Date.now() - then) / DAY_MS));
  time.parentElement.dataset.value = then;
  time.nextElementSibling.textContent = new Intl.RelativeTimeFormat("en", { numeric: "auto" }).format(-days, "day");
}
for (const head of document.querySelectorAll(".board thead th")) head.addEventListener("click", () => sortBy(head));
follow(document.querySelector(".controls"), applyFilters);
