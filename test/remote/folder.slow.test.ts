import { existsSync, readdirSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { expect, test } from 'vitest';
import { digestOf } from '../../src/common/identity.ts';
import { fromCheckedJson, toCheckedJson } from '../../src/engine/store/records.ts';
import { clusters } from '../support/data.ts';
import { command, training } from '../support/engine.ts';
import { createProject } from '../support/project.ts';
import { behavesAsRemote, blobName, colleague } from './behaviour.ts';

function createRemote() {
  const { folder, path, write } = createProject();
  return {
    url: folder,
    names: () => readdirSync(folder, { recursive: true }).sort(),
    read: (name) => readFile(path(name)),
    write: (name, content) => write({ [name]: content }),
  };
}

behavesAsRemote(createRemote);

const FILES = { 'pipeline.yaml': { nodes: { make: command('mkdir out; echo a > out/a', [], ['out']) } } };

/** Each of these makes a bad record with a right checksum out of a sound one. */
const FORGERIES = {
  'a listing that leads out of its folder': (record, listing) =>
    listing(record, [['../../../../../escaped', digestOf('a\n')]]),
  'a listing whose digest is a path': (record, listing) =>
    listing(record, [['a', 'sha256:../../../precious']]),
  'a listing that is no list': (record, listing) => listing(record, { a: 1 }),
  'a digest that is a path': (record) =>
    Object.assign(record.outputs.out, { digest: 'sha256:../../../precious' }),
  'an extension that is a path': (record) =>
    Object.assign(record.outputs.out, { extension: '/../../escaped' }),
  'the ingredients of another step': (record) => Object.assign(record.ingredients, { version: 99 }),
};

test.each(Object.keys(FORGERIES))('a record with %s is not used', async (name) => {
  const remote = createRemote();
  await colleague(remote, FILES).run();
  const path = remote.names().find((each) => /records.*json$/.test(each));
  const record = fromCheckedJson(String(await remote.read(path)));
  FORGERIES[name](record, ({ outputs }, entries) => {
    outputs.out.digest = digestOf(JSON.stringify(entries));
    remote.write(blobName(outputs.out.digest), JSON.stringify(entries));
  });
  remote.write(path, toCheckedJson(record));

  const project = colleague(remote, { ...FILES, precious: 'mine' });
  const report = await project.run();
  expect(report.ran).toEqual(['make']);
  expect(report.stderr).toContain('is damaged');
  expect([project.read('out/a'), project.read('precious')]).toEqual(['a\n', 'mine']);
  expect(existsSync(project.path('escaped'))).toBe(false);
  expect((await colleague(remote, FILES).run()).ran).toEqual([]);
});

test('a record is not uploaded if its blobs could not be', async () => {
  const remote = createRemote();
  remote.write('v1/blobs', 'a file in the way');
  const report = await colleague(remote, FILES).run();
  expect(report.stderr).toContain('The run goes on locally');
  expect(remote.names().filter((name) => name.includes('records'))).toEqual([]);
});

test('what could not be uploaded goes up with the next run, which has nothing else to do', async () => {
  const project = colleague({ url: 'share/cache' }, FILES);
  await project.run();
  project.write({ 'share/mounted': '' });
  expect(await project.run()).toMatchObject({ ran: [], remote: { uploaded: { records: 1, blobs: 2 } } });
  expect(readdirSync(project.path('artifacts/store/owed'))).toEqual([]);
});

test('export and predict take the model from the remote, and train nothing', async () => {
  const [remote, files] = [createRemote(), { ...clusters(), 'pipeline.yaml': training() }];
  const { outputs } = (await colleague(remote, files).run()).step('train@3');
  const project = colleague(remote, files);
  const predicted = await project.pipe('predict', 'pipeline.yaml', 'train@2', 'x.npy');
  expect([predicted.stderr, predicted.stdout.trim().split('\n').length]).toEqual(['', 1 + 48]);
  const exported = await project.pipe('export', 'pipeline.yaml', 'train', '--to', 'model.safetensors');
  expect(exported.stderr).not.toContain('▸ train');
  expect(digestOf(await readFile(project.path('model.safetensors')))).toBe(outputs.weights.digest);
});

test('without its share, a run goes on with one warning, and push and pull fail', async () => {
  const project = colleague({ url: 'not/mounted' }, FILES);
  const pulled = await project.pipe('pull', 'pipeline.yaml');
  const report = await project.run();
  expect(report.stderr.match(/The remote not\/mounted failed: there is no folder/g)).toHaveLength(1);
  for (const { status, stderr } of [pulled, await project.pipe('push')])
    expect([status, stderr]).toEqual([
      1,
      expect.stringMatching(/^The remote not\/mounted failed: [^\n]*\n$/),
    ]);
  expect(existsSync(project.path('not'))).toBe(false);
});

test.each([
  [['--remote', 's3://key:hunter2@bucket/cache'], 'Credentials belong in AWS_ACCESS_KEY_ID'],
  [['--remote', 'https://key:hunter2@127.0.0.1/bucket'], 'AWS_ENDPOINT_URL'],
  [['--remote-read-only'], 'needs a remote'],
  [['--executor', 'slrum'], 'Did you mean "slurm"?'],
])('%j is refused before anything runs', async (flags, message) => {
  const project = createProject(FILES);
  const { status, stderr } = await project.pipe('run', 'pipeline.yaml', ...flags);
  expect([status, stderr]).toEqual([2, expect.stringContaining(message)]);
  expect(stderr).not.toContain('hunter2');
  expect(existsSync(project.path('out'))).toBe(false);
});
