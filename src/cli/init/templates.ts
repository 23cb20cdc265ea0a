// Which kind of data a path holds. The formats' own endings decide, and where several formats share one, their readers do.
import { unique } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { listed } from '../../common/format.ts';
import { extensionOf, readRange } from '../../data/formats/files.ts';
import { isMetadataFile } from '../../data/formats/metadata-files.ts';
import { isNumber } from '../../data/formats/tables/cells.ts';
import { arrayKindOf, arraysLayout } from './arrays.ts';
import { type DataSource, type Layout, pathOf } from './layout.ts';
import {
  areVideos,
  haveMasks,
  imagesLayout,
  isMovie,
  isPicture,
  isSound,
  segmentationLayout,
  soundLayout,
  videosLayout,
} from './media.ts';
import type { Template } from './names.ts';
import { unlessRefused } from './reading.ts';
import { firstRows, isTable, tableLayout } from './tables.ts';
import { areParallel, areTagged, isConll, isText, parallelLayout, tagsLayout, textLayout } from './texts.ts';

export const LAYOUTS: Record<
  Template,
  (source: DataSource, mayLackTarget?: boolean) => Layout | Promise<Layout>
> = {
  images: imagesLayout,
  segmentation: segmentationLayout,
  videos: videosLayout,
  sound: soundLayout,
  table: tableLayout,
  arrays: arraysLayout,
  tags: tagsLayout,
  parallel: parallelLayout,
  text: textLayout,
};

const MOST_UNKNOWN = 50;

/** Prose has commas and spaces too, but not equally many in every line, and not between numbers or names. */
async function isDelimited(source: DataSource): Promise<boolean> {
  const rowsWith = (delimiter?: string) =>
    unlessRefused(firstRows({ type: 'csv', header: false, delimiter }, pathOf(source, source.files[0])));
  const [tabbed = [], any = []] = [await rowsWith('\t'), await rowsWith()];
  if (tabbed.length > 1 && Object.keys(tabbed[0]).length > 1) return true;
  const cells = Object.values(any.at(-1) ?? {}).map(String);
  return any.length > 1 && cells.length > 1 && 2 * cells.filter(isNumber).length >= cells.length;
}

async function kindOfText(source: DataSource): Promise<Template> {
  const namesColumns = (source.text ?? source.columns) !== undefined;
  if (!namesColumns && (await areParallel(source))) return 'parallel';
  if (namesColumns || source.target !== undefined) return 'table';
  if (await areTagged(source)) return 'tags';
  return (await isDelimited(source)) ? 'table' : 'text';
}

export async function templateFor(source: DataSource): Promise<Template> {
  const { files, path, target } = source;
  const among = (isOwn: (name: string) => boolean): DataSource => ({ ...source, files: files.filter(isOwn) });
  const tables = among((name) => isTable(name) && !isText(name) && !isMetadataFile(name));
  const isTabbed = tables.files.every((name) => extensionOf(name) === 'tsv');
  // A table may have plots beside it, and a folder of pictures a list of its classes.
  if (target !== undefined && tables.files.length > 0 && !files.some(isMetadataFile)) return 'table';
  const kinds: [DataSource, () => Promise<Template> | Template][] = [
    [among((name) => arrayKindOf(source, name) !== undefined), () => 'arrays'],
    [among(isConll), () => 'tags'],
    [among(isSound), () => 'sound'],
    [among(isMovie), () => 'videos'],
    [tables, async () => (isTabbed && (await areTagged(tables)) ? 'tags' : 'table')],
    [
      among(isPicture),
      async () => (haveMasks(source) ? 'segmentation' : (await areVideos(source)) ? 'videos' : 'images'),
    ],
  ];
  const [[most, decide]] = kinds.sort(([a], [b]) => b.files.length - a.files.length);
  const texts = among(isText);
  // Each recording may have its transcript beside it, and a table a few notes.
  if (most.files.length > 0 && 4 * most.files.length >= texts.files.length) return decide();
  if (texts.files.length > 0 && texts.files.length >= files.length - texts.files.length)
    return kindOfText(texts);
  if (
    files.length > 0 &&
    files.length <= MOST_UNKNOWN &&
    files.every((file) => isPlainText(pathOf(source, file)))
  )
    return kindOfText(source);
  const endings = listed(unique(files.map((name) => `.${extensionOf(name)}`)));
  throw new UserError(
    `${path} holds ${files.length > 0 ? `no file of a kind that pipe reads, only ${endings}` : 'no files'}. It reads tables, texts, pictures, recordings, videos and arrays. If it is one of those, say which with --template.`,
  );
}

function isPlainText(path: string): boolean {
  const head = readRange(path, 0, 4096);
  const isPackedOrWide = /^(1f8b|fffe|feff)/.test(head.toString('hex', 0, 2));
  return isPackedOrWide || !head.includes(0);
}
