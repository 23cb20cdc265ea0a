// Starts a node's job: attaches to one that an earlier `pipe run` left running, or else submits one.

import { randomBytes } from 'node:crypto';
import { rmSync } from 'node:fs';
import pRetry from 'p-retry';
import { errorMessage, suppress, UserError } from '../../../common/errors.ts';
import { manifest } from '../../../common/package.ts';
import { statIfPresent } from '../../../common/walk.ts';
import type { Context } from '../../context.ts';
import { isModelStep, type PipelineNode } from '../../node-type.ts';
import type { RemoteOptions } from '../../remote/remote.ts';
import { replicasOf, settingsFor } from '../../resources.ts';
import { namesIn, pathIn } from '../../store/store.ts';
import { hasEnded, listJobs, type Queued, type Submission, submit, triesFor } from './commands.ts';
import { identityOf, type JobFile, readJobFile, subgraphFor, writeJobFile } from './job-file.ts';
import { logPath, pollMs, type Watch, type WatchedJob } from './watch.ts';

const KEEP_LOGS_MS = 7 * 86_400_000;

export interface ClusterOptions {
  /** The module that a job starts from. */
  script: string;
  device?: string;
}

export interface ClusterSetup extends ClusterOptions {
  remote?: RemoteOptions;
  concurrency?: number;
}

export interface Request {
  node: PipelineNode;
  asked: string[];
  /** The keys among them whose stored result will not do. */
  again: string[];
  /** Whether this run has come across a key. A job for unknown ones works on files that have since changed. */
  knows(key: string): boolean;
  /** Throws if the run no longer wants the job. */
  throwIfStopped(): void;
}

export function removeJobFolder(folder: string): void {
  // NFS keeps a file that is still open. A later run clears it away.
  suppress(() => rmSync(folder, { recursive: true, force: true }));
}

/** A job's name ends in that of its folder, so the queue itself says which jobs belong to a store. */
const folderNameOf = ({ name }: Queued): string => name.slice(name.lastIndexOf(':') + 1);

export function jobStarter(
  context: Context,
  { script, device, remote }: ClusterSetup,
  watch: Watch,
): (request: Request) => Promise<WatchedJob> {
  const { store, pipeline, emit } = context;
  let earlier: Set<Queued> | undefined;

  /** A busy scheduler, or a limit on the user's jobs, must not end a run that is days old. */
  function withRetries<T>(
    { throwIfStopped }: Request,
    attempt: (isRepeat: boolean) => Promise<T>,
  ): Promise<T> {
    return pRetry((number) => attempt(number > 1), {
      retries: Number.POSITIVE_INFINITY,
      minTimeout: 0,
      async onFailedAttempt({ error, attemptNumber }) {
        if (attemptNumber >= triesFor(error.message)) throw error;
        context.warn(`Slurm will be asked again: ${error.message}`);
        for (const start = Date.now(); Date.now() - start < pollMs(); throwIfStopped()) await watch.tick();
      },
    });
  }

  async function findEarlier(): Promise<Set<Queued>> {
    const live = (await listJobs()).filter(({ state }) => !hasEnded(state));
    const inUse = new Set(live.map(folderNameOf));
    for (const name of namesIn(pathIn(store, 'jobs'))) {
      const age = Date.now() - (statIfPresent(pathIn(store, 'jobs', name))?.mtimeMs ?? 0);
      if (age > KEEP_LOGS_MS && !inUse.has(name)) removeJobFolder(pathIn(store, 'jobs', name));
    }
    return new Set(live);
  }

  function deviceFor({ type, resources: { gpus } = {} }: PipelineNode): string | undefined {
    if (type.runsIn !== 'compute') return undefined;
    if (gpus === undefined || device === 'cpu') return device;
    if (gpus === 0) return 'cpu';
    if (context.settings.supportsGpu) return device ?? 'gpu';
    throw new UserError(
      `The ${context.settings.runtime} runtime cannot use a GPU. Leave out --runtime, or add --device cpu.`,
      ['resources', 'gpus'],
    );
  }

  function jobFileFor({ node, asked, again }: Request): JobFile {
    const { cpus } = node.resources ?? {};
    const { id, name, keepGoing, mayTrain } = context;
    const subgraph = subgraphFor(pipeline, node.id);
    const threads = (context.settings.sharesThreads && cpus) || settingsFor(node, context.settings).threads;
    return {
      subgraph,
      run: { id, name, keepGoing, train: mayTrain, version: manifest.version },
      store: store.folder,
      settings: { ...context.settings, threads, sharesThreads: false },
      device: deviceFor(node),
      remote,
      asked,
      forced: [...subgraph.scope.filter((each) => context.forced.has(each)), ...again],
    };
  }

  async function submitNew(request: Request, jobFile: JobFile): Promise<WatchedJob> {
    const { node } = request;
    const name = `${identityOf(jobFile)}-${randomBytes(3).toString('hex')}`;
    const folder = pathIn(store, 'jobs', name);
    writeJobFile(folder, jobFile);
    const job: Submission = {
      cpus: isModelStep(node.type) ? jobFile.settings.threads : 1,
      isWarned: node.type.epochs !== undefined,
      ...node.resources,
      gpus: jobFile.device === 'cpu' ? 0 : (node.resources?.gpus ?? (jobFile.device ? 1 : 0)),
      name: `${node.id.replaceAll(/[^\w.=,[\]-]/g, '_').slice(0, 60)}:${name}`,
      tasks: replicasOf(node),
      words: [process.execPath, script, folder],
      log: logPath(folder),
    };
    try {
      // A submission that timed out may have gone through.
      const id = await withRetries(request, async (isRepeat) => {
        const listed = isRepeat ? await listJobs() : [];
        return listed.find((each) => each.name === job.name)?.id ?? submit(job);
      });
      return watch.add(id, folder, jobFile.asked);
    } catch (error) {
      removeJobFolder(folder);
      if (!(error instanceof UserError)) throw error;
      const advice = `See that ${node.name}'s \`resources\` fit the cluster. Without \`cpus\`, a model step asks for --threads.`;
      throw new UserError(`Slurm did not take the job. ${errorMessage(error)}\n${advice}`);
    }
  }

  return async (request) => {
    const jobFile = jobFileFor(request);
    const identity = identityOf(jobFile);
    earlier ??= await withRetries(request, findEarlier);
    for (const queued of earlier) {
      const folder = pathIn(store, 'jobs', folderNameOf(queued));
      const isSameJob = folderNameOf(queued).startsWith(identity);
      if (!isSameJob || !suppress(() => readJobFile(folder).asked)?.some(request.knows)) continue;
      earlier.delete(queued);
      emit({ kind: 'job', id: queued.id, node: request.node.id, isAttached: true });
      return watch.add(queued.id, folder, []);
    }
    const job = await submitNew(request, jobFile);
    emit({ kind: 'job', id: job.id, node: request.node.id, isAttached: false });
    return job;
  };
}
