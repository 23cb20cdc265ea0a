// The report's script: draws the content that the file holds, and under --watch draws it again as it changes.
import { render } from 'preact';
import { fromJson } from '../src/common/json.ts';
import type { Content } from '../src/report/content/index.ts';
import { follow } from './live.ts';
import { Page } from './page.tsx';

const source = document.getElementById('content') as HTMLElement;
let content = fromJson<Partial<Content>>(source.textContent ?? '');

function draw(trouble?: string): void {
  render(<Page content={content} trouble={trouble} />, document.getElementById('page') as HTMLElement);
}

draw();
if (source.dataset.version) {
  follow(source.dataset.version, (changed, trouble) => {
    content = { ...content, ...changed };
    draw(trouble);
  });
}
