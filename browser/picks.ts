// Which curves the reader has picked, hidden or isolated, and which one is pointed at.
// Legends, tables and charts name a curve by the same keys, such as `lr=0.1`.
import { useMemo } from 'preact/hooks';
import { setSettings, settingsNamed, toggleIn, useList } from './address.ts';
import { createStore } from './store.ts';

export const pointed = createStore<readonly string[] | undefined>(undefined);

/** The attributes with which an element lights up the curves that it stands for. */
export function pointingAt(key: string) {
  const [start, end] = [() => pointed.set([key]), () => pointed.set(undefined)];
  return { onPointerEnter: start, onPointerLeave: end, onFocusIn: start, onFocusOut: end };
}

export interface Picks {
  isPicked(keys: readonly string[]): boolean;
  isShown(keys: readonly string[]): boolean;
  /** Whether any of the keys in question is picked. */
  hasPicks: boolean;
  /** Whether any of them is picked, hidden or isolated. */
  isChanged: boolean;
  toggleShown(key: string): void;
  reset(): void;
}

export function togglePicked(key: string): void {
  toggleIn('pick', key);
}

/** Isolating the same key again brings the others back. */
export function isolate(key: string): void {
  const hide = settingsNamed('hide').filter((each) => each !== key);
  setSettings({ only: String(settingsNamed('only')) === key ? [] : [key], hide });
}

/** `keys` are those of one set of curves. What was picked or isolated among others does not change these. */
export function usePicks(keys: readonly string[]): Picks {
  const lists = [useList('pick'), useList('hide'), useList('only')];
  return useMemo(() => {
    const known = new Set(keys);
    const [picked, hidden, isolated] = lists.map((list) => new Set(list.filter((key) => known.has(key))));
    const others = (name: string): string[] => settingsNamed(name).filter((key) => !known.has(key));
    return {
      isPicked: (own) => own.some((key) => picked.has(key)),
      isShown: (own) =>
        isolated.size > 0 ? own.some((key) => isolated.has(key)) : !own.some((key) => hidden.has(key)),
      hasPicks: picked.size > 0,
      isChanged: picked.size + hidden.size + isolated.size > 0,
      toggleShown: (key) =>
        toggleIn(settingsNamed('only').some((each) => known.has(each)) ? 'only' : 'hide', key),
      reset: () => setSettings({ pick: others('pick'), hide: others('hide'), only: others('only') }),
    };
  }, [keys, ...lists]);
}
