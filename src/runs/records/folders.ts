// Where runs' records and readable results lie, and how a user's text becomes a file's name.
import { readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, relative, sep } from 'node:path';
import { suppress } from '../../common/errors.ts';
import { hashOf } from '../../common/identity.ts';
import { projectFolder, type Store } from '../../engine/store/store.ts';
import { idOf, type Matrix } from '../../expressions/axes.ts';

const LONGEST_NAME = 60;

/** One harmless part of a path. Texts that had to be changed get a hash, so that they stay apart. */
export function fileName(text: string): string {
  if (/^\w[\w.,=+-]{0,59}$/.test(text)) return text;
  const plain = text.replaceAll(/[^\p{L}\p{N} _.,=+-]|^[. ]|[. ]$/gu, '_');
  if (plain === text && text && text.length <= LONGEST_NAME) return text;
  return `${[...plain].slice(0, LONGEST_NAME - 10).join('')}-${hashOf(text).slice(0, 6)}`;
}

/** `lr=0.1,seed=2`, and nothing outside a sweep. */
export function pointOf(matrix: Matrix): string {
  return idOf('', matrix).slice(1, -1);
}

export function pointFolder(matrix: Matrix): string {
  const point = pointOf(matrix);
  return point && fileName(point);
}

/** `pretrain` for pipelines/pretrain.yaml, and `xirl.small` for pipelines/xirl/small.yaml. */
export function pipelineName(file: string): string {
  const project = projectFolder(dirname(file));
  const path = relative(project, file).replaceAll(sep, '/');
  return path.replaceAll(/^pipelines\/|(\/pipeline)?\.ya?ml$/g, '').replaceAll('/', '.');
}

export function storePath(store: Store, area: 'runs' | 'latest', ...rest: string[]): string {
  return join(store.folder, area, ...rest);
}

/** A reader sees the old text or the new. It is not synced, since no result depends on it. */
export function replaceFile(path: string, text: string, mode?: number): void {
  const staged = `${path}.${process.pid}.part`;
  try {
    writeFileSync(staged, text, { mode });
    renameSync(staged, path);
  } catch (error) {
    rmSync(staged, { force: true });
    throw error;
  }
}

/** Nothing if the file is missing or damaged. */
export function readJson<Content>(path: string): Content | undefined {
  return suppress(() => JSON.parse(readFileSync(path, 'utf8')));
}

export function writeJson(path: string, value: unknown): void {
  replaceFile(path, `${JSON.stringify(value, null, 2)}\n`);
}
