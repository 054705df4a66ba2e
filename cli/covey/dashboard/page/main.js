// The address is #CONTROLLER/MODEL/KIND/NAME, so Back works, and so does a reload.

import { html, problem, show, state } from "./dom.js";
import { PANELS } from "./panels.js";
import { picture } from "./picture.js";
import { connect, watch } from "./socket.js";

const [notice, models, heading, canvas, panel] = ["notice", "models", "heading", "picture", "panel"].map((id) =>
  document.getElementById(id),
);
let [place, overview, listing, update] = [{}, null, null, () => {}];
let [onModel, onPanel] = [new AbortController(), new AbortController()];

function placeOf(hash) {
  const [controller, uuid, kind, ...name] = hash.slice(1).split("/");
  const model = uuid ? `${controller}/${uuid}` : "";
  const link = (kind, name = "") => `#${model}/${kind}/${encodeURIComponent(name)}`;
  return {
    model,
    kind: Object.hasOwn(PANELS, kind) ? kind : "model",
    name: decodeURIComponent(name.join("/")),
    signal: onPanel.signal,
    link,
    to: (kind, name, words = name) => html("a", { href: link(kind, name) }, words),
  };
}

function go() {
  const before = place.model;
  onPanel.abort();
  onPanel = new AbortController();
  place = placeOf(location.hash);
  if (place.model !== before) {
    onModel.abort();
    [onModel, overview] = [new AbortController(), null];
    for (const element of [heading, canvas, panel]) show(element);
    const failed = (error) => show(canvas, problem(error));
    if (place.model) watch({ ask: "overview", model: place.model }, onModel.signal, (value) => draw((overview = value)), failed);
  }
  update = place.model ? PANELS[place.kind](place, panel) : () => {};
  draw();
  list();
  if (place.model === before) panel.focus();
}

function draw() {
  if (!overview) return;
  const { name, controller, cloud, "model-status": status } = overview.status.model;
  document.title = `${name} · Covey`;
  show(
    heading,
    html("h2", {}, html("a", { href: `#${place.model}` }, name)),
    html("span", { class: "quiet" }, `${controller}, ${cloud}`),
    html("span", { role: "status" }, state(status.current), " ", status.message),
    html("a", { class: "main", href: place.link("catalog") }, "Add an application"),
  );
  const empty = html("p", { class: "quiet" }, "The model is empty.");
  show(canvas, overview.picture.boxes.length ? picture(overview.picture, place, canvas) : empty);
  update(overview);
}

function list() {
  if (!listing) return;
  if (!location.hash && listing.current) return location.replace(`#${listing.current}`);
  const model = (controller) => (one) => {
    const path = `${controller.uuid}/${one.uuid}`;
    const size = one.state === "available" ? html("small", { title: "units" }, one.units) : state(one.state);
    return html("a", { href: `#${path}`, "aria-current": path === place.model && "page" }, one.name, size);
  };
  const move = (one) =>
    html("p", {}, html("small", {}, `${one.model}: ${one.source} to ${one.target}`), html("br"), state(one.status), " ", one.message);
  const controllers = listing.controllers.map((one) => [
    html("h3", {}, `${one.name} (${one.user})`),
    one.problem && problem(one.problem),
    one.models.map(model(one)),
    one.moves.map(move),
  ]);
  show(models, controllers.length ? controllers : html("p", {}, "There is no controller. Run covey bootstrap local NAME."));
}

function ended(wasRefused) {
  notice.hidden = false;
  notice.textContent = wasRefused
    ? "This link has been used, or has no token. Run covey dashboard for a new one."
    : "The dashboard has stopped, so this page is out of date. Run covey dashboard again.";
}

const [address, token] = location.hash.split("?token=");
history.replaceState(null, "", address.length > 1 ? address : location.pathname);
await connect(token, ended);
addEventListener("hashchange", go);
addEventListener("resize", draw);
watch({ ask: "controllers" }, new AbortController().signal, (value) => list((listing = value)), (error) => show(models, problem(error)));
go();
