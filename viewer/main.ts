import {ask, Latest, Superseded} from "./api";
import type {Summary} from "./api";
import {element, failure, hideTip, make, notice} from "./dom";
import {flamePanel, redrawFlame} from "./flame";
import {counted, perfTime, time} from "./format";
import {functionsPanel} from "./functions";
import {attachGestures} from "./gestures";
import {latencyPanel} from "./latency";
import {contextFor} from "./panel";
import {attachSearch, step} from "./search";
import {sourcePanel} from "./source";
import {go, onChange, state, TABS} from "./state";
import {Timeline} from "./timeline";
import type {Mark} from "./timeline";

const PANELS = {flame: flamePanel, functions: functionsPanel, source: sourcePanel, latency: latencyPanel};

function setTheme(isDark: boolean): void {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  go({});
}

function toggleTheme(): void {
  setTheme(document.documentElement.dataset.theme !== "dark");
}

function currentTab(): typeof TABS[number] {
  return TABS.find(tab => tab === state.tab) ?? "flame";
}

function attachPanels(timeline: Timeline): void {
  const panel = element("panel"), asking = new Latest();
  let shown = "";
  const update = (): void => {
    const tab = currentTab();
    const question = JSON.stringify([tab, state.range, state.weight, state.reversed, state.sort, state.bar,
                                     tab !== "flame" && state.function]);
    redrawFlame?.();
    if (question === shown) return;
    shown = question;
    const retry = () => make("button", {onclick: () => {
      shown = "";
      update();
    }}, "Try again");
    const cancel = () => {
      asking.next();
      panel.replaceChildren(notice("Cancelled. A shorter range is quicker.", retry()));
    };
    const settle = (...children: (Node | string)[]) => {
      const {scrollTop} = panel;
      hideTip();
      panel.replaceChildren(...children);
      panel.scrollTop = panel.dataset.tab === tab && tab !== "source" ? scrollTop : 0;
      panel.dataset.tab = tab;
      panel.setAttribute("aria-busy", "false");
    };
    panel.setAttribute("aria-busy", "true");
    const signal = asking.next();
    PANELS[tab](contextFor(timeline, signal, cancel)).then(
      children => { if (!signal.aborted) settle(...children); },
      (error: unknown) => { if (!(error instanceof Superseded)) settle(notice(failure(error), retry())); });
  };
  onChange(update);
}

function attachBar(timeline: Timeline): void {
  const {summary, isTimed} = timeline;
  const tabs = Array.from(element("tabs").querySelectorAll("button"));
  for (const tab of tabs) tab.onclick = () => { go({tab: tab.dataset.tab}); };
  element("clear-range").onclick = () => { go({range: undefined, bar: undefined}); };
  element("clear-function").onclick = () => { go({function: undefined, call: undefined, bar: undefined}); };
  element("next").onclick = () => void step(timeline, false);
  element("previous").onclick = () => void step(timeline, true);
  onChange(() => {
    for (const tab of tabs) tab.setAttribute("aria-selected", String(tab.dataset.tab === currentTab()));
    const {range} = state, [track = -1, , start = 0, end = 0] = state.call ?? [];
    element("range-text").textContent = range ? `${time(range[1] - range[0], isTimed)} selected` : "Whole trace";
    element("range").title = range ? `--time ${range.map(at => perfTime(summary.origin, at)).join(",")}` : "";
    element("clear-range").hidden = !range;
    element("chosen").hidden = state.function === undefined;
    element("chosen-text").textContent = element("chosen-text").title = state.function ?? "";
    element("call-text").textContent = track < 0 ? "" : time(end - start, isTimed);
  });
}

function attachKeys(timeline: Timeline): void {
  const {canvas} = timeline;
  let pointer: number | undefined;
  canvas.addEventListener("mousemove", event => { pointer = event.offsetX; });
  canvas.addEventListener("mouseleave", () => { pointer = undefined; });
  const help = () => { (element("help") as HTMLDialogElement).showModal(); };
  const actions: Record<string, () => void> = {
    "w": () => { timeline.zoom(0.7, pointer ?? canvas.clientWidth / 2); },
    "s": () => { timeline.zoom(1 / 0.7, pointer ?? canvas.clientWidth / 2); },
    "a": () => { timeline.pan(-canvas.clientWidth / 10); },
    "d": () => { timeline.pan(canvas.clientWidth / 10); },
    "0": () => { go({view: undefined}); },
    "f": () => { if (state.range) go({view: timeline.around(state.range)}); },
    "n": () => void step(timeline, false),
    "p": () => void step(timeline, true),
    "t": toggleTheme,
    "/": () => { element("search").focus(); },
    "?": help,
    "escape": () => { element(state.range ? "clear-range" : "clear-function").click(); },
  };
  TABS.forEach((tab, index) => { actions[index + 1] = () => { go({tab}); }; });
  element("help-button").onclick = help;
  addEventListener("keydown", event => {
    const action = actions[event.key.toLowerCase()];
    const isTaken = event.target === element("search") || (element("help") as HTMLDialogElement).open;
    if (!action || isTaken || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    hideTip();
    action();
  });
}

function describe(summary: Summary): string {
  const extent = {real: time(summary.duration, true), simulated: `${time(summary.duration, true)} of simulated time`,
                  none: "no times, so each thread counts its own instructions"};
  return [counted(summary.tracks.length, "thread"), extent[summary.clock],
          ...summary.gaps !== 0 ? [`${counted(summary.gaps, "gap")} in red`] : []].join(" · ");
}

async function start(): Promise<void> {
  const opening = element("opening"), bar = make("progress");
  const summary = await ask<Summary>("summary", {}, undefined, share => {
    bar.value = share;
    if (!bar.isConnected) opening.replaceChildren("Building the index. This is needed only once for each recording.", bar);
  });
  document.title = `${summary.title} – branchline`;
  element("title").textContent = summary.title;
  element("summary").textContent = describe(summary);
  if (summary.tracks.length === 0) {
    opening.replaceChildren("No call could be decoded.", "'branchline check' tells what is missing.");
    return;
  }
  opening.hidden = true;
  document.querySelector("main")?.removeAttribute("hidden");
  const timeline = new Timeline(summary);
  for (const attach of [attachGestures, attachSearch, attachBar, attachPanels, attachKeys]) attach(timeline);
  const [track, depth = 0] = state.call ?? [];
  if (track !== undefined) timeline.reveal(track, depth);
  attachMarks(timeline);
}

function attachMarks(timeline: Timeline): void {
  const asking = new Latest();
  let asked = "";
  onChange(() => {
    const [start, end] = timeline.view.map(Math.round), signal = asked === String([start, end]) ? undefined : asking.next();
    asked = String([start, end]);
    if (!signal) return;
    setTimeout(() => {
      if (signal.aborted) return;
      ask<{marks: Mark[]}>("marks", {start, end, pixels: timeline.canvas.clientWidth}, signal).then(({marks}) => {
        timeline.marks = marks;
        timeline.redraw();
      }, () => undefined);  // the timeline shows that the server is gone
    }, 200);
  });
}

const darkness = matchMedia("(prefers-color-scheme: dark)");
darkness.onchange = () => { setTheme(darkness.matches); };
setTheme(darkness.matches);
element("theme").onclick = toggleTheme;
start().catch((error: unknown) => { element("opening").replaceChildren(failure(error)); });
