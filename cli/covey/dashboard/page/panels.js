// The details of what is selected. A panel is made once, so that what is typed in it stays,
// and returns a function that takes each new overview of the model.

import { clock, field, form, html, problem, section, show, state, table, toneOf } from "./dom.js";
import { propose } from "./plan.js";
import { ask, watch } from "./socket.js";

const entries = (things) => Object.entries(things ?? {});
const withInner = (things, key) => entries(things).flatMap((one) => [one, ...entries(one[1][key])]);
const unitsOf = (status) => entries(status.applications).flatMap(([, one]) => withInner(one.units, "subordinates"));
const machinesOf = (status) => withInner(status.machines, "containers");
const gone = (name) => html("p", { class: "quiet" }, `The model has no ${name}.`);
const text = (value) => (typeof value === "string" ? value : JSON.stringify(value));
const said = (info) => html("p", {}, state(info.current), " ", info.message);
const pairs = (values) => table(["Name", "Value"], entries(values).map(([name, value]) => [name, text(value)]));

/** An element that shows each answer to a request. */
function live(place, request, draw) {
  const element = html("div");
  const failed = (error) => show(element, problem(error));
  watch({ ...request, model: place.model }, place.signal, (value) => show(element, draw(value)), failed);
  return element;
}

/** Those in trouble come first, since a long table is cut short. */
function unitTable(place, units) {
  const isBad = ([, one]) => [one["workload-status"], one["juju-status"]].some((info) => toneOf(info.current) === "bad");
  const rows = [...units.filter(isBad), ...units.filter((one) => !isBad(one))].map(([name, unit]) => [
    [place.to("unit", name), unit.leader && "*"],
    state(unit["workload-status"].current),
    unit["workload-status"].message,
  ]);
  return table(["Unit", "Workload", "Message"], rows);
}

function machineTable(place, machines) {
  const rows = machines.map(([id, one]) => [place.to("machine", id), state(one["juju-status"].current), one["dns-name"]]);
  return table(["Machine", "Agent", "Address"], rows);
}

function logs(place) {
  const history = (lines) => lines.map((line) => [clock(line.time * 1000), line.message.replace(/: $/, "")]).reverse();
  const written = (lines) => lines.map((line) => [clock(line.time * 1000), line.severity, line.message]).reverse();
  return [
    section("Timeline", live(place, { ask: "log", name: place.name, history: true }, (lines) => table(["Time", "Status"], history(lines), 30))),
    section("Log", live(place, { ask: "log", name: place.name }, (lines) => table(["Time", "Level", "Message"], written(lines), 200))),
  ];
}

function model(place, panel) {
  return ({ status, stacks }) => {
    const applications = entries(status.applications).map(([name, one]) => [
      place.to("application", name),
      state(one["application-status"].current),
      one["application-status"].message,
    ]);
    const listed = entries(stacks).map(([name, one]) => [place.to("stack", name), state(one.status)]);
    show(
      panel,
      html("h2", {}, "Overview"),
      section("Applications", table(["Name", "Status", "Message"], applications)),
      listed.length > 0 && section("Stacks", table(["Name", "Status"], listed)),
      section("Machines", machineTable(place, machinesOf(status))),
    );
  };
}

function application(place, panel) {
  const { name } = place;
  const [summary, listing, settings] = [html("div"), html("div"), html("div")];
  let [units, filter, shownConfig] = [[], "", ""];

  const list = () => {
    const matches = ([id, one]) => `${id} ${one["workload-status"].current} ${one["workload-status"].message}`.includes(filter);
    show(listing, unitTable(place, units.filter(matches)));
  };
  const scale = ({ count }) => {
    const staying = units.filter(([, one]) => !one["juju-status"].life).map(([id]) => id);
    const change =
      +count > staying.length
        ? { change: "add", application: name, count: count - staying.length }
        : { change: "remove", units: staying.slice(+count) };
    if (+count !== staying.length) propose(place.model, `Scale ${name} to ${count}`, change);
  };
  const configure = (config) => (given) => {
    const lines = (value) => String(value ?? "").replaceAll("\r\n", "\n");
    const changed = entries(given).filter(([key, value]) => lines(value) !== lines(config[key].value));
    const values = Object.fromEntries(changed.map(([key, value]) => [key, lines(value)]));
    propose(place.model, `Configure ${name}`, { change: "configure", application: name, values });
  };
  const option = ([key, one]) => {
    const value = String(one.value ?? "");
    const choices = ["", "true", "false"].map((word) => html("option", { selected: word === value }, word));
    const input =
      one.type === "boolean"
        ? html("select", { name: key }, choices)
        : html("textarea", { name: key, rows: Math.min(value.split("\n").length, 8) }, value);
    return html("label", {}, key, input, html("small", {}, one.description));
  };
  const connections = live(place, { ask: "application", name }, ({ config, possible }) => {
    if (shownConfig !== JSON.stringify(config)) {
      shownConfig = JSON.stringify(config);
      const options = entries(config).map(option);
      show(settings, options.length ? form({}, configure(config), options, html("button", {}, "Configure")) : table([], []));
    }
    const connect = ([first, second]) => {
      const click = () => propose(place.model, `Connect ${first} and ${second}`, { change: "integrate", first, second });
      return html("p", {}, html("button", { click }, `Connect ${first} and ${second}`));
    };
    return possible.length ? possible.map(connect) : html("p", { class: "quiet" }, "No other application fits.");
  });

  show(
    panel,
    html("h2", {}, name),
    summary,
    section("Could connect", connections),
    section("Scale", form({ class: "row" }, scale, field("Units", { name: "count", type: "number", min: 0, required: "" }), html("button", {}, "Scale"))),
    section("Options", settings),
    section("Units", field("Filter", { type: "search", input: ({ target }) => ((filter = target.value), list()) }), listing),
  );
  return ({ status }) => {
    const own = status.applications[name];
    const related = entries(own?.relations).flatMap(([endpoint, others]) =>
      others.map((other) => [endpoint, other["related-application"], other.interface]),
    );
    units = unitsOf(status).filter(([id]) => id.startsWith(`${name}/`));
    const about = own && [
      said(own["application-status"]),
      html("p", { class: "quiet" }, `${own["charm-name"]}, revision ${own["charm-rev"]}; ${units.length} unit(s)`),
      section("Relations", table(["Endpoint", "With", "Interface"], related)),
    ];
    show(summary, about ?? gone(name));
    list();
  };
}

