import { cpSync, utimesSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { clusters, npy } from '../support/data.ts';
import { attempt, command, epochs, run, trained, training } from '../support/engine.ts';
import { createProject } from '../support/project.ts';

/** Runs a pipeline. `edit` runs another in its place, and checks that reuse has changed no result. */
async function afterRunning(pipeline) {
  const project = createProject({ ...clusters(), 'pipeline.yaml': pipeline });
  let stores = 0;
  async function edit(next, options) {
    project.write({ 'pipeline.yaml': next });
    const report = await run(project, options);
    expect(report.results).toEqual((await run(project, { ...options, store: `fresh${stores++}` })).results);
    for (const id of report.ran) expect(report.step(id).reason, id).toBeTruthy();
    return report;
  }
  return { project, edit, first: await run(project) };
}

const thawing = (fromEpoch) =>
  training({
    train: { epochs: 7, freeze: 'thaw' },
    thaw: { type: 'freeze', model: 'net', rules: [{ freeze: 'body.*' }, { unfreeze: 'body.*', fromEpoch }] },
  });

describe('within training', () => {
  test('moving an unfreeze from epoch 4 to 6 keeps epochs 1 to 3, and going back is a hit', async () => {
    const { edit } = await afterRunning(thawing(4));
    const later = await edit(thawing(6));
    expect(trained(later)).toEqual(epochs('train', 4, 7));
    expect(later.step('train@4').reason).toBe('in this epoch, body is now frozen');
    expect((await edit(thawing(4))).ran).toEqual([]);
  });

  test('5 epochs, again, then 7, then 3 train 5, none, 2 and none', async () => {
    const lasting = (count) => training({ train: { epochs: count } });
    const { edit, first } = await afterRunning(lasting(5));
    expect(trained(first)).toHaveLength(5);
    expect((await edit(lasting(5))).ran).toEqual([]);
    const longer = await edit(lasting(7));
    expect(longer.ran).toEqual([...epochs('train', 6, 7), ...epochs('valid', 6, 7)]);
    expect(longer.step('train@6').reason).toBe('this epoch is new');
    expect((await edit(lasting(3))).ran).toEqual([]);
  });

  test('another checkpoint rule or evaluator trains nothing', async () => {
    const best = { type: 'checkpoint', model: 'train', metric: 'valid.loss' };
    const probe = { type: 'downstreamEval', model: 'train@last', data: 'data', evaluators: ['knn'] };
    const { edit } = await afterRunning(training({ best }));
    expect((await edit(training({ best, probe }))).ran).toEqual(['probe']);
    expect(
      (await edit(training({ best, probe: { ...probe, evaluators: ['knn', 'linearProbe'] } }))).ran,
    ).toEqual(['probe']);
    expect((await edit(training({ best: { ...best, mode: 'max' } }))).ran).toEqual(['best']);
  });

  test('more patience trains only the new epochs, and a stopped run stays stopped', async () => {
    // The loss falls, so by this rule no epoch improves on the first.
    const patient = (patience) =>
      training({ train: { epochs: 9, earlyStopping: { metric: 'valid.loss', mode: 'max', patience } } });
    const { edit, first } = await afterRunning(patient(1));
    expect(trained(first)).toEqual(epochs('train', 1, 2));
    expect((await edit(patient(1))).ran).toEqual([]);
    expect(trained(await edit(patient(3)))).toEqual(epochs('train', 3, 4));
  });

  test('more epochs under a cosine schedule retrain, and the reason gives the way to avoid it', async () => {
    const cosine = (count, totalUpdates) =>
      training({ train: { epochs: count, schedule: { type: 'cosine', totalUpdates } } });
    const { edit } = await afterRunning(cosine(3));
    const longer = await edit(cosine(4));
    expect(trained(longer)).toEqual(epochs('train', 1, 4));
    expect(longer.step('train@1').reason).toMatch(
      /epochs changed from 3 to 4.*every rate.*schedule\.totalUpdates/,
    );
    expect(trained(await edit(cosine(4, 9)))).toEqual(['train@4']);
  });

  const dropout = (rate) => ({ type: 'dropout', rate });
  const base = training({}, ['relu', dropout(0.2)]);
  const optimizer = (more) =>
    training({ train: { optimizer: { type: 'adamw', lr: 0.05, ...more } } }, ['relu', dropout(0.2)]);
  test.each([
    ['activation', training({}, ['tanh', dropout(0.2)]), 'net', /relu to tanh/],
    ['dropout rate', training({}, ['relu', dropout(0.3)]), 'net', /rate changed from 0.2 to 0.3/],
    [
      'weight decay',
      optimizer({ weightDecay: 0.3 }),
      'train@1',
      /optimizer.weightDecay changed from 0.01 to 0.3/,
    ],
    ['rate', optimizer({ lr: 0.01 }), 'train@1', /^optimizer.lr changed from 0.05 to 0.01$/],
    ['seed', { seed: 2, ...base }, 'net', /seed changed from 1 to 2/],
  ])('another %s retrains every epoch, and says why', async (_, next, id, reason) => {
    const { edit, first } = await afterRunning(base);
    const report = await edit(next);
    expect(trained(report)).toEqual(epochs('train', 1, 3));
    expect(report.step('data').status).toBe('cached');
    expect(report.step(id).reason).toMatch(reason);
    expect(report.results['train@3'].weights).not.toBe(first.results['train@3'].weights);
  });

  test('removing an option retrains', async () => {
    const { edit } = await afterRunning(optimizer({ weightDecay: 0.1 }));
    expect(trained(await edit(base))).toEqual(epochs('train', 1, 3));
  });

  test('an epoch that is stopped goes on from that update, to the same bytes', async () => {
    const { project, first } = await afterRunning(training({ train: { logEvery: 1 } }, [dropout(0.2)]));
    const on = ({ kind, step }, stop) => kind === 'progress' && step.id === 'train@2' && stop();
    const stopped = await attempt(project, { store: 'other', on });
    expect(stopped.status).toBe(130);
    expect(stopped.step('train@2')).toMatchObject({
      status: 'skipped',
      reason: 'it was interrupted, and saved at update 4',
    });
    const resumed = await run(project, { store: 'other' });
    expect(resumed.step('train@2').resumedAt).toBe(4);
    expect(resumed.results).toEqual(first.results);
  });
});

describe('nothing runs after', () => {
  const reversed = (value) => {
    if (Array.isArray(value)) return value.map(reversed);
    if (typeof value !== 'object') return value;
    return Object.fromEntries(
      Object.entries(value)
        .reverse()
        .map(([name, item]) => [name, reversed(item)]),
    );
  };
  const defaults = {
    shuffle: true,
    accumulate: 1,
    split: 'train',
    loss: 'crossEntropy',
    schedule: 'constant',
    seed: 1,
  };
  test.each([
    [
      'renaming nodes',
      JSON.stringify(training())
        .replaceAll('"net"', '"constructor"')
        .replace('"train":{"type"', '"fit":{"type"')
        .replace('"model":"train"', '"model":"fit"'),
    ],
    ['reordering keys', reversed(training())],
    [
      'reformatting and commenting',
      `# A note.\n\n${stringify(training(), { indent: 6 }).replaceAll('\n', '  # more\n\n')}`,
    ],
    [
      'spelling out defaults',
      training({
        train: {
          ...defaults,
          optimizer: { type: 'adamw', lr: 0.05, weightDecay: 0.01, betas: [0.9, 0.999] },
        },
        valid: { split: 'valid', every: 1 },
      }),
    ],
    ['changing logEvery', training({ train: { logEvery: 2 } })],
    ['spelling a number another way', stringify(training()).replace('0.05', '5.0e-2')],
    [
      'moving a value into a param',
      { params: { lr: 0.05 }, ...training({ train: { optimizer: { type: 'adamw', lr: '${lr}' } } }) },
    ],
  ])('%s', async (_, next) => {
    const { project } = await afterRunning(training());
    project.write({ 'pipeline.yaml': next });
    expect((await run(project)).ran).toEqual([]);
  });

  test('touching a file, renaming it, or moving the project', async () => {
    const count = command('wc -c < x.npy > size.txt', 'x.npy', 'size.txt');
    const { project } = await afterRunning(training({ count }));
    utimesSync(project.path('x.npy'), new Date(), new Date());
    expect((await run(project)).ran).toEqual([]);

    const moved = createProject();
    cpSync(project.folder, moved.folder, { recursive: true });
    const data = { splits: { train: { inputs: 'x.npy', targets: 'labels.npy' } } };
    moved.write({ 'labels.npy': clusters()['y.npy'], 'pipeline.yaml': training({ data, count }) });
    expect((await run(moved)).ran).toEqual([]);
  });
});

test('a loader that gives the same bytes runs alone, and names the file that changed', async () => {
  const { project } = await afterRunning(training());
  project.write({
    'y.npy': npy(
      Uint8Array.from({ length: 48 }, (_, row) => row % 3),
      [48],
    ),
  });
  const report = await run(project);
  expect(report.ran).toEqual(['data']);
  expect(report.step('data').reason).toBe('y.npy changed');
});

test('status says what a run then does, and runs nothing', async () => {
  const { project } = await afterRunning(thawing(4));
  project.write({ 'pipeline.yaml': thawing(6) });
  const status = await run(project, { mode: 'status', targets: ['train'] });
  expect(status.having('cached')).toEqual(expect.arrayContaining(epochs('train', 1, 3)));
  expect(status.step('train@4')).toMatchObject({
    status: 'stale',
    reason: 'in this epoch, body is now frozen',
  });
  expect(status.having('unknown')).toEqual(epochs('train', 5, 7));
  expect(trained(await run(project))).toEqual(epochs('train', 4, 7));
});

test('data can come from a command that reads a model', async () => {
  const { first } = await afterRunning(
    training({
      label: command('test -s ${nodes.train.weights} && cp y.npy guessed.npy', 'y.npy', 'guessed.npy'),
      guessed: {
        type: 'loadData',
        format: 'npy',
        splits: { train: { inputs: 'x.npy', targets: 'guessed.npy' } },
      },
      student: { type: 'trainEpoch', model: 'net', data: 'guessed', epochs: 2, batchSize: 16 },
    }),
  );
  expect(first.step('student@2').metrics.updates).toBe(6);
});
