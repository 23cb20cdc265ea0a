// Sends a run's record to MLflow: one run, with a child for each point of a sweep. Sending it again adds nothing twice.
import { join } from 'node:path';
import { chunks, groupBy } from '../../common/collections.ts';
import { hashOf } from '../../common/identity.ts';
import type { Store } from '../../engine/store/store.ts';
import { bytesIfKept, picturesOf } from '../outputs.ts';
import type { RecordedRun } from '../records/catalogue.ts';
import { fileName, pointOf, readJson, writeJson } from '../records/folders.ts';
import type { StepResult } from '../records/results.ts';
import type { View, ViewNode } from '../view.ts';
import { type MlflowClient, MlflowError } from './mlflow-client.ts';
import type { Destination } from './mlflow-settings.ts';
import { parameterFinder, scalarsOf, unseenFilter } from './series.ts';

/** The server's limits. */
const [MOST_METRICS, MOST_PARAMETERS, LONGEST_KEY, LONGEST_VALUE] = [1000, 100, 240, 500];
const STATUSES = {
  running: 'RUNNING',
  done: 'FINISHED',
  failed: 'FAILED',
  interrupted: 'KILLED',
  killed: 'KILLED',
};

type ExperimentAnswer = { experiment: { experiment_id: string; name: string } };
type NodeStep = readonly [ViewNode, StepResult];

interface RemoteRun {
  run_id: string;
  artifact_uri?: string;
}

/** Where a run was sent. It is mlflow.json in the run's folder. */
interface Upload {
  address: string;
  workspace?: string;
  experiment: string;
  /** By point. */
  runs: Record<string, RemoteRun>;
}

/** MLflow takes only some characters, and nothing that looks like a way out of a folder. */
function keyOf(name: string): string {
  const plain = name.replaceAll(/[^\p{L}\p{N}_. -]|^\.+/gu, '_');
  return plain === name && name.length <= LONGEST_KEY
    ? name
    : `${plain.slice(0, LONGEST_KEY)}-${hashOf(name).slice(0, 6)}`;
}

function pairs(record: Record<string, unknown>): { key: string; value: string }[] {
  return Object.entries(record)
    .filter(([, value]) => value !== undefined)
    .map(([key, value]) => ({ key: keyOf(key), value: String(value).slice(0, LONGEST_VALUE) }));
}

async function experimentCalled(client: MlflowClient, name: string, tries = 2): Promise<string> {
  try {
    const path = `mlflow/experiments/get-by-name?experiment_name=${encodeURIComponent(name)}`;
    return (await client.call<ExperimentAnswer>('GET', path)).experiment.experiment_id;
  } catch (error) {
    if (!(error instanceof MlflowError) || error.code !== 'RESOURCE_DOES_NOT_EXIST' || tries === 0)
      throw error;
  }
  // Another run may make it first.
  await client.call('POST', 'mlflow/experiments/create', { name }).catch((error) => {
    if (error.code !== 'RESOURCE_ALREADY_EXISTS') throw error;
  });
  return experimentCalled(client, name, tries - 1);
}

/** The experiment and the run that the environment names, if it does. */
async function namedPlace(
  client: MlflowClient,
  { runId, experimentId, experimentName }: Destination,
): Promise<Partial<Pick<Upload, 'experiment' | 'runs'>>> {
  if (runId) {
    type Answer = { run: { info: RemoteRun & { experiment_id: string } } };
    const { run } = await client.call<Answer>('GET', `mlflow/runs/get?run_id=${encodeURIComponent(runId)}`);
    const { run_id, artifact_uri, experiment_id } = run.info;
    return { experiment: experiment_id, runs: { '': { run_id, artifact_uri } } };
  }
  if (!experimentId)
    return { experiment: experimentName && (await experimentCalled(client, experimentName)) };
  const path = `mlflow/experiments/get?experiment_id=${encodeURIComponent(experimentId)}`;
  const { name } = (await client.call<ExperimentAnswer>('GET', path)).experiment;
  if (!experimentName || experimentName === name) return { experiment: experimentId };
  throw new MlflowError(
    `MLFLOW_EXPERIMENT_ID is that of "${name}", and MLFLOW_EXPERIMENT_NAME is "${experimentName}". Unset one.`,
  );
}

