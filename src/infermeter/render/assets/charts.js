// Draws the charts of every page. Their model is render/chart.py.
const data = JSON.parse(document.getElementById("chart-data").textContent);
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue("--" + name).trim();
// Plotly reads tags in names and labels.
const asText = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const MARGIN = { l: 52, r: 14, t: 10, b: 24 }, NARROW = 700, BESIDE_LEGEND = 230;
// Names may differ in any one letter, so they are wrapped and never shortened.
const lines = (text, most) => text.match(new RegExp(`.{1,${most}}$|.{1,${most - 1}}[\\s/-]|.{1,${most}}`, "gsu")) ?? [""];
const wrapped = (text, most) => lines(text, most).map((line) => asText(line.trim())).join("<br>");
const legendLetters = (plot) => Math.max(12, Math.floor((plot.clientWidth - 50) / textWidth("n")));
const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "cross"];
const names = [...new Set(data.flatMap((shown) => shown.series.filter((own) => !own.tone).map((own) => own.name)))];
const untilS = Math.max(0, ...data.filter((shown) => shown.element === "timeline")
  .flatMap((shown) => shown.series.map((own) => own.x.reduce((a, b) => Math.max(a, b), 0))));

function axis(title, scale, more) {
  return {
    gridcolor: colour("line"), linecolor: colour("line"), zeroline: false, exponentformat: "none", separatethousands: true,
    automargin: true, title: { text: asText(title), standoff: 5 },
    type: scale.isLog ? "log" : "linear", ticklabelstandoff: 3, range: scale.range?.map((end) => placed(scale, end)), ...more,
  };
}

function rule(direction, at) {
  const across = direction === "x" ? "y" : "x";
  return {
    type: "line", [direction + "0"]: at, [direction + "1"]: at, [across + "ref"]: "paper", [across + "0"]: 0, [across + "1"]: 1,
    line: { color: colour("bad"), width: 1.5, dash: "dash" },
  };
}

// An axis's title is a unit, as in "12 ms", or a name, as in "Success rate: 80%".
const amount = (value, title) => (/^\p{Lu}./u.test(title) ? `${asText(title)}: ${value}` : `${value} ${asText(title)}`.trim());

function hover(series, shown) {
  const y = shown.is_share ? "%{y:.2~%}" : "%{y:,.5~r}";
  const [up, along] = shown.element === "timeline" ? [shown.y_title || shown.title, "at %{x:,.3~f} s"]
    : [shown.y_title, typeof series.x[0] === "string" ? amount("%{x}", shown.x_title) : amount("%{x:,.5~r}", shown.x_title)];
  return {
    hovertext: series.labels?.map((label) => wrapped(label, 34)) ?? wrapped(series.name, 34),
    // A cross or a bar on the time axis has no height.
    hovertemplate: ["%{hovertext}", ...(["crosses", "bars"].includes(series.style) && shown.element === "timeline" ? [] : [amount(y, up)]), along]
      .join("<br>") + "<extra></extra>",
  };
}

const hasBars = (shown) => shown.series.some((own) => own.style === "bars");
const barWidth = (shown) => Math.min(10, Math.max(2, 0.7 * (shown.height - 70) / Math.max(...shown.series.flatMap((own) => own.y))));

function trace(series, shown, plot) {
  const place = names.indexOf(series.name), color = colour(series.tone ?? `series-${place % 7}`);
  const bars = (values, low, high) => low && {
    type: "data", color, thickness: 1, width: 3,
    array: high.map((end, at) => end - values[at]), arrayminus: low.map((end, at) => values[at] - end),
  };
  const line = { color, width: 2 }, many = series.x.length > 300;
  const symbol = SYMBOLS[Math.max(0, place) % SYMBOLS.length];
  // Lines that must share a colour differ in their marks.
  const ofRound = SYMBOLS[Math.floor(Math.max(0, place) / 7) % SYMBOLS.length];
  return {
    name: wrapped(series.name, legendLetters(plot)), x: series.x.map((x) => (typeof x === "string" ? asText(x) : x)), y: series.y, cliponaxis: false,
    error_y: bars(series.y, series.low, series.high), error_x: bars(series.x, series.x_low, series.x_high),
    ...hover(series, shown),
    ...{
      line: { mode: "lines+markers", line, marker: { color, size: 8, symbol: ofRound } },
      dots: { mode: "markers", marker: { color, symbol, size: many ? 3 : 7, opacity: many ? 0.5 : 0.85 } },
      curve: { mode: "lines", line },
      steps: { mode: "lines", line: { ...line, shape: "hv" }, showlegend: false },
      bars: { mode: "lines", line: { color, width: barWidth(shown), simplify: false } },
      front: {
        mode: "lines+markers", line: { color, width: 9 }, marker: { color, size: 22 }, opacity: 0.25,
        hovertemplate: null, hoverinfo: "skip",
      },
      crosses: { mode: "markers", marker: { color, symbol: "x", size: 7 } },
      limits: { mode: "markers", marker: { color, symbol: "diamond", size: 9 }, showlegend: false },
    }[series.style ?? "line"],
  };
}

