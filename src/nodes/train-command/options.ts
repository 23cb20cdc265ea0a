import * as z from 'zod';
import { concealedIn } from '../../common/credentials.ts';
import { suggestion } from '../../common/format.ts';
import { isPlainObject } from '../../common/identity.ts';
import { LIMITS, limitText } from '../../common/limits.ts';
import { parseSeconds } from '../../common/quantities.ts';
import { complain, count, oneOrMany } from '../../common/schema.ts';
import { ruleSchema } from '../../training/freezing.ts';
import { invocationOptions } from '../command/invocation.ts';
import { type Problems, withRules } from '../shared/rules.ts';
import { stoppingOptions } from '../shared/unroll.ts';
import type { InForce } from './protocol.ts';

/** The numbers, texts and so on within a setting. */
export function leavesOf(value: unknown): unknown[] {
  return Array.isArray(value) || isPlainObject(value) ? Object.values(value).flatMap(leavesOf) : [value];
}

const setting = z
  .unknown()
  .refine(
    (value) => leavesOf(value).every((leaf) => typeof leaf !== 'number' || Number.isFinite(leaf)),
    'must be finite, since the trainer gets it as JSON.',
  )
  .refine(
    (value) => leavesOf(value).every((leaf) => typeof leaf !== 'string' || !concealedIn(leaf)),
    'is a credential, and settings are written to files. Pass it in `env`, or if it is none, rename it.',
  );

const settings = z.record(z.string(), setting);

const seconds = z.union([z.string(), z.number()]).transform((given, context) => {
  const value = parseSeconds(String(given) || '0');
  return value > 0 ? value : complain(context, 'must be a time such as 90s, 30m or 4h.');
});

const shape = z.strictObject({
  ...invocationOptions,
  epochs: count
    .max(LIMITS.steps, `must be at most ${limitText('steps')}, which is the limit on steps.`)
    .describe('How many epochs to train for. The trainer is not told.'),
  settings: settings.optional().describe('Values of any kind, which the trainer is given with each epoch.'),
  changes: z
    .array(
      z.strictObject({
        fromEpoch: count.describe('The first epoch in which they hold.'),
        settings: settings.describe('New values for some of the `settings`.'),
      }),
    )
    .optional()
    .describe('Changes of `settings` during training. Later entries win.'),
  freeze: z
    .array(ruleSchema)
    .optional()
    .describe('Each `{freeze or unfreeze: PATTERNS, fromEpoch=1}`. Later rules win.'),
  ...stoppingOptions,
  timeLimit: seconds
    .optional()
    .describe("An epoch fails if it takes longer than this, such as `30m`, with the trainer's start."),
  logs: oneOrMany(z.string().min(1))
    .optional()
    .describe(
      'The files and folders that the trainer writes for you. They are never inputs, and are not stored.',
    ),
});

export type TrainerOptions = z.output<typeof shape>;

function checkTogether(options: TrainerOptions, { atKey }: Problems): void {
  const known = Object.keys(options.settings ?? {});
  for (const [index, change] of (options.changes ?? []).entries()) {
    for (const name of Object.keys(change.settings).filter((each) => !known.includes(each))) {
      const advice = known.length > 0 ? suggestion(name, known) : 'Give its first value there.';
      atKey(['changes', index, 'settings', name], `There is no "${name}" under \`settings\`. ${advice}`);
    }
  }
  for (const [index, { lrScale }] of (options.freeze ?? []).entries()) {
    if (lrScale !== 1)
      atKey(['freeze', index, 'lrScale'], 'needs an optimizer of pipe. Give your trainer a setting for it.');
  }
}

export const trainerOptions = withRules(shape, checkTogether);

/** It says nothing of what comes later, so that an edit of that keeps this epoch. */
export function inForce(
  { settings: first, changes = [], freeze = [] }: TrainerOptions,
  epoch: number,
): InForce {
  const holds = ({ fromEpoch }: { fromEpoch: number }): boolean => fromEpoch <= epoch;
  return {
    settings: Object.assign({}, first, ...changes.filter(holds).map((change) => change.settings)),
    freeze: freeze
      .filter(holds)
      .flatMap((rule) =>
        (rule.freeze ?? rule.unfreeze ?? []).map((pattern) => ({ pattern, frozen: !!rule.freeze })),
      ),
  };
}
