// What a node asks a cluster for. None of it is in any key.

import * as z from 'zod';
import { sum } from '../common/collections.ts';
import { parseBytes, parseSeconds } from '../common/quantities.ts';
import { complain, count, countFromZero } from '../common/schema.ts';
import type { Settings } from './running-step.ts';

function megabytesOf(text: string): number {
  return Math.ceil(parseBytes(text, true) / 2 ** 20);
}

/** Also in Slurm's own form, DAYS-HOURS:MINUTES:SECONDS. */
function minutesOf(text: string): number {
  const clock = /^(?:(\d+)-)?(\d+):(\d\d):(\d\d)$/.exec(text);
  const parts = clock ? [...'dhms'].map((unit, at) => `${clock[at + 1] ?? 0}${unit}`) : [text];
  return Math.ceil(sum(parts.map(parseSeconds)) / 60);
}

/** A bare number is refused, since tools disagree on its unit. */
function amount(parse: (text: string) => number, advice: string): z.ZodType<number> {
  return z.union([z.string(), z.number()]).transform((given, context) => {
    const value = Number.isNaN(Number(given)) ? parse(String(given)) : 0;
    return value > 0 ? value : complain(context, advice);
  });
}

export const resourcesSchema = z
  .strictObject({
    cpus: count
      .optional()
      .describe("The cores for each replica. Default: a model step's threads, and otherwise 1."),
    gpus: countFromZero.optional().describe('The GPUs for each replica.'),
    memory: amount(megabytesOf, 'must be a size with a unit, such as 500M or 16G.')
      .optional()
      .describe('The memory for each replica, such as `16G`.'),
    time: amount(minutesOf, 'must be a time such as 30m, 4h, 2d or 1-12:00:00.')
      .optional()
      .describe(
        'The time limit of one job, such as `4h`. Training that needs longer saves, and goes on in the next.',
      ),
    partition: z
      .string()
      .min(1)
      .optional()
      .describe("The Slurm partition to submit to. Default: the cluster's."),
  })
  .describe('What its jobs ask for under `--executor slurm`.');

/** `memory` is in MiB, and `time` in minutes. */
export type Resources = z.output<typeof resourcesSchema>;

interface Replicable {
  type: { replicas?(options: unknown): number };
  options: unknown;
}

export function replicasOf({ type, options }: Replicable): number {
  return type.replicas?.(options) ?? 1;
}

/** The settings of each process that works on one of this node's steps. */
export function settingsFor(node: Replicable, settings: Settings): Settings {
  if (!settings.sharesThreads) return settings;
  return { ...settings, threads: Math.max(1, Math.floor(settings.threads / replicasOf(node))) };
}
