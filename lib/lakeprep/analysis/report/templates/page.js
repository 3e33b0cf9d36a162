const reportData = JSON.parse(document.getElementById("report-data").textContent);

// Async, so that an exception in one chart does not stop the others.
async function renderChart(element) {
  const { chart, path } = element.dataset;
  const data = path.split(".").reduce((parent, name) => parent[name], reportData);
  const [traces, layout] = CHART_BUILDERS[chart](data, { path, width: element.clientWidth });
  const buildAxis = (overrides) => ({
    automargin: true, fixedrange: true, zeroline: false, ticks: "", ticklabelstandoff: 4,
    gridcolor: "#eff1f5", exponentformat: "SI",
    ...overrides, title: { ...overrides?.title, standoff: 6, font: { size: 11 } },
  });
  Plotly.newPlot(element, traces, {
    showlegend: false, margin: { l: 8, r: 8, t: 8, b: 8 },
    font: { family: getComputedStyle(element).fontFamily, size: 11, color: "#626d7e" },
    ...layout, xaxis: buildAxis(layout.xaxis), yaxis: buildAxis(layout.yaxis),
  }, { displayModeBar: false, responsive: true, typesetMath: false });
}

// Charts are rendered near the viewport only, so load time does not grow with the column count.
const pendingCharts = new Set(document.querySelectorAll(".chart"));
const renderIfPending = (element) =>
  !element.closest("details:not([open]), [hidden]") && pendingCharts.delete(element) && renderChart(element);
const observer = new IntersectionObserver(
  (entries) => entries.forEach((entry) => entry.isIntersecting && renderIfPending(entry.target)),
  { rootMargin: "300px" },
);
pendingCharts.forEach((element) => observer.observe(element));
addEventListener("beforeprint", () => pendingCharts.forEach(renderIfPending));

const PAGE_SIZE = 50;
const columns = [...document.querySelectorAll(".column")];
const [searchInput, pagination, toggleButton] =
  ["column-search", "pagination", "toggle-all"].map((id) => document.getElementById(id));
let limit = PAGE_SIZE;

function filterColumns() {
  const query = searchInput.value.trim().toLowerCase();
  const matches = columns.filter((column) => column.dataset.name.toLowerCase().includes(query));
  const visible = new Set(matches.slice(0, limit));
  columns.forEach((column) => { column.hidden = !visible.has(column); });
  pagination.hidden = matches.length > 0 && matches.length <= limit;
  pagination.querySelector("button").hidden = !matches.length;
  pagination.querySelector("span").textContent =
    matches.length ? `${formatNumber(limit)} of ${formatNumber(matches.length)} columns` : "No column has such a name.";
}

searchInput.addEventListener("input", () => { limit = PAGE_SIZE; filterColumns(); });
pagination.querySelector("button").addEventListener("click", () => { limit *= 4; filterColumns(); });
toggleButton.addEventListener("click", () => {
  const shouldOpen = toggleButton.textContent === "Open all";
  columns.forEach((column) => { column.open = shouldOpen; });
  toggleButton.textContent = shouldOpen ? "Close all" : "Open all";
});
filterColumns();

// In a notebook's iframe, a fragment link would navigate to the notebook's URL.
document.querySelectorAll("a[href^='#']").forEach((link) => link.addEventListener("click", (event) => {
  event.preventDefault();
  document.getElementById(link.getAttribute("href").slice(1)).scrollIntoView();
}));
