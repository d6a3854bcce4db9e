// The list, and the view that the address holds: `#list=&filter=&status=&sort=&open=`.

const STATUSES = {
  unbounded: "Some wait has no limit, or some retry never ends.",
  "over budget": "Its worst case is longer than its budget.",
  "slow first use": "Only work that a process does once is unbounded or over budget.",
  unresolved: "It reaches something whose wait is not known.",
  bounded: "Every wait is known and has a limit. It has no budget.",
  "within budget": "Every wait is known, and together they fit.",
  "no waits": "All that it reaches is known, and none of it waits.",
};
const byName = (title) => ({ title, key: (item) => item.name.toLowerCase() });
const byCount = (title, field) => ({
  title,
  key: (cause) => -cause[field].length,
  cell: (cause) => cause[field].length,
});
const byFigure = (title, field, text) => ({
  title,
  key: (handler) => (handler[text] === "-" ? 1 : -(handler[field] ?? Infinity)),
  cell: (handler) => handler[text],
});
const described = (item) => `${item.name ?? item.label} at ${placeText(item)}`;
const LISTS = {
  causes: {
    noun: "cause",
    items: causes,
    columns: [byName("Cause"), byCount("Hurts", "handlers"), byCount("Cures", "cured")],
    details: causeDetails,
    // A line's number is no part of an id, so that a link outlives edits above it.
    id: (cause) => `${cause.path} ${sources[cause.path][cause.line]?.trim()}`,
    hidden: (cause) => [
      ...[...cause.handlers, ...cause.perhaps, ...cause.at_first_use].flatMap((index) => handlers[index].names),
      ...cause.calls.map((index) => described(costs[index])),
    ],
  },
  endpoints: {
    noun: "endpoint",
    items: handlers,
    columns: [
      byName("Endpoint"),
      byFigure("Worst case", "worst_case_s", "worst_case"),
      byFigure("Budget", "budget_s", "budget"),
      byFigure("Attempts", "max_attempts", "attempts"),
    ],
    details: endpointDetails,
    id: (handler) => `${handler.function} ${handler.name}`,
    hidden: (handler) => [
      ...handler.names,
      ...[...handler.calls, ...handler.first_use].map(([index]) => described(costs[index])),
    ],
  },
};
let view, shown, selected;

function address(fields) {
  return `#${new URLSearchParams(Object.entries(fields).filter(([, value]) => value))}`;
}

// Typing and moving in the list leave no trail in the history.
function change(fields, how = "replaceState") {
  history[how](null, "", address({ ...view, ...fields }));
  show();
}

function show() {
  const before = address({ ...view, open: null });
  view = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const isForeign = location.hash.length > 1 && !Object.hasOwn(LISTS, view.list);
  if (!Object.hasOwn(LISTS, view.list)) view = { list: causes.length ? "causes" : "endpoints" };
  if (isForeign) view.open = location.hash.slice(1);
  if (address({ ...view, open: null }) !== before) showList(LISTS[view.list]);
  showSelected(LISTS[view.list]);
}

function chip(label, pressed, fields) {
  const onclick = () => change({ ...fields, open: null }, "pushState");
  return element("button", { className: "chip", ariaPressed: pressed, onclick }, ...label);
}

// Keeps the focus where it was, although the buttons are made anew.
function refill(parent, children) {
  const focused = [...parent.children].findIndex((child) => child.contains(document.activeElement));
  parent.replaceChildren(...children);
  (children[focused]?.querySelector("button") ?? children[focused])?.focus();
}

function showControls({ items, columns }) {
  byId("filter").value = view.filter ?? "";
  const tabs = Object.entries(LISTS).map(([list, each]) =>
    chip([counted(each.items.length, each.noun)], list === view.list, { list, status: null, sort: null }),
  );
  const statuses = Object.keys(STATUSES).flatMap((status) => {
    const count = items.filter((item) => item.status === status).length;
    const pressed = status === view.status;
    const label = [element("span", { className: "toned" }, count), ` ${status}`];
    const button = chip(label, pressed, { status: pressed ? null : status });
    return count || pressed ? [withStatus(button, status)] : [];
  });
  const headings = columns.map(({ title }, index) => {
    const sort = view.sort === title ? `-${title}` : title;
    const button = element("button", { onclick: () => change({ sort, open: null }) }, title);
    const orders = index ? ["descending", "ascending"] : ["ascending", "descending"];
    const ariaSort = orders[[title, `-${title}`].indexOf(view.sort)] ?? null;
    return element("th", { scope: "col", className: index ? "number" : "", ariaSort }, button);
  });
  refill(byId("tabs"), tabs);
  refill(byId("statuses"), statuses);
  refill(byId("headings"), headings);
}

// The texts outside its row by which an item matches the filter, or null if it does not.
function matches(item, words, list) {
  const holds = (word) => (text) => text.toLowerCase().includes(word);
  const unseen = words.filter((word) => ![item.name, placeText(item)].some(holds(word)));
  const reasons = unseen.map((word) => (item.hidden ??= list.hidden(item)).find(holds(word)));
  return reasons.includes(undefined) ? null : [...new Set(reasons)];
}

function row(item, reasons, columns) {
  const href = address({ ...view, open: item.id });
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    change({ open: item.id }, "pushState");
    // A click from the keyboard has no count.
    (event.detail && byId("list").checkVisibility() ? item.link : byId("detail")).focus();
  };
  item.link = element("a", { href, tabIndex: -1 }, ...wrappable(item.name));
  const why = reasons.map((reason) => element("small", { className: "why" }, `matches ${reason}`));
  const notes = [place(item), ...(item.remarks ?? []).map((text) => [text])];
  const name = element("td", {}, item.link, ...notes.map((each) => element("small", {}, ...each)), ...why);
  const figures = columns
    .slice(1)
    .map(({ cell }, i) => element("td", { className: i ? "number" : "number toned" }, cell(item)));
  return (item.row = withStatus(element("tr", { onclick }, name, ...figures), item.status));
}

