import {make, notice, onActivate, table} from "./dom";
import type {Child, Column} from "./dom";
import {count, percent, time} from "./format";
import {noFunction} from "./panel";
import type {Context} from "./panel";
import {state} from "./state";

interface Counted { count: number; time: number; line: number | null }  // `line` indexes Source.lines

interface Line extends Counted { file: string; number: number; text: string | null }

interface Row extends Counted { address: string; text: string; taken: number | null }

interface Source {
  binary: string;
  instructions: number;
  unit: "none" | "ns" | "cycles";
  is_newer: boolean;
  left_out: number;
  lines: Line[];
  rows: Row[];
}

export async function sourcePanel(context: Context): Promise<Child[]> {
  if (state.function === undefined) return [noFunction()];
  const source = await context.ask<Source>("source", {function: state.function});
  if (source.rows.length === 0) return [notice("None of this function's own code ran in this range.")];

  const most = source.rows.reduce((largest, row) => Math.max(largest, row.count), 1);
  const allTime = source.rows.reduce((sum, row) => sum + row.time, 0) || 1;
  const spent = (one: Counted) =>
    source.unit !== "ns" ? count(one.time) : one.time < 10 ? `${one.time.toFixed(1)} ns` : time(one.time, true);
  const figures: Column<Counted>[] = [
    {title: "Runs", text: one => one.count !== 0 ? count(one.count) : "", share: one => one.count / most},
    ...source.unit === "none" ? [] : [{title: source.unit === "ns" ? "Time" : "Cycles",
                                       text: (one: Counted) => one.count !== 0 ? spent(one) : "",
                                       share: (one: Counted) => one.time / allTime}]];

  // A click on either side shows what belongs to it on the other.
  const byLine = new Map<number | null, HTMLElement[]>();
  let chosen: HTMLElement[] = [];
  const link = (element: HTMLElement, one: Counted) => {
    if (one.count === 0) element.className = "quiet";
    if (one.line === null) return;
    const group = byLine.get(one.line) ?? [];
    byLine.set(one.line, group);
    group.push(element);
    onActivate(element, () => {
      for (const other of chosen) other.classList.remove("chosen");
      for (const other of chosen = group) other.classList.add("chosen");
      group.find(other => other.parentNode !== element.parentNode)?.scrollIntoView({block: "nearest"});
    });
  };
  const ownFile = source.lines[0]?.file ?? "", nameOf = (file: string) => file.slice(file.lastIndexOf("/") + 1);
  const lines = source.lines.length === 0
    ? notice(`${source.binary} has no source lines.`, "Build it with -g, or install its debug symbols.")
    : table<Line>([...figures,
                   {title: "Line", text: line => `${line.file === ownFile ? "" : `${nameOf(line.file)}:`}${line.number}`},
                   {title: nameOf(ownFile), text: line => line.text ?? "(the file cannot be read)", hint: line => line.file, isText: true}],
                  source.lines, link);
  const rows = table<Row>([...figures, {title: "Taken", text: row => row.taken !== null ? percent(row.taken) : ""},
                           {title: "Address", text: row => row.address},
                           {title: "Instruction", text: row => row.text, hint: row => row.text, isText: true}], source.rows, link);
  const remarks = [`${count(source.instructions)} instructions ran in the function itself, in ${source.binary}.`,
                   source.is_newer ? "The source is newer than the program." : "",
                   source.left_out !== 0 ? `The last ${count(source.left_out)} rows are left out; 'branchline annotate' has them.` : ""];
  return [make("div", {className: "tools", id: "total"}, remarks.join(" ")),
          make("div", {className: "sides even panes"}, make("div", {id: "lines"}, lines), make("div", {id: "code"}, rows))];
}
