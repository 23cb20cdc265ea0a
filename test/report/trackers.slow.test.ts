// PIPE_TEST_TRACKERS names a conda environment that has tensorboard and mlflow, and PIPE_TEST_WANDB a Python that has wandb.
import { once } from 'node:events';
import { createServer } from 'node:net';
import { delimiter, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { createProject, launch } from '../support/project.ts';
import { DRAW, studyFiles } from './support.ts';

const TRACKERS = process.env.PIPE_TEST_TRACKERS;
const SWEEP = ['--sweep', 'lr=0.05,0.1'];
const POINTS = ['', 'lr=0.05', 'lr=0.1'];

/** Each number that `--json` printed for a point of the sweep, as [node, metric, epoch, value]. */
function printedAt({ steps }, point) {
  return steps
    .filter(({ matrix }) => (matrix.lr ? `lr=${matrix.lr}` : '') === point)
    .flatMap(({ node, epoch, metrics }) =>
      Object.entries(metrics).map(([name, value]) => [node, name, epoch ?? 0, value]),
    );
}

/** A server that takes connections and never answers. */
async function silentServer() {
  const sockets = [];
  const server = createServer((socket) => sockets.push(socket.on('error', () => undefined)));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const close = () => {
    for (const socket of sockets) socket.destroy();
    return new Promise((resolve) => server.close(resolve));
  };
  return { url: `http://127.0.0.1:${server.address().port}`, sockets, close };
}

describe.skipIf(!TRACKERS)('with the TensorBoard and MLflow that PIPE_TEST_TRACKERS names', () => {
  let project;
  beforeAll(async () => {
    project = createProject(studyFiles({ nodes: { draw: DRAW } }), { keep: true });
    await project.run(...SWEEP, '--set', 'epochs=3');
  });
  afterAll(() => project.remove());

  test("TensorBoard's reader gives back what --json printed, for a run that was mostly or wholly cached", async () => {
    const reports = [await project.run(...SWEEP), await project.run(...SWEEP)];
    expect([reports[0].step('train[lr=0.1]@3').status, reports[1].ran]).toEqual(['cached', []]);
    const folders = reports.flatMap(({ folder }) =>
      POINTS.map((point) => join(folder, 'tensorboard', point)),
    );
    const read = await launch(join(TRACKERS, 'bin/python'), [
      join(import.meta.dirname, 'read_events.py'),
      ...folders,
    ]).done;
    expect(read.status, read.stderr).toBe(0);
    const found = JSON.parse(read.stdout);
    for (const [index, point] of POINTS.entries()) {
      const scalars = Object.entries(found[index].scalars).filter(([tag]) => !tag.includes('/update/'));
      expect(
        scalars.flatMap(([tag, points]) => points.map((each) => [...tag.split('/'), ...each])).sort(),
      ).toEqual(
        printedAt(reports[0], point)
          .map((row) => row.with(3, Math.fround(row[3])))
          .sort(),
      );
    }
    const losses = found[2].scalars['train/update/loss'];
    expect(losses.map(([update]) => update)).toEqual([1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]);
    expect((losses[0][1] + losses[1][1] + losses[2][1]) / 3).toBeCloseTo(
      reports[0].step('train[lr=0.1]@1').metrics.loss,
      5,
    );
    expect(found[2].hparams).toMatchObject({ lr: 0.1, 'train.optimizer.type': 'sgd', 'train.shuffle': true });
    expect(found[0].images).toEqual({ 'draw/plot.svg': [[120, 60]] });
    expect(found.slice(3)).toEqual(found.slice(0, 3));
  });

  test('an MLflow server gives back what --json printed, and sending a run again adds nothing', async () => {
    const { url, close } = await silentServer();
    await close();
    const env = {
      PATH: join(TRACKERS, 'bin') + delimiter + process.env.PATH,
      MLFLOW_DISABLE_TELEMETRY: 'true',
      DO_NOT_TRACK: 'true',
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: 'false',
    };
    const words = `server --host 127.0.0.1 --port ${new URL(url).port} --workers 1 --backend-store-uri sqlite:///mlflow.db`;
    const server = launch('mlflow', words.split(' '), { cwd: project.folder, env, detached: true });
    onTestFinished(() => process.kill(-server.child.pid, 'SIGKILL') && server.done);
    const patiently = { timeout: 240_000, interval: 500 };
    await expect.poll(async () => (await fetch(`${url}/health`)).ok, patiently).toBe(true);
    const api = async (path, body) =>
      (
        await fetch(
          `${url}/api/2.0/mlflow/${path}`,
          body && {
            method: 'POST',
            body: JSON.stringify(body),
            headers: { 'content-type': 'application/json' },
          },
        )
      ).json();
    async function allRuns() {
      const { experiment } = await api('experiments/get-by-name?experiment_name=pipeline');
      return (await api('runs/search', { experiment_ids: [experiment.experiment_id] })).runs;
    }

    const report = await project.run(...SWEEP, '--set', 'epochs=5', '--mlflow', url, '--name', 'sent');
    await expect
      .poll(async () => (await allRuns()).map(({ info }) => info.status), patiently)
      .toEqual(POINTS.map(() => 'FINISHED'));
    expect((await project.pipe('mlflow', 'sent', '--to', url)).stdout).toContain(`${url}/#/experiments/`);
    const runs = await allRuns();
    expect(runs).toHaveLength(3);
    const [parent, , child] = POINTS.map((point) =>
      runs.find(({ info }) => info.run_name === (point || 'sent')),
    );
    for (const point of POINTS) {
      const { info, data } = runs.find((run) => run.info.run_name === (point || 'sent'));
      const found = [];
      for (const { key } of data.metrics.filter((metric) => !metric.key.includes('.update.'))) {
        const { metrics } = await api(
          `metrics/get-history?run_id=${info.run_id}&metric_key=${key}&max_results=100`,
        );
        found.push(...metrics.map(({ step, value }) => [key, step, value]));
      }
      expect(found.sort()).toEqual(
        printedAt(report, point)
          .map(([node, name, ...rest]) => [`${node}.${name}`, ...rest])
          .sort(),
      );
    }
    expect(child.data.params).toContainEqual({ key: 'train.optimizer.lr', value: '0.1' });
    expect(child.data.tags).toContainEqual({ key: 'mlflow.parentRunId', value: parent.info.run_id });
    expect((await api(`artifacts/list?run_id=${parent.info.run_id}&path=draw`)).files).toMatchObject([
      { path: 'draw/plot.svg' },
    ]);

    const { experiment_id } = await api('experiments/create', { name: 'other' });
    const sendWith = (env) => project.start(['mlflow', 'sent', '--to', url], { env }).done;
    expect(await sendWith({ MLFLOW_EXPERIMENT_ID: experiment_id })).toMatchObject({ status: 0 });
    expect((await api('runs/search', { experiment_ids: [experiment_id] })).runs).toHaveLength(3);
    const { run_id } = (await api('runs/create', { experiment_id })).run.info;
    expect(await sendWith({ MLFLOW_RUN_ID: run_id })).toMatchObject({ status: 0 });
    const { run } = await api(`runs/get?run_id=${run_id}`);
    expect([run.info.status, run.data.params]).toEqual(['FINISHED', parent.data.params]);
  });
});

test('a run ends while MLflow still keeps it waiting, and says so when MLflow refuses', async () => {
  const wait = { type: 'command', run: 'while [ ! -e go ]; do sleep 0.1; done' };
  const project = createProject({ 'pipeline.yaml': { nodes: { wait } } });
  const server = await silentServer();
  const patiently = { timeout: 60_000 };
  const hung = project.start(['run', 'pipeline.yaml'], { env: { MLFLOW_TRACKING_URI: server.url } });
  await expect.poll(() => server.sockets.length, patiently).toBeGreaterThan(0);
  const left = once(server.sockets[0].resume(), 'close').then(() => 'the request gave up');
  project.write({ go: '' });
  expect(await Promise.race([hung.done, left])).toMatchObject({ status: 0 });
  await server.close();

  const refused = project.start([
    'run',
    'pipeline.yaml',
    '--mlflow',
    server.url,
    '--set',
    'wait.run=until [ -e on ]; do sleep 0.1; done',
  ]);
  await expect.poll(() => refused.printed.stderr, patiently).toContain('did not answer');
  project.write({ on: '' });
  expect((await refused.done).status).toBe(0);
  expect((await project.pipe('mlflow', '--to', server.url)).status).toBe(1);
});

const WANDB = process.env.PIPE_TEST_WANDB;

describe.skipIf(!WANDB)("with W&B's own client, offline", () => {
  function wandbProject(files) {
    const project = createProject(files);
    const folders = ['CONFIG', 'CACHE', 'DATA'].map((kind) => [`WANDB_${kind}_DIR`, project.path('.wandb')]);
    const offline = { WANDB_MODE: 'offline', WANDB_ERROR_REPORTING: 'false', ...Object.fromEntries(folders) };
    const pipe = (words, env) =>
      project.start(words, { env: { PIPE_WANDB_PYTHON: WANDB, ...offline, ...env } }).done;
    async function logged(folder) {
      const read = await launch(WANDB, [join(import.meta.dirname, 'read_wandb.py'), folder], { env: offline })
        .done;
      expect(read.status, read.stderr).toBe(0);
      return JSON.parse(read.stdout);
    }
    return { ...project, pipe, logged };
  }

  test('it gets what --json printed, once, with a run for each point of a sweep', async () => {
    const project = wandbProject(studyFiles({ nodes: { draw: DRAW } }));
    const report = JSON.parse(
      (await project.pipe(['run', 'pipeline.yaml', ...SWEEP, '--wandb', 'team/study', '--json'])).stdout,
    );
    // It waits for the run's own uploader, and finds nothing left to send.
    const sent = await project.pipe(['wandb', '--to', 'team/study']);
    expect(sent.stdout, sent.stderr).toContain(`Sent ${report.run} to ${report.folder}/wandb/offline-run-`);

    const runs = await project.logged(report.folder);
    expect(runs).toHaveLength(POINTS.length);
    for (const point of POINTS) {
      const run = runs.find(({ name }) => name === `${report.run} ${point}`.trim());
      expect(run).toMatchObject({ entity: 'team', project: 'study', group: report.run, exitCode: 0 });
      const numbers = run.rows.flatMap((row) =>
        Object.entries(row).flatMap(([name, value]) =>
          /^\w+\/[\w.]+$/.test(name) && !name.startsWith('draw/')
            ? [[...name.split('/'), row.epoch, value]]
            : [],
        ),
      );
      expect(numbers.sort()).toEqual(printedAt(report, point).sort());
      if (!point) expect(run.files).toEqual([expect.stringMatching(/media\/images\/draw\/.*\.png$/)]);
      else {
        expect(run.config).toMatchObject({ lr: Number(point.slice(3)), 'train.optimizer.type': 'sgd' });
        expect(run.axes).toMatchObject({ 'valid/loss': 'epoch', 'train/update/loss': 'update' });
        expect(run.rows.filter((row) => 'train/update/loss' in row)).toHaveLength(12);
      }
    }
  });

  test('a missing client is told before the run, and one that fails is told by `pipe wandb`', async () => {
    const project = wandbProject({ 'pipeline.yaml': { nodes: { draw: DRAW } }, 'source.svg': '' });
    const missing = await project.pipe(['run', 'pipeline.yaml', '--wandb', 'study'], {
      PIPE_WANDB_PYTHON: project.path('none'),
    });
    expect([missing.status, missing.stderr]).toEqual([2, expect.stringContaining('pip install wandb')]);
    expect((await project.run()).ran).toEqual(['draw']);
    const failed = await project.pipe(['wandb'], { WANDB_TAGS: 'x'.repeat(99) });
    expect([failed.status, failed.stderr]).toEqual([1, expect.stringContaining("W&B's client failed")]);
  });
});
