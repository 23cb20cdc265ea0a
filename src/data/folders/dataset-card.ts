// The `configs` at the top of a Hugging Face data set's README.md, which say what files each split has.

import { readFileSync } from 'node:fs';
import { join, posix } from 'node:path';
import { parse } from 'yaml';
import * as z from 'zod';
import { suppress } from '../../common/errors.ts';
import { decodeText } from '../../common/text.ts';

const patterns = z.union([z.string().transform((one) => [one]), z.array(z.string())]);
const name = z.coerce.string();

const dataFiles = z.union([
  patterns.transform((paths): Record<string, string[]> => ({ train: paths })),
  z
    .array(z.object({ split: name, path: patterns }))
    .transform((splits) => Object.fromEntries(splits.map(({ split, path }) => [split, path]))),
  z.record(z.string(), patterns),
]);

const card = z.object({
  configs: z.array(
    z.object({
      config_name: name.default('default'),
      default: z.boolean().optional(),
      data_dir: z.string().default(''),
      data_files: dataFiles.optional(),
    }),
  ),
});

export interface CardConfig {
  name: string;
  isDefault: boolean;
  /** Where its files are, with a slash at its end, or empty. */
  folder: string;
  /** Patterns below the data set's own folder, by split. Without them, the names of the files tell. */
  splits?: [split: string, patterns: string[]][];
}

/** None if the folder has no such README. */
export function configsInCard(folder: string): CardConfig[] {
  const text = suppress(() => decodeText(readFileSync(join(folder, 'README.md')))) ?? '';
  const header = /^\s*---\n(.*?)\n---/s.exec(text)?.[1];
  const { data } = card.safeParse(header && suppress(() => parse(header, { logLevel: 'error' })));
  return (data?.configs ?? []).map(({ config_name, default: isDefault = false, data_dir, data_files }) => ({
    name: config_name,
    isDefault,
    folder: posix.join(data_dir, '.', '/').replace(/^\.\/$/, ''),
    splits:
      data_files &&
      Object.entries(data_files).map(([split, paths]) => [
        split,
        paths.map((path) => posix.join(data_dir, path)),
      ]),
  }));
}