/** A run goes where it went before, unless another place is named now. */
async function uploadFor(
  client: MlflowClient,
  destination: Destination,
  pipeline: string,
  earlier?: Upload,
): Promise<Upload> {
  const [{ address }, { workspace }] = [client, destination];
  const { experiment, runs } = await namedPlace(client, destination);
  const isSamePlace =
    earlier?.address === address &&
    earlier.workspace === workspace &&
    (!experiment || experiment === earlier.experiment) &&
    (!runs || runs[''].run_id === earlier.runs['']?.run_id);
  if (isSamePlace) return earlier;
  const id = experiment ?? (await experimentCalled(client, pipeline));
  return { address, workspace, experiment: id, runs: runs ?? {} };
}

/** Gives a function that sends what is new in a view, and gives the address of the run's page. */
export async function mlflowSender(
  client: MlflowClient,
  destination: Destination,
  run: RecordedRun,
): Promise<(view: View) => Promise<string>> {
  const uploadPath = join(run.folder, 'mlflow.json');
  const upload = await uploadFor(client, destination, run.pipeline, readJson(uploadPath));
  writeJson(uploadPath, upload);
  const unseen = unseenFilter();
  const logBatch = ({ run_id }: RemoteRun, batch: object): Promise<unknown> =>
    client.call('POST', 'mlflow/runs/log-batch', { run_id, ...batch });

  async function create(point: string): Promise<RemoteRun> {
    const tags = {
      ...destination.tags,
      ...(point && { 'mlflow.parentRunId': upload.runs[''].run_id }),
      'mlflow.source.name': run.file,
      'mlflow.source.git.commit': run.git?.commit,
      'pipe.run': run.id,
      'pipe.runtime': run.runtime,
    };
    const answer = await client.call<{ run: { info: RemoteRun } }>('POST', 'mlflow/runs/create', {
      experiment_id: upload.experiment,
      run_name: point || (run.name ?? run.id),
      start_time: Date.parse(run.startedAt),
      tags: pairs(tags),
    });
    const { run_id, artifact_uri } = answer.run.info;
    upload.runs[point] = { run_id, artifact_uri };
    writeJson(uploadPath, upload);
    return upload.runs[point];
  }

  async function sendSteps(store: Store, remote: RemoteRun, steps: NodeStep[]): Promise<void> {
    const metrics = steps.flatMap(([{ name }, each]) =>
      scalarsOf(store, name, each).map(({ path, value, step }) => ({
        key: keyOf(path.join('.')),
        value: Number.isFinite(value) ? value : String(value),
        step,
        timestamp: Date.parse(each.made?.finishedAt ?? ''),
      })),
    );
    for (const batch of chunks(metrics, MOST_METRICS)) await logBatch(remote, { metrics: batch });
    // Only a server that keeps artifacts itself takes them.
    const root = /^mlflow-artifacts:(?:\/\/[^/]*)?\/(.*)/.exec(remote.artifact_uri ?? '')?.[1];
    for (const [{ name }, step] of root ? steps : []) {
      for (const picture of picturesOf(step)) {
        const epoch = step.epoch === undefined ? '' : `-${step.epoch}`;
        const parts = [name, `${picture.name.replace(/\.(png|svg)$/i, '')}${epoch}.${picture.kind}`];
        const path = parts.map((part) => encodeURIComponent(fileName(part))).join('/');
        const bytes = bytesIfKept(store, picture.digest);
        if (bytes) await client.call('PUT', `mlflow-artifacts/artifacts/${root}/${path}`, bytes);
      }
    }
  }

  const described = new Set<string>();
  return async (view) => {
    const fresh = view.nodes.flatMap((node) => unseen(node.steps).map((step) => [node, step] as const));
    const byPoint = groupBy(fresh, ([{ matrix }]) => pointOf(matrix));
    const parametersOf = parameterFinder(view.nodes);
    for (const point of new Set(['', ...byPoint.keys()])) {
      const remote = upload.runs[point] ?? (await create(point));
      const parameters = described.has(point) ? [] : pairs(parametersOf(point));
      for (const params of chunks(parameters, MOST_PARAMETERS)) await logBatch(remote, { params });
      described.add(point);
      await sendSteps(view.store, remote, byPoint.get(point) ?? []);
    }
    const { state, startedAt, seconds } = view.run ?? run;
    for (const { run_id } of state === 'running' ? [] : Object.values(upload.runs)) {
      const end_time = Math.round(Date.parse(startedAt) + seconds * 1000);
      await client.call('POST', 'mlflow/runs/update', { run_id, status: STATUSES[state], end_time });
    }
    return `${client.address}/#/experiments/${upload.experiment}/runs/${upload.runs[''].run_id}`;
  };
}
