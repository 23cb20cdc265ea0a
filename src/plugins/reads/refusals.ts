// What a plugin is told when it reaches for something that is in no key.
import { dirname, isAbsolute, relative, sep } from 'node:path';
import { UserError } from '../../common/errors.ts';
import type { Script } from '../bundle.ts';
import type { Access } from './access.ts';
import type { Source } from './recorded.ts';

/** As `declareInputs` takes it: from the plugin's folder, unless it lies far from there. */
function shownPath({ path }: Script, file: string): string {
  const near = relative(dirname(path), file).replaceAll(sep, '/') || '.';
  return near.startsWith('../../') || isAbsolute(near) ? file : near;
}

function declaring(script: Script, field: string, name: string): string {
  return `import declareInputs from pipe-ml, and put this at the top of ${script.name}: declareInputs({ ${field}: ['${name}'] });`;
}

function explain(script: Script, access: Access): string {
  const { name } = access;
  const unseen = 'so a cached result would outlive a change of it';
  const otherwise = (ignored: string): string =>
    `If that cannot change a result, ${declaring(script, 'ignore', ignored)}`;
  switch (access.kind) {
    case 'variable':
      return `reads the variable ${name}, which is in no key, ${unseen}. To make it an input, ${declaring(script, 'env', name)}`;
    case 'variables':
      return `goes through all of process.env, which is in no key. Read each variable by its name. ${otherwise(name)}`;
    case 'program':
      return `starts ${name}, and pipe cannot see what that reads. List those files under \`files\`, and allow it: ${declaring(script, 'ignore', name)}`;
    case 'host':
      return `connects to ${name}, whose answers are in no key. Fetch them with a download or a command node, and read the file. ${otherwise(name)}`;
    case 'draw':
      return name === 'clock'
        ? `reads the clock, so its result could not be repeated. Take a date as an option, and time things with performance.now(). ${otherwise(name)}`
        : `draws from Math.random or crypto, which have no seed, so its result could not be repeated. Use the \`random\` that pipe gives it. ${otherwise(name)}`;
    case 'create':
    case 'change':
    case 'temporary':
      return `changes ${shownPath(script, name)}, which belongs to its inputs or to the store. Work on a copy in a folder from mkdtemp.`;
    default: {
      const file = shownPath(script, name);
      const verb = { entry: 'looks for', names: 'lists', tree: 'lists', content: 'reads', package: 'reads' };
      return `${verb[access.kind]} ${file}, which is in no key, ${unseen}. To make it an input, ${declaring(script, 'files', file)}`;
    }
  }
}

export function refusal(script: Script, access: Access, place: string): UserError {
  return new UserError(`${script.name} ${explain(script, access)}${place}`);
}

export function changeSinceHashed(script: Script, { kind, name }: Source): UserError {
  const what = kind === 'variable' ? `The variable ${name}` : shownPath(script, name);
  const advice =
    kind === 'variable'
      ? `Give it one value everywhere. If it cannot change a result, ${declaring(script, 'ignore', name)}`
      : 'Run again.';
  return new UserError(
    `${what}, which ${script.name} reads, is not as it was when the pipeline was read. ${advice}`,
  );
}
