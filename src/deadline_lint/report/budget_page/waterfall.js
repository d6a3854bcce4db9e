// One handler's waits, drawn to scale, and the source behind each.

// Past this many rows, a waterfall opens only along its costliest path.
const OPEN_ROWS = 40;

function excerpt(cost) {
  const lines = sources[cost.path] ?? {};
  const block = element("pre", {}, element("small", {}, ...place(cost)));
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
    element("span", {}, cost.label),
    element("small", {}, cost.note && `${cost.note} \u00b7 `, ...place(cost)),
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
  for (let tick = 0; tick < scale * 0.9; tick += interval) {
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
