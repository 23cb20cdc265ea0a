import { afterEach, expect, test, vi } from 'vitest';
import { chooseRuntime, workerEnvironments } from '../../src/compute/runtimes/index.ts';
import { createProject } from '../support/project.ts';

afterEach(() => vi.unstubAllEnvs());

/** A machine with these GPUs, and perhaps a TensorFlow that is set up but cannot load. */
function machine(gpus, isSetUp) {
  const setup = JSON.stringify({ binding: 'gone.node', preload: [] });
  const project = createProject(isSetUp ? { 'home/tensorflow/setup.json': setup } : {});
  const env = { PIPE_HOME: project.path('home'), CUDA_VISIBLE_DEVICES: gpus };
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  return { project, pipe: (...words) => project.start(words, { env }).done };
}

test('auto is onnx until tensorflow is set up', () => {
  machine('0', false);
  expect(chooseRuntime('auto')).toBe('onnx');
  machine('', true);
  expect([chooseRuntime('auto'), chooseRuntime('onnx')]).toEqual(['tensorflow', 'onnx']);
});

test.each([
  [undefined, ['4', '7']],
  ['gpu', ['4', '7']],
  ['gpu:1', ['7']],
  ['cpu', ['-1']],
])('with the GPUs 4 and 7 visible, --device %s gives the workers %j', (device, wanted) => {
  machine('4, 7', true);
  expect(workerEnvironments('tensorflow', device).map((each) => each.CUDA_VISIBLE_DEVICES)).toEqual(wanted);
});

test.each([
  ['', true, 'auto', 'gpu', /needs an NVIDIA GPU, and none is visible/],
  ['-1', true, 'tensorflow', 'gpu:0', /none is visible/],
  ['0', true, 'auto', 'gpu:1', /no gpu:1: this machine shows 1 GPU/],
  ['0', true, 'onnx', 'gpu', /runs on the CPU only/],
  ['0', false, 'auto', 'gpu', /pipe setup tensorflow/],
  ['', false, 'tensorflow', undefined, /pipe setup tensorflow/],
  ['0', true, 'auto', 'cuda', /Give cpu, gpu, or/],
  ['', false, 'onxx', undefined, /Did you mean "onnx"/],
])('GPUs "%s", set up %s: --runtime %s --device %s is refused', (gpus, isSetUp, runtime, device, message) => {
  machine(gpus, isSetUp);
  expect(() => workerEnvironments(chooseRuntime(runtime, device), device)).toThrow(message);
});

test('doctor finds what works, and gives the fix for what does not', async () => {
  const { status, stdout } = await machine('', true).pipe('doctor', '--json');
  expect(status).toBe(1);
  expect(JSON.parse(stdout)).toMatchObject({
    auto: 'tensorflow',
    runtimes: [
      { runtime: 'onnx', works: true, device: 'cpu', version: expect.stringMatching(/^\d+\.\d+/) },
      {
        runtime: 'tensorflow',
        works: false,
        problem: expect.stringContaining('gone.node'),
        fix: 'pipe setup tensorflow',
      },
      { runtime: 'reference', works: true },
    ],
  });
});

test('a setup that fails leaves the earlier one as it was', async () => {
  const { project } = machine('', true);
  const before = project.read('home/tensorflow/setup.json');
  // With no npm to be found, nothing is fetched.
  const env = { PIPE_HOME: project.path('home'), PATH: project.path('empty') };
  const wrongFolder = await project.start(['setup', 'tensorflow', '--libtensorflow', '.'], { env }).done;
  expect([wrongFolder.status, wrongFolder.stderr]).toEqual([
    2,
    expect.stringContaining('include/tensorflow/c/c_api.h'),
  ]);
  const noNpm = await project.start(['setup', 'tensorflow'], { env }).done;
  expect([noNpm.status, noNpm.stderr]).toEqual([2, expect.stringContaining('npm is not on the PATH')]);
  expect(project.read('home/tensorflow/setup.json')).toBe(before);
});
