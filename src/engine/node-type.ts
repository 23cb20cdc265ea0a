// What the engine needs to know of a node type, and what it offers one. It imports none of them.

import type * as z from 'zod';
import type { Workload } from '../common/devices.ts';
import type { OptionPath } from '../common/errors.ts';
import { type GraphOf, itemsOf, upstreamOf } from '../common/graph.ts';
import type { NodeLink, Offer, PathLink } from '../common/links.ts';
import type { Direction } from '../common/schema.ts';
import type { Span } from '../common/source.ts';
import type { CopiesOf, Copy, Ending, Matrix } from '../expressions/axes.ts';
import type { Expression } from '../expressions/parse.ts';
import type { Failure } from './failures.ts';
import type { Cause, Reason, Stop } from './reasons.ts';
import type { RecordedModel, RecordedStep } from './recorded.ts';
import type { Resources } from './resources.ts';
import type { RunningStep } from './running-step.ts';
import type { Output, Result, StepRecord } from './store/records.ts';

/** One copy of a node. A node that no sweep reaches has one. */
export interface PipelineNode<Options = unknown> extends Copy {
  type: NodeType;
  options: Options;
  seed: number;
  resources?: Resources;
  /** The ids of the nodes that write a path which it reads. */
  writers: string[];
  /** Nodes that evaluate its epochs, and whose results steer its next epoch. */
  feedback: string[];
  /** If it has a step for each epoch: the id of the node that trains them. */
  series?: string;
  /** The same for the copies that successive halving ranks against each other. */
  search?: string;
  /** With `optionsFrom`: the `select` node, and how this one is set for each copy that may win there. */
  optionsFrom?: { id: string; variants: Variant[] };
  /** Where it is not its type's: it passes on a trainer's state in place of a model. */
  offers?: Offer;
  inferred?: Inferred;
  /** It stands for this model of a past run, and none of its steps ever runs. */
  recorded?: RecordedModel;
  /** In a run that repeats another: what that one found in the files, by their paths as written, and which it inferred. */
  pinned?: { files: Record<string, string>; inferred: string[] };
  locate(option: OptionPath): Span;
}

export interface Variant extends Pick<PipelineNode, 'options' | 'seed' | 'resources'> {
  winner: Matrix;
}

export interface InferredPath extends PathLink {
  /** It is code, so a change to it while the step runs is the user's edit. */
  isScript?: boolean;
  /** The command's text or the path's name suggests that it is written, as by `--log-dir`. */
  looksWritten?: boolean;
  /** It is only quoted in a script, which is the weakest sign that it is read. */
  isQuoted?: boolean;
  /** Only a later setting names it, so the epochs before this one do not read it. */
  fromEpoch?: number;
}

/** What a node reads, although its options do not list it. */
export interface Inferred {
  /** The same for every run of one command, whatever its params. */
  command: string;
  paths: InferredPath[];
  /** The node lists inputs too, so its user has thought about what it reads. */
  hasListed: boolean;
  /** The paths that it names but cannot read, since they are made from its results. */
  excluded: string[];
  /** The digests of the inherited variables that it reads, by name. */
  variables?: Record<string, string>;
}

/** An edge that only inferred inputs make has them as its label. */
export type PipelineGraph = GraphOf<PipelineNode, InferredPath[] | undefined>;

export type Copies = CopiesOf<PipelineNode>;

export interface Claim {
  says: string;
  expression: Expression;
  span: Span;
}

/** A pipeline apart from its files, and without its credentials. Paths are relative to its folder. */
export interface PipelineSource {
  /** With all that it extends, and each `--set`, written in. */
  yaml: string;
  /** The parts of it whose paths are relative to another folder than those around them. */
  folders: [place: string[], folder: string][];
  /** The places of the values that `--set` gave, and that keep their spelling. */
  typed?: string[][];
  /** Each `PATH=A,B`. */
  sweep: string[];
  targets: readonly string[];
  plugins: string[];
}

export interface Pipeline {
  file: string;
  /** When its commands' inputs began to be inferred, if that was in this process. */
  loadedAt?: number;
  folder: string;
  /** Those to run, each after its upstream. */
  nodes: PipelineNode[];
  /** All nodes, also those that the targets left out. */
  graph: PipelineGraph;
  /** The pipeline's file, those that it extends, and its plugins. */
  sources: readonly string[];
  /** False if targets left some nodes out. */
  isWhole: boolean;
  seed: number;
  /** Each `--set` and `--sweep`, as it would be typed. */
  overrides: string[];
  /** The params that have one value throughout, with no credential among them. */
  params?: Record<string, unknown>;
  /** What a run's record keeps, so that it can be run again. */
  source?(): PipelineSource;
  claims: Claim[];
  copies: Copies;
  plugins?: Plugins;
}

