// The report as one file: its content as JSON, and the script that draws it.
// Its policy lets only pipe's own script run, and lets nothing be fetched.
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { toJson } from '../common/json.ts';
import { packageFolder } from '../common/package.ts';
import type { Content } from './content/index.ts';
import { html, Markup } from './markup.ts';

const SIGNATURE = '<meta name="generator" content="pipe">';
const CREDIT =
  '<!-- This page is drawn with Preact (© Jason Miller, under the MIT licence) and D3 (© Mike Bostock, under the ISC licence). -->';

function asset(name: string): string {
  return readFileSync(join(packageFolder, 'dist', 'browser', name), 'utf8');
}

export function isReport(path: string): boolean {
  return readFileSync(path, 'utf8').includes(SIGNATURE);
}

/** A page with a `version` is served, and asks its server for newer content. Before the first run it has none. */
export function reportPage(content: Partial<Content>, version?: string): string {
  const script = asset('report.js');
  const hash = createHash('sha256').update(script).digest('base64');
  const policy = `default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-${hash}'`;
  // No text in it can then close its element.
  const data = toJson(content).replaceAll('<', '\\u003c');
  return html`<!doctype html>
<html lang="en"><head><meta charset="utf-8">${new Markup(SIGNATURE)}
<meta http-equiv="Content-Security-Policy" content="${policy}${version && "; connect-src 'self'"}">
<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">
<title>${[content.summary?.pipeline, content.summary?.name, 'pipe'].filter(Boolean).join(' · ')}</title>
<style>${new Markup(asset('report.css'))}</style></head>
<body><noscript>This report is drawn by a script. Open it in a browser that runs scripts.</noscript><div id="page"></div>
<script type="application/json" id="content" data-version="${version}">${new Markup(data)}</script>
${new Markup(`${CREDIT}\n<script>${script}</script>`)}</body></html>
`.text;
}
