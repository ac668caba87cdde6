// Draws the ruler and the tracks.

import type {Span, Summary} from "./api";
import {element, failure} from "./dom";
import {counted, percent, time} from "./format";
import {Painter, ROW} from "./paint";
import {onChange, slide, state} from "./state";
import {HEADING, Tracks} from "./tracks";
import type {Slice, Track} from "./tracks";

export interface Mark { track: number; time: number; number: string }

const NARROWEST = 8;

export class Timeline {
  readonly canvas = element("calls") as HTMLCanvasElement;
  readonly ruler = element("ruler") as HTMLCanvasElement;
  readonly scroller = element("tracks");
  readonly tracks: Tracks;
  readonly isTimed: boolean;
  marks: Mark[] = [];
  selecting?: Span;  // while the button is down
  private isDue = false;

  constructor(readonly summary: Summary) {
    this.isTimed = summary.clock !== "none";
    this.tracks = new Tracks(summary, () => { this.redraw(); }, showStatus);
    this.scroller.onscroll = () => { this.redraw(); };
    new ResizeObserver(() => { this.redraw(); }).observe(this.scroller);
    onChange(() => { this.redraw(); });
  }

  get view(): Span {
    return this.within(state.view ?? [0, this.summary.duration]);
  }

  // The nearest view that shows nothing beyond the trace.
  within([start, end]: Span): Span {
    const whole = Math.max(this.summary.duration, NARROWEST);
    const length = Math.min(Math.max(end - start, NARROWEST), whole);
    const first = Math.min(Math.max((start + end - length) / 2, 0), whole - length);
    return [first, first + length];
  }

  // With some room on both sides.
  around([start, end]: Span): Span {
    const margin = Math.max(end - start, 100) / 4;
    return this.within([start - margin, end + margin]);
  }

  zoom(factor: number, x: number): void {
    const [start, end] = this.view, fixed = this.timeAt(x);
    const allowed = Math.max(factor, NARROWEST / (end - start));
    slide({view: this.within([fixed - (fixed - start) * allowed, fixed + (end - fixed) * allowed])});
  }

  pan(pixels: number): void {
    const [start, end] = this.view, by = pixels * (end - start) / this.canvas.clientWidth;
    slide({view: this.within([start + by, end + by])});
  }

  timeAt(x: number): number {
    const [start, end] = this.view;
    return start + (end - start) * x / this.canvas.clientWidth;
  }

  // Without a slice or a mark, and with `isHeading`, the place is on the track's name.
  at(x: number, y: number): {track?: Track; isHeading: boolean; slice?: Slice; mark?: Mark} {
    const down = y + this.scroller.scrollTop, track = this.tracks.between(down, down)[0];
    if (!track) return {isHeading: false};
    const depth = Math.floor((down - track.top - HEADING) / ROW);
    const near = (one: Span, pixels: number) => one[0] <= this.timeAt(x + pixels) && one[1] >= this.timeAt(x - pixels);
    if (depth < 0) {
      const mark = this.marks.find(one => one.track === track.track && near([one.time, one.time], 5));
      return {track, isHeading: !mark, mark};
    }
    const row = track.slices.filter(one => one.depth === depth && (depth === 0 || !track.isFolded));
    const slice = row.find(one => near([one.start, one.end], 0)) ?? row.find(one => near([one.start, one.end], 2));
    return {track, isHeading: false, slice};
  }

  reveal(number: number, depth: number): void {
    const track = this.tracks.find(number);
    if (!track) return;
    track.isFolded = false;
    track.rows = Math.max(track.rows, depth + 1);
    this.tracks.layOut();
    this.draw();
    const y = track.top + HEADING + depth * ROW, {scrollTop, clientHeight} = this.scroller;
    if (y < scrollTop + HEADING || y > scrollTop + clientHeight - 4 * ROW) this.scroller.scrollTop = y - clientHeight / 2;
  }

