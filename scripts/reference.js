// Writes docs/reference.md from the JSON Schema of the built pipe. With --check, only says whether it is up to date.
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';

const PAGE = 'docs/reference.md';
const schema = JSON.parse(execFileSync(process.execPath, ['dist/pipe.js', 'schema'], { maxBuffer: 2 ** 26 }));
const { givenLater: _, ...registries } = schema.definitions;

const code = (text) => `\`${text}\``;
const formsOf = (option) => (option.anyOf ?? [option]).filter(({ $ref }) => !$ref?.endsWith('givenLater'));
const titleOf = (kind) => `${kind[0].toUpperCase()}${kind.slice(1).replaceAll('-', ' ')}`;

function inline(value) {
  if (Array.isArray(value)) return `[${value.map(inline).join(', ')}]`;
  if (typeof value !== 'object' || value === null) return String(value === '' ? '""' : value);
  return `{${Object.entries(value)
    .map(([name, item]) => `${name}: ${inline(item)}`)
    .join(', ')}}`;
}

const isDownload = ({ properties }) => !!properties?.sha256;

function formText(form) {
  const kind = form.$ref?.split('/').at(-1);
  if (kind) return `[${kind.replaceAll('-', ' ')}](#${kind})`;
  if ('const' in form || form.enum) return (form.enum ?? [form.const]).map(code).join(', ');
  if (form.type === 'array') return `list of (${valueText(form.items)})`.replace(/\(([^ ]*)\)$/, '$1');
  if (isDownload(form)) return 'download';
  const names = { string: 'text', integer: 'whole number', boolean: '`true`, `false`', object: 'map' };
  return names[form.type] ?? form.type ?? 'any';
}

function valueText(option) {
  return [...new Set(formsOf(option).map(formText))].join(' or ');
}

const undescribed = new Set();

/** One row for each option, followed by those of the maps that it takes. */
function rowsOf(properties, prefix = '') {
  return Object.entries(properties).flatMap(([name, option]) => {
    if (!option.description) undescribed.add(prefix + name);
    const fallback = option.default === undefined ? '' : code(inline(option.default));
    const cells = [code(prefix + name), valueText(option), fallback, option.description ?? ''];
    const forms = formsOf(option).flatMap((form) => (form.items ? formsOf(form.items) : form));
    const inner = Object.assign(
      {},
      ...forms.filter((form) => !isDownload(form)).map((form) => form.properties),
    );
    return [
      `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`,
      ...rowsOf(inner, `${prefix}${name}.`),
    ];
  });
}

function tableOf(properties) {
  const rows = rowsOf(properties);
  return rows.length === 0
    ? []
    : [['| Option | Takes | Default | Meaning |', '|---|---|---|---|', ...rows].join('\n')];
}

/** The options that all of a section's types share stand once, at its top. */
function sectionOf(title, definition) {
  const { allOf, properties } = formsOf(definition).find((form) => form.allOf);
  const descriptions = new Map(formsOf(properties.type).map((form) => [form.const, form.description]));
  const types = allOf.map((each) => {
    const { type: __, ...options } = each.then.properties;
    return [each.if.properties.type.const, options];
  });
  const isShared = ([name, option]) =>
    types.length > 1 &&
    types.every(([, options]) => JSON.stringify(options[name]) === JSON.stringify(option));
  const shared = tableOf(Object.fromEntries(Object.entries(types[0][1]).filter(isShared)));
  return [
    `## ${title}`,
    ...shared.flatMap((table) => ['Every type takes:', table]),
    ...types.flatMap(([type, options]) => [
      `### ${code(type)}`,
      descriptions.get(type),
      ...tableOf(Object.fromEntries(Object.entries(options).filter((entry) => !isShared(entry)))),
    ]),
  ];
}

const kinds = Object.keys(registries).sort();
const text = `${[
  '# Reference',
  'Every node type and component, with its options. `npm run reference` writes this page from the schemas that check a pipeline.',
  ['[Node](#node)', ...kinds.map((kind) => `[${titleOf(kind)}](#${kind})`)].join(' · '),
  ...sectionOf('Node', schema.properties.nodes.additionalProperties),
  ...kinds.flatMap((kind) => sectionOf(titleOf(kind), registries[kind])),
].join('\n\n')}\n`;

if (!process.argv.includes('--check')) writeFileSync(PAGE, text);
else if (readFileSync(PAGE, 'utf8') !== text) {
  console.error(`${PAGE} is out of date. Run: npm run reference`);
  process.exitCode = 1;
}
if (undescribed.size > 0) {
  console.error(
    `These options have no description: ${[...undescribed].join(', ')}. Give each a .describe().`,
  );
  process.exitCode = 1;
}
