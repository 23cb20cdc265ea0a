// A value that several components share. Each is drawn again only when the part that it reads changes.
import { useLayoutEffect, useReducer, useRef } from 'preact/hooks';

export interface Store<Value> {
  get(): Value;
  set(value: Value): void;
  /** A hook. */
  use<Part>(read: (value: Value) => Part): Part;
}

export function createStore<Value>(initial: Value): Store<Value> {
  let current = initial;
  const listeners = new Set<() => void>();
  return {
    get: () => current,
    set(value) {
      if (value === current) return;
      current = value;
      for (const listener of listeners) listener();
    },
    use(read) {
      const [, redraw] = useReducer<number, void>((count) => count + 1, 0);
      const shown = useRef({ read, part: read(current) });
      shown.current = { read, part: read(current) };
      useLayoutEffect(() => {
        const check = (): void => {
          if (shown.current.read(current) !== shown.current.part) redraw();
        };
        listeners.add(check);
        check();
        return () => listeners.delete(check);
      }, []);
      return shown.current.part;
    },
  };
}
