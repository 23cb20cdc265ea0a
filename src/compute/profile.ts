// Where a step's time goes, for `pipe run --profile`. A worker runs one step at a time, so there is one profile a process.

/** Seconds, by name. A phase's time leaves out the phases inside it. */
export interface Profile {
  phases: Record<string, number>;
  operators: Record<string, number>;
}

let current: Profile | undefined;
const open: string[] = [];
let mark = 0;

function add(totals: Record<string, number> | undefined, name: string, seconds: number): void {
  if (totals) totals[name] = (totals[name] ?? 0) + seconds;
}

/** Gives the time since the last call to the innermost phase. */
function charge(): void {
  const now = performance.now();
  if (open.length > 0) add(current?.phases, open[open.length - 1], (now - mark) / 1000);
  mark = now;
}

function close(): void {
  charge();
  open.pop();
}

/** The profile that fills from now on. */
export function startProfile(): Profile {
  current = { phases: {}, operators: {} };
  return current;
}

export function isProfiling(): boolean {
  return current !== undefined;
}

/** Phases nest, and never run side by side. */
export function phase<Result>(name: string, work: () => Result): Result {
  if (!current) return work();
  charge();
  open.push(name);
  let result: Result | undefined;
  try {
    result = work();
    return result instanceof Promise ? (result.finally(close) as Result) : result;
  } finally {
    if (!(result instanceof Promise)) close();
  }
}

export function addOperator(name: string, seconds: number): void {
  add(current?.operators, name, seconds);
}
