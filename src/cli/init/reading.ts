// `pipe init` learns all that it says of the data from the readers themselves.
import { randomUUID } from 'node:crypto';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { computeOptions } from '../../api/compute.ts';
import { mapValues } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import type { PathLink } from '../../common/links.ts';
import { randomStream } from '../../common/random.ts';
import type { DataFacts } from '../../data/columns.ts';
import { readers } from '../../data/formats/index.ts';
import { type Reading, rolesOf, type Sample, type Source, type Survey } from '../../data/formats/reader.ts';
import { openWorkspace } from '../../data/loading/workspace.ts';
import type { Listener } from '../../engine/events.ts';
import { runPipeline } from '../../engine/run.ts';
import { loadData } from '../../nodes/load-data/index.ts';
import type { Options } from '../../nodes/load-data/options.ts';
import { loadPipeline } from '../../pipeline/load.ts';
import { wordsFor } from '../../runs/messages.ts';
import { storeFor } from '../load.ts';
import type { Layout } from './layout.ts';
import { dataNode } from './pipeline-text.ts';

const FIRST = 200;

/** A worker would take longer to start than most data takes to read. */
const TYPES = { loadData: { ...loadData, runsIn: 'engine' } } as const;

export interface Start {
  samples: Sample[];
  survey?: Survey;
  /** The split's paths, by role. */
  sources: Record<string, Source>;
  reading: Reading;
}

function sourceOf({ absolute, glob, text }: PathLink): Source {
  return { path: absolute, glob, name: text };
}

/** Lets `look` see a split's first samples, which can be decoded only until it ends. With `asRows`, no column needs to make sense. */
export async function lookAt<Result>(
  layout: Pick<Layout, 'format' | 'splits' | 'target'>,
  split: string,
  look: (start: Start) => Result | Promise<Result>,
  asRows = false,
): Promise<Result> {
  const only = { ...layout, splits: { [split]: layout.splits[split] } };
  const text = `nodes:\n${dataNode(only, (path) => path, false)}`;
  const { format, splits, target } = loadPipeline('init.yaml', TYPES, { text }).nodes[0].options as Options;
  const reader = readers.create(format);
  const { '': bare, ...named } = splits[split];
  const sources = mapValues(bare ? { [rolesOf(reader)[0]]: bare } : named, sourceOf);
  const workspace = openWorkspace(
    () => join(tmpdir(), `pipe-${randomUUID()}`),
    () => undefined,
  );
  const plain = { ...workspace, split, random: randomStream, skip: [storeFor({}).folder] };
  const reading = asRows ? { ...plain, forModel: { columns: [] } } : { ...plain, target };
  try {
    const survey = asRows ? undefined : await reader.survey?.(sources, reading);
    const samples: Sample[] = [];
    for await (const sample of reader.read(sources, { ...reading, survey }))
      if (samples.push(sample) === FIRST) break;
    return await look({ samples, survey, sources, reading });
  } finally {
    workspace.close();
  }
}

/** Nothing if the reader refuses the files. */
export function unlessRefused<Result>(looking: Promise<Result>): Promise<Result | undefined> {
  return looking.catch((error) => (error instanceof UserError ? undefined : Promise.reject(error)));
}

/** Runs the data node of the pipeline that will be `file`, into its store, so that `pipe run` finds that step done. */
export async function loadWhole(
  file: string,
  node: string,
  listener?: Listener,
): Promise<{ facts: DataFacts; notices: string[] }> {
  const pipeline = loadPipeline(file, TYPES, { text: `nodes:\n${node}` });
  const notices: string[] = [];
  const { steps } = await runPipeline(pipeline, {
    ...computeOptions({}),
    mode: 'run',
    store: storeFor({}, pipeline),
    // A cached step would not tell its notices again.
    forced: ['data'],
    listener(event) {
      if (event.kind === 'notice') notices.push(event.message);
      else if (event.kind !== 'finished' || event.step.record) listener?.(event);
    },
  });
  if (!steps[0].record) throw new UserError(wordsFor(steps[0]).error ?? 'The data could not be read.');
  return { facts: steps[0].record.facts as DataFacts, notices };
}
