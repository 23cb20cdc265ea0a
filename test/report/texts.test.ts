import { expect, test } from 'vitest';
import { range } from '../../src/common/collections.ts';
import { textsOf } from '../../src/report/content/texts.ts';
import { createProject } from '../support/project.ts';
import { HOSTILE, record } from './support.ts';

test('the report shows a few texts from a few epochs, cut short', async () => {
  const prompts = [HOSTILE, 'o'.repeat(599), ...range(6).map((at) => `prompt${at}`)];
  const splits = { train: { inputs: 'prompts.txt', targets: 'answers.txt' } };
  const nodes = {
    data: { type: 'loadData', format: 'parallelText', splits },
    net: { type: 'buildModel', data: 'data', arch: { type: 'transformer', width: 4, heads: 1, layers: 1 } },
    train: { type: 'trainEpoch', model: 'net', data: 'data', epochs: 9, batchSize: 8 },
    valid: { type: 'validate', model: 'train', data: 'data', split: 'train', metrics: 'texts' },
  };
  const project = createProject({
    'prompts.txt': prompts.join('\n'),
    'answers.txt': 'yes\n'.repeat(8),
    'pipeline.yaml': { nodes },
  });
  const [{ samples }] = textsOf((await record(project)).view).groups;
  expect(samples).toHaveLength(6);
  expect(samples[0].map(({ label }) => label)).toEqual([
    'prompt',
    ...[1, 2, 3, 4, 6, 7, 8, 9].map((epoch) => `epoch ${epoch}`),
    'wanted',
  ]);
  expect(samples[0][0].text).toBe(HOSTILE);
  expect(samples[1][0].note).toBe('… and 99 more characters');
});