function unit(place, panel) {
  const { name } = place;
  const summary = html("div");
  const retry = () => propose(place.model, `Run the failed hook of ${name} again`, { change: "resolve", unit: name });
  show(panel, html("h2", {}, name), summary, logs(place));
  return ({ status }) => {
    const own = unitsOf(status).find(([id]) => id === name)?.[1];
    if (!own) return show(summary, gone(name));
    const workload = own["workload-status"];
    const where = [" on machine ", place.to("machine", own.machine), ` ${own["public-address"] ?? ""} ${own["open-ports"] ?? ""}`];
    show(
      summary,
      said(workload),
      html("p", { class: "quiet" }, "Of ", place.to("application", name.split("/")[0]), where),
      workload.output && section("Output of the failed hook", html("pre", {}, workload.output)),
      workload.current === "error" && html("button", { click: retry }, "Run it again"),
    );
  };
}

function machine(place, panel) {
  const summary = html("div");
  show(panel, html("h2", {}, `Machine ${place.name}`), summary, logs(place));
  return ({ status }) => {
    const own = machinesOf(status).find(([id]) => id === place.name)?.[1];
    if (!own) return show(summary, gone(`machine ${place.name}`));
    const facts = ["dns-name", "instance-id", "hardware", "constraints"].filter((key) => own[key]);
    show(
      summary,
      said(own["juju-status"]),
      said(own["machine-status"]),
      pairs(Object.fromEntries(facts.map((key) => [key, own[key]]))),
      section("Units", unitTable(place, unitsOf(status).filter(([, one]) => one.machine === place.name))),
    );
  };
}

function machines(place, panel) {
  return ({ status, picture }) => {
    const box = picture.boxes.find(({ thing }) => thing.kind === "machine" && thing.names.includes(place.name));
    const names = new Set(box?.thing.names);
    const own = machinesOf(status).filter(([id]) => names.has(id));
    own.sort(([, a], [, b]) => (a["juju-status"].current === "started") - (b["juju-status"].current === "started"));
    show(panel, html("h2", {}, `${names.size} machines`), machineTable(place, own));
  };
}

function offer(place, panel) {
  return ({ status }) => {
    const own = status["application-endpoints"]?.[place.name];
    const about = own && [said(own["application-status"]), html("p", {}, own.url), section("Relations", pairs(own.relations))];
    show(panel, html("h2", {}, place.name), about ?? gone(place.name));
  };
}

function stack(place, panel) {
  const draw = ({ stack, events }) => {
    const resources = entries(stack.resources).map(([name, one]) => [
      place.to("stack", `${place.name}/${name}`, name),
      [state(one.status), ["", one.type, ...(one.remarks ?? [])].join("\n")],
    ]);
    const happened = events.map((one) => [clock(one.time), one.resource, `${one.status} ${one.message ?? ""}`]);
    return [
      said({ current: stack.status, message: stack["status-reason"] }),
      html("p", { class: "quiet" }, stack.description),
      section("Outputs", pairs(stack.outputs)),
      section("Parameters", pairs(stack.parameters)),
      section("Resources", table(["Name", "Status"], resources)),
      section("Events", table(["Time", "Resource", "Event"], happened.reverse(), 30)),
    ];
  };
  show(panel, html("h2", {}, place.name), live(place, { ask: "stack", path: place.name }, draw));
  return () => {};
}

function catalog(place, panel) {
  const results = html("div");
  const card = (charm) => {
    const add = ({ name, units }) => {
      const change = { change: "deploy", charm: charm.name, name, units: units === undefined ? null : +units };
      propose(place.model, `Add ${name}`, change, () => (location.hash = place.link("application", name)));
    };
    const interfaces = ["provides", "requires"].filter((role) => charm[role]).map((role) => `${role} ${Object.values(charm[role]).join(", ")}`);
    return section(
      `${charm.name} (${charm.source})`,
      html("p", {}, charm.summary, html("br"), html("small", {}, interfaces.join("; "))),
      form(
        { class: "row", "aria-label": charm.name },
        add,
        field("Name", { name: "name", value: charm.name, required: "" }),
        !charm.subordinate && field("Units", { name: "units", type: "number", min: 0, value: 1, required: "" }),
        html("button", {}, `Add ${charm.name}`),
      ),
    );
  };
  const search = ({ text }) =>
    ask({ ask: "catalog", model: place.model, text }).then(
      ({ charms, warning }) => {
        const cards = charms.filter((one) => !one.template).slice(0, 50).map(card);
        show(results, warning && problem(warning), cards.length ? cards : html("p", {}, "No charm matches. Add some with covey publish."));
      },
      (error) => show(results, problem(error)),
    );
  const finder = form({ class: "row" }, search, field("Charm", { name: "text", type: "search" }), html("button", {}, "Find"));
  show(panel, html("h2", {}, "Add an application"), finder, results);
  search({ text: "" });
  return () => {};
}

export const PANELS = { model, application, unit, machine, machines, offer, stack, catalog };
