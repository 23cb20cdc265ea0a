import { chmodSync, existsSync, readdirSync, rmSync } from 'node:fs';
import { afterEach, beforeAll, describe, expect, test } from 'vitest';
import { clusters } from '../support/data.ts';
import { command, epochs, PAUSE, run, training, until, untilExists } from '../support/engine.ts';
import { createProject, launch, PIPE } from '../support/project.ts';
import { COUNTING, trainerProject } from '../support/trainer.ts';
import { startSlurm } from './servers.ts';
import { PAUSED, pacedFiles, pausedProcess, startRun } from './support.ts';

let slurm;
beforeAll(async () => {
  slurm = await startSlurm();
  return slurm.stop;
});

const liveJobs = () => slurm.call('squeue', '-h', '-o', '%i').split('\n').filter(Boolean);
afterEach(async () => {
  if (liveJobs().length > 0) slurm.call('scancel', ...liveJobs());
  await until(() => liveJobs().length === 0);
});

const [, , , ...ON_SLURM] = 'pipe run pipeline.yaml --executor slurm'.split(' ');
// A user's own filter must not hide pipe's jobs from it.
const SETTINGS = { PIPE_SLURM_POLL: '1', SQUEUE_NAMES: 'mine' };
const start = (project, words = [], env = {}) =>
  startRun(project, [...ON_SLURM, ...words], { ...slurm.env, ...SETTINGS, ...env });

async function finished(started) {
  const report = await started.report();
  expect(report.status, report.stderr).toBe(0);
  return report;
}

/** The ids of the jobs that a run submitted for a node. */
const jobsOf = ({ stderr }, node) =>
  [...stderr.matchAll(/… (\S+): submitted as Slurm job (\d+)/g)].flatMap(([, id, job]) =>
    id === node ? job : [],
  );

test("a trainer of one's own and its evaluation share one job, and one process trains all the epochs", async () => {
  const project = trainerProject({}, { valid: COUNTING });
  const report = await finished(start(project, ['--threads', '1']));
  expect([jobsOf(report, 'train').length, jobsOf(report, 'valid').length]).toEqual([1, 0]);
  expect(project.journal()).toBe('start 1 2 3 stop');
  expect(report.results).toEqual((await project.run('--store', 'local')).results);
});

test('a sweep gives the digests of a local run, with one job for each copy, and its shared prefix trained once', async () => {
  const thaw = {
    type: 'freeze',
    model: 'net',
    rules: [{ freeze: 'body.*' }, { unfreeze: 'body.*', fromEpoch: '${late}' }],
  };
  const nodes = training({
    thaw,
    train: {
      freeze: 'thaw',
      epochs: 4,
      earlyStopping: { metric: 'valid.loss', patience: 3 },
      resources: { cpus: 2, memory: '1G', time: '2h', partition: 'other' },
    },
    best: { type: 'checkpoint', model: 'train', metric: 'valid.loss' },
    winner: { type: 'select', model: 'best', metric: 'best.loss' },
    size: command('wc -c < ${nodes.winner.weights} > size.txt', [], ['size.txt']),
  });
  const project = createProject({ ...clusters(), 'pipeline.yaml': { params: { late: 3 }, ...nodes } });
  const sweep = ['--sweep', 'late=3,4'];
  const report = await finished(start(project, [...sweep, '--remote', 'new']));
  expect(report.stderr).not.toMatch(/^!/m);
  const local = await project.run(...sweep, '--store', 'local');
  expect(report.results).toEqual(local.results);
  expect(report.ran).toEqual(local.ran);
  expect(report.step('train[late=4]@2').status).toBe('cached');

  const jobs = ['train[late=3]', 'train[late=4]', 'valid[late=3]', 'size'].map((id) => jobsOf(report, id));
  expect(jobs.map(({ length }) => length)).toEqual([1, 1, 0, 1]);
  const asked = slurm.call('squeue', '-h', '-t', 'all', '-j', jobs[0][0], '-o', '%c %m %l %P');
  expect(asked).toBe('2 1G 2:00:00 other');
  expect(readdirSync(project.path('artifacts/store/jobs'))).toEqual([]);

  expect(await finished(start(project, sweep))).toMatchObject({ ran: [], stderr: '' });
  const forced = await finished(start(project, [...sweep, '--force', 'train[late=3]']));
  expect(forced.ran).toEqual(epochs('train[late=3]', 1, 4));
});

