// The report as one file. Its policy lets only pipe's own script run, and lets nothing be fetched.
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { packageFolder } from '../../common/package.ts';
import type { View } from '../../runs/view.ts';
import { html, Markup } from '../markup.ts';
import { sections } from './sections.ts';

const SIGNATURE = '<meta name="generator" content="pipe">';
const CREDIT =
  '<!-- The charts are drawn by Observable Plot (© Observable, Inc.) and D3 (© Mike Bostock), under the ISC licence. -->';

function asset(name: string): string {
  return readFileSync(join(packageFolder, 'dist', 'browser', name), 'utf8');
}

export function isReport(path: string): boolean {
  return readFileSync(path, 'utf8').includes(SIGNATURE);
}

export function reportBody(view?: View): Markup {
  return view ? sections(view) : html`<header><h1>Waiting for a run</h1></header>`;
}

/** A page with a `version` is served, and asks its server for newer content. */
export function reportPage(view?: View, version?: string): string {
  const script = asset('report.js');
  const hash = createHash('sha256').update(script).digest('base64');
  const policy = `default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-${hash}'`;
  return html`<!doctype html>
<html lang="en"><head><meta charset="utf-8">${new Markup(SIGNATURE)}
<meta http-equiv="Content-Security-Policy" content="${policy}${version && "; connect-src 'self'"}">
<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">
<title>${[view?.pipeline, view?.run?.name, 'pipe'].filter(Boolean).join(' · ')}</title>
<style>${new Markup(asset('report.css'))}</style></head>
<body><main data-version="${version}">${reportBody(view)}</main>
${new Markup(`${CREDIT}\n<script>${script}</script>`)}</body></html>
`.text;
}
