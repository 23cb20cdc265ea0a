// The outputs that reports read: an epoch's curve, pictures and texts. One that `pipe gc` removed is left out.
import * as z from 'zod';
import { chunks, mean, range, sum } from '../common/collections.ts';
import { suppress } from '../common/errors.ts';
import type { Digest } from '../common/identity.ts';
import { readBlob, unlessLost } from '../engine/store/blobs.ts';
import type { Store } from '../engine/store/store.ts';
import { decodeSafetensors } from '../tensors/safetensors.ts';
import type { StepResult } from './records/results.ts';

export type CurvePoint = {
  /** Updates since the stage's start. */
  update: number;
  /** 2.5 is halfway through the third epoch. */
  epoch: number;
  loss: number;
  gradNorm: number;
  lr: number;
};

export interface Picture {
  name: string;
  kind: 'png' | 'svg';
  digest: Digest;
  size: number;
}

export function bytesIfKept(store: Store, digest: Digest): Buffer | undefined {
  return unlessLost(() => Buffer.from(readBlob(store, digest)));
}

export function curveOf(store: Store, { outputs, rates, metrics, epoch = 1 }: StepResult): CurvePoint[] {
  const bytes = rates && outputs.curve && bytesIfKept(store, outputs.curve.digest);
  if (!bytes) return [];
  const { loss, size, norm, updates } = decodeSafetensors(bytes).tensors;
  // In a very long epoch, an entry stands for several updates.
  const [count, stride] = updates ? [sum(updates.values), updates.values[0]] : [loss.shape[0], 1];
  return chunks(range(loss.shape[0]), rates.every).map((stretch, index) => {
    const done = Math.min(count, (stretch[stretch.length - 1] + 1) * stride);
    const [losses, sizes, norms] = [loss, size, norm].map(({ values }) => stretch.map((at) => values[at]));
    return {
      update: metrics.updates - count + done,
      epoch: epoch - 1 + done / count,
      loss: sum(losses) / sum(sizes),
      gradNorm: mean(norms),
      lr: rates.values[index],
    };
  });
}

export function picturesOf({ outputs }: StepResult): Picture[] {
  return Object.entries(outputs).flatMap(([name, { digest, size, extension, folder }]) => {
    // A command's output is named by its path.
    const kind = /\.(png|svg)$/.exec((extension ?? name).toLowerCase())?.[1] as Picture['kind'] | undefined;
    return kind && !folder ? [{ name, kind, digest, size }] : [];
  });
}

/** The outputs that may be lists of texts: that of the metric `texts`, and a plugin's `textList`. */
export function textOutputsOf({ outputs }: StepResult): string[] {
  return Object.keys(outputs).filter((name) => outputs[name].extension === '.jsonl');
}

const writtenText = z.object({
  sample: z.int(),
  prompt: z.string().optional(),
  written: z.string(),
  wanted: z.string().optional(),
});

/** The first lines of such an output. Lines of any other form are left out. */
export function textsIn(store: Store, digest: Digest, most: number): z.output<typeof writtenText>[] {
  const lines =
    bytesIfKept(store, digest)
      ?.toString('utf8', 0, 2 ** 22)
      .split('\n', most) ?? [];
  return lines.flatMap((line) => suppress(() => writtenText.parse(JSON.parse(line))) ?? []);
}
