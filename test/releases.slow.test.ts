// What a release stored opens whole, and is all cached. test/fixtures/releases/make.js makes the archives.
import { existsSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { extract } from 'tar';
import { describe, expect, test } from 'vitest';
import { createProject, FIXTURES, reportOf } from './support/project.ts';

const RELEASES = join(FIXTURES, 'releases');
const ARCHIVES = readdirSync(RELEASES).filter((name) => name.endsWith('.tar.br'));
const PIPELINES = ['main', 'components', 'videos'];
/** The folders that main.yaml writes into the project. */
const OUTPUTS = ['checkpoints', 'model', 'out'];

/** The steps that the changelog says run again, by pipeline, each with the reason that it is given. */
const CHANGED = {
  components: { 'formats[format=huggingFace]': expect.stringContaining('computes parallelText differently') },
};

/** The steps whose format has a new version. They run again and give what they gave, so nothing after them runs. */
const READ_AGAIN = {
  main: ['data'],
  components: [
    ...['npz', 'images', 'wav', 'tsv', 'jsonl', 'parquet', 'column', 'lines', 'bpe'].map(
      (format) => `formats[format=${format}]`,
    ),
    ...['table', 'amounts', 'pairs', 'words'],
  ],
  videos: ['clips'],
};

/** Another processor may round differently. */
const roughly = (text) =>
  JSON.parse(text, (_, value) => (typeof value === 'number' ? expect.closeTo(value, 4) : value));

describe.each(ARCHIVES)('what the release in %s left', (archive) => {
  function unpacked() {
    const project = createProject();
    extract({ file: join(RELEASES, archive), cwd: project.folder, sync: true });
    const printed = (name) => reportOf({ stdout: project.read(`printed/${name}.json`) });

    async function succeed(...words) {
      const { status, stdout, stderr } = await project.pipe(...words);
      expect(status, stderr + stdout).toBe(0);
      return stdout;
    }

    const run = async (name, ...words) =>
      reportOf({ stdout: await succeed('run', `${name}.yaml`, '--json', ...words) });

    async function expectCached(name, ...words) {
      const report = await run(name, ...words);
      const again = READ_AGAIN[name] ?? [];
      const others = report.steps.filter(({ id, status }) => status !== 'cached' && !again.includes(id));
      const changed = CHANGED[name] ?? {};
      expect(Object.fromEntries(others.map(({ id, reason }) => [id, reason]))).toEqual(changed);
      const kept = ({ results }) => Object.entries(results).filter(([id]) => !(id in changed));
      expect(kept(report)).toEqual(kept(printed(name)));
    }

    const outputs = () =>
      OUTPUTS.flatMap((name) => readdirSync(project.path(name), { recursive: true, withFileTypes: true }))
        .map((entry) => [join(entry.parentPath, entry.name), entry.isFile()])
        .sort()
        .map(([path, isFile]) => [path, isFile && readFileSync(path, 'base64')]);

    return { ...project, printed, succeed, run, expectCached, outputs };
  }

  test('is sound and all cached, and its files in the project stay as they are', async () => {
    const project = unpacked();
    const before = project.outputs();
    await project.succeed('verify');
    for (const name of PIPELINES) await project.expectCached(name);
    expect(project.outputs()).toEqual(before);
    expect(existsSync(project.path('artifacts/rescued'))).toBe(false);
  });

  test('has data and models that score as they did', async () => {
    const project = unpacked();
    const scoring = { main: ['valid', 'after', 'seen'], components: ['score', 'forced'], videos: ['judge'] };
    for (const [name, nodes] of Object.entries(scoring)) {
      const report = await project.run(name, ...nodes.flatMap((node) => [node, '--force', node]));
      expect(report.ran.length).toBeGreaterThanOrEqual(nodes.length);
      for (const id of report.ran)
        expect(report.step(id).metrics, id).toEqual(
          roughly(JSON.stringify(project.printed(name).step(id).metrics)),
        );
    }
  });

  test('has epochs that training goes on from', async () => {
    const project = unpacked();
    const report = await project.run('main', 'tune', '--set', 'tune.epochs=2');
    const epochs = report.ran.filter((id) => !READ_AGAIN.main.includes(id));
    expect(epochs).toHaveLength(4);
    for (const id of epochs) expect(report.step(id)).toMatchObject({ epoch: 2, metrics: { updates: 15 } });
  });

  test('has runs that are listed, tabulated and reported', async () => {
    const project = unpacked();
    const runs = await project.succeed('runs');
    for (const name of PIPELINES) expect(runs).toContain(`first-${name}`);
    const metrics = await project.succeed('metrics', 'first-main', '--epochs', '--seeds', '--format', 'json');
    expect(JSON.parse(metrics)).toEqual(JSON.parse(project.read('printed/metrics.json')));
    await project.succeed('report', 'first-videos');
    expect(project.read('report.html')).toContain(project.printed('videos').run);
    expect(project.read('report.html')).toContain('data:image/png;base64,');
  });

  test('has a remote that serves an empty store', async () => {
    const project = unpacked();
    const before = project.outputs();
    for (const name of ['artifacts', ...OUTPUTS]) rmSync(project.path(name), { recursive: true });
    await project.expectCached('main', '--remote', 'remote', '--remote-read-only');
    expect(project.outputs()).toEqual(before);
    // A pull follows the keys, and those after the data are known only once it has been read again.
    await project.run('videos', 'clips');
    await project.succeed('pull', 'videos.yaml', '--remote', 'remote');
    await project.expectCached('videos');
  });

  test('has an exported model that predicts as it did, with no store', async () => {
    const project = unpacked();
    rmSync(project.path('artifacts'), { recursive: true });
    const words = ['predict', 'model/model.safetensors', 'data/test.csv', '--probabilities', '--json'];
    const found = (await project.succeed(...words)).trim().split('\n');
    const wanted = project.read('printed/predictions.jsonl').trim().split('\n');
    expect(found.map((line) => JSON.parse(line))).toEqual(wanted.map(roughly));
  });
});
