// Why TensorFlow does not train on a GPU, from what it logged. Its first complaints are often harmless.
import { unique } from '../../../common/collections.ts';
import type { ProbeResult } from '../probe.ts';

export interface Cause {
  problem: string;
  fix?: string;
}

const SETUP = 'pipe setup tensorflow --libtensorflow DIR';
const IN_ENVIRONMENT = 'beside libtensorflow';

/** conda-forge's package for each of the libraries that TensorFlow opens. */
const PACKAGES: Record<string, string> = {
  libcudart: 'cuda-cudart',
  libcublas: 'libcublas',
  libcublasLt: 'libcublas',
  libcufft: 'libcufft',
  libcurand: 'libcurand',
  libcusolver: 'libcusolver',
  libcusparse: 'libcusparse',
  libcudnn: 'cudnn',
};

const DRIVER_FIX = "Install or update NVIDIA's driver, and check that nvidia-smi works.";

/** The first that matches is the cause. */
const KNOWN: [RegExp, string?][] = [
  [/failed call to cuInit.*|CUDA driver version is insufficient.*/, DRIVER_FIX],
  [
    /Loaded runtime CuDNN library.*?compiled with: [\d.]*\d/,
    `Install that version of cudnn ${IN_ENVIRONMENT}.`,
  ],
  [/CUDA_ERROR_OUT_OF_MEMORY.*|CUDNN_STATUS_ALLOC_FAILED.*/, 'End the programs that fill the GPU.'],
  [
    /libdevice not found.*|Can't find libdevice directory|Couldn't find a suitable version of ptxas/,
    `Install conda-forge's cuda-nvcc-tools and cuda-nvvm ${IN_ENVIRONMENT}, then: ${SETUP}`,
  ],
  [/Ignoring visible gpu device.*|no kernel image is available.*/, `Use a build for this GPU: ${SETUP}`],
];

/** Nothing if the probe trained on the GPU. */
export function causeOf({ device, problem, log }: ProbeResult): Cause | undefined {
  if (device === 'gpu' && !problem) return undefined;
  const text = [problem, ...log].join('\n');
  const missing = unique(
    [...text.matchAll(/Could not load dynamic library '([^']+)'/g)].map(([, file]) => file),
  );
  const stemOf = (file: string): string => file.split('.')[0];
  if (missing.some((file) => stemOf(file) === 'libcuda'))
    return { problem: "NVIDIA's driver library, libcuda, does not load.", fix: DRIVER_FIX };
  // It also misses TensorRT, which it does not need.
  const needed = missing.filter((file) => Object.hasOwn(PACKAGES, stemOf(file)));
  if (needed.length > 0) {
    const packages = unique(needed.map((file) => PACKAGES[stemOf(file)])).join(' ');
    return {
      problem: `These libraries do not load: ${needed.join(', ')}.`,
      fix: `Install those versions ${IN_ENVIRONMENT}, or add their folder to LD_LIBRARY_PATH. On conda-forge: ${packages}`,
    };
  }
  for (const [pattern, fix] of KNOWN) {
    const [line] = pattern.exec(text) ?? [];
    if (line) return { problem: line, fix };
  }
  if (problem) return { problem };
  return {
    problem: 'This build has no CUDA support.',
    fix: `Install conda-forge's CUDA build, then: ${SETUP}`,
  };
}
