#pragma once

#include <string_view>

// The flame graph's page, before and after its data. `boxes` has three numbers for each box,
// parents first: its depth, the index of its name, and its weight. `labels` has the short form of
// each name. In a comparison, `before` has each box's earlier weight. Names only ever become text
// nodes.
namespace branchline::output::flame {

constexpr std::string_view kPageStart = R"html(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Flame graph</title>
<style>
  :root { color-scheme: light dark; font: 14px system-ui, sans-serif; }
  body { margin: 0 16px 48px; }
  header { position: sticky; top: 0; z-index: 1; display: flex; flex-wrap: wrap; gap: 12px;
           align-items: baseline; padding: 12px 0; background: Canvas; }
  h1 { margin: 0; font-size: 18px; }
  #summary { flex: 1; opacity: .7; }
  #scope { flex-basis: 100%; margin-top: -6px; opacity: .7; font-size: 13px; }
  input, button { font: inherit; padding: 3px 8px; }
  #graph { position: relative; }
  .box { position: absolute; height: 19px; box-sizing: border-box; overflow: hidden;
         border-right: 1px solid Canvas; border-radius: 2px; color: #1b1b1b; cursor: pointer;
         font: 12px/19px ui-monospace, monospace; text-indent: 4px; text-overflow: ellipsis;
         white-space: pre; }
  .box:hover { filter: brightness(.88); }
  .ancestor { opacity: .55; }
  .match { background: #b9a0ff !important; }
  #detail { position: fixed; inset: auto 0 0; padding: 8px 16px; background: Canvas;
            font: 13px ui-monospace, monospace; overflow-wrap: anywhere; }
</style>
</head>
<body>
<header>
  <h1 id="title"></h1>
  <span id="summary"></span>
  <span id="matched" role="status"></span>
  <input id="search" type="search" placeholder="Search ( / )" aria-label="Search">
  <button id="reset">Reset zoom</button>
  <span id="scope"></span>
</header>
<div id="graph"></div>
<div id="detail"></div>
<script id="data" type="application/json">)html";

constexpr std::string_view kPageEnd = R"html(</script>
<script>
"use strict";
const ROW = 20, MOST_DRAWN = 20000;
const element = id => document.getElementById(id);
const data = JSON.parse(element("data").textContent);

const boxes = [];
for (let at = 0, path = []; at < data.boxes.length; at += 3) {
  const [depth, name, weight] = data.boxes.slice(at, at + 3);
  const parent = path[depth - 1], start = parent ? parent.next : 0;
  if (parent) parent.next += weight;
  boxes.push(path[depth] = {index: boxes.length, depth, name, weight, parent, start, next: start});
}
const root = boxes[0];
let zoomed = root, matches = [];

function amount(weight) {
  if (!data.timed) return weight.toLocaleString("en");
  const [size, unit] = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"]].find(([size]) => weight >= size) ?? [];
  return size ? `${(weight / size).toFixed(2)} ${unit}` : `${weight} ns`;
}
const share = weight => `${(100 * weight / (root.weight || 1)).toFixed(2)}%`;
const describe = box =>
    `${data.names[box.name]}: ${amount(box.weight)} (${share(box.weight)})${change(box)}`;

function change(box) {
  if (!data.before) return "";
  const before = data.before[box.index], growth = 100 * (box.weight / before - 1);
  if (before === 0) return ", new";
  return `, before ${amount(before)} (${growth < 0 ? "" : "+"}${growth.toFixed(1)}%)`;
}

// The root makes a change of a few percent visible.
function changeColour(box) {
  const before = data.before[box.index];
  const strength = Math.sqrt(Math.abs(box.weight - before) / Math.max(box.weight, before, 1));
  return `hsl(${box.weight > before ? 4 : 212} ${95 * Math.min(1, 4 * strength)}% ${88 - 24 * strength}%)`;
}

function colour(name) {
  if (/^\[(blocked: |preempted)/.test(name)) return "#9cc4ee";
  if (name === "[syscall]" || name === "[interrupt]") return "#a9d8b8";
  if (name === "all" || name.startsWith("[")) return "#c9ccd1";
  let hash = 0;
  for (const letter of name) hash = (hash * 31 + letter.codePointAt(0)) % 9973;
  return `hsl(${8 + hash % 42} 90% ${64 + hash % 13}%)`;
}

function draw() {
  const graph = element("graph"), drawn = document.createDocumentFragment();
  const least = zoomed.weight / (graph.clientWidth || 1000);
  let deepest = 0, count = 0;
  const add = (box, left, width) => {
    const div = drawn.appendChild(document.createElement("div")), name = data.names[box.name];
    div.className = "box";
    div.classList.toggle("ancestor", box.depth < zoomed.depth);
    div.classList.toggle("match", matches[box.name] === true);
    div.style.cssText = `left:${100 * left}%;width:${100 * width}%;top:${ROW * box.depth}px;` +
                        `background:${data.before ? changeColour(box) : colour(name)}`;
    if (box.weight >= 16 * least) div.textContent = data.labels[box.name];
    div.title = describe(box);
    div.onclick = () => zoom(box);
    div.onmouseenter = () => { element("detail").textContent = div.title; };
    deepest = Math.max(deepest, box.depth);
  };
  for (let box = zoomed; box; box = box.parent) add(box, 0, 1);
  for (let at = zoomed.index + 1; boxes[at]?.depth > zoomed.depth && count < MOST_DRAWN; ++at) {
    const box = boxes[at];
    if (box.weight < least) continue;
    add(box, (box.start - zoomed.start) / zoomed.weight, box.weight / zoomed.weight);
    ++count;
  }
  graph.style.height = `${ROW * (deepest + 1)}px`;
  graph.replaceChildren(drawn);
  element("reset").disabled = zoomed === root;
}

function zoom(box) {
  zoomed = box;
  draw();
}

// The text is taken as it is, and also as a regular expression if it is one.
function search() {
  const text = element("search").value;
  let pattern = null;
  try { pattern = new RegExp(text); } catch {}
  matches = data.names.map((name, index) =>
      text !== "" && index > 0 && (name.includes(text) || pattern?.test(name) === true));
  let weight = 0, end = 0;
  for (const box of boxes) {
    if (!matches[box.name] || box.start < end) continue;
    weight += box.weight;
    end = box.start + box.weight;
  }
  element("matched").textContent = text && `Matched: ${share(weight)}`;
  draw();
}

document.title = element("title").textContent = data.title;
element("summary").textContent = `${amount(root.weight)} ${data.timed ? "of " : ""}${data.measure}` +
    change(root);
element("scope").textContent = data.scope;
element("detail").textContent = "Click a box to zoom in. " +
    (data.reversed ? "Callees are above their callers." : "Callers are above their callees.") +
    (data.before ? " Red has grown, and blue has shrunk." : "");
element("search").oninput = search;
element("reset").onclick = () => zoom(root);
onresize = draw;
onkeydown = event => {
  if (event.key === "Escape") zoom(root);
  if (event.key !== "/" || event.target === element("search")) return;
  event.preventDefault();
  element("search").focus();
};
draw();
</script>
</body>
</html>
)html";

}  // namespace branchline::output::flame
