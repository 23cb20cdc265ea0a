import { packageFolder } from './package.ts';

const NOT_THE_USERS = [
  '@tensorflow',
  '(node:',
  ' node:',
  '(<anonymous>)',
  ...['dist', 'src'].map((name) => `${packageFolder}/${name}/`),
];

/** The first line of an error's stack that is in the user's own code, after a line break. Otherwise empty. */
export function usersFrame(error: unknown): string {
  const frames = (error instanceof Error ? (error.stack ?? '') : '')
    .split('\n')
    .filter((line) => /^\s+at /.test(line));
  const plain = (path: string): string => path.replaceAll('\\', '/').replaceAll('%20', ' ');
  const found = frames.find((frame) => !NOT_THE_USERS.some((part) => plain(frame).includes(plain(part))));
  return found ? `\n${found}` : '';
}
