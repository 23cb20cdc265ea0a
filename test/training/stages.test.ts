// A stage of training from end to end: its rates, its stopping, its data, and what the next stage gets from it.
import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { chunks, mean, range, sum } from '../../src/common/collections.ts';
import { decodeSafetensors } from '../../src/tensors/safetensors.ts';
import { CLUSTER_DATA, clusters, npy } from '../support/data.ts';
import {
  basics,
  inProcessProject,
  REVERSAL_DATA,
  reversals,
  scoring,
  TINY_TRANSFORMER,
} from '../support/in-process.ts';
import { expectClose } from '../support/numbers.ts';

const epochsOf = (report, node = 'train') =>
  report.steps.filter((step) => step.node === node).map(({ epoch }) => epoch);
const tensorsOf = (report, id, output) => decodeSafetensors(readFileSync(report.path(id, output))).tensors;
const afterUpdates = (count) => {
  let seen = 0;
  return ({ kind, progress }) => kind === 'progress' && progress.logged && ++seen === count;
};

/**
 * A model whose loss tells which sample it saw, and whose bias tells the sum of the rates so far.
 * Sample i has the input 0 and the target 1000 + i, so under the Huber loss its gradient is exactly -1.
 */
const COUNTING = {
  'x.npy': npy(new Float32Array(6), [6, 1]),
  'y.npy': npy(
    Float32Array.from(range(6), (i) => 1000 + i),
    [6],
  ),
};
const counting = (train, more) =>
  basics({
    data: { ...CLUSTER_DATA, holdout: undefined },
    net: { arch: { type: 'mlp', hidden: [] } },
    train: { batchSize: 1, loss: 'huber', optimizer: { type: 'sgd', lr: 0 }, ...train },
    ...more,
  });

/** The samples of each epoch, in the order in which they were seen. */
async function samplesSeen(train, more) {
  const report = await inProcessProject(COUNTING).run(counting(train, more));
  const [bias] = report.weights('net')['head.bias'];
  const samplesOf = (epoch) =>
    Array.from(
      tensorsOf(report, `train@${epoch}`, 'curve').loss.values,
      (loss) => Math.round(loss + bias + 0.5) - 1000,
    );
  return epochsOf(report).map(samplesOf);
}

describe('the data of a stage', () => {
  test('comes once an epoch, in a new order each time', async () => {
    const [first, second] = await samplesSeen({ epochs: 2 });
    expect([first.toSorted(), second.toSorted()]).toEqual([range(6), range(6)]);
    expect(second).not.toEqual(first);
    expect(await samplesSeen({ shuffle: false })).toEqual([range(6)]);
  });

  test('is the same stream, however shards and updatesPerEpoch cut it', async () => {
    const stream = (await samplesSeen({ epochs: 2 })).flat();
    expect(await samplesSeen({ epochs: 4, shards: 2 })).toEqual(chunks(stream, 3));
    expect(await samplesSeen({ epochs: 3, updatesPerEpoch: 4 })).toEqual(chunks(stream, 4));
  });

  test('is the same few batches under overfitBatches', async () => {
    const [first, ...others] = await samplesSeen({ epochs: 3, overfitBatches: 2 });
    expect(first).toHaveLength(2);
    expect(others).toEqual([first, first]);
  });

  test('comes from several data nodes in the ratio of their weights, evenly spread', async () => {
    const few = {
      ...CLUSTER_DATA,
      holdout: undefined,
      splits: { train: { inputs: 'x2.npy', targets: 'y2.npy' } },
    };
    const project = inProcessProject({
      ...COUNTING,
      'x2.npy': npy(new Float32Array(2), [2, 1]),
      'y2.npy': npy(Float32Array.of(9, 9), [2]),
    });
    const sources = async (data) => {
      const report = await project.run(counting({ data }, { few }));
      return Array.from(tensorsOf(report, 'train@1', 'curve').loss.values, (loss) =>
        loss > 99 ? 'A' : 'b',
      ).join('');
    };
    expect(await sources(['data', 'few'])).toMatch(/^(AAAb|AAbA){2}$/);
    expect(
      await sources([
        { data: 'data', weight: 1 },
        { data: 'few', weight: 1 },
      ]),
    ).toBe('AbAbAbAb');
  });

  test('has short texts first during the curriculum, and counts their tokens', async () => {
    const train = { batchSize: 1, epochs: 2, curriculum: 1, optimizer: 'sgd' };
    const data = { ...REVERSAL_DATA, holdout: undefined };
    const arch = { ...TINY_TRANSFORMER, width: 2, heads: 1 };
    const report = await inProcessProject(reversals(10)).run(basics({ data, net: { arch }, train }));
    const sizes = (id) => [...tensorsOf(report, id, 'curve').size.values];
    expect(sizes('train@1')).toEqual([2, 2, 3, 3, 4, 4, 5, 5, 6, 6]);
    expect(sizes('train@2')).not.toEqual(sizes('train@1'));
    expect(sizes('train@2').sort()).toEqual(sizes('train@1'));
  });
});