describe('a sweep that is stopped in the middle of an epoch', () => {
  const files = pacedFiles({ matrix: { seed: [1, 2] } });
  let expected;
  const localResults = async () => (expected ??= (await createProject(files).run()).results);

  /** Both jobs have committed their first epoch, and one at least crawls through its second. */
  async function paused() {
    const project = createProject(files);
    const started = start(project, [], PAUSED);
    await pausedProcess(project);
    await until(() => started.printed.stderr.match(/▸ train\[seed=\d\]@2/g)?.length === 2);
    return { project, started, jobs: liveJobs() };
  }

  async function expectResumed(report) {
    const resumed = report.steps.flatMap(({ resumedAt }) => resumedAt ?? []);
    expect(Math.max(...resumed)).toBeGreaterThan(400);
    expect(report.results).toEqual(await localResults());
  }

  const states = (jobs) => slurm.call('squeue', '-h', '-t', 'all', '-j', jobs.join(), '-o', '%T').split('\n');

  test('by scancel goes on in new jobs', async () => {
    const { project, started, jobs } = await paused();
    slurm.call('scancel', ...jobs);
    await until(() => started.printed.stderr.includes('was cancelled'));
    project.write({ go: '' });
    await expectResumed(await finished(started));
  });

  test('for lack of time saves, and queues itself again', async () => {
    const { project, started, jobs } = await paused();
    slurm.call('scancel', '--batch', '--signal=USR2', ...jobs);
    await until(() => jobs.every((id) => slurm.call('scontrol', 'show', 'job', id).includes('Restarts=1')));
    project.write({ go: '' });
    const report = await finished(started);
    await expectResumed(report);
    expect(jobsOf(report, 'train[seed=1]')).toHaveLength(1);
  });

  test('by killing pipe is attached to again, and no job is submitted twice', async () => {
    const { project, started, jobs } = await paused();
    started.child.kill('SIGKILL');
    const again = start(project);
    await until(() => jobs.every((id) => again.printed.stderr.includes(`attached to Slurm job ${id}`)));
    project.write({ go: '' });
    const report = await finished(again);
    expect(report.stderr).not.toContain('submitted');
    expect(report.results).toEqual(await localResults());
  });

  test('by Ctrl-C has its jobs cancelled, and the next run goes on', async () => {
    const { project, started, jobs } = await paused();
    process.kill(-started.child.pid, 'SIGINT');
    expect((await started.report()).status).toBe(130);
    await until(() => liveJobs().length === 0);
    expect(states(jobs)).toEqual(['CANCELLED', 'CANCELLED']);
    await expectResumed(await finished(start(project)));
  });
});

test('replicas are started by srun, on two nodes, and give the bytes of mpiexec', async () => {
  const train = { resources: { cpus: 2 } };
  const project = createProject({ ...clusters(), 'pipeline.yaml': training({ train }, ['batchNorm']) });
  const env = { PIPE_MPIEXEC: 'mpiexec.mpich' };
  const [, , , ...two] = 'pipe run pipeline.yaml --set train.replicas=2'.split(' ');
  const report = await finished(start(project, two, env));
  expect(slurm.call('squeue', '-h', '-t', 'all', '-j', jobsOf(report, 'train')[0], '-o', '%D')).toBe('2');
  expect(report.results).toEqual(
    (await finished(startRun(project, [...two, '--store', 'local'], env))).results,
  );
});

test.each(['--gres=gpu:2', '--gpus-per-task=1'])(
  'ranks inside `salloc %s` each take a GPU of their own',
  async (gpus) => {
    const files = pacedFiles({ replicas: 2, epochs: 1, updatesPerEpoch: 1 });
    const tell =
      'if (process.env.PMI_RANK) writeFileSync(`gpu-${process.env.PMI_RANK}`, process.env.CUDA_VISIBLE_DEVICES);';
    const project = createProject({ ...files, 'pacing.js': files['pacing.js'] + tell });
    const words = ['-n2', '-N1', gpus, process.execPath, PIPE, 'run', 'pipeline.yaml', '--threads', '1'];
    const env = { ...slurm.env, PIPE_MPIEXEC: 'mpiexec.mpich' };
    const { status, stderr } = await launch('salloc', words, { cwd: project.folder, env }).done;
    expect(status, stderr).toBe(0);
    expect([project.read('gpu-0'), project.read('gpu-1')]).toEqual(['0', '1']);
  },
);

