// The list of models: the worst, or those that match a search.

import { $, element, figure } from "./dom.js";

const REFRESH_MS = 2000;

export function startPicker(currentKey, choose) {
  let latest = 0;

  async function refresh() {
    const request = ++latest;
    const query = new URLSearchParams({ search: $("search").value });
    const models = await fetch(`api/models?${query}`).then((r) => r.json()).catch(() => null);
    if (!models || request !== latest) return;
    $("keys").replaceChildren(...models.map(entry));
    $("no-keys").hidden = models.length > 0;
  }

  function entry({ key, rmse, drifting }) {
    const drift = drifting ? [element("span", { className: "drift" }, "drift")] : [];
    const error = element("span", { className: "hint" }, figure(rmse, 3));
    const button = element("button", { title: key }, element("span", {}, key), ...drift, error);
    button.ariaCurrent = key === currentKey();
    button.onclick = () => {
      for (const other of $("keys").querySelectorAll("button")) other.ariaCurrent = other === button;
      choose(key);
    };
    return element("li", {}, button);
  }

  $("picker").hidden = false;
  $("search").oninput = refresh;
  $("picker").onkeydown = (event) => {
    const stops = [$("search"), ...$("keys").querySelectorAll("button")];
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      event.preventDefault();
      stops[stops.indexOf(event.target) + step]?.focus();
    } else if (event.key === "Enter" && event.target === stops[0]) stops[1]?.click();
  };
  // The list holds still while someone is choosing from it.
  setInterval(() => $("keys").matches(":hover, :has(:focus-visible)") || refresh(), REFRESH_MS);
  refresh();
}
