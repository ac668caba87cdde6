"""What the benchmark has found: tables of figures, missed targets and differing outputs."""

from dataclasses import dataclass, field


@dataclass
class Table:
    title: str
    note: str
    rows: list[dict[str, str]] = field(default_factory=list)

    def put(self, key: dict[str, str], cells: dict[str, str]) -> None:
        """Adds cells, by their columns, to the row that starts with `key`. Prints them too."""
        row = next((row for row in self.rows if key.items() <= row.items()), None)
        if row is None:
            self.rows.append(row := dict(key))
        row.update(cells)
        text = "; ".join(f"{column}: {cell}" for column, cell in (key | cells).items() if cell)
        print(f"{self.title}. {text}".replace("`", ""))

    def markdown(self) -> str:
        columns = list(dict.fromkeys(column for row in self.rows for column in row))
        lines = [columns, *([row.get(column, "") for column in columns] for row in self.rows)]
        head, *body = (f"| {' | '.join(line)} |" for line in lines)
        return "\n".join([f"## {self.title}", "", self.note, "", head,
                          "|---" * len(columns) + "|", *body])


@dataclass
class Results:
    tables: dict[str, Table] = field(default_factory=dict)
    misses: list[str] = field(default_factory=list)
    disagreements: list[str] = field(default_factory=list)

    def table(self, title: str, note: str) -> Table:
        return self.tables.setdefault(title, Table(title, note))

    def judge(self, cell: str, met: bool, what: str) -> str:
        """The cell, in bold if it misses its target."""
        if met:
            return cell
        self.misses.append(f"{what}: {cell}")
        return f"**{cell}**"

    def ratio(self, ratio: float, target: float | None, what: str) -> str:
        return self.judge(figure(ratio), ratio >= (target or 0), f"{what}, target {target}")

    def agree(self, agreed: bool, what: str) -> bool:
        if not agreed:
            self.disagreements.append(what)
            print(f"DIFFERENT: {what}")
        return agreed

    def markdown(self) -> str:
        return "\n\n".join(table.markdown() for table in self.tables.values() if table.rows)


def figure(value: float) -> str:
    """About three digits."""
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2 if value >= 1 else 3}f}"