describe('an update', () => {
  test('of accumulated batches of text is that of one large batch', async () => {
    const same = { epochs: 1, shuffle: false, optimizer: { type: 'sgd', lr: 0.5 }, clipNorm: 0.5 };
    const nodes = basics({
      data: REVERSAL_DATA,
      net: { arch: TINY_TRANSFORMER },
      train: { ...same, batchSize: 12 },
    });
    const report = await inProcessProject(reversals(16)).run({
      ...nodes,
      parts: { ...nodes.train, batchSize: 4, accumulate: 3 },
    });
    expectClose(Object.values(report.weights('parts@1')), Object.values(report.weights('train@1')), 1e-6);
    expectClose(Object.values(report.metrics('parts@1')), Object.values(report.metrics('train@1')), 1e-6);
    expect(report.metrics('train@1').gradNorm).toBeGreaterThan(0.5);
  });

  test('decays every weight but those under noDecay', async () => {
    const optimizer = { type: 'adamw', lr: 0.1, eps: 1e9, weightDecay: 1, noDecay: '*.bias' };
    const report = await inProcessProject().run(basics({ train: { optimizer, maxUpdates: 1 } }));
    const [before, after] = [report.weights('net'), report.weights('train@1')];
    expectClose(
      after['fc1.weight'],
      before['fc1.weight'].map((value) => 0.9 * value),
      1e-7,
    );
    expectClose(after['fc1.bias'], before['fc1.bias'], 1e-7);
  });

  test('leaves a head, and its optimizer state, alone on batches of another task', async () => {
    const project = inProcessProject({
      ...clusters(),
      'w.npy': clusters({ seed: 2 })['x.npy'],
      'z.npy': npy(
        Float32Array.from(range(48), (row) => row % 3),
        [48],
      ),
    });
    const report = await project.run(
      basics({
        amounts: { ...CLUSTER_DATA, splits: { train: { inputs: 'w.npy', targets: 'z.npy' } } },
        net: {
          data: undefined,
          heads: { kind: 'data', amount: 'amounts' },
          arch: { type: 'mlp', hidden: [16] },
        },
        train: {
          data: [
            { data: 'data', head: 'kind', weight: 3 },
            { data: 'amounts', head: 'amount', weight: 1 },
          ],
          batchSize: 6,
          epochs: 5,
          optimizer: { type: 'adamw', lr: 0.03 },
        },
        kinds: { type: 'validate', model: 'train@last', data: 'data', head: 'kind' },
        errors: { type: 'validate', model: 'train@last', data: 'amounts', head: 'amount' },
      }),
    );
    const state = tensorsOf(report, 'train@1', 'optimizer');
    expect(
      ['fc1', 'heads.kind', 'heads.amount'].map((layer) => state[`${layer}.weight.step`].values[0]),
    ).toEqual([12, 9, 3]);
    expect(report.metrics('kinds').accuracy).toBeGreaterThan(0.9);
    // Always answering with the mean would give 2/3.
    expect(report.metrics('errors').loss).toBeLessThan(0.3);
  });

  test.each([
    ['loss', { loss: 'mse', optimizer: { type: 'sgd', lr: 1e20 } }, /The loss is Infinity at update 2/],
    [
      'weight',
      { loss: 'mse', maxUpdates: 1, optimizer: { type: 'sgd', lr: 1e38 } },
      /head.bias is no longer finite at update 1/,
    ],
  ])(
    'whose %s is not finite stops the step, is named, and fails again from the cache',
    async (_, train, message) => {
      const project = inProcessProject(COUNTING);
      for (const _attempt of range(2))
        expect((await project.attempt(counting(train))).step('train@1').error).toMatch(message);
    },
  );

  test('whose gradient alone is not finite does too', async () => {
    const project = inProcessProject({ ...COUNTING, 'x.npy': npy(new Float32Array(6).fill(1e30), [6, 1]) });
    expect((await project.attempt(counting())).step('train@1').error).toContain(
      "The gradient's norm is Infinity at update 1",
    );
  });
});

test("preciseBatchNorm sets the statistics to the plain mean of the batches'", async () => {
  const inputs = [1, 3, 2, 8, 5, 5];
  const project = inProcessProject({ ...COUNTING, 'x.npy': npy(Float32Array.from(inputs), [6, 1]) });
  const nodes = counting({ batchSize: 2, shuffle: false, preciseBatchNorm: 3 });
  const report = await project.run({
    ...nodes,
    net: { ...nodes.net, arch: { type: 'sequential', layers: ['batchNorm', 'dense'] } },
  });
  expectClose(report.weights('train@1')['batchNorm1.running_mean'], mean(inputs));
  expectClose(report.weights('train@1')['batchNorm1.running_var'], mean([2, 18, 0]));
});

