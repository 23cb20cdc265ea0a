import { range } from '../../../common/collections.ts';
import { gpuIndexOf, gpusFor, hasGraphicsDevice, visibleGpus } from '../../../common/devices.ts';
import { errorMessage, UserError } from '../../../common/errors.ts';
import { VERSION } from '../onnx/setup.ts';
import { type ProbeResult, probe } from '../probe.ts';
import type { DeviceDiagnosis, Diagnosis, RuntimeProvider } from '../provider.ts';
import { namedDrivers } from './vulkan.ts';

/** The platforms whose build of onnxruntime-node has the provider. */
const BUILT_FOR = ['linux x64', 'darwin arm64'];

/** As far as can be told without loading a driver. */
function whyNoGpu(): string | undefined {
  const platform = `${process.platform} ${process.arch}`;
  if (!BUILT_FOR.includes(platform)) return `ONNX Runtime has no WebGPU provider for ${platform}`;
  return hasGraphicsDevice() || namedDrivers() ? undefined : 'This machine shows no GPU';
}

function diagnosisOf({ gpu, problem }: ProbeResult, index: number): DeviceDiagnosis {
  return { device: `gpu:${index}`, name: gpu?.name, kind: gpu?.kind, works: !problem, problem };
}

function diagnose(): Diagnosis {
  const missing = whyNoGpu();
  if (missing) return { works: false, problem: `${missing}.` };
  const first = probe('webgpu', 'gpu:0');
  if (!first.gpuCount) return { works: false, problem: first.problem };
  const devices = range(first.gpuCount).map((index) =>
    diagnosisOf(index === 0 ? first : probe('webgpu', `gpu:${index}`), index),
  );
  return { works: devices[0].works, version: VERSION, device: 'gpu', devices };
}

export const webgpu: RuntimeProvider = {
  versions: { onnxruntime: VERSION },
  // The WebGPU library prints this for most drivers.
  noise: /^Warning: max\w+ artificially reduced/,
  environment: () => ({}),
  isAvailable: () => !whyNoGpu(),
  gpu: {
    isRequired: true,
    isPresent: () => !whyNoGpu(),
    environments(device): Record<string, string>[] {
      if (device === undefined) return [{}];
      const missing = whyNoGpu();
      if (missing) throw new UserError(`--device ${device} needs a GPU. ${missing}.`);
      // Only NVIDIA's GPUs can be counted without loading a driver, so only they are shared out.
      const nvidia = visibleGpus();
      if ((gpuIndexOf(device) ?? 0) >= nvidia.length) return [{ PIPE_DEVICE: device }];
      return gpusFor(device, nvidia).map((gpu) => ({ PIPE_DEVICE: 'gpu', CUDA_VISIBLE_DEVICES: gpu }));
    },
  },
  async load(_threads, notify, _ownsProcess, device) {
    const { adapterFor, runtimeOn } = await import('./load.ts');
    try {
      const { adapter } = adapterFor(device ?? 'gpu');
      if (adapter.kind === 'software')
        notify(
          `WebGPU computes on ${adapter.name}, which is a software adapter, and far slower than --device cpu.`,
        );
      else if (!adapter.cudaId && visibleGpus().length > 0 && gpuIndexOf(device ?? 'gpu') === undefined)
        notify(`WebGPU computes on ${adapter.name}, since Vulkan has no driver for the NVIDIA GPU.`);
      return await runtimeOn(adapter);
    } catch (error) {
      throw new UserError(`WebGPU does not start. ${errorMessage(error).split('\n')[0]}`);
    }
  },
  async loadForProbe(device, tell) {
    const { adapterFor, runtimeOn } = await import('./load.ts');
    const { adapter, count } = adapterFor(device);
    const { name, kind } = adapter;
    tell({ gpu: { name, kind }, gpuCount: count });
    return { runtime: await runtimeOn(adapter), version: VERSION };
  },
  diagnose,
};
