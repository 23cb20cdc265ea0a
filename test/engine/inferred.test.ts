import { chmodSync, rmSync, symlinkSync } from 'node:fs';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { attempt, command, load, PAUSE, run, untilExists } from '../support/engine.ts';
import { createProject } from '../support/project.ts';

const projectOf = (nodes, files, params) => createProject({ 'pipeline.yaml': { params, nodes }, ...files });
const inferredOf = async (project) =>
  (await run(project, { mode: 'status' })).step('a').inferredInputs?.sort() ?? [];
const empty = (...names) => Object.fromEntries(names.map((name) => [name, '']));

afterEach(() => vi.unstubAllEnvs());

describe('what `run` names', () => {
  const FILES = empty('a.csv', 'b c.csv', 'd/x.csv', 'd/y.txt', 'sub/z.csv', 'other.csv', 'test/t.py');

  test.each([
    ['cat a.csv', ['a.csv']],
    [['cat', 'b c.csv'], ['b c.csv']],
    ['cat "b c.csv" ./a.csv', ['a.csv', 'b c.csv']],
    ['cat ${file}', ['b c.csv']],
    ["cat '${file}'", ['b c.csv']],
    ['wc -l < a.csv', ['a.csv']],
    ['tool --config=a.csv --data d/x.csv,d/y.txt', ['a.csv', 'd/x.csv', 'd/y.txt']],
    ['echo "$(cat a.csv)" other.csv # other.csv', ['a.csv']],
    ['cat d/*.csv', ['d/*.csv']],
    ['for name in x y; do cat "d/$name.csv"; done', ['d/x.csv']],
    ['cat "d/$(date).csv"', ['d/*.csv']],
    ['mkdir -p d; grep -r x d', ['d']],
    ['test -f a.csv || echo 0 > a.csv', ['a.csv']],
    ['F=d; cat "$F/y.txt"', ['d', 'd/y.txt']],
    ['cp -r d /tmp/nowhere-at-all', ['d']],
    ['cd sub && cat z.csv ../a.csv', ['a.csv', 'sub/z.csv']],
    ['sh -c "cat a.csv"', ['a.csv']],
    ['python3 - <<END\nopen("a.csv")\nEND', ['a.csv']],
    ['test -n x; ls . / /tmp /usr/bin/env /dev/null; grep ".*" /etc/passwd', []],
    ['cat a.csv >> other.csv; echo | tee -a d/y.txt; wc other.csv', ['a.csv']],
  ])('%j gives %j', async (line, expected) => {
    const params = String(line).includes('${file}') ? { file: 'b c.csv' } : undefined;
    expect(await inferredOf(projectOf({ a: command(line) }, FILES, params))).toEqual(expected);
  });

  test('leaves out what is listed or is an output, so that such a command keeps its key', async () => {
    const a = command(
      'cat a.csv d/x.csv sub/z.csv; ls sub; cp a.csv other.csv',
      ['a.csv', 'd', 'sub/*.csv'],
      'other.csv',
    );
    expect(await inferredOf(projectOf({ a }, FILES))).toEqual([]);
  });
});

