import { cpSync, existsSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { pastProject } from './support.ts';

const commands = (nodes, sections) => ({ 'fruit.yaml': { ...sections, nodes } });

test('a run is repeated without its YAML: from the store without its data, and to the same bytes with it', async () => {
  const project = pastProject();
  const first = await project.run({ name: 'old', set: ['lr=0.2'], sweep: ['seed=1,2'], targets: ['valid'] });
  const data = project.read('train.csv');
  for (const name of ['fruit.yaml', 'train.csv']) rmSync(project.path(name));
  expect(await project.rerun('old')).toMatchObject({ ok: true, started: [], results: first.results });

  const longer = await project.rerun('old', { set: ['train.epochs=3', 'seed=2'] });
  expect(longer.started).toEqual(['train@3', 'valid@3']);
  expect((await project.rerun(longer.run)).results).toEqual(longer.results);

  rmSync(project.path('artifacts/store'), { recursive: true });
  project.write({ 'train.csv': `${data}150,0.5,melon\n` });
  const refused = await project.rerun('old');
  expect([refused.started, refused.errors]).toEqual([
    [],
    [expect.stringContaining('read other bytes in train.csv')],
  ]);
  const current = await project.rerun('old', { currentFiles: true, targets: ['data'] });
  expect(current.step('data').metrics['train.count']).toBe(19);
  project.write({ 'train.csv': data });
  expect((await project.rerun('old')).results).toEqual(first.results);
});

test('paths lead where they did in each extended file, words stay as typed, and a copied project uses its own files', async () => {
  const project = pastProject({
    'shared/base.yaml': `
params: { note: "a: b # c\\n'd'", "null": [] }
nodes:
  say: { type: command, run: [sh, say.sh, 1.10, 007, "true", "\${note}"], inputs: in.txt, outputs: out.txt }`,
    'shared/in.txt': 'in\n',
    'say.sh': '(cat shared/in.txt; echo "$@") > shared/out.txt',
    'fruit.yaml': 'extends: shared/base.yaml\nnodes: { say: { env: { EMPTY: "" } } }',
  });
  const first = await project.run({ name: 'old' });
  const copy = pastProject();
  cpSync(project.folder, copy.folder, { recursive: true });
  for (const name of ['fruit.yaml', 'shared/base.yaml', 'shared/out.txt']) rmSync(copy.path(name));
  rmSync(project.path('shared/out.txt'));
  expect(await copy.rerun('old')).toMatchObject({ started: [], results: first.results });
  await copy.rerun('old', { force: ['say'] });
  expect(copy.read('shared/out.txt')).toBe("in\n1.10 007 true a: b # c\n'd'\n");
  expect(existsSync(project.path('shared/out.txt'))).toBe(false);

  copy.write({ 'say.sh': 'echo other > shared/out.txt' });
  expect((await copy.rerun('old')).started).toEqual([]);
  expect((await copy.rerun('old', { force: ['say'] })).errors).toEqual([
    expect.stringContaining('other bytes in say.sh'),
  ]);
});

test('a command whose unlisted inputs are gone or edited is served from the store, and never runs without them', async () => {
  const say = {
    type: 'command',
    run: 'sh say.sh ${part}.txt > out-${part}.txt',
    outputs: 'out-${part}.txt',
    matrix: { part: ['a', 'b'] },
  };
  const files = { 'say.sh': 'cat head.txt "$1"; true', 'head.txt': 'h', 'a.txt': 'a', 'b.txt': 'b' };
  const project = pastProject({ ...files, ...commands({ say }, { params: { part: 'a' } }) });
  const { results } = await project.run({ name: 'old' });
  const served = { ok: true, started: [], results };

  rmSync(project.path('b.txt'));
  expect(await project.rerun('old')).toMatchObject(served);
  expect(await project.rerun('old', { force: ['say'], keepGoing: true })).toMatchObject({
    started: ['say[part=a]'],
    errors: [expect.stringContaining('other bytes in b.txt')],
  });
  project.write({ 'say.sh': 'cat other.txt', 'other.txt': 'o' });
  expect(await project.rerun('old')).toMatchObject(served);
  rmSync(project.path('say.sh'));
  expect(await project.rerun('old')).toMatchObject(served);
  expect(await project.rerun('old', { sweep: ['part=other'] })).toMatchObject({
    started: [],
    errors: [expect.stringContaining('other bytes in say.sh')],
  });
  expect(project.read('out-b.txt')).toBe('hb');
});

test('a file that a node writes may come out differently', async () => {
  const stamp = { type: 'command', run: 'echo $$ > stamp.txt', outputs: 'stamp.txt' };
  const copy = { type: 'command', run: 'cp stamp.txt copy.txt', outputs: 'copy.txt' };
  const project = pastProject(commands({ stamp, copy }));
  await project.run({ name: 'old' });
  expect(await project.rerun('old', { force: ['stamp'] })).toMatchObject({
    ok: true,
    started: ['stamp', 'copy'],
  });
});

test('the record holds no credential, and each must be given again', async () => {
  const secrets = ['tok-in-a-param', 'pw-in-a-url', 'tok-overridden', 'tok-in-a-comment', 'tok-in-an-anchor'];
  const project = pastProject({
    'fruit.yaml': `
# ${secrets[3]}
x-unused: { apiToken: ${secrets[4]} }
params: { t: ${secrets[2]}, site: "https://me:${secrets[1]}@example.org/data" }
nodes:
  sign: { type: command, run: 'test -n "$HF_TOKEN"', env: { HF_TOKEN: "\${t}", SITE: "\${site}" } }`,
  });
  const { folder } = await project.run({ name: 'old', set: [`t=${secrets[0]}`] });
  const files = readdirSync(folder, { withFileTypes: true }).filter((entry) => entry.isFile());
  const recorded = files.map(({ name }) => readFileSync(join(folder, name), 'utf8')).join();
  expect([...secrets, 'hidden-'].filter((secret) => recorded.includes(secret))).toEqual([]);

  await expect(project.rerun('old')).rejects.toThrow('The param t must be given');
  const set = [`t=${secrets[0]}`];
  await expect(project.rerun('old', { set })).rejects.toThrow(
    /site must be given.*\n.*It was "https:\/\/me:\*\*\*@example/,
  );
  set.push(`site=https://me:${secrets[1]}@example.org/data`);
  expect(await project.rerun('old', { set })).toMatchObject({ ok: true, started: [] });
});
