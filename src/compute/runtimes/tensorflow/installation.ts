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

export interface Installation {
  /** tfjs-node-gpu's native module. */
  binding: string;
  /** Libraries that this build of TensorFlow needs in place of the system's. */
  preload: string[];
  /** The package's folder, if the user installed it with npm. */
  peer?: string;
}

export function isSetUp(): boolean {
  return existsSync(join(homeOf('tensorflow'), SETUP_FILE));
}

function readSetup(): Installation {
  const file = join(homeOf('tensorflow'), SETUP_FILE);
  try {
    const { binding, preload }: Installation = JSON.parse(readFileSync(file, 'utf8'));
    return { binding: resolve(homeOf('tensorflow'), binding), preload: [...preload] };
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
export function environmentOf({ preload }: Installation): Record<string, string> {
  const libraries = [...preload, ...(process.env.LD_PRELOAD ? [process.env.LD_PRELOAD] : [])];
  return preload.length > 0 ? { LD_PRELOAD: libraries.join(':') } : {};
}

/** Holds the outcome of a probe. Its name changes with whatever decides whether the package loads. */
function outcomeFile(peer: string): string {
  const libraries = join(peer, 'deps/lib');
  const names = existsSync(libraries) ? readdirSync(libraries) : [];
  const files = [join(peer, BINDING_FILE), ...names.map((name) => join(libraries, name))];
  const changed = files.map((file) => statSync(file, { throwIfNoEntry: false })?.ctimeMs ?? 0);
  const { LD_LIBRARY_PATH, LD_PRELOAD } = process.env;
  return join(
    homeOf('probes'),
    hashOf({ files, changed, node: process.version, LD_LIBRARY_PATH, LD_PRELOAD }),
  );
}

export function probeInstallation(installation: Installation): ProbeResult {
  const { binding, peer } = installation;
  const result = probe('tensorflow', binding, { ...environmentOf(installation), TF_CPP_MIN_LOG_LEVEL: '0' });
  if (!peer) return result;
  try {
    mkdirSync(homeOf('probes'), { recursive: true });
    writeFileSync(outcomeFile(peer), result.problem ? 'fails' : 'works');
  } catch {
    // The home is read-only, so each run probes again.
  }
  return result;
}

/** npm leaves the package in place even if it cannot load. A probe takes seconds, so its outcome is kept. */
export function hasWorkingPeer(): boolean {
  const installation = findInstallation();
  if (!installation?.peer) return false;
  const file = outcomeFile(installation.peer);
  const outcome = existsSync(file) && readFileSync(file, 'utf8');
  return outcome ? outcome === 'works' : !probeInstallation(installation).problem;
}
