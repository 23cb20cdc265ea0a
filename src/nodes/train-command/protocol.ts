// The messages between pipe and a user's trainer, which docs/trainer-protocol.md describes.
// They are files, since those reach every rank through any launcher, where a pipe or a socket does not.
import { readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { errorMessage, suppress, UserError } from '../../common/errors.ts';
import { inKeyOrder, isPlainObject } from '../../common/identity.ts';
import type { Invocation } from '../command/invocation.ts';
import { metricsIn, parseWithNotFinite } from '../command/metrics.ts';

export interface InForce {
  settings: Record<string, unknown>;
  /** Of the rules whose pattern matches a weight's name, the last one counts. */
  freeze: { pattern: string; frozen: boolean }[];
}

/** All that a trainer is told of an epoch, besides paths. */
interface Told extends InForce {
  epoch: number;
  seed: number;
}

export type TrainerKey = Invocation & Told;

export interface EpochRequest extends Told {
  /** The folder of the state to start from. Null in the first epoch. */
  from: string | null;
  /** An empty folder for the new state. */
  to: string;
  reply: string;
}

/** `number` counts from 1 in each process. */
export function writeRequest(folder: string, number: number, request: EpochRequest | { stop: true }): void {
  const path = join(folder, `request-${number}.json`);
  // A key does not hold the order in which settings were written, so the trainer must not see it.
  writeFileSync(`${path}.part`, `${JSON.stringify(inKeyOrder(request))}\n`);
  renameSync(`${path}.part`, path);
}

/** Gives the epoch's metrics, or nothing while there is no reply. */
export function readReply({ epoch, reply }: EpochRequest): Record<string, number> | undefined {
  const bytes = suppress(() => readFileSync(reply), ['ENOENT']);
  // A shell makes the file a moment before it writes to it.
  if (!bytes?.length) return undefined;
  const advice = `Write one such as {"epoch": ${epoch}, "metrics": {"loss": 0.5}} under another name, and then rename it.`;
  let json: unknown;
  try {
    json = parseWithNotFinite(bytes);
  } catch (error) {
    throw new UserError(`The trainer's reply is not JSON (${errorMessage(error)}). ${advice}`);
  }
  if (!isPlainObject(json) || json.epoch === undefined || !isPlainObject(json.metrics))
    throw new UserError(`The trainer's reply needs \`epoch\` and \`metrics\`. ${advice}`);
  if (json.epoch === epoch) return metricsIn(json.metrics);
  throw new UserError(
    `The trainer was asked for epoch ${epoch}, and replied for epoch ${JSON.stringify(json.epoch)}. It must train just the epoch of each request, and skip none.`,
  );
}
