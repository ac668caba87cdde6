// Text from a recording only ever becomes a text node, so markup in a name stays text.

export type Child = Node | string;

export function make<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag, properties: Partial<HTMLElementTagNameMap[Tag]> = {}, ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function element(id: string): HTMLElement {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page has no #${id}`);
  return found;
}

export function notice(...children: Child[]): HTMLElement {
  return make("div", {className: "notice"}, ...children);
}

export function failure(error: unknown): HTMLElement {
  return make("span", {className: "failure"}, error instanceof Error ? error.message : String(error));
}

// For the mouse and the keyboard alike.
export function onActivate(target: HTMLElement, action: () => void): void {
  target.tabIndex = 0;
  target.onclick = action;
  target.onkeydown = event => { if (event.key === "Enter") action(); };
}

export function showTip(event: MouseEvent, name: string, ...details: string[]): void {
  const tip = element("tip"), margin = 14;
  tip.replaceChildren(make("div", {className: "code"}, name),
                      ...details.map(line => make("div", {className: "quiet"}, line)));
  tip.hidden = false;
  tip.style.left = "0";
  tip.style.left = `${Math.max(0, Math.min(event.clientX + margin, innerWidth - tip.offsetWidth - margin))}px`;
  const fitsBelow = event.clientY + margin + tip.offsetHeight < innerHeight;
  tip.style.top = `${fitsBelow ? event.clientY + margin : event.clientY - margin - tip.offsetHeight}px`;
}

export function hideTip(): void {
  element("tip").hidden = true;
}

export interface Column<Row> {
  title: string;
  text: (row: Row) => string;
  isText?: boolean;  // it takes the room that the numbers leave
  hint?: (row: Row) => string;
  share?: (row: Row) => number;  // drawn as a bar behind it
  isSorted?: boolean;
  sort?: () => void;
}

export function table<Row>(columns: Column<Row>[], rows: Row[],
                           decorate?: (line: HTMLTableRowElement, row: Row) => void): HTMLTableElement {
  const heads = columns.map(column => {
    const head = make("th", {className: column.isText ? "text" : ""}, column.title);
    if (column.isSorted) head.setAttribute("aria-sort", "descending");
    if (column.sort) onActivate(head, column.sort);
    return head;
  });
  const lines = rows.map(row => {
    const line = make("tr", {}, ...columns.map(column => {
      const cell = make("td", {className: column.isText ? "text" : column.share ? "bar" : ""}, column.text(row));
      if (column.hint) cell.title = column.hint(row);
      if (column.share) cell.style.setProperty("--share", `${100 * column.share(row)}%`);
      return cell;
    }));
    decorate?.(line, row);
    return line;
  });
  return make("table", {}, make("thead", {}, make("tr", {}, ...heads)), make("tbody", {}, ...lines));
}
