// Tables that are trained on as they are.
import { readFileSync } from 'node:fs';
import { parquetWriteBuffer } from 'hyparquet-writer';
import { expect, test } from 'vitest';
import { range } from '../../src/common/collections.ts';
import { attempt, run } from '../support/engine.ts';
import { createProject } from '../support/project.ts';
import { newFiles } from './support.ts';

// A film is a hit only if both its review and its budget are good, so neither alone gives more than 75%.
const film = (at: number) => ({
  id: at + 1,
  review: `a ${at % 2 ? 'fine' : 'dull'} film about ${['ships', 'cats', 'rain'][at % 3]} that runs for far too long`,
  budget: at % 4 < 2 ? 10 + (at % 7) : 50 + (at % 5),
  day: new Date(Date.UTC(2020, 0, 1 + (at % 11))).toISOString().slice(0, 10),
  hit: +(at % 4 === 3),
});
const csv = (rows) =>
  `${[Object.keys(rows[0]), ...rows.map(Object.values)].map((cells) => cells.join(',')).join('\n')}\n`;
const WRITERS = {
  csv,
  jsonl: (rows) => rows.map((row) => JSON.stringify(row)).join('\n'),
  parquet: (rows) => {
    const columnData = Object.keys(rows[0]).map((name) => ({ name, data: rows.map((row) => row[name]) }));
    return new Uint8Array(parquetWriteBuffer({ columnData }));
  },
};

function projectFor(format: string, arch: object, more = {}, files = {}) {
  const nodes = {
    data: {
      type: 'loadData',
      format,
      target: 'hit',
      splits: { train: 'train', test: 'test' },
      holdout: { valid: 40 },
    },
    net: { type: 'buildModel', data: 'data', arch },
    train: {
      type: 'trainEpoch',
      model: 'net',
      data: 'data',
      epochs: 1,
      updatesPerEpoch: 150,
      batchSize: 32,
      optimizer: { type: 'adam', lr: 0.01 },
    },
    score: {
      type: 'validate',
      model: 'train@last',
      data: 'data',
      split: ['valid', 'test', 'trainUnlabelled'],
    },
    ...more,
  };
  return createProject({
    train: WRITERS[format](range(200).map((at) => ({ ...film(at), ...(at % 50 === 7 && { hit: null }) }))),
    test: WRITERS[format](range(8).map((at) => ({ ...film(200 + at), hit: -1 }))),
    'pipeline.yaml': { nodes },
    ...files,
  });
}

const MLP = { type: 'mlp', hidden: [16] };

test.each([
  ['csv', MLP],
  ['parquet', MLP],
  ['jsonl', { type: 'transformer', layers: 1, width: 16, heads: 2 }],
])(
  'in %s, %j learns from sentences beside numbers, and predicts the rows with no target',
  async (format, arch) => {
    const project = projectFor(format, arch, {}, { 'new.csv': csv([film(1), film(3)]) });
    const report = await run(project);
    expect(report.step('data').metrics).toEqual({
      'train.count': 156,
      'valid.count': 40,
      'test.count': 8,
      'trainUnlabelled.count': 4,
    });
    const { metrics, outputs } = report.step('score');
    expect(Object.keys(metrics).sort()).toEqual(['valid.accuracy', 'valid.loss']);
    expect(metrics['valid.accuracy']).toBe(1);

    const predicted = (split) => {
      const [header, ...rows] = readFileSync(outputs[`${split}.predictions`].path, 'utf8').trim().split('\n');
      expect(header).toBe('row,budget,day,id,review,prediction,probability');
      return rows.map((line) => line.split(',')).map((cells) => [cells[0], cells[3], cells[5]].map(Number));
    };
    expect(predicted('test')).toEqual(range(8).map((at) => [at + 1, 201 + at, film(at).hit]));
    expect(predicted('trainUnlabelled')).toEqual(
      [7, 57, 107, 157].map((at) => [at + 1, at + 1, film(at).hit]),
    );

    const definition = JSON.parse(readFileSync(report.step('net').outputs.definition.path, 'utf8'));
    const { batches } = await newFiles([project.path('new.csv')], definition);
    expect(Object.keys(batches[0].batch).sort()).toEqual(['tokens', 'vector']);
  },
);

test("the data node's result says what each column is for", async () => {
  const { events } = await run(projectFor('csv', MLP));
  const { step } = events.findLast((event) => event.step?.id === 'data');
  expect(step.record.facts.roles).toEqual([
    { name: 'id', role: 'leftOut', reason: 'is an identifier' },
    { name: 'review', role: 'text' },
    { name: 'budget', role: 'number' },
    { name: 'day', role: 'date' },
    { name: 'hit', role: 'target' },
  ]);
});

test('a table that is only scored gives a model the columns that it was trained on', async () => {
  const data = {
    type: 'loadData',
    format: { type: 'csv', categorical: 'review' },
    target: 'hit',
    splits: { train: 'train' },
  };
  const other = { type: 'loadData', format: 'csv', target: 'hit', splits: { test: 'other' } };
  const score = { type: 'validate', model: 'train@last', data: 'other', split: 'test' };
  const report = await run(
    projectFor('csv', MLP, { data, other, score }, { other: csv(range(8).map(film)) }),
  );
  expect(report.step('score').metrics.accuracy).toBe(1);
});

test('nothing is trained on rows with no target', async () => {
  const train = {
    type: 'trainEpoch',
    model: 'net',
    data: 'data',
    split: 'test',
    epochs: 1,
    batchSize: 4,
    optimizer: { type: 'sgd', lr: 0.1 },
  };
  const outcome = await attempt(projectFor('csv', MLP, { train })).catch((error) => ({
    errors: error.message,
  }));
  expect(outcome.errors).toContain('This split has no targets');
});