// These limits need Slurm's accounting database, so a script gives sbatch's words for them.
test.each(['QOSMaxSubmitJobPerUserLimit', 'AssocGrpSubmitJobsLimit', 'QOSGrpSubmitJobsLimit'])(
  '%s is waited out',
  async (limit) => {
    const sbatch = `#!/bin/sh
    [ -e refused ] && PATH=\${PATH#*:} exec sbatch "$@"
    touch refused
    echo 'sbatch: error: ${limit}' >&2
    echo 'sbatch: error: Batch job submission failed: Job violates accounting/QOS policy' >&2
    exit 1`;
    const project = createProject({
      'bin/sbatch': sbatch,
      'pipeline.yaml': { nodes: { work: command('true') } },
    });
    chmodSync(project.path('bin/sbatch'), 0o755);
    const report = await finished(start(project, [], { PATH: `${project.path('bin')}:${process.env.PATH}` }));
    expect(report.stderr).toContain(`Slurm will be asked again: sbatch: error: ${limit}`);
  },
);

test('what the remote has is not submitted, and what jobs compute is uploaded', async () => {
  const project = createProject({ ...clusters(), 'pipeline.yaml': training() });
  await project.run('--remote', 'shared', '--store', 'first');
  const more = ['--remote', 'shared', '--set', 'train.epochs=5'];
  const report = await finished(start(project, more));
  expect(report.ran).toEqual([...epochs('train', 4, 5), ...epochs('valid', 4, 5)]);
  expect((await project.run(...more, '--store', 'third')).ran).toEqual([]);
});

test('what a job finishes after pipe was killed is uploaded by the next run', async () => {
  const project = createProject({ 'pipeline.yaml': { nodes: { wait: command(PAUSE) } } });
  const first = start(project, ['--remote', 'shared']);
  await untilExists(project.path('started'));
  first.child.kill('SIGKILL');
  project.write({ go: '' });
  await until(() => liveJobs().length === 0);
  const report = await finished(start(project, ['--remote', 'shared']));
  expect(report).toMatchObject({ ran: [], remote: { uploaded: { records: 1 } } });
});

test('a command whose job is cancelled starts again', async () => {
  const project = createProject({ 'pipeline.yaml': { nodes: { wait: command(PAUSE) } } });
  const started = start(project);
  await untilExists(project.path('started'));
  slurm.call('scancel', ...liveJobs());
  await until(() => /was cancelled|failed/.test(started.printed.stderr));
  project.write({ go: '' });
  expect(jobsOf(await finished(started), 'wait')).toHaveLength(2);
});

test('a submission that times out is not lost, and not made twice', async () => {
  const sbatch = `#!/bin/sh\nPATH=\${PATH#*:} sbatch "$@" >> submitted\necho 'Socket timed out' >&2\nexit 1\n`;
  const project = createProject({
    'bin/sbatch': sbatch,
    'pipeline.yaml': { nodes: { work: command('true') } },
  });
  chmodSync(project.path('bin/sbatch'), 0o755);
  const report = await finished(start(project, [], { PATH: `${project.path('bin')}:${process.env.PATH}` }));
  expect(jobsOf(report, 'work')).toEqual([project.read('submitted').trim()]);
});

test('a failure skips the other steps of its job', async () => {
  const broken = "{ reports: { x: 'max' }, evaluate() { throw new Error('broken'); } }";
  const project = createProject({
    ...clusters(),
    'pipeline.yaml': training({ train: { epochs: 2 } }),
    'parts.js': `import { defineEvaluator } from 'pipe-ml';
      export const broken = defineEvaluator({ type: 'broken', create: () => (${broken}) });`,
  });
  await project.run();
  const probe = { type: 'downstreamEval', model: 'train', data: 'data', evaluators: 'broken' };
  project.write({ 'pipeline.yaml': { plugins: 'parts.js', ...training({ probe }) } });
  const report = await start(project).report();
  expect(report.having('failed').map((id) => report.step(id).error)).toEqual([
    expect.stringContaining('broken'),
  ]);
  expect(report.having('skipped')).toContain('probe@3');
});

test('a GPU that the runtime could not use is not asked for', async () => {
  const project = createProject({
    ...clusters(),
    'pipeline.yaml': training({ train: { resources: { gpus: 1 } } }),
  });
  const refused = await start(project, ['--runtime', 'onnx']).report();
  expect(refused.step('train@1').error).toMatch(/cannot use a GPU.*gpus: 1/s);
  // Left to choose, the job tries WebGPU, for which there is no driver.
  const tried = await start(project, [], { VK_DRIVER_FILES: project.path('none.json') }).report();
  expect(tried.step('train@1').error).toContain('WebGPU does not start');
  await finished(start(project, ['--device', 'cpu']));
});

