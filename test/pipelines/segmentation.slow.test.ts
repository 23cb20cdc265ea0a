// The shipped segmentation example, on a few pictures, and `pipe predict --masks` with its model.
import { readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import sharp from 'sharp';
import { expect, test } from 'vitest';
import { createProject, launch, ROOT } from '../support/project.ts';

const README = [
  'node pipelines/prepare/scenes.js scenes',
  'pipe run segmentation --set folder="$PWD/scenes"',
];

test('the example runs, and its model writes masks that take no file of the user', async () => {
  const project = createProject();
  symlinkSync(join(ROOT, 'pipelines'), project.path('pipelines'));
  const script = await launch('sh', ['-ec', `${README[0]} 36`], { cwd: project.folder }).done;
  expect(script.status, script.stderr).toBe(0);
  const flags = [...README[1].split(' ').slice(3, -1), `folder=${project.path('scenes')}`];
  flags.push('--set', 'epochs=1', '--store', 'store', '--threads', '1');
  const report = await project.json('run', 'segmentation', ...flags);
  expect([...report.having('failed'), ...report.having('skipped')], report.stderr).toEqual([]);
  expect(report.step('scenes').metrics).toEqual({ 'train.count': 32, 'valid.count': 4, 'test.count': 9 });
  expect(report.claims.map(({ holds }) => typeof holds)).toEqual(['boolean']);

  const picture = readFileSync(project.path('scenes/test/pictures/1.png'));
  const wide = await sharp(picture).resize(50, 20).jpeg().toBuffer();
  project.write({ 'new/a.png': picture, 'new/more/b.jpg': wide, 'other/a.png': picture });
  const predict = (...words) =>
    project.start(['predict', 'segmentation', 'fit[way=dice]', ...words, ...flags]).done;

  const { stdout, stderr } = await predict('new', '--masks', 'out');
  const rows = stdout
    .trim()
    .split(/\r?\n/)
    .map((line) => line.split(','));
  expect(
    rows.map((row) => row.slice(0, 2)),
    stderr,
  ).toEqual([
    ['sample', 'mask'],
    ['new/a.png', 'out/a.png'],
    ['new/more/b.jpg', 'out/more/b.png'],
  ]);
  expect(rows[0][2]).toBe('area_ground');
  expect(rows[2].slice(2).reduce((total, share) => total + Number(share), 0)).toBeCloseTo(1, 5);
  expect(await sharp(project.path('out/more/b.png')).metadata()).toMatchObject({
    width: 50,
    height: 20,
    isPalette: true,
  });

  expect((await predict('new', '--masks', 'new')).stderr).toContain('would lie among the pictures');
  expect((await predict('new/a.png', '--masks', 'new')).stderr).toContain('is also an input');
  expect((await predict('new', 'other', '--masks', 'out')).stderr).toContain('would both be out/a.png');
  expect(readdirSync(project.path('new'))).toEqual(['a.png', 'more']);
  expect(readFileSync(project.path('new/a.png'))).toEqual(picture);
});
