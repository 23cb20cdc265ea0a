// Running text in blocks of tokens, and holdouts from its end.
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { range } from '../../src/common/collections.ts';
import { collator } from '../../src/data/batching/collate.ts';
import { NO_TOKEN } from '../../src/data/columns.ts';
import { ownTokenizer } from '../../src/data/text/own.ts';
import { pretrainedColumn } from '../../src/data/text/pretrained.ts';
import { openStore } from '../../src/engine/store/store.ts';
import { promptTokens } from '../../src/evaluation/decoding/prompts.ts';
import { storedSplit } from '../../src/nodes/load-data/splits.ts';
import { inProcessProject } from '../support/in-process.ts';
import { FIXTURES } from '../support/project.ts';
import { rowsOf } from './support.ts';

const GPT2 = join(FIXTURES, 'pretrained/gpt2-causal');

const data = (format, more) => ({
  type: 'loadData',
  format: { type: 'text', ...format },
  splits: { train: 'text' },
  ...more,
});

async function load(text, format, more) {
  const project = inProcessProject({ text });
  const report = await project.run({ data: data(format, more) });
  return (name = 'train', column) => {
    const split = storedSplit(openStore(project.path('artifacts')), report.digest('data', name));
    const batch = collator(split, { inputs: {}, targets: column ?? split.targets })(
      split,
      range(split.count),
    );
    const spelled = (array) =>
      rowsOf(array).map((row) => row.map((id) => (id > 0 ? split.targets.vocabulary[id] : '')).join(''));
    return { ...batch, spelled, column: split.targets };
  };
}

test('each token of a block predicts the next, and none is added', async () => {
  const { previous, targets, spelled, column } = (await load('ab\n\n cdefgh\n', { block: 4 }))();
  expect(spelled(previous)).toEqual(['ab\n\n', ' cde', 'fg']);
  expect(spelled(targets)).toEqual(['b\n\n ', 'cdef', 'gh']);
  expect(promptTokens(column, 'ab').map((id) => column.vocabulary[id])).toEqual(['a', 'b']);
});

test("a pretrained tokenizer's blocks are its tokens of the whole text, even where they cut a character", async () => {
  const text = 'Zoë read 東京 twice 🙂.\n\n  Then she left the 🙂 there.';
  const column = pretrainedColumn(GPT2, 'gpt2');
  const split = await load(text, { block: 3, tokens: { type: 'pretrained', model: GPT2 } });
  const { previous, targets } = split('train', column);
  const ids = ownTokenizer(column).split(text);
  const tokensIn = (array) => [...array.values].filter((id) => id !== NO_TOKEN);
  expect([tokensIn(previous), tokensIn(targets)]).toEqual([ids.slice(0, -1), ids.slice(1)]);
  expect(targets.shape[0]).toBe(Math.ceil((ids.length - 1) / 3));
});

test('holdouts from the end follow train in the order valid, test', async () => {
  const more = { holdout: { valid: 0.2, test: 1 }, holdoutFrom: 'end' };
  const split = await load('abcdabcddcb', { block: 1 }, more);
  const read = ({ spelled, targets }) => spelled(targets).join('');
  expect(['train', 'valid', 'test'].map((name) => read(split(name)))).toEqual(['bcdabcd', 'dc', 'b']);
});

test.each([
  [data({ block: 4, length: 4 }), 'Keep one'],
  [data({ block: 4, tokens: 'bpe' }), 'Use `length`'],
  [data({ block: 4 }, { holdoutFrom: 'end' }), 'only says how a `holdout` is drawn'],
])('%j is refused', async (node, message) => {
  expect(await inProcessProject({ text: 'abc' }).refusal({ data: node })).toContain(message);
});
