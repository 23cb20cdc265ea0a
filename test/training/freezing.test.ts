import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { range, unique } from '../../src/common/collections.ts';
import { inOrder } from '../../src/compute/ir/graph.ts';
import { trace } from '../../src/compute/trace/tracer.ts';
import { scalar } from '../../src/tensors/arrays.ts';
import { decodeSafetensors } from '../../src/tensors/safetensors.ts';
import { presets, resolveRules, unfrozenIn } from '../../src/training/freezing.ts';
import { losses } from '../../src/training/losses/index.ts';
import { optimizers } from '../../src/training/optimizers/index.ts';
import { batchProgram } from '../../src/training/programs.ts';
import { CLUSTER_DATA, clusters, npy } from '../support/data.ts';
import { basics, inProcessProject } from '../support/in-process.ts';
import { networkFrom, randomBatch, unevenWeights, ZOO } from '../support/networks.ts';
import { expectClose } from '../support/numbers.ts';
import { createProject } from '../support/project.ts';

function trainableIn(model, preset, epoch = 1) {
  const { weights } = networkFrom(ZOO[model]);
  return unfrozenIn(resolveRules({ preset: presets.choose(preset) }, weights), weights, epoch).trainable;
}

describe('a preset', () => {
  test.each([
    ['frozenTrunk', 'small resnet', 'fc.weight fc.bias'],
    [
      'frozenTrunk',
      'two heads',
      'heads.kind.fc1.weight heads.kind.fc1.bias heads.kind.weight heads.kind.bias heads.size.weight heads.size.bias',
    ],
    ['bitfit', 'mlp', 'fc1.bias norm1.bias fc2.bias norm2.bias head.weight head.bias'],
    [
      'projections',
      'vit',
      'patch_embed.proj.weight patch_embed.proj.bias cls_token pos_embed head.weight head.bias',
    ],
  ])('%s of the %s trains what it says', (preset, model, names) => {
    expect(Object.keys(trainableIn(model, preset)).sort()).toEqual(names.split(' ').sort());
  });

  test('gradual thaws a block at a time from the top, each at a lower rate', () => {
    const preset = { type: 'gradual', every: 2, lrFactor: 0.5 };
    const thawed = (epoch) =>
      unique(
        Object.entries(trainableIn('small resnet', preset, epoch)).map(
          ([name, scale]) => `${name.split('.')[0]} ${scale}`,
        ),
      );
    expect(thawed(2)).toEqual(['fc 1']);
    expect(thawed(5)).toEqual(['layer2 0.25', 'layer3 0.5', 'fc 1']);
    expect(thawed(9).slice(0, 2)).toEqual(['conv1 0.0625', 'bn1 0.0625']);
  });

  test('gradual thaws the trunk in stages, at a rate of its own', () => {
    const preset = { type: 'gradual', stages: 2, lrScale: 0.1 };
    const thawed = (epoch) =>
      unique(
        Object.entries(trainableIn('small resnet', preset, epoch)).map(
          ([name, scale]) => `${name.split('.')[0]} ${scale}`,
        ),
      );
    expect(thawed(1)).toEqual(['fc 1']);
    expect(thawed(2)).toEqual(['layer2 0.1', 'layer3 0.1', 'fc 1']);
    expect(thawed(3)).toEqual(['conv1 0.1', 'bn1 0.1', 'layer1 0.1', ...thawed(2)]);
  });

  test('is refused by a model that has nothing for it', () => {
    expect(() => trainableIn('mlp', 'additions')).toThrow('no adapters, prompts or LoRA');
  });
});

test('a frozen trunk costs no backward pass', () => {
  const network = networkFrom(ZOO['small resnet']);
  const weights = unevenWeights(network);
  const gradientsOfConvolutions = (preset) => {
    const rules = unfrozenIn(resolveRules({ preset }, network.weights), network.weights, 1);
    const spec = { ...rules, optimizer: optimizers.choose('sgd'), undecayed: [] };
    const task = { output: 'output', loss: losses.choose('crossEntropy'), views: 1 };
    const trained = Object.keys(rules.trainable);
    const program = batchProgram({ model: network }, spec, {
      task,
      turn: 0,
      state: [],
      trained,
      accumulated: [],
      groups: [trained],
    });
    const { graph } = trace(
      program,
      { ...randomBatch(network), scale: scalar(1), 'lr:0': scalar(1) },
      (name) => weights[name],
    );
    return inOrder(graph).filter(({ op }) => op.startsWith('Conv2DBackprop')).length;
  };
  expect(gradientsOfConvolutions(undefined)).toBe(9 + 8);
  expect(gradientsOfConvolutions(presets.choose('frozenTrunk'))).toBe(0);
});

describe('a frozen backbone', () => {
  const nodes = (options) =>
    basics({
      net: { arch: { type: 'mlp', hidden: [8], norm: 'batchNorm' } },
      rules: { type: 'freeze', model: 'net', rules: [{ freeze: ['fc1.*', 'norm1.*'] }], ...options },
      train: { freeze: 'rules', ema: 0.9, optimizer: { type: 'adamw', weightDecay: 0.5 } },
    });
  const moved = (report, output) => {
    const [before, after] = [report.weights('net'), report.weights('train@1', output)];
    return Object.keys(after).filter((name) => after[name].join() !== before[name].join());
  };

  test('keeps every byte, statistics included, under weight decay and in the EMA', async () => {
    const report = await inProcessProject().run(nodes());
    for (const output of ['weights', 'ema'])
      expect(moved(report, output)).toEqual(['head.bias', 'head.weight']);
    expect(report.metrics('train@1').trainable).toBe(27 / (56 + 16 + 27));
  });

  test('has its statistics follow the data if that is asked for', async () => {
    const report = await inProcessProject().run(nodes({ liveStatistics: true }));
    expect(moved(report)).toEqual(['head.bias', 'head.weight', 'norm1.running_mean', 'norm1.running_var']);
  });
});

