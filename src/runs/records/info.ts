// run.json: who ran what, where, and how it went.

import { spawnSync } from 'node:child_process';
import { availableParallelism, cpus, hostname, totalmem } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { unique } from '../../common/collections.ts';
import { hubName } from '../../common/hub-names.ts';
import { findLinks } from '../../common/links.ts';
import { manifest } from '../../common/package.ts';
import { statIfPresent } from '../../common/walk.ts';
import { providerOf } from '../../compute/runtimes/index.ts';
import type { Pipeline, Status, Step } from '../../engine/node-type.ts';
import type { RunOptions } from '../../engine/run.ts';
import type { Progress } from '../../engine/running-step.ts';
import { readIfPresent } from '../../engine/store/store.ts';
import { wordsFor } from '../messages.ts';
import { plannedSteps } from '../planned.ts';
import { fileName, pipelineName } from './folders.ts';

const GIT_TIMEOUT_MS = 2000;

export interface Outcome {
  status: Status | 'running';
  reason?: string;
  error?: string;
  seconds?: number;
  progress?: Progress;
}

export interface RunInfo {
  id: string;
  name?: string;
  pipeline: string;
  file: string;
  overrides: string[];
  /** Release 0.1.0 did not record them. */
  params?: Record<string, unknown>;
  /** From `pipe eval`: the ids of the runs whose models it took. */
  evaluated?: string[];
  seed: number;
  /** `killed` is never written: it is a `running` whose process is gone. */
  state: 'running' | 'done' | 'failed' | 'interrupted' | 'killed';
  error?: string;
  startedAt: string;
  seconds: number;
  /** How long the cached steps took when they ran. */
  savedSeconds: number;
  runtime: string;
  /** Nobody named that runtime, and large models may have taken a GPU. */
  isAutomatic?: boolean;
  threads: number;
  device?: string;
  versions: Record<string, string>;
  hardware: { machine: string; system: string; processor: string; cores: number; memoryBytes: number };
  peakBytes: { engine: number; worker: number };
  /** `dirty` is looked up only when a step runs. */
  git?: { commit: string; branch?: string; dirty?: boolean };
  /** The commit that each `hf:` name stood for. */
  hubCommits?: Record<string, string>;
  /** The same for runs that have the same nodes, options and results. */
  fingerprint?: string;
  owner: string;
  /** How many steps it planned. It may have stopped, or been stopped, short of them. */
  stepCount: number;
  /** By step. Those that are not listed were cached. */
  outcomes: Record<string, Outcome>;
}

function gitFolder(start: string): string | undefined {
  const path = join(start, '.git');
  const stats = statIfPresent(path);
  if (!stats) return dirname(start) === start ? undefined : gitFolder(dirname(start));
  // In a work tree or a submodule, it is a file that says where the folder is.
  return stats.isFile() ? resolve(start, readIfPresent(path)?.replace('gitdir:', '').trim() ?? '') : path;
}

/** Read from git's files, since starting git would slow a run with nothing to do. */
export function gitHead(start: string): RunInfo['git'] {
  const folder = gitFolder(start);
  const head = folder && readIfPresent(join(folder, 'HEAD'))?.trim();
  if (!folder || !head) return undefined;
  if (!head.startsWith('ref: ')) return { commit: head };
  const reference = head.slice('ref: '.length);
  const common = resolve(folder, readIfPresent(join(folder, 'commondir'))?.trim() ?? '');
  const commit =
    readIfPresent(join(common, reference))?.trim() ??
    readIfPresent(join(common, 'packed-refs'))
      ?.split('\n')
      .find((line) => line.endsWith(` ${reference}`))
      ?.split(' ')[0];
  return commit ? { commit, branch: reference.replace('refs/heads/', '') } : undefined;
}

/** Nothing without git, or in a repository so large that git takes too long. */
export function isGitDirty(folder: string): boolean | undefined {
  const words = ['--no-optional-locks', 'status', '--porcelain', '--untracked-files=no'];
  const { status, stdout } = spawnSync('git', words, { cwd: folder, timeout: GIT_TIMEOUT_MS });
  return status === 0 ? stdout.length > 0 : undefined;
}

/** The run's folder, below runs/. */
export function runPath({ name, pipeline, id }: RunInfo): string {
  return join(fileName(name ?? pipeline), id);
}

export function startInfo(
  { file, folder, overrides, params, seed, nodes }: Pipeline,
  { id, name, settings, store, device }: Omit<RunOptions, 'mode'> & { id: string; device?: string },
): RunInfo {
  const evaluated = unique(nodes.flatMap(({ recorded }) => recorded?.run ?? []));
  return {
    id,
    name,
    // An evaluation must not pass for the pipeline's last run.
    pipeline: pipelineName(file) + (evaluated.length > 0 ? '-eval' : ''),
    file,
    overrides,
    params,
    evaluated: evaluated.length > 0 ? evaluated : undefined,
    seed,
    state: 'running',
    startedAt: new Date().toISOString(),
    seconds: 0,
    savedSeconds: 0,
    runtime: settings.runtime,
    isAutomatic: settings.isAutomatic || undefined,
    threads: settings.threads,
    device,
    versions: {
      pipe: manifest.version,
      node: process.versions.node,
      tfjs: manifest.dependencies['@tensorflow/tfjs'],
      ...providerOf(settings.runtime).versions,
    },
    hardware: {
      machine: hostname(),
      system: `${process.platform} ${process.arch}`,
      processor: cpus()[0]?.model ?? 'unknown',
      cores: availableParallelism(),
      memoryBytes: totalmem(),
    },
    peakBytes: { engine: 0, worker: 0 },
    git: gitHead(folder),
    owner: store.owner,
    stepCount: 0,
    outcomes: {},
  };
}

export function outcomeOf(step: Step): Outcome {
  return { status: step.status, ...wordsFor(step), seconds: step.seconds };
}

export function savedSeconds(steps: readonly Step[]): number {
  let seconds = 0;
  for (const { status, record } of steps) if (status === 'cached') seconds += record?.provenance.seconds ?? 0;
  return Math.round(seconds * 1000) / 1000;
}

function hubCommitsOf(steps: readonly Step[]): RunInfo['hubCommits'] {
  const commits = unique(steps.map(({ node }) => node))
    .flatMap(({ options }) => findLinks(options, 'path'))
    .flatMap(({ link: { hub } }) => (hub?.commit ? [[hubName(hub), hub.commit]] : []));
  return commits.length > 0 ? Object.fromEntries(commits) : undefined;
}

/** `info` as of these steps. */
export function withSteps(info: RunInfo, { nodes }: Pipeline, steps: readonly Step[]): RunInfo {
  const worked = steps.filter(({ status }) => status !== 'cached');
  return {
    ...info,
    seconds: (Date.now() - Date.parse(info.startedAt)) / 1000,
    savedSeconds: savedSeconds(steps),
    peakBytes: {
      engine: process.resourceUsage().maxRSS * 1024,
      worker: worked.reduce((most, { peakBytes = 0 }) => Math.max(most, peakBytes), 0),
    },
    hubCommits: hubCommitsOf(steps),
    stepCount: plannedSteps(steps, nodes),
    outcomes: Object.fromEntries(worked.map((step) => [step.id, outcomeOf(step)])),
  };
}
