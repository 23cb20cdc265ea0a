// Keeps a folder of checkpoints under plain names. Its manifest lists the files that pipe wrote, and only those are ever pruned.
import { basename, join } from 'node:path';
import { type Digest, isPlainObject } from '../../common/identity.ts';
import type { Restorer } from '../../engine/node-type.ts';
import type { Output } from '../../engine/store/records.ts';
import { readIfPresent } from '../../engine/store/store.ts';

const MANIFEST = 'manifest.json';

export interface Kept {
  /** `best`, `last` or `epoch-3`. */
  name: string;
  epoch: number;
  metrics: Record<string, number>;
}

/** `outputs` has the weights of each kept epoch as `epoch-N`, and their `definition`. A trainer's state is one folder. */
function filesOf(kept: readonly Kept[], outputs: Record<string, Output>): [name: string, Output][] {
  if (!outputs.definition) return kept.map(({ name, epoch }) => [name, outputs[`epoch-${epoch}`]]);
  return kept.flatMap(({ name, epoch }): [string, Output][] => [
    [`${name}.safetensors`, outputs[`epoch-${epoch}`]],
    [`${name}.json`, outputs.definition],
  ]);
}

export function manifestText(kept: Kept[], outputs: Record<string, Output>): string {
  const files = Object.fromEntries(filesOf(kept, outputs).map(([name, { digest }]) => [name, digest]));
  return `${JSON.stringify({ checkpoints: kept, files }, null, 2)}\n`;
}

/** Nothing from a manifest that cannot be read, or from an entry that leads out of the folder. */
function writtenBefore(folder: string): [name: string, digest: Digest][] {
  try {
    const { files } = JSON.parse(readIfPresent(join(folder, MANIFEST)) ?? '{}');
    return Object.entries(isPlainObject(files) ? files : {}).flatMap(([name, digest]) =>
      basename(name) === name ? [[name, String(digest)]] : [],
    );
  } catch {
    return [];
  }
}

export async function updateFolder(
  folder: string,
  kept: readonly Kept[],
  outputs: Record<string, Output>,
  restorer: Restorer,
): Promise<void> {
  const files = new Map(filesOf(kept, outputs));
  // In this order, a crash leaves no file of pipe's that the manifest on disk does not list.
  for (const [name, digest] of writtenBefore(folder))
    if (!files.has(name)) await restorer.withdraw(digest, join(folder, name));
  await restorer.place(outputs.manifest, join(folder, MANIFEST));
  for (const [name, output] of files) await restorer.place(output, join(folder, name));
}
