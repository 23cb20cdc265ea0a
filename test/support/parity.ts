// Compares what pipe makes of a checkpoint with what test/fixtures/pretrained/reference.py recorded of transformers and timm.
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, vi } from 'vitest';
import { range } from '../../src/common/collections.ts';
import { collator } from '../../src/data/batching/collate.ts';
import { inputRows, maskedRows } from '../../src/data/batching/texts.ts';
import { openStore } from '../../src/engine/store/store.ts';
import { storedSplit } from '../../src/nodes/load-data/splits.ts';
import { rowOf } from '../../src/tensors/arrays.ts';
import { inProcessProject } from './in-process.ts';
import { modelOf, predict } from './networks.ts';
import { FIXTURES } from './project.ts';
import { DEFAULT_RUNTIME } from './runtimes.ts';

vi.mock('../../src/data/batching/texts.ts', async (original) => ({
  ...(await original()),
  maskedRows: vi.fn(),
}));

export const PRETRAINED = join(FIXTURES, 'pretrained');
const TOLERANCE = 1e-3;

export const TINY = readdirSync(join(PRETRAINED, 'expected')).map((file) => file.replace('.json', ''));
export const expectedOf = (name) =>
  JSON.parse(readFileSync(join(PRETRAINED, 'expected', `${name}.json`), 'utf8'));

/** The samples as a user's files, and the node that reads them. */
function dataOf({ task, samples }, pictures) {
  const node = (format, train, more = {}) => ({ type: 'loadData', format, splits: { train }, ...more });
  const [first] = samples;
  if (first.picture) {
    const files = samples.map(({ picture, target = '' }) => [
      join('pictures', target, picture),
      readFileSync(join(pictures, picture)),
    ]);
    return [Object.fromEntries(files), node('images', 'pictures')];
  }
  if (first.words) {
    const sentences = samples.map(({ words, tags }) =>
      words.map((word, at) => `${word} ${tags[at]}\n`).join(''),
    );
    return [{ 'words.conll': sentences.join('\n') }, node('conll', 'words.conll')];
  }
  if (task === 'textToText') {
    const lines = (key) => samples.map((sample) => sample[key]).join('\n');
    const files = { 'inputs.txt': lines('text'), 'targets.txt': lines('target') };
    return [files, node('parallelText', { inputs: 'inputs.txt', targets: 'targets.txt' })];
  }
  const format = { type: 'jsonl', text: first.second ? ['text', 'second'] : 'text' };
  const files = { 'rows.jsonl': samples.map((sample) => JSON.stringify(sample)).join('\n') };
  return [files, node(format, 'rows.jsonl', 'target' in first ? { target: 'target' } : {})];
}

/** pipe chooses the masked tokens at random, so the reference's choice takes the place of that. */
function maskAsRecorded({ samples, masked }) {
  const rowsOf = (row) => ({ rows: { tokens: masked.tokens[row], targets: masked.targets[row] } });
  vi.mocked(maskedRows).mockImplementation((_, __, given) =>
    given.map(({ text }) => rowsOf(samples.findIndex((sample) => sample.text === text))),
  );
}

function largestGap(ours, theirs) {
  const [a, b] = [ours, theirs].map((numbers) => numbers.flat(3));
  expect(a.length).toBe(b.length);
  return Math.max(...a.map((value, at) => Math.abs(value - b[at])));
}

const rowsOf = (array) => range(array.shape[0]).map((row) => [...rowOf(array, row)]);
const unpadded = (array) => rowsOf(array).map((row) => row.filter((id) => id >= 0));

function expectSameTokens(batch, column, { task, ids, segments, awkward }) {
  const found = inputRows(column, awkward).map(({ rows }, at) => ({ ...awkward[at], ids: [...rows.tokens] }));
  expect(found).toEqual(awkward);
  if (task === 'causalLanguage') {
    expect(unpadded(batch.previous)).toEqual(ids.map((row) => row.slice(0, -1)));
    expect(unpadded(batch.targets)).toEqual(ids.map((row) => row.slice(1)));
  } else expect(unpadded(batch.tokens)).toEqual(ids);
  if (segments)
    expect(rowsOf(batch.segments).map((row, at) => row.slice(0, ids[at].length))).toEqual(segments);
}

