import { describe, expect, test } from 'vitest';
import { hashOf } from '../../src/common/identity.ts';
import { asWritten } from '../../src/engine/store/history.ts';
import { NODE_TYPES } from '../../src/nodes/index.ts';
import { loadPipeline } from '../../src/pipeline/load.ts';
import { documentOf } from '../../src/pipeline/source.ts';
import { clusters } from '../support/data.ts';
import { load, training } from '../support/engine.ts';
import { createProject } from '../support/project.ts';

const BASE = { ...clusters(), 'base.yaml': training() };

/** Each node's options, by its id. */
function optionsOf(text, options, files = BASE) {
  const { nodes } = load(createProject({ ...files, 'pipeline.yaml': text }), options);
  return Object.fromEntries(nodes.map((node) => [node.id, asWritten(node)]));
}

const over = (nodes, top = '') => `extends: base.yaml\n${top}\nnodes:\n${nodes}`;

describe('a value on the command line', () => {
  const NAMED = `params: {id: 1}
nodes:
  a: {type: command, run: [echo, '\${id}', 'x\${id}'], env: {ID: '\${id}'}, outputs: 'out/\${id}.txt'}`;
  const SPELLINGS = ['007', '1.10', '1e5', '0x1F', '0o17', 'no', 'True', '+5', '12345678901234567890123'];
  const loaded = (text, options) => load(createProject({ ...BASE, 'pipeline.yaml': text }), options);

  test.each(SPELLINGS)('goes into text and commands as %s', (id) => {
    const typed = optionsOf(NAMED, { set: [`id=${id}`] });
    expect(typed).toEqual(optionsOf(NAMED.replace('id: 1', `id: "${id}"`)));
    expect(JSON.stringify(typed)).toContain(`out/${id}.txt`);
    expect(Object.values(optionsOf(NAMED, { sweep: [`id=${id}`] }))).toEqual([typed.a]);
  });

  test('keeps its spelling in the source that a rerun loads', () => {
    const first = loaded(NAMED, { set: ['id=1.10'] });
    const document = documentOf(first.source(), 'source.yaml', first.folder);
    const again = loadPipeline(first.file, NODE_TYPES, {}, { document, files: [], plugins: [] });
    expect(JSON.stringify(asWritten(again.nodes[0]))).toContain('out/1.10.txt');
  });

  test('is a number or text, as the option needs', () => {
    const set = ['train.epochs=010', 'train.optimizer.lr=1.10', 'data.splits.train.inputs=1e5', 'seed=007'];
    const { nodes } = loaded('extends: base.yaml', { set, allowMissingFiles: true });
    const [data, , train] = nodes.map(asWritten);
    expect([train.epochs, train.optimizer.lr, nodes[2].seed]).toEqual([10, 1.1, 7]);
    expect(JSON.stringify(data.splits.train.inputs)).toContain('"1e5"');
    expect(() => loaded('extends: base.yaml', { set: ['train.epochs=00'] })).toThrow('must be at least 1');
  });

  test.each([
    ['1', '007,7,0x7', ['007', 7, '0x7']],
    ['1', '1.1,1.9,1.10', [1.1, 1.9, '1.10']],
    ['1', '1e-3,0.25,0.50', [0.001, 0.25, 0.5]],
    ['first', '1e5,2', ['1e5', 2]],
  ])('names the copies of a sweep (id: %s, --sweep id=%s)', (old, values, expected) => {
    const { nodes } = loaded(NAMED.replace('id: 1', `id: ${old}`), { sweep: [`id=${values}`] });
    expect(nodes.map(({ matrix }) => matrix.id)).toEqual(expected);
  });
});

