// No change is made before its plan has been shown.

import { html, problem, show, table } from "./dom.js";
import { ask } from "./socket.js";

const dialog = document.getElementById("plan");

export async function propose(model, title, change, applied = () => {}) {
  const display = (body, ...buttons) => {
    const close = html("button", { click: () => dialog.close() }, buttons.length ? "Cancel" : "Close");
    show(dialog, html("h2", { id: "plan-title" }, title), body, html("footer", {}, close, buttons));
    if (!dialog.open) dialog.showModal();
    close.focus();
  };

  const apply = ({ target }) => {
    target.disabled = true;
    const done = () => (dialog.close(), applied());
    ask({ ask: "apply", model, change }).then(done, (error) => display(problem(error)));
  };

  display(html("p", { class: "quiet" }, "Planning…"));
  try {
    const { changes } = await ask({ ask: "plan", model, change });
    const rows = changes.map((one) => [one.action, one.kind, one.name, (one.details ?? []).join("\n")]);
    const body = rows.length ? table(["Action", "Kind", "Name", "Details"], rows) : html("p", {}, "No records change.");
    if (dialog.open) display(body, html("button", { class: "main", click: apply }, "Apply"));
  } catch (error) {
    if (dialog.open) display(problem(error));
  }
}
