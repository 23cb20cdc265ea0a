// What `pipe peek` does, apart from its flags, so that no other command loads it.
import { writeFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { isPeekable, type Peeked, type PeekFlags, peek, peekReport } from '../../api/peek.ts';
import { unique } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { counted, listed } from '../../common/format.ts';
import { itemsOf } from '../../common/graph.ts';
import { framesToShow } from '../../data/modalities/pictures.ts';
import type { Pipeline, PipelineNode } from '../../engine/node-type.ts';
import { checkDestination, isFreeFor, type WriteContext, writeUserFile } from '../../engine/user-files.ts';
import { pictureGrid } from '../../evaluation/showing/picture-grid.ts';
import { nodesNamed } from '../../pipeline/load.ts';
import { oneLine } from '../../runs/format.ts';
import { concatRows, type NdArray, takeRows } from '../../tensors/arrays.ts';
import { contextOfPipeline } from '../destination.ts';
import type { PipelineFlags } from '../flags.ts';
import { load, openPipeline } from '../load.ts';
import { EXIT, printJson, printLine } from '../output.ts';
import { stopSignal } from '../stopping.ts';
import { dataText } from '../terminal/data.ts';
import { warn } from '../terminal/log.ts';
import { colourDepthOf } from '../terminal/pictures.ts';
import { showProgress } from '../terminal/progress.ts';
import { type Screen, sampleText } from '../terminal/samples.ts';
import { painterFor } from '../terminal/text.ts';

type Flags = PipelineFlags & PeekFlags & { to?: string };

const SHEET = 'peek.png';
const MOST_SAMPLES = 64;
const SHEET_COLUMNS = 8;

/** Of a sweep's copies, the first. */
function nodeToShow(pipeline: Pipeline, wanted: string | undefined): PipelineNode {
  const fitting = itemsOf(pipeline.graph).filter(isPeekable);
  const usual = fitting.find(({ type }) => type.offers !== 'data') ?? fitting[0];
  const node = wanted === undefined ? usual : nodesNamed(wanted, pipeline.copies)[0];
  if (node && isPeekable(node)) return node;
  if (!usual) throw new UserError('This pipeline has no data node, so there are no samples to show.');
  const names = listed(unique(fitting.map(({ name }) => name)));
  throw new UserError(
    `${wanted} is a ${node.type.type} node. Name a data node or a trainEpoch node: ${names}.`,
  );
}

/** A row for each video, and otherwise a column for each sample. */
function sheetOf(sets: readonly Peeked[]): Uint8Array | undefined {
  const drawn = sets.map(({ samples }) => samples.map(({ drawings }) => Object.values(drawings)));
  const all = drawn.flat(2);
  if (all.length === 0) return undefined;
  if (all.some(({ shape }) => shape[0] > 1)) {
    const few = (video: NdArray): NdArray =>
      takeRows(video, framesToShow(video.shape[0], Math.min(video.shape[0], SHEET_COLUMNS)));
    return pictureGrid(all.slice(0, MOST_SAMPLES).map(few), { maxSize: 4096 });
  }
  const bands = drawn.flatMap((samples) =>
    samples[0].map((_, band) => concatRows(samples.map((drawings) => drawings[band]))),
  );
  return pictureGrid(bands, { columns: Math.min(bands[0].shape[0], SHEET_COLUMNS), maxSize: 4096 });
}

/** Gives the file's name, if there is anything to draw and it may be written. */
async function saveSheet(
  sets: readonly Peeked[],
  context: WriteContext,
  to?: string,
): Promise<string | undefined> {
  const sheet = sheetOf(sets);
  if (!sheet && to !== undefined)
    throw new UserError('--to is for pictures and sound, and these samples have none.');
  if (!sheet) return undefined;
  if (to === undefined && !(await isFreeFor(context, resolve(SHEET)))) {
    warn(
      `No sheet is saved, since ${SHEET} would replace a file of yours or lie among the data. Name a file with --to.`,
    );
    return undefined;
  }
  await writeUserFile(context, resolve(to ?? SHEET), (staged) => writeFile(staged, sheet));
  return to ?? SHEET;
}

function setText(node: PipelineNode, set: Peeked, screen: Screen): string {
  const { data, facts, columns, split, isTraining, augment, samples } = set;
  const count = counted(unique(samples.map(({ index }) => index)).length, 'sample');
  const changes = augment.length > 0 ? `, after ${listed(augment)}` : '';
  const reader = node.id === data ? 'a model built on it' : `the model of ${node.id}`;
  const lead = isTraining
    ? `The first ${count.replace(/^1 /, '')} that ${node.id} takes from the split ${split}${changes}:`
    : `${count} of the split ${split}, for ${reader}:`;
  return [
    `${screen.paint('bold', oneLine(data))}\n${dataText(facts, columns)}`,
    `${oneLine(lead)}\n`,
    ...samples.map((sample) => sampleText(sample, screen)),
  ].join('\n');
}

export async function showPeek(file: string, wanted: string | undefined, flags: Flags): Promise<void> {
  if (flags.count > MOST_SAMPLES) throw new UserError(`--count is at most ${MOST_SAMPLES}.`);
  if (flags.to !== undefined && !/\.png$/i.test(flags.to))
    throw new UserError(`--to writes a PNG file, so ${flags.to} must end in .png.`);
  const { id } = nodeToShow(await load(file, flags, { allowMissingFiles: true }), wanted);
  const { pipeline, store } = await openPipeline(file, flags, [id]);
  const node = pipeline.graph.node(id);
  const context = await contextOfPipeline(file, flags);
  if (flags.to !== undefined) await checkDestination(context, resolve(flags.to), flags.to);

  // Its samples are prepared in this process, with the plugins' augmentations too.
  pipeline.plugins?.use();
  const sets = await peek(pipeline, store, node, {
    ...flags,
    signal: stopSignal(),
    listener: showProgress(),
  });
  if (!Array.isArray(sets)) {
    process.exitCode = sets.interrupted ? EXIT.interrupted : EXIT.failed;
    if (flags.json) printJson({ ok: false, node: id, data: [] });
    return;
  }
  const sheet = await saveSheet(sets, context, flags.to);
  if (flags.json)
    return printJson({
      ok: true,
      node: id,
      data: sets.map(peekReport),
      sheet: sheet ? resolve(sheet) : null,
    });
  const { stdout } = process;
  const screen = { width: stdout.columns || 100, depth: colourDepthOf(stdout), paint: painterFor(stdout) };
  stdout.write(sets.map((set) => setText(node, set, screen)).join('\n'));
  if (sheet) printLine(`\nWrote ${sheet}, which shows them in full.`);
}
