// The page's one tooltip.
import { useLayoutEffect, useRef } from 'preact/hooks';
import { createStore } from './store.ts';

const [GAP, MARGIN] = [14, 6];

export interface Tip {
  title: string;
  rows?: { label: string; value: string; colour?: string; isStrong?: boolean }[];
  notes?: string[];
}

/** `x` and `y` are in the window. */
const shown = createStore<{ tip: Tip; owner: unknown; x: number; y: number } | undefined>(undefined);

export function showTip(owner: unknown, tip: Tip, x: number, y: number): void {
  shown.set({ tip, owner, x, y });
}

export function hideTip(owner: unknown): void {
  if (shown.get()?.owner === owner) shown.set(undefined);
}

// A finger has no way to leave, so its next touch clears what the last one showed.
addEventListener('pointerdown', ({ pointerType }) => pointerType === 'touch' && shown.set(undefined), true);
addEventListener('keydown', ({ key }) => key === 'Escape' && shown.set(undefined));

/** The attributes that give an element a tooltip, for the mouse, touch and the keyboard. */
export function withTip(tipOf: () => Tip) {
  const atPointer = ({ currentTarget, clientX, clientY }: PointerEvent): void =>
    showTip(currentTarget, tipOf(), clientX, clientY);
  return {
    onPointerMove: atPointer,
    onPointerDown: atPointer,
    onPointerLeave: ({ currentTarget, pointerType }: PointerEvent) =>
      pointerType !== 'touch' && hideTip(currentTarget),
    onFocus({ currentTarget }: FocusEvent) {
      const { left, width, bottom } = (currentTarget as Element).getBoundingClientRect();
      if (shown.get()?.owner !== currentTarget) showTip(currentTarget, tipOf(), left + width / 2, bottom);
    },
    onBlur: ({ currentTarget }: FocusEvent) => hideTip(currentTarget),
  };
}

/** Beside the point, on the side that has room. Where neither has, above or below it. */
function place(box: HTMLElement, x: number, y: number): void {
  const { offsetWidth: width, offsetHeight: height } = box;
  const { clientWidth, clientHeight } = document.documentElement;
  const beside = [x + GAP, x - GAP - width].find(
    (left) => left >= MARGIN && left + width <= clientWidth - MARGIN,
  );
  const left = beside ?? Math.max(MARGIN, Math.min(x - width / 2, clientWidth - MARGIN - width));
  const isAbove = beside === undefined ? y - GAP - height > MARGIN : y + GAP + height > clientHeight;
  box.style.translate = `${left + scrollX}px ${(isAbove ? y - GAP - height : y + GAP) + scrollY}px`;
}

export function Tooltip() {
  const current = shown.use((value) => value);
  const box = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    if (current && box.current) place(box.current, current.x, current.y);
  }, [current]);
  const { title, rows = [], notes = [] } = current?.tip ?? {};
  return (
    <div aria-live="polite">
      {current && (
        <div class="tooltip" role="tooltip" ref={box}>
          <b>{title}</b>
          {rows.map(({ label, value, colour, isStrong }) => (
            <div class={isStrong ? 'row strong' : 'row'}>
              {colour && <i style={{ background: colour }} />}
              <span>{label.split(/(?<=,)/).flatMap((part) => [part, <wbr />])}</span> <data>{value}</data>
            </div>
          ))}
          {notes.map((note) => (
            <p>{note}</p>
          ))}
        </div>
      )}
    </div>
  );
}
