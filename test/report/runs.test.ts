import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { digestOf } from '../../src/common/identity.ts';
import { verifyStore } from '../../src/engine/store/verify.ts';
import { allRuns, findRun } from '../../src/runs/records/catalogue.ts';
import { collectRuns } from '../../src/runs/records/gc.ts';
import { gitHead } from '../../src/runs/records/info.ts';
import { createProject } from '../support/project.ts';
import { record, studyFiles } from './support.ts';

const logOf = ({ folder }) =>
  readFileSync(join(folder, 'log.jsonl'), 'utf8')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
const LATEST = 'artifacts/latest/pipeline';

test('a run keeps its log, its resolved pipeline and its provenance under its name', async () => {
  const project = createProject(studyFiles());
  const git = (line) =>
    execFileSync('git', ['-c', 'user.name=t', '-c', 'user.email=t@t', ...line.split(' ')], {
      cwd: project.folder,
      encoding: 'utf8',
    }).trim();
  for (const line of ['init -q -b trunk', 'add .', 'commit -qm first']) git(line);
  project.write({ 'package.json': '{ }' });
  const run = await record(project, { name: 'first try', set: ['lr=0.1', 'seed=7'] });

  expect(run.folder).toBe(project.path(`artifacts/runs/first try/${run.id}`));
  const head = { commit: git('rev-parse HEAD'), branch: 'trunk' };
  expect(run.info).toMatchObject({
    state: 'done',
    seed: 7,
    runtime: 'reference',
    versions: { node: process.versions.node },
    git: { ...head, dirty: true },
  });
  expect(run.info.peakBytes.engine).toBeGreaterThan(1e7);
  expect(parse(readFileSync(join(run.folder, 'pipeline.yaml'), 'utf8')).nodes.train).toMatchObject({
    optimizer: { lr: 0.1, momentum: 0 },
    seed: 7,
  });
  const finished = logOf(run).filter(({ message }) => message === 'finished');
  expect(Object.fromEntries(finished.map(({ step, metrics }) => [step, metrics]))).toEqual(
    Object.fromEntries(run.steps.map(({ id, record }) => [id, record.metrics])),
  );
  expect(logOf(run).at(-1)).toMatchObject({ message: 'run ended', state: 'done' });
  expect(git('status --porcelain')).toBe('M package.json');
  git('pack-refs --all');
  expect(gitHead(project.path('artifacts'))).toEqual(head);
});

test('a run with nothing to do has a whole record, and rewrites no readable copy', async () => {
  const project = createProject(studyFiles());
  const first = await record(project);
  const before = statSync(project.path(`${LATEST}/best/weights.safetensors`));
  const second = await record(project, { name: '../again' });
  expect(dirname(dirname(second.folder))).toBe(project.path('artifacts/runs'));
  expect(readdirSync(second.folder, { recursive: true })).toEqual(
    readdirSync(first.folder, { recursive: true }),
  );
  expect(statSync(join(second.folder, 'results.json')).nlink).toBe(2);
  expect(statSync(project.path(`${LATEST}/best/weights.safetensors`)).ctimeMs).toBe(before.ctimeMs);
  expect(second.info.savedSeconds).toBeCloseTo(
    first.steps.reduce((sum, { seconds }) => sum + seconds, 0),
    3,
  );
  expect(logOf(second).filter(({ status }) => status === 'cached')).toHaveLength(first.steps.length);
  expect(findRun(allRuns(second.store), '../again').id).toBe(second.id);

  rmSync(project.path('artifacts/runs'), { recursive: true });
  expect((await record(project)).view.nodes).toEqual(second.view.nodes);
});

test('readable copies follow the last run, and an edit of one harms nothing and is not lost', async () => {
  const project = createProject(studyFiles());
  const run = await record(project);
  const [path, { weights }] = [
    `${LATEST}/train/weights.safetensors`,
    run.steps.find(({ id }) => id === 'train@4').record.outputs,
  ];
  expect(readdirSync(project.path(`${LATEST}/train`))).toEqual([
    'metrics.json',
    'weights.json',
    'weights.safetensors',
  ]);
  expect(JSON.parse(project.read(`${LATEST}/valid/metrics.json`))).toEqual(run.metricsOf('valid@4'));

  project.write({ [path]: 'mine' });
  expect(JSON.stringify(await verifyStore(run.store))).not.toContain(weights.digest);
  const again = await record(project);
  expect(digestOf(readFileSync(project.path(path)))).toBe(weights.digest);
  expect(project.read(`artifacts/rescued/${again.id}/latest/pipeline/train/weights.safetensors`)).toBe(
    'mine',
  );
  expect(again.notices).toEqual([expect.stringContaining('weights.safetensors was moved to')]);

  await record(project, { targets: ['net'] });
  expect(existsSync(project.path(path))).toBe(true);
  await record(project, { sweep: ['thawAt=3,4'] });
  expect(readdirSync(project.path(`${LATEST}/train`))).toEqual(['thawAt=3', 'thawAt=4']);
});

test('a command that reads the whole project is not made stale by the records', async () => {
  const look = { type: 'command', run: 'echo seen', inputs: '.' };
  const project = createProject({ 'pipeline.yaml': { nodes: { look } } });
  await record(project);
  await record(project);
  expect((await record(project)).steps[0].status).toBe('cached');
});

test('a record that cannot be written is told of once, and fails nothing', async () => {
  const run = await record(createProject({ ...studyFiles(), 'artifacts/runs': 'a file' }));
  expect(run.steps.every(({ status }) => status === 'ran')).toBe(true);
  expect(run.notices).toEqual([expect.stringContaining("This run's record could not be kept")]);
});

test('gc removes repeats, and by age unnamed runs and copies, but no named run and not the last', async () => {
  const project = createProject(studyFiles());
  const runs = [];
  for (const options of [{}, {}, { name: 'kept' }, { set: ['epochs=5'] }])
    runs.push(await record(project, options));
  const left = () => runs.map(({ folder }) => existsSync(folder));
  const { store } = runs[0];
  expect(collectRuns(store, { spared: [], olderThan: 0, dryRun: true }).runs).toBe(2);
  expect(left()).toEqual([true, true, true, true]);
  collectRuns(store, { spared: [] });
  expect(left()).toEqual([true, false, true, true]);
  expect(collectRuns(store, { spared: ['pipeline'], olderThan: 0 }).copies).toBe(0);
  expect(left()).toEqual([false, false, true, true]);
  collectRuns(store, { spared: [], olderThan: 0 });
  expect(existsSync(project.path(LATEST))).toBe(false);
});