describe('YAML', () => {
  test('a number is the same however it is spelt, also on the command line', () => {
    const spelt = ['1e-4', '1.0e-4', '0.0001', '.0001'].map((lr) =>
      optionsOf(over(`  train: {optimizer: {lr: ${lr}}}`)),
    );
    const all = [...spelt, optionsOf('extends: base.yaml', { set: ['train.optimizer.lr=1E-4'] })];
    expect(all[0].train.optimizer.lr).toBe(0.0001);
    expect(new Set(all.map(hashOf)).size).toBe(1);
  });

  test.each(['', '%YAML 1.1\n---\n'])('no, on and y stay text (after %j)', (directive) => {
    expect(optionsOf(directive + over('  data: {classes: [no, on, y]}')).data.classes).toEqual([
      'no',
      'on',
      'y',
    ]);
  });

  const MERGING = over(
    '  train: {optimizer: {<<: *fast, lr: 0.5}}\n  other: {type: trainEpoch, model: net, data: data, epochs: 1, batchSize: 2, optimizer: *fast}',
    'x-base: &base {type: adamw, lr: 0.1, eps: 0.001}\nx-fast: &fast {<<: *base, lr: 0.2}',
  );

  test('<< merges, nested too, and a local option wins', () => {
    expect(optionsOf(MERGING)).toMatchObject({
      train: { optimizer: { lr: 0.5, eps: 0.001 } },
      other: { optimizer: { lr: 0.2, eps: 0.001 } },
    });
  });

  test('overriding one use of an anchor leaves the other alone', () => {
    expect(optionsOf(MERGING, { set: ['other.optimizer.eps=0.1'] })).toMatchObject({
      train: { optimizer: { eps: 0.001 } },
      other: { optimizer: { eps: 0.1 } },
    });
  });

  const TEXT = '# Café – notes\nnodes:\n  a:\n    type: command\n    run: |\n      echo café –\n      ls\n';
  const windows1252 = Buffer.from(TEXT.replaceAll('–', '\x96'), 'latin1');
  test.each([
    ['a byte-order mark', `\ufeff${TEXT}`],
    ['CRLF', TEXT.replaceAll('\n', '\r\n')],
    ['UTF-16', Buffer.from(`\ufeff${TEXT}`, 'utf16le')],
    ['big-endian UTF-16', Buffer.from(`\ufeff${TEXT}`, 'utf16le').swap16()],
    ['UTF-16 with no mark', Buffer.from(TEXT, 'utf16le')],
    ['Windows-1252', windows1252],
  ])('saved with %s reads the same', (_, saved) => {
    expect(optionsOf(saved).a.run).toBe('echo café –\nls\n');
  });
});

describe('params', () => {
  const USING = over(
    '  train: {epochs: "${n}", batchSize: "${sizes.batch}", optimizer: "${opt}"}\n  say: {type: command, run: "echo ${label} $${HOME} ${seed}"}',
    'params: {n: 2, label: "n=${n}", sizes: {batch: 4}, opt: {type: sgd, lr: 0.1}}',
  );

  test('keep their type alone, and become text within text', () => {
    expect(optionsOf(USING)).toMatchObject({
      train: { epochs: 2, batchSize: 4, optimizer: { type: 'sgd' } },
      say: { run: 'echo n=2 ${HOME} 1' },
    });
  });

  test('are overridden in every use', () => {
    expect(optionsOf(USING, { set: ['n=5', 'opt.lr=0.3', 'seed=7'] })).toMatchObject({
      train: { epochs: 5, optimizer: { lr: 0.3 }, seed: 7 },
      say: { run: 'echo n=5 ${HOME} 7' },
    });
  });
});

describe('--set', () => {
  test('changes an option of a component that was left at its default', () => {
    const { train } = optionsOf(over('  train: {optimizer: null}'), { set: ['train.optimizer.lr=0.3'] });
    expect(train.optimizer).toMatchObject({ type: 'adam', lr: 0.3 });
  });

  test('reaches into lists by position or by name, and into a bare name', () => {
    const set = [
      'net.arch.layers.body.units=9',
      'net.arch.layers[1]=tanh',
      'train.optimizer=sgd',
      'train.optimizer.lr=0.3',
    ];
    const { net, train } = optionsOf('extends: base.yaml', { set });
    expect(net.arch.layers).toMatchObject([{ units: 9 }, { type: 'tanh' }, {}]);
    expect(train.optimizer).toMatchObject({ type: 'sgd', lr: 0.3 });
  });
});

describe('extends', () => {
  test('merges maps deeply, later over earlier, and replaces lists', () => {
    const files = {
      ...BASE,
      'more.yaml': 'nodes: {train: {epochs: 8, batchSize: 2}, net: {arch: {layers: [dense]}}}',
    };
    const { train, net } = optionsOf(
      'extends: [base.yaml, more.yaml]\nnodes: {train: {epochs: 9}}',
      {},
      files,
    );
    expect(train).toMatchObject({ epochs: 9, batchSize: 2, optimizer: { lr: 0.05 } });
    expect(net.arch.layers).toHaveLength(1);
  });

  test('null takes an option or a node away', () => {
    const options = optionsOf(over('  train: {optimizer: null}\n  valid: null'));
    expect(Object.keys(options)).toEqual(['data', 'net', 'train']);
    expect(options.train.optimizer.type).toBe('adam');
  });

  test('a path is relative to the file that holds it', () => {
    const base = 'nodes: {a: {type: command, run: ls, inputs: in.txt}}';
    const project = createProject({
      'lib/base.yaml': base,
      'lib/in.txt': '',
      'pipeline.yaml': 'extends: lib/base.yaml',
    });
    expect(load(project).nodes[0].options.inputs[0].absolute).toBe(project.path('lib/in.txt'));
  });
});
