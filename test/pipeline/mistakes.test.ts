// In each pipeline here, ‹ marks the place that the error must point at.
import { describe, expect, test } from 'vitest';
import { UserError } from '../../src/common/errors.ts';
import { clusters } from '../support/data.ts';
import { attempt, load } from '../support/engine.ts';
import { createProject } from '../support/project.ts';

const BASE = `nodes:
  data:
    type: loadData
    format: npy
    splits:
      train: {inputs: x.npy, targets: y.npy}
    holdout: {valid: 0.25}
  net:
    type: buildModel
    data: data
    arch: {type: sequential, layers: [{type: dense, name: body, units: 4}, relu, dense]}
  train:
    type: trainEpoch
    model: net
    data: data
    epochs: 2
    batchSize: 8
    optimizer: {type: adam, lr: 0.01}
  valid: {type: validate, model: train, data: data}
`;

const changed = (from, to) => BASE.replace(from, () => to);
const adding = (...lines) => `${BASE}${lines.join('\n')}\n`;
const claiming = (check) => adding('claims:', `  - check: ‹${check}`);
const sweeping = (matrix) => changed('epochs: 2', `epochs: 2\n    matrix: ${matrix}`);
const commanding = (options) => adding(`  a: {type: command, ${options}}`);

async function errorOf(files, options) {
  const project = createProject({ ...clusters(), ...files });
  const on = ({ kind, step }) => expect(kind === 'started' && step.node.type.type).not.toBe('trainEpoch');
  const error = await attempt(project, { ...options, on }).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(UserError);
  return error.message.replaceAll(`${project.folder}/`, '');
}

