// Finds TensorFlow: what `pipe setup tensorflow` installed, or else the user's own install of tfjs-node-gpu.
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { UserError } from '../../../common/errors.ts';
import { hashOf } from '../../../common/identity.ts';
import { requireOwn } from '../../../common/package.ts';
import { type ProbeResult, probe } from '../probe.ts';
import { homeOf } from '../provider.ts';

export const PACKAGE = '@tensorflow/tfjs-node-gpu';
/** Within the package, once its install script has run. */
export const BINDING_FILE = 'lib/napi-v8/tfjs_binding.node';
export const SETUP_FILE = 'setup.json';
/** As the value of CUDA_VISIBLE_DEVICES. */
export const NO_GPU = '-1';
const CUDA_FLAG = '--xla_gpu_cuda_data_dir';
const DRIVER_VERSION = '/proc/driver/nvidia/version';

export interface Installation {
  /** tfjs-node-gpu's native module. */
  binding: string;
  /** Libraries that this build of TensorFlow needs in place of the system's. */
  preload: string[];
  /** The folder of the libtensorflow that it was compiled against. */
  prefix?: string;
  /** The package's folder, if the user installed it with npm. */
  peer?: string;
}

export function isSetUp(): boolean {
  return existsSync(join(homeOf('tensorflow'), SETUP_FILE));
}

function readSetup(): Installation {
  const file = join(homeOf('tensorflow'), SETUP_FILE);
  try {
    const { binding, preload, prefix }: Installation = JSON.parse(readFileSync(file, 'utf8'));
    return { binding: resolve(homeOf('tensorflow'), binding), preload: [...preload], prefix };
  } catch {
    throw new UserError(`${file} is damaged. Run \`pipe setup tensorflow\` again.`);
  }
}

export function findInstallation(): Installation | undefined {
  if (isSetUp()) return readSetup();
  const folders = requireOwn.resolve.paths(PACKAGE) ?? [];
  const peer = folders.map((folder) => join(folder, PACKAGE)).find((folder) => existsSync(folder));
  return peer ? { binding: join(peer, BINDING_FILE), preload: [], peer } : undefined;
}

/** The variables that a process must start with to load it. */
export function environmentOf({ preload, prefix }: Installation): Record<string, string> {
  const { LD_PRELOAD, XLA_FLAGS = '' } = process.env;
  // TensorFlow compiles some GPU kernels as it runs, and looks for CUDA's libdevice and ptxas only in the usual places.
  // The user's flags may name a folder already, or be the name of a file.
  const takesFlag = /^\s*(-|$)/.test(XLA_FLAGS) && !XLA_FLAGS.includes(CUDA_FLAG);
  const hasCompiler = takesFlag && prefix && existsSync(join(prefix, 'nvvm/libdevice'));
  return {
    ...(preload.length > 0 && { LD_PRELOAD: [...preload, LD_PRELOAD].filter(Boolean).join(':') }),
    ...(hasCompiler && { XLA_FLAGS: `${CUDA_FLAG}="${prefix}" ${XLA_FLAGS}`.trim() }),
  };
}

/** Holds the outcome of a probe. Its name changes with whatever decides whether TensorFlow works on that device. */
function outcomeFile({ binding, peer, prefix }: Installation, gpu: string): string {
  const libraries = peer && join(peer, 'deps/lib');
  const names = libraries && existsSync(libraries) ? readdirSync(libraries) : [];
  const files = [
    binding,
    ...names.map((name) => join(libraries ?? '', name)),
    ...(prefix ? [join(prefix, 'lib')] : []),
  ];
  const changed = files.map((file) => statSync(file, { throwIfNoEntry: false })?.ctimeMs ?? 0);
  const driver = existsSync(DRIVER_VERSION) ? readFileSync(DRIVER_VERSION, 'utf8') : undefined;
  const { LD_LIBRARY_PATH, LD_PRELOAD, XLA_FLAGS } = process.env;
  const variables = { LD_LIBRARY_PATH, LD_PRELOAD, XLA_FLAGS };
  return join(homeOf('probes'), hashOf({ files, changed, node: process.version, gpu, driver, variables }));
}

/** A probe that was interrupted, or met a GPU that was busy or full, says nothing of the next run. */
const PASSING_FAILURE = /SIGINT|SIGTERM|no answer|out.of.memory|OOM|RESOURCE_EXHAUSTED/i;

const hasPassed = ({ problem, device }: ProbeResult, gpu: string): boolean =>
  !problem && (gpu === NO_GPU || device === 'gpu');

/** `gpu` is as CUDA names it. */
export function probeInstallation(installation: Installation, gpu = NO_GPU): ProbeResult {
  // Newer versions name a missing library only when that module is verbose.
  const logging = { TF_CPP_MIN_LOG_LEVEL: '0', TF_CPP_VMODULE: 'dso_loader=1' };
  const variables = { ...environmentOf(installation), ...logging, CUDA_VISIBLE_DEVICES: gpu };
  const result = probe('tensorflow', installation.binding, variables);
  if ((!installation.peer && gpu === NO_GPU) || PASSING_FAILURE.test(result.problem ?? '')) return result;
  try {
    mkdirSync(homeOf('probes'), { recursive: true });
    writeFileSync(outcomeFile(installation, gpu), hasPassed(result, gpu) ? 'works' : 'fails');
  } catch {
    // The home is read-only, so each run probes again.
  }
  return result;
}

/** Whether it trains on that device. A probe takes seconds, so its outcome is kept. */
export function worksOn(installation: Installation, gpu: string): boolean {
  const file = outcomeFile(installation, gpu);
  const outcome = existsSync(file) && readFileSync(file, 'utf8');
  return outcome ? outcome === 'works' : hasPassed(probeInstallation(installation, gpu), gpu);
}

/** npm leaves the package in place even if it cannot load. */
export function hasWorkingPeer(): boolean {
  const installation = findInstallation();
  return !!installation?.peer && worksOn(installation, NO_GPU);
}
