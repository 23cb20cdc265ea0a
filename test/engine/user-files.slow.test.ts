import { execFileSync } from 'node:child_process';
import {
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  symlinkSync,
} from 'node:fs';
import { relative } from 'node:path';
import { describe, expect, test } from 'vitest';
import { openStore } from '../../src/engine/store/store.ts';
import { clusters } from '../support/data.ts';
import { attempt, command, flipByte, load, run, training } from '../support/engine.ts';
import { createProject } from '../support/project.ts';
import { collectAll, filesIn } from './random-files.ts';

const projectOf = (nodes, files, params) => createProject({ 'pipeline.yaml': { params, nodes }, ...files });

const rescuedIn = (project) =>
  existsSync(project.path('artifacts/rescued'))
    ? Object.fromEntries(
        filesIn(project.path('artifacts/rescued'))
          .filter((path) => !path.endsWith('.gitignore'))
          .map((path) => [
            relative(project.path('artifacts/rescued'), path).replace(/^[^/]*\//, ''),
            readFileSync(path, 'latin1'),
          ]),
      )
    : {};

describe('an output is refused', () => {
  test.each([
    ['.', 'holds the pipeline itself'],
    ['here', 'which leads to'],
    ['here/pipeline.yaml', 'is the pipeline itself'],
    ['up', 'holds the pipeline itself'],
    ['bases', 'holds the pipeline itself'],
    ['here/artifacts', 'holds the store'],
    ['here/artifacts/store/blobs', 'is part of the store'],
    ['artifacts/runs', 'is the store'],
    ['.git/hooks', "is part of git's own folder"],
    ['alias', 'is both read and written by this node, as alias'],
  ])('at %s', (out, message) => {
    const project = createProject({
      'pipeline.yaml': { extends: 'bases/base.yaml' },
      'bases/base.yaml': { nodes: { a: command('true', '../data/raw.csv') } },
      'data/raw.csv': 'mine',
    });
    for (const [name, target] of Object.entries({ here: '.', up: '..', alias: 'data' }))
      symlinkSync(target, project.path(name));
    expect(() => load(project, { set: [`a.outputs=${out}`] })).toThrow(message);
  });

  test('if another is the same under another name', () => {
    const project = projectOf({ a: command('true', [], 'real/x'), b: command(':', [], 'alias/x') });
    symlinkSync('real', project.path('alias'));
    expect(() => load(project)).toThrow('a and b would both write to alias/x');
  });

  test('if an earlier step has made it a link to the project', async () => {
    const project = projectOf({
      link: command('ln -s . out; : > done', [], 'done'),
      a: command('true', 'done', 'out'),
    });
    expect((await attempt(project)).errors).toContain('holds the pipeline itself');
    expect(existsSync(project.path('pipeline.yaml'))).toBe(true);
  });
});

describe('a linked output stays a link', () => {
  test.each([
    ['a folder', 'disk/sub', 'mkdir -p out; echo ${n} > out/n', 'disk/sub/n'],
    [
      'a folder that the command makes anew',
      'disk/sub',
      'rm -rf out; mkdir out; echo ${n} > out/n',
      'disk/sub/n',
    ],
    ['a file that is not there yet', 'disk/n', 'echo ${n} > out', 'disk/n'],
    ['a file that the command renames into place', 'disk/n', 'echo ${n} > tmp; mv tmp out', 'disk/n'],
  ])('to %s', async (_, target, line, result) => {
    const project = projectOf({ a: command(line, [], 'out') }, {}, { n: 1 });
    mkdirSync(project.path('disk/sub'), { recursive: true });
    symlinkSync(target, project.path('out'));
    for (const [n, ran] of [
      [1, ['a']],
      [2, ['a']],
      [1, []],
    ]) {
      expect(await run(project, { set: [`n=${n}`] })).toMatchObject({ ran, notices: [] });
      expect([readlinkSync(project.path('out')), project.read(result)]).toEqual([target, `${n}\n`]);
    }
  });

  test('but one that the command made becomes a copy, and what it led to is left alone', async () => {
    const project = projectOf(
      { a: command('ln -s data out # ${n}', [], 'out') },
      { 'data/raw': 'mine' },
      { n: 1 },
    );
    for (const n of [1, 2]) await run(project, { set: [`n=${n}`] });
    expect(lstatSync(project.path('out')).isDirectory()).toBe(true);
    expect([project.read('data/raw'), project.read('out/raw'), rescuedIn(project)]).toEqual([
      'mine',
      'mine',
      {},
    ]);
  });
});

describe('the only copy is kept', () => {
  const FOLDER = { a: command('mkdir -p out; echo ${n} > out/n', [], 'out') };

  test("of the user's file, though the store has the same bytes, and of a link, which is not followed", async () => {
    const project = projectOf(FOLDER, { 'data/raw': 'mine' }, { n: 1 });
    await run(project);
    project.write({ 'out/for-the-paper': '1\n' });
    symlinkSync(project.path('data'), project.path('out/data'));
    const { run: id } = await run(project, { set: ['n=2'] });
    await collectAll(project);
    expect(rescuedIn(project)).toEqual({ 'out/for-the-paper': '1\n' });
    expect(readlinkSync(project.path(`artifacts/rescued/${id}/out/data`))).toBe(project.path('data'));
    expect(project.read('data/raw')).toBe('mine');
  });

  test.each([
    ['was collected', (project) => collectAll(project)],
    ['is damaged', (_, report) => flipByte(report.step('a').outputs.out.path)],
  ])('of an output whose stored copy %s', async (_, lose) => {
    const project = projectOf({ a: command('echo ${n} > out', [], 'out') }, {}, { n: 1 });
    await lose(project, await run(project));
    await run(project, { set: ['n=2'] });
    expect(rescuedIn(project)).toEqual({ out: '1\n' });
  });

  test('of a checkpoint that is pruned from its folder', async () => {
    const best = { type: 'checkpoint', model: 'train', keepLast: 1, to: 'kept' };
    const project = createProject({ ...clusters(), 'pipeline.yaml': training({ best }) });
    await run(project, { set: ['train.epochs=1'] });
    await run(project, { set: ['train.epochs=2'] });
    expect([existsSync(project.path('kept/epoch-1.safetensors')), rescuedIn(project)]).toEqual([false, {}]);
    const weights = readFileSync(project.path('kept/epoch-2.safetensors'), 'latin1');
    rmSync(project.path('artifacts'), { recursive: true });
    await run(project, { set: ['train.epochs=1', 'seed=2'] });
    expect(rescuedIn(project)['kept/epoch-2.safetensors']).toBe(weights);
  });

  test('of edited metrics in latest/, and of notes in the folder of a run that is collected', async () => {
    const project = projectOf({ a: command('echo "{\\"n\\": ${n}}" > "$PIPE_METRICS"') }, {}, { n: 1 });
    const { folder } = await project.run();
    project.write({
      'artifacts/latest/pipeline/a/metrics.json': 'edited',
      [relative(project.folder, `${folder}/notes.md`)]: 'notes',
    });
    for (const n of [2, 3]) await project.run('--set', `n=${n}`);
    await project.pipe('gc', '--older-than', '0s');
    expect(Object.values(rescuedIn(project))).toEqual(['edited']);
    expect(readdirSync(folder)).toEqual(['notes.md']);
  });
});

test('predict, report and export replace nothing that the pipeline reads, and move aside what else is there', async () => {
  const look = command('cat config.json docs/*', ['config.json', 'docs']);
  const { nodes } = training({
    look,
    train: { epochs: 1 },
    data: { format: 'csv', target: 'y', holdout: null, splits: { train: 't.csv', valid: 'v.csv' } },
  });
  const table = (from) =>
    `x,y\n${Array.from({ length: 20 }, (_, n) => `${from + n},${'ab'[n % 2]}`).join('\n')}\n`;
  const read = {
    't.csv': table(0),
    'v.csv': table(50),
    'config.json': '{}',
    'docs/a.html': 'mine',
    'new.csv': 'x\n1\n',
  };
  const project = createProject({ 'pipeline.yaml': { nodes }, ...read, 'old.csv': 'mine' });
  symlinkSync('t.csv', project.path('alias.csv'));
  await project.run();
  const refusals = await Promise.all(
    [
      'predict pipeline.yaml train new.csv --to alias.csv',
      'predict pipeline.yaml train new.csv --to new.csv',
      'report --output pipeline.yaml',
      'report pipeline.yaml --output docs/a.html',
      'export pipeline.yaml train --to config.safetensors',
    ].map((line) => project.pipe(...line.split(' '))),
  );
  expect(refusals.map(({ status, stderr }) => `${status} ${stderr.split('. ')[0]}`)).toEqual([
    '2 alias.csv would replace what the node data reads as t.csv',
    '2 new.csv is also an input, and would be lost',
    '2 pipeline.yaml is the pipeline itself, and would be replaced',
    '2 docs/a.html would replace what the node look reads as docs',
    '2 config.json would replace what the node look reads as config.json',
  ]);
  for (const [name, text] of Object.entries(read)) expect(project.read(name)).toBe(text);

  for (const more of [[], ['--probabilities']])
    await project.pipe('predict', 'pipeline.yaml', 'train', 'new.csv', '--to', 'old.csv', ...more);
  expect(project.read('old.csv')).toContain('probability_a');
  expect(rescuedIn(project)).toEqual({ 'old.csv': 'mine' });
});

describe("a store among the user's folders", () => {
  test('hides from git only what pipe wrote', async () => {
    const mine = ['latest/notes.md', 'rescued/dog.jpg', 'runs/board/events'];
    const project = projectOf(
      { a: command('echo 1 > out; echo "{\\"n\\": 1}" > "$PIPE_METRICS"', [], 'out') },
      { ...Object.fromEntries(mine.map((name) => [name, ''])), out: 'mine' },
    );
    await project.run('--store', '.');
    const git = (...words) =>
      execFileSync('git', words, { cwd: project.folder, encoding: 'utf8', stdio: 'pipe' });
    git('init');
    expect(git('ls-files', '--others', '--exclude-standard').trim().split('\n')).toEqual(
      [...mine, 'out', 'package.json', 'pipeline.yaml'].sort(),
    );
  });

  test('is refused if `store` is taken', () => {
    const project = createProject({ 'store/jobs/cart.js': '' });
    expect(() => openStore(project.folder)).toThrow('holds jobs, which pipe did not write');
  });
});
