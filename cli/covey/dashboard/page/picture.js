// The model's topology. Each box is a link, so the keyboard reaches it.

import { svg, toneOf } from "./dom.js";

const MARGIN = 24;
const SMALLEST = 0.7;
const CORNERS = { application: 12, offer: 12, stack: 28, machine: 2 };

const clip = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

export function picture({ size, box: [width, height], boxes, arrows }, place, room) {
  const [across, down] = size.map((one) => one + 2 * MARGIN);
  const scale = Math.max(SMALLEST, Math.min(1, room.clientWidth / across, room.clientHeight / down));

  const line = ({ arrow, points: [first, ...rest] }) =>
    svg("path", { d: `M${first} C${rest.join(" ")}`, class: arrow.open && "open" });

  const label = ({ arrow, points }) => {
    const [a, b] = [Math.floor, Math.ceil].map((round) => points[round((points.length - 1) / 2)]);
    return arrow.label && svg("text", { class: "label", x: (a[0] + b[0]) / 2, y: (a[1] + b[1]) / 2 }, clip(arrow.label, 22));
  };

  const box = ({ thing, at }) => {
    const [title, detail] = thing.lines;
    const href = place.link(thing.names.length > 1 ? "machines" : thing.kind, thing.names[0]);
    return svg(
      "a",
      {
        href,
        class: thing.kind,
        "data-tone": toneOf(thing.state),
        "aria-label": `${title}, ${detail}`,
        "aria-current": href === location.hash && "true",
        transform: `translate(${at})`,
      },
      svg("title", {}, `${title}\n${detail}`),
      svg("rect", { x: -width / 2, y: -height / 2, width, height, rx: CORNERS[thing.kind] }),
      svg("text", { y: -4 }, clip(title, 18)),
      svg("text", { y: 15, class: "detail" }, clip(detail, 24)),
    );
  };

  const viewBox = [-MARGIN, -MARGIN, across, down].join(" ");
  const sizes = { width: Math.floor(across * scale), height: Math.floor(down * scale) };
  return svg("svg", { viewBox, ...sizes, role: "group", "aria-label": "Topology" }, arrows.map(line), arrows.map(label), boxes.map(box));
}