describe('a mistake stops the run before any training, and is pointed at', () => {
  test.each([
    ['Unknown option "epoch". Did you mean "epochs"?', changed('epochs', '‹epoch')],
    ['Did you mean "batchSize"?', changed('batchSize', '‹batch_size')],
    ['Did you mean "weightDecay"?', changed('lr: 0.01', '‹weight_decay: 0.1')],
    ['Unknown section "node". Did you mean "nodes"?', changed('nodes', '‹node')],
    ['Unknown node type "train". Did you mean "trainEpoch"?', changed('trainEpoch', '‹train')],
    ['Unknown optimizer "adma". Did you mean "adam"?', changed('adam', '‹adma')],
    ['Unknown layer "Relu". Did you mean "relu"?', changed('relu', '‹Relu')],
    ['This node needs a `type`', adding('  ‹more: {model: net}')],
    ['There is no node "nett". Did you mean "net"?', changed('model: net', 'model: ‹nett')],
    ['does not give a model. These do: net, train.', changed('model: net', 'model: ‹data')],
    [
      '`model` is missing',
      changed('  train:\n    type: trainEpoch\n    model: net', '  ‹train:\n    type: trainEpoch'),
    ],
    ['`epochs` must be a number, not the text "two"', changed('epochs: 2', 'epochs: ‹two')],
    ['`epochs` must be a whole number', changed('epochs: 2', 'epochs: ‹2.5')],
    ['`epochs` must be at least 1', changed('epochs: 2', 'epochs: ‹0')],
    ['Write 10000, with no quotes', changed('epochs: 2', 'epochs: ‹10_000')],
    ['Write 1e-4, with no quotes', changed('0.01', '‹"1e-4"')],
    ['must be a number, not NaN', changed('0.01', '‹.nan')],
    ['decimal point', changed('0.01', '0,‹01')],
    ['decimal point', changed('epochs: 2', 'epochs: 2\n    clipNorm: ‹0,5')],
    ['Write false.', changed('epochs: 2', 'epochs: 2\n    shuffle: ‹no')],
    ['`epochs` has no value', changed('epochs: 2', '‹epochs:')],
    ['Put a space after the colon', changed('lr: 0.01', '‹lr:0.01')],
    ['given twice: here and at pipeline.yaml:16:5', changed('epochs: 2', 'epochs: 2\n    ‹epochs: 3')],
    ['cannot be indented with tabs', changed('    epochs', '‹\tepochs')],
    ['no-break space', changed('epochs: 2', 'epochs:‹\u00a02')],
    ['no-break space', changed('  net:', '‹\u00a0\u00a0net:')],
    ['Markdown fence', `‹\`\`\`yaml\n${BASE}\`\`\``],
    ['one YAML document', adding('‹---', 'nodes: {}')],
    ['Unresolved tag', changed('epochs: 2', 'epochs: ‹!!timestamp 2001-01-01')],
    ['There is no anchor &.bias', changed('epochs: 2', 'epochs: ‹*.bias')],
    ['This file is empty', '‹# Nothing yet.\n'],
    ['A pipeline must be a map', '‹- a\n'],
    ["cannot be a node's name", adding('  ‹a.b: {type: command, run: ls}')],
    [
      'form a cycle, each needing the next: net → train → net',
      changed('buildModel', 'buildModel\n    from: ‹train'),
    ],
    [
      'form a cycle',
      adding(
        '  ‹a: {type: command, run: ls, inputs: q, outputs: p}',
        '  b: {type: command, run: ls, inputs: p, outputs: q}',
      ),
    ],
    ['There is no file x.np. Did you mean "x.npy"?', changed('x.npy', '‹x.np')],
    ['Write paths with /', changed('x.npy', '‹data\\raw\\x.npy')],
    ['Run: npm install no-such-data', changed('x.npy', '‹npm:no-such-data/x')],
    ['needs its checksum', changed('x.npy', '‹http://127.0.0.1/x.npy')],
    ['64 hexadecimal digits', changed('x.npy', '{url: "http://127.0.0.1/x.npy", sha256: ‹abc}')],
    ['must start with https://', changed('x.npy', `{url: ‹x.npy, sha256: ${'a'.repeat(64)}}`)],
    [
      'must lie inside the archive',
      changed('x.npy', `{url: "http://127.0.0.1/x", sha256: ${'a'.repeat(64)}, path: ‹../x}`),
    ],
    [
      'matches no weight. Did you mean "body.*"?',
      adding('  ice: {type: freeze, model: net, rules: [{freeze: ‹"bodi.*"}]}'),
    ],
    ['has no split "vaild". Did you mean "valid"?', changed('model: train,', 'model: train, split: ‹vaild,')],
    ['has no epoch 3', changed('model: train,', 'model: ‹train@3,')],
    [
      'has no metric "acuracy". Did you mean "accuracy"?',
      adding('  best: {type: checkpoint, model: train, metric: ‹valid.acuracy}'),
    ],
    ['Use `splitSeed`', changed('format: npy', 'format: npy\n    seed: ‹2')],

    ['There is no param "n". ', changed('epochs: 2', 'epochs: ‹${n}')],
    ['add --set n=VALUE', `params:\n  n: ‹???\n${changed('epochs: 2', 'epochs: ${n}')}`],
    ['needs a param in quotes: "${lr}"', changed('0.01', '$‹{lr}')],
    [
      'never come to a value: n → m → n',
      `params:\n  n: \${m}\n  m: ‹\${n}\n${changed('epochs: 2', 'epochs: ${n}')}`,
    ],
    ["For the shell's own variable", commanding('run: ‹"echo ${HOME}"')],

    ['is not seed, a param, or an option', sweeping('{‹batchsize: [1, 2]}')],
    ['has this value twice', sweeping('{batchSize: [1, ‹1]}')],
    ['needs a list of values', sweeping('{way: ‹{a: null}}')],
    ['`batchSize` must be at least 1', sweeping('{batchSize: [1, ‹0]}')],
    [
      'Put it on net',
      `params: {n: 4}\n${sweeping('{‹n: [1, 2]}').replace('units: 4', () => 'units: "${n}"')}`,
    ],
    ['uses a seed', changed('model: train,', 'model: train, matrix: {‹seed: [1, 2]},')],
    [
      'Its values are: 1, 2',
      sweeping('{batchSize: [1, 2]}').replace('model: train,', 'model: ‹"train[batchSize=3]",'),
    ],
    [
      'Put the axis in the path',
      `${sweeping('{batchSize: [1, 2]}')}  best: {type: checkpoint, model: train, to: ‹out}`,
    ],

    ['has no metric "los". Did you mean "loss"?', claiming('valid.los < 1')],
    ['There is no node "vaild"', claiming('vaild.loss < 1')],
    ['To compare, write ==', claiming('valid.loss = 1')],
    ['must compare something', claiming('valid.loss')],
    ['Join comparisons with `and`', claiming('0 < valid.loss < 1')],
    ['There is no function "exit"', claiming('exit(1) > 0')],

    ['No file matches *.csv', commanding('run: ls, inputs: ‹"*.csv"')],
    ['both read and written', commanding('run: ls, inputs: ‹x.npy, outputs: x.npy')],
    ['holds the pipeline itself', commanding('run: ls, outputs: ‹.')],
    ['holds the store', commanding('run: ls, outputs: ‹artifacts')],
    ['is part of the store', commanding('run: ls, outputs: ‹artifacts/store/blobs')],
    ['cannot be a glob', commanding('run: ls, outputs: ‹out/*.txt')],
    [
      'would both write to out/x',
      `${commanding('run: ls, outputs: out')}  b: {type: command, run: ls, outputs: ‹out/x}`,
    ],
    ['Did you mean "weights"?', commanding('run: ‹"ls ${nodes.train.weight}"')],
  ])('%s', async (advice, marked) => {
    const before = marked.slice(0, marked.indexOf('‹')).split('\n');
    const text = marked.replace('‹', '');
    const [head, line, underline] = (await errorOf({ 'pipeline.yaml': text })).split('\n');
    expect(head).toContain(advice);
    expect(head.split(': ')[0]).toBe(`pipeline.yaml:${before.length}:${before.at(-1).length + 1}`);
    // Of a long line, only a part is shown.
    if (text.includes('sha256: a')) return;
    expect(line).toBe(`  ${before.length} | ${text.split('\n')[before.length - 1].replace('\t', ' ')}`);
    expect(underline.indexOf('^') - line.indexOf('| ') - 2).toBe(before.at(-1).length);
  });

  test('with the other mistakes of its kind', async () => {
    const message = await errorOf({ 'pipeline.yaml': changed('epochs', 'epoch').replace('relu', 'rellu') });
    expect(message.match(/^pipeline.yaml:\d+/gm)).toEqual(['pipeline.yaml:11', 'pipeline.yaml:16']);
  });

  test('in the file that holds it', async () => {
    const message = await errorOf({
      'pipeline.yaml': 'extends: sub/base.yaml',
      'sub/base.yaml': changed('epochs', 'epoch'),
    });
    expect(message).toMatch(/^sub\/base.yaml:16:5: /);
    expect(await errorOf({ 'pipeline.yaml': 'extends: b.yaml', 'b.yaml': 'extends: pipeline.yaml' })).toMatch(
      /^b.yaml:1:10: .*extending itself/,
    );
  });
});

