// The generation of the `pretrained` benchmark: pretrained-pipe.js THREADS, in the data's folder.
import { loadModel } from 'pipe-ml';

const start = performance.now();
const model = await loadModel('hf:openai-community/gpt2', { threads: Number(process.argv[2]) });

async function write() {
  for await (const { text } of model.predict('prompt.txt', { minLength: 128, maxLength: 128 })) return text;
}

const [text, first] = [await write(), performance.now()];
await write();
console.log(
  JSON.stringify({ text, seconds: (first - start) / 1000, again: (performance.now() - first) / 1000 }),
);
