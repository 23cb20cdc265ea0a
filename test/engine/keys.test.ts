import { createHash } from 'node:crypto';
import { expect, test } from 'vitest';
import { canonical, hashOf } from '../../src/common/identity.ts';
import { command, run } from '../support/engine.ts';
import { createProject } from '../support/project.ts';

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
