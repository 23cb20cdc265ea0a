// Training and validation with stored features: against the same without them, and whatever the store holds.
import { chmodSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { describe, expect, test, vi } from 'vitest';
import { unique } from '../../src/common/collections.ts';
import { tf } from '../../src/compute/tf.ts';
import { blobPath } from '../../src/engine/store/blobs.ts';
import { allFeatures, featuresPath, readFeatures } from '../../src/engine/store/features.ts';
import { openStore } from '../../src/engine/store/store.ts';
import { evaluators } from '../../src/evaluation/evaluators/index.ts';
import { architectures } from '../../src/models/blueprint.ts';
import { fromLayers } from '../../src/models/tfjs/architecture.ts';
import { losses } from '../../src/training/losses/index.ts';
import { CLUSTER_DATA, clusters } from '../support/data.ts';
import { DATA, fineTuning, SAMPLE_FILES } from '../support/fine-tuning.ts';
import { basics, inProcessProject, REVERSAL_DATA, reversals } from '../support/in-process.ts';
import { modelOf } from '../support/networks.ts';
import { expectClose } from '../support/numbers.ts';
import { createProject } from '../support/project.ts';

/** For the runs in this process: turns features off, and notes the cuts of those that are read. */
const spy = vi.hoisted(() => ({ isOff: false, cuts: [] }));

vi.mock('../../src/nodes/shared/features.ts', async (original) => {
  const real = await original();
  const watched = (planFor) => (split) => {
    const plan = spy.isOff ? 'trains' : planFor(split);
    spy.cuts.push(typeof plan === 'string' ? plan : `${plan.cuts.map(({ name }) => name).sort()}`);
    return plan;
  };
  return {
    ...real,
    withFeatures: (step, network, options, use) =>
      real.withFeatures(step, network, options, ({ of }) =>
        use({ of: (input, planFor) => of(input, watched(planFor)) }),
      ),
  };
});

const define = (registry, type, implementation) =>
  registry.define({ type, version: 1, description: '', options: {}, create: () => implementation });

define(evaluators, 'listing', {
  files: ['rows.json'],
  evaluate: ({ fit, tests }) =>
    tests.map(({ features }) => ({
      files: { 'rows.json': JSON.stringify([...fit.features.values, ...features.values]) },
    })),
});

define(
  architectures,
  'branching',
  fromLayers(({ inputShape, outputs }) => {
    const input = tf.input({ shape: inputShape });
    const [left, right] = ['left', 'right'].map((name) =>
      tf.layers.conv2d({ name, filters: 2, kernelSize: 19, padding: 'same' }).apply(input),
    );
    const above = tf.layers.dense({ name: 'above', units: 2 }).apply(right);
    const flat = tf.layers.flatten().apply(tf.layers.add().apply([left, above]));
    return tf.model({ inputs: input, outputs: tf.layers.dense({ units: outputs }).apply(flat) });
  }),
);

define(losses, 'hinted', {
  takes: ['classes'],
  check: () => undefined,
  layers: ['right'],
  sum: (output, _, { layers, batch }) =>
    tf.sum(
      tf.square(
        tf.sub(tf.mean(output, 1), tf.mean(tf.mul(tf.mean(layers.right, 3, true), batch.image), [1, 2, 3])),
      ),
    ),
});

const frozenBut = (...unfreeze) => ({
  type: 'freeze',
  model: 'net',
  preset: 'frozenTrunk',
  rules: unfreeze.map((pattern) => ({ unfreeze: pattern })),
  evalMode: true,
});

/** Adam would blow up the rounding of gradients that are nearly zero. */
function withFreezing(nodes, freeze, valid) {
  return {
    ...nodes,
    frozen: { ...freeze, model: nodes.train.model },
    train: { ...nodes.train, freeze: 'frozen', optimizer: { type: 'sgd', lr: 0.1 } },
    valid: { type: 'validate', model: 'train', data: 'data', split: 'train', ...valid },
  };
}

describe('features change only the rounding', () => {
  // One long text among short ones has the batches packed, and is truncated.
  const texts = [
    'The tea was good. It was hot. '.repeat(6),
    'It rained',
    'No one was there!',
    'The sun',
    'Tea',
  ];
  const rows = texts.map((text, at) => ({
    text,
    second: texts.at(at - 2),
    label: 'ab'[at % 2],
    score: at / 5,
  }));
  const files = {
    ...SAMPLE_FILES,
    ...reversals(8),
    ...clusters({ count: 8, shape: [8, 8, 3] }),
    'rows.jsonl': rows.map((row) => JSON.stringify(row)).join('\n'),
    'others.jsonl': rows.map(({ text, label }) => JSON.stringify({ text: `No ${text}`, label })).join('\n'),
  };

  /** Fresh feed-forward layers that are wide enough to be worth storing. */
  function widened(checkpoint, data, config, reset, net) {
    const nodes = fineTuning(checkpoint, data, { config, reset, ...net });
    return { ...nodes, train: { ...nodes.train, batchSize: 3 } };
  }
  const bert = (checkpoint, data, net) =>
    widened(checkpoint, data, { intermediate_size: 512 }, ['*intermediate.*', '*output.dense.weight'], net);
  const gpt2 = (data) => widened('gpt2-causal', data, { n_inner: 512 }, '*.mlp.*', { maxLength: 24 });
  const stack = { width: 8, heads: 2, layers: 2, feedForward: 512, dropout: 0.1 };
  const own = (data, net, train) => basics({ data, net, train: { batchSize: 3, ...train } });
  const resnet = { type: 'resnet', depth: 8, widths: [64, 64], blocks: [1, 1] };
  const headed = own(CLUSTER_DATA, {
    arch: resnet,
    heads: { top: 'data', low: { data: 'data', layer: 'layer1' } },
  });

  test.each(
    [
      ["BERT's head, on pairs", bert('bert-pairs', 'pairs', { maxLength: 24 }), [], '(pooler)'],
      [
        "BERT's last block, with LoRA, adapters and prompts",
        bert('bert-masked', 'classes', { adapters: 2, prompts: 2, lora: 2 }),
        ['bert.encoder.layer.1.*'],
        'bert.encoder.layer.0',
      ],
      ["BERT's tagger", bert('bert-tokens', 'tags'), [], 'bert.encoder.layer.1'],
      ["RoBERTa's head", bert('roberta-masked', 'classes'), [], '(first token)'],
      [
        "DistilBERT's head",
        widened('distilbert-masked', 'classes', { hidden_dim: 512 }, '*.ffn.*'),
        [],
        '(first token)',
      ],
      [
        'embeddings of pairs',
        bert('sentences', 'scores'),
        ['encoder.layer.1.*'],
        'encoder.layer.0,encoder.layer.0#2',
      ],
      ['GPT-2, on prompts and completions', gpt2('translations'), ['transformer.h.1.*'], 'transformer.h.0'],
      ["GPT-2's classifier", gpt2('classes'), [], '(features)'],
      [
        'Llama, with its tied table',
        widened('llama-tied', 'texts', { intermediate_size: 512 }, '*.mlp.*', { maxLength: 24 }),
        ['model.layers.1.*'],
        'model.layers.0',
      ],
      [
        'T5',
        widened('t5-relu', 'translations', { d_ff: 512 }, '*.DenseReluDense.*'),
        ['decoder.block.1.*'],
        'decoder.block.0,encoder.block.1',
      ],
      ["ViT's last block", bert('vit-classes', 'pictures'), ['vit.encoder.layer.1.*'], 'vit.encoder.layer.0'],
      [
        "DINOv2's head",
        widened('dinov2-classes', 'pictures', { mlp_ratio: 64 }, '*.mlp.*'),
        [],
        '(features)',
      ],
      ["the head of timm's ResNet", fineTuning('timm-resnet', 'pictures'), [], 'avgpool'],
      [
        "pipe's own encoder and decoder",
        own(REVERSAL_DATA, { arch: { type: 'transformer', ...stack } }, { accumulate: 2 }),
        ['decoder.blocks.1.*'],
        'decoder.blocks.0,encoder.blocks.1',
      ],
      [
        'a quantized resnet with live statistics',
        {
          ...own(CLUSTER_DATA, { arch: resnet }, { model: 'small' }),
          small: { type: 'quantize', model: 'net' },
        },
        ['layer2.*'],
        'layer1.0',
      ],
      [
        'a tf.layers model with branches, under a loss that reads a layer and the inputs',
        own(CLUSTER_DATA, { arch: 'branching' }, { loss: 'hinted' }),
        ['above.*'],
        'left,right',
      ],
      [
        'two heads',
        {
          ...headed,
          train: { ...headed.train, data: ['top', 'low'].map((head) => ({ data: 'data', head })) },
        },
        [],
        'avgpool layer1.0',
        { head: 'low' },
      ],
    ].map((row) => row.concat(undefined).slice(0, 5)),
  )('of %s', async (_, nodes, unfrozen, cuts, valid) => {
    const project = inProcessProject(files);
    const run = (isOff, store) => {
      Object.assign(spy, { isOff, cuts: [] });
      return project.run(withFreezing(nodes, frozenBut(...unfrozen), valid), { store });
    };
    const [plain, stored] = [await run(true, 'plain'), await run(false, 'stored')];
    expect(unique(spy.cuts).join(' ')).toBe(cuts);
    expect(spy.cuts.length).toBeGreaterThan(1);

    for (const id of ['train@1', 'valid@1']) {
      expect(Object.keys(stored.metrics(id))).toEqual(Object.keys(plain.metrics(id)));
      expectClose(Object.values(stored.metrics(id)), Object.values(plain.metrics(id)), 1e-5, id);
    }
    const [ours, theirs] = [stored, plain].map((report) =>
      Object.values(modelOf(report, 'train@1').weights).flatMap(({ values }) => [...values]),
    );
    expectClose(ours, theirs, 1e-5, 'weights');
  });

  test.each([
    ['the features', own(CLUSTER_DATA, { arch: resnet }), [], undefined, 'avgpool'],
    [
      'a layer below those that train',
      own(CLUSTER_DATA, { arch: resnet }),
      ['layer2.*'],
      'layer1',
      'layer1.0',
    ],
    [
      'single texts, in a model of pairs',
      bert('sentences', 'scores'),
      ['encoder.layer.1.*'],
      undefined,
      'encoder.layer.0',
    ],
    [
      "T5's encoder",
      widened('t5-relu', 'translations', { d_ff: 512 }, '*.DenseReluDense.*'),
      ['encoder.block.1.*'],
      'encoder',
      'encoder.block.0',
    ],
  ])('of what a probe reads of %s', async (_, nodes, unfrozen, layer, cut) => {
    const project = inProcessProject(files);
    const { valid, ...trained } = withFreezing(nodes, frozenBut(...unfrozen));
    const texts = { ...DATA.classes, splits: { train: 'others.jsonl' }, holdout: { valid: 0.4 } };
    const labelled = nodes.data === CLUSTER_DATA ? CLUSTER_DATA : texts;
    const probe = { type: 'downstreamEval', model: 'train', data: 'labelled', evaluators: 'listing', layer };
    async function rowsRead(isOff, seed) {
      Object.assign(spy, { isOff, cuts: [] });
      const report = await project.run({ ...trained, labelled, probe: { ...probe, seed } });
      return JSON.parse(readFileSync(report.path('probe@1', 'listing.rows'), 'utf8'));
    }
    // Another seed has only the probe run again.
    const plain = await rowsRead(true, 1);
    expectClose(await rowsRead(false, 2), plain, 1e-5);
    expect(spy.cuts).toEqual([cut, cut]);
  });
});

test.each([
  ['a large model has features', 2100, {}, 2],
  ['a small model has none, so that its stored results hold', 8, {}, 0],
  ['an evaluation of the average has none', 2100, { useEma: true }, 1],
])('without evalMode, %s', async (_, units, valid, count) => {
  const project = inProcessProject(clusters({ count: 8, shape: [1024] }));
  spy.isOff = false;
  await project.run(
    basics({
      net: { arch: { type: 'mlp', hidden: [units] } },
      frozen: { type: 'freeze', model: 'net', preset: 'frozenTrunk' },
      train: { freeze: 'frozen', ema: valid.useEma && 0.9 },
      valid: { type: 'validate', model: 'train', data: 'data', ...valid },
    }),
  );
  expect(allFeatures(openStore(project.path('artifacts')))).toHaveLength(count);
});

describe('evalMode', () => {
  const nodes = (freeze) =>
    basics({
      net: { arch: { type: 'mlp', hidden: [8, 8], dropout: 0.5 } },
      frozen: { type: 'freeze', model: 'net', ...freeze },
      train: { freeze: 'frozen', epochs: 2 },
    });

  test('changes only the epochs that have frozen blocks', async () => {
    const project = inProcessProject();
    const rules = [{ freeze: 'fc1.*', fromEpoch: 2 }];
    const before = await project.run(nodes({ rules }));
    expect((await project.run(nodes({ rules, evalMode: false }))).ran).toEqual([]);
    const after = await project.run(nodes({ rules, evalMode: true }));
    expect(after.ran).toEqual(['frozen', 'train@2']);
    expect(after.digest('train@2')).not.toBe(before.digest('train@2'));
  });

  test('is refused together with liveStatistics', async () => {
    const both = nodes({ preset: 'frozenTrunk', evalMode: true, liveStatistics: true });
    expect(await inProcessProject().refusal(both)).toContain('Remove `evalMode` or `liveStatistics`.');
  });
});

describe('through the command', () => {
  const pipeline = (train) => ({
    nodes: basics({
      net: { arch: { type: 'mlp', hidden: [16, 8], dropout: 0.1 } },
      frozen: frozenBut(),
      train: { freeze: 'frozen', epochs: 2, ...train },
      valid: { type: 'validate', model: 'train', data: 'data', split: ['train', 'valid'] },
    }),
  });
  const projectWith = (train) =>
    createProject({ ...clusters({ count: 24, shape: [1024] }), 'pipeline.yaml': pipeline(train) });

  /** An entry that is computed again is a new file. */
  function entriesIn(project) {
    const store = openStore(project.path('artifacts'));
    return allFeatures(store).map((key) => {
      const [entry, { digest }] = [featuresPath(store, key), readFeatures(store, key).values];
      return { entry, made: statSync(entry).birthtimeMs, blob: blobPath(store, digest) };
    });
  }

  test("later epochs, validation and a sweep's copies share one entry for each split", async () => {
    const project = projectWith();
    await project.run();
    const entries = entriesIn(project);
    expect(entries).toHaveLength(2);
    const sweep = ['--set', 'train.epochs=3', '--sweep', 'train.optimizer.lr=0.1,0.2'];
    const later = await project.run(...sweep);
    expect(later.ran).toHaveLength(12);
    expect(entriesIn(project)).toEqual(entries);

    // Training computed those of its split. Validation, with batches of another size, gives the same bytes.
    for (const { entry } of entries) rmSync(entry);
    expect((await project.run('--set', 'valid.batchSize=5')).ran).toEqual(['valid@1', 'valid@2']);
    expect(entriesIn(project).map(({ blob }) => blob)).toEqual(entries.map(({ blob }) => blob));

    // Both copies want the features at once.
    const fresh = projectWith();
    expect((await fresh.run(...sweep, '-j', '2')).results).toEqual(later.results);
    expect(entriesIn(fresh)).toHaveLength(2);
  });

  test('results are the same bytes with the features present, deleted or damaged', async () => {
    const { results } = await projectWith({ epochs: 5 }).run();
    const project = projectWith({ epochs: 1 });
    await project.run();
    const flipped = (path) => {
      const bytes = readFileSync(path);
      bytes[bytes.length >> 1] ^= 0x40;
      chmodSync(path, 0o644);
      writeFileSync(path, bytes);
    };
    const harms = [
      ({ entry }) => rmSync(entry),
      ({ blob }) => rmSync(blob),
      ({ entry }) => flipped(entry),
      ({ blob }) => flipped(blob),
    ];
    let last;
    for (const [at, harm] of harms.entries()) {
      entriesIn(project).forEach(harm);
      last = await project.run('--set', `train.epochs=${at + 2}`);
      expect(last.ran).toEqual([`train@${at + 2}`, `valid@${at + 2}`]);
    }
    expect(last.results).toEqual(results);
  });

  test('the reference runtime has features of its own, and agrees', async () => {
    const project = projectWith();
    const compiled = await project.run();
    const reference = await project.run('--runtime', 'reference', '--set', 'train.epochs=3');
    expect(entriesIn(project)).toHaveLength(4);
    const again = await projectWith({ epochs: 3 }).run();
    expect(compiled.results['valid@2']).toEqual(again.results['valid@2']);
    const scores = (report) => Object.values(report.step('valid@3').metrics);
    expectClose(scores(reference), scores(again), 1e-5);
  });
});
