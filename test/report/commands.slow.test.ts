import { expect, test } from 'vitest';
import { createProject, launch, ROOT } from '../support/project.ts';

const scoring = {
  params: { n: 1 },
  nodes: {
    score: {
      type: 'command',
      run: 'echo {\\"score\\": ${n}} | tee "$PIPE_METRICS" > metrics.json',
      outputs: 'metrics.json',
    },
    copy: { type: 'command', run: 'cp metrics.json copy.json', inputs: 'metrics.json', outputs: 'copy.json' },
  },
};

test('metrics, diff, graph and report take pipelines and runs, and run nothing', async () => {
  const project = createProject({ 'pipeline.yaml': scoring, 'report.html': 'mine' });
  const printed = async (line) => (await project.pipe(...line.split(' '))).stdout;
  expect(await project.pipe('metrics')).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('There is no run'),
  });
  await project.run('--name', 'one');
  await project.run('--name', 'three', '--set', 'n=3');
  expect(await printed('metrics one three')).toBe('metric       one  three\nscore.score  1    3\n');
  expect(await printed('metrics pipeline.yaml -f csv')).toBe(
    'node,metric,value,std,count\nscore,score,1,,1\n',
  );
  expect(await printed('diff')).toMatch(/^one → three\n[\s\S]*score\.score +1 +→ +3 +\+2\n/);
  expect(await printed('graph pipeline.yaml --set n=5')).toBe(
    '●  score  command  stale\n●  copy   command  unknown\n',
  );
  expect((await project.pipe('diff', 'one', 'tree')).stderr).toContain('Did you mean "three"?');
  expect((await project.pipe('report')).status).toBe(2);
  expect(await printed('report one -o out/r.html')).toContain('Wrote');
  expect([project.read('report.html'), project.read('copy.json')]).toEqual(['mine', '{"score": 3}\n']);
  expect(JSON.parse(await printed('runs --json')).runs.map(({ name }) => name)).toEqual(['three', 'one']);
});

test("a plugin's listener hears the command's runs and the library's, and a broken one fails nothing", async () => {
  const listeners = `import { defineListener } from 'pipe-ml';
export const broken = defineListener({ type: 'broken', create: () => ({ onEvent: async () => { throw new Error('no key'); } }) });
export const diary = defineListener({
  type: 'diary',
  async create(run) {
    const { writeFileSync } = await import('node:fs');
    const heard = [];
    return {
      onEvent: (event) => event.kind === 'finished' && heard.push(event.step + ' ' + event.status),
      onEnd: ({ ok }) => writeFileSync(run.name + '.json', JSON.stringify({ heard, ok })),
    };
  },
});`;
  const program = `import { loadPipeline } from '${ROOT}/dist/index.js';
console.log((await loadPipeline('pipeline.yaml').run({ name: 'library' })).folder);`;
  const project = createProject({
    'pipeline.yaml': { ...scoring, plugins: './listeners.ts' },
    'listeners.ts': listeners,
    'program.mjs': program,
  });
  const { stderr } = await project.run('--name', 'command');
  expect(stderr.match(/"broken" failed.*no key/g)).toHaveLength(1);
  expect(JSON.parse(project.read('command.json'))).toEqual({ heard: ['score ran', 'copy ran'], ok: true });
  const { stdout } = await launch(process.execPath, ['program.mjs'], { cwd: project.folder }).done;
  expect(JSON.parse(project.read('library.json')).heard).toEqual(['score cached', 'copy cached']);
  expect(stdout).toContain(project.path('artifacts/runs/library/'));
});
