// The small controls that sections share.
import type { ComponentChildren } from 'preact';

interface ChoiceProps {
  label: string;
  options: readonly string[];
  value: string;
  onChange(value: string): void;
}

/** A row of buttons, of which one is down. */
export function Choice({ label, options, value, onChange }: ChoiceProps) {
  return (
    <fieldset class="choice" aria-label={label}>
      {options.map((option) => (
        <button type="button" key={option} aria-pressed={option === value} onClick={() => onChange(option)}>
          {option}
        </button>
      ))}
    </fieldset>
  );
}

export function Menu({ label, options, value, onChange }: ChoiceProps) {
  return (
    <label class="control">
      {label}
      <select value={value} onChange={({ currentTarget }) => onChange(currentTarget.value)}>
        {options.map((option) => (
          <option key={option} value={option}>
            {option}
          </option>
        ))}
      </select>
    </label>
  );
}

export function Check({ label, isOn, onToggle }: { label: string; isOn: boolean; onToggle(): void }) {
  return (
    <label class="control">
      <input type="checkbox" checked={isOn} onChange={onToggle} />
      {label}
    </label>
  );
}

interface ToolProps {
  /** What it does, in full. */
  title?: string;
  isOn?: boolean;
  onClick(): void;
  children: ComponentChildren;
}

/** A quiet button. */
export function Tool({ title, isOn, onClick, children }: ToolProps) {
  return (
    <button type="button" class="tool" title={title} aria-pressed={isOn} onClick={onClick}>
      {children}
    </button>
  );
}

/** A heading within a section, with the controls of what follows. */
export function Bar({ title, children }: { title?: string; children?: ComponentChildren }) {
  return (
    <div class="bar">
      {title && <h3>{title}</h3>}
      {children}
    </div>
  );
}

export function State({ state }: { state: string }) {
  return <span class={`state ${state}`}>{state}</span>;
}