// `zoom` has the range of each axis that the reader has chosen one for.
function scales(shown, zoom) {
  const all = (...keys) => shown.series.flatMap((own) => keys.flatMap((key) => own[key] ?? [])).filter((own) => own !== null);
  const rules = Object.values(shown.rules ?? {}), isTime = shown.element === "timeline";
  const isCurve = isTime && shown.series.every((series) => series.style !== "dots");
  const x = isTime ? { range: [-0.01 * untilS, 1.02 * untilS || 1] }
    : typeof all("x")[0] === "string" ? { isCategory: true }
    : scaleOf(all("x"), [...all("x_low", "x_high"), ...(shown.x_rules ?? []), ...(shown.band ?? [])]);
  const y = shown.is_share ? { range: [0, 1.04] } : scaleOf([...all("y"), ...rules, ...(isCurve ? [0] : [])], all("low", "high"));
  const zoomed = (scale, range) => (range && !(scale.isLog && range[0] <= 0) ? { ...scale, range } : scale);
  return { x: zoomed(x, zoom.x), y: zoomed(y, zoom.y) };
}

// Limits may lie close together. The labels of rules stand side by side, and those of diamonds one below another.
function limitLabels(shown, { x, y }, height) {
  const note = (text, more) => ({
    text: asText(text), showarrow: false, font: { color: colour("bad") }, bgcolor: colour("page"), borderpad: 0, ...more,
  });
  let left = 4, lowest = Infinity;
  const ofRules = Object.entries(shown.rules ?? {}).map(([text, at]) => {
    const xshift = left;
    left += textWidth(text) + 12;
    return note(text, { xref: "paper", x: 0, xanchor: "left", xshift, y: placed(y, at), yanchor: "middle" });
  });
  const diamonds = shown.series.filter((own) => own.style === "limits")
    .flatMap((own) => own.labels.map((text, at) => [text, own.x[at], own.y[at]])).sort((a, b) => b[2] - a[2]);
  return [...ofRules, ...diamonds.map(([text, along, up]) => {
    const wanted = height * shareOf(y, up), side = shareOf(x, along) < 0.45 ? 1 : -1;
    lowest = Math.min(wanted, lowest - 1.6 * fontSize());
    return note(text, {
      x: placed(x, along), xanchor: side > 0 ? "left" : "right", xshift: 6 * side, y: up, yanchor: "top", yshift: lowest - wanted,
      bgcolor: colour("page") + "b0",
    });
  })];
}

