// What the timeline and the flame graph share.

import type {Name} from "./api";

export const ROW = 18;

const FONT = '11px ui-monospace, "DejaVu Sans Mono", monospace';
const HUES = [18, 38, 52, 95, 150, 178, 200, 222, 262, 320];

export class Painter {
  readonly context: CanvasRenderingContext2D;
  readonly width: number;
  readonly height: number;
  private readonly style = getComputedStyle(document.documentElement);
  private readonly colours = new Map<string, string>();
  private readonly isDark = document.documentElement.dataset.theme === "dark";
  private readonly letterWidth: number;

  // Clears the canvas, and gives it the pixels of the screen.
  constructor(canvas: HTMLCanvasElement) {
    this.width = canvas.clientWidth;
    this.height = canvas.clientHeight;
    canvas.width = Math.round(this.width * devicePixelRatio);
    canvas.height = Math.round(this.height * devicePixelRatio);
    const context = canvas.getContext("2d");
    if (!context) throw new Error("this browser cannot draw on a canvas");
    this.context = context;
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = FONT;
    context.textBaseline = "middle";
    this.letterWidth = context.measureText("m").width;
  }

  // One of the style sheet's.
  colour(name: string): string {
    if (!this.colours.has(name)) this.colours.set(name, this.style.getPropertyValue(`--${name}`));
    return this.colours.get(name) ?? "";
  }

  fill(colour: string, x: number, y: number, width: number, height: number): void {
    this.context.fillStyle = colour;
    this.context.fillRect(x, y, width, height);
  }

  text(colour: string, text: string, x: number, y: number, room = Infinity): void {
    const letters = Math.floor(room / this.letterWidth);
    if (letters < 3) return;
    this.context.fillStyle = colour;
    this.context.fillText(text.length <= letters ? text : `${text.slice(0, letters - 1)}…`, x, y);
  }

  // Without a name, it stands for calls that are too short to show.
  box(name: Name | undefined, label: string, left: number, right: number, y: number, isFaded: boolean): void {
    const x = Math.max(left, -1), full = Math.min(right, this.width + 1) - x;
    const width = Math.max(full - (full > 3 ? 1 : 0), 1);
    this.context.globalAlpha = isFaded ? 0.45 : 1;
    this.fill(this.colourOf(name), x, y, width, ROW - 1);
    this.context.globalAlpha = 1;
    const ink = name?.kind === "gap" ? "paper" : name?.kind === "wait" ? "quiet" : "ink";
    this.text(this.colour(ink), label, Math.max(x, 0) + 4, y + ROW / 2, width - 6);
  }

  outline(left: number, right: number, y: number): void {
    this.context.strokeStyle = this.colour("ink");
    this.context.lineWidth = 1.5;
    const x = Math.max(left, -2);
    this.context.strokeRect(x, y, Math.max(Math.min(right, this.width + 2) - x, 2), ROW - 1);
  }

  private colourOf(name: Name | undefined): string {
    if (name?.kind !== "code") return this.colour(!name ? "merged" : name.kind === "gap" ? "alarm" : "wait");
    let hash = 0;
    for (let at = 0; at < Math.min(name.full.length, 64); ++at) hash = (hash * 31 + name.full.charCodeAt(at)) % 9973;
    const hue = HUES[hash % HUES.length] ?? 0;
    return this.isDark ? `hsl(${hue} 42% ${28 + hash % 7}%)` : `hsl(${hue} 68% ${76 + hash % 7}%)`;
  }
}
