// A run with all that follows it: its record, MLflow, and plugins' listeners.
import { redact } from '../common/credentials.ts';
import { errorMessage } from '../common/errors.ts';
import type { Listener } from '../engine/events.ts';
import type { Pipeline } from '../engine/node-type.ts';
import { newRunId, type Run, type RunOptions, runPipeline } from '../engine/run.ts';
import type { ListenerDefinition } from '../plugins/define.ts';
import { startInfo } from '../runs/records/info.ts';
import { createRecorder } from '../runs/records/recorder.ts';
import { createUploader, trackingServer } from '../runs/trackers/uploader.ts';
import { startListeners } from './listeners.ts';
import { hasFailed, runReport } from './report.ts';

export interface RecordedOptions extends Omit<RunOptions, 'mode'> {
  device?: string;
  /** A tracking server's address. Default: MLFLOW_TRACKING_URI. */
  mlflow?: string;
  /** The run is only a means to something else, and is worth a record only if a step runs. */
  isIncidental?: boolean;
  isDebug?: boolean;
}

export async function runRecorded(
  pipeline: Pipeline,
  options: RecordedOptions,
): Promise<Run & { folder: string }> {
  const { store, name, settings, isIncidental, isDebug } = options;
  const id = newRunId();
  const warn = (message: string): void => options.listener?.({ kind: 'notice', message });
  const server = trackingServer(options.mlflow);
  const uploader = server ? createUploader(server, store, id, warn) : undefined;
  const info = startInfo(pipeline, { ...options, mode: 'run', id });
  const recorder = createRecorder({
    pipeline,
    store,
    info,
    isDebug,
    warn,
    onReadable: () => uploader?.start(),
  });
  const definitions = (isIncidental ? [] : (pipeline.plugins?.listeners ?? [])) as ListenerDefinition[];
  const start = { id, name, pipeline: info.pipeline, folder: recorder.folder };
  const listeners = startListeners(definitions, start, warn);
  const listener: Listener = (event) => {
    options.listener?.(event);
    recorder.hear(event);
    listeners.hear(event);
  };

  async function endListeners(run: Run, ok: boolean): Promise<void> {
    if (definitions.length > 0)
      await listeners.close(await runReport(run, store, { ok, runtime: settings.runtime, name }));
  }

  try {
    const run = await runPipeline(pipeline, { ...options, mode: 'run', id, listener }).catch(
      async (error) => {
        if (recorder.isAwake()) await recorder.close({ state: 'failed', error: redact(errorMessage(error)) });
        await endListeners({ id, steps: [], claims: [], interrupted: false }, false);
        throw error;
      },
    );
    const state = run.interrupted ? 'interrupted' : hasFailed(run) ? 'failed' : 'done';
    if (!isIncidental || recorder.isAwake()) await recorder.close({ state }, run);
    await endListeners(run, state === 'done');
    return { ...run, folder: recorder.folder };
  } finally {
    await uploader?.close();
  }
}
