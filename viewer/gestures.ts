// The mouse on the timeline.

import type {Span} from "./api";
import {element, hideTip, showTip} from "./dom";
import {counted, perfTime, time} from "./format";
import {go} from "./state";
import type {Timeline} from "./timeline";

const SLACK = 4;  // in pixels; a shorter drag is a click

// Calls `onMove` with each position until the button is released, and then `onEnd` with whether it moved.
function drag(down: PointerEvent, onMove: (event: PointerEvent) => void, onEnd?: (hasMoved: boolean) => void): void {
  const target = down.currentTarget as HTMLElement, over = new AbortController();
  let hasMoved = false;
  target.setPointerCapture(down.pointerId);
  target.addEventListener("pointermove", event => {
    hasMoved ||= Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) > SLACK;
    if (hasMoved) onMove(event);
  }, {signal: over.signal});
  for (const ending of ["pointerup", "pointercancel"]) {
    target.addEventListener(ending, () => {
      over.abort();
      onEnd?.(hasMoved);
    }, {signal: over.signal});
  }
}

function select(timeline: Timeline, down: PointerEvent): void {
  const timeAt = (x: number) => Math.round(Math.min(Math.max(timeline.timeAt(x), 0), timeline.summary.duration));
  drag(down, event => {
    timeline.selecting = [timeAt(Math.min(down.clientX, event.clientX)), timeAt(Math.max(down.clientX, event.clientX))];
    timeline.redraw();
  }, () => {
    const range = timeline.selecting;
    timeline.selecting = undefined;
    go({range, bar: undefined});
  });
}

function click(timeline: Timeline, event: MouseEvent): void {
  const {track, isHeading, slice} = timeline.at(event.offsetX, event.offsetY);
  if (track && isHeading) {
    track.isFolded = !track.isFolded;
    timeline.tracks.layOut();
    timeline.redraw();
  } else if (slice?.name) {
    go({function: slice.name.full, call: [slice.track, slice.depth, slice.start, slice.end], bar: undefined});
  } else if (!slice) {
    go({function: undefined, call: undefined, bar: undefined});
  }
}

function hover(timeline: Timeline, event: MouseEvent): void {
  const {slice, mark, isHeading} = timeline.at(event.offsetX, event.offsetY);
  const when = (at: number) => timeline.isTimed ? perfTime(timeline.summary.origin, at) : time(at, false);
  timeline.canvas.style.cursor = slice ?? isHeading ? "pointer" : "";
  if (event.buttons !== 0) {
    hideTip();
  } else if (mark) {
    showTip(event, `Mark ${mark.number}`, `at ${when(mark.time)}`);
  } else if (slice) {
    const gaps = slice.gaps !== 0 ? ` and ${counted(slice.gaps, "gap")}` : "";
    showTip(event, slice.name?.full ?? `${counted(slice.calls - slice.gaps, "call")}${gaps}; zoom in to see them`,
            `${time(slice.end - slice.start, timeline.isTimed)}, from ${when(slice.start)}`);
  } else {
    hideTip();
  }
}

export function attachGestures(timeline: Timeline): void {
  const {canvas, ruler, scroller} = timeline;
  // Without times, each thread has an axis of its own, and a range would mean nothing.
  if (timeline.isTimed) ruler.onpointerdown = down => { select(timeline, down); };
  canvas.onpointerdown = down => {
    if (down.button !== 0) return;
    if (down.shiftKey && timeline.isTimed) {
      select(timeline, down);
      return;
    }
    let last = down;
    drag(down, event => {
      timeline.pan(last.clientX - event.clientX);
      scroller.scrollTop += last.clientY - event.clientY;
      last = event;
    }, hasMoved => { if (!hasMoved) click(timeline, down); });
  };
  canvas.ondblclick = event => {
    const {slice} = timeline.at(event.offsetX, event.offsetY);
    if (!slice) return;
    const span: Span = [slice.start, slice.end];
    go({view: timeline.around(span), ...(slice.name && timeline.isTimed ? {range: span} : {})});
  };
  canvas.onmousemove = event => { hover(timeline, event); };
  canvas.onmouseleave = hideTip;
  for (const target of [canvas, ruler]) {
    target.addEventListener("wheel", event => {
      event.preventDefault();
      hideTip();
      const scale = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
      if (event.shiftKey) scroller.scrollTop += scale * (event.deltaY + event.deltaX);
      else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) timeline.pan(scale * event.deltaX);
      else timeline.zoom(1.004 ** (scale * event.deltaY), event.offsetX);
    }, {passive: false});
  }
  element("divider").onpointerdown = down => {
    const part = element("timeline");
    drag(down, event => {
      part.style.height = `${Math.max(60, Math.min(event.clientY, innerHeight - 90) - part.offsetTop)}px`;
    });
  };
}
