// Opens a trained model in this process.
import { readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { resolve } from 'node:path';
import { UserError } from '../common/errors.ts';
import { isHubName } from '../common/hub-names.ts';
import { statIfPresent } from '../common/walk.ts';
import { chooseInProcess, loadRuntime } from '../compute/runtimes/index.ts';
import type { Conventions } from '../data/loading/conventions.ts';
import type { Listener } from '../engine/events.ts';
import { checkpointFolder } from '../engine/hub/index.ts';
import { readBlob, unlessLost } from '../engine/store/blobs.ts';
import { outputNamedBy } from '../engine/store/parts.ts';
import { openStore, type Store } from '../engine/store/store.ts';
import { type Model, openModel } from '../evaluation/inference/trained-model.ts';
import { declaredLayout, layoutOf, renameTensors } from '../models/checkpoints/imported.ts';
import { fromPyTorch, shapeIn } from '../models/checkpoints/layout.ts';
import { inherited } from '../models/checkpoints/transfer.ts';
import { decodeDefinition } from '../models/definition.ts';
import { type Network, networkOf } from '../models/network.ts';
import { loadCheckpoint } from '../models/pretrained/checkpoint.ts';
import { openStored } from '../nodes/shared/tensor-files.ts';
import { bundlePlugin, usePlugins } from '../plugins/index.ts';
import type { StepReport } from '../plugins/run-report.ts';
import { deferred, type NdArray, type NdArrays } from '../tensors/arrays.ts';
import { loadAll } from '../tensors/memory.ts';
import { readHeader, readTensor } from '../tensors/safetensors.ts';

export interface ModelOptions {
  /** The plugins that define its architecture. */
  plugins?: readonly string[];
  threads?: number;
  /** Default: `avx` where that runs, and otherwise `onnx`. Some builds of TensorFlow need variables that the process must start with. */
  runtime?: string;
  /** `cpu`, `gpu` or `gpu:N`. A GPU is used through WebGPU. */
  device?: string;
  onWarning?(message: string): void;
}

interface Loaded {
  network: Network;
  weights: NdArrays;
}

/** The store whose blob lies at this path. */
function storeAround(blob: string): Store {
  return openStore(resolve(blob, '../../../..'));
}

function loadStep({ id, node, outputs: { weights, definition } }: StepReport): Loaded {
  if (!weights || !definition) throw new UserError(`${id} gives no model.`);
  const { path } = definition;
  const read = (store: Store): Loaded => ({
    network: networkOf(decodeDefinition(readBlob(store, definition.digest))),
    weights: loadAll(openStored(store, outputNamedBy(store, weights.digest))),
  });
  // An export may be in PyTorch's layout, and is never stored by tensor then.
  if (path && weights.path) return loadFiles(weights.path, path);
  const loaded = path && weights.listing && unlessLost(() => read(storeAround(path)));
  if (loaded) return loaded;
  throw new UserError(
    `The weights of ${id} are not in the store. Get them from a remote with \`pipe pull\`, or run it again with --force ${node}.`,
  );
}

/** A model that pipe wrote: weights with their definition. */
function loadFiles(
  weightsFile: string,
  definitionFile = weightsFile.replace(/(\.safetensors)?$/i, '.json'),
): Loaded {
  if (!statIfPresent(weightsFile)?.isFile()) throw new UserError(`There is no file ${weightsFile}.`);
  if (!statIfPresent(definitionFile)) {
    throw new UserError(
      `There is no definition ${definitionFile} beside the weights. Load them with a buildModel node, and export that.`,
    );
  }
  const network = networkOf(decodeDefinition(readFileSync(definitionFile), definitionFile));
  const header = readHeader(weightsFile, weightsFile);
  const layout = layoutOf(network.weights, header.tensors, declaredLayout(header, true));
  if (!layout) {
    throw new UserError(
      `The shapes in ${weightsFile} do not tell its layout. Load it with a buildModel node that has a \`layout\`, and export that.`,
    );
  }
  const tensors = renameTensors(header.tensors);
  // Throws, with the names and shapes, unless the file has just these weights.
  inherited(
    network.weights.map((spec) => ({ ...spec, shape: shapeIn(layout, spec) })),
    tensors,
    {},
  );
  const weights = network.weights.map((spec) => {
    const read = (): NdArray => readTensor(weightsFile, tensors[spec.name]);
    return [spec.name, deferred(spec, () => (layout === 'pytorch' ? fromPyTorch(read(), spec) : read()))];
  });
  return { network, weights: loadAll(Object.fromEntries(weights)) };
}

function loadOwn(source: string | StepReport): Loaded {
  return typeof source === 'string' ? loadFiles(source) : loadStep(source);
}

function isCheckpoint(source: string | StepReport): source is string {
  return typeof source === 'string' && (isHubName(source) || !!statIfPresent(source)?.isDirectory());
}

/** As `loadModel`, but with the plugins that are in use already. */
export async function readModel(
  source: string | StepReport,
  options: ModelOptions & { conventions?: Conventions },
  listener?: Listener,
): Promise<Model> {
  const { runtime, device, threads = availableParallelism(), onWarning = () => undefined } = options;
  if (!Number.isInteger(threads) || threads < 1)
    throw new UserError(`\`threads\` is ${threads}. Give a whole number, 1 or more, or leave it out.`);
  const chosen = chooseInProcess(runtime, device);
  const { network, weights } = isCheckpoint(source)
    ? loadCheckpoint(await checkpointFolder(source, { listener }), source)
    : loadOwn(source);
  const loaded = await loadRuntime(chosen, threads, onWarning, false, device);
  return openModel(network, weights, loaded, options.conventions);
}

/** From `hf:OWNER/NAME`, a pretrained model's folder, `NAME.safetensors` with `NAME.json` beside it, or a step of a run's report. */
export async function loadModel(source: string | StepReport, options: ModelOptions = {}): Promise<Model> {
  return loadWithPlugins(
    source,
    options,
    (event) => event.kind === 'notice' && options.onWarning?.(event.message),
  );
}

/** `listener` hears of a download. */
export async function loadWithPlugins(
  source: string | StepReport,
  options: ModelOptions,
  listener: Listener,
): Promise<Model> {
  usePlugins(
    (options.plugins ?? []).map((path) => bundlePlugin(resolve(path), path)),
    {},
  );
  return readModel(source, options, listener);
}
