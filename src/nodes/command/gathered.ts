// A command's option `gather`: whole sweeps, as one JSON file.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { NodeLink } from '../../common/links.ts';
import { oneOrMany } from '../../common/schema.ts';
import type { Action, Plan } from '../../engine/node-type.ts';
import { note } from '../../engine/reasons.ts';
import { gatheredRows, type SweepRow, sweepLink, withPaths } from '../shared/gather.ts';

export const gatherOption = oneOrMany(sweepLink)
  .optional()
  .describe('Swept nodes. The JSON file `$PIPE_GATHERED` lists each copy, with its metrics and its outputs.');

export interface Gathered {
  gathered?: SweepRow[];
}

/** Adds the rows to a command's key, and their outputs to its inputs. */
export async function withGathered<Options extends Gathered, Details>(
  action: Action<Options, Details>,
  links: readonly NodeLink[] | undefined,
  plan: Plan,
): Promise<Action<Options, Details>> {
  if (!links) return action;
  const inputs = { ...action.inputs };
  const rows: SweepRow[][] = [];
  for (const link of links) rows.push(await gatheredRows(link, plan, inputs));
  return {
    ...action,
    options: { ...action.options, gathered: rows.flat() },
    inputs,
    explain: (change) =>
      change.name === 'gathered' ? [note('the sweep that it gathers changed')] : action.explain?.(change),
  };
}

/** Writes the file, and gives the variable that names it. `paths` are those of the copies of the step's inputs. */
export function writeGathered(
  { gathered }: Gathered,
  paths: Record<string, string>,
  folder: string,
): Record<string, string> {
  if (!gathered) return {};
  const file = join(folder, 'gathered.json');
  mkdirSync(folder, { recursive: true });
  writeFileSync(file, `${JSON.stringify(withPaths(gathered, paths), null, 2)}\n`);
  return { PIPE_GATHERED: file };
}