test('of two layers of one shape, the one that thaws late starts its own Adam at step 0', async () => {
  const [x, y, lr] = [1.5, 4, 0.1];
  const project = inProcessProject({
    'x.npy': npy(Float32Array.of(x, x), [2, 1]),
    'y.npy': npy(Float32Array.of(y, y), [2]),
  });
  const layer = (name) => ({ type: 'dense', name, units: 1, bias: false });
  const nodes = basics({
    data: { ...CLUSTER_DATA, holdout: undefined },
    net: { arch: { type: 'sequential', layers: [layer('a'), layer('b')] } },
    rules: {
      type: 'freeze',
      model: 'net',
      rules: [{ freeze: 'a.*' }, { unfreeze: 'a.*', fromEpoch: 3, lrScale: 0.5 }],
    },
    train: { freeze: 'rules', epochs: 4, batchSize: 1, logEvery: 1, optimizer: { type: 'adam', lr } },
  });
  // Stopped in the middle of the epochs on both sides of the thaw.
  for (const epoch of [2, 3])
    await project.interrupted(nodes, ({ kind, step }) => kind === 'progress' && step.id === `train@${epoch}`);
  const report = await project.run(nodes);
  expect(report.step('train@3').resumedAt).toBe(5);

  const [a, b] = ['a', 'b'].map((name) => ({
    value: report.weights('net')[`${name}.weight`][0],
    mean: 0,
    square: 0,
    step: 0,
  }));
  const adam = (weight, gradient, rate) => {
    weight.step++;
    weight.mean = 0.9 * weight.mean + 0.1 * gradient;
    weight.square = 0.999 * weight.square + 0.001 * gradient ** 2;
    weight.value -=
      (rate * weight.mean) /
      (1 - 0.9 ** weight.step) /
      (Math.sqrt(weight.square / (1 - 0.999 ** weight.step)) + 1e-8);
  };
  for (const update of range(8)) {
    const slope = 2 * (a.value * b.value * x - y) * x;
    const [ofA, ofB] = [slope * b.value, slope * a.value];
    if (update >= 4) adam(a, ofA, lr / 2);
    adam(b, ofB, lr);
  }
  expectClose(Object.values(report.weights('train@4')), [a.value, b.value], 1e-6);
  const stateOf = (id) => Object.keys(decodeSafetensors(readFileSync(report.path(id, 'optimizer'))).tensors);
  expect(stateOf('train@2')).toEqual(['b.weight.exp_avg', 'b.weight.exp_avg_sq', 'b.weight.step']);
});

describe('a pattern that matches nothing', () => {
  const rules = [{ freeze: 'head.*' }, { freeze: ['fc1.*', 'fc9.*'] }];
  const later = (model, more) =>
    basics({
      ...more,
      rules: { type: 'freeze', model, rules },
      tune: { ...basics().train, model, freeze: 'rules' },
    });
  const valid = { type: 'validate', model: 'train@last', data: 'data' };

  test('stops the run before any training, with status 2 and its place', async () => {
    const project = createProject({ ...clusters(), 'pipeline.yaml': { nodes: later('train') } });
    const { status, stderr } = await project.pipe('run', 'pipeline.yaml');
    const line = project
      .read('pipeline.yaml')
      .split('\n')
      .findIndex((text) => text.includes('fc9'));
    expect(stderr).toContain(
      `pipeline.yaml:${line + 1}:13: The pattern "fc9.*" matches no weight. Did you mean "fc1.*"?`,
    );
    expect(stderr).not.toContain('train@1');
    expect(status).toBe(2);
  });

  test.each([
    ['a checkpoint', { source: { type: 'checkpoint', model: 'train' } }],
    ['a merge', { source: { type: 'mergeModels', models: ['net', 'train'] } }],
    ['a quantized model', { source: { type: 'quantize', model: 'train' } }],
    ['a rebuilt model', { source: { type: 'buildModel', from: 'train' } }],
    [
      'the winner of a sweep',
      {
        train: { matrix: { batchSize: [4, 8] } },
        valid,
        source: { type: 'select', model: 'train', metric: 'valid.loss' },
      },
    ],
    [
      'the winner among architectures',
      {
        net: { matrix: { 'arch.hidden': [[4], [5]] } },
        valid,
        source: { type: 'select', model: 'train', metric: 'valid.loss' },
      },
    ],
  ])('is found before any training in %s', async (_, more) => {
    expect(await inProcessProject().refusal(later('source', more))).toMatch(
      /pipeline\.yaml:\d+:\d+: The pattern "fc9\.\*"/,
    );
  });

  test('in a file that the run has yet to write is found as soon as that is there', async () => {
    const out = { type: 'export', model: 'train', to: 'w.safetensors' };
    const report = await inProcessProject().attempt(
      later('source', { out, source: { type: 'buildModel', weights: 'w.safetensors' } }),
    );
    expect(report.step('rules').error).toMatch(/pipeline\.yaml:\d+:\d+: The pattern/);
    expect(report.ran).not.toContain('tune@1');
  });
});

test('rules that leave nothing to train, or statistics that the model lacks, are refused', async () => {
  const refusal = (options) =>
    inProcessProject().refusal(
      basics({ rules: { type: 'freeze', model: 'net', ...options }, train: { freeze: 'rules', epochs: 3 } }),
    );
  expect(await refusal({ rules: [{ freeze: '*', fromEpoch: 2 }] })).toContain(
    'Every weight is frozen in epoch 2',
  );
  expect(await refusal({ preset: 'bitfit', liveStatistics: true })).toContain('has no batchNorm');
});
