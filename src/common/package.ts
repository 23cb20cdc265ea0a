import { createRequire } from 'node:module';
import { dirname } from 'node:path';

/** Loads pipe's own dependencies on demand, so that a run with nothing to do loads none of the heavy ones. */
export const requireOwn: NodeJS.Require = createRequire(import.meta.url);

export const packageFolder: string = dirname(requireOwn.resolve('pipe-ml/package.json'));

export const manifest: {
  version: string;
  dependencies: Record<string, string>;
  optionalDependencies: Record<string, string>;
  peerDependencies: Record<string, string>;
} = requireOwn('pipe-ml/package.json');
