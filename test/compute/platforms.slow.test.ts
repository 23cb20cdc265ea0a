// What pipe says where a runtime is missing, or is not the one that earlier work was done on.
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { allSaves, readSave, writeSave } from '../../src/engine/store/records.ts';
import { openStore } from '../../src/engine/store/store.ts';
import { originNotice } from '../../src/nodes/shared/origin.ts';
import { clusters } from '../support/data.ts';
import { basics, inProcessProject } from '../support/in-process.ts';
import { createProject, ROOT } from '../support/project.ts';
import { DEFAULT_RUNTIME } from '../support/runtimes.ts';

/** Runs pipe with `script` preloaded into each of its processes. */
function pipeAfter(script, ...words) {
  const project = createProject({ ...clusters(), 'pipeline.yaml': { nodes: basics() }, 'first.cjs': script });
  return project.start(words, { env: { NODE_OPTIONS: `--require ${project.path('first.cjs')}` } }).done;
}

const pretending = (platform, arch) =>
  `Object.defineProperties(process, ${JSON.stringify({ platform: { value: platform }, arch: { value: arch } })});`;

test('native Windows is told at once to use WSL', async () => {
  const { status, stderr } = await pipeAfter(pretending('win32', 'x64'), 'run', 'pipeline.yaml');
  expect([status, stderr]).toEqual([2, expect.stringMatching(/^pipe does not run on native Windows.*WSL/)]);
});

test('an Intel Mac is not sent to install what does not exist', async () => {
  const setup = await pipeAfter(pretending('darwin', 'x64'), 'setup', 'onnx');
  expect([setup.status, setup.stderr]).toEqual([
    2,
    expect.stringContaining('no native build for Intel Macs'),
  ]);
  const { stdout } = await pipeAfter(pretending('darwin', 'x64'), 'doctor');
  expect(stdout).toContain('Intel Macs');
  expect(stdout).not.toContain('setup onnx');
});

test('another processor gets onnx, and is told why avx is not for it', async () => {
  const onArm = (...words) => pipeAfter(pretending('linux', 'arm64'), 'status', 'pipeline.yaml', ...words);
  expect(JSON.parse((await onArm('--json')).stdout).runtime).toBe('onnx');
  const { status, stderr } = await pipeAfter(
    pretending('linux', 'arm64'),
    'run',
    'pipeline.yaml',
    '--runtime',
    'avx',
  );
  expect([status, stderr]).toEqual([
    2,
    expect.stringContaining('needs Linux on an x86-64 processor with AVX2'),
  ]);
});

test('falling back to WebAssembly says why the native build did not load', async () => {
  const script = readFileSync(`${ROOT}/test/support/no-native-onnx.cjs`, 'utf8');
  const { status, stderr } = await pipeAfter(script, 'run', 'pipeline.yaml', '--runtime', 'onnx');
  expect([status, stderr]).toEqual([0, expect.stringMatching(/WebAssembly[\s\S]*GLIBC_2\.99/)]);
});

async function interruptedOnOnnx() {
  const project = inProcessProject();
  const nodes = basics({ train: { logEvery: 1 } });
  await project.interrupted(nodes, ({ step, progress }) => step?.id === 'train@1' && progress?.done === 2, {
    runtime: 'onnx',
  });
  const resume = async (runtime) => {
    const notices = [];
    const listener = ({ kind, message }) => kind === 'notice' && notices.push(message);
    const report = await project.run(nodes, { runtime, listener });
    expect(report.step('train@1').resumedAt).toBe(2);
    return notices;
  };
  return { project, resume };
}

test.each([
  ['onnx', []],
  ['reference', [expect.stringContaining('saved on onnx resumes on reference')]],
])('a save made on onnx and resumed on %s says so if that is another', async (runtime, notices) => {
  expect(await (await interruptedOnOnnx()).resume(runtime)).toEqual(notices);
});

test('a save that does not record its runtime still resumes', async () => {
  const { project, resume } = await interruptedOnOnnx();
  const store = openStore(project.path('artifacts'));
  const [key] = allSaves(store);
  const { origin, ...others } = readSave(store, key);
  expect(origin).toBeDefined();
  await writeSave(store, key, others);
  await resume('onnx');
});

test('another device or thread count is named too', () => {
  const here = { runtime: 'tensorflow', device: 'a GPU', threads: 1 };
  expect(originNotice({ ...here, device: 'Xeon' }, here)).toContain(
    'tensorflow (Xeon) resumes on tensorflow (a GPU)',
  );
  expect(originNotice({ ...here, threads: 8 }, here)).toContain(
    'with 8 threads resumes on tensorflow with 1 thread',
  );
});

test('going on from a finished epoch on another runtime says so once', async () => {
  const project = createProject({ ...clusters(), 'pipeline.yaml': { nodes: basics() } });
  await project.run();
  const { stderr } = await project.run('--set', 'train.epochs=3', '--runtime', 'reference');
  expect(stderr.match(/train@\d was trained on \w+|resumes on \w+/g)).toEqual([
    `train@1 was trained on ${DEFAULT_RUNTIME}`,
    'resumes on reference',
  ]);
});

test.runIf(DEFAULT_RUNTIME === 'avx')(
  'on avx, other threads give the same bytes, and no notice',
  async () => {
    const nodes = basics({ net: { arch: { type: 'mlp', hidden: [700, 700] } }, train: { epochs: 2 } });
    const project = createProject({ ...clusters(), 'pipeline.yaml': { nodes } });
    await project.run('--threads', '1', '--set', 'train.epochs=1');
    const continued = await project.run('--threads', '3');
    expect(continued.stderr).not.toContain('round');
    const whole = await project.run('--threads', '2', '--store', 'other');
    expect(continued.step('train@2').outputs.weights.digest).toBe(
      whole.step('train@2').outputs.weights.digest,
    );
  },
);
