import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { createServer } from 'node:http';
import { describe, expect, onTestFinished, test } from 'vitest';
import { isCredentialName } from '../../src/common/credentials.ts';
import { subgraphFor } from '../../src/engine/executors/slurm/job-file.ts';
import { attempt, command, load, run } from '../support/engine.ts';
import { createProject } from '../support/project.ts';

const SECRET = 'tok-51c2e97a40';
const CHECKSUM = createHash('sha256').update(SECRET).digest('hex');
/** Succeeds only if it is given the secret, and prints it as a careless script would. */
const CHECK = {
  'check.sh': `echo "got $1"; case "$1" in *tok-51c2e9"7a40"*) echo ok > out.txt;; *) exit 1;; esac`,
};

function filesHolding({ folder }, text) {
  return readdirSync(folder, { recursive: true }).filter(
    (name) => statSync(`${folder}/${name}`).isFile() && readFileSync(`${folder}/${name}`).includes(text),
  );
}

test.each([
  [
    true,
    'apiToken HF_TOKEN token password PGPASSWORD db_pass AWS_SECRET_ACCESS_KEY wandbApiKey apikey clientSecret Authorization GITHUB_TOKEN_2 HF_TOKEN_READ DB_PASSWORD_PROD',
  ],
  [
    false,
    'maxTokens tokens tokenizer padToken EOS_TOKEN costPerToken TOKEN_FILE passwordLength sortKey key secondPass author instanceToken tokenDropout API_KEY_FILE',
  ],
])('being the name of a credential is %s of: %s', (expected, names) => {
  expect(names.split(' ').filter((name) => isCredentialName(name) !== expected)).toEqual([]);
});

describe('a credential reaches its command, and no job file or event', () => {
  const withEnv = (TOKEN) => command('sh check.sh "$TOKEN"', [], 'out.txt', { env: { TOKEN } });

  test.each([
    ['a param', { apiToken: SECRET }, command('sh check.sh ${apiToken}')],
    [
      'a part of a param',
      { db: { user: 'ada', password: SECRET } },
      command(['sh', 'check.sh', '${db.password}']),
    ],
    [
      'a param that another holds',
      { secret: SECRET, header: 'X: ${secret}' },
      command('sh check.sh ${header}'),
    ],
    ['an entry of env', undefined, withEnv(SECRET)],
    ['a param that goes into such an entry', { t: SECRET }, withEnv('Bearer ${t}')],
    [
      'an axis',
      { apiToken: 'none' },
      command('sh check.sh ${apiToken}', [], [], { matrix: { apiToken: [SECRET] } }),
    ],
    ['the password of a URL', undefined, command(`sh check.sh postgres://ada:${SECRET}@localhost/db`)],
    ['a param in that place', { p: SECRET }, command('sh check.sh "https://ada:${p}@localhost/x"')],
    [
      'the token in a query',
      { url: `https://localhost/x?a=1&access_token=${SECRET}` },
      command('sh check.sh ${url}'),
    ],
    ['an argument after a flag', undefined, command(['sh', '-c', 'sh check.sh "$1"', '--api-key', SECRET])],
    [
      'a connection string',
      undefined,
      command('sh check.sh "$DSN"', [], [], { env: { DSN: `host=h password=${SECRET}` } }),
    ],
    [
      'a password that is not escaped',
      undefined,
      command(`sh check.sh 'postgres://ada:a/b#${SECRET}@localhost/db'`),
    ],
    ['a variable that the script sets', undefined, command(`HF_TOKEN=${SECRET}; sh check.sh $HF_TOKEN`)],
  ])('as %s', async (_, params, a) => {
    const project = createProject({ 'pipeline.yaml': { params, nodes: { a } }, ...CHECK });
    const report = await run(project);
    const pipeline = load(project);
    const lines = report.events.flatMap(({ line }) => line ?? []);
    expect(lines).toEqual([expect.stringMatching(/^got .*\*\*\*/)]);
    expect(JSON.stringify([lines, report.steps, subgraphFor(pipeline, pipeline.nodes[0].id)])).not.toContain(
      SECRET,
    );
    expect(filesHolding(project, SECRET)).toEqual(['pipeline.yaml']);
  });
});

