// The nodes validate and downstreamEval.
import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { range } from '../../src/common/collections.ts';
import { loadModel } from '../../src/index.ts';
import { CLUSTER_DATA, clusters, npy } from '../support/data.ts';
import {
  basics,
  inProcessProject,
  REVERSAL_DATA,
  reversals,
  TINY_TRANSFORMER,
} from '../support/in-process.ts';
import { expectClose } from '../support/numbers.ts';

const validating = (options) => ({ type: 'validate', model: 'train', data: 'data', ...options });
const stepsOf = (report, node) =>
  report.steps
    .filter((step) => step.node === node)
    .map(({ id }) => id)
    .join(' ');

describe('validate', () => {
  test('runs on the epochs and splits that it is asked for', async () => {
    const report = await inProcessProject().run(
      basics({
        train: { epochs: 5, batchSize: 18 },
        even: validating({ every: 2, untrained: true }),
        late: validating({ fromUpdate: 8 }),
        never: validating({ fromUpdate: 99 }),
        both: validating({
          model: 'train@4',
          split: ['train', 'valid'],
          batchSize: 5,
          metrics: ['f1', 'confusion'],
        }),
      }),
    );
    expect(['even', 'late', 'never'].map((node) => stepsOf(report, node))).toEqual([
      'even@0 even@2 even@4 even@5',
      'late@4 late@5',
      'never@5',
    ]);
    expect(Object.keys(report.metrics('both')).sort().join(' ')).toBe(
      'train.accuracy train.f1 train.loss valid.accuracy valid.f1 valid.loss',
    );
    expect(report.metrics('both')['valid.loss']).toBeCloseTo(report.metrics('even@4').loss, 5);
    const { counts } = JSON.parse(readFileSync(report.path('both', 'valid.confusion')));
    expect(counts.map((row) => row[0] + row[1] + row[2])).toEqual([4, 4, 4]);
  });

  test('scores exactly maxBatches batches, drawn from the whole split, and the same at any seed', async () => {
    const sorted = {
      ...clusters({ count: 60 }),
      'y.npy': npy(
        Int32Array.from(range(60), (row) => row / 20),
        [60],
      ),
    };
    const nodes = (seed) =>
      basics({
        net: { seed: 1 },
        capped: validating({
          model: 'net',
          split: 'train',
          batchSize: 5,
          maxBatches: 3,
          metrics: 'confusion',
        }),
        train: { seed },
      });
    const [first, second] = [
      await inProcessProject(sorted).run(nodes(1), { seed: 1 }),
      await inProcessProject(sorted).run(nodes(2), { seed: 2 }),
    ];
    const perClass = JSON.parse(readFileSync(first.path('capped', 'confusion'))).counts.map(
      (row) => row[0] + row[1] + row[2],
    );
    expect(perClass[0] + perClass[1] + perClass[2]).toBe(15);
    expect(perClass).not.toContain(0);
    expect(second.results.capped).toEqual(first.results.capped);
  });

  test('reports the loss that the model was trained with, unless given another', async () => {
    const loss = { type: 'crossEntropy', labelSmoothing: 0.5 };
    const report = await inProcessProject().run(
      basics({
        train: { loss },
        usual: validating({ untrained: true }),
        named: validating({ loss, untrained: true }),
        plain: validating({ loss: 'crossEntropy', metrics: 'perplexity' }),
      }),
    );
    for (const epoch of [0, 1])
      expect(report.metrics(`usual@${epoch}`)).toEqual(report.metrics(`named@${epoch}`));
    expect(report.metrics('plain@1').loss).not.toBe(report.metrics('usual@1').loss);
    expectClose(report.metrics('plain@1').perplexity, Math.exp(report.metrics('plain@1').loss));
  });

  test("lets a model write, and lists its texts in the data's order", async () => {
    const files = reversals(10);
    const writing = (decode) =>
      validating({ split: 'train', metrics: ['sequenceErrorRate', 'texts'], decode });
    const report = await inProcessProject(files).run(
      basics({
        data: { ...REVERSAL_DATA, holdout: undefined },
        net: { arch: { ...TINY_TRANSFORMER, width: 16, maxLength: 6 } },
        train: { batchSize: 10, updatesPerEpoch: 150, optimizer: { type: 'adam', lr: 0.01 } },
        greedy: writing(),
        beam: writing({ beam: 3 }),
        babble: { ...writing(), model: 'fresh' },
        fresh: { type: 'buildModel', data: 'data', arch: { ...TINY_TRANSFORMER, width: 16 } },
        cut: writing({ maxLength: 2 }),
      }),
    );
    const written = (id) =>
      readFileSync(report.path(id, 'texts'), 'utf8')
        .trim()
        .split('\n')
        .map((line) => JSON.parse(line).written);
    const wanted = files['target.txt'].split('\n');
    expect([written('greedy@1'), written('beam@1')]).toEqual([wanted, wanted]);
    expect(written('cut@1')).toEqual(wanted.map((line) => line.slice(0, 3)));
    expect(Math.max(...written('babble').map((line) => line.split(' ').length))).toBe(2 * 5);
    expect(report.metrics('cut@1')).toMatchObject({ accuracy: 1, sequenceErrorRate: 0.6 });
  });

  test("the default `maxLength` counts the model's tokens, and not the data node's", async () => {
    const words = ['abc', 'cab', 'bacca', 'ccb'];
    const backwards = words.map((word) => [...word].reverse().join(''));
    const files = { 'source.txt': words.join('\n'), 'target.txt': backwards.join('\n') };
    const inWords = { ...REVERSAL_DATA, holdout: undefined };
    const format = { type: 'parallelText', inputTokens: 'characters', targetTokens: 'characters' };
    const writing = (more) => validating({ split: 'train', metrics: ['characterErrorRate'], ...more });
    const report = await inProcessProject(files).run(
      basics({
        data: { ...inWords, format },
        inWords,
        net: { arch: { ...TINY_TRANSFORMER, width: 16 } },
        train: { batchSize: 4, updatesPerEpoch: 100, optimizer: { type: 'adam', lr: 0.01 } },
        same: writing(),
        other: writing({ data: 'inWords' }),
        cut: writing({ data: 'inWords', decode: { maxLength: 2 } }),
      }),
    );
    const rates = ['same@1', 'other@1', 'cut@1'].map((id) => report.metrics(id).characterErrorRate);
    expect(rates).toEqual([0, 0, 6 / 14]);
  });

  test("an architecture's `maxLength` counts the model's tokens, and not the data node's", async () => {
    const files = { 'source.txt': 'abc\ncab', 'target.txt': 'cba\nbac', 'long.txt': 'abcabc\nab' };
    const format = { type: 'parallelText', inputTokens: 'characters', targetTokens: 'characters' };
    const inWords = { ...REVERSAL_DATA, holdout: undefined };
    const long = { ...inWords, splits: { train: { inputs: 'long.txt', targets: 'target.txt' } } };
    const project = inProcessProject(files);
    const nodes = (more) =>
      basics({
        data: { ...inWords, format },
        long,
        net: { arch: { ...TINY_TRANSFORMER, maxLength: 5 } },
        ...more,
      });
    const tooLong = /text of 7 tokens, its end included, but the model's maxLength is 5/;
    const scored = await project.attempt(nodes({ scored: validating({ data: 'long', split: 'train' }) }));
    expect(scored.step('scored@1').error).toMatch(tooLong);
    const trained = await project.attempt(nodes({ train: { data: 'long' } }));
    expect(trained.step('train@1').error).toMatch(tooLong);

    const model = await loadModel(scored.step('train@1'));
    const predictions = model.predict(project.path('long.txt'))[Symbol.asyncIterator]();
    await expect(predictions.next()).rejects.toThrow(tooLong);
    model.close();
  });

  test.each([
    [{ split: 'test' }, 'has no split "test"'],
    [{ metrics: 'bleu' }, 'bleu cannot be computed'],
    [{ decode: 4 }, 'No metric reads what the model writes'],
    [{ decode: { lengthPenalty: 2 } }, 'Widen it'],
    [{ useEma: true }, 'keeps no EMA'],
    [{ model: 'net', every: 2 }, 'is a single model'],
    [{ loss: 'infoNce' }, 'trained with it'],
  ])('refuses %j', async (options, message) => {
    expect(await inProcessProject().refusal(basics({ valid: validating(options) }))).toContain(message);
  });
});

