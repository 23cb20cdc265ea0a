// A series whose losses are written in the pipeline, so that a search takes no training.
import * as z from 'zod';
import { oneOrMany } from '../../src/common/schema.ts';
import { defineNode } from '../../src/nodes/define.ts';
import { NODE_TYPES } from '../../src/nodes/index.ts';
import { checkStopping, stoppingOptions, unrollEpochs } from '../../src/nodes/shared/unroll.ts';
import { attempt } from './engine.ts';
import { createProject } from './project.ts';

/** Epoch N reports the Nth of `losses`, or the last, plus `offset` times the seed. A negative one diverges. */
const listed = defineNode({
  type: 'listed',
  offers: 'model',
  runsIn: 'engine',
  seeded: true,
  options: z.strictObject({
    ...stoppingOptions,
    epochs: z.int(),
    losses: oneOrMany(z.number()),
    offset: z.number().default(0),
  }),
  epochs: ({ epochs }) => epochs,
  outline: async () => ({ metrics: { loss: 'min' }, outputs: ['weights', 'definition'], facts: {} }),
  check: checkStopping,
  plan({ options: { epochs, losses, offset }, ...node }, planner) {
    function next(epoch, previous) {
      const loss = (losses[epoch - 1] ?? losses.at(-1)) + offset * node.seed;
      const options = { loss, epoch, losses, seed: node.seed };
      return epoch > epochs
        ? undefined
        : { updates: epoch, action: () => ({ options, continues: previous }) };
    }
    return unrollEpochs(planner.node(node.id), planner, { needs: [], next });
  },
  run: async ({ options, write }) => ({
    metrics: { loss: options.loss < 0 ? Number.NaN : options.loss },
    outputs: await write({ 'weights.txt': JSON.stringify(options), 'definition.json': '{}' }),
  }),
});

/** The node `train` is such a series. */
export function study(train, { nodes, types, files, ...sections } = {}) {
  const project = createProject({
    ...files,
    'pipeline.yaml': { nodes: { train: { type: 'listed', epochs: 9, ...train }, ...nodes }, ...sections },
  });
  return {
    ...project,
    attempt: (options) => attempt(project, { types: { ...NODE_TYPES, listed, ...types }, ...options }),
  };
}

/** By copy of `train`: how many of its epochs have a result. */
export function lengthsOf({ steps }) {
  const done = steps.filter(({ node, status }) => node === 'train' && ['ran', 'cached'].includes(status));
  return Object.fromEntries(done.map(({ id, epoch }) => [/\[(.*)\]/.exec(id)?.[1], epoch]));
}

export const PICK = { type: 'select', model: 'train', metric: 'train.loss' };
