// Recorded runs inside the test's own process, and a small pipeline that has one of everything that reports show.

import { runRecorded } from '../../src/api/recorded.ts';
import { openStore } from '../../src/engine/store/store.ts';
import { NODE_TYPES } from '../../src/nodes/index.ts';
import { loadPipeline } from '../../src/pipeline/load.ts';
import { readRun } from '../../src/runs/records/catalogue.ts';
import { viewOfRun } from '../../src/runs/view.ts';
import { CLUSTER_DATA, clusters } from '../support/data.ts';

for (const type of Object.values(NODE_TYPES)) type.runsIn = 'engine';

export const HOSTILE = '</script><img src=x onerror="window.hacked=1">&\'';

const SVG = `<svg xmlns="http://www.w3.org/2000/svg" width="120" height="60" onload="window.hacked=1">
<script>window.hacked = 1</script><image href="outside.png"/><circle cx="60" cy="30" r="25" fill="teal"/></svg>`;

export function studyFiles({ train = {}, nodes = {}, claims = [] } = {}) {
  const layers = [{ type: 'dense', name: 'body', units: 4 }, 'relu', { type: 'dense', name: 'head' }];
  const rules = [{ freeze: 'body.*' }, { unfreeze: 'body.*', fromEpoch: '${thawAt}' }];
  const pipeline = {
    params: { epochs: 4, lr: 0.05, thawAt: 3 },
    nodes: {
      data: CLUSTER_DATA,
      net: { type: 'buildModel', data: 'data', arch: { type: 'sequential', layers } },
      thaw: { type: 'freeze', model: 'net', rules },
      train: {
        ...{
          type: 'trainEpoch',
          model: 'net',
          data: 'data',
          freeze: 'thaw',
          epochs: '${epochs}',
          batchSize: 12,
        },
        ...{ optimizer: { type: 'sgd', lr: '${lr}' }, ...train },
      },
      valid: { type: 'validate', model: 'train', data: 'data' },
      best: { type: 'checkpoint', model: 'train', metric: 'valid.loss' },
      ...nodes,
    },
    claims,
  };
  return { ...clusters(), 'source.svg': SVG, 'pipeline.yaml': pipeline };
}

export const DRAW = {
  type: 'command',
  run: 'cp source.svg plot.svg',
  inputs: 'source.svg',
  outputs: 'plot.svg',
};

/** Runs pipeline.yaml. Gives the run, its notices, and its record as reports read it. */
export async function record(project, { set, sweep, targets, listener, ...options } = {}) {
  const store = openStore(project.path('artifacts'));
  const notices = [];
  const run = await runRecorded(
    loadPipeline(project.path('pipeline.yaml'), NODE_TYPES, { set, sweep, targets }),
    {
      ...{
        store,
        jobs: 1,
        settings: { runtime: 'reference', threads: 1, saveEvery: 300 },
        workers: {},
        ...options,
      },
      listener(event) {
        if (event.kind === 'notice') notices.push(event.message);
        listener?.(event);
      },
    },
  );
  const info = readRun(run.folder);
  const metricsOf = (id) => run.steps.find((step) => step.id === id).record.metrics;
  return { ...run, store, notices, info, metricsOf, view: info && viewOfRun(store, info) };
}
