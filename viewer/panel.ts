// What the panels under the timeline share.

import {ask} from "./api";
import {element, make, notice} from "./dom";
import type {Child} from "./dom";
import {count, time} from "./format";
import {go, state} from "./state";
import type {Timeline} from "./timeline";

export interface Context {
  timeline: Timeline;
  // Asks about the selected range, and shows how far the answer has come.
  ask<Answer>(path: string, parameters: Record<string, string | number | undefined>, into?: HTMLElement): Promise<Answer>;
}

export function contextFor(timeline: Timeline, signal: AbortSignal, cancel: () => void): Context {
  return {
    timeline,
    ask<Answer>(path: string, parameters: Record<string, string | number | undefined>, into = element("panel")) {
      const bar = make("progress"), asked = performance.now();
      const waiting = notice("Decoding…", bar, make("button", {onclick: cancel}, "Cancel"));
      const [start, end] = state.range ?? [];
      return ask<Answer>(path, {...parameters, start, end}, signal, share => {
        bar.value = share;
        if (!waiting.isConnected && performance.now() - asked > 150) into.replaceChildren(waiting);
      });
    },
  };
}

export function weightOf(timeline: Timeline): string {
  return timeline.isTimed ? state.weight ?? "time" : "instructions";
}

export function amount(timeline: Timeline, weight: number): string {
  return weightOf(timeline) === "instructions" ? count(weight) : time(weight, true);
}

export function tools(timeline: Timeline, total: number, ...more: Child[]): HTMLElement {
  const choices = {time: "Time on CPU", wall: "Wall time", instructions: "Instructions"};
  const select = make("select", {id: "weight", disabled: !timeline.isTimed, onchange: () => { go({weight: select.value}); }},
                      ...Object.entries(choices).map(([value, text]) => make("option", {value}, text)));
  select.value = weightOf(timeline);
  select.setAttribute("aria-label", "Weight");
  return make("div", {className: "tools"}, select, make("span", {id: "total"}, `${amount(timeline, total)} in all`), ...more);
}

export function nothingRan(): HTMLElement {
  return notice("Nothing ran in this range.", "Select another by dragging on the ruler, or press Escape for the whole trace.");
}

export function noFunction(): HTMLElement {
  return notice("No function is chosen.", "Click a call, a box or a row, or press / to find one.");
}
