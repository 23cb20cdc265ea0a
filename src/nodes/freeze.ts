import * as z from 'zod';
import { UserError } from '../common/errors.ts';
import { nodeLink } from '../common/links.ts';
import type { Definition } from '../models/definition.ts';
import { networkOf } from '../models/network.ts';
import { presets, resolveRules, ruleSchema } from '../training/freezing.ts';
import { defineNode } from './define.ts';
import { possibleDefinitions } from './shared/upstream.ts';

const options = z
  .strictObject({
    model: nodeLink('model').describe('The model whose weights the rules name.'),
    preset: presets.schema.optional().describe('Ready-made rules. They come before `rules`.'),
    rules: z
      .array(ruleSchema)
      .optional()
      .describe('Each `{freeze or unfreeze: PATTERNS, fromEpoch=1, lrScale=1}`. Later rules win.'),
    liveStatistics: z.boolean().default(false).describe('Lets a frozen batchNorm go on following the data.'),
    evalMode: z
      .boolean()
      .optional()
      .describe(
        'Runs the frozen blocks in evaluation mode, with no dropout, so that their outputs can be computed once. Default: false.',
      ),
  })
  .refine(
    ({ evalMode, liveStatistics }) => !(evalMode && liveStatistics),
    'A layer in evaluation mode does not follow the data. Remove `evalMode` or `liveStatistics`.',
  )
  .refine(({ preset, rules }) => preset || rules, 'This node needs `rules`, or a `preset`.');

export type FreezeOptions = z.output<typeof options>;

function checkRules(given: FreezeOptions, definition: Definition): void {
  const { weights } = networkOf(definition);
  resolveRules(given, weights);
  if (given.liveStatistics && weights.every(({ role }) => role !== 'statistic'))
    throw new UserError('The model has no batchNorm. Remove this.', ['liveStatistics']);
}

// The step stores nothing. Each epoch keys on the weights that these rules leave trainable in it, and not on the rules.
export const freeze = defineNode<FreezeOptions, unknown>({
  type: 'freeze',
  description: 'Says which weights train in which epoch. A trainEpoch node names it under `freeze`.',
  offers: 'freeze',
  runsIn: 'engine',
  isLight: true,
  options,

  async outline(node, plan) {
    const definitions = (await possibleDefinitions(plan, node.options.model.id)) ?? [];
    // Rules that fit some of a sweep's models are right if one of those wins, and are checked again then.
    const checks = definitions.map(async (each) => checkRules(node.options, each));
    if (checks.length > 0) await Promise.any(checks).catch(() => checks[0]);
    return { metrics: {}, outputs: [] };
  },

  plan: ({ options: { model: _, evalMode, ...rules } }, planner) =>
    planner.step({ action: () => ({ options: { ...rules, evalMode: evalMode || undefined } }) }),

  run: async () => ({}),
});
