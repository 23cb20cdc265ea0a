// How values and bytes get their names. Every key and digest in the store comes from here.
import { hash } from 'node:crypto';

/** `sha256:` and 64 hexadecimal digits. */
export type Digest = string;

export const DIGEST = /^sha256:[0-9a-f]{64}$/;

export function digestOf(content: Uint8Array | string): Digest {
  return `sha256:${hash('sha256', content)}`;
}

export function hexOf(digest: Digest): string {
  return digest.slice('sha256:'.length);
}

/**
 * One text for each value, and another for every other value. The order of a map's keys does not count,
 * nor does an entry that is undefined, so an optional setting can be added without changing old keys.
 */
export function canonical(value: unknown): string {
  if (typeof value === 'string') return JSON.stringify(value);
  if (typeof value === 'number' || typeof value === 'boolean') return String(value);
  if (value === null || value === undefined) return 'null';
  if (Array.isArray(value)) return `[${value.map(canonical).join(',')}]`;
  if (!isPlainObject(value)) throw new TypeError(`Only plain data has an identity, not ${String(value)}`);
  const names = Object.keys(value).filter((name) => value[name] !== undefined);
  const entries = names.sort().map((name) => `${JSON.stringify(name)}:${canonical(value[name])}`);
  return `{${entries.join(',')}}`;
}

/** The value with its maps in the order of its identity, so that code which goes by their order cannot tell two spellings apart. */
export function inKeyOrder<Value>(value: Value): Value {
  if (Array.isArray(value)) return value.map(inKeyOrder) as Value;
  if (!isPlainObject(value)) return value;
  const names = Object.keys(value).sort();
  return Object.fromEntries(names.map((name) => [name, inKeyOrder(value[name])])) as Value;
}

export function isPlainData(value: unknown): boolean {
  if (Array.isArray(value) || isPlainObject(value)) return Object.values(value).every(isPlainData);
  return value === null || ['undefined', 'string', 'number', 'boolean'].includes(typeof value);
}

export function hashOf(value: unknown): string {
  return hexOf(digestOf(canonical(value)));
}

export function sameValue(a: unknown, b: unknown): boolean {
  return canonical(a) === canonical(b);
}

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== 'object' || value === null) return false;
  const prototype = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}
