// What each runtime can do on this machine, and how to get what is missing.

import { visibleGpus } from '../../common/devices.ts';
import { UserError } from '../../common/errors.ts';
import { manifest, requireOwn } from '../../common/package.ts';
import { tensorflowSetup } from '../runtimes/home.ts';
import type { RuntimeName } from '../runtimes/index.ts';
import { whyNoNativeBuild } from '../runtimes/onnx/platforms.ts';
import { probeOnnx, probeTensorflow } from './probe.ts';

export interface Diagnosis {
  runtime: RuntimeName;
  works: boolean;
  version?: string;
  /** Where a trial computation really ran. */
  device?: 'cpu' | 'gpu';
  problem?: string;
  fix?: string;
}

const GPU_FIX =
  "Install conda-forge's CUDA build of libtensorflow, then: pipe setup tensorflow --libtensorflow DIR";

function diagnoseOnnx(): Diagnosis {
  const { version, problem } = probeOnnx();
  if (!problem) return { runtime: 'onnx', works: true, version, device: 'cpu' };
  const lacking = whyNoNativeBuild();
  return {
    runtime: 'onnx',
    works: true,
    version: `${manifest.optionalDependencies['onnxruntime-node']} (WebAssembly)`,
    device: 'cpu',
    problem: lacking ?? `The faster native build does not load: ${problem}`,
    fix: lacking ? undefined : 'pipe setup onnx',
  };
}

function diagnoseTensorflow(): Diagnosis {
  const missing = { runtime: 'tensorflow', works: false, fix: 'pipe setup tensorflow' } as const;
  try {
    const setup = tensorflowSetup();
    if (!setup)
      return {
        ...missing,
        problem: 'It is not set up. It trains on NVIDIA GPUs, and convolves faster on CPUs.',
      };
    const { version, device, problem, log } = probeTensorflow(setup);
    if (problem) return { ...missing, problem: `It does not load: ${problem}` };
    const found: Diagnosis = { runtime: 'tensorflow', works: true, version, device };
    if (device === 'gpu' || visibleGpus().length === 0) return found;
    const complaint = log.find((line) => /cuda|gpu/i.test(line))?.replace(/^.*?\] /, '');
    return {
      ...found,
      problem: `It cannot use the GPU: ${complaint ?? 'this build has no CUDA support.'}`,
      fix: GPU_FIX,
    };
  } catch (error) {
    if (error instanceof UserError) return { ...missing, problem: error.message };
    throw error;
  }
}

export function diagnose(): Diagnosis[] {
  const reference: Diagnosis = {
    runtime: 'reference',
    works: true,
    version: requireOwn('@tensorflow/tfjs/package.json').version,
    device: 'cpu',
  };
  return [diagnoseOnnx(), diagnoseTensorflow(), reference];
}
