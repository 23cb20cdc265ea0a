// HTML and SVG in which whatever is filled in is text, unless it was itself made here.
export class Markup {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }
}

export type Content = Markup | string | number | false | undefined | readonly Content[];

function written(content: Content): string {
  if (content instanceof Markup) return content.text;
  if (Array.isArray(content)) return content.map(written).join('');
  if (content === false || content === undefined) return '';
  // XML has no way to write most control characters.
  const text = String(content).replaceAll(/[^\P{Cc}\n\t]/gu, '\ufffd');
  return text.replaceAll(/[&<>"']/g, (mark) => `&#${mark.charCodeAt(0)};`);
}

export function html(parts: TemplateStringsArray, ...values: Content[]): Markup {
  return new Markup(parts.map((part, index) => part + written(values[index])).join(''));
}
