// From a user's files to a pipeline for them, and to what is said of them.

import { join } from 'node:path';
import { UserError } from '../../common/errors.ts';
import { isHubName } from '../../common/hub-names.ts';
import { spelledFrom } from '../../common/paths.ts';
import type { ColumnRole, DataFacts } from '../../data/columns.ts';
import { isMetadataFile } from '../../data/formats/metadata-files.ts';
import type { Listener } from '../../engine/events.ts';
import { type DataFlags, type DataSource, sourceAt } from './layout.ts';
import type { Template } from './names.ts';
import { dataNode, pipelineText } from './pipeline-text.ts';
import { loadWhole } from './reading.ts';
import { recipeFor, scoresOf } from './recipes.ts';
import { type Settled, settled } from './settings.ts';
import { LAYOUTS, templateFor } from './templates.ts';

export interface DraftFlags extends DataFlags {
  data: string;
  template?: Template;
  model?: string;
}

export interface Draft {
  /** The file's name, without its ending. */
  name: string;
  text: string;
  /** It follows the file's name in a sentence. */
  what: string;
  format: string;
  facts: DataFacts;
  notes: string[];
  example: Settled['example'];
}

function checkFlags(template: Template, source: DataSource): void {
  const hasColumns = template === 'table';
  const isUsed = {
    target: hasColumns || template === 'parallel' || source.files.some(isMetadataFile),
    text: hasColumns,
    columns: hasColumns,
    config: !['arrays', 'parallel', 'segmentation'].includes(template),
  };
  const [unused] =
    Object.entries(isUsed).find(([flag, is]) => !is && source[flag as keyof DataFlags] !== undefined) ?? [];
  if (unused) throw new UserError(`--${unused} is for a table, and ${source.path} is read as ${template}.`);
}

/** The table of columns says these already. */
function isAboutRole(notice: string, { roles = [] }: DataFacts): boolean {
  const isSaid = notice.includes(', so it is left out') || notice.includes(', so it is read as text');
  return isSaid && roles.some(({ name }) => notice.startsWith(`The column "${name}"`));
}

function adviceFor({ inputs, targets }: DataFacts): string[] {
  const isLabelled = targets?.kind !== 'text' && targets?.kind !== 'masks';
  const model = inputs.tokens?.kind === 'text' ? 'distilbert/distilbert-base-cased' : undefined;
  return isLabelled && model
    ? [`A pretrained model learns more from text than this small one can: add --model hf:${model}.`]
    : [];
}

/** It reads all of the data, into the store of the pipeline in `folder`. */
export async function draftPipeline(folder: string, flags: DraftFlags, listener?: Listener): Promise<Draft> {
  const { data, model, template: asked, ...others } = flags;
  const source = sourceAt(data, others);
  const template = asked ?? (await templateFor(source));
  checkFlags(template, source);
  const spell = (path: string): string => spelledFrom(folder, path);
  const found = await settled(await LAYOUTS[template](source, model !== undefined), model !== undefined);

  const named =
    model === undefined ? undefined : { path: model, spelled: isHubName(model) ? model : spell(model) };
  const tuning = named && (await (await import('./fine-tuning.ts')).fineTuning(data, found, named, listener));
  const layout = { ...found, ...tuning?.changes };
  const name = tuning ? 'finetune' : template;
  const node = dataNode(layout, spell);
  const { facts, notices } = await loadWhole(join(folder, `${name}.yaml`), node, listener);
  const asFound = (own: ColumnRole): ColumnRole =>
    found.roles?.find(({ name: each, role }) => each === own.name && role === 'leftOut') ?? own;
  const recipe = tuning ? { ...tuning.recipe, ...scoresOf(facts) } : recipeFor(facts);
  return {
    name,
    text: pipelineText(name, node, recipe),
    what: tuning ? `which fine-tunes ${model} to ${tuning.purpose}` : `a pipeline for ${data}`,
    format: layout.format.type,
    facts: { ...facts, roles: facts.roles?.map(asFound) },
    notes: [
      ...layout.notes,
      ...notices.filter((notice) => !isAboutRole(notice, facts)),
      ...(tuning ? [] : adviceFor(facts)),
    ],
    example: layout.example,
  };
}
