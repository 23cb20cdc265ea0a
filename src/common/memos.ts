// Small results that planning would otherwise need a heavy library for. A memo's key holds all that it depends on,
// so any store's memos serve any pipeline, and without one the result is only worked out again.

export interface Memos {
  read(key: unknown): unknown;
  /** `value` is plain JSON. */
  write(key: unknown, value: unknown): void;
}

let inUse: Memos | undefined;

export function useMemos(memos: Memos): void {
  inUse = memos;
}

export function readMemo<Value>(key: unknown): Value | undefined {
  return inUse?.read(key) as Value | undefined;
}

export function writeMemo<Value>(key: unknown, value: Value): Value {
  inUse?.write(key, value);
  return value;
}
