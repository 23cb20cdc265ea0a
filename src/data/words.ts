// Texts as metrics compare them.
import type { Column } from './columns.ts';
import { type Split, sampleOf } from './splits.ts';

export function writtenWords(column: Column | undefined, ids: ArrayLike<number>): string[] {
  const names = column?.kind === 'text' ? column.vocabulary : column?.kind === 'classes' ? column.names : [];
  return Array.from(ids, (id) => names[id]);
}

export function wantedWords(_model: Column | undefined, split: Split, sample: number): string[] {
  const tokens = writtenWords(split.targets, sampleOf(split, 'targets', sample));
  return split.targets?.kind === 'text' ? tokens.slice(0, -1) : tokens;
}
