// trainCommand unrolls into one step an epoch, as trainEpoch does, but the user's own program trains them.
import { resolve } from 'node:path';
import { unique } from '../../common/collections.ts';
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

const textsIn = (value: unknown): string[] => leavesOf(value).filter((leaf) => typeof leaf === 'string');

/** A file that only a change names is an input from that change's epoch on. */
function infer({ options }: Node, folder: string, isWritten: (path: string) => boolean): Inferred {
  const { settings, changes = [], logs = [] } = options;
  const outputs = logs.map((path) => ({ absolute: resolve(folder, path) }));
  function readBy(epoch: number): Inferred {
    const words = textsIn([settings, changes.filter(({ fromEpoch }) => fromEpoch <= epoch)]);
    return inferInvocation(options, { outputs, words, folder, isWritten });
  }
  const starts = changes.filter((change) => textsIn(change).length > 0).map(({ fromEpoch }) => fromEpoch);
  let inferred = readBy(1);
  for (const fromEpoch of unique(starts).sort((a, b) => a - b)) {
    const [known, later] = [inferred.paths, readBy(fromEpoch)];
    const added = later.paths.filter(({ relative }) => !known.some((each) => each.relative === relative));
    inferred = { ...later, paths: [...known, ...added.map((path) => ({ ...path, fromEpoch }))] };
  }
  return inferred;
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
