// What a job is told to do: a part of the loaded pipeline, so that a later edit of the YAML cannot reach a waiting job.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { deserialize, serialize } from 'node:v8';
import { graphOf, itemsOf, upstreamOf } from '../../../common/graph.ts';
import { hashOf } from '../../../common/identity.ts';
import { excerptOf, type Span } from '../../../common/source.ts';
import { copiesByName } from '../../../expressions/axes.ts';
import type { NodeTypes, Pipeline, PipelineGraph, PipelineNode } from '../../node-type.ts';
import { neededBy } from '../../node-type.ts';
import type { RemoteOptions } from '../../remote/remote.ts';
import type { Settings } from '../../running-step.ts';

const JOB_FILE = 'order.bin';

type PlainNode = Omit<PipelineNode, 'type' | 'locate'> & { type: string; span: Span; upstream: string[] };

export interface Subgraph extends Pick<Pipeline, 'file' | 'folder' | 'sources' | 'seed'> {
  /** The ids of the nodes that the job runs. */
  scope: string[];
  /** Those, and all that they need. */
  nodes: PlainNode[];
  plugins?: unknown;
}

export interface JobFile {
  subgraph: Subgraph;
  /** Of the `pipe run` that submitted it. */
  run: { id: string; name?: string; keepGoing: boolean; train: boolean; version: string };
  store: string;
  settings: Settings;
  device?: string;
  remote?: RemoteOptions;
  /** The keys that were waited for when it was submitted. */
  asked: string[];
  /** Ids of nodes, and keys of steps, to run even if they are cached. */
  forced: string[];
}

export function isSubmitted({ type, resources }: PipelineNode): boolean {
  return resources !== undefined || !type.isLight;
}

/** The node whose job runs this one's steps. A series is evaluated in its own job, unless the evaluator asks for another. */
export function jobNodeOf({ id, series, resources }: PipelineNode): string {
  return resources ? id : (series ?? id);
}

/** The part of the pipeline that a node's jobs need. */
export function subgraphFor(
  { file, folder, sources, seed, nodes, graph, plugins }: Pipeline,
  jobNode: string,
): Subgraph {
  const scope = nodes.filter((node) => jobNodeOf(node) === jobNode).map(({ id }) => id);
  const needed = neededBy(graph, scope);
  const plain = nodes
    .filter(({ id }) => needed.has(id))
    .map(({ type, locate, ...node }) => ({
      ...node,
      type: type.type,
      span: excerptOf(locate([])),
      upstream: upstreamOf(graph, node.id),
    }));
  return { file, folder, sources, seed, scope, nodes: plain, plugins: plugins?.code };
}

/** The same for two runs that would submit the same job. */
export function identityOf({ subgraph, store, settings, device }: Omit<JobFile, 'asked' | 'forced'>): string {
  const nodes = subgraph.nodes.map(({ span: _, ...node }) => node);
  return hashOf([{ ...subgraph, nodes }, store, settings.runtime, settings.threads, device]).slice(0, 12);
}

export function pipelineOf(subgraph: Subgraph, types: NodeTypes): Pipeline {
  const { file, folder, sources, seed, nodes: plain } = subgraph;
  const graph: PipelineGraph = graphOf(
    plain.map(({ type, span, upstream, ...node }) => [
      node.id,
      { ...node, type: types[type], locate: () => span },
      upstream,
    ]),
  );
  const nodes = itemsOf(graph);
  const copies = copiesByName(nodes);
  return { file, folder, sources, seed, nodes, graph, copies, isWhole: false, overrides: [], claims: [] };
}

export function writeJobFile(folder: string, jobFile: JobFile): void {
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, JOB_FILE), serialize(jobFile), { flush: true });
}

export function readJobFile(folder: string): JobFile {
  return deserialize(readFileSync(join(folder, JOB_FILE)));
}
