import type {Name} from "./api";
import {hideTip, make, showTip} from "./dom";
import type {Child} from "./dom";
import {percent} from "./format";
import {Painter, ROW} from "./paint";
import {amount, nothingRan, tools, weightOf} from "./panel";
import type {Context} from "./panel";
import {go, state} from "./state";

// For each box, parents first: its depth, its name, and its weight.
interface Flame { total: number; names: Name[]; boxes: number[] }

interface Box { depth: number; name?: Name; start: number; weight: number; next: number }

const MOST_ROWS = 400;  // browsers limit a canvas's height

function layOut(flame: Flame): Box[] {
  const root: Box = {depth: 0, start: 0, weight: flame.total, next: 0};
  const boxes = [root], path = [root];
  for (let at = 0; at < flame.boxes.length; at += 3) {
    const [depth = 1, name = 0, weight = 0] = flame.boxes.slice(at, at + 3), parent = path[depth - 1] ?? root;
    boxes.push(path[depth] = {depth, name: flame.names[name], start: parent.next, weight, next: parent.next});
    parent.next += weight;
  }
  return boxes;
}

export let redrawFlame: (() => void) | undefined;

export async function flamePanel(context: Context): Promise<Child[]> {
  const {timeline} = context, isReversed = state.reversed !== undefined;
  const flame = await context.ask<Flame>("flame", {weight: weightOf(timeline), reversed: +isReversed});
  if (flame.total === 0) return [tools(timeline, 0), nothingRan()];
  const boxes = layOut(flame), canvas = make("canvas", {id: "flame"});
  let zoomed = {start: 0, weight: flame.total};
  const xOf = (weight: number) => (weight - zoomed.start) * canvas.clientWidth / zoomed.weight;
  const visible = () => {
    const least = zoomed.weight / canvas.clientWidth / 2;
    return boxes.filter(box => box.start < zoomed.start + zoomed.weight && box.start + box.weight > zoomed.start &&
                               box.weight >= least && box.depth < MOST_ROWS);
  };
  const boxAt = (event: MouseEvent) => visible().find(box =>
    box.depth === Math.floor(event.offsetY / ROW) && xOf(box.start + box.weight) > event.offsetX && xOf(box.start) <= event.offsetX);
  const draw = () => {
    if (!canvas.isConnected) return;
    const shown = visible();
    canvas.style.height = `${ROW * (1 + shown.reduce((deepest, box) => Math.max(deepest, box.depth), 0))}px`;
    const painter = new Painter(canvas);
    for (const box of shown) {
      const [left, right] = [xOf(box.start), xOf(box.start + box.weight)];
      painter.box(box.name, box.name?.short ?? "all", left, right, box.depth * ROW, box.weight > zoomed.weight);
      if (box.name && box.name.full === state.function) painter.outline(left, right, box.depth * ROW);
    }
  };
  redrawFlame = draw;
  new ResizeObserver(() => requestAnimationFrame(draw)).observe(canvas);
  canvas.onmousemove = event => {
    const box = boxAt(event);
    if (box) showTip(event, box.name?.full ?? "all", `${amount(timeline, box.weight)}, ${percent(box.weight / flame.total)}`);
    else hideTip();
  };
  canvas.onmouseleave = hideTip;
  canvas.onclick = event => {
    const box = boxAt(event);
    if (!box) return;
    zoomed = box;
    go({function: box.name?.full, call: undefined, bar: undefined});
  };
  const reverse = make("input", {id: "reversed", type: "checkbox", checked: isReversed,
                                 onchange: () => { go({reversed: reverse.checked ? "1" : undefined}); }});
  const advice = `${isReversed ? "Callees" : "Callers"} are on top. Click a box to zoom in, and “all” to zoom out.`;
  return [tools(timeline, flame.total, make("label", {}, reverse, "Reversed"), make("span", {className: "quiet"}, advice)), canvas];
}
