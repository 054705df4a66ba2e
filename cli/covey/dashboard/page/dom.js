// Every string becomes a text node or an attribute's value, so nothing that a charm says is ever markup.

const TONES = {
  good: ["active", "idle", "started", "running", "available", "moved", "CREATE_COMPLETE", "UPDATE_COMPLETE"],
  busy: ["waiting", "maintenance", "executing", "pending", "allocating", "moving", "handing over", "re-tagging"],
  bad: ["error", "blocked", "lost", "down", "aborted", "suspended", "ROLLBACK_COMPLETE"],
};
const ROWS = 100;

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Replaces what an element holds, and keeps the keyboard's place in it. */
export function show(element, ...children) {
  const key = (one) => one.getAttribute("href") ?? one.textContent;
  const focused = element.contains(document.activeElement) && key(document.activeElement);
  element.replaceChildren(...present(children));
  if (focused) [...element.querySelectorAll("a, button")].find((one) => key(one) === focused)?.focus();
}

export function toneOf(state) {
  if (state.endsWith("IN_PROGRESS")) return "busy";
  if (state.endsWith("FAILED")) return "bad";
  return Object.keys(TONES).find((tone) => TONES[tone].includes(state)) ?? "";
}

export const state = (word) => html("span", { class: "state", "data-tone": toneOf(word) }, word);

export const problem = (message) => html("p", { class: "problem" }, message);

export const clock = (moment) => html("time", {}, new Date(moment).toLocaleTimeString());

export function table(heading, rows, most = ROWS) {
  if (!rows.length) return html("p", { class: "quiet" }, "None.");
  const row = (tag) => (cells) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
  return [
    html("table", {}, html("thead", {}, row("th")(heading)), html("tbody", {}, rows.slice(0, most).map(row("td")))),
    rows.length > most && html("p", { class: "quiet" }, `And ${rows.length - most} more.`),
  ];
}

export const section = (title, ...children) => [html("h3", {}, title), children];

export const field = (label, attributes, ...more) => html("label", {}, label, html("input", attributes), more);

export function form(attributes, submit, ...children) {
  const submitted = (event) => {
    event.preventDefault();
    submit(Object.fromEntries(new FormData(event.target)));
  };
  return html("form", { ...attributes, submit: submitted }, children);
}
