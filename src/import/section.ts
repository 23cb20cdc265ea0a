// Another tool's config, read so that nothing is dropped in silence: a key that nobody asked for becomes a note.
import * as z from 'zod';
import { UserError } from '../common/errors.ts';
import { isPlainObject } from '../common/identity.ts';
import { check, sentenceOf } from '../common/schema.ts';

/** Something that the pipeline does not do as the config says. `at` is its place there, such as `model.heads[0].name`. */
export interface Note {
  at: string;
  says: string;
  /** The config needs something that pipe does not have. */
  isMissing?: boolean;
}

/** A node's or a component's options. Those that are undefined are not written. */
export type Options = Record<string, unknown>;

export interface Section {
  /** Null counts as missing. Throws a UserError if the value does not fit. */
  get<Value>(key: string, schema: z.ZodType<Value>): Value;
  has(key: string): boolean;
  isMap(key: string): boolean;
  keys(): string[];
  /** The map under a key. An empty one, if it is missing. */
  child(key: string): Section;
  children(key: string): Section[];
  /** Marks keys as read that need no counterpart in the pipeline. */
  skip(...keys: string[]): void;
  /** Says how the pipeline differs at this key. */
  note(key: string, says: string): void;
  /** The same, where the cause is that pipe lacks something. */
  lack(key: string, says: string): void;
  /** The same for the whole map, whose other keys are then not listed. */
  leaveOut(says: string): void;
  fail(key: string, problem: string): never;
  /** Of this map and all below it, once they have been read. */
  notes(): Note[];
}

const map = z.record(z.string(), z.unknown());

export function sectionOf(values: Record<string, unknown>, path = ''): Section {
  const placeOf = (key: string): string => (path ? `${path}.${key}` : key);
  const has = (key: string): boolean => values[key] !== undefined && values[key] !== null;
  const unread = new Set(Object.keys(values).filter(has));
  const below = new Map<string, Section>();
  const written: Note[] = [];

  function fail(key: string, problem: string): never {
    throw new UserError(`At ${placeOf(key)}: ${problem}`);
  }

  function get<Value>(key: string, schema: z.ZodType<Value>): Value {
    unread.delete(key);
    const checked = check(schema, values[key] ?? undefined);
    return checked.complaints
      ? fail(key, sentenceOf({ ...checked.complaints[0], path: [key] }))
      : checked.value;
  }

  function open(key: string, inner: Record<string, unknown>): Section {
    const section = below.get(key) ?? sectionOf(inner, placeOf(key));
    below.set(key, section);
    return section;
  }

  return {
    get,
    has,
    fail,
    isMap: (key) => isPlainObject(values[key]),
    keys: () => Object.keys(values).filter(has),
    child: (key) => open(key, get(key, map.default({}))),
    children: (key) => get(key, z.array(map).default([])).map((inner, at) => open(`${key}[${at}]`, inner)),
    skip(...keys) {
      for (const key of keys) unread.delete(key);
    },
    note(key, says) {
      unread.delete(key);
      written.push({ at: placeOf(key), says });
    },
    lack(key, says) {
      unread.delete(key);
      written.push({ at: placeOf(key), says, isMissing: true });
    },
    leaveOut(says) {
      unread.clear();
      written.push({ at: path, says, isMissing: true });
    },
    notes: () => [
      ...written,
      ...[...unread].map((key) => ({
        at: placeOf(key),
        says: 'Left out: it has no counterpart in the pipeline.',
      })),
      ...[...below.values()].flatMap((section) => section.notes()),
    ],
  };
}

export const flag = z.boolean().default(false);

export const nameOf = (section: Section): string => section.get('name', z.string());

/** Drops the rounding error of a division, so that 0.01 / 0.1 is 0.1. */
export const tidy = (value: number): number => Number(value.toPrecision(12));

/** The value, or undefined if it is pipe's default and so need not be written. */
export function unless<Value>(usual: Value, value: Value): Value | undefined {
  return JSON.stringify(value) === JSON.stringify(usual) ? undefined : value;
}
