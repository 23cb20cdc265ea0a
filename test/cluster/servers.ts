// A real Slurm with two nodes, and a real S3 server, each in a folder of its own.
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir, userInfo } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { CreateBucketCommand, S3Client } from '@aws-sdk/client-s3';
import { until } from '../support/engine.ts';

if (!process.env.PIPE_TEST_ISOLATED) throw new Error('Run these tests with `npm run test:cluster`.');

process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';

function serverFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'pipe-server-'));
  // munged wants everybody to be able to reach its socket.
  execFileSync('chmod', ['755', folder]);
  const children = [];
  return {
    folder,
    start(program, words, env) {
      children.push(spawn(program, words, { env: { ...process.env, ...env }, stdio: 'ignore' }));
    },
    async stop() {
      for (const child of children.splice(0).reverse()) {
        if (child.exitCode === null && child.kill()) await once(child, 'exit');
      }
      rmSync(folder, { recursive: true, force: true });
    },
  };
}

const slurmConfiguration = (folder) => `
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=16817
SlurmUser=${userInfo().username}
AuthInfo=socket=${folder}/munge.sock,cred_expire=5
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation=${folder}/state
SlurmdSpoolDir=${folder}/%n
TmpFS=${folder}/%n
SlurmctldPidFile=${folder}/controller.pid
SlurmdPidFile=${folder}/%n.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MailProg=/bin/true
KillWait=10
GresTypes=gpu
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 Port=16818 CPUs=2 RealMemory=4000 Gres=gpu:2
NodeName=n2 NodeHostname=localhost NodeAddr=127.0.0.1 Port=16819 CPUs=2 RealMemory=4000
PartitionName=main Nodes=n1,n2 Default=YES State=UP
PartitionName=other Nodes=n2 State=UP
`;

export async function startSlurm() {
  const { folder, start, stop } = serverFolder();
  const env = { SLURM_CONF: join(folder, 'slurm.conf'), HWLOC_COMPONENTS: '-gl' };
  for (const name of ['state', 'n1', 'n2']) mkdirSync(join(folder, name));
  writeFileSync(env.SLURM_CONF, slurmConfiguration(folder));
  writeFileSync(join(folder, 'cgroup.conf'), 'CgroupPlugin=cgroup/v1\n');
  // Slurm hands out any device as a GPU.
  writeFileSync(
    join(folder, 'gres.conf'),
    'NodeName=n1 Name=gpu File=/dev/null\nNodeName=n1 Name=gpu File=/dev/zero\n',
  );
  execFileSync('mungekey', ['--create', `--keyfile=${folder}/munge.key`]);
  const files = ['socket=munge.sock', 'key-file=munge.key', 'pid-file=munge.pid', 'seed-file=munge.seed'];
  start('munged', [
    '-F',
    '--origin=127.0.0.1',
    ...files.map((file) => `--${file.replace('=', `=${folder}/`)}`),
  ]);
  await until(() => existsSync(join(folder, 'munge.sock')));
  start('slurmctld', ['-D', '-c'], env);
  for (const node of ['n1', 'n2']) start('slurmd', ['-D', '-N', node], env);

  const call = (program, ...words) =>
    spawnSync(program, words, { env: { ...process.env, ...env }, encoding: 'utf8' }).stdout.trim();
  await until(() => call('sinfo', '-h', '-p', 'main', '-t', 'idle', '-o', '%D') === '2');
  return { env, call, stop };
}

export const CREDENTIALS = { accessKeyId: 'test-access-key', secretAccessKey: 'test-secret-key' };

export async function startS3(port = 19000) {
  const { folder, start, stop } = serverFolder();
  const endpoint = `http://127.0.0.1:${port}`;
  start(
    process.env.PIPE_TEST_MINIO ?? 'minio',
    [
      'server',
      '--quiet',
      '--address',
      `127.0.0.1:${port}`,
      '--certs-dir',
      `${folder}/certs`,
      `${folder}/data`,
    ],
    {
      MINIO_ROOT_USER: CREDENTIALS.accessKeyId,
      MINIO_ROOT_PASSWORD: CREDENTIALS.secretAccessKey,
      ...{ MINIO_UPDATE: 'off', MINIO_BROWSER: 'off', MINIO_CALLHOME_ENABLE: 'off' },
    },
  );
  const isReady = () =>
    fetch(`${endpoint}/minio/health/cluster`).then(
      ({ ok }) => ok,
      () => false,
    );
  while (!(await isReady())) await sleep(100);
  const client = new S3Client({
    endpoint,
    region: 'us-east-1',
    forcePathStyle: true,
    credentials: CREDENTIALS,
  });
  await client.send(new CreateBucketCommand({ Bucket: 'lab' }));
  const env = {
    AWS_ENDPOINT_URL: endpoint,
    AWS_ACCESS_KEY_ID: CREDENTIALS.accessKeyId,
    AWS_SECRET_ACCESS_KEY: CREDENTIALS.secretAccessKey,
  };
  return { client, env, stop };
}
