// A plugin's file and all that it imports, as one script. With what it reads as it loads, its hash is the version of every component in it.
import { readFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { dirname, join, resolve } from 'node:path';
import type * as Esbuild from 'esbuild';
import { UserError } from '../common/errors.ts';
import { hashOf } from '../common/identity.ts';
import { requireOwn } from '../common/package.ts';
import { problemAt } from '../common/source.ts';
import { decodeText } from '../common/text.ts';
import type { Compiled } from '../pipeline/yaml/files.ts';
import { importedPackages, type Package } from './packages.ts';
import type { Read } from './reads/recorded.ts';

/** pipe hands these to a plugin itself, so they need no installing, and are no part of its version. */
export const PROVIDED = [
  'pipe-ml',
  'zod',
  '@tensorflow/tfjs',
  '@tensorflow/tfjs-core',
  '@tensorflow/tfjs-layers',
];

/** Plain data, so that a worker runs the very script that was hashed. */
export interface Script extends Compiled {
  path: string;
  /** The plugin's file, as it is shown. */
  name: string;
  /** The hash of the code, and of its packages' versions. */
  codeVersion: string;
  packages: Package[];
}

export interface Bundle extends Script {
  /** What it read as it loaded, and what it declared. */
  reads: Read[];
  version: string;
}

/** For one call, esbuild starts much sooner without its worker thread. It reads this variable as it loads. */
function loadEsbuild(): typeof Esbuild {
  const before = process.env.ESBUILD_WORKER_THREADS;
  process.env.ESBUILD_WORKER_THREADS = '0';
  const esbuild = requireOwn('esbuild');
  if (before === undefined) delete process.env.ESBUILD_WORKER_THREADS;
  else process.env.ESBUILD_WORKER_THREADS = before;
  return esbuild;
}

function compileError({ text, location }: Esbuild.Message, folder: string, name: string): UserError {
  if (!location) return new UserError(`${name} cannot be loaded: ${text}.`);
  const code = decodeText(readFileSync(resolve(folder, location.file)));
  const start =
    code.split('\n', location.line - 1).reduce((total, line) => total + line.length + 1, 0) + location.column;
  const source = { name: join(dirname(name), location.file), text: code, folder };
  return problemAt({ source, start, end: start + location.length }, `${text}.`);
}

function build(path: string, name: string): Esbuild.BuildResult<{ write: false; metafile: true }> {
  const folder = dirname(path);
  try {
    return loadEsbuild().buildSync({
      entryPoints: [path],
      absWorkingDir: folder,
      outfile: 'plugin.js',
      write: false,
      metafile: true,
      bundle: true,
      packages: 'external',
      // Also where a tsconfig.json gives them a path.
      external: PROVIDED,
      format: 'cjs',
      platform: 'node',
      target: 'node20',
      // No comment and no layout reaches the hash, and neither does the project's place.
      minifyWhitespace: true,
      legalComments: 'none',
      define: {
        'import.meta.dirname': '__dirname',
        'import.meta.filename': '__filename',
        'import.meta.url': '__url',
      },
      banner: { js: '(function (module, exports, require, __dirname, __filename, __url) {' },
      footer: { js: '})' },
      sourcemap: 'external',
      sourceRoot: `${folder}/`,
      sourcesContent: false,
      logLevel: 'silent',
    });
  } catch (error) {
    const [first] = (error as Esbuild.BuildFailure).errors ?? [];
    throw first ? compileError(first, folder, name) : error;
  }
}

function compile(path: string, name: string): Compiled {
  const { outputFiles, metafile } = build(path, name);
  const [code, sourceMap] = ['.js', '.map'].map(
    (ending) => outputFiles.find((file) => file.path.endsWith(ending))?.text ?? '',
  );
  const imported = metafile.outputs['plugin.js'].imports.map((each) => each.path);
  return {
    code,
    sourceMap,
    requests: imported.filter((each) => !isBuiltin(each) && !PROVIDED.includes(each)),
  };
}

export function scriptOf(path: string, name: string, compiled = compile(path, name)): Script {
  const { identities, packages } = importedPackages(compiled.requests, path);
  return { path, name, ...compiled, codeVersion: hashOf([compiled.code, identities]).slice(0, 16), packages };
}