describe('what a script reads', () => {
  const python = (text, ...more) => [
    'python3 tools/make.py',
    { 'tools/make.py': text, ...empty(...more) },
    more,
  ];
  const node = (text, ...more) => [
    'node tools/make.mjs',
    { 'tools/make.mjs': text, ...empty(...more) },
    more,
  ];

  test.each([
    python('import os, words as w, pkg.deep', 'tools/words.py', 'tools/pkg/__init__.py', 'tools/pkg/deep.py'),
    python(
      'def f():\n    from pkg import (\n  one,  # first\n  two as t)',
      'tools/pkg/one.py',
      'tools/pkg/two.py',
    ),
    python('LIB = join(ROOT, "vendor")\nsys.path.insert(0, LIB)\nimport far', 'vendor/far.py'),
    python('importlib.import_module("late")', 'tools/late.py'),
    python('pd.read_csv("data/raw.csv")', 'data/raw.csv'),
    node('import a from "./a.mjs";\nexport * from "../lib/b.js";', 'tools/a.mjs', 'lib/b.ts'),
    node('const c = require("./c"); await import("./d");', 'tools/c.json', 'tools/d/index.js'),
    [
      'python3 -m pkg.cli',
      {
        'pkg/cli.py': 'from . import a\nfrom .sub.b import c',
        'pkg/a.py': 'from .. import top',
        ...empty('pkg/sub/b.py', 'top.py'),
      },
    ],
    ['python3 -um pkg.cli', empty('pkg/cli.py')],
    ['for f in a*.py; do python3 $f; done', { 'a1.py': 'import b', 'b.py': '' }, ['a*.py']],
    ['sh run.sh', { 'run.sh': 'python3 pkg/b.py', 'pkg/b.py': 'import helper', 'pkg/helper.py': '' }],
    ['make -C sub', { 'sub/Makefile': 'all: x.c\n\tcc x.c', 'sub/x.c': '' }, ['sub']],
    ['npm run b', { 'package.json': '{"scripts": {"b": "node b.mjs"}}', 'b.mjs': '' }],
    ['PYTHONPATH=lib python3 -c "import far"', empty('lib/far.py')],
    [
      'sh tools/go',
      {
        'tools/go': '. "$(dirname "$0")/lib.sh"',
        'tools/lib.sh': 'python3 x.py',
        'x.py': 'import y',
        'y.py': 'import x',
      },
    ],
    ['./tool', { tool: '#!/usr/bin/env python3\nimport words', 'words.py': '' }],
  ])('%s with %j', async (line, files, more = []) => {
    const project = projectOf({ a: command(line) }, { ...files, 'tools/unused.py': '', 'unused.js': '' });
    expect(await inferredOf(project)).toEqual([...new Set([...Object.keys(files), ...more])].sort());
  });

  test('includes a linked package, and no installed one', async () => {
    const project = projectOf(
      { a: command('node make.js') },
      {
        'make.js': 'require("mine"); require("theirs")',
        'packages/mine/index.js': 'require("./inner.js")',
        ...empty('packages/mine/inner.js', 'node_modules/theirs/index.js'),
      },
    );
    symlinkSync('../packages/mine', project.path('node_modules/mine'));
    expect(await inferredOf(project)).toEqual([
      'make.js',
      'packages/mine/index.js',
      'packages/mine/inner.js',
    ]);
  });

  test('an edit to a module reruns the command, and `pipe status` shows what it reads', async () => {
    const project = projectOf(
      { a: command([process.execPath, 'make.cjs'], [], 'n.txt') },
      {
        'make.cjs': 'require("fs").writeFileSync("n.txt", require("./word.cjs"))',
        'word.cjs': 'module.exports = "old"',
      },
    );
    await run(project);
    expect((await run(project)).ran).toEqual([]);
    project.write({ 'word.cjs': 'module.exports = "new"' });
    expect((await project.pipe('status', 'pipeline.yaml')).stdout).toMatch(
      /a +stale +word.cjs changed\n +it reads make.cjs, word.cjs\n/,
    );
    await run(project);
    expect(project.read('n.txt')).toBe('new');
  });
});

describe('an inherited variable', () => {
  test.each([
    ['echo "$SIZE" > n.txt', {}],
    ['SIZE=$${SIZE:-0}; echo "$SIZE" > n.txt', {}],
    ['sh make.sh', { 'make.sh': 'echo $SIZE > n.txt' }],
    [
      [process.execPath, 'make.cjs'],
      { 'make.cjs': 'require("fs").writeFileSync("n.txt", process.env.SIZE + "\\n")' },
    ],
  ])('that %j reads is in the key', async (line, files) => {
    const project = projectOf({ a: command(line, [], 'n.txt') }, files);
    const runWith = (SIZE) => project.start(['run', 'pipeline.yaml'], { env: { SIZE } }).done;
    await runWith('1');
    expect((await runWith('2')).stderr).toContain('the variable SIZE changed');
    expect(project.read('n.txt')).toBe('2\n');
  });

  test('is not in the key if it names the machine or a credential, or is never read', async () => {
    const project = projectOf({ a: command('echo "$HOME $SLURM_JOB_ID $HF_TOKEN" > /dev/null') });
    await run(project);
    for (const name of ['HOME', 'SLURM_JOB_ID', 'HF_TOKEN', 'OTHER']) vi.stubEnv(name, '/another');
    expect((await run(project)).ran).toEqual([]);
  });
});

