// Plotly reads markup in its labels, so no text from the data is given to it.

import { $, colour, element } from "./dom.js";

const MAX_COEFFICIENT_CHARTS = 12;

function draw(target, traces, { marks = [], range } = {}) {
  const axis = { gridcolor: colour("line"), zerolinecolor: colour("line"), fixedrange: true };
  const layout = {
    margin: { l: 46, r: 8, t: 6, b: 24 },
    showlegend: false,
    hovermode: "x",
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { color: colour("faint"), size: 11, family: "system-ui, sans-serif" },
    xaxis: { ...axis, showgrid: false, zeroline: false, nticks: 6 },
    yaxis: { ...axis, automargin: true, nticks: 6, range },
    shapes: marks.map((x) => ({
      type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1,
      line: { color: colour("bad"), width: 1.5, dash: "dot" },
    })),
  };
  Plotly.react(target, traces, layout, { displayModeBar: false, responsive: true });
}

const line = (x, y, name, shade = name) =>
  ({ x, y, name, mode: "lines", line: { color: colour(shade), width: name === "exact" ? 2 : 1.3 } });

function band(x, lower, upper) {
  const known = (values) => values.filter((_, i) => lower[i] != null);
  const edge = { x: known(x), mode: "lines", line: { width: 0 }, hoverinfo: "skip" };
  const fillcolor = `${colour("exact")}2e`; // the colour, mostly transparent
  return [{ ...edge, y: known(lower) }, { ...edge, y: known(upper), fill: "tonexty", fillcolor }];
}

// The early fits are wild, and would flatten all that follows.
function settledRange(...series) {
  const values = series.flatMap((s) => s.slice(Math.floor(s.length / 3))).filter((v) => v != null);
  if (!values.length) return undefined;
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const margin = (high - low) * 0.12 || Math.abs(high) * 0.1 || 1;
  return [low - margin, high + margin];
}

export function drawHistory(model, history) {
  const x = history.map((point) => point.learnt);
  const marks = x.filter((_, i) => i && history[i].alarms > history[i - 1].alarms);
  const learners = Object.keys(history.at(-1)?.rmse ?? {});
  const diverged = new Set(model.compared.filter((c) => c.diverged).map((c) => c.learner));
  const steady = (series) => series.filter((_, i) => !diverged.has(learners[i]));

  const terms = model.terms.slice(0, MAX_COEFFICIENT_CHARTS);
  const holder = $("coefficient-charts");
  while (holder.children.length > terms.length) {
    Plotly.purge(holder.lastChild.lastChild);
    holder.lastChild.remove();
  }
  const added = terms.length > holder.children.length;
  while (holder.children.length < terms.length) {
    holder.append(element("div", {}, element("h3"), element("div", { className: "chart", role: "img" })));
  }
  terms.forEach(({ name }, i) => {
    const [title, chart] = holder.children[i].children;
    title.textContent = name;
    chart.ariaLabel = `The coefficient of ${name} over time`;
    const [lower, upper] = [0, 1].map((end) => history.map((point) => point.bands[name]?.[end] ?? null));
    const series = learners.map((l) => history.map((point) => point.estimates[l]?.[name] ?? null));
    const lines = series.map((y, l) => line(x, y, learners[l])).reverse();
    draw(chart, [...band(x, lower, upper), ...lines], { marks, range: settledRange(lower, upper, ...steady(series)) });
    if (added) Plotly.Plots.resize(chart);
  });

  const errors = learners.map((learner) => history.map((point) => point.rmse[learner]));
  const baseline = history.map((point) => point.baseline_rmse);
  const lines = [line(x, baseline, "mean", "faint"), ...errors.map((y, l) => line(x, y, learners[l])).reverse()];
  draw($("errors"), lines, { marks, range: settledRange(baseline, ...steady(errors)) });

  const keys = [...learners.map((name) => [name, name]), ...(marks.length ? [["drift", "bad"]] : [])];
  $("legend").replaceChildren(...keys.map(([name, shade]) => {
    const entry = element("span", {}, name);
    entry.style.color = colour(shade);
    return entry;
  }));
}

export function drawPredictions(model, { prediction, lower, upper, actual }) {
  const x = prediction.map((_, i) => i + 1 - prediction.length);
  const missed = actual.map((y, i) => lower[i] != null && (y < lower[i] || y > upper[i]));
  const dots = (y, name) => ({
    x, y, name, mode: "markers",
    marker: { size: 4.5, color: missed.map((out) => colour(out ? "bad" : "faint")) },
  });
  const traces = [...band(x, lower, upper), line(x, prediction, "predicted", model.learner), dots(actual, "actual")];
  draw($("predictions"), traces, { range: settledRange(lower, upper, actual, prediction) });
  const residuals = actual.map((y, i) => (y == null || prediction[i] == null ? null : y - prediction[i]));
  draw($("residuals"), [dots(residuals, "residual")]);
}
