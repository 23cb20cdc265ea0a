// A record from a remote is somebody else's text. It is used only if it is whole, well formed, and for the key asked for.
import * as z from 'zod';
import { suppress } from '../../common/errors.ts';
import { DIGEST, hashOf } from '../../common/identity.ts';
import { fromCheckedJson, type StepRecord } from '../store/records.ts';

const digest = z.string().regex(DIGEST);
const key = z.string().regex(/^[0-9a-f]{64}$/);

const recordSchema = z.object({
  outputs: z.record(
    z.string(),
    z.object({
      digest,
      size: z.int().min(0),
      // It becomes part of a file's name.
      extension: z
        .string()
        .regex(/^[^/\\\0]*$/)
        .optional(),
      executable: z.boolean().optional(),
      folder: z.boolean().optional(),
      inParts: z.boolean().optional(),
    }),
  ),
  metrics: z.record(
    z.string(),
    z.custom((value) => typeof value === 'number'),
  ),
  // The key vouches for the ingredients.
  ingredients: z.looseObject({}),
  provenance: z.object({
    step: z.string(),
    run: z.string(),
    pipe: z.string(),
    machine: z.string(),
    finishedAt: z.string(),
    seconds: z.number(),
  }),
  continues: key.optional(),
  diverged: z.string().optional(),
  kept: z.boolean().optional(),
});

/** Nothing if it cannot be used. */
export function parseRecord(text: string, wanted: string): StepRecord | undefined {
  const record = suppress(() => fromCheckedJson<StepRecord>(text));
  return recordSchema.safeParse(record).success && hashOf(record?.ingredients) === wanted
    ? record
    : undefined;
}