/** Gives the place of each of the reference's pictures in the batch, which holds them class by class. */
function expectSamePixels({ image }, { shape, pixels }) {
  expect(image.shape.slice(1)).toEqual(shape);
  const digests = rowsOf(image).map((row) =>
    createHash('sha256')
      .update(Uint8Array.from(row, (value) => Math.round(255 * value)))
      .digest('hex'),
  );
  expect(digests.toSorted()).toEqual(pixels.toSorted());
  return pixels.map((digest) => digests.indexOf(digest));
}

/** Of an output for each token, the reference has some columns. A causal model of pipe's does not read the last token. */
function outputGap(output, order, { task, outputs, columns }) {
  const rows = rowsOf(output);
  if (!columns)
    return largestGap(
      order.map((row) => rows[row]),
      outputs,
    );
  const theirs = task === 'causalLanguage' ? outputs.map((row) => row.slice(0, -1)) : outputs;
  const ours = theirs.map((tokens, row) =>
    tokens.map((_, at) => columns.map((column) => rows[row][at * output.shape[2] + column])),
  );
  return largestGap(ours, theirs);
}

/**
 * Loads the samples, builds the model and trains it, as a pipeline does. Token ids and pixels must be equal.
 * Gives the largest difference in each kind of number. `net` has more options for buildModel.
 */
export async function parityOf(
  weights,
  expected,
  { pictures = join(PRETRAINED, 'pictures'), net = {}, runtime = DEFAULT_RUNTIME } = {},
) {
  const { samples, config, losses, rate: lr, weightDecay } = expected;
  const [files, data] = dataOf(expected, pictures);
  const project = inProcessProject(files);
  if (expected.masked) maskAsRecorded(expected);
  const train = losses && {
    type: 'trainEpoch',
    model: 'net',
    data: 'data',
    batchSize: samples.length,
    epochs: 1,
    updatesPerEpoch: losses.length,
    optimizer: { type: 'adamw', lr, weightDecay },
  };
  const embedder = expected.embeddings && { type: 'buildModel', weights, task: 'embedding' };
  const report = await project.run(
    {
      data,
      net: { type: 'buildModel', weights, data: 'data', config, ...net },
      ...(train && { train }),
      ...(embedder && { embedder }),
    },
    { runtime },
  );

  const { network, weights: tensors } = modelOf(report, 'net');
  const { inputs, targets } = network.definition;
  const split = storedSplit(openStore(project.path('artifacts')), report.digest('data', 'train'));
  // The reference's logits are of the texts as they are, with no token masked.
  const all = range(samples.length);
  const batch = collator(split, expected.masked ? { inputs } : { inputs, targets })(split, all);
  const order = batch.image ? expectSamePixels(batch, expected) : all;
  if (!batch.image) expectSameTokens(batch, inputs.tokens ?? targets, expected);

  const gaps: Record<string, number> = {};
  if (expected.outputs) {
    const { output } = await predict(network, tensors, batch, runtime);
    gaps.logits = outputGap(output, order, expected);
  }
  if (embedder) {
    const trunk = modelOf(report, 'embedder');
    const { output } = await predict(trunk.network, trunk.weights, batch, runtime);
    gaps.embeddings = outputGap(output, order, { ...expected, outputs: expected.embeddings });
  }
  if (train) {
    const { loss, size } = report.weights('train@1', 'curve');
    gaps.losses = largestGap(
      loss.map((total, at) => total / size[at]),
      losses,
    );
  }
  return gaps;
}

export function expectWithinTolerance(gaps) {
  expect(Object.keys(gaps)).not.toEqual([]);
  for (const [what, gap] of Object.entries(gaps)) expect.soft(gap, what).toBeLessThanOrEqual(TOLERANCE);
}
