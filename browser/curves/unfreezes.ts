// Where layers start to train, and in whose curves.
import { groupBy, unique } from '../../src/common/collections.ts';
import { listed } from '../../src/common/format.ts';
import type { Track } from '../../src/report/content/curves.ts';
import type { Entry } from '../charts/legend.tsx';
import type { Rule } from '../charts/plot.ts';
import { type Along, placesOf } from './numbers.ts';

/** More than these would bury a chart. The chart of layers has them all. */
const MOST = 8;

export interface Unfreeze {
  /** The first epoch in which the layers train. */
  epoch: number;
  layers: string;
  /** What sets its tracks apart from the others that got as far. Empty if there are no others. */
  whose: string;
  colour: string;
  tracks: Track[];
}

const layersText = (layers: readonly string[]): string => listed(layers, 2);

function whoseOf(own: readonly Track[], others: readonly Track[]): string {
  if (others.length === 0) return '';
  // A comma within a list's brackets parts no axes.
  const partsOf = ({ label }: Track): string[] => label.split(/,(?=[^,=\]}]+=)| · /);
  const common = partsOf(own[0]).filter((part) => own.every((track) => partsOf(track).includes(part)));
  const hasAll = (parts: string[]) => (track: Track) => parts.every((part) => partsOf(track).includes(part));
  const telling = [...common.map((part) => [part]), common].find((parts) => !others.some(hasAll(parts)));
  // An entry of the legend is named only if it holds for all its tracks.
  const nameOf = ({ setting, legend = setting, label }: Track): string =>
    others.some((other) => other.setting === setting) ? label : legend;
  return telling?.join() ?? listed(unique(own.map(nameOf)), 2);
}

/** `shown` are the tracks that are drawn, among `all` the training nodes' copies. */
export function unfreezesOf(shown: readonly Track[], all: readonly Track[]): Unfreeze[] {
  const events = all.flatMap((track) =>
    track.unfreezes.map(({ epoch, layers }) => ({ track, epoch, layers: layersText(layers) })),
  );
  const unfreezes = [...groupBy(events, ({ epoch, layers }) => `${epoch} ${layers}`).values()].flatMap(
    (own) => {
      const [{ epoch, layers }, tracks] = [own[0], own.map(({ track }) => track)];
      const others = all.filter((track) => !tracks.includes(track) && track.epochs.includes(epoch));
      const visible = tracks.filter((track) => shown.includes(track));
      const colours = unique(tracks.map(({ colour }) => colour));
      const colour = colours.length === 1 && others.length > 0 ? colours[0] : 'var(--muted)';
      return visible.length > 0
        ? { epoch, layers, whose: whoseOf(tracks, others), colour, tracks: visible }
        : [];
    },
  );
  return unfreezes.length <= MOST ? unfreezes.sort((a, b) => a.epoch - b.epoch) : [];
}

/** Those of the stage that reports this metric. Compared runs have all their stages in one panel. */
export function unfreezesUnder(
  metric: string,
  shown: readonly Track[],
  all: readonly Unfreeze[],
): Unfreeze[] {
  const own = shown.flatMap(({ metrics, unfreezes }) => (metric in metrics ? unfreezes : []));
  return all.filter(({ epoch, layers }) =>
    own.some((each) => each.epoch === epoch && layersText(each.layers) === layers),
  );
}

/** Along the epochs, a rule stands at the first point that the layers took part in. Along updates or time, where that epoch starts. */
export function unfreezeRules(unfreezes: readonly Unfreeze[], along: Along): Rule[] {
  return unfreezes.flatMap(({ epoch, layers, whose, colour, tracks }) => {
    const starts = tracks.map((track) => placesOf(track, along)[track.epochs.indexOf(epoch - 1)]);
    const places = along === 'epochs' ? [epoch] : unique(starts).slice(0, 3);
    return places.map((x) => ({ x, colour, label: whose ? `${layers} (${whose})` : layers }));
  });
}

export function unfreezeEntry({ epoch, layers, whose, colour }: Unfreeze): Entry {
  return { shape: 'rule', colour, label: `${layers}: trains from epoch ${epoch}${whose && ` in ${whose}`}` };
}
