// A sweep of eight late unfreeze points, against eight runs that share nothing.
import { join } from 'node:path';
import { inScratch, PIPE, printTable, ROOT, timed } from './tools.js';

const POINTS = [13, 14, 15, 16, 17, 18, 19, 20];

function run(store, ...flags) {
  const { seconds, stdout } = timed(
    [...PIPE, 'run', join(ROOT, 'bench/unfreeze.yaml'), '--store', store, '--json', ...flags],
    ROOT,
  );
  const trained = JSON.parse(stdout).steps.filter(({ type }) => type === 'trainEpoch');
  const finals = trained.filter(({ epoch }) => epoch === 20).map(({ outputs }) => outputs.weights.digest);
  return { seconds, epochs: trained.filter(({ status }) => status === 'ran').length, finals };
}

export function sweep() {
  return inScratch((folder) => {
    const together = run(join(folder, 'sweep'), '--sweep', `thawAt=${POINTS}`);
    const apart = POINTS.map((point) => run(join(folder, String(point)), '--set', `thawAt=${point}`));
    if (together.finals.join() !== apart.flatMap(({ finals }) => finals).join())
      throw new Error('The sweep gave other weights than the separate runs.');
    const total = (field) => apart.reduce((sum, each) => sum + each[field], 0);
    printTable('Unfreezing at epoch 13, 14, … or 20 of 20, with the same final weights either way', [
      { how: 'one sweep', 'epochs trained': together.epochs, seconds: together.seconds },
      { how: '8 separate runs', 'epochs trained': total('epochs'), seconds: total('seconds') },
    ]);
  });
}
