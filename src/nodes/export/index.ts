import { unique } from '../../common/collections.ts';
import type { DataFacts } from '../../data/columns.ts';
import type { Conventions } from '../../data/loading/conventions.ts';
import type { Action, PipelineNode } from '../../engine/node-type.ts';
import type { Files, RunningStep } from '../../engine/running-step.ts';
import type { Result } from '../../engine/store/records.ts';
import { writeFolder } from '../../engine/store/trees.ts';
import { asOnnx, asPyTorch, checkOnnxOptions, type OnnxOptions } from '../../models/checkpoints/export.ts';
import { batchCounters, PYTORCH_MARK } from '../../models/checkpoints/imported.ts';
import type { Layout } from '../../models/checkpoints/layout.ts';
import { type FolderFiles, shardedFiles } from '../../models/checkpoints/shards.ts';
import { type Definition, encodeDefinition } from '../../models/definition.ts';
import { networkOf } from '../../models/network.ts';
import { adapterFiles, type Base, checkAdapter } from '../../models/pretrained/adapter.ts';
import { underOwnNames } from '../../models/pretrained/names.ts';
import { checkSavable, describingFiles } from '../../models/pretrained/save.ts';
import { safetensorsPieces } from '../../tensors/safetensors.ts';
import { openFiles } from '../build-model/source.ts';
import { defineNode } from '../define.ts';
import { readNetwork, readTensors, runtimeFor, storedTensors } from '../shared/running.ts';
import { conventionsBehind } from '../shared/training-files.ts';
import {
  checkHasEma,
  dataFacts,
  definitionOf,
  MODEL_OUTPUTS,
  modelInputs,
  possibleDefinitions,
} from '../shared/upstream.ts';
import { baseOf } from './base.ts';
import {
  checkTarget,
  exportOptions,
  type Format,
  formatOf,
  isFolderFormat,
  type Options,
  pathsOf,
} from './options.ts';

type Exporting = OnnxOptions & { format: Format; layout?: Layout; base?: Base; conventions?: Conventions };

/** Files that transformers or pipe would read in place of an export's own, or on top of them, if they were left in its folder. */
const RIVALS =
  /^(model(-\d+-of-\d+)?\.safetensors(\.index\.json)?|adapter_(config\.json|model\.safetensors)|chat_template\.jinja|(modules|added_tokens|special_tokens_map|generation_config|preprocessor_config)\.json)$/;

const OUTPUTS = {
  onnx: ['model', 'description'],
  safetensors: MODEL_OUTPUTS,
  transformers: ['folder'],
  peft: ['folder'],
};

function checkModel(format: Format, definition: Definition, options: Options): void {
  if (format === 'onnx') checkOnnxOptions(networkOf(definition), options);
  if (format === 'transformers') checkSavable(definition);
  if (format === 'peft') checkAdapter(definition);
}

function folderFiles(step: RunningStep<Exporting>): FolderFiles {
  const [network, stored] = [readNetwork(step), storedTensors(step, 'weights')];
  const { definition } = network;
  checkSavable(definition);
  const merged = asPyTorch(network, stored, () => runtimeFor(step)).weights;
  const { base } = step.options;
  const weights = base
    ? adapterFiles(definition, base, {
        stored,
        merged,
        base: underOwnNames(definition, openFiles(step.files)),
      })
    : shardedFiles({ ...merged, ...batchCounters(Object.keys(merged)) });
  return { ...describingFiles(definition), ...weights };
}

async function convert(step: RunningStep<Exporting>): Promise<Result['outputs']> {
  const { format, layout, conventions } = step.options;
  if (layout === 'pipe' && !conventions) return step.inputs;
  const network = readNetwork(step);
  const described = (definition: Definition): Files => ({
    'definition.json': encodeDefinition({ ...definition, conventions }),
  });
  if (layout === 'pipe') return { ...step.inputs, ...(await step.write(described(network.definition))) };
  if (format === 'onnx') {
    const { model, description } = asOnnx(network, readTensors(step, 'weights'), step.options);
    return step.write({ 'model.onnx': model, 'description.json': description });
  }
  const { weights, definition } = asPyTorch(network, storedTensors(step, 'weights'), () => runtimeFor(step));
  return step.write({
    'weights.safetensors': safetensorsPieces(weights, PYTORCH_MARK),
    ...described(definition),
  });
}

function placing(format: Format, to: Options['to']): Action['restore'] {
  return async ({ outputs }, restorer) => {
    if (!to) return;
    if (isFolderFormat(format)) await restorer.placeInto(outputs.folder, to.absolute, RIVALS);
    for (const [output, path] of Object.entries(pathsOf(format, to)))
      await restorer.place(outputs[output], path);
  };
}

export const exportModel = defineNode<Options, Exporting>({
  type: 'export',
  description:
    'Writes a model for other programs, with its preprocessing and classes beside it. The outputs are `weights` and `definition`, for ONNX `model` and `description`, and for transformers and PEFT `folder`. Reports `bytes`.',
  offers: 'files',
  sharesFolder: true,
  options: exportOptions,

  async outline({ options }, plan) {
    if (options.to) checkTarget(options.to);
    if (options.useEma) await checkHasEma(plan, options.model);
    const definition = await definitionOf(plan, options.model);
    const formats = unique(
      ((await possibleDefinitions(plan, options.model.id)) ?? [undefined]).map((each) =>
        formatOf(options, each),
      ),
    );
    if (definition) checkModel(formats[0], definition, options);
    if (definition && formats[0] === 'peft') await baseOf(plan, options.model.id);
    return { metrics: { bytes: 'min' }, outputs: unique(formats.flatMap((format) => OUTPUTS[format])) };
  },

  async action({ options }, stepOf, plan) {
    const { to, inputs, length, layout = 'pipe', useEma } = options;
    const model = stepOf(options.model);
    const definition = await definitionOf(plan, options.model, model);
    const format = formatOf(options, definition);
    if (definition) checkModel(format, definition, options);
    const origin = format === 'peft' ? await baseOf(plan, options.model.id) : undefined;
    if (format === 'peft' && !origin) return undefined;
    const factsOf = (data: PipelineNode): Promise<DataFacts | undefined> => dataFacts(plan, data);
    const conventions = await conventionsBehind(plan.pipeline.graph, options.model.id, factsOf);
    const settings = {
      onnx: { inputs: inputs?.toSorted(), length },
      safetensors: { layout, conventions },
      transformers: {},
      peft: { base: origin?.base },
    };
    return {
      options: { format, ...settings[format] },
      inputs: modelInputs(model, useEma ? 'ema' : 'weights'),
      files: origin?.files,
      kept: true,
      restore: placing(format, to),
    };
  },

  async run(step) {
    if (isFolderFormat(step.options.format)) {
      const { output, bytes } = await writeFolder(step.store, folderFiles(step));
      return { outputs: { folder: output }, metrics: { bytes } };
    }
    const outputs = await convert(step);
    return { outputs, metrics: { bytes: (outputs.model ?? outputs.weights).size } };
  },
});
