// A project in which npm has put @tensorflow/tfjs-node-gpu beside pipe.
import { cpSync, mkdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { expect, test } from 'vitest';
import { environmentOf, findInstallation } from '../../src/compute/runtimes/tensorflow/installation.ts';
import { clusters } from '../support/data.ts';
import { basics } from '../support/in-process.ts';
import { createProject, launch, ROOT, reportOf } from '../support/project.ts';
import { DEFAULT_RUNTIME, HAS_TENSORFLOW } from '../support/runtimes.ts';

const PEER = 'node_modules/@tensorflow/tfjs-node-gpu';

function projectWithPeer(variables = {}) {
  const project = createProject({
    ...clusters(),
    'pipeline.yaml': { nodes: basics() },
    [`${PEER}/package.json`]: '{ "name": "@tensorflow/tfjs-node-gpu", "version": "4.22.0" }',
  });
  const installed = (path) => project.path(`node_modules/pipe-ml/${path}`);
  for (const path of ['dist', 'package.json'])
    cpSync(`${ROOT}/${path}`, installed(path), { recursive: true });
  symlinkSync(`${ROOT}/node_modules`, installed('node_modules'));
  const binding = project.path(`${PEER}/lib/napi-v8/tfjs_binding.node`);
  mkdirSync(dirname(binding), { recursive: true });
  const options = { cwd: project.path('.'), env: { PIPE_HOME: project.path('home'), ...variables } };
  const pipe = (...words) => launch(process.execPath, [installed('dist/pipe.js'), ...words], options).done;
  const run = async (...words) => reportOf(await pipe('run', 'pipeline.yaml', '--json', ...words));
  return { binding, pipe, run };
}

test.each([
  ['whose install script never ran', () => undefined],
  ['whose binding is damaged', (binding) => writeFileSync(binding, 'not a library')],
])('auto passes over an install %s, and asking for it says how to mend it', async (_, prepare) => {
  const { binding, pipe, run } = projectWithPeer();
  prepare(binding);
  expect(await run()).toMatchObject({ ok: true, runtime: DEFAULT_RUNTIME });
  const asked = await run('--runtime', 'tensorflow', '--store', 'other');
  expect([asked.ok, asked.stderr]).toEqual([false, expect.stringContaining('npm rebuild')]);
  expect(JSON.parse((await pipe('doctor', '--json')).stdout)).toMatchObject({
    ok: true,
    auto: DEFAULT_RUNTIME,
    runtimes: [{}, {}, { works: false, fix: 'npm rebuild @tensorflow/tfjs-node-gpu' }, {}, {}],
  });
});

test.skipIf(!HAS_TENSORFLOW)('auto uses the install for as long as it works', async () => {
  const real = findInstallation();
  const { binding, run } = projectWithPeer(environmentOf(real));
  expect((await run('--store', 'before')).runtime).toBe(DEFAULT_RUNTIME);
  cpSync(real.binding, binding);
  const trained = await run();
  expect([trained.ok, trained.runtime, trained.step('train@1').status]).toEqual([true, 'tensorflow', 'ran']);
  rmSync(binding);
  expect(await run('--store', 'after')).toMatchObject({ ok: true, runtime: DEFAULT_RUNTIME });
});
