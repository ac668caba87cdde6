const UNITS: [number, string][] = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"], [1, "ns"]];

export function count(value: number): string {
  return Math.round(value).toLocaleString("en");
}

export function counted(value: number, noun: string): string {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

export function percent(share: number): string {
  return `${(100 * share).toFixed(1)}%`;
}

// With as many decimals as it takes to tell it from one that is `step` further.
export function time(value: number, isTimed: boolean, step = value / 100): string {
  if (!isTimed) return `${count(value)} ins`;
  const [size, unit] = UNITS.find(([one]) => Math.abs(value) >= one) ?? [1, "ns"];
  const decimals = Math.ceil(Math.log10(size / Math.max(step, 1)) - 1e-9);
  return `${(value / size).toFixed(Math.max(decimals, 0))} ${unit}`;
}

// As --time takes it.
export function perfTime(origin: string, offset: number): string {
  const digits = (BigInt(origin) + BigInt(Math.round(offset))).toString().padStart(10, "0");
  return `${digits.slice(0, -9)}.${digits.slice(-9)}`;
}
