import { hashOf } from '../../common/identity.ts';
import type { Memos } from '../../common/memos.ts';
import { manifest } from '../../common/package.ts';
import { readCheckedJson, writeCheckedJson } from './records.ts';
import { pathIn, type Store } from './store.ts';

export interface StoredMemos extends Memos {
  /** Never rejects: a memo that is not saved is only worked out again. */
  save(): Promise<void>;
}

export function memosIn(store: Store): StoredMemos {
  const unsaved = new Map<string, unknown>();
  const pathOf = (key: unknown): string => pathIn(store, 'memos', `${hashOf([manifest.version, key])}.json`);
  return {
    read: (key) => readCheckedJson(pathOf(key)),
    write: (key, value) => void unsaved.set(pathOf(key), value),
    async save() {
      for (const [path, value] of unsaved) await writeCheckedJson(store, path, value).catch(() => undefined);
    },
  };
}
