// What a node asks a cluster for. None of it is in any key.
import * as z from 'zod';
import { complain, count, countFromZero } from '../common/schema.ts';
import type { Settings } from './running-step.ts';

const MEGABYTES: Record<string, number> = { m: 1, g: 2 ** 10, t: 2 ** 20 };
const MINUTES: Record<string, number> = { s: 1 / 60, m: 1, min: 1, h: 60, d: 1440 };

/** `16G` is 16 GiB, as it is for Slurm. */
function megabytesOf(text: string): number {
  const [, amount, unit = ''] = /^(\d+(?:\.\d+)?) ?([mgt])(?:i?b)?$/i.exec(text) ?? [];
  return Math.ceil(Number(amount) * MEGABYTES[unit.toLowerCase()]);
}

function minutesOf(text: string): number {
  const [, days = 0, hours, minutes, seconds] = /^(?:(\d+)-)?(\d+):(\d\d):(\d\d)$/.exec(text) ?? [];
  if (hours) return Math.ceil(+days * MINUTES.d + +hours * MINUTES.h + +minutes + +seconds / 60);
  const [, amount, unit = ''] = /^(\d+(?:\.\d+)?) ?(s|m|min|h|d)$/i.exec(text) ?? [];
  return Math.ceil(Number(amount) * MINUTES[unit.toLowerCase()]);
}

/** A bare number is refused, since tools disagree on its unit. */
function amount(parse: (text: string) => number, advice: string): z.ZodType<number> {
  return z.union([z.string(), z.number()]).transform((given, context) => {
    const value = parse(String(given));
    return value > 0 ? value : complain(context, advice);
  });
}

export const resourcesSchema = z
  .strictObject({
    cpus: count.describe("For each replica. Default: a model step's threads, and otherwise 1."),
    gpus: countFromZero.describe('For each replica.'),
    memory: amount(megabytesOf, 'must be a size with a unit, such as 500M or 16G.').describe(
      'For each replica, such as `16G`.',
    ),
    time: amount(minutesOf, 'must be a time such as 30m, 4h, 2d or 1-12:00:00.').describe(
      'Of one job, such as `4h`. Training that needs longer saves, and goes on in the next.',
    ),
    partition: z.string().min(1),
  })
  .partial()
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