/** The user's own code, which the engine only passes on. */
export interface Plugins {
  /** Plain data, from which a worker gets the same node types. */
  code: unknown;
  /** Makes their components known to the work that follows from the call. */
  use(): NodeTypes;
  /** Those who want to hear of each run. */
  listeners?: readonly unknown[];
}

export type Status = 'ran' | 'cached' | 'failed' | 'skipped' | 'stale' | 'unknown' | Ending;

export interface Step {
  id: string;
  node: PipelineNode;
  epoch?: number;
  /** The epoch with which its series is planned to end, where the options alone do not tell. */
  lastEpoch?: number;
  status: Status;
  reason?: Reason;
  /** What went wrong, for a step that failed. */
  failure?: Failure;
  seconds: number;
  resumedAt?: number;
  /** The most memory that its worker had held when it ended. */
  peakBytes?: number;
  key?: string;
  action?: Action;
  /** The paths in its key that the pipeline does not list. */
  inferred?: string[];
  /** There for a step that ran or was cached. */
  record?: StepRecord;
  /** The outputs that belong at a path of the project, and whether they are there now. */
  placed?: Map<string, { output: Output; inPlace: boolean }>;
}

export interface Input {
  step: Step;
  output: string;
}

/** Puts stored outputs into the project. In `pipe status` it only looks. */
export interface Restorer {
  /** Whatever else is at `path`, and that pipe did not write, is saved first. */
  place(output: Output, path: string): Promise<void>;
  /** Places each file of a folder on its own. Of the other files in `folder`, only those that match `rivals` are taken away. */
  placeInto(output: Output, folder: string, rivals: RegExp): Promise<void>;
  /** Removes the file or the folder if it has this digest, and so is as pipe wrote it. */
  withdraw(digest: string, path: string): Promise<void>;
}

export interface Change {
  /** The name of the entry of the action's `options` that differs from the last run's. */
  name: string;
  before: unknown;
  after: unknown;
  /** How the named options of the node differ from the last run's. */
  inNode(...options: string[]): Cause[];
}

/** One step's work. Its key is made of `options`, `inputs` and `files`, and `run` must read nothing else. */
export interface Action<Options = unknown, Details = unknown> {
  options: Options;
  inputs?: Record<string, Input>;
  files?: Record<string, PathLink>;
  /** Handed to `run` but not hashed: what follows from the key, or cannot change the result. */
  details?: Details;
  /** By output: the paths of the project that `run` writes. They are cleared before it starts. */
  writes?: Record<string, string>;
  /** The epoch before this one. */
  continues?: Step;
  /** About how many bytes of memory it takes in each process. Default: the size of its inputs, as read and as loaded. */
  memory?(): number;
  /** For a step that runs a model, and so may gain from a GPU. */
  workload?(): Workload;
  /** `pipe gc` spares its outputs. */
  kept?: boolean;
  restore?(record: StepRecord, restorer: Restorer): Promise<void>;
  /** Traces a change of `options` back to what the user wrote. Nothing means that it is that already. */
  explain?(change: Change): Cause[] | undefined;
}

export interface StepRequest<Options = unknown, Details = unknown> {
  epoch?: number;
  lastEpoch?: number;
  /** The step is unknown or skipped unless all of these have results. */
  needs?: readonly Step[];
  /** The series ends here, so the step is only listed. */
  stop?: Stop;
  /** Called only once they do. It gives nothing if `pipe status` cannot tell the action without running something. */
  action(): Action<Options, Details> | undefined | Promise<Action<Options, Details> | undefined>;
}

/** What is known of a node's results before anything is trained. */
export interface Outline<Facts = unknown> {
  /** Its metrics, and for each the better direction, if that is known. */
  metrics?: Record<string, Direction | undefined>;
  outputs?: string[];
  facts?: Facts;
}

/** Bytes by what they hold. */
export type Bytes = Partial<Record<'weights' | 'optimizer' | 'averages' | 'features' | 'other', number>>;

/** What a node's steps will add to the store. */
export interface Forecast {
  /** If all of them run. */
  bytes: Bytes;
  /**
   * The part that follows for sure once the first of them runs, whatever the scores. Only this can get a run refused.
   * Its features are those of its last step.
   */
  certain?: Bytes;
  /** The most bytes of features that one step needs. Those of other steps can be evicted for them. */
  featuresAtOnce?: number;
  /** Sentences that `pipe status` prints after the node's name. */
  notes?: string[];
}