test.each([
  ['warm-up and cosine', { type: 'cosine', warmupUpdates: 2 }, [0, 0.5, 1, 0.853553, 0.5, 0.146447]],
  ['step', { type: 'step', everyEpochs: 1, factor: 0.5 }, [1, 1, 0.5, 0.5, 0.25, 0.25]],
  ['plateau', { type: 'plateau', metric: 'valid.score', mode: 'min', factor: 0.5 }, [1, 1, 1, 1, 0.5, 0.5]],
])(
  '%s applies the rates of its table, wherever the run is stopped and resumed',
  async (_, schedule, rates) => {
    const project = inProcessProject(COUNTING);
    const train = { epochs: 3, batchSize: 3, logEvery: 1, schedule, optimizer: { type: 'sgd', lr: 1 } };
    const nodes = counting(train, { valid: scoring([1, 2, 3]) });
    for (const done of [1, 2, 3, 4, 5]) {
      const options = { store: `stopped-at-${done}` };
      await project.interrupted(nodes, afterUpdates(done), options);
      const report = await project.run(nodes, options);
      expect(report.step(`train@${Math.ceil(done / 2)}`).resumedAt).toBe(done % 2 ? done : undefined);
      const moved = (epoch) =>
        report.weights(`train@${epoch}`)['head.bias'][0] - report.weights('net')['head.bias'][0];
      expectClose(
        [1, 2, 3].map(moved),
        [2, 4, 6].map((updates) => sum(rates.slice(0, updates))),
      );
    }
  },
);

describe('a stage ends', () => {
  const stopping = (patience, scores = [5, 4, 4.1, 4.2, 4.3, 4.4, 4.5], options = {}) =>
    counting(
      {
        epochs: scores.length,
        batchSize: 6,
        optimizer: 'sgd',
        earlyStopping: { metric: 'valid.score', mode: 'min', patience },
      },
      { valid: scoring(scores, options) },
    );

  test('when patience runs out, from any point of resuming, and more patience trains only what is new', async () => {
    const project = inProcessProject(COUNTING);
    for (const epoch of [1, 2, 3, 4])
      await project.interrupted(
        stopping(3),
        ({ kind, step }) => kind === 'finished' && step.id === `valid@${epoch}`,
      );
    expect(epochsOf(await project.run(stopping(3)))).toEqual([1, 2, 3, 4, 5]);
    expect((await project.run(stopping(3))).ran).toEqual([]);
    expect((await project.run(stopping(4))).ran).toEqual(['train@6', 'valid@6']);
  });

  test.each([
    ['a tie is no improvement', [3, 3, 3, 1, 1], {}, 3],
    ['nor is NaN', [3, NaN, NaN, 1, 1], {}, 3],
    ['only evaluated epochs count', [9, 3, 1, 4, 1, 4, 1, 1], { every: 2 }, 6],
    ['not those before fromUpdate', [1, 2, 3, 4, 5, 6, 7], { fromUpdate: 3 }, 5],
  ])('early, where %s', async (_, scores, options, last) => {
    expect(epochsOf(await inProcessProject(COUNTING).run(stopping(2, scores, options))).at(-1)).toBe(last);
  });

  test('at minLr, but not in a warm-up that starts below it', async () => {
    const schedule = { type: 'linear', warmupUpdates: 2, totalUpdates: 6 };
    const nodes = counting({
      epochs: 9,
      batchSize: 6,
      minLr: 0.25,
      schedule,
      optimizer: { type: 'sgd', lr: 1 },
    });
    const report = await inProcessProject(COUNTING).run(nodes);
    expect(epochsOf(report).map((epoch) => report.metrics(`train@${epoch}`).lr)).toEqual([
      0, 0.5, 1, 0.75, 0.5,
    ]);
  });
});

describe('the next stage', () => {
  const train = {
    epochs: 2,
    ema: 0.9,
    schedule: { type: 'inverseSqrt', warmupUpdates: 3 },
    augment: 'mixup',
  };
  const net = { arch: { type: 'mlp', hidden: [8], dropout: 0.2 } };

  test('has its own optimizer, counters, patience and best score', async () => {
    const nodes = basics({ net, train, valid: scoring([0.2, 0.1]) });
    const earlyStopping = { metric: 'again.score', mode: 'min', patience: 1 };
    const report = await inProcessProject().run({
      ...nodes,
      tune: { ...nodes.train, model: 'train', epochs: 4, earlyStopping },
      again: scoring([2.2, 2, 2.1, 1], { model: 'tune' }),
      best: { type: 'checkpoint', model: 'tune', metric: 'again.score', mode: 'min' },
    });
    expect(report.metrics('best')).toEqual({ epoch: 2, score: 2 });
    expect(report.metrics('tune@1')).toMatchObject({ updates: 5, lr: report.metrics('train@1').lr });
    expect(tensorsOf(report, 'tune@1', 'optimizer')['fc1.weight.step'].values[0]).toBe(5);
  });

  test('with carryOver gives the bytes of one longer stage', async () => {
    const nodes = basics({ net, train });
    const whole = await inProcessProject().run(nodes);
    const halves = await inProcessProject().run({
      ...nodes,
      train: { ...nodes.train, epochs: 1 },
      next: { ...nodes.train, epochs: 1, model: 'train', carryOver: true },
    });
    expect(halves.results['next@1']).toEqual(whole.results['train@2']);
  });
});
