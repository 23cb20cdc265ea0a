// The view, kept after the # of the address, so that it can be sent to someone. A setting at its default is left out.
import { useMemo } from 'preact/hooks';
import { createStore } from './store.ts';

const read = (): URLSearchParams => new URLSearchParams(location.hash.slice(1));
const address = createStore(read());
addEventListener('hashchange', () => address.set(read()));

export function settingsNamed(name: string): string[] {
  return address.get().getAll(name);
}

/** A list is written as one entry for each item. */
export function setSettings(changes: Record<string, string | readonly string[] | undefined>): void {
  const settings = new URLSearchParams(address.get());
  for (const [name, value] of Object.entries(changes)) {
    settings.delete(name);
    for (const item of [value ?? []].flat()) settings.append(name, item);
  }
  address.set(settings);
  const hash = String(settings)
    .replaceAll('%2C', ',')
    .replaceAll(/(?<==[^&]*)%3D/g, '=');
  history.replaceState(null, '', hash ? `#${hash}` : location.pathname + location.search);
}

/** Anyone may have edited the address, so the value can be any text. */
export function useSetting(name: string, usual = ''): [string, (value: string) => void] {
  const value = address.use((settings) => settings.get(name)) ?? usual;
  return [value, (next) => setSettings({ [name]: next === usual ? undefined : next })];
}

export function useSwitch(name: string, usual = false): [boolean, () => void] {
  const [value, set] = useSetting(name, usual ? 'on' : 'off');
  return [value === 'on', () => set(value === 'on' ? 'off' : 'on')];
}

/** The same list for as long as its items are the same. */
export function useList(name: string): string[] {
  const json = address.use((settings) => JSON.stringify(settings.getAll(name)));
  return useMemo(() => JSON.parse(json), [json]);
}

/** The settings whose names start with `prefix`, by the rest of their names. */
export function useSettings(prefix: string): Map<string, string> {
  const json = address.use((settings) =>
    JSON.stringify([...settings].filter(([name]) => name.startsWith(prefix))),
  );
  return useMemo(() => {
    const entries: [string, string][] = JSON.parse(json);
    return new Map(entries.map(([name, value]) => [name.slice(prefix.length), value]));
  }, [json, prefix]);
}

/** Adds the item to the list of that name, or takes it out. */
export function toggleIn(name: string, item: string): void {
  const items = settingsNamed(name);
  setSettings({ [name]: items.includes(item) ? items.filter((each) => each !== item) : [...items, item] });
}
