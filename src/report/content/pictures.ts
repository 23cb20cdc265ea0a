// The pictures of each node's last step, and of the best epoch.
import { bytesIfKept, picturesOf } from '../../runs/outputs.ts';
import { lastResult, type View } from '../../runs/view.ts';
import { bestEpochs } from './series.ts';

/** So that the file can still be mailed. */
const PICTURE_BYTES = 12_000_000;
const MEDIA_TYPES = { png: 'image/png', svg: 'image/svg+xml' };

export interface Pictures {
  /** `source` is a data: URL. */
  shown: { name: string; step: string; source: string }[];
  leftOut: number;
  mostBytes: number;
}

export function picturesIn(view: View): Pictures | undefined {
  const best = bestEpochs(view);
  const steps = view.nodes.flatMap((node) => {
    const [last, bests] = [lastResult(node), best.get(node.series ?? '') ?? []];
    return node.steps.filter((step) => step === last || bests.some(({ epoch }) => epoch === step.epoch));
  });
  let [room, leftOut] = [PICTURE_BYTES, 0];
  const shown = steps.flatMap((step) =>
    picturesOf(step).flatMap(({ name, kind, digest, size }) => {
      const bytes = size <= room ? bytesIfKept(view.store, digest) : undefined;
      if (bytes) room -= size;
      else leftOut++;
      return bytes
        ? { name, step: step.id, source: `data:${MEDIA_TYPES[kind]};base64,${bytes.toString('base64')}` }
        : [];
    }),
  );
  return shown.length + leftOut > 0 ? { shown, leftOut, mostBytes: PICTURE_BYTES } : undefined;
}
