// The weights in a folder as `save_pretrained` writes it. No pickle is read, and none of its code is run.
import { readdirSync } from 'node:fs';
import { basename, join } from 'node:path';
import * as z from 'zod';
import { unique } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { type Folder, jsonIn, textIn } from '../../common/folder.ts';
import { listed } from '../../common/format.ts';
import { statIfPresent } from '../../common/walk.ts';
import type { Deferred } from '../../tensors/arrays.ts';
import { openTensors } from '../../tensors/safetensors.ts';
import { INDEX_FILE, WHOLE_FILE } from '../checkpoints/shards.ts';

const PICKLE = /\.(bin|pt|pth|ckpt|pkl)$/i;

function checkNoAdapter(folder: Folder): void {
  if (textIn(folder, 'adapter_config.json') === undefined) return;
  throw new UserError(
    `${folder.name} is a PEFT adapter, and not a whole model. Merge it with PEFT's merge_and_unload, and save that.`,
  );
}

export function noConfig(folder: Folder): UserError {
  checkNoAdapter(folder);
  const found = listed(readdirSync(folder.path).sort()) || 'nothing';
  return new UserError(
    `${folder.name} has no config.json, so it is not a model that save_pretrained wrote. It holds: ${found}.`,
  );
}

const shardName = z.string().refine((name) => basename(name) === name, 'must be a file in the same folder.');
const indexSchema = z.object({ weight_map: z.record(z.string(), shardName) });

/** The names of the files that hold the weights: one, or the shards. */
export function weightFiles(folder: Folder): string[] {
  if (statIfPresent(join(folder.path, WHOLE_FILE))) return [WHOLE_FILE];
  const index = jsonIn(folder, INDEX_FILE, indexSchema);
  if (!index) {
    checkNoAdapter(folder);
    const pickles = readdirSync(folder.path).filter((name) => PICKLE.test(name));
    const why =
      pickles.length > 0 ? ` pipe does not read ${listed(pickles)}, since a pickle can run code.` : '';
    throw new UserError(
      `${folder.name} has no ${WHOLE_FILE}.${why} Load the model with transformers, and call save_pretrained, which writes one.`,
    );
  }
  const shards = unique(Object.values(index.weight_map)).sort();
  const missing = shards.filter((shard) => !statIfPresent(join(folder.path, shard)));
  if (missing.length === 0) return shards;
  throw new UserError(
    `${folder.name} lacks ${listed(missing)}, which its index lists. Copy the whole folder.`,
  );
}

export function tensorsIn({ path, name }: Folder, files: readonly string[]): Record<string, Deferred> {
  return Object.assign({}, ...files.map((file) => openTensors(join(path, file), `${file} of ${name}`)));
}
