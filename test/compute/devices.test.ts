import { readdirSync } from 'node:fs';
import { afterEach, expect, test, vi } from 'vitest';
import { chooseRuntime, offeredRuntime, workerEnvironments } from '../../src/compute/runtimes/index.ts';
import { probe } from '../../src/compute/runtimes/probe.ts';
import { causeOf } from '../../src/compute/runtimes/tensorflow/causes.ts';
import { environmentOf } from '../../src/compute/runtimes/tensorflow/installation.ts';
import { gpuChooser } from '../../src/compute/runtimes/unasked.ts';
import { usableAmong } from '../../src/compute/runtimes/webgpu/adapters.ts';
import { tryTraining } from '../../src/training/trial.ts';
import { createProject } from '../support/project.ts';
import { DEFAULT_RUNTIME, runtimeNamed } from '../support/runtimes.ts';

afterEach(() => vi.unstubAllEnvs());

/** A machine with these GPUs, and perhaps a TensorFlow that is set up but cannot load. */
function machine(gpus, isSetUp) {
  const setup = JSON.stringify({ binding: 'gone.node', preload: [] });
  const project = createProject(isSetUp ? { 'home/tensorflow/setup.json': setup } : {});
  const env = { PIPE_HOME: project.path('home'), CUDA_VISIBLE_DEVICES: gpus };
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  return { project, pipe: (...words) => project.start(words, { env }).done };
}

test('auto is the runtime that comes with pipe until tensorflow is set up', () => {
  machine('0', false);
  expect(chooseRuntime('auto')).toBe(DEFAULT_RUNTIME);
  machine('', true);
  expect([chooseRuntime('auto'), chooseRuntime('onnx')]).toEqual(['tensorflow', 'onnx']);
});

test('--device gpu takes CUDA where a training step works on it, and otherwise WebGPU', () => {
  machine('0', false);
  expect(chooseRuntime('auto', 'gpu')).toBe('webgpu');
  const { project } = machine('0', true);
  expect(chooseRuntime('auto', 'gpu')).toBe('webgpu');
  // The trial's outcome is kept, and decides from then on.
  const [outcome] = readdirSync(project.path('home/probes'));
  project.write({ [`home/probes/${outcome}`]: 'works' });
  expect(chooseRuntime('auto', 'gpu')).toBe('tensorflow');
});

test('WebGPU shares out the NVIDIA GPUs, and leaves any other to the worker', () => {
  machine('4, 7', false);
  const shown = (device) =>
    workerEnvironments('webgpu', device).map((each) => [each.PIPE_DEVICE, each.CUDA_VISIBLE_DEVICES]);
  expect(shown('gpu')).toEqual([
    ['gpu', '4'],
    ['gpu', '7'],
  ]);
  expect(shown('gpu:1')).toEqual([['gpu', '7']]);
  expect(shown('gpu:2')).toEqual([['gpu:2', undefined]]);
});

test('adapters are counted as CUDA shows them, and a software adapter only if its driver is named', () => {
  const all = [
    { name: 'llvmpipe', kind: 'software' },
    { name: 'Intel', kind: 'integrated' },
    { name: 'AMD', kind: 'discrete' },
    { name: 'first', kind: 'discrete', cudaId: 'GPUaa11bb' },
    { name: 'second', kind: 'discrete', cudaId: 'GPUcc22dd' },
  ];
  const names = (...given) => `${usableAmong(all, ...given).map(({ name }) => name)}`;
  expect(names(false)).toBe('first,second,AMD,Intel');
  expect(names(false, '1')).toBe('second,AMD,Intel');
  expect(names(false, 'GPU-cc22-dd, 0')).toBe('second,first,AMD,Intel');
  expect(names(true, '-1')).toBe('AMD,Intel,llvmpipe');
});

const LARGE = { parameters: 11e6 };

test.each([
  ['a large model takes the GPU', true, LARGE, 'some', 1],
  ['a small model tries none', true, { parameters: 9e6 }, undefined, 0],
  ['nor does gradient checkpointing', true, { ...LARGE, gradientCheckpointing: true }, undefined, 0],
  ['bfloat16 takes the one runtime that has it', true, { parameters: 9, precision: 'bfloat16' }, 'some', 0],
  ['a GPU that fails its trial is not taken', false, LARGE, undefined, 1],
])('unasked, %s', (_, works, workload, runtime, trials) => {
  const [passesTrial, notify] = [vi.fn(() => works), vi.fn()];
  const choose = gpuChooser('some', { gpu: { passesTrial } });
  expect([choose(workload, notify), choose(workload, notify)]).toEqual([runtime, runtime]);
  expect([passesTrial.mock.calls.length, notify.mock.calls.length > 0]).toEqual([trials, trials > 0]);
});

