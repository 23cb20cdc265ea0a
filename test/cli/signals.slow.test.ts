import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { clusters } from '../support/data.ts';
import { command, PAUSE, run, training, until, untilExists } from '../support/engine.ts';
import { createProject, reportOf } from '../support/project.ts';

const FILES = {
  ...clusters(),
  'pipeline.yaml': training({ train: { epochs: 1, updatesPerEpoch: 300, logEvery: 1 } }, [
    'relu',
    { type: 'dropout', rate: 0.2 },
  ]),
};
const PACED = { NODE_OPTIONS: `--import ${new URL('../support/pacing.js', import.meta.url)}` };
const RUN = ['run', 'pipeline.yaml', '--json'];

let expected = {};
beforeAll(async () => {
  const project = createProject(FILES, { keep: true });
  expected = (await run(project)).results;
  return project.remove;
});

/** A zombie has ended. It only waits for an init process, which a container may lack. */
const isAlive = (pid) =>
  /^\s*[^Z\s]/.test(spawnSync('ps', ['-o', 'stat=', '-p', String(pid)], { encoding: 'utf8' }).stdout);

function start(project, words, env) {
  const started = project.start(words, { env, detached: true });
  onTestFinished(() => void started.child.kill('SIGKILL'));
  return started;
}

async function midEpoch(flags = [], env = {}) {
  const project = createProject(FILES);
  const started = start(project, [...RUN, ...flags], { ...PACED, ...env });
  await untilExists(project.path('paced'));
  return { project, ...started, worker: Number(project.read('paced')) };
}

async function expectResumed(project, atLeast) {
  const next = await run(project);
  expect(next.step('train@1').resumedAt).toBeGreaterThanOrEqual(atLeast);
  expect(next.results).toEqual(expected);
  return next.step('train@1').resumedAt;
}

test.each([
  ['SIGINT', 'its whole group, as from a terminal', -1],
  ['SIGHUP', 'its whole group', -1],
  ['SIGTERM', 'pipe alone', 1],
])(
  '%s to %s saves at the next update, and the next run goes on to the same bytes',
  async (signal, _, sign) => {
    const { project, child, done, worker } = await midEpoch();
    process.kill(sign * child.pid, signal);
    const stopped = reportOf(await done);
    expect(stopped).toMatchObject({ status: 130, ok: false });
    expect(isAlive(worker)).toBe(false);
    expect(stopped.step('train@1').reason).toBe(
      `it was interrupted, and saved at update ${await expectResumed(project, 5)}`,
    );
  },
);

test('--max-time saves and stops', async () => {
  const project = createProject(FILES);
  // On a slow machine, the time may be up before the epoch has begun.
  for (let seconds = 3; !existsSync(project.path('paced')); seconds *= 2) {
    const { status, stderr } = await start(project, [...RUN, '--max-time', `${seconds}s`], PACED).done;
    expect([status, stderr]).toEqual([130, expect.stringContaining('The time is up')]);
  }
  await expectResumed(project, 5);
});

test('after SIGKILL of pipe alone, even a stuck worker ends, and the next run goes on from the timed save', async () => {
  const { project, child, done, worker } = await midEpoch(['--save-every', '0'], { PACE: 'stuck' });
  child.kill('SIGKILL');
  await done;
  await until(() => !isAlive(worker));
  await expectResumed(project, 4);
});

test('a second Ctrl-C quits at once, and leaves no worker', async () => {
  const { child, done, worker } = await midEpoch([], { PACE: 'stuck' });
  const pressing = setInterval(() => child.kill('SIGINT'), 200);
  expect((await done.finally(() => clearInterval(pressing))).status).toBe(130);
  await until(() => !isAlive(worker));
});

test('a dead worker fails its step plainly, and the next run needs no flag', async () => {
  const { project, done, worker } = await midEpoch();
  process.kill(worker, 'SIGKILL');
  const broken = reportOf(await done);
  expect(broken.status).toBe(1);
  expect(broken.step('train@1').error).toMatch(/^The worker process was killed by SIGKILL/);
  expect((await run(project)).results).toEqual(expected);
});

test('a run that is stuck in a step keeps its lock, and the run that waits takes over when it is killed', async () => {
  const { project, child } = await midEpoch([], { PACE: 'stuck' });
  const second = start(project, RUN);
  await until(() => second.printed.stderr.includes('train@1: another run is at it'));
  expect((await project.json('status', 'pipeline.yaml')).step('train@1').status).toBe('stale');
  expect(second.printed.stderr).not.toContain('▸ train@1');
  child.kill('SIGKILL');
  expect(reportOf(await second.done)).toMatchObject({ status: 0, results: expected });
});

test.each(['SIGTERM', 'SIGKILL'])(
  "%s ends a command's children too, and its half-written output is not cached",
  async (signal) => {
    const a = command(
      `trap 'exit 0' TERM; sleep 600 & echo $! > pid; echo half | tee out; ${PAUSE}; echo whole > out`,
      [],
      'out',
    );
    const project = createProject({ 'pipeline.yaml': { nodes: { a } } });
    const { child, done, printed } = start(project, RUN);
    await until(() => printed.stderr.includes('half'));
    child.kill(signal);
    await done;
    await until(() => !isAlive(Number(project.read('pid'))));
    project.write({ go: '' });
    expect((await run(project)).ran).toEqual(['a']);
    expect(project.read('out')).toBe('whole\n');
  },
);

test('four runs with a common prefix all succeed, and each shared step runs once', async () => {
  const gate = command(`${PAUSE}; cp y.npy labels.npy`, 'y.npy', 'labels.npy');
  const data = { splits: { train: { inputs: 'x.npy', targets: 'labels.npy' } } };
  const project = createProject({ ...clusters(), 'pipeline.yaml': training({ data, gate }) });
  const runs = [2, 3, 4, 5].map((count) => start(project, [...RUN, '--set', `train.epochs=${count}`]));
  await until(() => runs.every(({ printed }) => printed.stderr.includes('gate')));
  project.write({ go: '' });
  const reports = (await Promise.all(runs.map(({ done }) => done))).map(reportOf);
  expect(reports.map(({ status }) => status)).toEqual([0, 0, 0, 0]);
  const alone = await run(project, { set: ['train.epochs=5'], store: 'alone' });
  expect(reports.flatMap(({ ran }) => ran).sort()).toEqual(alone.ran);
  expect(reports[3].results).toEqual(alone.results);
});

test('a chain of 10,000 nodes fits the stack, and a line of 10,000 epochs too', async () => {
  const chain = Array.from({ length: 10_000 }, (_, n) => [
    `n${n}`,
    command(`touch f${n}`, n > 0 ? `f${n - 1}` : [], `f${n}`),
  ]);
  const nodes = { ...Object.fromEntries(chain.reverse()), ...training({ train: { epochs: 10_000 } }).nodes };
  const status = await createProject({ ...clusters(), 'pipeline.yaml': { nodes } }).json(
    'status',
    'pipeline.yaml',
  );
  expect(status.step('n9999').reason).toBe('it waits on n9998');
  expect(status.step('valid@10000').status).toBe('unknown');
});
