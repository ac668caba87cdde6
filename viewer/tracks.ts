// The timeline's slices: fetching them, and where on the screen they lie.

import {ask, Latest, Superseded} from "./api";
import type {Call, Name, Span, Summary} from "./api";
import {ROW} from "./paint";

export const HEADING = 22;
const SPACING = 8;
const MOST_FETCHED = 48;
const NUMBERS_IN_SLICE = 6;

interface Picture {
  rough: boolean;  // a finer one takes some decoding
  names: Name[];
  // For each slice: start, end, depth, name or -1, calls, gaps.
  tracks: {track: number; slices: number[]}[];
}

export interface Slice extends Call { name?: Name; calls: number; gaps: number }

export interface Track {
  track: number;
  title: string;
  isFolded: boolean;
  rows: number;
  top: number;
  slices: Slice[];
}

export class Tracks {
  readonly all: Track[];
  height = 0;
  isBusy = false;
  private readonly byNumber = new Map<number, Track>();
  private readonly refining = new Latest();
  private wanted?: Record<string, number>;
  private asked = "";

  // `onStatus` gets how far the finer picture has come, an error, or nothing when all is there.
  constructor(summary: Summary, private readonly onChange: () => void,
              private readonly onStatus: (status?: unknown) => void) {
    this.all = summary.tracks.map(({track, pid, tid, comm}) =>
      ({track, title: `${comm}  ${pid}/${tid}`, isFolded: false, rows: 3, top: 0, slices: []}));
    for (const track of this.all) this.byNumber.set(track.track, track);
    this.layOut();
  }

  find(number: number): Track | undefined {
    return this.byNumber.get(number);
  }

  static heightOf(track: Track): number {
    return HEADING + (track.isFolded ? 1 : track.rows) * ROW + SPACING;
  }

  between(top: number, bottom: number): Track[] {
    return this.all.filter(track => track.top <= bottom && track.top + Tracks.heightOf(track) > top);
  }

  layOut(): void {
    this.height = 0;
    for (const track of this.all) {
      track.top = this.height;
      this.height += Tracks.heightOf(track);
    }
  }

  // A little more than is seen, so that a move has something to show at once.
  want([start, end]: Span, pixels: number, top: number, height: number): void {
    const near = this.between(top - 200, top + height + 200).slice(0, MOST_FETCHED);
    const first = near[0]?.track, last = near[near.length - 1]?.track;
    if (first === undefined || last === undefined || pixels <= 0) return;
    const margin = (end - start) / 8;
    const wanted = {start: Math.max(0, Math.floor(start - margin)), end: Math.ceil(end + margin),
                    resolution: Math.floor(2 * (end - start) / pixels), first, count: last - first + 1};
    if (JSON.stringify(wanted) === this.asked) return;
    this.asked = JSON.stringify(wanted);
    this.wanted = wanted;
    if (!this.isBusy) void this.fetchWanted();
  }

  private async fetchWanted(): Promise<void> {
    this.isBusy = true;
    while (this.wanted) {
      const wanted = this.wanted, signal = this.refining.next();
      this.wanted = undefined;
      try {
        const picture = await ask<Picture>("slices", wanted);
        this.take(picture);
        this.onStatus(picture.rough ? 0 : undefined);
        if (picture.rough) this.refine(wanted, signal);
      } catch (error) {
        this.onStatus(error);
      }
    }
    this.isBusy = false;
    this.onChange();
  }

  // Only once the view has come to rest.
  private refine(wanted: Record<string, number>, signal: AbortSignal): void {
    setTimeout(() => {
      if (signal.aborted) return;
      ask<Picture>("slices", {...wanted, fine: 1}, signal, this.onStatus).then(picture => {
        this.take(picture);
        this.onStatus();
      }, (error: unknown) => { if (!(error instanceof Superseded)) this.onStatus(error); });
    }, 120);
  }

  private take(picture: Picture): void {
    for (const track of this.all) track.slices = [];
    for (const {track: number, slices} of picture.tracks) {
      const track = this.find(number);
      if (!track) continue;
      let rows = 1;
      for (let at = 0; at < slices.length; at += NUMBERS_IN_SLICE) {
        const [start = 0, end = 0, depth = 0, name = -1, calls = 0, gaps = 0] = slices.slice(at, at + NUMBERS_IN_SLICE);
        track.slices.push({track: number, start, end, depth, name: picture.names[name], calls, gaps});
        rows = Math.max(rows, depth + 1);
      }
      // It shrinks only when much is to be gained, so that the threads below seldom jump.
      if (rows > track.rows || (!picture.rough && rows < track.rows / 2)) track.rows = rows;
    }
    this.layOut();
    this.onChange();
  }
}
