// Scans each split's files. Rows with no target are set apart there, so that no loss or metric can ever see them.
import { UserError, withinAsync } from '../../common/errors.ts';
import { counted, grouped } from '../../common/format.ts';
import { unlabelledName } from '../columns.ts';
import type { Sample } from '../formats/reader.ts';
import { hasHoldout, heldOutSplits, type Selection } from '../splits/selection.ts';
import { hasClasses, isMinusOne, type Scan, scan } from './scan.ts';

export interface SourceOptions {
  /** The splits that are read from files, `train` first. */
  sources: readonly string[];
  read(source: string): AsyncIterable<Sample>;
  /** Names the source's files, for messages. */
  filesOf(source: string): string;
  /** The column that a table's samples should have their targets from. */
  target?: string;
  selection: Selection;
  warn(message: string): void;
  /** `total` is 0 while the samples are being counted. It may throw, to stop the work. */
  progress(done: number, total: number): Promise<void> | undefined;
}

type Read = () => AsyncIterable<Sample>;

export interface ScannedSource {
  read: Read;
  scan: Scan;
  /** How many rows of its files lack a target that they were expected to have. */
  unlabelled?: number;
  /** For the rows that were set apart: where each stands among all the rows of its files, from 0. */
  places?: number[];
}

async function* withoutMinusOnes(samples: AsyncIterable<Sample>): AsyncGenerator<Sample> {
  for await (const sample of samples)
    yield isMinusOne(sample.target) ? { ...sample, target: undefined } : sample;
}

async function* those(
  samples: AsyncIterable<Sample>,
  areLabelled: boolean,
  places?: number[],
): AsyncGenerator<Sample> {
  let place = 0;
  for await (const sample of samples) {
    const isWanted = (sample.target !== undefined) === areLabelled;
    if (isWanted) places?.push(place);
    if (isWanted) yield sample;
    place++;
  }
}

/** A quantity may well be -1 now and then, so it counts as hidden only if all of them are. */
function hidesLabels(found: Scan, train: Scan | undefined, selection: Selection): boolean {
  if (found.minusOnes === 0 || train?.minusOnes || selection.classes?.includes('-1')) return false;
  if (train && hasClasses({ train }, selection, () => undefined)) return true;
  return found.minusOnes > 1 && found.minusOnes + found.unlabelled === found.count;
}

export async function scanSources(options: SourceOptions): Promise<Record<string, ScannedSource>> {
  const { sources, filesOf, target, selection, warn, progress } = options;
  const scanned: Record<string, ScannedSource> = {};

  async function scanSource(source: string): Promise<void> {
    const hasHoldouts = source === 'train' && hasHoldout(selection);
    let read: Read = () => options.read(source);
    let found = await scan(read(), selection, hasHoldouts, progress);
    if (found.count === 0)
      throw new UserError(`The split ${source} has no samples: there are none in ${filesOf(source)}.`);
    const isHidden = source !== 'train' && hidesLabels(found, scanned.train?.scan, selection);
    if (isHidden) {
      warn(
        `In the split ${source}, the target -1 is taken for a hidden label, since no training sample has it.`,
      );
      read = () => withoutMinusOnes(options.read(source));
      found = await scan(read(), selection, false, progress);
    }
    const { count, unlabelled, firstUnlabelled } = found;
    const isExpected = target !== undefined || isHidden;
    if (unlabelled === count && isExpected) {
      if (source === 'train')
        throw new UserError(`No row of ${filesOf(source)} has a value for the target, "${target}".`);
      warn(
        `The split ${source} has ${counted(count, 'row')} and no targets, so it can be predicted, but not scored.`,
      );
    }
    scanned[source] = { read, scan: found, unlabelled: (isExpected && unlabelled) || undefined };
    if (unlabelled === 0 || unlabelled === count) return;

    const name = unlabelledName(source);
    if ([...sources, ...heldOutSplits(selection)].includes(name))
      throw new UserError(
        `Its rows with no target become the split ${name}, which exists already. Rename that.`,
      );
    warn(
      `${grouped(unlabelled)} of the ${counted(count, 'row')} of ${source} ${unlabelled === 1 ? 'has' : 'have'} no target, such as ${firstUnlabelled}. Such rows are kept for prediction, as the split ${name}.`,
    );
    const places: number[] = [];
    const labelled: Read = () => those(read(), true);
    scanned[source] = {
      read: labelled,
      scan: await scan(labelled(), selection, hasHoldouts, progress),
      unlabelled,
    };
    const others = await scan(those(read(), false, places), selection, false, progress);
    scanned[name] = { read: () => those(read(), false), scan: others, unlabelled, places };
  }

  for (const source of sources) await withinAsync(['splits', source], scanSource(source));
  return scanned;
}
