// What the benchmarks share: timing, scratch folders, and the peers that pipe is measured against.
import { execFile, execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, lstatSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { homedir, tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { promisify } from 'node:util';

export const ROOT = resolve(import.meta.dirname, '..');
export const PIPE = [process.execPath, join(ROOT, 'dist/pipe.js')];
export const PEERS = process.env.PIPE_BENCH_PEERS ?? join(ROOT, 'bench/.peers');

// With this set, every Node process spends its first tenth of a second reading certificates. Nothing here goes online.
const { NODE_EXTRA_CA_CERTS: _, ...OFFLINE } = process.env;

/** A size, times PIPE_BENCH_SCALE. A scale such as 0.05 only shows that a benchmark works. */
export function scaled(size, least) {
  const scale = Number(process.env.PIPE_BENCH_SCALE ?? 1);
  if (!(scale > 0)) throw new Error('PIPE_BENCH_SCALE must be a number above 0, such as 0.05.');
  return Math.max(least, Math.round(size * scale));
}

/** The runtime that pipe is measured on. */
export const RUNTIME = process.env.PIPE_BENCH_RUNTIME ?? 'avx';

/** A whole number from the variable PIPE_BENCH_`name`. */
export function setting(name, usual) {
  const value = Number(process.env[`PIPE_BENCH_${name}`] ?? usual);
  if (!Number.isInteger(value) || value < 1)
    throw new Error(`PIPE_BENCH_${name} must be a whole number, 1 or more.`);
  return value;
}

/** For each list of names: those that PIPE_BENCH_ONLY has, or all of them if it has none of that list. */
export function chosen(...lists) {
  const wanted = process.env.PIPE_BENCH_ONLY?.split(',').filter(Boolean) ?? [];
  const unknown = wanted.find((name) => !lists.flat().includes(name));
  if (unknown)
    throw new Error(`PIPE_BENCH_ONLY names "${unknown}". Choose from: ${lists.flat().join(', ')}.`);
  return lists.map((names) => {
    const named = names.filter((name) => wanted.includes(name));
    return named.length > 0 ? named : names;
  });
}

/** The bytes of all files below a folder. A file with several hard links counts once. */
export function folderBytes(folder) {
  const entries = readdirSync(folder, { recursive: true }).map((name) => lstatSync(join(folder, name)));
  const sizes = new Map(entries.filter((entry) => entry.isFile()).map(({ ino, size }) => [ino, size]));
  return [...sizes.values()].reduce((a, b) => a + b, 0);
}

export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[Math.floor((sorted.length - 1) / 2)] + sorted[Math.floor(sorted.length / 2)]) / 2;
}

/** Runs a command to its end. Gives its wall time in seconds, and what it printed. */
export function timed([program, ...words], cwd, variables = {}) {
  const start = performance.now();
  const options = { cwd, env: { ...OFFLINE, ...variables }, encoding: 'utf8', maxBuffer: 2 ** 30 };
  const { status, stdout, stderr, error } = spawnSync(program, words, options);
  if (status !== 0) throw new Error(`${program} ${words.join(' ')} failed: ${error ?? stderr.slice(-2000)}`);
  return { seconds: (performance.now() - start) / 1000, stdout, stderr };
}

/** Runs pipe with `--json`, on epochs that have `logEvery: 1`. Gives its report, and the second at which each update was logged. */
export async function loggedUpdates([program, ...words], cwd, count) {
  const child = spawn(program, words, { cwd, env: OFFLINE });
  const [printed, log, ends] = [child.stdout.toArray(), [], []];
  createInterface(child.stderr).on('line', (line) => {
    log.push(line);
    if (/ train@\d+ +\d+\/\d+ /.test(line)) ends.push(performance.now() / 1000);
  });
  const [status] = await once(child, 'close');
  if (status !== 0 || ends.length !== count)
    throw new Error(`pipe did not log ${count} updates:\n${log.join('\n')}`);
  return { report: JSON.parse((await printed).join('')), ends };
}

/** The resident memory of a process and all its descendants, in kB. Only Linux tells. */
function treeMemory(pid) {
  try {
    const own = /VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1] ?? 0;
    const children = readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').split(' ').filter(Boolean);
    return children.reduce((total, child) => total + treeMemory(child), Number(own));
  } catch {
    return 0;
  }
}

/** As `timed`, and gives the peak memory of all the command's processes together. */
export async function watched([program, ...words], cwd) {
  const start = performance.now();
  const running = promisify(execFile)(program, words, { cwd, env: OFFLINE, maxBuffer: 2 ** 30 });
  let peak = 0;
  const sampler = setInterval(() => {
    peak = Math.max(peak, treeMemory(running.child.pid));
  }, 100);
  const { stdout } = await running.finally(() => clearInterval(sampler));
  return { seconds: (performance.now() - start) / 1000, megabytes: peak / 1024, stdout };
}

/** The compiled runtimes that are set up, and the variables that a process needs to load each itself. */
export function runtimes() {
  const { runtimes: found } = JSON.parse(timed([...PIPE, 'doctor', '--json']).stdout);
  const own = [...new Set([RUNTIME, 'onnx'])].map((name) => ({ name }));
  if (!found.some(({ runtime, works }) => runtime === 'tensorflow' && works)) {
    console.log('Leaving out the tensorflow runtime. `pipe setup tensorflow` installs it.');
    return own;
  }
  const home = process.env.PIPE_HOME || join(homedir(), '.pipe');
  const { preload } = JSON.parse(readFileSync(join(home, 'tensorflow/setup.json'), 'utf8'));
  return [...own, { name: 'tensorflow', variables: { LD_PRELOAD: preload.join(':') } }];
}

export async function inScratch(work) {
  const folder = mkdtempSync(join(tmpdir(), 'pipe-bench-'));
  try {
    return await work(folder);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

/** A program from conda-forge, installed on first use. */
export function condaProgram(environment, packages, program) {
  const path = join(PEERS, environment, 'bin', program);
  if (existsSync(path)) return path;
  if (spawnSync('micromamba', ['--version']).error) {
    throw new Error(
      `This benchmark installs ${packages.join(' and ')} with micromamba. Put that on the PATH.`,
    );
  }
  const words = ['create', '-y', '-q', '-p', join(PEERS, environment), '-c', 'conda-forge', ...packages];
  execFileSync('micromamba', words, { stdio: 'inherit' });
  return path;
}

export function torchPython() {
  return condaProgram('torch', ['pytorch-cpu', 'lightning', 'numpy', 'safetensors'], 'python');
}

export function transformersPython() {
  return condaProgram('transformers', ['pytorch-cpu', 'torchvision', 'transformers=4.57', 'peft'], 'python');
}

export function printTable(title, rows) {
  const cell = (value) =>
    typeof value === 'number' && !Number.isInteger(value) ? value.toPrecision(3) : String(value);
  const lines = [Object.keys(rows[0]), Object.keys(rows[0]).map(() => '---'), ...rows.map(Object.values)];
  console.log(`\n${title}\n\n${lines.map((line) => `| ${line.map(cell).join(' | ')} |`).join('\n')}`);
}
