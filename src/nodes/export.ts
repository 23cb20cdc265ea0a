import { extname, join } from 'node:path';
import * as z from 'zod';
import { UserError } from '../common/errors.ts';
import { nodeLink, type PathLink, pathLink } from '../common/links.ts';
import { count, oneOrMany } from '../common/schema.ts';
import { statIfPresent } from '../common/walk.ts';
import type { RunningStep } from '../engine/running-step.ts';
import type { Output } from '../engine/store/records.ts';
import { asOnnx, asPyTorch, checkOnnxOptions, type OnnxOptions } from '../models/checkpoints/export.ts';
import { PYTORCH_MARK } from '../models/checkpoints/imported.ts';
import { type Layout, layoutSchema } from '../models/checkpoints/layout.ts';
import { encodeDefinition, portSchema } from '../models/definition.ts';
import { networkOf } from '../models/network.ts';
import { encodeSafetensors } from '../tensors/safetensors.ts';
import { defineNode } from './define.ts';
import { type Problems, withRules } from './shared/rules.ts';
import { readNetwork, readTensors, runtimeFor } from './shared/running.ts';
import { checkHasEma, definitionOf, MODEL_OUTPUTS, modelInputs } from './shared/upstream.ts';

const formatSchema = z.enum(['onnx', 'safetensors']);

export type Format = z.output<typeof formatSchema>;

const shape = z.strictObject({
  model: nodeLink('model').describe('The model to export.'),
  format: formatSchema.optional().describe('Default: by the ending of `to`, or else `safetensors`.'),
  to: pathLink('write')
    .optional()
    .describe(
      'A file that ends in `.onnx` or `.safetensors`, or a folder for `model.onnx` or `model.safetensors`. A JSON file goes beside it.',
    ),
  layout: layoutSchema.optional().describe('For safetensors. Default: `pipe`.'),
  inputs: oneOrMany(portSchema)
    .optional()
    .describe('For ONNX: which of several inputs the file takes. Default: all.'),
  length: count
    .optional()
    .describe("For ONNX: the tokens that texts are padded to. Default: the model's `maxLength`, or 128."),
  useEma: z.boolean().default(false).describe('Exports the moving average of the weights.'),
});

type Options = z.output<typeof shape>;

type Target = Pick<PathLink, 'text' | 'absolute'>;

function formatNamedBy(to: Target | undefined): Format | undefined {
  return formatSchema.options.find((format) => extname(to?.text ?? '').toLowerCase() === `.${format}`);
}

export function formatOf({ format, to }: { format?: Format; to?: Target }): Format {
  return format ?? formatNamedBy(to) ?? 'safetensors';
}

/** Endings that name a file which pipe cannot write, and are surely not meant as a folder. */
const OTHER_FORMATS = /\.(pt|pth|bin|ckpt|h5|json|npz|tflite)$/i;

function checkFormat(options: Options, { atValue, atKey }: Problems): void {
  const format = formatOf(options);
  if ((formatNamedBy(options.to) ?? format) !== format || OTHER_FORMATS.test(options.to?.text ?? ''))
    atValue(['to'], `must end in .${format}, or be a folder.`);
  for (const option of format === 'onnx' ? (['layout'] as const) : (['inputs', 'length'] as const)) {
    if (options[option]) atKey([option], `does not apply to ${format}. Remove it.`);
  }
}

/** Where each output goes. ONNX's description keeps the whole name, so that both formats can lie side by side. */
export function pathsOf(format: Format, to: Target): Record<string, string> {
  const file = formatNamedBy(to) ? to.absolute : join(to.absolute, `model.${format}`);
  if (format === 'onnx') return { model: file, description: `${file}.json` };
  return { weights: file, definition: `${file.slice(0, -extname(file).length)}.json` };
}

function checkTarget(to: PathLink): void {
  const [found, namesFile] = [statIfPresent(to.absolute), !!formatNamedBy(to)];
  if (found?.isDirectory() !== namesFile) return;
  const problem = namesFile ? 'is a folder' : 'is a file without the ending .onnx or .safetensors';
  throw new UserError(`${to.text} ${problem}. Choose another path.`, ['to']);
}

type Exporting = OnnxOptions & { format: Format; layout?: Layout };

async function convert(step: RunningStep<Exporting>): Promise<Record<string, Output>> {
  const { format, layout } = step.options;
  if (layout === 'pipe') return step.inputs;
  const [network, stored] = [readNetwork(step), readTensors(step, 'weights')];
  if (format === 'onnx') {
    const { model, description } = asOnnx(network, stored, step.options);
    return step.write({ 'model.onnx': model, 'description.json': description });
  }
  const { weights, definition } = await asPyTorch(network, stored, () => runtimeFor(step));
  return step.write({
    'weights.safetensors': encodeSafetensors(weights, PYTORCH_MARK),
    'definition.json': encodeDefinition(definition),
  });
}

export const exportModel = defineNode<Options, Exporting>({
  type: 'export',
  description:
    'Writes a model for other programs, with its preprocessing and classes beside it. The outputs are `weights` and `definition`, or for ONNX `model` and `description`. Reports `bytes`.',
  offers: 'files',
  sharesFolder: true,
  options: withRules(shape, checkFormat),

  async outline({ options }, plan) {
    const isOnnx = formatOf(options) === 'onnx';
    if (options.to) checkTarget(options.to);
    if (options.useEma) await checkHasEma(plan, options.model);
    const definition = await definitionOf(plan, options.model);
    if (definition && isOnnx) checkOnnxOptions(networkOf(definition), options);
    return { metrics: { bytes: 'min' }, outputs: isOnnx ? ['model', 'description'] : MODEL_OUTPUTS };
  },

  async action({ options }, stepOf, plan) {
    const { to, inputs, length, layout = 'pipe', useEma } = options;
    const format = formatOf(options);
    const model = stepOf(options.model);
    const definition = format === 'onnx' && (await definitionOf(plan, options.model, model));
    if (definition) checkOnnxOptions(networkOf(definition), options);
    return {
      options: format === 'onnx' ? { format, inputs: inputs?.toSorted(), length } : { format, layout },
      inputs: modelInputs(model, useEma ? 'ema' : 'weights'),
      kept: true,
      async restore({ outputs }, restorer) {
        for (const [output, path] of Object.entries(to ? pathsOf(format, to) : {}))
          await restorer.place(outputs[output], path);
      },
    };
  },

  async run(step) {
    const outputs = await convert(step);
    return { outputs, metrics: { bytes: (outputs.model ?? outputs.weights).size } };
  },
});
