// A grid of shaded cells, which can be questioned and saved as a chart can.
import { useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import { range } from '../../src/common/collections.ts';
import { clipped } from '../../src/runs/format.ts';
import { hideTip, showTip, type Tip } from '../tooltip.tsx';
import { Figure, type FigureProps, useWidth } from './figure.tsx';
import { LETTER } from './plot.ts';

const [WIDEST_CELL, LONGEST_NAME] = [64, 28];
const STEPS: Record<string, Place> = {
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1],
};

type Place = [row: number, column: number];

export interface Grid {
  rowNames: readonly string[];
  columnNames: readonly string[];
  rowLabel?: string;
  columnLabel?: string;
  /** In pixels. */
  rowHeight: number;
  /** `shade` is from 0 to 1. The text is left out where it does not fit. */
  cell(...place: Place): { shade: number; text?: string; colour?: string };
  tip(...place: Place): Tip;
}

interface HeatmapProps extends Omit<FigureProps, 'children'> {
  /** Keep the same object for as long as nothing changes, as with `useMemo`. */
  grid: Grid;
  picked?: Place;
  /** For a click on a cell, or Enter. */
  onPick?(...place: Place): void;
}

function sizesOf({ rowNames, columnNames, rowLabel, rowHeight }: Grid, width: number) {
  const longest = (names: readonly string[], most: number): number =>
    Math.min(most, Math.max(1, ...names.map(({ length }) => length)));
  const letters = longest(rowNames, Math.min(LONGEST_NAME, Math.floor((width * 0.4) / LETTER)));
  const left = letters * LETTER + (rowLabel ? 24 : 8);
  const cell = Math.max(0.1, Math.min(WIDEST_CELL, (width - left - 2) / columnNames.length));
  const nameWidth = longest(columnNames, LONGEST_NAME / 2) * LETTER;
  // Numbers are thinned out where they do not fit, and words are turned.
  const isTurned = nameWidth > cell && columnNames.some((name) => Number.isNaN(Number(name)));
  const every = Math.ceil((isTurned ? 12 : nameWidth + 4) / cell);
  const bottom = rowNames.length * rowHeight;
  return {
    letters,
    left,
    cell,
    isTurned,
    every,
    bottom,
    height: bottom + (isTurned ? nameWidth * 0.75 : 0) + 34,
  };
}

function Cells({ grid, width, title }: { grid: Grid; width: number; title: string }) {
  const { rowNames, columnNames, rowHeight } = grid;
  const { letters, left, cell, isTurned, every, bottom, height } = sizesOf(grid, width);
  const gap = Math.min(cell, rowHeight) > 7 ? 1.5 : 0;
  const cells = range(rowNames.length).flatMap((row) =>
    range(columnNames.length).map((column) => {
      const { shade, text = '', colour = 'var(--accent)' } = grid.cell(row, column);
      const [x, y] = [left + column * cell, row * rowHeight];
      return (
        <>
          <rect
            x={x}
            y={y}
            width={cell - gap}
            height={rowHeight - gap}
            rx={gap}
            fill={shade > 0 ? colour : 'var(--wash)'}
            fill-opacity={shade > 0 ? 0.12 + 0.8 * shade : 1}
          />
          {text && text.length * LETTER + 3 < cell && rowHeight > 12 && (
            <text
              class={shade > 0.6 ? 'on-colour' : 'plain'}
              x={x + (cell - gap) / 2}
              y={y + rowHeight / 2 + 3}
              text-anchor="middle"
            >
              {text}
            </text>
          )}
        </>
      );
    }),
  );
  const columnName = (name: string, column: number) => (
    <text
      transform={`translate(${left + (column + 0.5) * cell} ${bottom + 13}) rotate(${isTurned ? -45 : 0})`}
      text-anchor={isTurned ? 'end' : 'middle'}
    >
      {clipped(name, LONGEST_NAME / 2)}
    </text>
  );
  return (
    <svg class="drawing" width={width} height={height} role="img" aria-label={title}>
      {cells}
      {rowNames.map(
        (name, row) =>
          row % Math.ceil(11 / rowHeight) === 0 && (
            <text x={left - 6} y={(row + 0.5) * rowHeight + 3} text-anchor="end">
              {clipped(name, letters)}
            </text>
          ),
      )}
      {columnNames.map((name, column) => column % every === 0 && columnName(name, column))}
      <text x={left + (cell * columnNames.length) / 2} y={height - 3} text-anchor="middle">
        {grid.columnLabel}
      </text>
      <text transform={`translate(10 ${bottom / 2}) rotate(-90)`} text-anchor="middle">
        {grid.rowLabel}
      </text>
    </svg>
  );
}

export function Heatmap({ grid, picked, onPick, ...figure }: HeatmapProps) {
  const [box, width] = useWidth();
  const [cursor, setCursor] = useState<Place>();
  const overlay = useRef<HTMLDivElement>(null);
  const { rowNames, columnNames, rowHeight } = grid;
  const { left, cell, height } = sizesOf(grid, width);
  const cells = useMemo(
    () => width > 0 && <Cells grid={grid} width={width} title={figure.title} />,
    [grid, width, figure.title],
  );
  const inGrid = (place?: Place): Place | undefined =>
    place && place[0] in rowNames && place[1] in columnNames ? place : undefined;
  const current = inGrid(cursor);

  useLayoutEffect(() => {
    const corner = current && overlay.current?.getBoundingClientRect();
    if (!current || !corner) return undefined;
    showTip(
      overlay,
      grid.tip(...current),
      corner.left + left + (current[1] + 0.5) * cell,
      corner.top + (current[0] + 0.5) * rowHeight,
    );
    return () => hideTip(overlay);
  }, [current, grid]);

  function placeOf({ clientX, clientY }: MouseEvent): Place | undefined {
    const corner = overlay.current?.getBoundingClientRect() ?? new DOMRect();
    return inGrid([
      Math.floor((clientY - corner.top) / rowHeight),
      Math.floor((clientX - corner.left - left) / cell),
    ]);
  }

  function onKeyDown(event: KeyboardEvent): void {
    const step = STEPS[event.key];
    if (step) setCursor(current ? (inGrid([current[0] + step[0], current[1] + step[1]]) ?? current) : [0, 0]);
    else if (event.key === 'Enter' && current) onPick?.(...current);
    else return;
    event.preventDefault();
  }

  const outline = (place?: Place) =>
    place && (
      <rect
        class="outline"
        x={left + place[1] * cell - 0.75}
        y={place[0] * rowHeight - 0.75}
        width={cell}
        height={rowHeight}
        rx="2"
      />
    );
  return (
    <Figure {...figure}>
      <div class="plot" ref={box} style={{ height: `${height}px` }}>
        {cells}
        <div
          ref={overlay}
          class="overlay cells"
          role="application"
          // biome-ignore lint/a11y/noNoninteractiveTabindex: it answers the keyboard, as its role says.
          tabIndex={0}
          aria-label={`${figure.title}. The arrows move between its cells.`}
          onPointerMove={(event) => setCursor(placeOf(event))}
          onPointerDown={(event) => setCursor(placeOf(event))}
          onPointerLeave={({ pointerType }) => pointerType !== 'touch' && setCursor(undefined)}
          onClick={(event) => {
            const place = placeOf(event);
            if (place) onPick?.(...place);
          }}
          onBlur={() => setCursor(undefined)}
          onKeyDown={onKeyDown}
        >
          <svg width={width} height={height} aria-hidden="true">
            {outline(inGrid(picked))}
            {outline(current)}
          </svg>
        </div>
      </div>
    </Figure>
  );
}
