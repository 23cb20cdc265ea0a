// A store and a remote of format 1, which hold a large model whole. test/fixtures/format-1/make.js made them.
import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { extract } from 'tar';
import { expect, test } from 'vitest';
import { blobAt, digestOf, filesBelow } from './support/large.ts';
import { createProject, FIXTURES, reportOf } from './support/project.ts';

const FAULTS = new URL('./support/faults.js', import.meta.url);
/** The fixture was made on it, since it rounds the same on every processor. */
const REFERENCE = ['--runtime', 'reference', '-j', '1'];

function unpacked() {
  const project = createProject();
  extract({ file: join(FIXTURES, 'format-1/project.tar.br'), cwd: project.folder, sync: true });
  const printed = (name) => reportOf({ stdout: project.read(`${name}.json`) });
  const digestAt = (path) => digestOf(readFileSync(path));
  return {
    ...project,
    digestAt,
    firstEpoch: printed('first-epoch'),
    unbroken: printed('unbroken'),
    train: (epochs, ...words) => project.run('--set', `epochs=${epochs}`, ...REFERENCE, ...words),
    format: () => JSON.parse(project.read('artifacts/store/format.json')).format,
    contentsOf: (...folders) =>
      folders.flatMap((name) => filesBelow(project.path(name))).map((path) => `${path} ${digestAt(path)}`),
  };
}

test('only its table is read again, its saves resume to the bytes of an unbroken run, and it verifies', async () => {
  const project = unpacked();
  const { firstEpoch, unbroken } = project;
  expect(project.format()).toBe(1);
  const cached = await project.train(1);
  // The upgrade steps say so. The samples come out the same, so nothing is trained.
  expect(cached.ran).toEqual(['data']);
  expect(cached.results).toEqual(firstEpoch.results);
  expect(cached.step('last').outputs.weights.path).toBeTruthy();

  const resumed = await project.train(2);
  expect(resumed.ran).toEqual(['last', 'trainLarge@2', 'trainSmall@2', 'validLarge@2', 'validSmall@2']);
  for (const id of ['trainLarge@2', 'trainSmall@2']) expect(resumed.step(id).resumedAt, id).toBe(3);
  for (const id of ['trainSmall@2', 'validSmall@2', 'validLarge@2'])
    expect(resumed.results[id], id).toEqual(unbroken.results[id]);
  // The new epoch is stored by tensor, so only as a file does it have the digest that it had.
  expect(resumed.step('trainLarge@2').outputs.weights.listing).toBeTruthy();
  const weights = project.digestAt(project.path('kept/last.safetensors'));
  expect({ ...resumed.results['trainLarge@2'], weights }).toEqual(unbroken.results['trainLarge@2']);
  expect(project.format()).toBe(2);
  expect(filesBelow(project.path('artifacts/rescued'))).toEqual([]);

  const verified = await project.pipe('verify', 'pipeline.yaml', '--rerun', ...REFERENCE, '--json');
  expect(JSON.parse(verified.stdout)).toMatchObject({ ok: true, rerun: { different: [] } });
  expect(JSON.parse(verified.stdout).rerun.same).toEqual(expect.arrayContaining(['large', 'trainLarge@1']));
});

test('status promises no features to the epoch that starts from weights which are stored whole', async () => {
  const project = unpacked();
  await project.train(1, 'data');
  const { stdout } = await project.pipe('status', 'pipeline.yaml', 'trainLarge', '--set', 'epochs=4');
  expect(stdout).toContain(
    'In epoch 2, the frozen layers are computed for every batch, because an older pipe',
  );
  expect(stdout).toContain('In epochs 3 to 4, the frozen layers are computed once');
});

test('a large blob that is lost is rebuilt whole, so that no later key changes', async () => {
  const project = unpacked();
  for (const id of ['large', 'trainLarge@1']) rmSync(blobAt(project, project.firstEpoch.results[id].weights));
  rmSync(project.path('kept'), { recursive: true });
  const report = await project.train(1);
  expect(report.ran).toEqual(['data', 'large', 'trainLarge@1']);
  expect(report.results).toEqual(project.firstEpoch.results);
});

test('its remote serves an empty store, and keeps new records where an older pipe does not look', async () => {
  const project = unpacked();
  const before = project.contentsOf('remote');
  for (const name of ['artifacts', 'kept']) rmSync(project.path(name), { recursive: true });
  const report = await project.train(2, 'trainLarge', '--remote', 'remote');
  expect(report.ran).toEqual(['data', 'trainLarge@2']);
  expect(report.step('trainLarge@2').metrics).toEqual(project.unbroken.step('trainLarge@2').metrics);
  const added = project.contentsOf('remote').filter((file) => !before.includes(file));
  expect(project.contentsOf('remote')).toHaveLength(before.length + added.length);
  expect(added.filter((file) => file.includes('/records/'))).toEqual([
    // That of the table, which an older pipe could read too.
    expect.stringContaining('/v1/records/'),
    expect.stringContaining('/v2/records/'),
  ]);
});

test('a kill at any write of the upgrade loses nothing', async () => {
  const project = unpacked();
  const stored = () =>
    project.contentsOf(...['blobs', 'records', 'saves'].map((name) => `artifacts/store/${name}`));
  const before = stored();
  let at = 0;
  while (project.format() === 1) {
    const env = {
      NODE_OPTIONS: `--import ${FAULTS}`,
      FAULT: 'kill',
      FAULT_AT: ++at,
      FAULT_LOG: `faults-${at}`,
    };
    const { signal } = await project.start(['run', 'pipeline.yaml', 'trainSmall', ...REFERENCE], { env })
      .done;
    expect(signal).toBe('SIGKILL');
    expect(stored(), `at ${at}`).toEqual(before);
  }
  expect(at).toBeGreaterThan(4);
  const report = await project.train(2, 'trainSmall');
  expect(report.ran).toEqual(['data', 'trainSmall@2']);
  expect(report.step('trainSmall@2').resumedAt).toBe(3);
  expect(report.results['trainSmall@2']).toEqual(project.unbroken.results['trainSmall@2']);
});
