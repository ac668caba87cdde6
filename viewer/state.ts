// All that the page shows follows from this state, which the address holds.

import type {Span} from "./api";

export const TABS = ["flame", "functions", "source", "latency"] as const;

export interface State {
  view?: Span;   // of the timeline
  range?: Span;  // that the panels are about
  tab?: string;
  function?: string;
  call?: number[];  // its track, depth, start and end
  weight?: string;
  reversed?: string;
  sort?: string;
  bar?: Span;  // of the histogram: the durations
}

const NUMBERS = new Map([["view", 2], ["range", 2], ["bar", 2], ["call", 4]]);
const listeners: (() => void)[] = [];
let pending: number | undefined;

function fromAddress(): State {
  const read: Record<string, string | number[]> = {};
  new URLSearchParams(location.hash.slice(1)).forEach((text, key) => {
    const numbers = text.split("_").map(Number);
    if (!NUMBERS.has(key)) read[key] = text;
    else if (numbers.length === NUMBERS.get(key) && numbers.every(Number.isFinite)) read[key] = numbers;
  });
  return read;
}

function toAddress(): string {
  const query = new URLSearchParams();
  for (const [key, value] of Object.entries(state) as [string, State[keyof State]][]) {
    if (value !== undefined) query.set(key, typeof value === "string" ? value : value.map(Math.round).join("_"));
  }
  return `#${query.toString()}`;
}

export let state = fromAddress();

function flush(): void {
  if (pending === undefined) return;
  clearTimeout(pending);
  pending = undefined;
  history.replaceState(null, "", toAddress());
}

// A step that Back undoes.
export function go(change: State): void {
  flush();
  const before = toAddress();
  state = {...state, ...change};
  if (toAddress() !== before) history.pushState(null, "", toAddress());
  for (const listener of listeners) listener();
}

// For what changes many times a second. Browsers limit how often the address may.
export function slide(change: State): void {
  state = {...state, ...change};
  pending ??= setTimeout(flush, 200);
  for (const listener of listeners) listener();
}

export function onChange(listener: () => void): void {
  listeners.push(listener);
  listener();
}

addEventListener("popstate", () => {
  clearTimeout(pending);
  pending = undefined;
  state = fromAddress();
  for (const listener of listeners) listener();
});
