// Keys, field names and payloads come from the data, so they only ever enter the page as text.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function fillTable(table, header, rows) {
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  table.replaceChildren(row("th", header), ...rows.map((cells) => row("td", cells)));
}

export function figure(value, digits = 5) {
  if (value == null) return "–";
  const isTiny = value !== 0 && Math.abs(value) < 1e-4;
  return isTiny ? value.toExponential(digits - 1) : String(Number(value.toPrecision(digits)));
}

export const count = (value) => (value == null ? "–" : Math.round(value).toLocaleString("en"));

export const colour = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