describe('a file that the command writes without listing it', () => {
  const LOGGER = { 'log.sh': 'echo ran >> "$1"' };

  test('is no input if the command made it, whatever its params', async () => {
    const project = projectOf({ a: command('sh log.sh runs.log ${n}') }, LOGGER, { n: 1 });
    for (const n of [1, 2, 1, 2]) expect((await run(project, { set: [`n=${n}`] })).notices).toEqual([]);
    expect(project.read('runs.log')).toBe('ran\nran\n');
  });

  test.each([
    ['its name', 'sh log.sh runs.log'],
    ['a flag', 'sh flagged.sh --log-file notes'],
  ])('is known as such by %s, if it was there before, also when commands share it', async (_, line) => {
    const files = { ...LOGGER, 'flagged.sh': 'echo ran >> "$2"', ...empty('runs.log', 'notes') };
    const project = projectOf({ a: command(line), b: command(`${line} b`) }, files);
    for (const ran of [['a', 'b'], []]) expect(await run(project)).toMatchObject({ ran, notices: [] });
  });

  test('is otherwise taken for an edit, until the command leaves it as it found it', async () => {
    const project = projectOf(
      { a: command('sh make.sh data') },
      { 'make.sh': 'echo 1 > $1/index', 'data/x': '' },
    );
    expect((await run(project)).notices.join()).toContain('list that under `outputs`');
    for (const ran of [['a'], []]) expect(await run(project)).toMatchObject({ ran, notices: [] });
    project.write({ 'data/y': '' });
    expect((await run(project)).step('a').reason).toBe('data/y was added');
  });

  test('is an input as soon as somebody else changes it', async () => {
    const project = projectOf(
      { a: command('sh make.sh raw.txt', [], 'n.txt') },
      { 'make.sh': 'test -f "$1" || echo 1 > "$1"; cp "$1" n.txt' },
    );
    for (const ran of [['a'], []]) expect((await run(project)).ran).toEqual(ran);
    project.write({ 'raw.txt': '2\n' });
    for (const ran of [['a'], []]) expect((await run(project)).ran).toEqual(ran);
    expect(project.read('n.txt')).toBe('2\n');
  });

  test.each(['sh make.sh', 'sh < make.txt'])(
    'is not mistaken for what the user edits during every run of: %s',
    async (line) => {
      const name = line.split(' ').at(-1);
      const project = projectOf(
        { a: command(`${line}; ${PAUSE}`, [], 'n.txt') },
        { [name]: 'echo 1 > n.txt' },
      );
      for (const n of [2, 3]) {
        const running = run(project);
        await untilExists(project.path('started'));
        project.write({ [name]: `echo ${n} > n.txt`, go: '' });
        await running;
        for (const name of ['started', 'go']) rmSync(project.path(name));
      }
      project.write({ go: '' });
      await run(project);
      expect(project.read('n.txt')).toBe('3\n');
    },
  );
});

