// Past runs of a small table classifier, made and evaluated inside the test's own process.
import { evaluatePast } from '../../src/api/evaluate.ts';
import { loadRecorded } from '../../src/api/rerun.ts';
import { runWith } from '../../src/api/run.ts';
import { openStore } from '../../src/engine/store/store.ts';
import { NODE_TYPES } from '../../src/nodes/index.ts';
import { loadPipeline } from '../../src/pipeline/load.ts';
import { loadPlugins } from '../../src/plugins/index.ts';
import { runCalled } from '../../src/runs/records/catalogue.ts';
import { gridOf } from '../../src/runs/tables.ts';
import { seeded } from '../support/data.ts';
import { createProject, reportOf } from '../support/project.ts';

for (const type of Object.values(NODE_TYPES)) type.runsIn = 'engine';

/** The weights lie far from 0, so a model is lost without its own normalisation. */
function fruit(kinds, each, seed) {
  const random = seeded(seed);
  const row = (kind) =>
    `${(100 + 10 * kind.length + 14 * random()).toFixed(2)},${random().toFixed(2)},${kind}\n`;
  return `weight,shine,kind\n${Array.from({ length: each }, () => kinds.map(row).join('')).join('')}`;
}

const table = (splits, more) => ({ type: 'loadData', format: 'csv', target: 'kind', splits, ...more });
export const DATA = table({ train: 'train.csv' }, { holdout: { valid: 0.25 } });
/** It lacks the first class, so its own numbers for the others are not the model's. */
export const FRESH = table({ test: 'new.csv' });
export const scoring = (model, more) => ({ type: 'validate', model, data: 'fresh', split: 'test', ...more });

export function training({ train, ...more } = {}, sections = {}) {
  const optimizer = { type: 'sgd', lr: '${lr}' };
  const nodes = {
    data: DATA,
    net: { type: 'buildModel', data: 'data', arch: { type: 'sequential', layers: ['dense'] } },
    train: { type: 'trainEpoch', model: 'net', data: 'data', epochs: 2, batchSize: 18, optimizer, ...train },
    valid: { type: 'validate', model: 'train', data: 'data' },
    best: { type: 'checkpoint', model: 'train', metric: 'valid.loss' },
    ...more,
  };
  return { params: { lr: 0.5 }, nodes, ...sections };
}

export function pastProject(files = {}, projectOptions = {}) {
  const project = createProject(
    {
      'train.csv': fruit(['fig', 'kiwi', 'melon'], 8, 1),
      'new.csv': fruit(['melon', 'kiwi'], 5, 2),
      'fruit.yaml': training(),
      'new.yaml': { nodes: { fresh: FRESH, test: scoring('train') } },
      ...files,
    },
    projectOptions,
  );
  const store = () => openStore(project.path('artifacts'));

  async function watched(start, flags) {
    const [notices, started] = [[], []];
    const listener = (event) => {
      if (event.kind === 'notice') notices.push(event.message);
      if (event.kind === 'started') started.push(event.step.id);
      flags.listener?.(event);
    };
    const result = await start({ runtime: 'reference', threads: 1, jobs: 1, ...flags, listener });
    const report = reportOf({ stdout: JSON.stringify(await result.report()) });
    const errors = report.steps.flatMap(({ error }) => error ?? []);
    return { ...report, result, notices, started, errors };
  }

  const run = ({ file = 'fruit.yaml', set, sweep, targets, ...flags } = {}) =>
    watched((all) => {
      const pipeline = loadPipeline(project.path(file), NODE_TYPES, { set, sweep, targets, loadPlugins });
      return runWith('run', pipeline, store(), all);
    }, flags);

  async function evaluate({ file = 'new.yaml', set, sweep, targets, ...flags } = {}) {
    const report = await watched(
      (all) => evaluatePast(project.path(file), store(), { set, sweep, targets }, all),
      flags,
    );
    const { heading = [], rows = [] } = report.metrics.length > 0 ? gridOf(report.result.measurements()) : {};
    /** Some columns of the table, a text for each row. */
    const columns = (...names) =>
      rows.map((row) =>
        names
          .map((name) => row[heading.indexOf(name)])
          .join(' ')
          .trim(),
      );
    const values = (metric = 'loss') =>
      report.metrics.filter((each) => each.metric === metric).map(({ value }) => value);
    return { ...report, heading, columns, values };
  }

  const rerun = (name, { set, sweep, targets, currentFiles, ...flags } = {}) =>
    watched((all) => {
      const pipeline = loadRecorded(store(), runCalled(name, store()), { set, sweep, targets, currentFiles });
      return runWith('run', pipeline, store(), all);
    }, flags);

  return { ...project, store, run, evaluate, rerun };
}

/** A plugin with the layer `scaled`. */
export const scaledBy = (factor, more = '') => `
import { defineLayer, tf } from 'pipe-ml';
${more}
export const scaled = defineLayer({
  type: 'scaled',
  create: () => ({ build: ({ shape }) => ({ shape, apply: (x) => tf.mul(x, ${factor}) }) }),
});
`;

export const WITH_PLUGIN = training(
  { net: { type: 'buildModel', data: 'data', arch: { type: 'sequential', layers: ['scaled', 'dense'] } } },
  { plugins: './layers.ts' },
);
