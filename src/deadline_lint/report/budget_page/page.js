"use strict";
// Users' text reaches the page only through `element`, as text nodes. A null figure is unbounded.

const { handlers, costs, sources, unanalysed } = JSON.parse(byId("data").textContent);

const STATUSES = ["unbounded", "over budget", "unresolved", "bounded", "within budget", "no waits"];
const COLUMNS = [
  { title: "Handler", key: (handler) => handler.name.toLowerCase(), order: 1 },
  { title: "Worst case", key: (handler) => handler.worst_case_s ?? Infinity, order: -1 },
  { title: "Budget", key: (handler) => handler.budget_s ?? -1, order: -1 },
  { title: "Attempts", key: (handler) => handler.max_attempts ?? Infinity, order: -1 },
];
// Past this many rows, a waterfall opens only along its costliest path.
const OPEN_ROWS = 40;
const SHORT_LIST = 5;
const view = { status: null, column: null, order: 1, selected: null };

function byId(id) {
  return document.getElementById(id);
}

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child != null && child !== false));
  return node;
}

function styled(node, properties) {
  for (const [name, value] of Object.entries(properties)) node.style.setProperty(name, value);
  return node;
}

function withStatus(node, status) {
  node.dataset.status = status;
  return node;
}

function clipped(tag, text) {
  return element(tag, { className: "clip", title: text }, text);
}

const place = (item) => `${item.path}:${item.line}`;

// The list

function handlerRow(handler) {
  const cell = (text, className = "") => element("td", { className: `number ${className}` }, text);
  const row = element(
    "tr",
    { onclick: () => (location.hash = handler.anchor) },
    element(
      "td",
      {},
      element("a", { href: `#${handler.anchor}` }, handler.name),
      clipped("small", place(handler)),
    ),
    cell(handler.worst_case, "toned"),
    cell(handler.budget),
    cell(handler.attempts),
  );
  return withStatus(row, handler.status);
}

function showList() {
  const words = byId("filter").value.toLowerCase().split(/\s+/);
  const shown = handlers.filter(
    (handler) =>
      (!view.status || handler.status === view.status) &&
      words.every((word) => handler.searchable.includes(word)),
  );
  if (view.column) {
    const { key } = view.column;
    shown.sort((a, b) => view.order * ((key(a) > key(b)) - (key(a) < key(b))));
  }
  const rows = document.createDocumentFragment();
  for (const handler of shown) rows.append(handler.row);
  byId("handlers").replaceChildren(rows);
  const gaps = unanalysed.length ? ` Not analysed: ${unanalysed.join(", ")}.` : "";
  byId("shown").textContent = `${shown.length} of ${handlers.length} handlers.${gaps}`;
}

function heading(column, index) {
  const cell = element("th", { scope: "col", className: index ? "number" : "" });
  const sort = () => {
    view.order = view.column === column ? -view.order : column.order;
    view.column = column;
    for (const other of byId("headings").children) other.ariaSort = null;
    cell.ariaSort = view.order > 0 ? "ascending" : "descending";
    showList();
  };
  cell.append(element("button", { onclick: sort }, column.title));
  return cell;
}

function statusButton(status) {
  const count = handlers.filter((handler) => handler.status === status).length;
  const toggle = () => {
    view.status = view.status === status ? null : status;
    for (const button of byId("statuses").children) {
      button.ariaPressed = button.dataset.status === view.status;
    }
    showList();
  };
  const number = element("span", { className: "toned" }, count);
  const button = element("button", { onclick: toggle, ariaPressed: false }, number, ` ${status}`);
  return count ? [withStatus(button, status)] : [];
}

function stepThroughList(event) {
  const sibling = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
  const link = sibling && view.selected?.row[sibling]?.querySelector("a");
  if (!link) return;
  event.preventDefault();
  link.focus();
  link.click();
}

// The waterfall

function excerpt(cost) {
  const lines = sources[cost.path] ?? {};
  const block = element("pre", {}, element("small", {}, place(cost)));
  for (let line = cost.line - 2; line <= cost.line + 4; line++) {
    if (!(line in lines)) continue;
    const text = `${String(line).padStart(5)}  ${lines[line]}`;
    block.append(element(line === cost.line ? "mark" : "span", {}, text));
  }
  return block;
}

function toggleExcerpt(holder, cost) {
  holder.replaceChildren(...(holder.firstChild ? [] : [excerpt(cost)]));
}

function bar(cost, { start, limit, scale }) {
  const end = Math.min(cost.seconds === null ? Infinity : start + cost.seconds, limit);
  const left = Math.min(start, limit) / scale;
  const className = `bar ${cost.doubt && cost.seconds === 0 ? "unresolved" : cost.kind} ${end === Infinity ? "endless" : ""}`;
  const segmented = end !== Infinity && cost.times > 1 && cost.times <= 30;
  return styled(element("div", { className }), {
    left: `${100 * left}%`,
    width: `${100 * (Math.min(end / scale, 1) - left)}%`,
    ...(segmented && { "--times": cost.times, "--gap": "2px" }),
  });
}

// Subtrees are shared, so a whole waterfall can be vast: rows are made as they are unfolded.
function step(cost, position) {
  const below = element("div", {});
  const source = element("div", {});
  const fold = element(cost.children.length ? "button" : "span", { className: "fold" });
  const setOpen = (open) => {
    fold.ariaExpanded = open;
    below.replaceChildren(...(open ? childSteps(cost, position) : []));
  };
  const toggleSource = () => toggleExcerpt(source, cost);
  if (cost.children.length) {
    fold.ariaLabel = `Waits within ${cost.label}`;
    fold.onclick = () => setOpen(fold.ariaExpanded === "false");
    setOpen(position.open);
  }
  const name = element(
    "button",
    { className: "show-source", onclick: toggleSource },
    clipped("span", cost.label),
    clipped("small", [cost.note, place(cost)].filter(Boolean).join(" \u00b7 ")),
  );
  const row = element(
    "div",
    { className: "step" },
    styled(element("div", { className: "name" }, fold, name), { "--depth": position.depth }),
    element("div", { className: "number" }, cost.duration),
    element("div", { className: "track", onclick: toggleSource }, bar(cost, position)),
  );
  if (position.costliest && !cost.children.length) toggleSource();
  return element("div", {}, row, source, below);
}