function showList(list) {
  showControls(list);
  const words = (view.filter ?? "").toLowerCase().split(/\s+/);
  const found = list.items
    .filter((item) => !view.status || item.status === view.status)
    .map((item) => [item, matches(item, words, list)])
    .filter(([, reasons]) => reasons);
  const { key } = list.columns.find(({ title }) => title === view.sort?.replace(/^-/, "")) ?? {};
  const order = view.sort?.startsWith("-") ? -1 : 1;
  if (key) found.sort(([a], [b]) => order * ((key(a) > key(b)) - (key(a) < key(b))));
  shown = found.map(([item]) => item);
  const rows = document.createDocumentFragment();
  for (const [item, reasons] of found) rows.append(row(item, reasons, list.columns));
  byId("rows").replaceChildren(rows);
  const gaps = report.unanalysed.length ? ` Not analysed: ${report.unanalysed.join(", ")}.` : "";
  byId("shown").textContent = `${shown.length} of ${counted(list.items.length, list.noun)}.${gaps}`;
  byId("list").scrollTop = 0;
}

function absence(list) {
  if (view.open) return `This report has no such ${list.noun}: ${view.open}. It may have been renamed or fixed.`;
  if (list.items.length) return "Nothing matches.";
  return handlers.length ? "No known wait is unbounded or over budget." : "No handlers were found.";
}

function backToList() {
  const last = selected;
  if (!byId("list").checkVisibility()) change({ open: null });
  (shown.includes(last) ? last : shown[0])?.link.focus();
}

function showSelected(list) {
  const hadFocus = byId("detail").contains(document.activeElement);
  if (selected?.row) selected.row.ariaCurrent = null;
  selected = view.open ? list.items.find((item) => item.id === view.open) : shown[0];
  document.body.classList.toggle("opened", Boolean(view.open));
  // The whole list is one stop for the Tab key.
  const stop = shown.includes(selected) ? selected : shown[0];
  byId("rows").querySelector("[tabindex='0']")?.setAttribute("tabindex", -1);
  if (stop) stop.link.tabIndex = 0;
  if (stop && stop === selected) {
    stop.row.ariaCurrent = true;
    if (view.open) stop.row.scrollIntoView({ block: "nearest" });
  }
  const back = element("button", { className: "back", onclick: backToList }, `All ${list.noun}s`);
  const parts = selected
    ? [element("h2", {}, ...wrappable(selected.name)), ...list.details(selected)]
    : [element("p", { role: "alert" }, absence(list))];
  withStatus(byId("detail"), selected?.status).replaceChildren(back, ...parts.filter(Boolean));
  byId("detail").scrollTop = 0;
  if (hadFocus) byId("detail").focus();
}

function stepThroughList(event) {
  const from = shown.findIndex((item) => item.row.contains(event.target));
  const step = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10, End: Infinity, Home: -Infinity };
  if (!(event.key in step)) return;
  event.preventDefault();
  const next = shown[Math.max(0, Math.min(from + step[event.key], shown.length - 1))];
  if (byId("detail").checkVisibility()) change({ open: next.id });
  next.link.focus();
}

function shortcut(event) {
  const isTyping = event.target === byId("filter");
  if (event.key === "/" && !isTyping) byId("filter").focus();
  else if (isTyping && ["ArrowDown", "Enter"].includes(event.key)) shown[0]?.link.focus();
  else if (event.key === "Escape" && byId("detail").contains(event.target)) backToList();
  else return;
  event.preventDefault();
}

for (const handler of handlers) {
  Object.assign(handler, { causes: [], names: [handler.name, ...handler.routes, handler.function] });
}
// An endpoint lists first what makes it unbounded.
for (const cause of causes.toSorted((a, b) => b.status.localeCompare(a.status))) {
  const cured = new Set(cause.cured);
  for (const index of cause.handlers) handlers[index].causes.push([cause, cured.has(index) && "cures it"]);
}
for (const cause of causes) {
  for (const index of cause.perhaps) handlers[index].causes.push([cause, "perhaps"]);
  // Without this, a cause that surely hurts nothing would be a row of zeros.
  const others = [
    cause.perhaps.length && `perhaps ${counted(cause.perhaps.length, "endpoint")}`,
    cause.at_first_use.length && `${counted(cause.at_first_use.length, "endpoint")} at first use`,
    cause.hooks.length && counted(cause.hooks.length, "hook"),
  ].filter(Boolean);
  cause.remarks = cause.handlers.length ? [] : [`Hurts ${others.join(", and ")}`];
}
for (const list of Object.values(LISTS)) {
  const seen = new Map();
  for (const item of list.items.toSorted((a, b) => a.line - b.line)) {
    const id = list.id(item);
    seen.set(id, (seen.get(id) ?? 0) + 1);
    item.id = seen.get(id) > 1 ? `${id} ${seen.get(id)}` : id;
  }
}
for (const [status, meaning] of Object.entries(STATUSES)) {
  const term = withStatus(element("dt", { className: "toned" }, status), status);
  byId("meanings").append(term, element("dd", {}, meaning));
}
document.title = `${report.project}: worst-case waits`;
byId("project").textContent = report.project;
byId("date").textContent = `Worst-case waits, ${report.date}`;
byId("filter").oninput = (event) => change({ filter: event.target.value, open: null });
byId("rows").onkeydown = stepThroughList;
document.onkeydown = shortcut;
window.onhashchange = show;
show();
