import {ask} from "./api";
import type {Call, Name} from "./api";
import {make, notice, onActivate, table} from "./dom";
import type {Child} from "./dom";
import {count, counted, percent, time} from "./format";
import {noFunction} from "./panel";
import type {Context} from "./panel";
import {showCall} from "./search";
import {go, state} from "./state";

interface Latency {
  calls: number;
  left_out: number;
  least: number;
  mean: number;
  median: number;
  p99: number;
  most: number;
  bars: {from: number; to: number; count: number}[];
}

interface Example { tid: number; track: number; start: number; end: number }

// Without calls, it has examples of those that are no slower than the median.
interface Cause { path: Name[]; calls: number; extra: number; wakers: {stack: Name[]; share: number}[]; examples: Example[] }

const TALLEST = 130;

// A click on a bar should not measure all calls again.
let last: {question: string; latency: Latency} | undefined;
let goesToCall = false;

function histogram(latency: Latency, duration: (value: number) => string): HTMLElement {
  // By the logarithm, or the rare slow calls could not be seen.
  const tallest = Math.log(1 + Math.max(...latency.bars.map(bar => bar.count)));
  const labelled = Math.ceil(latency.bars.length / 11);
  return make("div", {className: "histogram"}, ...latency.bars.map((bar, index) => {
    const column = make("i"), button = make(
      "button", {title: `${counted(bar.count, "call")} of ${duration(bar.from)} to ${duration(bar.to)}`, disabled: bar.count === 0},
      ...bar.count !== 0 ? [make("b", {}, count(bar.count))] : [], column,
      make("span", {className: "quiet"}, index % labelled === 0 ? duration(bar.from) : "\u00a0"));
    column.style.height = `${TALLEST * Math.log(1 + bar.count) / tallest}px`;
    button.setAttribute("aria-pressed", String(bar.from === state.bar?.[0]));
    button.onclick = () => {
      goesToCall = true;
      go({bar: [bar.from, bar.to]});
    };
    return button;
  }));
}

// The timeline knows the call's depth.
async function showExample(context: Context, {track, start, end}: Example): Promise<void> {
  const {call} = await ask<{call?: Call}>("call", {function: state.function, track, start, from: 1}).catch(() => ({call: undefined}));
  showCall(context.timeline, {track, start, end, depth: call?.start === start ? call.depth : 0});
}

function pathOf(names: Name[]): HTMLElement {
  return make("span", {className: "code", title: names.map(name => name.full).join("\n")}, names.map(name => name.short).join(" › "));
}

async function explain(context: Context, [least, most]: number[], duration: (value: number) => string): Promise<HTMLElement> {
  const {causes} = await context.ask<{causes: Cause[]}>("explain", {function: state.function, least, most});
  const first = causes[0]?.examples[0];
  if (first && goesToCall) void showExample(context, first);
  goesToCall = false;
  if (causes.length === 0) return notice("These calls lie within other calls of the same function.");
  const reason = (cause: Cause): HTMLElement[] => cause.calls === 0 ? [make("h2", {}, "No slower than the median call")] : [
    make("h2", {}, `${counted(cause.calls, "call")} took ${duration(cause.extra)} more than the median, mostly in`),
    make("p", {}, cause.path.length !== 0 ? pathOf(cause.path) : "the function's own code"),
    ...cause.wakers.map(waker => make("p", {className: "quiet"},
                                      `For ${percent(waker.share)} of the wait, the thread that ended it was in `, pathOf(waker.stack.slice(-3))))];
  return make("div", {id: "causes"}, ...causes.map(cause => make("section", {}, ...reason(cause), table<Example>(
    [{title: "Duration", text: call => duration(call.end - call.start)}, {title: "Thread", text: call => String(call.tid)},
     {title: "At", text: call => time(call.start, context.timeline.isTimed, 1000), isText: true}],
    cause.examples, (line, call) => { onActivate(line, () => void showExample(context, call)); }))));
}

export async function latencyPanel(context: Context): Promise<Child[]> {
  if (state.function === undefined) return [noFunction()];
  const question = JSON.stringify([state.function, state.range]);
  const latency = last?.question === question ? last.latency : await context.ask<Latency>("latency", {function: state.function});
  last = {question, latency};
  const cut = latency.left_out !== 0 ? `Not measured, for lack of a start or an end: ${counted(latency.left_out, "call")}.` : "";
  if (latency.calls === 0) return [notice("No whole call of this function lies in the range.", cut)];

  const duration = (value: number) => time(value, context.timeline.isTimed);
  const figure = (title: string, text: string, id = "") => make("div", {}, make("dt", {}, title), make("dd", {id}, text));
  const figures = make("dl", {className: "figures"}, figure("Calls", count(latency.calls), "count"),
                       ...Object.entries({Least: latency.least, Median: latency.median, Mean: latency.mean, p99: latency.p99,
                                          Most: latency.most}).map(([title, value]) => figure(title, duration(value))));
  const why = state.bar ? await explain(context, state.bar, duration)
                        : notice("Click a bar to go to its calls, and to see why they were slow.");
  return [make("div", {className: "sides"},
               make("div", {}, figures, histogram(latency, duration), make("p", {className: "quiet"}, `Heights are logarithmic. ${cut}`)), why)];
}
