// What pipe last wrote at each path outside the store. Without a note, whatever is at a path counts as the user's.
import { mkdirSync, writeFileSync } from 'node:fs';
import { relative } from 'node:path';
import { suppress } from '../../common/errors.ts';
import { type Digest, hashOf } from '../../common/identity.ts';
import { type Output, readCheckedJson, toCheckedJson } from './records.ts';
import { pathIn, type Store } from './store.ts';

export interface Written {
  digest: Digest;
  /** The digest is that of a folder's listing. */
  folder?: boolean;
  /** It is a view of results, such as a report, so the store need not have a copy of it. */
  isDisposable?: boolean;
}

export interface Note {
  written?: Written;
  /** Commands write there, although it is not among their outputs. */
  change?: {
    /** By command: what was there before it first did, and whether it is a trainer that may still be writing there. */
    commands: Record<string, { before?: Output; isLive?: boolean }>;
    /** What the last of them left. */
    after?: Digest;
  };
}

function notePath(store: Store, realPath: string): string {
  return pathIn(store, 'written', `${hashOf(relative(store.folder, realPath))}.json`);
}

export function readNote(store: Store, realPath: string): Note {
  return readCheckedJson<Note>(notePath(store, realPath)) ?? {};
}

export function writeNote(store: Store, realPath: string, note: Note): void {
  // A read-only store still serves hits. A missing note only makes pipe keep a file that it could have removed.
  suppress(() => {
    mkdirSync(pathIn(store, 'written'), { recursive: true });
    writeFileSync(notePath(store, realPath), toCheckedJson(note));
  });
}