describe('downstreamEval', () => {
  const probing = (options) => ({
    type: 'downstreamEval',
    model: 'train',
    data: 'data',
    evaluators: ['linearProbe', 'knn'],
    ...options,
  });

  test('reads the layer that it names, and by default what the last weights read', async () => {
    const evaluated = (layer) =>
      probing({
        layer,
        split: ['train', 'valid'],
        evaluators: [{ type: 'knn', k: 1, name: 'nearest' }, 'linearProbe'],
      });
    const report = await inProcessProject(clusters({ count: 96 })).run(
      basics({
        net: { arch: { type: 'mlp', hidden: [1], activation: 'tanh' } },
        usual: evaluated(),
        narrow: evaluated('tanh1'),
        raw: evaluated('flatten1'),
      }),
    );
    expect(report.metrics('usual@1')).toEqual(report.metrics('narrow@1'));
    expect(report.metrics('raw@1')['train.nearest.accuracy']).toBe(1);
    expect(report.metrics('raw@1')['valid.linearProbe.accuracy']).toBeGreaterThan(0.9);
    expect(report.metrics('narrow@1')['valid.nearest.accuracy']).toBeLessThan(0.75);
  });

  test('probes a trunk that was trained on views alone, and any of its heads', async () => {
    const made = (seed) => clusters({ count: 96, shape: [4, 4, 1], seed });
    const report = await inProcessProject({ ...made(1), 'others.npy': made(2)['x.npy'] }).run(
      basics({
        unlabelled: { ...CLUSTER_DATA, splits: { train: { inputs: 'others.npy' } } },
        net: {
          data: 'unlabelled',
          arch: { type: 'mlp', hidden: [16] },
          heads: { p: { units: 1 }, projection: { units: 8 } },
        },
        train: {
          data: 'unlabelled',
          head: 'projection',
          loss: 'infoNce',
          views: 2,
          augment: 'flip',
          batchSize: 24,
          epochs: 4,
          optimizer: { type: 'adam', lr: 0.01 },
        },
        valid: validating({ data: 'unlabelled', head: 'projection', every: 4, untrained: true }),
        trunk: probing({ model: 'train@last' }),
        head: probing({ model: 'train@last', layer: 'heads.projection' }),
      }),
    );
    expect(report.metrics('valid@4').loss).toBeLessThan(report.metrics('valid@0').loss);
    expect(report.metrics('trunk')['knn.accuracy']).toBeGreaterThan(0.8);
    expect(report.metrics('head')['knn.accuracy']).toBeGreaterThan(0.6);
  });

  test.each([
    [{ layer: 'fc' }, 'Did you mean "fc1"?'],
    [{ fitSplit: 'dev' }, 'has no split "dev"'],
    [{ evaluators: ['knn', 'knn'] }, 'the same name'],
  ])('refuses %j', async (options, message) => {
    expect(await inProcessProject().refusal(basics({ probe: probing(options) }))).toContain(message);
  });
});
