import { createHash } from 'node:crypto';
import { expect, test } from 'vitest';
import { canonical, hashOf } from '../../src/common/identity.ts';
import { readRecord } from '../../src/engine/store/records.ts';
import { openStore } from '../../src/engine/store/store.ts';
import { clusters } from '../support/data.ts';
import { command, run, training } from '../support/engine.ts';
import { createProject } from '../support/project.ts';

const FILES = { inputs: 'x.npy', targets: 'y.npy' };

const sha256 = (text) => createHash('sha256').update(text).digest('hex');

test('values that differ have different keys', () => {
  const values = [
    { a: 1 },
    { m: { a: 1 } },
    [{ a: 1 }],
    { a: '1' },
    { a: null },
    {},
    [],
    1,
    '1',
    true,
    'true',
    ['ab', 'c'],
    ['a', 'bc'],
    ['a,b'],
    ['a', 'b'],
    ['b', 'a'],
    { x: 'a', y: 'b' },
    { x: 'b', y: 'a' },
    Number.NaN,
    'NaN',
    Number.POSITIVE_INFINITY,
    Number.NEGATIVE_INFINITY,
    null,
    'null',
  ];
  expect(new Set(values.map(hashOf)).size).toBe(values.length);
});

test('neither the order of a map nor an option that is undefined counts', () => {
  expect(canonical({ b: [1e-4], a: 'é', later: undefined })).toBe('{"a":"é","b":[0.0001]}');
});

test("a command's key is the hash that the manual describes", async () => {
  const project = createProject({
    'in/a': 'A',
    b: 'B',
    'pipeline.yaml': { nodes: { a: command('cat in/a b > c', ['in', 'b'], 'c') } },
  });
  const files = `{"b":"sha256:${sha256('B')}","in":"folder:sha256:${sha256(`[["a","sha256:${sha256('A')}"]]`)}"}`;
  const options = '{"outputs":["c"],"run":{"shell":["cat in/a b > c"]}}';
  expect((await run(project)).keys.a).toBe(
    sha256(`{"files":${files},"inputs":{},"options":${options},"type":"command","version":1}`),
  );
});

// If this fails, every user's stored results are about to be computed again. That is right only if the results change,
// and then a `version` is raised too. An option that is new must be undefined at its default: see docs/keys.md.
test('the keys of a small pipeline are those of every earlier release', async () => {
  const rules = [{ freeze: 'body.*' }, { unfreeze: 'body.*', fromEpoch: 2 }];
  const pipeline = training(
    {
      data: {
        splits: { train: FILES, valid: FILES },
        holdout: undefined,
        perClass: 12,
        limit: { valid: 12 },
      },
      thaw: { type: 'freeze', model: 'net', rules },
      train: { epochs: 2, freeze: 'thaw', ema: 0.9, schedule: { type: 'inverseSqrt', warmupUpdates: 2 } },
      valid: { untrained: true, every: 2 },
      probe: { type: 'downstreamEval', model: 'net', data: 'data', evaluators: ['knn', 'linearProbe'] },
      copy: command('cp ${nodes.net.weights} "w${seed}"', 'x.npy', 'w${seed}', { env: { A: 'b' } }),
    },
    ['batchNorm', 'relu', { type: 'dropout', rate: 0.1 }],
  );
  const project = createProject({ ...clusters(), 'pipeline.yaml': pipeline });
  const { keys } = await run(project);
  // Trained bytes depend on the processor, so a step that reads some is pinned with only the names of its inputs.
  for (const id of ['train@2', 'valid@2']) {
    const { inputs, ...rest } = readRecord(openStore(project.path('artifacts')), keys[id]).ingredients;
    keys[id] = hashOf({ ...rest, inputs: Object.keys(inputs).sort() });
  }
  expect(keys).toMatchInlineSnapshot(`
    {
      "copy": "e29c9df6a422ef9c8db82e53af73431b892f1a148ac92695f87c43dc7e7d4730",
      "data": "7d6e18fccdfe5b8e932bc7dbedc666c4c669980183825c1ef5397272d9515fac",
      "net": "0aa753af7a4dd343bd7d35b122a6fcdd5566ba43d3fd0ecdc83966c895b97678",
      "probe": "e2c060efc57a5189d5076b7709591caf67b36ea5eda98d2e9c67c27492e4446e",
      "thaw": "620b0e13b22c356ab9de4acd7aedeb2e0a948e93435c7d01c6012904e592915d",
      "train@1": "3620ef5272c10e4b7dd7bae28a78144853405bde2fca8d2f176b95a17aca051d",
      "train@2": "a8d70dd9569abb5bee9640802666df1ce32939b2ea9d36860acb0da319ea549d",
      "valid@0": "6b03520fd41390207b13b7acba03302071773b65ba7002cdb6e086fb38983057",
      "valid@2": "419516f7b0d5819b62b1d4f66ad1a519dbbd0930461e805b10e0dc648a60f253",
    }
  `);
});
