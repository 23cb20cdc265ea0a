// Short pipelines that fine-tune the tiny checkpoints, for the tests of their exports.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { FIXTURES } from './project.ts';

export const CHECKPOINTS = join(FIXTURES, 'pretrained');

const ROWS = [
  ['The tea was good.', 'It was hot.', 'warm', 12, 0.9],
  ['It rained all day', 'Nobody came.', 'wet', 31, 0.1],
  ['The sun was out.', 'The day was warm', 'warm', 20, 0.7],
  ['No one was there!', 'It rained.', 'wet', 44, 0.3],
].map(([text, second, label, amount, score]) => ({ text, second, label, amount, score }));

const picture = (name) => readFileSync(join(CHECKPOINTS, 'pictures', name));

export const SAMPLE_FILES = {
  'rows.jsonl': ROWS.map((row) => JSON.stringify(row)).join('\n'),
  'texts.txt': ROWS.map(({ text }) => text).join('\n'),
  'seconds.txt': ROWS.map(({ second }) => second).join('\n'),
  'words.conll': 'The O\ntea B-FOOD\nwas O\n\nhot B-FOOD\ntea I-FOOD\n',
  'pictures/one/a.png': picture('wide.png'),
  'pictures/one/b.png': picture('small.png'),
  'pictures/two/a.png': picture('tall.png'),
  'pictures/two/b.png': picture('grey.png'),
};

const loading = (format, train) => ({ type: 'loadData', format, splits: { train } });
const rows = ({ target, ...options } = {}) => ({
  ...loading({ type: 'jsonl', text: 'text', ...options }, 'rows.jsonl'),
  target,
});

export const DATA = {
  classes: rows({ target: 'label' }),
  pairs: rows({ text: ['text', 'second'], target: 'label' }),
  amounts: rows({ target: 'amount', numeric: 'amount' }),
  scores: rows({ text: ['text', 'second'], target: 'score', numeric: 'score' }),
  texts: rows(),
  tags: loading('conll', 'words.conll'),
  translations: loading('parallelText', { inputs: 'texts.txt', targets: 'seconds.txt' }),
  pictures: loading('images', 'pictures'),
};

/** The nodes `data`, `net` and `train`. With `lora`, only that and the head are trained. */
export function fineTuning(checkpoint, data, options = {}) {
  const optimizer = { type: 'adam', lr: 0.02 };
  const train = { type: 'trainEpoch', model: 'net', data: 'data', epochs: 1, batchSize: 2, optimizer };
  return {
    data: DATA[data],
    net: { type: 'buildModel', weights: join(CHECKPOINTS, checkpoint), data: 'data', ...options },
    ...(options.lora && { only: { type: 'freeze', model: 'net', preset: 'additions' } }),
    train: options.lora ? { ...train, freeze: 'only' } : train,
  };
}
