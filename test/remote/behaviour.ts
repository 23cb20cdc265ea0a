// What holds for any remote. A folder and an S3 server both run these.
import { randomBytes } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { clusters } from '../support/data.ts';
import { command, epochs, training } from '../support/engine.ts';
import { createProject, reportOf } from '../support/project.ts';

export const blobName = (digest) => `v1/blobs/${digest.slice(7, 9)}/${digest.slice(9)}`;

/** A project on a machine of its own. Each of its commands has the remote. */
export function colleague({ url, env }, files) {
  const project = createProject(files);
  const pipe = (...words) => project.start([...words, '--remote', url], { env }).done;
  const json = async (...words) => reportOf(await pipe(...words, '--json'));
  async function run(...words) {
    const report = await json('run', 'pipeline.yaml', ...words);
    expect(report.status, report.stderr).toBe(0);
    return report;
  }
  const transfer = async (...words) => JSON.parse((await pipe(...words, '--json')).stdout);
  return { ...project, pipe, json, run, transfer, runAlone: project.run };
}

const BEST = { best: { type: 'checkpoint', model: 'train', metric: 'valid.loss' } };
const PROBE = { probe: { type: 'downstreamEval', model: 'train@2', data: 'data', evaluators: ['knn'] } };
const model = (more) => ({ ...clusters(), 'pipeline.yaml': training({ ...BEST, ...more }) });

const COMMANDS = {
  'pipeline.yaml': {
    nodes: {
      make: command('mkdir -p out/deep out/empty; echo a > out/a; echo b > out/deep/b', [], ['out']),
      join: command('cat out/a out/deep/b > joined', ['out'], ['joined']),
    },
  },
};

/** `create` gives an empty remote: its `url` and `env`, and `names`, `read` and `write` for its files. */
export function behavesAsRemote(create) {
  test('an empty store with one more evaluator trains nothing, and downloads only the weights that it evaluates', async () => {
    const remote = await create();
    const first = await colleague(remote, model()).run();
    expect(first.remote.uploaded.records).toBe(first.steps.length);

    const other = colleague(remote, model(PROBE));
    expect((await other.json('status', 'pipeline.yaml')).having('stale')).toEqual(['probe']);
    expect(existsSync(other.path('artifacts/store/records'))).toBe(false);
    const second = await other.run();
    expect(second.ran).toEqual(['probe']);
    expect(second.results).toMatchObject(first.results);
    const present = epochs('train', 1, 3).flatMap((id) =>
      ['weights', 'optimizer'].flatMap((name) => (second.step(id).outputs[name].path ? `${id} ${name}` : [])),
    );
    expect(present).toEqual(['train@2 weights']);
    expect(Object.values((await other.run()).remote).map(({ records, blobs }) => records + blobs)).toEqual([
      0, 0,
    ]);
  });

  test('a damaged blob is never used, is rebuilt, and is mended on the remote', async () => {
    const remote = await create();
    const first = await colleague(remote, model()).run();
    const name = blobName(first.step('train@2').outputs.weights.digest);
    const sound = await remote.read(name);
    for (const damaged of [
      sound.map((byte, at) => byte ^ +(at === sound.length - 1)),
      sound.subarray(0, 99),
    ]) {
      await remote.write(name, damaged);
      const second = await colleague(remote, model(PROBE)).run('--force', 'probe');
      expect(second.stderr).toContain(`${name} on ${remote.url} is damaged`);
      expect(second.ran).toEqual(['probe', 'train@2']);
      expect(second.results).toMatchObject(first.results);
      expect(await remote.read(name)).toEqual(sound);
    }
  });

  test('push and pull move a project, and run nothing', async () => {
    const remote = await create();
    const [first, second] = [colleague(remote, COMMANDS), colleague(remote, COMMANDS)];
    expect(await second.transfer('pull', 'pipeline.yaml')).toMatchObject({ missing: ['make', 'join'] });
    await first.runAlone();
    expect(await first.transfer('push', 'pipeline.yaml', 'make')).toMatchObject({
      uploaded: { records: 1, blobs: 3 },
    });
    expect(await first.transfer('push')).toMatchObject({ results: 2, uploaded: { records: 1, blobs: 1 } });
    expect(await first.transfer('push', '--force')).toMatchObject({ uploaded: { blobs: 4 } });

    const pulled = await second.transfer('pull', 'pipeline.yaml');
    expect(pulled).toMatchObject({
      ok: true,
      missing: [],
      incomplete: [],
      downloaded: { records: 2, blobs: 4 },
    });
    expect([second.read('joined'), existsSync(second.path('out/empty'))]).toEqual(['a\nb\n', true]);
    expect((await second.runAlone()).ran).toEqual([]);
  });

  test('a read-only run takes results, and uploads none', async () => {
    const remote = await create();
    await colleague(remote, COMMANDS).run('make');
    const before = await remote.names();
    expect((await colleague(remote, COMMANDS).run('--remote-read-only')).ran).toEqual(['join']);
    expect(await remote.names()).toEqual(before);
  });

  test('a large output arrives whole', async () => {
    const remote = await create();
    const files = {
      large: randomBytes(20 * 2 ** 20),
      'pipeline.yaml': { nodes: { copy: command('cp large copy', ['large'], ['copy']) } },
    };
    const { outputs } = (await colleague(remote, files).run()).step('copy');
    await remote.checkLarge?.(blobName(outputs.copy.digest));
    const second = colleague(remote, files);
    expect((await second.run()).ran).toEqual([]);
    expect(readFileSync(second.path('copy')).equals(files.large)).toBe(true);
  });
}
