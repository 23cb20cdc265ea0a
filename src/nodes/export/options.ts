import { extname, join } from 'node:path';
import * as z from 'zod';
import { UserError } from '../../common/errors.ts';
import { nodeLink, type PathLink, pathLink } from '../../common/links.ts';
import { count, oneOrMany } from '../../common/schema.ts';
import { statIfPresent } from '../../common/walk.ts';
import { type Layout, layoutSchema } from '../../models/checkpoints/layout.ts';
import { type Definition, portSchema } from '../../models/definition.ts';
import { isFromCheckpoint } from '../../models/pretrained/save.ts';
import { type Problems, withRules } from '../shared/rules.ts';

const FILE_FORMATS = ['onnx', 'safetensors'] as const;

export const formatSchema = z.enum([...FILE_FORMATS, 'transformers', 'peft']);

export type Format = z.output<typeof formatSchema>;

const shape = z.strictObject({
  model: nodeLink('model').describe('The model to export.'),
  format: formatSchema
    .optional()
    .describe(
      'Default: by the ending of `to`. For a folder it is `transformers` if the model is a pretrained one, or else `safetensors`.',
    ),
  to: pathLink('write')
    .optional()
    .describe('A file that ends in `.onnx` or `.safetensors`, beside which a JSON file goes, or a folder.'),
  layout: layoutSchema.optional().describe('For safetensors. Default: `pipe`.'),
  inputs: oneOrMany(portSchema)
    .optional()
    .describe('For ONNX: which of several inputs the file takes. Default: all.'),
  length: count
    .optional()
    .describe(
      "For ONNX: the tokens that texts are padded to. Default: the model's `maxLength`, or 128. For a pretrained model, the lesser.",
    ),
  useEma: z.boolean().default(false).describe('Exports the moving average of the weights.'),
});

export type Options = z.output<typeof shape>;

type Target = Pick<PathLink, 'text' | 'absolute'>;

function formatNamedBy(to: Target | undefined): Format | undefined {
  return FILE_FORMATS.find((format) => extname(to?.text ?? '').toLowerCase() === `.${format}`);
}

export function isFolderFormat(format: Format): format is 'transformers' | 'peft' {
  return format === 'transformers' || format === 'peft';
}

export function formatOf(
  { format, to, layout }: { format?: Format; to?: Target; layout?: Layout },
  definition?: Definition,
): Format {
  const isPublished = to && !layout && definition && isFromCheckpoint(definition);
  return format ?? formatNamedBy(to) ?? (isPublished ? 'transformers' : 'safetensors');
}

/** Endings that name a file which pipe cannot write, and are surely not meant as a folder. */
const OTHER_FORMATS = /\.(pt|pth|bin|ckpt|h5|json|npz|tflite)$/i;

const APPLIES_TO = { layout: 'safetensors', inputs: 'onnx', length: 'onnx' } as const;

function checkFormat(options: Options, { atValue, atKey }: Problems): void {
  const format = formatOf(options);
  if ((formatNamedBy(options.to) ?? format) !== format || OTHER_FORMATS.test(options.to?.text ?? ''))
    atValue(['to'], isFolderFormat(format) ? 'must be a folder.' : `must end in .${format}, or be a folder.`);
  for (const option of ['layout', 'inputs', 'length'] as const) {
    if (options[option] && APPLIES_TO[option] !== format)
      atKey([option], `does not apply to ${format}. Remove it.`);
  }
}

export const exportOptions = withRules(shape, checkFormat);

/** Where each output of a file's format goes. ONNX's description keeps the whole name, so that both can lie side by side. */
export function pathsOf(format: Format, to: Target): Record<string, string> {
  if (isFolderFormat(format)) return {};
  const file = formatNamedBy(to) ? to.absolute : join(to.absolute, `model.${format}`);
  if (format === 'onnx') return { model: file, description: `${file}.json` };
  return { weights: file, definition: `${file.slice(0, -extname(file).length)}.json` };
}

export function checkTarget(to: PathLink): void {
  const [found, namesFile] = [statIfPresent(to.absolute), !!formatNamedBy(to)];
  if (found?.isDirectory() !== namesFile) return;
  const problem = namesFile ? 'is a folder' : 'is a file without the ending .onnx or .safetensors';
  throw new UserError(`${to.text} ${problem}. Choose another path.`, ['to']);
}
