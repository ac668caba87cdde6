// Times are in nanoseconds from the start of the trace, or in instructions if it has no times.

export type Span = [start: number, end: number];

export interface Name { full: string; short: string; kind: "code" | "wait" | "gap" }

export interface Summary {
  title: string;
  clock: "real" | "simulated" | "none";
  origin: string;  // perf's time of the start, in nanoseconds
  duration: number;
  gaps: number;
  tracks: {track: number; pid: number; tid: number; comm: string}[];
}

export interface Call { track: number; depth: number; start: number; end: number }

type Parameters = Record<string, string | number | undefined>;

const token = new URLSearchParams(location.search).get("token") ?? "";

function addressOf(path: string, parameters: Parameters): string {
  const query = new URLSearchParams({token});
  for (const [key, value] of Object.entries(parameters)) if (value !== undefined) query.set(key, String(value));
  return `api/${path}?${query.toString()}`;
}

// Asks until the server has the answer. An abort makes it give the work up.
export async function ask<Answer>(path: string, parameters: Parameters, signal?: AbortSignal,
                                  onProgress?: (share: number) => void): Promise<Answer> {
  for (let pause = 10; ; pause = Math.min(2 * pause, 200)) {
    const reply = await fetch(addressOf(path, parameters)).catch(() => {
      throw new Error("The server does not answer. Is 'branchline view' still running?");
    });
    const isPending = reply.status === 202;
    const body = await reply.text();
    if (!signal?.aborted && isPending) {
      onProgress?.((JSON.parse(body) as {progress: number}).progress);
      await new Promise(resolve => setTimeout(resolve, pause));
    }
    if (signal?.aborted) {
      if (isPending) await fetch(addressOf(path, {...parameters, cancel: 1}));
      throw new Superseded();
    }
    if (!reply.ok) throw new Error(body);
    if (!isPending) return JSON.parse(body) as Answer;
  }
}

export class Superseded extends Error {}

// One question at a time: a new one gives up the one before.
export class Latest {
  private controller = new AbortController();

  next(): AbortSignal {
    this.controller.abort();
    this.controller = new AbortController();
    return this.controller.signal;
  }
}
