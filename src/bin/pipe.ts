#!/usr/bin/env node
// Starts the command, which is bundled as one script. A run with nothing to do would spend a third of its time
// compiling that, so V8's compiled code is kept beside it, as Python keeps a .pyc. Without it pipe is only slower.
import { createRequire } from 'node:module';
import { NEEDS_WSL } from '../common/platform.ts';

/** Set by the build. V8 itself only checks the length of the script. */
declare const SCRIPT_HASH: string;

// Importing one of Node's modules loads all that it could ever need. Requiring it does not.
const load = createRequire(import.meta.url);
const fs: typeof import('node:fs') = load('node:fs');
const vm: typeof import('node:vm') = load('node:vm');

if (process.platform === 'win32') {
  fs.writeSync(2, `${NEEDS_WSL}\n`);
  process.exit(2);
}

const filename = load.resolve('./command.js');
const cachePath = `${filename}.${SCRIPT_HASH}-${process.version}-${process.arch}.cache`;

function readCache(): Buffer | undefined {
  try {
    return fs.readFileSync(cachePath);
  } catch {
    return undefined;
  }
}

function writeCache(): void {
  const staged = `${cachePath}.${process.pid}`;
  try {
    fs.accessSync(new URL('.', import.meta.url), fs.constants.W_OK);
    fs.appendFileSync(staged, script.createCachedData(), { flush: true });
    fs.renameSync(staged, cachePath);
  } catch {
    // pipe may be installed where its user cannot write.
  }
}

const cachedData = readCache();
const script = new vm.Script(fs.readFileSync(filename, 'utf8'), { filename, cachedData });
// At the end of a run, it also holds the functions that were compiled on first use.
if (!cachedData && process.argv[2] === 'run') process.once('exit', (status) => status === 0 && writeCache());

// Cached code cannot import, so that is done from here.
const importOwn = (name: string): Promise<unknown> => import(name);
script.runInThisContext()(load, importOwn, import.meta.url);
