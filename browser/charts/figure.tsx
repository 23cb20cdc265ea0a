// The card around any drawing: its title, and the buttons that save it as SVG and its numbers as CSV.
import type { ComponentChildren, RefObject } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { Tool } from '../controls.tsx';
import { type Entry, Key } from './legend.tsx';
import { saveCsv, saveSvg } from './save.tsx';

export interface FigureProps {
  title: string;
  note?: string;
  /** For the saved SVG. The page shows it too if `showsLegend`, and otherwise has one for several charts. */
  legend?: readonly Entry[];
  showsLegend?: boolean;
  /** Its numbers, with a row of headings first. */
  rows(): unknown[][];
  tools?: ComponentChildren;
  isWide?: boolean;
  /** They hold an `<svg class="drawing">` with a width and a height. */
  children: ComponentChildren;
}

/** The width of an element, which is 0 until it has been laid out. */
export function useWidth(): [RefObject<HTMLDivElement | null>, number] {
  const box = useRef<HTMLDivElement>(null);
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([{ contentRect }]) => setWidth(Math.floor(contentRect.width)));
    if (box.current) observer.observe(box.current);
    return () => observer.disconnect();
  }, []);
  return [box, width];
}

export function Figure({
  title,
  note,
  legend = [],
  showsLegend,
  rows,
  tools,
  isWide,
  children,
}: FigureProps) {
  const figure = useRef<HTMLElement>(null);
  const name = [title, note].filter(Boolean).join(' · ');

  function save(): void {
    const drawing = figure.current?.querySelector<SVGSVGElement>('svg.drawing');
    if (drawing) saveSvg(title, name, drawing, legend);
  }
  return (
    <figure class={isWide ? 'card wide' : 'card'} ref={figure} aria-label={title}>
      <figcaption>
        <span>
          {title} {note && <span class="muted">{note}</span>}
        </span>
        <span class="tools">
          {tools}
          <Tool title="Save the picture" onClick={save}>
            SVG
          </Tool>
          <Tool title="Save its numbers" onClick={() => saveCsv(title, rows())}>
            CSV
          </Tool>
        </span>
      </figcaption>
      {children}
      {showsLegend && <Key entries={legend} />}
    </figure>
  );
}
