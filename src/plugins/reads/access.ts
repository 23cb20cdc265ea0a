// What code may reach for outside its process, and how a function is wrapped so that it reports that.
import type { Source } from './recorded.ts';

/** `create` leaves nothing of what was at the path, and `change` may. `temporary` is a folder from `mkdtemp`. */
export type Writing = 'create' | 'change' | 'temporary';

export type Access =
  | Source
  | { kind: Writing; name: string }
  /** `files` are those that its arguments name. */
  | { kind: 'program'; name: string; files: string[] }
  | { kind: 'host'; name: string }
  | { kind: 'variables'; name: 'process.env' }
  | { kind: 'draw'; name: 'random' | 'clock'; value: unknown };

/** In a stack, the frames below the call of `boundary` are those of the code that asked. It may throw to refuse. */
export type Listener = (access: Access, boundary: CallableFunction) => void;

let listener: Listener | undefined;
let isPaused = false;

/** Gives the listener that there was. */
export function setListener(next: Listener | undefined): Listener | undefined {
  const previous = listener;
  listener = next;
  return previous;
}

/** Runs pipe's own work on a plugin's behalf, of which nothing is reported. */
export function unreported<Result>(work: () => Result): Result {
  const wasPaused = isPaused;
  isPaused = true;
  try {
    return work();
  } finally {
    isPaused = wasPaused;
  }
}

export function report(boundary: CallableFunction, describe: () => Access[]): void {
  if (!listener || isPaused) return;
  unreported(() => {
    for (const access of describe()) listener?.(access, boundary);
  });
}

/** What a call is about to do, or has done. `after` runs even while nothing is reported. */
export interface Hooks {
  before?(...args: unknown[]): Access[];
  after?(result: unknown, args: unknown[]): Access[];
}

/** Wraps a function or a class. A proxy keeps all that hangs on it, such as `realpath.native` and what `promisify` looks for. */
export function spy<Target extends object>(target: Target, { before, after }: Hooks): Target {
  function around<Result>(trap: CallableFunction, args: unknown[], call: () => Result): Result {
    if (before) report(trap, () => before(...args));
    const result = call();
    const accesses = after?.(result, args);
    if (accesses) report(trap, () => accesses);
    return result;
  }
  const original = target as unknown as CallableFunction;
  const apply = (_: Target, self: unknown, args: unknown[]): unknown =>
    around(apply, args, () => Reflect.apply(original, self, args));
  const construct = (_: Target, args: unknown[], subclass: CallableFunction): object =>
    around(construct, args, () =>
      Reflect.construct(original, args, subclass === proxy ? original : subclass),
    );
  const proxy: object = new Proxy(target, { apply, construct });
  return proxy as Target;
}

export function spyOn(holder: object, name: string, hooks: Hooks): void {
  const original = Reflect.get(holder, name);
  if (typeof original === 'function') Reflect.set(holder, name, spy(original, hooks));
}
