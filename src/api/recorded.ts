// A run with all that follows it: its record, trackers, and plugins' listeners.
import { redact } from '../common/credentials.ts';
import { errorMessage } from '../common/errors.ts';
import type { Listener } from '../engine/events.ts';
import type { Pipeline } from '../engine/node-type.ts';
import { newRunId, type Run, type RunOptions, runPipeline } from '../engine/run.ts';
import type { ListenerDefinition } from '../plugins/define.ts';
import { startInfo } from '../runs/records/info.ts';
import { createRecorder } from '../runs/records/recorder.ts';
import { createUploader, mlflowTracker, type Tracker, trackingServer } from '../runs/trackers/uploader.ts';
import { startListener } from './listeners.ts';
import { hasFailed, runReport } from './report.ts';

export interface RecordedOptions extends Omit<RunOptions, 'mode'> {
  device?: string;
  /** A tracking server's address. Default: MLFLOW_TRACKING_URI. */
  mlflow?: string;
  /** A project of Weights & Biases. */
  wandb?: string;
  /** For `predict` and `export`: the run gets a record only if a step runs, and plugins' listeners are not called. */
  isIncidental?: boolean;
  isDebug?: boolean;
}

async function trackersOf({ mlflow, wandb }: RecordedOptions): Promise<Tracker[]> {
  const server = trackingServer(mlflow);
  const trackers = server ? [mlflowTracker(server)] : [];
  if (wandb === undefined) return trackers;
  const { checkClient, parseProject } = await import('../runs/trackers/wandb-client.ts');
  parseProject(wandb);
  checkClient();
  return [...trackers, { command: (run) => ['wandb', run, `--to=${wandb}`] }];
}

export async function runRecorded(
  pipeline: Pipeline,
  options: RecordedOptions,
): Promise<Run & { folder: string }> {
  const { store, name, settings, isIncidental, isDebug } = options;
  const id = newRunId();
  const warn = (message: string): void => options.listener?.({ kind: 'notice', message });
  const uploaders = (await trackersOf(options)).map((tracker) => createUploader(tracker, store, id, warn));
  const info = startInfo(pipeline, { ...options, id });
  const onReadable = (): void => {
    for (const uploader of uploaders) uploader.start();
  };
  const recorder = createRecorder(pipeline, store, info, { isDebug, warn, onReadable });
  const definitions = (isIncidental ? [] : (pipeline.plugins?.listeners ?? [])) as ListenerDefinition[];
  const start = { id, name, pipeline: info.pipeline, folder: recorder.folder };
  const listeners = definitions.map((definition) => startListener(definition, start, warn));
  const listener: Listener = (event) => {
    options.listener?.(event);
    recorder.onEvent(event);
    for (const each of listeners) each.onEvent(event);
  };

  async function endListeners(run: Run, ok: boolean): Promise<void> {
    if (listeners.length === 0) return;
    const report = await runReport(run, store, { ok, runtime: settings.runtime, name });
    await Promise.all(listeners.map((each) => each.onEnd(report)));
  }

  try {
    const run = await runPipeline(pipeline, { ...options, mode: 'run', id, listener }).catch(
      async (error) => {
        if (recorder.hasStepStarted())
          await recorder.close({ state: 'failed', error: redact(errorMessage(error)) });
        await endListeners({ id, steps: [], claims: [], interrupted: false }, false);
        throw error;
      },
    );
    const state = run.interrupted ? 'interrupted' : hasFailed(run) ? 'failed' : 'done';
    if (!isIncidental || recorder.hasStepStarted()) await recorder.close({ state }, run);
    await endListeners(run, state === 'done');
    return { ...run, folder: recorder.folder };
  } finally {
    await Promise.all(uploaders.map((uploader) => uploader.close()));
  }
}
