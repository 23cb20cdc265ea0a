// What a job says as it goes, in a file that any `pipe run` can follow. No result travels this way: those are in the store.

import { appendFileSync, closeSync, fstatSync, openSync, readSync } from 'node:fs';
import { join } from 'node:path';
import { redactAll } from '../../../common/credentials.ts';
import { suppress } from '../../../common/errors.ts';
import type { Listener, RunEvent } from '../../events.ts';
import type { Step } from '../../node-type.ts';
import type { StepReport } from '../../running-step.ts';

const JOURNAL_FILE = 'journal.jsonl';
const PROGRESS_EVERY_MS = 1000;

export type StepEntry = { key: string } & (
  | { kind: 'started' }
  | StepReport
  | ({ kind: 'finished' } & Pick<Step, 'status' | 'failure' | 'resumedAt' | 'peakBytes'>)
);

export type Entry =
  | StepEntry
  | { kind: 'notice'; message: string }
  | { kind: 'ended'; isInterrupted: boolean; isOutOfTime: boolean; hasProgressed: boolean };

export function addEntry(folder: string, entry: Entry): void {
  // An entry that was cut short by a kill must not spoil the next.
  const line = `\n${JSON.stringify(entry)}\n`;
  // The job goes on if this fails, since its records still show what it did.
  suppress(() => appendFileSync(join(folder, JOURNAL_FILE), line));
}

function entryFor(event: RunEvent): Entry | undefined {
  if (event.kind === 'notice') return event;
  if (!('step' in event) || event.kind === 'waiting') return undefined;
  const { key, status, failure, resumedAt, peakBytes } = event.step;
  if (key === undefined) return undefined;
  // The job's folder is read by others, and an error may quote a credential.
  if (event.kind === 'finished')
    return { kind: 'finished', key, status, failure: redactAll(failure), resumedAt, peakBytes };
  const { step: _, ...rest } = event;
  return { ...rest, key };
}

export function journalWriter(folder: string): Listener {
  let toldAt = Number.NEGATIVE_INFINITY;
  return (event) => {
    if (event.kind === 'progress' && !event.progress.logged) {
      if (performance.now() - toldAt < PROGRESS_EVERY_MS) return;
      toldAt = performance.now();
    }
    const entry = entryFor(event);
    if (entry) addEntry(folder, entry);
  };
}

/** Opening it anew is what makes NFS show another machine's writes. */
function readFrom(path: string, position: number): Buffer {
  const file = suppress(() => openSync(path, 'r'), ['ENOENT']);
  if (file === undefined) return Buffer.alloc(0);
  try {
    const bytes = Buffer.alloc(Math.max(0, fstatSync(file).size - position));
    return bytes.subarray(0, readSync(file, bytes, { position }));
  } finally {
    closeSync(file);
  }
}

/** Each call gives the entries that are new. */
export function journalReader(folder: string): () => Entry[] {
  let position = 0;
  return () => {
    const bytes = readFrom(join(folder, JOURNAL_FILE), position);
    const end = bytes.lastIndexOf('\n') + 1;
    position += end;
    const lines = bytes.toString('utf8', 0, end).split('\n').filter(Boolean);
    return lines.flatMap((line) => suppress((): Entry => JSON.parse(line)) ?? []);
  };
}
