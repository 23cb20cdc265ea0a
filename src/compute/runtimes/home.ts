// What `pipe setup` has installed. It lies outside any project, so that it serves them all and survives `npm install`.
import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { UserError } from '../../common/errors.ts';

export function homeOf(runtime: 'onnx' | 'tensorflow'): string {
  return resolve(process.env.PIPE_HOME || join(homedir(), '.pipe'), runtime);
}

export interface TensorflowSetup {
  /** tfjs-node-gpu's native module. */
  binding: string;
  /** Libraries that this build of TensorFlow needs in place of the system's. */
  preload: string[];
}

export const SETUP_FILE = 'setup.json';

export function hasTensorflow(): boolean {
  return existsSync(join(homeOf('tensorflow'), SETUP_FILE));
}

export function tensorflowSetup(): TensorflowSetup | undefined {
  const file = join(homeOf('tensorflow'), SETUP_FILE);
  if (!hasTensorflow()) return undefined;
  try {
    const { binding, preload }: TensorflowSetup = JSON.parse(readFileSync(file, 'utf8'));
    return { binding: resolve(homeOf('tensorflow'), binding), preload: [...preload] };
  } catch {
    throw new UserError(`${file} is damaged. Run \`pipe setup tensorflow\` again.`);
  }
}

/** The variables that a process must start with to load it. */
export function tensorflowEnvironment({ preload }: TensorflowSetup): Record<string, string> {
  const libraries = [...preload, ...(process.env.LD_PRELOAD ? [process.env.LD_PRELOAD] : [])];
  return preload.length > 0 ? { LD_PRELOAD: libraries.join(':') } : {};
}
