import { expect, test } from 'vitest';
import { runAsTable } from '../../src/cli/terminal/summary.ts';
import { plannedSteps } from '../../src/runs/planned.ts';
import { createProject, launch, ROOT } from '../support/project.ts';
import { contentIn } from '../support/report.ts';
import { record, studyFiles } from './support.ts';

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
  const project = createProject({
    'pipeline.yaml': { ...scoring, claims: [{ says: 'It scores', check: 'score.score > 0' }] },
    'report.html': 'mine',
  });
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
  expect(await printed('diff pipeline.yaml --set n=5')).toMatch(/It scores +holds +→ +not checked\n/);
  expect(await printed('graph pipeline.yaml --set n=5')).toBe(
    '●  score  command  stale\n●  copy   command  unknown\n',
  );
  expect((await project.pipe('diff', 'one', 'tree')).stderr).toContain('Did you mean "three"?');
  expect((await project.pipe('report')).status).toBe(2);
  const compared = async (flags) => {
    const line = await printed(`report one -o out/r.html${flags}`);
    return [
      line.split(')')[1],
      contentIn(project.read('out/r.html')).comparison?.others.map(({ label }) => label),
    ];
  };
  expect(await compared('')).toEqual(['.\nIt holds only this run. --compare adds your others.\n', undefined]);
  for (const flags of [' --compare', ' --compare three --compare one'])
    expect(await compared(flags)).toEqual([', with 1 other run to compare.\n', ['three']]);
  expect(await project.pipe('report', '-o', 'r.html', '--compare', 'tree')).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('Did you mean "three"?'),
  });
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

test('the total of steps is the number planned, from the first step on and after an early stop', async () => {
  const valid = (options) => ({ type: 'validate', model: 'train', data: 'data', ...options });
  const nodes = { sparse: valid({ every: 2, untrained: true }), late: valid({ fromUpdate: 7 }) };
  const project = createProject(studyFiles({ train: { epochs: 9, maxUpdates: 14 }, nodes }));
  const whole = await record(project);
  expect([whole.info.stepCount, whole.steps.length]).toEqual([21, 21]);
  // Until `late` has run, its first epoch is not known.
  const [all, first] = [
    whole.steps.map(({ node }) => node),
    whole.steps.filter(({ id }) => id === 'train@1'),
  ];
  expect(
    plannedSteps(
      first,
      all.filter(({ name }) => name !== 'late'),
    ),
  ).toBe(18);

  project.write(
    studyFiles({ train: { epochs: 9, earlyStopping: { metric: 'valid.loss', patience: 1, minDelta: 9 } } }),
  );
  const stopped = await record(project);
  expect([stopped.info.stepCount, stopped.steps.length]).toEqual([22, 8]);
  expect(runAsTable(stopped, 1, (_, text) => text)).toMatch(/^22 steps: .*, 14 not reached, in /m);
});