/** A node's view of the run. Every answer waits until it is known. */
export interface Plan {
  pipeline: Pipeline;
  node(id: string): PipelineNode;
  outline(id: string): Promise<Outline | undefined>;
  /** The step that a reference means: the epoch that it names, or else the node's last. */
  result(link: Pick<NodeLink, 'id' | 'epoch'>): Promise<Step>;
  /** Nothing if the series has no step for that epoch. */
  epoch(id: string, epoch: number): Promise<Step | undefined>;
  steps(id: string): Promise<Step[]>;
  /** An output's bytes, rebuilt if they were lost. Nothing if they cannot be had without running a step. */
  read(input: Input): Promise<Uint8Array | undefined>;
  /** What several nodes need, made by the first that asks. */
  once<Value>(name: string, make: () => Value): Value;
  /** The record under a key, from the store or the remote. */
  record(key: string): Promise<StepRecord | undefined>;
  /** Emits a notice. */
  warn(message: string): void;
}

/** Gives new texts for some of a recalled step's outputs, by name. */
export type Revision = (step: Step) => Promise<Record<string, string>>;

export interface Planner<Options, Details> extends Plan {
  /** Finds the step's result in the store, or runs it. It never rejects: the step's status tells. */
  step(request: StepRequest<Options, Details>): Promise<Step>;
  /** Adds a step whose result is that of a past run. It never rejects either. */
  recall(recorded: RecordedStep, revise: Revision): Promise<Step>;
  /** Says that this series has no step for an epoch, so that nobody waits for one. */
  pass(epoch: number): void;
}

export interface NodeType<Options = unknown, ActionOptions = unknown, Details = unknown> {
  type: string;
  /** Raise it whenever the results of `run` change. */
  version: number | string;
  description: string;
  options: z.ZodType<Options> & { shape: z.ZodRawShape };
  offers: Offer;
  /**
   * `compute` and `worker` steps run in a worker process; `compute` ones use all of `--threads`.
   * `program` steps start in the engine, and hand their work to a program that lasts from one epoch to the next.
   */
  runsIn: 'compute' | 'worker' | 'engine' | 'program';
  /** Its steps take no time to speak of, so they are not worth a place in a cluster's queue. */
  isLight?: boolean;
  /** How many processes do each step together. */
  replicas?(options: Options): number;
  /** Its results depend on the node's seed. */
  seeded?: boolean;
  /** Options whose text is handed over as a Template, with its params kept apart. */
  templates?: readonly string[];
  /** Given the option `count` but not the option `axis`, it is swept along that one, from 1 to the count. */
  numbered?: { count: string; axis: string };
  /** The path that it writes is a folder which may hold other files too. */
  sharesFolder?: boolean;
  /** Present on a type that trains a series: the most epochs that it can have, if the options say. */
  epochs?(options: Options): number | undefined;
  /** `isWritten` tells whether some node writes a path, which then need not exist yet. */
  infer?(node: PipelineNode<Options>, folder: string, isWritten: (path: string) => boolean): Inferred;
  /** Throws a UserError for what is wrong with the node, given the outlines upstream. */
  outline?(node: PipelineNode<Options>, plan: Plan): Promise<Outline | undefined>;
  /** Checks that need the outlines of nodes downstream. */
  check?(node: PipelineNode<Options>, plan: Plan): Promise<void>;
  /**
   * `pending` are its steps that are not cached. It gives nothing if it cannot tell yet.
   * Unless `isDetailed`, it need give no notes, and of features only an upper bound in `featuresAtOnce`.
   */
  forecast?(
    node: PipelineNode<Options>,
    plan: Plan,
    pending: readonly Step[],
    isDetailed: boolean,
  ): Promise<Forecast | undefined>;
  /** Asks for the node's steps. */
  plan(node: PipelineNode<Options>, planner: Planner<ActionOptions, Details>): Promise<unknown>;
  run(step: RunningStep<ActionOptions, Details>): Promise<Partial<Result>>;
}

export type NodeTypes = Readonly<Record<string, NodeType>>;

/** Its steps use all of `--threads`. */
export function isModelStep({ runsIn }: NodeType): boolean {
  return runsIn === 'compute' || runsIn === 'program';
}

export function offerOf(node: PipelineNode): Offer {
  return node.offers ?? node.type.offers;
}

export function isDone(step: Step): step is Step & { record: StepRecord } {
  return step.record !== undefined;
}

/** It belongs to a trial that diverged or was stopped, or it needs such a trial. It will never have a result. */
export function hasEnded<Each extends { status: string }>(step: Each): step is Each & { status: Ending } {
  return step.status === 'diverged' || step.status === 'stopped';
}

/** The targets, and every node that they wait for. */
export function neededBy(graph: PipelineGraph, targets: readonly string[]): Set<string> {
  const needed = new Set(targets);
  const searches = new Set<string>();
  for (const id of needed) {
    const { feedback, search } = graph.node(id);
    for (const each of [...upstreamOf(graph, id), ...feedback]) needed.add(each);
    if (search === undefined || searches.has(search)) continue;
    searches.add(search);
    for (const rival of itemsOf(graph)) if (rival.search === search) needed.add(rival.id);
  }
  return needed;
}