test('a lost output is rebuilt by a job', async () => {
  const nodes = { make: command('echo made > made.txt', [], ['made.txt']) };
  const project = createProject({ 'pipeline.yaml': { nodes } });
  rmSync((await project.run()).step('make').outputs['made.txt'].path);
  rmSync(project.path('made.txt'));
  expect((await finished(start(project))).ran).toEqual(['make']);
  expect(project.read('made.txt')).toBe('made\n');
});

test.each([
  [
    'fails',
    { run: 'echo it went wrong; exit 3' },
    /status 3.*The log of job \d+, .*log\.txt, ends:.*it went wrong/s,
  ],
  ['kills its job', { run: 'kill -KILL $PPID' }, /Job \d+ failed\.\nThe log of job/],
  [
    'fits no partition',
    { resources: { partition: 'none' } },
    /Slurm did not take the job.*invalid partition/s,
  ],
])('a step that %s is told of', async (_, options, message) => {
  const project = createProject({ 'pipeline.yaml': { nodes: { work: { ...command('true'), ...options } } } });
  const report = await start(project).report();
  expect(report.status).toBe(1);
  expect(report.step('work').error).toMatch(message);
});

test('a job that Slurm calls completed is no success without its record', async () => {
  const nodes = { first: command(PAUSE), second: command('cp in.txt out.txt', ['in.txt'], ['out.txt']) };
  for (const node of Object.values(nodes)) node.resources = { cpus: 2, partition: 'other' };
  const project = createProject({ 'in.txt': 'before', 'pipeline.yaml': { nodes } });
  const blocker = start(project, ['first']);
  await untilExists(project.path('started'));
  const waiting = start(project, ['second']);
  await until(() => waiting.printed.stderr.includes('submitted'));
  project.write({ 'in.txt': 'after', go: '' });
  await finished(blocker);
  expect((await waiting.report()).step('second').error).toContain('stored no result for second');
  expect(existsSync(project.path('out.txt'))).toBe(true);
});

test('halving decides as in a local run, with trials that share epochs and one that diverges', async () => {
  const way = {
    short: { epochs: 2 },
    long: { epochs: 3 },
    slow: { 'optimizer.lr': 1e-6 },
    broken: { optimizer: { type: 'sgd', lr: 1e30 } },
  };
  const train = { matrix: { way }, halving: { metric: 'valid.loss', factor: 2, keep: 2 } };
  const pick = { type: 'select', model: 'train', metric: 'valid.loss' };
  const final = { ...training().nodes.train, epochs: 1, seed: 2, optionsFrom: 'pick' };
  const project = createProject({ ...clusters(), 'pipeline.yaml': training({ train, pick, final }) });
  // The local run takes place while the jobs wait in the queue.
  const [report, local] = await Promise.all([finished(start(project)), run(project, { store: 'local' })]);
  expect(report.results).toEqual(local.results);
  expect(report.step('final@3').status).toBe('ran');
  expect(report.having('stopped')).toEqual(['train[way=slow]@2', 'valid[way=slow]@2']);
  expect(report.having('diverged')).toEqual(['train[way=broken]@1', 'valid[way=broken]@1']);
});

test('a job trains nothing under --no-train, and one evaluates the models of a past run', async () => {
  const project = createProject({ ...clusters(), 'pipeline.yaml': training({ train: { epochs: 1 } }) });
  await project.run('train');
  const stopped = await start(project, ['--no-train', '--set', 'train.epochs=2']).report();
  expect([stopped.status, stopped.ran]).toEqual([1, ['valid@1']]);
  expect(
    (await project.json('status', 'pipeline.yaml', '--set', 'train.epochs=2')).step('train@2').status,
  ).toBe('stale');

  const words = [
    'eval',
    'pipeline.yaml',
    '--set',
    'valid.metrics=f1',
    '--threads',
    '1',
    '--json',
    ...ON_SLURM,
  ];
  const { status, stdout, stderr } = await project.start(words, { env: { ...slurm.env, ...SETTINGS } }).done;
  expect([status, stderr]).toEqual([0, expect.stringContaining('submitted as Slurm job')]);
  expect(JSON.parse(stdout).metrics[0]).toMatchObject({
    metric: 'loss',
    value: stopped.step('valid@1').metrics.loss,
  });
});
