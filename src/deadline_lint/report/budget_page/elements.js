"use strict";
// Users' text reaches the page only through `element`, as text nodes. A null figure is unbounded.

const report = JSON.parse(byId("data").textContent);
const { causes, handlers, costs, sources } = report;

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

const placeText = (item) => `${item.path}:${item.line}`;
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

// A path may wrap after a slash, and is never cut.
const wrappable = (text) => text.split(/(?<=\/)/).flatMap((part) => [part, element("wbr", {})]);
const place = (item) => [...wrappable(item.path), element("span", { className: "whole" }, `:${item.line}`)];
