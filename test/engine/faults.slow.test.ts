// Breaks a real run at each of its writes and renames in turn, and checks what the next run finds.
import { cpSync, readFileSync } from 'node:fs';
import { relative } from 'node:path';
import { describe, expect, test } from 'vitest';
import { allKeys } from '../../src/engine/store/records.ts';
import { namesIn, openStore } from '../../src/engine/store/store.ts';
import { verifyStore } from '../../src/engine/store/verify.ts';
import { releaseResident } from '../../src/nodes/shared/resident.ts';
import { clusters } from '../support/data.ts';
import { command, run, training } from '../support/engine.ts';
import { digestOf, filesBelow, largeTraining } from '../support/large.ts';
import { createProject } from '../support/project.ts';

const PRELOAD = new URL('../support/faults.js', import.meta.url);
const HAND_EDIT = 'edited by hand';

/** Training has many writes, and each takes seconds to reach. PIPE_TEST_SEED says which of them are broken. */
function strideOf(scene) {
  if (scene.includes('large')) return 89;
  // The two faults then break every other write, and between them all.
  return scene.includes('epoch') ? 2 : 1;
}

function filesIn(project, folder) {
  const paths = filesBelow(project.path(folder));
  return Object.fromEntries(
    paths.map((path) => [relative(project.folder, path), digestOf(readFileSync(path))]),
  );
}

const SCENES = {
  'a first run of commands': async () =>
    createProject({
      'in/a.txt': 'a',
      'pipeline.yaml': {
        nodes: {
          copy: command('cp -r in out/copy', 'in', 'out/copy'),
          join: command('cat out/copy/a.txt in/a.txt > out/joined', 'out/copy', 'out/joined'),
        },
      },
    }),

  async 'a run that restores an output over a hand edit'() {
    const project = createProject({
      'pipeline.yaml': { nodes: { make: command('mkdir out; echo 1 > out/a; echo 2 > out/b', [], 'out') } },
    });
    await run(project);
    project.write({ 'out/a': HAND_EDIT });
    return project;
  },

  async 'an epoch with a mid-epoch save, and a checkpoint'() {
    const last = { type: 'checkpoint', model: 'train', to: 'out' };
    const { valid: _, ...nodes } = training({ train: { epochs: 1, batchSize: 20 }, last }).nodes;
    const project = createProject({ ...clusters(), 'pipeline.yaml': { nodes } });
    await run(project, { targets: ['net'] });
    return project;
  },

  async 'two epochs of a large model, with features, saves, a budget and a checkpoint'() {
    const last = { type: 'checkpoint', model: 'train', to: 'out' };
    const { valid: _, ...nodes } = largeTraining({ train: { epochs: 2 }, last }).nodes;
    const project = createProject({ ...clusters(), 'pipeline.yaml': { nodes } });
    await run(project, { targets: ['net'] });
    return project;
  },
};

function copyOf(scene) {
  const project = createProject();
  cpSync(scene.folder, project.folder, { recursive: true, preserveTimestamps: true });
  return project;
}

describe.each(Object.keys(SCENES))('%s', (name) => {
  test.each(['kill', 'full'])(
    'loses nothing, and leaves nothing damaged, with FAULT=%s at any write or rename',
    async (fault) => {
      const scene = await SCENES[name]();
      const untouched = copyOf(scene);
      const expected = await run(untouched);
      const storedBefore = allKeys(openStore(scene.path('artifacts')));

      const [stride, flags] = [strideOf(name), name.includes('large') ? ['--store-budget', '1MB'] : []];
      const offset = Number(process.env.PIPE_TEST_SEED ?? 30) + (fault === 'full' ? 21 : 0);

      for (let at = 1 + (offset % stride); ; at += stride) {
        const project = copyOf(scene);
        const store = openStore(project.path('artifacts'));
        const env = {
          NODE_OPTIONS: `--import ${PRELOAD}`,
          FAULT: fault,
          FAULT_AT: at,
          FAULT_LOG: project.path('faults'),
        };
        const broken = await project.start(
          ['run', 'pipeline.yaml', '-j', '1', '--save-every', '0', ...flags],
          { env },
        ).done;
        const where = `at ${at}:\n${broken.stderr}`;
        if (project.read('faults').length < at) {
          expect(broken.status, where).toBe(0);
          expect(at).toBeGreaterThan(8);
          return;
        }
        expect(broken.stderr, where).not.toMatch(/^\s+at /m);
        if (fault === 'full') expect(broken.stderr, where).toContain('The disk is full');
        else expect(broken.signal ?? broken.stderr, where).toContain('SIGKILL');

        expect(await verifyStore(store), where).toMatchObject({ damagedBlobs: [], damagedRecords: [] });
        expect(allKeys(store), where).toEqual(expect.arrayContaining(storedBefore));
        // The next run is a new process, with no weights in its memory.
        releaseResident();
        const next = await run(project);
        expect(next.results, where).toEqual(expected.results);
        for (const [, id] of broken.stderr.matchAll(/^✓ (\S+)/gm)) expect(next.ran, where).not.toContain(id);
        expect(filesIn(project, 'out'), where).toEqual(filesIn(untouched, 'out'));
        if (name.includes('hand edit'))
          expect(Object.values(filesIn(project, 'artifacts/rescued')), where).toContain(digestOf(HAND_EDIT));
        if (next.ran.length > 0)
          expect(
            ['locks', 'scratch', 'active'].flatMap((area) =>
              namesIn(project.path(`artifacts/store/${area}`)),
            ),
            where,
          ).toEqual([]);
      }
    },
  );
});
