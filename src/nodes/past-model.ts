// Stands for a model of a past run, under `pipe eval`. No pipeline can name this type.
import * as z from 'zod';
import { mapValues } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { listed } from '../common/format.ts';
import { isPlainObject } from '../common/identity.ts';
import { decodeJson } from '../common/text.ts';
import { isDone, type NodeType, type Plan, type Step } from '../engine/node-type.ts';
import type { RecordedModel } from '../engine/recorded.ts';
import { type Definition, decodeDefinition, encodeDefinition } from '../models/definition.ts';

async function definitionBytes(plan: Plan, step: Step): Promise<Uint8Array | undefined> {
  return step.record?.outputs.definition && plan.read({ step, output: 'definition' });
}

/** The components whose version differs between two readings of one definition. */
function changedComponents(before: unknown, now: unknown): string[] {
  if (Array.isArray(before) && Array.isArray(now))
    return before.flatMap((item, at) => changedComponents(item, now[at]));
  if (!isPlainObject(before) || !isPlainObject(now)) return [];
  const hasChanged = typeof now.type === 'string' && 'version' in now && now.version !== before.version;
  const inner = Object.keys(now).flatMap((name) => changedComponents(before[name], now[name]));
  return hasChanged ? [String(now.type), ...inner] : inner;
}

function decodedFor(run: string, bytes: Uint8Array): Definition {
  try {
    return decodeDefinition(bytes, `What the run ${run} stored`);
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    throw new UserError(`${error.message} If a plugin defines it, list that under \`plugins\`.`);
  }
}

/**
 * A model computes with today's code, and its consumers key on its definition.
 * So the definition must have today's versions, or an edited plugin would be served its earlier scores.
 */
async function withTodaysCode(
  plan: Plan,
  step: Step,
  { run }: RecordedModel,
): Promise<Record<string, string>> {
  const bytes = await definitionBytes(plan, step);
  if (!bytes) return {};
  const definition = decodedFor(run, bytes);
  const changed = [...new Set(changedComponents(decodeJson(bytes, 'A stored definition'), definition))];
  if (changed.length === 0) return {};
  plan.warn(
    `The code of ${listed(changed)} has changed since the run ${run}. Its weights are scored with the code as it is now.`,
  );
  return { definition: encodeDefinition(definition) };
}

export const pastModel: NodeType = {
  type: 'pastModel',
  version: 1,
  description: 'A model of a past run.',
  options: z.strictObject({}),
  offers: 'model',
  runsIn: 'engine',
  isLight: true,
  epochs: () => undefined,

  async outline(node, plan) {
    const step = (await plan.steps(node.id)).findLast(isDone);
    if (!step) return undefined;
    const { outputs, metrics } = step.record;
    const bytes = await definitionBytes(plan, step);
    return {
      facts: bytes && decodeDefinition(bytes),
      metrics: mapValues(metrics, () => undefined),
      outputs: Object.keys(outputs),
    };
  },

  async plan(node, planner) {
    const model = node.recorded as RecordedModel;
    for (const each of model.steps)
      await planner.recall(each, (step) => withTodaysCode(planner, step, model));
    const { end } = model;
    if (end)
      await planner.step({
        epoch: end.epoch,
        needs: [{ ...end, node, seconds: 0 }],
        action: () => undefined,
      });
  },

  run: () => Promise.reject(new Error('A model of a past run has no step to run.')),
};
