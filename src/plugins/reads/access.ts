// What code may reach for outside its process, and how a function is wrapped to tell of it first.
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

/** The frames below the call of `boundary` are those of the code that asked. */
export type Hear = (access: Access, boundary: CallableFunction) => void;
export type Call = (...words: unknown[]) => unknown;
export type Holder = Record<string, unknown>;

let listener: Hear | undefined;
let boundary: CallableFunction = tell;
let isHearing = false;

/** Runs pipe's own work on a plugin's behalf, of which nothing is heard. */
export function unheard<Result>(work: () => Result): Result {
  const before = isHearing;
  isHearing = true;
  try {
    return work();
  } finally {
    isHearing = before;
  }
}

export function tell(describe: () => Access[]): void {
  if (!listener || isHearing) return;
  unheard(() => {
    for (const access of describe()) listener?.(access, boundary);
  });
}

/** Marks where a call enters pipe. */
export function trap<Words extends unknown[], Result>(
  handle: (...words: Words) => Result,
): (...words: Words) => Result {
  return function entered(...words) {
    const outer = boundary;
    boundary = entered;
    try {
      return handle(...words);
    } finally {
      boundary = outer;
    }
  };
}

/** A proxy keeps all that hangs on the function, such as `realpath.native` and what `promisify` looks for. */
export function wrap(holder: object, name: string, around: (call: Call, words: unknown[]) => unknown): void {
  const original = (holder as Holder)[name];
  if (typeof original !== 'function') return;
  (holder as Holder)[name] = new Proxy(original, {
    apply: trap((target, self, words) => around((...given) => Reflect.apply(target, self, given), words)),
  });
}

export function before(holder: object, name: string, describe: (...words: unknown[]) => Access[]): void {
  wrap(holder, name, (call, words) => {
    tell(() => describe(...words));
    return call(...words);
  });
}

/** Gives the listener that there was. */
export function listen(hear: Hear | undefined): Hear | undefined {
  const outer = listener;
  listener = hear;
  return outer;
}
