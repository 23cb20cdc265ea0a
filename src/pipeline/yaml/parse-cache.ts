// Parsing is much of the work when a large pipeline has nothing to do, so its tree is kept in the store.

import { relative } from 'node:path';
import { digestOf, hashOf } from '../../common/identity.ts';
import { manifest } from '../../common/package.ts';
import type { Source, Span } from '../../common/source.ts';
import { readCheckedJson, writeCheckedJson } from '../../engine/store/records.ts';
import { pathIn, type Store } from '../../engine/store/store.ts';
import { holdsCredential } from '../credentials.ts';
import { parseYaml } from './parse.ts';
import type { Scalar, Tree } from './tree.ts';

/** A shorter text is parsed about as fast as its tree is read. */
const SHORTEST = 10_000;

type Packed = [
  start: number,
  end: number,
  content: Scalar['value'] | { items: Packed[] } | { entries: PackedEntry[] },
];
type PackedEntry = [name: string, start: number, end: number, value: Packed];

interface Stored {
  /** Of the text, and of the version of pipe that parsed it. */
  digest: string;
  tree: Packed;
}

function pack(tree: Tree): Packed {
  const { start, end } = tree.span;
  if (tree.kind === 'scalar') return [start, end, tree.value];
  if (tree.kind === 'list') return [start, end, { items: tree.items.map(pack) }];
  const entries = [...tree.entries].map(
    ([name, { key, value }]): PackedEntry => [name, key.start, key.end, pack(value)],
  );
  return [start, end, { entries }];
}

function unpack([start, end, content]: Packed, source: Source): Tree {
  const span: Span = { source, start, end };
  if (typeof content !== 'object' || content === null || '$link' in content)
    return { kind: 'scalar', span, value: content };
  if ('items' in content)
    return { kind: 'list', span, items: content.items.map((item) => unpack(item, source)) };
  const entries = content.entries.map(
    ([name, from, to, value]) =>
      [name, { key: { source, start: from, end: to }, value: unpack(value, source) }] as const,
  );
  return { kind: 'map', span, entries: new Map(entries) };
}

export interface ParseCache {
  parse(source: Source, path: string, storeFolder: string): Tree | undefined;
  /** Never rejects: a tree that is not saved is only parsed again. */
  save(store: Store): Promise<void>;
}

export function createParseCache(): ParseCache {
  const unsaved = new Map<string, Stored>();
  return {
    parse(source, path, folder) {
      if (source.text.length < SHORTEST) return parseYaml(source);
      const place = pathIn({ folder }, 'parsed', `${hashOf(relative(folder, path))}.json`);
      const digest = digestOf(`${manifest.version}\n${source.text}`);
      const stored = readCheckedJson<Stored>(place);
      if (stored?.digest === digest) return unpack(stored.tree, source);
      const tree = parseYaml(source);
      if (tree && !holdsCredential(tree)) unsaved.set(place, { digest, tree: pack(tree) });
      return tree;
    },
    async save(store) {
      for (const [place, stored] of unsaved)
        await writeCheckedJson(store, place, stored).catch(() => undefined);
    },
  };
}
