// Small text and JSON files in a folder that the user named.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type * as z from 'zod';
import { UserError } from './errors.ts';
import { check, sentenceOf } from './schema.ts';
import { decodeJson, decodeText } from './text.ts';
import { statIfPresent } from './walk.ts';

export interface Folder {
  path: string;
  /** As the user spells it, for messages. */
  name: string;
}

/** Nothing if the folder has no such file. The same holds for `textIn` and `jsonIn`. */
export function bytesIn({ path }: Folder, file: string): Buffer | undefined {
  return statIfPresent(join(path, file))?.isFile() ? readFileSync(join(path, file)) : undefined;
}

export function textIn(folder: Folder, file: string): string | undefined {
  const bytes = bytesIn(folder, file);
  return bytes && decodeText(bytes);
}

export function checked<Value>(schema: z.ZodType<Value>, json: unknown, place: string): Value {
  const result = check(schema, json);
  if (!result.complaints) return result.value;
  throw new UserError(`In ${place}: ${sentenceOf(result.complaints[0])}`);
}

export function jsonIn<Value>(folder: Folder, file: string, schema: z.ZodType<Value>): Value | undefined {
  const [bytes, place] = [bytesIn(folder, file), `${file} of ${folder.name}`];
  return bytes && checked(schema, decodeJson(bytes, place), place);
}
