// Models and files that are too large are refused from their shapes.
import { truncateSync } from 'node:fs';
import { afterEach, expect, test, vi } from 'vitest';
import { loadModel } from '../../src/api/model.ts';
import { tf } from '../../src/compute/tf.ts';
import { fromLayers } from '../../src/models/tfjs/architecture.ts';
import { decodeSafetensors } from '../../src/tensors/safetensors.ts';
import { CLUSTER_DATA } from '../support/data.ts';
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
  ['weights', { net: mlp(200_000, 200_000) }, /40,002,200,003 parameters.*160\.0 GB.*limit.*2\.1 GB/],
  [
    'optimizer state',
    { net: mlp(20_000, 20_000), train: { optimizer: 'adam' } },
    /state for 400,220,003 parameters takes 3\.2 GB.*2\.1 GB/,
  ],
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
  expect((await within(1.5e6)).step('net').error).toMatch(
    /255,503 parameters needs at least 2\.0 MB.*allows 1\.5 MB/,
  );
  expect((await within(5e6)).step('train@1').error).toMatch(
    /Training .* needs at least 10\.2 MB.*allows 5\.0 MB/,
  );
  expect((await within(2e7)).ran).toEqual(['train@1']);
  expect((await within(1.5e6)).having('cached')).toContain('train@1');
});

test.runIf(process.platform === 'linux')('so does a limit that ulimit sets', async () => {
  const project = inProcessProject();
  const { train: _, ...nodes } = basics({ net: mlp(22_000, 22_000) });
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
  expect(report.step('net').error).toMatch(/needs at least 3\.9 GB of memory/);
});

test('a file of tensors that is too large is refused unread', async () => {
  const project = inProcessProject();
  const { train: _, ...small } = basics();
  const file = safetensors({ x: tensor(1e9) });
  project.write({
    'w.safetensors': file,
    'w.json': JSON.stringify({ format: 1, ...mlp(), inputs: { vector: { kind: 'values', shape: [6] } } }),
  });
  const nodes = { data: CLUSTER_DATA, net: { ...small.net, weights: 'w.safetensors', drop: 'x' } };
  expect(await project.refusal(nodes)).toContain('it ends before x does');
  truncateSync(project.path('w.safetensors'), file.length + 4e9);
  expect(await project.refusal(nodes)).toMatch(/w\.safetensors has 4\.0 GB.*limit/);
  await expect(loadModel(project.path('w.safetensors'))).rejects.toThrow(/has 4\.0 GB.*limit/);
});

test('tensors may not share their bytes, and metadata may be null', () => {
  expect(() => decodeSafetensors(safetensors({ a: tensor(1000), b: tensor(1000) }, 4000))).toThrow(/overlap/);
  expect(decodeSafetensors(safetensors({ __metadata__: null, a: tensor(1) }, 4)).metadata).toEqual({});
});