function layout(shown, traces, { x, y }, plot) {
  const shapes = [...Object.values(shown.rules ?? {}).map((at) => rule("y", at)), ...(shown.x_rules ?? []).map((at) => rule("x", at))];
  if (shown.band) {
    shapes.push({
      type: "rect", x0: shown.band[0], x1: shown.band[1], yref: "paper", y0: 0, y1: 1,
      fillcolor: colour("plain"), opacity: 0.18, line: { width: 0 }, layer: "below",
    });
  }
  const isTime = shown.element === "timeline", listed = traces.filter((own) => own.showlegend !== false).length;
  const margin = { ...MARGIN, b: MARGIN.b + (shown.x_title ? 16 : 0) };
  // What is left for the data, near enough: Plotly widens the margins for long labels and for the legend.
  const width = plot.clientWidth - margin.l - margin.r - 16;
  const height = (listed > 4 ? Math.min(shown.height ?? 300, BESIDE_LEGEND) : shown.height ?? 300) - margin.t - margin.b;
  const along = x.isCategory ? { type: "category", autotickangles: plot.clientWidth < NARROW ? [0, 90] : [0, 30, 90] }
    : { ...ticks(x, width, (text) => textWidth(text) + fontSize(), isTime ? " s" : ""), tickangle: 0 };
  const up = hasBars(shown) ? { showticklabels: false, showgrid: false } : shown.is_share ? { tickformat: ".4~%" } : y.isLog ? ticks(y, height, () => 1.8 * fontSize()) : {};
  return {
    xaxis: axis(shown.x_title, x, along), yaxis: axis(isTime ? "" : shown.y_title, y, up),
    shapes, annotations: limitLabels(shown, { x, y }, height), showlegend: listed > 1,
    legend: listed > 4 ? { orientation: "h", xref: "container", x: 0, yref: "container", y: 0, yanchor: "bottom", maxheight: Math.max(0.5, 1 - (BESIDE_LEGEND - 20) / plot.clientHeight) }
      : { orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom" },
    margin, paper_bgcolor: "transparent", plot_bgcolor: "transparent",
    font: { family: "system-ui, sans-serif", size: fontSize(), color: colour("muted") },
  };
}

// Long names, in the legend or slanted along the axis, add to a chart's height.
function heightOf({ series, height = 300 }, plot) {
  const isStacked = series.length > 1 && series.some((own) => textWidth(own.name) + 50 > plot.clientWidth / 2);
  const legend = series.reduce((sum, own) => sum + 1.3 * fontSize() * lines(own.name, legendLetters(plot)).length + 7, 0);
  const widths = [...new Set(series.flatMap((own) => own.x).filter((own) => typeof own === "string"))].map(textWidth);
  const widest = Math.max(0, ...widths), areSlanted = widest * widths.length > plot.clientWidth - MARGIN.l;
  const slanted = areSlanted ? (plot.clientWidth < NARROW ? 0.9 : 0.5) * widest : 0;
  return Math.round(Math.max(height, isStacked ? Math.min(height, BESIDE_LEGEND) + legend : 0) + slanted);
}

// What the reader has done to each chart. It outlasts a redrawing, and a reload of the tab.
const views = storage("sessionStorage");

// Adds a chart's frame and returns the function that draws it, once the grid has all its frames.
function frame(shown) {
  const figure = document.getElementById(shown.element ?? "charts").appendChild(document.createElement("figure"));
  const add = (tag, more) => Object.assign(figure.appendChild(document.createElement(tag)), more);
  add("figcaption", { textContent: shown.title });
  const reset = add("button", { textContent: "Reset zoom", hidden: true }), plot = add("div", { className: "plot" });
  plot.style.height = heightOf(shown, plot) + "px";
  // Plotly would take a swipe for a zoom. Without it the browser scrolls and pinches, and a tap still shows a point.
  figure.addEventListener("touchstart", (event) => event.stopPropagation(), { capture: true, passive: true });

  const key = JSON.stringify([location.pathname, shown.element, shown.title, shown.x_title, shown.y_title]);
  let view = { zoom: {}, hidden: [], ...JSON.parse(views[key] ?? "{}") };
  const draw = () => {
    const traces = shown.series.map((own) => ({ ...trace(own, shown, plot), visible: view.hidden.includes(own.name) ? "legendonly" : true }));
    const config = { displayModeBar: false, responsive: true, doubleClick: false, showTips: false, showAxisRangeEntryBoxes: false };
    plot.style.height = heightOf(shown, plot) + "px";
    reset.hidden = !Object.keys(view.zoom).length;
    return Plotly.react(plot, traces, layout(shown, traces, scales(shown, view.zoom), plot), config);
  };
  const change = (more) => {
    views[key] = JSON.stringify((view = { ...view, ...more }));
    draw();
  };
  const zoomed = (event) => {
    const sides = ["x", "y"].filter((side) => Object.keys(event).some((name) => name.startsWith(side + "axis.range")));
    const rangeOf = ({ type, range }) => range.map((end) => (type === "log" ? 10 ** end : end)).sort((a, b) => a - b);
    const ranges = sides.map((side) => [side, rangeOf(plot.layout[side + "axis"])]);
    if (sides.length) change({ zoom: { ...view.zoom, ...Object.fromEntries(ranges) } });
  };
  reset.onclick = () => change({ zoom: {} });
  return () => {
    if (!plot.isConnected) return;
    const drawn = draw();
    plot.on("plotly_relayout", zoomed);
    plot.on("plotly_doubleclick", reset.onclick);
    plot.on("plotly_restyle", () => change({ hidden: shown.series.filter((_, at) => plot.data[at].visible !== true).map((own) => own.name) }));
    return drawn;
  };
}

// A page with filters replaces this.
let chosen = () => data;

async function drawCharts(change) {
  for (const plot of document.querySelectorAll(".plot")) {
    Plotly.purge(plot);
    plot.parentElement.remove();
  }
  // At first the text shows while the charts come in. Printing does not wait, so a change draws them at once.
  const turn = () => new Promise((next) => setTimeout(next));
  const frames = chosen().filter((shown) => document.getElementById(shown.element ?? "charts")).map(frame);
  await Promise.all(frames.map((draw) => (change ? draw() : turn().then(draw))));
  document.body.dataset.drawn = "true";
}

drawCharts();
for (const query of ["(prefers-color-scheme: dark)", "print"]) matchMedia(query).addEventListener("change", drawCharts);
// Labels are fitted to the width. A phone's height changes as it scrolls, which must not redraw.
let drawnWidth = document.body.clientWidth, resizing;
addEventListener("resize", () => {
  if (drawnWidth === document.body.clientWidth) return;
  drawnWidth = document.body.clientWidth;
  clearTimeout(resizing);
  resizing = setTimeout(drawCharts, 200, true);
});
