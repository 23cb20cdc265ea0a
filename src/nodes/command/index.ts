import { rmSync } from 'node:fs';
import { resolve } from 'node:path';
import * as z from 'zod';
import { UserError } from '../../common/errors.ts';
import { modelOrStateLink, type NodeLink, pathLink } from '../../common/links.ts';
import { count, oneOrMany } from '../../common/schema.ts';
import type { Action, PipelineNode, Plan, Step } from '../../engine/node-type.ts';
import type { RunningStep } from '../../engine/running-step.ts';
import type { Result } from '../../engine/store/records.ts';
import { scratchPath } from '../../engine/store/store.ts';
import { importPath } from '../../engine/store/trees.ts';
import { defineNode } from '../define.ts';
import { checkGathered } from '../shared/gather.ts';
import { checkEpochOptions } from '../shared/series.ts';
import { modelInputs } from '../shared/upstream.ts';
import { type Gathered, gatherOption, withGathered, writeGathered } from './gathered.ts';
import {
  checkInvocation,
  copyInputs,
  type Invocation,
  inferInvocation,
  invocationAction,
  invocationOptions,
  launchOf,
} from './invocation.ts';
import { readMetrics } from './metrics.ts';
import { runProcess } from './process.ts';

const options = z.strictObject({
  ...invocationOptions,
  outputs: oneOrMany(pathLink('write'), 0).optional().describe('The files and folders that it writes.'),
  gather: gatherOption,
  model: modelOrStateLink('perEpoch')
    .optional()
    .describe(
      "A model to evaluate, which it finds at `$PIPE_WEIGHTS` and `$PIPE_DEFINITION`, or a trainer's at `$PIPE_STATE`. Given a series, it runs on each epoch.",
    ),
  every: count.optional().describe('With `model`: runs on every so many epochs, and always on the last.'),
});

type Options = z.output<typeof options>;
type Node = PipelineNode<Options>;

interface Command extends Invocation, Gathered {
  outputs: string[];
}

/** By the input that the option `model` gives: the variable that has its path. */
const MODEL_VARIABLES = { weights: 'PIPE_WEIGHTS', definition: 'PIPE_DEFINITION', state: 'PIPE_STATE' };

async function checkModel(node: Node, plan: Plan): Promise<void> {
  const { model, every, outputs = [] } = node.options;
  if (!model && every)
    throw new UserError('`every` picks among the epochs of a `model`. Add one.', ['every']);
  if (!model) return;
  await checkEpochOptions({ ...node, options: { ...node.options, model } }, plan);
  if (!node.series || outputs.length === 0) return;
  // Of a past run's series, there may be just one epoch.
  if ((plan.node(node.series).recorded?.steps.length ?? Infinity) <= 1) return;
  throw new UserError(
    `This runs on each epoch of ${model.name}, and all would write the same \`outputs\`. Report only metrics, or name one epoch, such as \`model: ${model.name}@last\`.`,
    ['outputs'],
  );
}

function actionFor(node: Node, stepOf: (link: NodeLink) => Step, plan: Plan): Action<Command, string> {
  const { model, outputs = [] } = node.options;
  const action = invocationAction(node, stepOf, plan);
  return {
    ...action,
    options: { ...action.options, outputs: outputs.map(({ relative }) => relative).sort() },
    details: plan.pipeline.folder,
    inputs: { ...action.inputs, ...(model && modelInputs(stepOf(model))) },
    writes: Object.fromEntries(outputs.map(({ relative, absolute }) => [relative, absolute])),
    async restore(record, restorer) {
      for (const { relative, absolute } of outputs) await restorer.place(record.outputs[relative], absolute);
    },
  };
}

async function runCommand(step: RunningStep<Command, string>, scratch: string): Promise<Result> {
  const paths = await copyInputs(step.store, step.inputs, scratch);
  const launch = launchOf(step, step.details, paths);
  const metricsFile = `${scratch}.json`;
  Object.assign(launch.variables, writeGathered(step.options, paths, scratch), { PIPE_METRICS: metricsFile });
  for (const [input, variable] of Object.entries(MODEL_VARIABLES))
    if (paths[input]) launch.variables[variable] = paths[input];
  await runProcess(step, launch);
  const result: Result = { metrics: readMetrics(metricsFile), outputs: {} };
  for (const name of step.options.outputs) {
    const output = await importPath(step.store, resolve(step.details, name));
    const problem = `The command did not write ${name}. Write it, or take it out of \`outputs\`.`;
    if (!output) throw new UserError(problem, ['outputs']);
    result.outputs[name] = output;
  }
  return result;
}

export const command = defineNode<Options, Command, string>({
  type: 'command',
  description:
    'Runs a program. Reports the JSON object of numbers that it writes to the file `$PIPE_METRICS`.',
  offers: 'files',
  runsIn: 'engine',
  templates: ['run', 'env'],
  options,
  infer: ({ options: given }, folder, isWritten) =>
    inferInvocation(given, { outputs: given.outputs ?? [], folder, isWritten }),

  async check(node, plan) {
    await checkGathered(node, plan);
    await checkInvocation(node, plan);
    await checkModel(node, plan);
  },

  action: async (node, stepOf, plan) =>
    withGathered(actionFor(node, stepOf, plan), node.options.gather, plan),

  async run(step) {
    const scratch = scratchPath(step.store);
    try {
      return await runCommand(step, scratch);
    } finally {
      rmSync(scratch, { recursive: true, force: true });
    }
  },
});
