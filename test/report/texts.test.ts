import { expect, test } from 'vitest';
import { range } from '../../src/common/collections.ts';
import { texts } from '../../src/report/html/texts.ts';
import { createProject } from '../support/project.ts';
import { HOSTILE, record } from './support.ts';

test('the report shows a few texts from a few epochs, cut short and as text', async () => {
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
  const { text } = texts((await record(project)).view);
  const cards = text.split('<dl').slice(1);
  expect(cards).toHaveLength(6);
  expect([...cards[0].matchAll(/<dt>(.*?)<\/dt>/g)].map(([, label]) => label)).toEqual([
    'prompt',
    ...[1, 2, 3, 4, 6, 7, 8, 9].map((epoch) => `epoch ${epoch}`),
    'wanted',
  ]);
  expect(cards[0]).toContain('&#60;img src=x');
  expect(text).not.toContain('<img');
  expect(cards[1]).toContain('and 99 more characters');
});
