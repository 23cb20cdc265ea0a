// Weights files that pipe may not have written: their names, and the signs that PyTorch did.
import { filterEntries } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { listed } from '../common/wording.ts';
import type { Header } from '../compute/safetensors.ts';
import type { Layout } from './layout.ts';

/** PyTorch's batchNorm counts its batches, and by default never reads the count. */
const BATCH_COUNTER = '.num_batches_tracked';

/** What transformers, timm and pipe's own export write into the metadata of a file in PyTorch's layout. */
export const PYTORCH_MARK = { format: 'pt' };

export function layoutMarked({
  tensors,
  metadata,
}: {
  tensors: object;
  metadata: Header['metadata'];
}): Layout {
  const isMarked =
    metadata.format === PYTORCH_MARK.format ||
    Object.keys(tensors).some((name) => name.endsWith(BATCH_COUNTER));
  return isMarked ? 'pytorch' : 'pipe';
}

/** A file's tensors under the model's names. Of the starts in `rename` that fit a name, the longest is replaced. */
export function underOwnNames<Tensor>(
  tensors: Record<string, Tensor>,
  rename: Record<string, string> = {},
): Record<string, Tensor> {
  const entries = Object.entries(filterEntries(tensors, (_, name) => !name.endsWith(BATCH_COUNTER)));
  const starts = Object.keys(rename).sort((a, b) => b.length - a.length);
  const unused = starts.find((start) => !entries.some(([name]) => name.startsWith(start)));
  if (unused !== undefined) {
    const names = listed(entries.map(([name]) => name));
    throw new UserError(`No name in the file starts with "${unused}". The names are: ${names}.`, [
      'rename',
      unused,
    ]);
  }
  const renamed = new Map<string, Tensor>();
  for (const [old, tensor] of entries) {
    const start = starts.find((each) => old.startsWith(each));
    const name = start === undefined ? old : rename[start] + old.slice(start.length);
    if (renamed.has(name)) throw new UserError(`Two tensors would both be called ${name}.`, ['rename']);
    renamed.set(name, tensor);
  }
  return Object.fromEntries(renamed);
}
