// pipe as a user gets it: installed outside the checkout, with a plain `npm install`.
import { existsSync, rmSync } from 'node:fs';
import { delimiter } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { followPage } from './support/docs.ts';
import { createProject, launch, ROOT, reportOf } from './support/project.ts';

const SMALL = '--set epochs=1 --set low.limit=640 valid';

function environmentIn(project) {
  return {
    PATH: project.path('node_modules/.bin') + delimiter + process.env.PATH,
    PIPE_HOME: project.path('home'),
    // Or ONNX Runtime's install script would go beyond the registry, for a CUDA provider.
    ONNXRUNTIME_NODE_INSTALL: 'skip',
    NODE_EXTRA_CA_CERTS: process.env.NODE_EXTRA_CA_CERTS,
  };
}

function shellIn(project) {
  const env = environmentIn(project);
  return async (command, cwd = project.folder) => {
    const result = await launch('sh', ['-ec', command], { cwd, env }).done;
    expect(result.status, `${command}\n${result.stderr}`).toBe(0);
    return result;
  };
}

test('from a tarball, the plugin tutorial works; without the native runtime, so does the advice', async () => {
  const project = createProject();
  const sh = shellIn(project);
  // The checkout is built already, and other tests are using that build.
  await sh(`npm pack --ignore-scripts --pack-destination "${project.folder}"`, ROOT);
  await sh('npm install ./pipe-ml-*.tgz');
  await followPage('docs/plugins.md', project, environmentIn(project));
  const compiler = `node "${ROOT}/node_modules/typescript/bin/tsc"`;
  const typeCheck = `${compiler} --noEmit --strict --skipLibCheck --module preserve --target es2023`;
  await sh(`${typeCheck} parts.ts nets.ts prune.ts worst.ts clean.ts`);
  project.write({
    'wrong.ts': "import { defineLoss } from 'pipe-ml';\ndefineLoss({ type: 'a', create: () => 1 });",
  });
  expect((await sh(`! ${typeCheck} wrong.ts`)).stdout).toContain("not assignable to type 'Loss'");

  rmSync(project.path('node_modules/onnxruntime-node'), { recursive: true });

  const slow = await sh(`pipe init >&2 && pipe run pretrain.yaml ${SMALL} --runtime onnx --json`);
  expect(slow.stderr.match(/WebAssembly.*pipe setup onnx/g)).toHaveLength(1);
  expect((await sh('pipe doctor')).stdout).toContain('Fix: pipe setup onnx');

  await sh('pipe setup onnx');
  const fast = await sh(`pipe run pretrain.yaml ${SMALL} --runtime onnx --json --store second`);
  expect(fast.stderr).not.toContain('WebAssembly');
  const [before, after] = [slow, fast].map((result) => reportOf(result).step('valid@1').metrics);
  expect(after.accuracy).toBeGreaterThan(0.8);
  expect(after.loss).toBeCloseTo(before.loss, 3);
});

const HAS_GIT = existsSync(`${ROOT}/.git`);

test.skipIf(!HAS_GIT)(
  "in a fresh clone, the README's command runs pretrain.yaml, and a second time nothing",
  async () => {
    const project = createProject();
    await shellIn(project)(`git clone -q "${ROOT}" clone`);
    const sh = (command) => shellIn(project)(command, project.path('clone'));
    const { stdout } = await sh('npm install && npx pipe run pretrain.yaml');
    expect(stdout).toMatch(/pretest .*accuracy/);

    const again = reportOf(await sh('npx pipe run pretrain.yaml --json'));
    expect(again.having('cached')).toHaveLength(again.steps.length);
    expect(again.step('pretest').metrics.accuracy).toBeGreaterThanOrEqual(0.97);
    expect(again.claims.map(({ holds }) => holds)).toEqual([true, true]);
    expect((await sh('git status --porcelain')).stdout).toBe('');
  },
);

test.skipIf(!HAS_GIT)('from a git URL, it trains', async () => {
  const project = createProject();
  const sh = shellIn(project);
  await sh(`npm install "git+${pathToFileURL(ROOT)}"`);
  expect((await sh(`pipe init && pipe run pretrain.yaml ${SMALL}`)).stdout).toMatch(
    /valid@1 +ran .*accuracy/,
  );
});