function childSteps(parent, position) {
  const children = parent.children.map((index) => costs[index]);
  const costliest = position.costliest && costs[position.path[position.depth + 1]];
  const limit = Math.min(position.limit, position.start + (parent.seconds ?? Infinity));
  const together = parent.kind === "either" || parent.kind === "parallel";
  let next = position.start;
  return children.map((child) => {
    const start = next;
    if (!together) next += child.finite_s;
    return step(child, {
      ...position,
      start,
      limit,
      depth: position.depth + 1,
      open: child.kind !== "unresolved" && (position.small || child === costliest),
      costliest: child === costliest,
    });
  });
}

function axis(scale, handler) {
  const magnitude = 10 ** Math.floor(Math.log10(scale / 5));
  const interval = magnitude * [1, 2, 5, 10].find((factor) => scale / (magnitude * factor) <= 5);
  const at = (seconds, text, className = "") =>
    styled(element("span", { className }, text), { left: `${(100 * seconds) / scale}%` });
  const track = element("div", { className: "track" });
  for (let tick = 0; tick < scale * 0.97; tick += interval) {
    track.append(at(tick, `${Number(tick.toPrecision(6)).toLocaleString("en")} s`));
  }
  if (handler.budget_s) track.append(at(handler.budget_s, "budget", "budget-label"));
  return element("div", { className: "axis" }, element("div", {}), element("div", {}), track);
}

function waterfall(handler) {
  const tree = costs[handler.tree];
  const limit = handler.worst_case_s ?? Infinity;
  const headroom = limit === Infinity ? 1.4 : 1.06;
  const scale = headroom * (Math.max(handler.worst_case_s ?? tree.finite_s, handler.budget_s) || 1);
  const small = tree.rows <= OPEN_ROWS;
  const path = handler.costliest_path;
  const root = { ...tree, seconds: handler.worst_case_s, duration: handler.worst_case };
  const chart = element(
    "div",
    { className: handler.budget_s ? "budgeted" : "" },
    axis(scale, handler),
    step(root, { start: 0, limit, scale, depth: 0, open: true, costliest: true, small, path }),
  );
  return styled(chart, { "--budget": `${(100 * handler.budget_s) / scale}%` });
}

// The selected handler

function figure(title, value, remark, className = "") {
  const text = element("dd", { className }, clipped("span", value), clipped("small", remark));
  return element("div", {}, element("dt", {}, title), text);
}

// A list of costs, each of which opens its source.
function sourceList(title, entries, open) {
  const items = entries.map(([index, remark]) => {
    const cost = costs[index];
    const source = element("div", {});
    const button = element(
      "button",
      { className: "show-source", onclick: () => toggleExcerpt(source, cost) },
      element("span", {}, `${cost.label}: ${remark} `),
      element("small", {}, place(cost)),
    );
    return element("li", {}, button, source);
  });
  const list = element("details", { open }, element("summary", {}, title), element("ul", {}, ...items));
  return items.length ? [list] : [];
}

function showSelected() {
  const handler = handlers.find((each) => `#${each.anchor}` === location.hash) ?? handlers[0];
  if (!handler) return byId("detail").replaceChildren("No handlers were found.");
  if (view.selected) view.selected.row.ariaCurrent = null;
  view.selected = handler;
  handler.row.ariaCurrent = true;
  handler.row.scrollIntoView({ block: "nearest" });
  const costliest = costs[handler.calls[0]?.[0]];
  const verdict = handler.status === "unbounded" ? "can wait forever" : handler.status;
  const isLarge = costs[handler.tree].rows > SHORT_LIST * 2;
  const doubts = handler.unresolved.map((index) => [index, costs[index].doubt]);
  withStatus(byId("detail"), handler.status).replaceChildren(
    element("h2", {}, handler.name),
    element("small", {}, `${handler.function} \u00b7 ${place(handler)}`),
    element(
      "dl",
      {},
      figure("Worst case", handler.worst_case, verdict, "toned"),
      figure("Budget", handler.budget, handler.budget_source || "none declared"),
      figure("Attempts", handler.attempts, "most from one call"),
      figure("Costs most", costliest?.label ?? "-", costliest ? place(costliest) : ""),
    ),
    ...sourceList("Costliest waits", isLarge ? handler.calls.slice(0, SHORT_LIST) : [], true),
    ...sourceList(`${doubts.length} not resolved`, doubts, doubts.length <= SHORT_LIST),
    waterfall(handler),
  );
  byId("detail").scrollTop = 0;
}

for (const handler of handlers) {
  const items = [handler, ...handler.calls.map(([index]) => costs[index])];
  const words = items.map((item) => `${item.name ?? item.label} ${place(item)}`);
  handler.searchable = [handler.function, ...words].join(" ").toLowerCase();
  handler.anchor = encodeURIComponent(`${place(handler)} ${handler.name}`);
  handler.row = handlerRow(handler);
}
byId("headings").append(...COLUMNS.map(heading));
byId("statuses").append(...STATUSES.flatMap(statusButton));
byId("filter").oninput = showList;
byId("list").onkeydown = stepThroughList;
window.onhashchange = showSelected;
showList();
showSelected();
