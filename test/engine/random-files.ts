// Random files, links and outputs in a project, among runs and collections.
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import fc from 'fast-check';
import { expect } from 'vitest';
import { UserError } from '../../src/common/errors.ts';
import { realPath } from '../../src/common/paths.ts';
import { collectGarbage } from '../../src/engine/store/gc.ts';
import { openStore } from '../../src/engine/store/store.ts';
import { attempt, command } from '../support/engine.ts';
import { createProject } from '../support/project.ts';

export const collectAll = (project, store = 'artifacts') =>
  collectGarbage(openStore(project.path(store)), { needed: new Set(), oldCheckpoints: true });

/** Every file below a folder, with no link followed. */
export function filesIn(folder) {
  return readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
    const path = join(folder, entry.name);
    return entry.isDirectory() ? filesIn(path) : entry.isFile() ? [path] : [];
  });
}

const place = fc.constantFrom(
  'a',
  'b',
  'a/x',
  'a/x/y',
  'b/x',
  'l',
  'l/x',
  'm',
  'm/a',
  '../disk',
  '../disk/x',
  '../disk/n',
);
const target = fc.oneof(place, fc.constantFrom('.', '..', 'artifacts', 'pipeline.yaml', 'nowhere'));
const action = fc.oneof(
  fc.record({ write: place }),
  fc.record({ link: place, target }),
  fc.record({ copy: place }),
  { arbitrary: fc.record({ run: fc.integer({ min: 1, max: 3 }) }), weight: 2 },
  fc.constant({ collect: true }),
);
const output = fc.record({ path: place, isFolder: fc.boolean() });

async function scenario(outputs, actions, seen) {
  const nodes = outputs.map(({ path, isFolder }, at) => {
    const line = isFolder
      ? `mkdir -p ${path}/x && echo made ${at} \${n} > ${path}/x/n`
      : `echo made ${at} \${n} > ${path}`;
    return [`n${at}`, command(line, [], path)];
  });
  const project = createProject(
    { 'p/package.json': '{}', 'p/pipeline.yaml': { params: { n: 1 }, nodes: Object.fromEntries(nodes) } },
    { keep: true },
  );
  const at = (name) => join(project.path('p'), name);
  const texts = () =>
    filesIn(project.folder)
      .filter((path) => !path.includes('/artifacts/store/'))
      .map((path) => readFileSync(path, 'utf8'));
  const written = texts();
  /** The user replaces nothing, and stays inside the scratch folder. */
  function create(name, make) {
    const path = realPath(at(name));
    if (!path.startsWith(`${project.folder}/`) || path.includes('/artifacts')) return false;
    try {
      mkdirSync(dirname(path), { recursive: true });
      return !existsSync(path) && make(path) !== false;
    } catch {
      return false;
    }
  }
  const add = (name, text) =>
    create(name, (path) => project.write({ [relative(project.folder, path)]: text })) && written.push(text);

  try {
    for (const [step, each] of actions.entries()) {
      if (each.write) add(each.write, `mine ${step}`);
      if (each.copy) add(`${each.copy}/copy-${step}`, 'made 0 1\n');
      if (each.link) create(each.link, (path) => symlinkSync(at(each.target), path));
      if (each.collect) await collectAll(project, 'p/artifacts');
      if (!each.run) continue;
      try {
        const report = await attempt(project, {
          file: 'p/pipeline.yaml',
          store: 'p/artifacts',
          set: [`n=${each.run}`],
          keepGoing: true,
        });
        seen.ran += report.ran.length;
        seen.rescued += report.notices.length;
      } catch (error) {
        if (!(error instanceof UserError)) throw error;
        seen.refused++;
      }
    }
    await collectAll(project, 'p/artifacts');
    const left = texts();
    for (const text of written) expect(left.splice(left.indexOf(text), 1)).toEqual([text]);
    const copies = filesIn(project.folder).filter((path) => /copy-\d+$/.test(path));
    expect(copies).toHaveLength(written.filter((text) => text.startsWith('made')).length);
  } finally {
    project.remove();
  }
}

/** No byte that the user wrote may be lost, in any of `numRuns` projects. */
export async function expectNothingLost({ seed, numRuns }) {
  const seen = { ran: 0, refused: 0, rescued: 0 };
  const projects = fc.asyncProperty(
    fc.array(output, { minLength: 1, maxLength: 3 }),
    fc.array(action, { minLength: 6, maxLength: 14 }),
    (outputs, actions) => scenario(outputs, actions, seen),
  );
  await fc.assert(projects, { seed, numRuns });
  for (const [name, count] of Object.entries(seen)) expect(count, name).toBeGreaterThan(10);
}
