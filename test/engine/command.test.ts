import { existsSync, readdirSync, readFileSync, rmSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { clusters } from '../support/data.ts';
import { attempt, command, PAUSE, run, training, untilExists } from '../support/engine.ts';
import { createProject } from '../support/project.ts';

const projectOf = (nodes, files, params) => createProject({ 'pipeline.yaml': { params, nodes }, ...files });
const CHAIN = {
  count: command('wc -l < upper.txt | tr -d " " > count.txt', 'upper.txt', 'count.txt'),
  upper: command('tr a-z A-Z < in.txt > upper.txt', 'in.txt', 'upper.txt'),
};

describe('inputs', () => {
  test('paths make the edges, and an unchanged output stops the rebuild', async () => {
    const project = projectOf(CHAIN, { 'in.txt': 'a\nb\n' });
    expect((await run(project)).ran).toEqual(['count', 'upper']);
    expect(project.read('count.txt')).toBe('2\n');
    project.write({ 'in.txt': 'A\nb\n' });
    const report = await run(project);
    expect(report.ran).toEqual(['upper']);
    expect(report.step('upper').reason).toBe('in.txt changed');
  });

  test('editing a module of a script reruns it alone, but its __pycache__ does not count', async () => {
    const nodes = { ...CHAIN, model: command('sh lib/model.sh', 'lib') };
    const project = projectOf(nodes, {
      'in.txt': '',
      'lib/model.sh': '. lib/block.sh',
      'lib/block.sh': 'true',
    });
    await run(project);
    project.write({ 'lib/__pycache__/a.pyc': '1', 'lib/.DS_Store': '1' });
    expect((await run(project)).ran).toEqual([]);
    project.write({ 'lib/block.sh': ':' });
    const report = await run(project);
    expect(report.ran).toEqual(['model']);
    expect(report.step('model').reason).toBe('lib/block.sh changed');
  });

  test.each([
    ['d/*.csv', { 'd/b.csv': '' }, 'd/b.csv was added'],
    ['d/*.csv', { 'd/b.txt': '', 'd/sub/b.csv': '' }, null],
    ['d/**/*.csv', { 'd/sub/a.csv': 'new' }, 'd/sub/a.csv changed'],
    ['d/*', { 'd/sub/a.csv': 'new' }, 'd/sub/a.csv changed'],
    ['d/{a,b}.csv', { 'd/a.csv': 'new' }, 'd/a.csv changed'],
    ['d/c[1].csv', { 'd/c[1].csv': 'new' }, 'd/c[1].csv changed'],
    ['d', { 'd/.hidden': '' }, 'd/.hidden was added'],
    ['.', {}, null],
  ])('with the input %s, writing %j gives the reason: %s', async (input, edit, reason) => {
    const project = projectOf(
      { a: command('date > out.txt', input, 'out.txt') },
      { 'd/a.csv': '', 'd/c[1].csv': '', 'd/sub/a.csv': '' },
    );
    await run(project);
    project.write(edit);
    expect((await run(project)).step('a').reason).toBe(reason);
  });

  test('a symbolic link counts as what it leads to, and a loop ends', async () => {
    const project = projectOf({ a: command('true', 'd') }, { 'd/x': '', 'real.txt': '1' });
    symlinkSync('../real.txt', project.path('d/link'));
    symlinkSync('.', project.path('d/loop'));
    await run(project);
    project.write({ 'real.txt': '2' });
    expect((await run(project)).step('a').reason).toBe('d/link changed');
  });

  test.skipIf(process.platform !== 'linux')(
    'a file whose name is not UTF-8 is refused, not passed over',
    async () => {
      const project = projectOf({ a: command('true', 'd') }, { 'd/x': '' });
      writeFileSync(Buffer.from(project.path('d/caf\xe9'), 'latin1'), '');
      expect((await attempt(project)).errors).toContain('is not UTF-8');
    },
  );

  test.each([
    ['is edited', ['new']],
    ['is edited and put back', ['new', 'old']],
  ])('a step whose input %s while it runs is not cached', async (_, edits) => {
    const project = projectOf(
      { a: command(`${PAUSE}; cp in.txt out.txt`, 'in.txt', 'out.txt') },
      { 'in.txt': 'old' },
    );
    const running = run(project);
    await untilExists(project.path('started'));
    for (const text of edits) project.write({ 'in.txt': text });
    project.write({ go: '' });
    expect((await running).notices.join()).toContain('in.txt changed while a ran');
    project.write({ 'in.txt': 'old' });
    expect((await run(project)).ran).toEqual(['a']);
    expect(project.read('out.txt')).toBe('old');
  });

  test("a step never takes another run's file for its upstream's", async () => {
    const project = projectOf(CHAIN, { 'in.txt': 'a\n' });
    const on = ({ kind, step }) =>
      kind === 'finished' && step.id === 'upper' && project.write({ 'upper.txt': '1\n2\n' });
    expect((await attempt(project, { on })).step('count').error).toContain(
      'upper.txt was changed after upper wrote it',
    );
  });

  test('an upstream output is a copy, so a script cannot damage the store', async () => {
    const copy = command(
      'cp ${nodes.train@2.weights} w.safetensors; echo x >> ${nodes.train@2.weights}',
      [],
      'w.safetensors',
    );
    const project = createProject({ ...clusters(), 'pipeline.yaml': training({ copy }) });
    const report = await run(project);
    expect(readFileSync(project.path('w.safetensors'))).toEqual(
      readFileSync(report.step('train@2').outputs.weights.path),
    );
    expect((await run(project, { set: ['train.epochs=2'] })).ran).toEqual([]);
    expect((await run(project, { set: ['seed=2'] })).step('copy').reason).toBe(
      'its input from train@2 changed',
    );
  });
});

describe('outputs', () => {
  const FOLDER = {
    a: command('mkdir -p out/empty out/sub; echo 1 > out/sub/x; echo : > out/go; chmod +x out/go', [], 'out'),
  };

  test('come back from the store when they are deleted, or when earlier settings return', async () => {
    const project = projectOf(CHAIN, { 'in.txt': 'a\n' });
    await run(project);
    project.write({ 'in.txt': 'a\nb\n' });
    await run(project);
    project.write({ 'in.txt': 'a\n' });
    rmSync(project.path('count.txt'));
    expect((await run(project, { mode: 'status' })).having('cached')).toEqual(['upper', 'count']);
    expect(existsSync(project.path('count.txt'))).toBe(false);
    expect(await run(project)).toMatchObject({ ran: [], notices: [] });
    expect(project.read('upper.txt') + project.read('count.txt')).toBe('A\n1\n');
  });

  test('a folder comes back with its empty folders and executable bits', async () => {
    const project = projectOf(FOLDER);
    await run(project);
    rmSync(project.path('out'), { recursive: true });
    expect((await run(project)).ran).toEqual([]);
    expect(readdirSync(project.path('out'), { recursive: true }).sort()).toEqual([
      'empty',
      'go',
      'sub',
      'sub/x',
    ]);
    expect(statSync(project.path('out/go')).mode & 0o100).toBe(0o100);
  });

  test.each([[[]], [['a']]])(
    'what was edited or added by hand is saved before it is replaced (forcing %j)',
    async (forced) => {
      const project = projectOf(FOLDER);
      await run(project);
      project.write({ 'out/sub/x': 'mine', 'out/notes.md': 'notes' });
      const report = await run(project, { forced });
      expect(project.read('out/sub/x')).toBe('1\n');
      const shelf = `artifacts/rescued/${report.run}`;
      expect(report.notices.join()).toContain(project.path(shelf));
      expect(project.read(`${shelf}/out/sub/x`) + project.read(`${shelf}/out/notes.md`)).toBe('minenotes');
    },
  );

  test('are cleared first, so that a command which appends gives the same bytes', async () => {
    const project = projectOf({ a: command('echo 1 >> deep/er/log', [], 'deep/er/log') });
    await run(project);
    expect((await run(project, { forced: ['a'] })).step('a').reason).toBe('it was forced');
    expect(project.read('deep/er/log')).toBe('1\n');
  });

  test('of another command are named by their path', async () => {
    const project = projectOf(
      { ...CHAIN, copy: command('cp ${nodes.count.count.txt} copy.txt', [], 'copy.txt') },
      { 'in.txt': '\n' },
    );
    await run(project);
    expect(project.read('copy.txt')).toBe('1\n');
  });
});

describe('params', () => {
  const HOSTILE = `a  b; touch bad $(touch bad) \`touch bad\` "q" 'r' * \\ $HOME\n-`;
  const printed = async (line, params, more) => {
    const project = projectOf({ a: command(line, [], 'out', more) }, {}, params);
    await run(project);
    expect(existsSync(project.path('bad'))).toBe(false);
    return project.read('out');
  };

  test.each([
    'printf "[%s]" ${text} > out',
    'printf "[%s]" "${text}" > out',
    "printf '[%s]' '${text}' > out",
    'printf "[%s]" "$(printf %s ${text})" > out',
    'printf "[%s]" "`printf %s ${text}`" > out',
    '# it\'s a comment\nprintf "[%s]" ${text} > out',
    '(printf "[%s]" ${text}) > out',
    'case x in x) printf "[%s]" ${text} > out;; esac',
    '${line}',
    [['sh', '-c', 'printf "[%s]" "$1" > out', 'sh', '${text}']],
  ])('stay one piece of text in: %j', async (line) => {
    const words = Array.isArray(line) ? line.flat() : line;
    expect(await printed(words, { text: HOSTILE, line: 'printf "[%s]" ${text} > out' })).toBe(`[${HOSTILE}]`);
  });

  test.each([
    'cat > out <<END\n${text}\nEND',
    'cat > out <<END\n$(printf %s ${text})\nEND',
    'cat > out <<END\n`printf %s ${text}`\nEND',
    "cat > out <<END\n$(printf %s '${text}')\nEND",
    "cat > out <<'END'\n${text}\nEND",
    'cat > out <<\\END\n${text}\nEND',
    "cat > /dev/null <<A-B; cat > out <<-END\nit's\nA-B\n\t${text}\n\tEND",
  ])('and in the here-document of: %j', async (line) => {
    expect(await printed(line, { text: HOSTILE })).toBe(`${HOSTILE}\n`);
  });

  test.each([
    ["cat <<'END'\n${text}\nEND", "is the here-document's end word"],
    ['echo a\\${text}', 'A backslash would hide the param'],
  ])('or are refused: %j', async (line, message) => {
    await expect(printed(line, { text: 'a\nEND\ntouch bad' })).rejects.toThrow(message);
  });

  test('also in env', async () => {
    expect(await printed('printf %s "$${T}" > out', { text: HOSTILE }, { env: { T: '${text}' } })).toBe(
      HOSTILE,
    );
  });

  test('a list gives one word an item, and an empty text still gives a word', async () => {
    expect(
      await printed('printf "[%s]" ${list} ${none} $((${n} + 1)) > out', {
        list: ['a b', 2],
        none: '',
        n: 2,
      }),
    ).toBe('[a b][2][][3]');
  });

  test('a literal argument or variable is passed as it was typed', async () => {
    const yaml = `nodes:\n  a: {type: command, run: [sh, -c, 'echo $0 $1 $V > out', 1.10, 007], env: {V: 1e3}, outputs: out}`;
    const project = createProject({ 'pipeline.yaml': yaml });
    await run(project);
    expect(project.read('out')).toBe('1.10 007 1e3\n');
  });
});

describe('metrics', () => {
  const reporting = (json) =>
    attempt(projectOf({ a: command('cp m.json "$PIPE_METRICS"', 'm.json') }, { 'm.json': json }));

  test('are the JSON object in $PIPE_METRICS, with nested names joined', async () => {
    expect((await reporting('\ufeff{"rows": 3, "test": {"f1": 0.5}, "ok": true}')).step('a').metrics).toEqual(
      { rows: 3, 'test.f1': 0.5, ok: 1 },
    );
  });

  test.each([
    ['{"a": "high"}', 'must be numbers'],
    ['{"a": [NaN]}', 'must be numbers'],
    ['{"a": "true"}', 'must be numbers'],
    ['[1]', 'have no names'],
    ['a = 1', 'not JSON'],
  ])('%s fails the step', async (json, message) => {
    expect((await reporting(json)).errors).toContain(message);
  });
});

describe('a failure', () => {
  test.each([
    [command('echo oh no >&2; exit 3'), /exited with status 3\.\n +oh no/],
    [command('kill -9 $$'), /killed by SIGKILL/],
    [command(['no-such-program']), /pipeline.yaml:\d+:\d+: "no-such-program" could not be started/],
    [command(['./pipeline.yaml']), /it is not executable/],
    [command('true', [], 'out'), /pipeline.yaml:\d+:\d+: The command did not write out/],
  ])('is told plainly, and is not cached: %j', async (a, message) => {
    const project = projectOf({ a });
    for (const _ of [1, 2])
      expect(await attempt(project)).toMatchObject({ status: 1, errors: expect.stringMatching(message) });
  });

  test('stops the run, or with --keep-going only the steps that need it', async () => {
    const project = projectOf({
      bad: command('false', [], 'x'),
      after: command('true', 'x'),
      other: command(':'),
    });
    expect((await attempt(project)).having('skipped')).toEqual(['after', 'other']);
    const report = await attempt(project, { keepGoing: true });
    expect(report).toMatchObject({ status: 1, ran: ['other'] });
    expect(report.step('after').reason).toBe('it needs bad, which failed');
  });
});

test('-j limits how many commands run at once', async () => {
  // mkdir fails if another command is at work.
  const alone = (n) => [`n${n}`, command(`mkdir busy && sleep 0.0${n} && rmdir busy`)];
  expect((await run(projectOf(Object.fromEntries([1, 2, 3].map(alone))), { jobs: 1 })).ran).toHaveLength(3);
  // Each of these ends only once the other has begun.
  const meeting = (mine, theirs) => command(`touch ${mine}; while [ ! -e ${theirs} ]; do sleep 0.02; done`);
  expect((await run(projectOf({ a: meeting('a', 'b'), b: meeting('b', 'a') }), { jobs: 2 })).ran).toEqual([
    'a',
    'b',
  ]);
});
