// What a run takes from its remote: a record that the store lacks, and a blob only once something needs it.
import type { Context } from '../context.ts';
import { blobState, type LostBlob } from '../store/blobs.ts';
import { type Output, type StepRecord, writeRecord } from '../store/records.ts';
import { blobsOf, listingUnlessLost } from '../store/trees.ts';

export async function fetchRecord(context: Context, key: string): Promise<StepRecord | undefined> {
  const record = await context.remote?.record(key);
  if (!record || context.mode === 'status') return record;
  await context.locks();
  return writeRecord(context.store, key, record, false);
}

/** The name of the output that a lost blob is part of, and that output. */
export function outputWith(
  { store }: Context,
  { outputs }: StepRecord,
  loss: LostBlob,
): [string, Output] | [] {
  return Object.entries(outputs).find(([, output]) => blobsOf(store, output).includes(loss.digest)) ?? [];
}

/** True if the blob is in the store now. The rest of its folder or file comes with it. */
export async function fetchLost(context: Context, record: StepRecord, loss: LostBlob): Promise<boolean> {
  const [, output] = context.remote ? outputWith(context, record, loss) : [];
  if (!output) return false;
  await context.locks();
  await context.remote?.download(output);
  if (output.folder && !listingUnlessLost(context.store, output.digest)) return false;
  return (await blobState(context.store, loss.digest, true)) === 'sound';
}
