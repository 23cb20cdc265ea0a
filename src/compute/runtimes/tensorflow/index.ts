import { gpusFor, visibleGpus } from '../../../common/devices.ts';
import { errorMessage, UserError } from '../../../common/errors.ts';
import type { DeviceDiagnosis, Diagnosis, RuntimeProvider } from '../provider.ts';
import { causeOf } from './causes.ts';
import {
  environmentOf,
  findInstallation,
  hasWorkingPeer,
  type Installation,
  isSetUp,
  NO_GPU,
  PACKAGE,
  probeInstallation,
  worksOn,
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

function diagnoseGpus(installation: Installation): DeviceDiagnosis[] {
  return visibleGpus().map((gpu, index) => {
    const cause = causeOf(probeInstallation(installation, gpu));
    return { device: `gpu:${index}`, works: !cause, ...cause };
  });
}

function diagnose(): Diagnosis {
  const installation = findInstallation();
  if (!installation) {
    const problem = 'It is not set up. It trains on NVIDIA GPUs through CUDA, and in bfloat16.';
    return { works: false, problem, fix: SETUP };
  }
  const { version, problem } = probeInstallation(installation);
  if (problem) return { works: false, problem: `It does not load: ${problem}`, fix: repairOf(installation) };
  const gpus = diagnoseGpus(installation);
  if (gpus.length === 0) return { works: true, version, device: 'cpu' };
  const devices = [{ device: 'cpu', works: true }, ...gpus];
  return { works: true, version, device: gpus[0].works ? 'gpu' : 'cpu', devices };
}

export const tensorflow: RuntimeProvider = {
  gpu: {
    isPresent: () => visibleGpus().length > 0 && tensorflow.isAvailable(),
    environments(device) {
      const gpus = device === undefined ? visibleGpus() : gpusFor(device, visibleGpus());
      return (gpus.length > 0 ? gpus : [NO_GPU]).map((gpu) => ({
        PIPE_DEVICE: device?.split(':')[0] ?? '',
        CUDA_VISIBLE_DEVICES: gpu,
      }));
    },
    passesTrial: () => worksOn(requiredInstallation(), visibleGpus()[0]),
  },
  supportsBfloat16: true,
  // TensorFlow prints these whatever its log level.
  noise: /^(WARNING: All log messages before absl::InitializeLog|I0000 00:00:)/,
  environment: () => environmentOf(requiredInstallation()),
  // `pipe setup` keeps only what has passed a probe.
  isAvailable: () => isSetUp() || hasWorkingPeer(),
  async load(threads, notify, _ownsProcess, device) {
    const installation = requiredInstallation();
    const { runtime, version } = await loadFrom(installation.binding, threads).catch((error) => {
      const problem = `TensorFlow does not load (${errorMessage(error).split('\n')[0]})`;
      throw new UserError(`${problem}. Run \`${repairOf(installation)}\`, or use another --runtime.`);
    });
    if (visibleGpus().length > 0 && !runtime.onGpu) {
      const problem = `TensorFlow ${version} cannot use the GPU`;
      if (device) throw new UserError(`${problem}. \`pipe doctor\` says why.`);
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
    const { version } = setUp(flags.libtensorflow, notify);
    const [gpu] = diagnoseGpus(requiredInstallation());
    if (!gpu) return `TensorFlow ${version} runs on the CPU, and \`pipe run\` now uses it by default.`;
    if (gpu.works)
      return `TensorFlow ${version} runs on the GPU, and \`pipe run\` now uses it for large models.`;
    return [`TensorFlow ${version} runs on the CPU, and cannot use the GPU.`, gpu.problem, gpu.fix]
      .filter(Boolean)
      .join('\n');
  },
};