  redraw(): void {
    element("timeline").setAttribute("aria-busy", "true");
    if (this.isDue) return;
    this.isDue = true;
    requestAnimationFrame(() => {
      this.isDue = false;
      this.draw();
    });
  }

  private draw(): void {
    const {scrollTop, clientHeight} = this.scroller;
    element("extent").style.height = `${Math.max(this.tracks.height - clientHeight, 0)}px`;
    const painter = new Painter(this.canvas), ruler = new Painter(this.ruler);
    const [start, end] = this.view, xOf = (when: number) => (when - start) * painter.width / (end - start);
    this.tracks.want(this.view, painter.width, scrollTop, clientHeight);
    element("timeline").setAttribute("aria-busy", String(this.isDue || this.tracks.isBusy));

    ruler.fill(ruler.colour("raised"), 0, 0, ruler.width, ruler.height);
    const step = tickStep((end - start) * 130 / painter.width);
    for (let tick = Math.ceil(start / step) * step; tick <= end; tick += step) {
      const x = Math.round(xOf(tick));
      ruler.fill(ruler.colour("quiet"), x, 14, 1, ruler.height);
      ruler.text(ruler.colour("quiet"), tick === 0 ? "0" : time(tick, this.isTimed, step), x + 4, 13);
      painter.fill(painter.colour("wait"), x, 0, 1, painter.height);
    }
    for (const track of this.tracks.between(scrollTop, scrollTop + clientHeight)) {
      this.drawTrack(painter, track, track.top - scrollTop, xOf);
    }
    const range = this.selecting ?? state.range;
    if (!range) return;
    const left = Math.max(xOf(range[0]), -2), right = Math.min(xOf(range[1]), painter.width + 2);
    for (const one of [painter, ruler]) {
      one.fill(one.colour("wash"), left, 0, Math.max(right - left, 0), one.height);
      for (const x of [left, right]) one.fill(one.colour("accent"), x, 0, 1, one.height);
    }
  }

  private drawTrack(painter: Painter, track: Track, top: number, xOf: (when: number) => number): void {
    const yOf = (depth: number) => top + HEADING + depth * ROW;
    for (const slice of track.slices) {
      const y = yOf(slice.depth), left = xOf(slice.start), right = xOf(slice.end);
      if ((track.isFolded && slice.depth !== 0) || y < -ROW || y > painter.height || right < 0 || left > painter.width) continue;
      const isFaded = state.function !== undefined && slice.name?.full !== state.function;
      painter.box(slice.name, slice.name?.short ?? counted(slice.calls, "call"), left, right, y, isFaded);
      if (!slice.name && slice.gaps !== 0) painter.fill(painter.colour("alarm"), left, y, Math.max(right - left, 1), 3);
    }
    const [number, depth = 0, start = 0, end = 0] = state.call ?? [];
    if (number === track.track && !track.isFolded) painter.outline(xOf(start), xOf(end), yOf(depth));

    // The name stays in sight for as long as any of its rows do.
    const y = Math.min(Math.max(top, 0), top + Tracks.heightOf(track) - HEADING);
    painter.fill(painter.colour("paper"), 0, y, painter.width, HEADING - 2);
    painter.fill(painter.colour("line"), 0, y, painter.width, 1);
    for (const mark of this.marks) {
      if (mark.track === track.track) painter.text(painter.colour("accent"), "▼", xOf(mark.time) - 3.5, y + HEADING - 6);
    }
    painter.text(painter.colour("ink"), `${track.isFolded ? "▸" : "▾"} ${track.title}`, 8, y + HEADING / 2);
  }
}

// 1, 2 or 5 times a power of ten.
function tickStep(least: number): number {
  const power = 10 ** Math.max(Math.floor(Math.log10(least)), 0);
  return [1, 2, 5].map(factor => factor * power).find(step => step >= least) ?? 10 * power;
}

function showStatus(status?: unknown): void {
  const box = element("timeline-status");
  box.hidden = status === undefined;
  box.replaceChildren(typeof status !== "number" ? failure(status) : `Decoding the shorter calls… ${percent(status)}`);
}
