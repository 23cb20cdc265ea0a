// A scratch project, and the built `pipe` run in it as a user would run it.
import { spawn } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { onTestFinished } from 'vitest';
import { stringify } from 'yaml';

export const ROOT = resolve(import.meta.dirname, '../..');
export const PIPE = join(ROOT, 'dist/pipe.js');
export const FIXTURES = join(ROOT, 'test/fixtures');

// With this set, every Node process first spends a tenth of a second reading certificates.
// And pipe must preload what TensorFlow needs by itself, although the tests' own process has it.
const { NODE_EXTRA_CA_CERTS: _, LD_PRELOAD: __, ...OFFLINE } = process.env;

/** Starts a program. `done` gives its exit status, the signal that ended it, and what it printed. */
export function launch(program, words, { cwd, env = {}, ...options } = {}) {
  // Only a run that asks for TensorFlow sees what `pipe setup` has installed.
  const home = words.includes('tensorflow') ? {} : { PIPE_HOME: join(tmpdir(), 'pipe-test-no-home') };
  const child = spawn(program, words, {
    cwd,
    env: { ...OFFLINE, NO_COLOR: '1', ...home, ...env },
    ...options,
  });
  const printed = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) {
    child[name].setEncoding('utf8').on('data', (text) => {
      printed[name] += text;
    });
  }
  const done = new Promise((settle, fail) => {
    child.on('error', fail).on('close', (status, signal) => settle({ status, signal, ...printed }));
  });
  return { child, printed, done };
}

/** What `--json` printed, with ways to ask it questions. */
export function reportOf({ status, stdout, stderr }) {
  if (!stdout.startsWith('{')) throw new Error(`pipe exited with ${status} and printed no JSON:\n${stderr}`);
  const report = JSON.parse(stdout);
  const having = (wanted) => report.steps.filter((step) => step.status === wanted).map(({ id }) => id);
  const digestsOf = ({ outputs = {} }) => Object.entries(outputs).map(([name, { digest }]) => [name, digest]);
  return {
    ...report,
    status,
    stderr,
    /** The ids of the steps that ran, sorted. */
    ran: having('ran').sort(),
    having,
    step(id) {
      const found = report.steps.find((step) => step.id === id);
      if (!found) throw new Error(`No step ${id} among ${report.steps.map((step) => step.id).join(', ')}`);
      return found;
    },
    /** Every step's digests and metrics. Two runs that agree on this gave the same bytes. */
    results: Object.fromEntries(
      report.steps.map((step) => [
        step.id,
        { ...Object.fromEntries(digestsOf(step)), metrics: step.metrics },
      ]),
    ),
  };
}

/**
 * A folder that holds `files`, and is removed when the test ends. A plain object is written as YAML.
 * Outside a test, as in `beforeAll`, pass `keep` and call `remove` later.
 */
export function createProject(files = {}, { keep = false } = {}) {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'pipe-test-')));
  const path = (name) => join(folder, name);
  const remove = () => rmSync(folder, { recursive: true, force: true });
  if (!keep) onTestFinished(remove);

  function write(more) {
    for (const [name, content] of Object.entries(more)) {
      const isRaw = typeof content === 'string' || content instanceof Uint8Array;
      mkdirSync(dirname(path(name)), { recursive: true });
      writeFileSync(path(name), isRaw ? content : stringify(content, { aliasDuplicateObjects: false }));
    }
  }

  // One thread, so that test files run side by side and their bytes do not depend on the machine's cores.
  const oneThread = (words) =>
    (words[0] === 'run' || words.includes('--rerun')) && !words.includes('--threads')
      ? ['--threads', '1']
      : [];
  const start = (words, options) =>
    launch(process.execPath, [PIPE, ...words, ...oneThread(words)], { cwd: folder, ...options });
  const pipe = (...words) => start(words).done;
  const json = async (...words) => reportOf(await pipe(...words, '--json'));

  /** Runs pipeline.yaml, which must succeed. */
  async function run(...words) {
    const report = await json('run', 'pipeline.yaml', ...words);
    if (report.status !== 0) throw new Error(`pipe run exited with ${report.status}:\n${report.stderr}`);
    return report;
  }

  // package.json marks the project's root, so that the store lies inside it.
  write({ 'package.json': '{}', ...files });
  const read = (name) => readFileSync(path(name), 'utf8');
  return { folder, path, write, read, remove, start, pipe, json, run };
}
