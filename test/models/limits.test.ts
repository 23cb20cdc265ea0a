// Models and files that are too large are refused from their shapes.
import { appendFileSync, truncateSync } from 'node:fs';
import { afterEach, expect, test, vi } from 'vitest';
import { tf } from '../../src/compute/tf.ts';
import { fromLayers } from '../../src/models/tfjs/architecture.ts';
import { decodeSafetensors, readHeader, readTensor } from '../../src/tensors/safetensors.ts';
import { optimizers } from '../../src/training/optimizers/index.ts';
import { checkTrainingMemory } from '../../src/training/requirements.ts';
import { basics, inProcessProject } from '../support/in-process.ts';
import { launch, PIPE, reportOf } from '../support/project.ts';

afterEach(() => vi.restoreAllMocks());

const mlp = (...hidden) => ({ arch: { type: 'mlp', hidden } });

function safetensors(header, bytes = 0) {
  const json = Buffer.from(JSON.stringify(header));
  const length = Buffer.alloc(8);
  length.writeBigUInt64LE(BigInt(json.length));
  return Buffer.concat([length, json, Buffer.alloc(bytes)]);
}

const tensor = (length) => ({ dtype: 'F32', shape: [length], data_offsets: [0, 4 * length] });

test.each([
  ['width', { net: mlp(200_000, 200_000) }, /fc2\.weight has 40,000,000,000 .*160\.0 GB.*2,147,483,647/],
  ['depth', { net: { arch: { type: 'vit', layers: 1e9 } } }, /at most 10000/],
])('a model with too much %s is refused while the run is planned', async (_, nodes, message) => {
  expect(await inProcessProject().refusal(basics(nodes))).toMatch(message);
});

test('a tf.layers model is refused before its variables are made', () => {
  const huge = fromLayers(({ inputShape }) =>
    tf.sequential({ layers: [tf.layers.dense({ inputShape, units: 1e9 })] }),
  );
  expect(() => huge({}, { inputs: { vector: { kind: 'values', shape: [6] } } })).toThrow(/24\.0 GB.*limit/);
});

test("a container's limit stops the step that would pass it, and no step that is cached", async () => {
  const project = inProcessProject();
  const nodes = basics({ net: mlp(500, 500), train: { optimizer: 'adam' } });
  const within = (bytes) => {
    vi.spyOn(process, 'constrainedMemory').mockReturnValue(bytes);
    return project.attempt(nodes);
  };
  expect((await within(0.5e6)).step('net').error).toMatch(
    /255,503 parameters needs at least 1\.0 MB.*allows 500\.0 kB/,
  );
  expect((await within(3e6)).step('train@1').error).toMatch(
    /Training .* needs at least 4\.1 MB.*allows 3\.0 MB/,
  );
  expect((await within(2e7)).ran).toEqual(['train@1']);
  expect((await within(0.5e6)).having('cached')).toContain('train@1');
});

test('training counts the averages of frozen weights, and a second copy of a state that is too large to update in place', () => {
  vi.spyOn(process, 'constrainedMemory').mockReturnValue(1);
  const optimizer = optimizers.choose('adam');
  function needs(megabytes, { ema, runtime = 'onnx' } = {}) {
    const weight = (name) => ({ name, role: 'parameter', dtype: 'float32', shape: [megabytes * 250_000] });
    const spec = { trainable: { head: 1 }, statistics: [], optimizer, span: {}, ema };
    return () =>
      checkTrainingMemory({ model: { weights: ['body', 'head'].map(weight) } }, spec, { name: runtime });
  }
  expect(needs(100)).toThrow('500.0 MB');
  expect(needs(100, { ema: {} })).toThrow('700.0 MB');
  expect(needs(1000)).toThrow('8.0 GB');
  expect(needs(1000, { runtime: 'tensorflow' })).toThrow('5.0 GB');
});

test.runIf(process.platform === 'linux')('so does a limit that ulimit sets', async () => {
  const project = inProcessProject();
  const { train: _, ...nodes } = basics({ net: mlp(30_000, 30_000) });
  project.write({ 'pipeline.yaml': { nodes } });
  const words = [
    '-c',
    'ulimit -d 3000000 && exec "$@"',
    'sh',
    process.execPath,
    PIPE,
    'run',
    'pipeline.yaml',
    '--json',
    '--threads',
    '1',
  ];
  const report = reportOf(await launch('sh', words, { cwd: project.folder }).done);
  expect(report.step('net').error).toMatch(/needs at least 3\.6 GB of memory/);
});

test('a tensor is read from beyond 4 GiB, and no other with it', () => {
  const project = inProcessProject();
  const last = { dtype: 'BF16', shape: [2], data_offsets: [8e9, 8e9 + 4] };
  const file = safetensors({ x: tensor(2e9), last });
  const path = project.path('w.safetensors');
  project.write({ 'w.safetensors': file });
  expect(() => readHeader(path, 'w')).toThrow('it ends before x does');
  truncateSync(path, file.length + 8e9);
  appendFileSync(path, Buffer.from([0x80, 0x3f, 0x20, 0xc0]));
  expect([...readTensor(path, readHeader(path, 'w').tensors.last).values]).toEqual([1, -2.5]);
});

test('tensors may not share their bytes, and metadata may be null', () => {
  expect(() => decodeSafetensors(safetensors({ a: tensor(1000), b: tensor(1000) }, 4000))).toThrow(/overlap/);
  expect(decodeSafetensors(safetensors({ __metadata__: null, a: tensor(1) }, 4)).metadata).toEqual({});
});