test.each([
  [{ set: ['epoch=3'] }, /^--set:1:1: There is no param "epoch"/],
  [{ set: ['trian.epochs=3'] }, /Did you mean "train"/],
  [{ set: ['train.epoch=3'] }, /^--set:1:1: .*Did you mean "epochs"/],
  [{ set: ['train.epochs=x'] }, /^--set:1:14: `epochs` must be a number/],
  [{ set: ['train.epochs'] }, /takes PATH=VALUE/],
  [{ set: ['train.epochs='] }, /takes PATH=VALUE/],
  [{ set: ['train=3'] }, /Say which of its options/],
  [{ set: ['net.arch.layers.bdy.units=3'] }, /Did you mean "body"/],
  [{ set: ['unused=2'] }, /Nothing uses the param unused/],
  [{ set: ['size=run #3'] }, /takes this for a comment/],
  [{ set: ['size=2'] }, /train sweeps size, so this would be ignored/],
  [{ set: ['train.optimizer.lr=2'] }, /train sweeps optimizer.lr/],
  [{ set: ['train.ema.decay=0.5'] }, /Set it in a case: train.matrix.way.a.ema.decay/],
  [{ sweep: ['unused=1,2'] }, /Nothing uses the param unused/],
  [{ sweep: ['seed=1,x'] }, /^--sweep:1:8: A seed is a whole number/],
  [{ targets: ['vald'] }, /Did you mean "valid"/],
])('%j is refused', async (options, message) => {
  const swept = sweeping(
    '{size: [1, 2], optimizer.lr: [1], way: {a: {ema: {decay: 0.9}}, b: {ema: null}}}',
  ).replace('batchSize: 8', () => 'batchSize: ${size}');
  expect(await errorOf({ 'pipeline.yaml': `params: {unused: 1, size: 8}\n${swept}` }, options)).toMatch(
    message,
  );
});

describe('a runaway pipeline is refused', () => {
  const lines = (count, line) => Array.from({ length: count }, (_, index) => line(index)).join('\n');
  const tenOf = (item) => Array(10).fill(item);
  const using = (param) => `\nnodes: {a: {type: command, run: ["echo", "\${${param}}"]}}`;
  const hundred = JSON.stringify([...Array(100).keys()].map((n) => n + 1));
  test.each([
    ['8,000,000 bytes', `#${' '.repeat(8_000_000)}`],
    ['64 levels', `nodes: ${'['.repeat(100_000)}`],
    ['64 levels', `nodes: ${'[a, '.repeat(5000)}${']'.repeat(5000)}`],
    ['64 levels', `nodes:\n${'- '.repeat(20_000)}a`],
    ['64 levels', `x-0: &a0 [1]\n${lines(99, (n) => `x-${n + 1}: &a${n + 1} [*a${n}]`)}`],
    ['2,000,000 values', `x-0: &a0 1\n${lines(12, (n) => `x-${n + 1}: &a${n + 1} [${tenOf(`*a${n}`)}]`)}`],
    [
      '2,000,000 values',
      `params:\n  p0: 1\n${lines(12, (n) => `  p${n + 1}: [${tenOf(`"\${p${n}}"`)}]`)}${using('p12')}`,
    ],
    [
      '1,000,000 characters',
      `params:\n  p0: ${'x'.repeat(100)}\n${lines(12, (n) => `  p${n + 1}: ${tenOf(`\${p${n}}`).join('')}`)}${using('p12')}`,
    ],
    ['64 deep', `params:\n  p0: 1\n${lines(5000, (n) => `  p${n + 1}: \${p${n}}`)}${using('p5000')}`],
    ['100,000 nodes', sweeping(`{seed: ${hundred}, batchSize: ${hundred}, optimizer.lr: ${hundred}}`)],
    ['1,000,000', changed('epochs: 2', 'epochs: 1e9')],
    ['1,000,000 steps', changed('epochs: 2', 'epochs: 600000')],
    ['at most 100 files', `extends: [${Array(101).fill('base.yaml')}]`],
    ['64 levels', claiming(`${'('.repeat(500)}1`).replace('‹', '')],
  ])('at the limit of %s', (limit, text) => {
    const project = createProject({ ...clusters(), 'pipeline.yaml': text, 'base.yaml': BASE });
    expect(() => load(project)).toThrow(limit);
  });
});
