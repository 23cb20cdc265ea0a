import { visibleGpus } from '../../../common/devices.ts';
import { errorMessage, UserError } from '../../../common/errors.ts';
import type { Diagnosis, RuntimeProvider } from '../provider.ts';
import {
  environmentOf,
  findInstallation,
  hasWorkingPeer,
  type Installation,
  isSetUp,
  PACKAGE,
  probeInstallation,
} from './installation.ts';
import { setUp } from './setup.ts';

const SETUP = 'pipe setup tensorflow';

function requiredInstallation(): Installation {
  const installation = findInstallation();
  if (installation) return installation;
  throw new UserError(`The tensorflow runtime is not set up. Run \`${SETUP}\`, or use another --runtime.`);
}

function repairOf({ peer }: Installation): string {
  return peer ? `npm rebuild ${PACKAGE}` : SETUP;
}

async function loadFrom(path: string, threads: number): ReturnType<RuntimeProvider['loadForProbe']> {
  const binding = (await import('./binding.ts')).loadBinding(path, threads);
  return { runtime: (await import('./runtime.ts')).tensorflowRuntime(binding), version: binding.TF_Version };
}

function diagnose(): Diagnosis {
  const installation = findInstallation();
  if (!installation) {
    const problem = 'It is not set up. It trains on NVIDIA GPUs, and convolves faster on CPUs.';
    return { works: false, problem, fix: SETUP };
  }
  const { version, device, problem, log } = probeInstallation(installation);
  if (problem) return { works: false, problem: `It does not load: ${problem}`, fix: repairOf(installation) };
  if (device === 'gpu' || visibleGpus().length === 0) return { works: true, version, device };
  const complaint = log.find((line) => /cuda|gpu/i.test(line))?.replace(/^.*?\] /, '');
  return {
    works: true,
    version,
    device,
    problem: `It cannot use the GPU: ${complaint ?? 'this build has no CUDA support.'}`,
    fix: `Install conda-forge's CUDA build of libtensorflow, then: ${SETUP} --libtensorflow DIR`,
  };
}

export const tensorflow: RuntimeProvider = {
  supportsGpu: true,
  supportsBfloat16: true,
  // TensorFlow prints these whatever its log level.
  noise: /^(WARNING: All log messages before absl::InitializeLog|I0000 00:00:)/,
  environment: () => environmentOf(requiredInstallation()),
  // `pipe setup` keeps only what has passed a probe.
  isAvailable: () => isSetUp() || hasWorkingPeer(),
  async load(threads, notify) {
    const installation = requiredInstallation();
    const { runtime, version } = await loadFrom(installation.binding, threads).catch((error) => {
      const problem = `TensorFlow does not load (${errorMessage(error).split('\n')[0]})`;
      throw new UserError(`${problem}. Run \`${repairOf(installation)}\`, or use another --runtime.`);
    });
    if (visibleGpus().length > 0 && !runtime.onGpu) {
      const problem = `TensorFlow ${version} cannot use the GPU`;
      if (process.env.PIPE_DEVICE) throw new UserError(`${problem}. \`pipe doctor\` says why.`);
      notify(`${problem}, and runs on the CPU. \`pipe doctor\` says why.`);
    }
    return runtime;
  },
  loadForProbe: (path) => loadFrom(path, 1),
  diagnose() {
    try {
      return diagnose();
    } catch (error) {
      if (error instanceof UserError) return { works: false, problem: error.message, fix: SETUP };
      throw error;
    }
  },
  setupFlags: {
    '--libtensorflow <DIR>': "use this build of TensorFlow, such as conda-forge's, and download none",
  },
  setUp(notify, flags) {
    const { version, device } = setUp(flags.libtensorflow, notify);
    return `TensorFlow ${version} runs on the ${device?.toUpperCase()}, and \`pipe run\` now uses it by default.`;
  },
};
