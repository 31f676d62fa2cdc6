// Follows the server's events for one model, and shows them.

import { drawHistory, drawPredictions } from "./charts.js";
import { $, count, element, figure, fillTable } from "./dom.js";
import { startPicker } from "./picker.js";

const STALE_S = 10;
const SILENCE_MS = 5000;
const MAX_POINTS = 800;

let key = new URLSearchParams(location.search).get("key");
let events, silence, view, history;

function follow() {
  events?.close();
  events = new EventSource(`api/events?${new URLSearchParams(key == null ? {} : { key })}`);
  events.onerror = () => showState("lost", "Connection lost: trying again");
  events.onmessage = (event) => receive(JSON.parse(event.data));
  expectNews();
}

// The server sends something every second, so silence is a dead connection.
function expectNews() {
  clearTimeout(silence);
  silence = setTimeout(() => {
    showState("lost", "Connection lost: trying again");
    follow();
  }, SILENCE_MS);
}

function receive(update) {
  expectNews();
  showStatus(update.status);
  if (!update.view) return;
  view = update.view;
  if (view.model) key = view.model.key;
  history = [...(view.is_first ? [] : history), ...view.history];
  if (history.length > MAX_POINTS) history = history.filter((_, i) => i % 2 || !i);
  showModel();
}

function showState(kind, text) {
  $("state").className = `pill ${kind}`;
  if ($("state").textContent !== text) $("state").textContent = text;
}

function showStatus(status) {
  if (status.problem) showState("lost", status.problem);
  else if (status.finished) showState("", "Finished");
  else if (status.idle_s == null) showState("", "Waiting for data");
  else if (status.idle_s > STALE_S) showState("", `Stale: no new rows for ${count(status.idle_s)} s`);
  else showState("live", "Live");

  document.title = `livefit: ${status.name}`;
  $("name").textContent = status.name;
  const figures = { rate: "rows_per_s", lag: "lag", learnt: "learnt", rejected: "rejected", count: "models" };
  for (const [id, field] of Object.entries(figures)) $(id).textContent = count(status[field]);
  $("lag").parentElement.hidden = status.lag == null;
  $("rejects").hidden = !status.reasons.length;
  const reasons = status.reasons.map((r) => [r.reason, count(r.count), r.example]);
  fillTable($("reasons"), ["reason", "rows", "latest"], reasons);

  if (status.is_keyed && $("picker").hidden) startPicker(() => key, choose);
  if ($("fields").dataset.formula !== status.formula) {
    $("fields").dataset.formula = status.formula;
    const input = (name) => element("label", {}, name, element("input", { name, required: true }));
    $("fields").replaceChildren(...status.features.map(input));
  }
}

function choose(chosen) {
  key = chosen;
  window.history.replaceState(null, "", `?${new URLSearchParams({ key })}`);
  $("answer").textContent = "";
  follow();
}

function showModel() {
  const { model } = view;
  $("empty").textContent = key == null || $("picker").hidden
    ? "Nothing has been learnt yet. The model appears with its first row."
    : `No model has the key “${key}” yet.`;
  $("empty").hidden = Boolean(model);
  $("model").hidden = !model;
  if (!model) return;

  $("key").textContent = model.key ?? "Equation";
  $("equation").textContent = view.equation;
  const { coverage } = model.scores.recent;
  $("quality").textContent = [
    `${count(model.n)} rows` + (model.effective_n === model.n ? "" : `, in effect ${count(model.effective_n)}`),
    `R² ${figure(model.r_squared, 4)}`,
    `residual SD ${figure(model.residual_sd, 4)}`,
    ...(model.inference === "calibrated" ? ["calibrated standard errors"] : []),
    ...(coverage == null ? [] : [`${figure(100 * coverage, 3)}% of recent rows in their interval`]),
  ].join("  ·  ");
  $("notes").replaceChildren(...model.notes.map((note) => element("li", {}, note)));

  const level = `${figure(100 * model.level)}% from`;
  fillTable(
    $("terms"),
    ["term", "estimate", "std error", "p", level, "to", ...model.compared.map((c) => c.learner)],
    model.terms.map((t) => [
      t.name, figure(t.estimate), figure(t.std_error, 3), figure(t.p_value, 2), figure(t.lower), figure(t.upper),
      ...model.compared.map((c) => figure(c.coefficients[t.name])),
    ]),
  );
  if ($("sums").closest("details").open) {
    fillTable($("sums"), ["sum", "value"], Object.entries(model.sums).map(([name, sum]) => [name, String(sum)]));
  }
  drawHistory(model, history);
  drawPredictions(model, view.predictions);
}

$("what-if").onsubmit = async (event) => {
  event.preventDefault();
  const row = Object.fromEntries(new FormData(event.target));
  const request = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify({ key, row }) };
  const answer = await fetch("api/predict", request).then((r) => r.json()).catch(() => ({ detail: "No answer." }));
  const interval = answer.lower == null ? "" : `, likely between ${figure(answer.lower)} and ${figure(answer.upper)}`;
  const doubt = answer.status === "ok" ? "" : ` (${answer.status?.replace("_", " ")})`;
  $("answer").textContent = answer.detail ?? `${view.model.target} = ${figure(answer.prediction)}${interval}${doubt}`;
};
$("sums").closest("details").ontoggle = showModel;
matchMedia("(prefers-color-scheme: dark)").onchange = () => view && showModel();
follow();
