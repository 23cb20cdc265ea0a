// trainCommand unrolls into one step an epoch, as trainEpoch does, but the user's own program trains them.
import { resolve } from 'node:path';
import { findLinks } from '../../common/links.ts';
import type { Action, Inferred, PipelineNode, Planner, Step } from '../../engine/node-type.ts';
import { note } from '../../engine/reasons.ts';
import { checkInvocation, inferInvocation, invocationAction } from '../command/invocation.ts';
import { defineNode } from '../define.ts';
import { checkStopping, unrollEpochs } from '../shared/unroll.ts';
import { modelInputs } from '../shared/upstream.ts';
import { inForce, leavesOf, type TrainerOptions, trainerOptions } from './options.ts';
import type { TrainerKey } from './protocol.ts';
import { runEpoch, type TrainerDetails } from './run.ts';

type Node = PipelineNode<TrainerOptions>;

function infer({ options }: Node, folder: string, isWritten: (path: string) => boolean): Inferred {
  const { settings, changes, logs = [] } = options;
  return inferInvocation(options, {
    outputs: logs.map((path) => ({ absolute: resolve(folder, path) })),
    words: leavesOf([settings, changes]).filter((leaf) => typeof leaf === 'string'),
    folder,
    isWritten,
  });
}

async function unroll(node: Node, planner: Planner<TrainerKey, TrainerDetails>): Promise<void> {
  const { options, seed } = node;
  const links = findLinks([options.run, options.env], 'node').map(({ link }) => link);
  const needs = await Promise.all(links.map((link) => planner.result(link)));

  function actionFor(epoch: number, previous?: Step): Action<TrainerKey, TrainerDetails> {
    const action = invocationAction(node, (link) => needs[links.indexOf(link)], planner);
    return {
      ...action,
      options: { ...action.options, epoch, seed, ...inForce(options, epoch) },
      details: { folder: planner.pipeline.folder, timeLimit: options.timeLimit },
      inputs: { ...action.inputs, ...(previous && modelInputs(previous)) },
      continues: previous,
      explain(change) {
        if (change.name === 'freeze') return [note('other freezing rules hold in this epoch')];
        return change.name === 'settings' ? undefined : action.explain(change);
      },
    };
  }

  return unrollEpochs(node, planner, {
    needs,
    next: (epoch, previous) =>
      epoch > options.epochs ? undefined : { action: () => actionFor(epoch, previous) },
  });
}

export const trainCommand = defineNode<TrainerOptions, TrainerKey, TrainerDetails>({
  type: 'trainCommand',
  description:
    'Has a program of yours train, one cached step an epoch. Reports the metrics that the program gives for each.',
  offers: 'state',
  runsIn: 'program',
  seeded: true,
  templates: ['run', 'env'],
  options: trainerOptions,
  epochs: (options) => options.epochs,
  infer,
  outline: async () => ({ outputs: ['state'] }),
  async check(node, plan) {
    await checkInvocation(node, plan);
    await checkStopping(node, plan);
  },
  plan: unroll,
  run: runEpoch,
});