test('only CUDA that has been set up is taken unasked', () => {
  vi.stubEnv('VK_DRIVER_FILES', 'software.json');
  machine('0', false);
  expect(offeredRuntime('auto', undefined)).toBeUndefined();
  machine('0', true);
  expect([undefined, 'cpu'].map((device) => offeredRuntime('auto', device))).toEqual([
    'tensorflow',
    undefined,
  ]);
});

const notLoading = (file) =>
  `W dso_loader.cc:64] Could not load dynamic library '${file}'; dlerror: no such file`;
const HARMLESS = [notLoading('libnvinfer.so.7'), 'E cuda_fft.cc:467] Unable to register cuFFT factory'];

test.each([
  [
    'cpu',
    undefined,
    ['libcublas.so.12', 'libcudnn.so.9'].map(notLoading),
    /load: libcublas.so.12, libcudnn.so.9\..*: libcublas cudnn$/,
  ],
  ['cpu', undefined, [notLoading('libcuda.so.1')], /libcuda, does not load.*nvidia-smi/],
  [
    'cpu',
    undefined,
    ['E cuda_driver.cc:271] failed call to cuInit: CUDA_ERROR_NO_DEVICE'],
    /^failed call to cuInit: CUDA_ERROR_NO_DEVICE/,
  ],
  [
    'gpu',
    'JIT compilation failed.',
    ['W] libdevice not found at ./libdevice.10.bc'],
    /^libdevice not found.*cuda-nvvm/,
  ],
  ['gpu', 'it gave no answer in 120 seconds', [], /^it gave no answer/],
  ['cpu', undefined, [], /no CUDA support/],
])('TensorFlow on %s, failing with %s after logging %j, has the cause %s', (device, problem, log, wanted) => {
  const cause = causeOf({ device, problem, log: [...HARMLESS, ...log] });
  expect(`${cause.problem} ${cause.fix}`).toMatch(wanted);
});

test("TensorFlow is told where conda-forge's libdevice is, unless the user has told it", () => {
  const { folder } = createProject({ 'nvvm/libdevice/libdevice.10.bc': '' });
  const flagsWith = (flags, prefix = folder) => {
    vi.stubEnv('XLA_FLAGS', flags);
    return environmentOf({ preload: [], prefix }).XLA_FLAGS;
  };
  expect(flagsWith('--other')).toBe(`--xla_gpu_cuda_data_dir="${folder}" --other`);
  expect([flagsWith('--xla_gpu_cuda_data_dir=/mine'), flagsWith('', `${folder}/nvvm`)]).toEqual([
    undefined,
    undefined,
  ]);
});

test.each([
  ['Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)', 0.2, /no answer in 0.2 seconds/],
  [
    "console.error('bad driver'); process.kill(process.pid, 'SIGKILL')",
    undefined,
    /SIGKILL, after printing: bad driver/,
  ],
])('a probe that meets `%s` says so', (script, seconds, problem) => {
  const NODE_OPTIONS = `--require ${createProject({ 'first.cjs': script }).path('first.cjs')}`;
  expect(probe('reference', '', { NODE_OPTIONS }, seconds).problem).toMatch(problem);
});

test('the trial refuses a runtime whose updates are wrong', async () => {
  const reference = await runtimeNamed('reference');
  const forgetful = {
    open: (variables) => ({ run: (...given) => reference.open(variables).run(...given), close() {} }),
  };
  await expect(tryTraining(forgetful, reference)).rejects.toThrow('a training step gave a loss of');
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
  ['', true, 'tensorflow', 'gpu', /needs an NVIDIA GPU on this runtime, and none is visible/],
  ['-1', true, 'tensorflow', 'gpu:0', /none is visible/],
  ['0', true, 'tensorflow', 'gpu:1', /no gpu:1: this machine shows 1 GPU/],
  ['0', true, 'onnx', 'gpu', /runs on the CPU only/],
  ['0', false, 'webgpu', 'cpu', /runs on a GPU only/],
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
      { runtime: 'avx', works: DEFAULT_RUNTIME === 'avx' },
      { runtime: 'onnx', works: true, device: 'cpu', version: expect.stringMatching(/^\d+\.\d+/) },
      {
        runtime: 'tensorflow',
        works: false,
        problem: expect.stringContaining('gone.node'),
        fix: 'pipe setup tensorflow',
      },
      { runtime: 'webgpu' },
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