describe('edges', () => {
  const make = command('echo ${n} > made/n.txt', [], 'made/n.txt');

  test.each([
    ['a file that `run` names', 'cat made/n.txt', [], {}],
    ['a file that a script names', 'sh read.sh', [], {}],
    ['a link to its folder', 'cat current/n.txt', 'current/n.txt', { current: 'made' }],
    ['a link to it', 'cat now.txt', 'now.txt', { 'now.txt': 'made/n.txt' }],
    ['a link inside a folder', 'cat in/*', 'in', { 'in/n.txt': '../made/n.txt' }],
    ['a link that a glob matches', 'cat in/*/n.txt', 'in/*/n.txt', { 'in/deep': '../made' }],
  ])('a node waits for the writer of %s', async (_, line, inputs, links) => {
    const project = projectOf(
      { a: command(`${line} > used.txt`, inputs, 'used.txt'), make },
      { 'read.sh': 'cat made/n.txt', 'in/.keep': '' },
      { n: 1 },
    );
    for (const [name, target] of Object.entries(links)) symlinkSync(target, project.path(name));
    for (const n of [1, 2, 1]) {
      await run(project, { set: [`n=${n}`] });
      expect(project.read('used.txt')).toBe(`${n}\n`);
    }
  });

  test('a path that is made from a command is no input of it, though its script names it', async () => {
    const project = projectOf(
      { a: command('sh paths.sh > a.txt', [], 'a.txt'), b: command('cat a.txt > b.txt', 'a.txt', 'b.txt') },
      { 'paths.sh': 'NEXT=b.txt' },
    );
    for (const ran of [['a', 'b'], []]) expect((await run(project)).ran).toEqual(ran);
    expect(await inferredOf(project)).toEqual(['paths.sh']);
  });

  describe('a module with all the paths of a project', () => {
    const files = { 'paths.py': 'A, B, C = "a.txt", "b.txt", "c.txt"', 'raw.txt': '' };
    const step = (name, inputs) => command(`true paths.py > ${name}.txt`, inputs, `${name}.txt`);

    test('adds no edge to those that are listed', () => {
      const project = projectOf(
        { c: step('c', 'a.txt'), b: step('b', 'a.txt'), a: step('a', 'raw.txt') },
        files,
      );
      expect(
        load(project)
          .graph.edges()
          .map(({ v, w }) => v + w),
      ).toEqual(['ac', 'ab']);
    });

    test('is no ground for a guess where none is listed', () => {
      expect(() => load(projectOf({ a: step('a'), b: step('b') }, files))).toThrow(
        'cannot tell which reads which',
      );
    });
  });

  test("a sweep's copies are not each other's inputs", () => {
    const a = command('sh make.sh ${n}', [], 'made/${n}.txt', { matrix: { n: [1, 2] } });
    const project = projectOf({ a }, { 'make.sh': 'tool "made/$1.txt"', 'made/1.txt': '' }, { n: 1 });
    expect(load(project).graph.edges()).toEqual([]);
  });

  function writingScript() {
    const project = projectOf(
      {
        a: command('./made.sh > n.txt', [], 'n.txt'),
        write: command('cp -p template made.sh', 'template', 'made.sh'),
      },
      { template: '#!/bin/sh\n. ./lib.sh', 'lib.sh': 'echo 1' },
    );
    chmodSync(project.path('template'), 0o755);
    return project;
  }

  test('a script that another node writes is read for its imports once it is there', async () => {
    const project = writingScript();
    await run(project);
    project.write({ 'lib.sh': 'echo 2' });
    expect((await attempt(project)).step('a').reason).toBe('lib.sh changed');
  });

  test('so is one that another run wrote after this one had loaded its pipeline', async () => {
    const project = writingScript();
    const pipeline = load(project);
    const { keys } = await run(project);
    expect(await run(project, { pipeline })).toMatchObject({ keys, started: [] });
  });

  test('a file that an earlier command made unlisted is an input, though the commands between were cached', async () => {
    const project = projectOf(
      {
        first: command('if test -s wish; then touch extra; fi; echo 1 > one', 'wish', 'one'),
        second: command('cp one two', 'one', 'two'),
        a: command('cat two extra > n.txt || true', 'two', 'n.txt'),
      },
      empty('wish'),
    );
    await run(project);
    project.write({ wish: 'yes' });
    // The pipeline is loaded long after `two` was written.
    const pipeline = { ...load(project), loadedAt: Date.now() + 60_000 };
    expect((await run(project, { pipeline })).started).toEqual(['first', 'a']);
  });
});