test('no record, log, report or remote holds one, or its checksum, even when its command fails', async () => {
  const nodes = {
    a: command('sh check.sh ${t}', [], 'out.txt', { env: { HF_TOKEN: '${t}' } }),
    b: command('echo "refused ${password} $OTHER_TOKEN" >&2; exit 1', 'out.txt'),
  };
  const project = createProject({
    'pipeline.yaml': { params: { t: '???', password: '???' }, nodes },
    ...CHECK,
  });
  const flags = ['--set', `t=${SECRET}`, '--set', `password=${SECRET}-2`];
  const printed = [
    await project.start(['run', 'pipeline.yaml', ...flags, '--remote', 'shared', '--json'], {
      env: { OTHER_TOKEN: 'inherited-51c2e97a40' },
    }).done,
  ];
  for (const words of [
    ['report'],
    ['runs'],
    ['run', 'pipeline.yaml', '--set', `pasword=1`, ...flags],
    ['status', 'pipeline.yaml', '--set', `api_token=${SECRET}`],
  ])
    printed.push(await project.pipe(...words));
  expect(printed.map(({ status }) => status)).toEqual([1, 0, 0, 2, 2]);
  expect(printed[0].stderr).toContain('refused *** ***');
  expect(printed[2].stdout).toContain('--set t=*** --set password=***');
  expect(JSON.stringify(printed)).not.toContain('51c2e97a40');
  expect([...filesHolding(project, '51c2e97a40'), ...filesHolding(project, CHECKSUM)]).toEqual([]);
  expect((await project.pipe('status', 'pipeline.yaml')).stderr).toContain(
    'The param t must be given: add --set t=VALUE.',
  );
});

test('a large pipeline that holds one is not kept in the store', async () => {
  const yaml = `nodes: {a: {type: command, run: ":", env: {API_KEY: ${SECRET}}}}\n${'# A long comment.\n'.repeat(1000)}`;
  const project = createProject({ 'pipeline.yaml': yaml });
  await project.run();
  expect(filesHolding(project, SECRET)).toEqual(['pipeline.yaml']);
});

test('another value reruns the step, and the reason shows neither', async () => {
  const project = createProject({
    'pipeline.yaml': {
      params: { password: 1234 },
      nodes: { a: command('expr ${password} + 1 > out', [], 'out') },
    },
  });
  await run(project);
  expect((await run(project)).ran).toEqual([]);
  expect((await attempt(project, { set: ['password=5678'] })).step('a').reason).toBe('run changed');
  expect(project.read('out')).toBe('5679\n');
});

test.each(['!a #b: *c', '918273645501'])('--set takes the value %s as it is, and hides it', async (value) => {
  const project = createProject({
    'pipeline.yaml': { params: { apiToken: '???' }, nodes: { a: command('printf %s ${apiToken} > seen') } },
  });
  await run(project, { set: [`apiToken=${value}`] });
  expect(filesHolding(project, value)).toEqual(['seen']);
});

test.each([
  [command('true', [], 'out/${token}')],
  [{ type: 'loadData', format: '${token}', splits: { train: 'pipeline.yaml' } }],
  [{ type: 'loadData', format: 'csv', target: '${token}', splits: { train: 'pipeline.yaml' } }],
])('one that pipe would have to store is refused: %j', (a) => {
  const project = createProject({ 'pipeline.yaml': { params: { token: 'csv' }, nodes: { a } } });
  expect(() => load(project)).toThrow('token is named as a credential');
});

test('a result that has one in an output stays out of the remote, also when it is pushed later', async () => {
  const a = command('mkdir out; echo "token: ${apiToken}" > out/config', [], 'out');
  const project = createProject({ 'pipeline.yaml': { params: { apiToken: SECRET }, nodes: { a } } });
  expect((await project.run('--remote', 'shared')).stderr).toContain(
    'holds a credential, so its result is not uploaded',
  );
  await project.pipe('push', '--remote', 'shared');
  expect(filesHolding(project, SECRET).filter((name) => name.startsWith('shared'))).toEqual([]);
  expect(project.read('out/config')).toBe(`token: ${SECRET}\n`);
});

test("a plugin's node and a server get the value", async () => {
  const server = createServer(({ headers }, response) =>
    response.end(atob(headers.authorization.split(' ')[1])),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close());
  const file = {
    url: `http://ada:\${password}@127.0.0.1:${server.address().port}/echo`,
    sha256: createHash('sha256').update(`ada:${SECRET}`).digest('hex'),
  };
  const project = createProject({
    'pipeline.yaml': {
      plugins: './same.ts',
      params: { password: '???' },
      nodes: { a: { type: 'same', file, apiKey: '${password}' } },
    },
    'same.ts': `import { readFileSync } from 'node:fs';
      import { defineNode, link, z } from 'pipe-ml';
      export const same = defineNode({ type: 'same', options: { file: link.file, apiKey: z.string() }, reports: { same: null },
        run: ({ options }) => ({ metrics: { same: Number(readFileSync(options.file, 'utf8') === 'ada:' + options.apiKey) } }) });`,
  });
  expect((await project.run('--set', `password=${SECRET}`)).step('a').metrics).toEqual({ same: 1 });
  // Only what the server sent back has it.
  expect(filesHolding(project, SECRET)).toEqual([expect.stringMatching(/downloads.*echo$/)]);
});
