import type {Name} from "./api";
import {make, notice, onActivate, table} from "./dom";
import type {Child, Column} from "./dom";
import {count, percent} from "./format";
import {amount, nothingRan, tools, weightOf} from "./panel";
import type {Context} from "./panel";
import {go, state} from "./state";

interface Row extends Name { self: number; total: number }

interface Functions { total: number; count: number; rows: Row[]; callers: Row[]; callees: Row[] }

function choosable(line: HTMLTableRowElement, row: Row): void {
  line.classList.toggle("chosen", row.full === state.function);
  onActivate(line, () => { go({function: row.full, call: undefined, bar: undefined}); });
}

export async function functionsPanel(context: Context): Promise<Child[]> {
  const {timeline} = context, sort = state.sort ?? "self";
  const answer = await context.ask<Functions>("functions", {weight: weightOf(timeline), sort, function: state.function});
  if (answer.total === 0) return [tools(timeline, 0), nothingRan()];
  const sorting = (key: string) => ({isSorted: sort === key, sort: () => { go({sort: key}); }});
  const weights = (key: "self" | "total", title: string, heading = {}): Column<Row>[] => [
    {title, text: row => amount(timeline, row[key]), ...heading},
    {title: "", text: row => percent(row[key] / answer.total), share: row => row[key] / answer.total}];
  const name = (title: string): Column<Row> => ({title, text: row => row.short, hint: row => row.full, isText: true});

  const all = table([...weights("self", "Self", sorting("self")), ...weights("total", "Total", sorting("total")),
                     {...name("Function"), ...sorting("name")}], answer.rows, choosable);
  all.id = "functions";
  const relatives = (id: string, title: string, rows: Row[]) => {
    if (rows.length === 0) return make("div", {id, className: "quiet"}, `No ${title.toLowerCase()} in this range.`);
    return Object.assign(table([...weights("total", "Total"), name(title)], rows, choosable), {id});
  };
  const aside = state.function === undefined
    ? notice("Click a function to see its callers and callees.")
    : make("div", {className: "aside"}, relatives("callers", "Callers", answer.callers), relatives("callees", "Callees", answer.callees));
  const extent = answer.count > answer.rows.length ? `The first ${count(answer.rows.length)} of ` : "";
  return [tools(timeline, answer.total, make("span", {className: "quiet"}, `${extent}${count(answer.count)} functions`)),
          make("div", {className: "sides"}, all, aside)];
}
