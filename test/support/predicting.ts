// Predicts in the test's own process.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { openModel } from '../../src/evaluation/inference/trained-model.ts';
import { networkOf } from '../../src/models/network.ts';
import { loadCheckpoint } from '../../src/models/pretrained/checkpoint.ts';
import { createProject, FIXTURES } from './project.ts';
import { runtimeNamed } from './runtimes.ts';

export const tiny = (name) => join(FIXTURES, 'pretrained', name);
export const GENERATED = JSON.parse(readFileSync(tiny('generated.json'), 'utf8'));

export async function all(predictions) {
  const found = [];
  for await (const prediction of predictions) found.push(prediction);
  return found;
}

/** Gives a function that predicts for a file's name and content. `config` changes the model's generation_config.json. */
export async function predictorOf(folder, { config, runtime = 'onnx' } = {}) {
  const { network, weights } = loadCheckpoint(folder, 'the model');
  const { upstream } = network.definition;
  const file = 'generation_config.json';
  const changed = config && {
    ...upstream,
    [file]: JSON.stringify({ ...JSON.parse(upstream[file]), ...config }),
  };
  const definition = { ...network.definition, upstream: changed ?? upstream };
  const model = openModel(networkOf(definition), weights, await runtimeNamed(runtime));
  const project = createProject();
  return (name, content, options) => {
    project.write({ [name]: content });
    return all(model.predict(project.path(name), options));
  };
}

/** The texts for all the prompts of what generate.py gave, written as one batch. */
export async function writtenLike(folder, { prompts, maxLength }, { beam, chat, config }, runtime?: string) {
  const predict = await predictorOf(folder, { config, runtime });
  return (await predict('prompts.txt', prompts.join('\n'), { beam, chat, maxLength })).map(
    ({ text }) => text,
  );
}
