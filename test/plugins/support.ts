// Pipelines that use the node types of node-types.ts.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { CLUSTER_DATA, clusters } from '../support/data.ts';
import { createProject } from '../support/project.ts';

const TYPES = readFileSync(join(import.meta.dirname, 'node-types.ts'), 'utf8');
export const training = (model, data, more) => ({
  type: 'trainEpoch',
  model,
  data,
  epochs: 1,
  batchSize: 8,
  ...more,
});
export const BASE = {
  data: CLUSTER_DATA,
  net: { type: 'buildModel', data: 'data', arch: { type: 'mlp', hidden: [8] } },
  train: training('net', 'data'),
};
export const slices = (data, splits) => ({ type: 'slices', data, splits });
export const validate = (model, data) => ({ type: 'validate', model, data });

export function projectOf(nodes, files = clusters(), more = {}) {
  return createProject({
    ...files,
    'types.ts': TYPES,
    'pipeline.yaml': { plugins: 'types.ts', nodes, ...more },
  });
}
