// The pane that describes one cause or one endpoint.

const SHORT_LIST = 5;

function figure(title, value, remark, className = "") {
  const text = element("dd", { className }, value, element("small", {}, ...[remark].flat()));
  return element("div", {}, element("dt", {}, title), text);
}

// A long list shows its start, and a button for the rest.
function section(title, entries, render, first = SHORT_LIST) {
  if (!entries.length) return [];
  const item = (entry) => element("li", {}, ...render(entry));
  const list = element("ul", {}, ...entries.slice(0, first).map(item));
  const showAll = () => {
    for (const entry of entries.slice(first)) list.append(item(entry));
    list.children[first].querySelector("a, button").focus();
    more.remove();
  };
  const label = `Show ${entries.length - first} more`;
  const more = element("button", { className: "more", onclick: showAll }, label);
  return [element("h3", {}, title), list, ...(entries.length > first ? [more] : [])];
}

function withSource([index, remark]) {
  const cost = costs[index];
  const source = element("div", {});
  const button = element(
    "button",
    { className: "show-source", onclick: () => toggleExcerpt(source, cost) },
    element("span", {}, `${cost.label}: ${remark} `),
    element("small", {}, ...place(cost)),
  );
  return [button, source];
}

function linkTo(list, item, remark) {
  return [
    element("a", { href: address({ list, open: item.id }) }, ...wrappable(item.name)),
    " ",
    element("small", {}, ...place(item)),
    remark && element("span", { className: "badge" }, remark),
  ];
}

function advice(cause) {
  const parts = cause.advice.split("`").map((part, i) => (i % 2 ? element("code", {}, part) : part));
  return element("p", { className: "advice" }, ...parts);
}

function causeDetails(cause) {
  const cured = new Set(cause.cured);
  const hurt = [...cured, ...cause.handlers.filter((index) => !cured.has(index))];
  const endpoint = (index) => linkTo("endpoints", handlers[index], cured.has(index) && "cured");
  const calls = cause.calls.length > 1 || ["client", "database"].includes(cause.kind) ? cause.calls : [];
  const effect = cause.status === "unbounded" ? "can wait forever" : "put over budget";
  return [
    element("small", {}, ...place(cause)),
    element(
      "dl",
      { className: "figures" },
      figure("Hurts", counted(hurt.length, "endpoint"), effect, "toned"),
      figure("Cures", counted(cured.size, "endpoint"), "if only this is fixed"),
    ),
    element("h3", {}, "What to do"),
    advice(cause),
    excerpt(cause),
    cause.hooks.length > 0 &&
      element("p", {}, `It hurts ${cause.hooks.join(", ")}, whose endpoints are not known.`),
    ...section("Endpoints", hurt, endpoint, 12),
    ...section("Perhaps hurt, by a way that is in doubt", cause.perhaps, endpoint),
    ...section("Hurt only at first use", cause.at_first_use, endpoint),
    ...section("Its calls", calls.map((index) => [index, costs[index].duration]), withSource),
  ];
}

function endpointDetails(handler) {
  const attempted = costs[handler.most_attempted];
  const costliest = costs[handler.calls[0]?.[0]];
  const verdict = handler.status === "unbounded" ? "can wait forever" : handler.status;
  const isLarge = costs[handler.tree].rows > SHORT_LIST * 2;
  const doubts = handler.unresolved.map((index) => [index, costs[index].doubt]);
  const cause = ([each, remark]) => linkTo("causes", each, remark);
  return [
    element("small", {}, `${handler.function} \u00b7 `, ...place(handler)),
    handler.routes.length > 1 && element("p", {}, `Also ${handler.routes.slice(1).join(", ")}`),
    element(
      "dl",
      { className: "figures" },
      figure("Worst case", handler.worst_case, verdict, "toned"),
      figure("Budget", handler.budget, handler.budget_source || "none declared"),
      attempted && figure("Attempts", handler.attempts, [`${attempted.label} at `, ...place(attempted)]),
      costliest && figure("Costs most", costliest.label, place(costliest)),
    ),
    ...section("Causes", handler.causes, cause),
    ...section("Costliest waits", isLarge ? handler.calls : [], withSource),
    ...section("At first use only", handler.first_use, withSource),
    ...section("Not resolved", doubts, withSource),
    costs[handler.tree].children.length > 0 && waterfall(handler),
  ];
}
