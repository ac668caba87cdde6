// Finding a function, and stepping through its calls.

import {ask, Latest, Superseded} from "./api";
import type {Call, Name} from "./api";
import {element, failure, make} from "./dom";
import {go, state} from "./state";
import type {Timeline} from "./timeline";

const stepping = new Latest();

export function showCall(timeline: Timeline, call: Call): void {
  go({view: timeline.around([call.start, call.end]), call: [call.track, call.depth, call.start, call.end]});
  timeline.reveal(call.track, call.depth);
}

// From the chosen call, or else from the edge of the view.
export async function step(timeline: Timeline, backwards: boolean): Promise<void> {
  if (state.function === undefined) return;
  const status = element("call-text"), name = state.function;
  const [track, depth, start = Math.round(timeline.view[backwards ? 1 : 0])] = state.call ?? [];
  try {
    const {call} = await ask<{call?: Call}>("call", {function: name, start, track, depth, backwards: +backwards},
                                            stepping.next(), () => { status.textContent = "searching…"; });
    if (state.function !== name) return;
    if (call) showCall(timeline, call);
    else status.textContent = backwards ? "no earlier call" : "no later call";
  } catch (error) {
    if (!(error instanceof Superseded)) status.replaceChildren(failure(error));
  }
}

export function attachSearch(timeline: Timeline): void {
  const input = element("search") as HTMLInputElement, list = element("matches"), asking = new Latest();
  let names: Name[] = [], current = 0;
  const choose = (name: Name | undefined) => {
    if (!name) return;
    input.value = "";
    input.blur();
    // From before the start, so that the first call is found.
    go({function: name.full, call: [-1, 0, -1, -1], bar: undefined});
    void step(timeline, false);
  };
  const show = () => {
    list.hidden = input.value === "";
    list.replaceChildren(...names.map((name, index) => {
      const item = make("li", {className: "code", title: name.full, onmousedown: () => { choose(name); }}, name.short);
      item.setAttribute("role", "option");
      item.setAttribute("aria-selected", String(index === current));
      return item;
    }));
    if (names.length === 0) list.append(make("li", {className: "quiet"}, "No function with this in its name ran."));
    list.children[current]?.scrollIntoView({block: "nearest"});
  };
  let found = Promise.resolve();
  input.oninput = () => {
    found = ask<{names: Name[]}>("names", {text: input.value}, asking.next()).then(answer => {
      names = answer.names;
      current = 0;
      show();
    }, (error: unknown) => { if (!(error instanceof Superseded)) list.replaceChildren(failure(error)); });
  };
  input.onblur = () => { list.hidden = true; };
  input.onkeydown = event => {
    if (event.key === "Enter") void found.then(() => { if (input.value !== "") choose(names[current]); });
    if (event.key === "Escape") input.blur();
    if (event.key !== "ArrowDown" && event.key !== "ArrowUp") return;
    event.preventDefault();
    current = Math.max(0, Math.min(current + (event.key === "ArrowDown" ? 1 : -1), names.length - 1));
    show();
  };
}
